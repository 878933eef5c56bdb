"""The logistic objective and its optimum, by methods that share nothing with the product."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

WIDE = np.longdouble


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None
    intercept: bool = True
    smoothing: float = 0.0

    @property
    def options(self):
        return {
            "C": self.C,
            "l1_ratio": self.l1_ratio,
            "fit_intercept": self.intercept,
            "label_smoothing": self.smoothing,
        }

    @property
    def shares(self):
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def strength(self):
        return 1 / (self.C * (len(self.y) if self.weights is None else self.weights.sum()))

    @property
    def targets(self):
        hot = self.y[:, None] == np.unique(self.y)
        return (1 - self.smoothing) * hot + self.smoothing / hot.shape[1]

    @property
    def dense(self):
        return (self.x.toarray() if sparse.issparse(self.x) else self.x).astype(float)


def _log_probabilities(scores):
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    shifted = scores - scores.max(1, keepdims=True)
    rest = np.sort(np.exp(shifted), 1)[:, :-1].sum(1, keepdims=True)
    return shifted - np.log1p(rest)


def _value(problem, scores, coef):
    loss = -(problem.targets * _log_probabilities(scores)).sum(1) @ problem.shares
    penalty = (1 - problem.l1_ratio) * (coef**2).sum() / 2 + problem.l1_ratio * np.abs(coef).sum()
    return float(loss + problem.strength * penalty)


def objective(problem, model):
    x = problem.dense
    wide = WIDE if x.size * len(model.coef_) < 2e6 else float
    return _value(problem, x.astype(wide) @ model.coef_.T.astype(wide) + model.intercept_, model.coef_)


def _derivatives(problem, z, scores):
    """The loss's gradient and Hessian by one row of coefficients per score."""
    log_p = _log_probabilities(scores)[:, -scores.shape[1] :]
    p, targets = np.exp(log_p), problem.targets[:, -scores.shape[1] :]
    residuals = np.where(targets == 1, np.expm1(log_p), p - targets)
    rows = [
        [
            z.T
            @ (
                z
                * (problem.shares * p[:, k] * (-np.expm1(log_p[:, k]) if k == other else -p[:, other]))[
                    :, None
                ]
            )
            for other in range(p.shape[1])
        ]
        for k in range(p.shape[1])
    ]
    return ((residuals * problem.shares[:, None]).T @ z).ravel(), np.block(rows)


def _newton_step(hessian, gradient):
    scale = 1 / np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    return -scale * (vectors @ (vectors.T @ (gradient * scale) / np.maximum(np.abs(values), 1e-14)))


def _outputs(problem):
    classes = len(np.unique(problem.y))
    return classes if classes > 2 else 1


def smooth_optimum(problem):
    """Damped Newton in the orthonormal basis that a QR factorisation of the columns gives."""
    x, outputs = problem.dense, _outputs(problem)
    if problem.intercept:
        x = x - x[0]
        x = x - x.mean(0)
    if x.shape[1] > x.shape[0]:
        x = np.linalg.qr(x[:, np.argsort(-x.std(0))].T, mode="r").T
    root = np.eye(x.shape[1]) * np.sqrt(problem.strength * len(x))
    basis = np.linalg.qr(np.r_[x, root])[0]
    z, to_coef = basis[: len(x)], basis[len(x) :] / np.sqrt(problem.strength * len(x))
    if problem.intercept:
        z, to_coef = np.c_[z, np.ones(len(z))], np.c_[to_coef, np.zeros(len(to_coef))]
    penalty = np.kron(np.eye(outputs), problem.strength * to_coef.T @ to_coef)

    def value(theta):
        theta = theta.reshape(outputs, -1)
        return _value(problem, z @ theta.T, theta @ to_coef.T)

    theta = np.zeros(len(penalty))
    for _ in range(300):
        gradient, hessian = _derivatives(problem, z, z @ theta.reshape(outputs, -1).T)
        step, before = _newton_step(hessian + penalty, gradient + penalty @ theta), value(theta)
        lower = next((t for t in 0.5 ** np.arange(40) if value(theta + t * step) < before), None)
        if lower is None:
            break
        theta = theta + lower * step
        if before - value(theta) < 1e-15 * before:
            break
    return value(theta)


def sparse_optimum(problem, model):
    """Newton's method on one orthant after another, from the fitted model: what is left to gain."""
    x, outputs = problem.dense, _outputs(problem)
    centre = x.mean(0) * problem.intercept
    z = np.c_[x - centre, np.full(len(x), float(problem.intercept))]
    theta = np.c_[model.coef_, model.intercept_ + model.coef_ @ centre].ravel()
    penalised = np.tile(np.arange(z.shape[1]) < x.shape[1], outputs)
    l1, l2 = (problem.strength * share * penalised for share in (problem.l1_ratio, 1 - problem.l1_ratio))

    def value(theta):
        theta = theta.reshape(outputs, -1)
        return _value(problem, z @ theta.T, theta[:, :-1])

    for _ in range(30):
        gradient, hessian = _derivatives(problem, z, z @ theta.reshape(outputs, -1).T)
        gradient, hessian = gradient + l2 * theta, hessian + np.diag(l2)
        signs = np.where(theta != 0, np.sign(theta), -np.sign(gradient) * (np.abs(gradient) > l1))
        slope, trials = (gradient + l1 * signs) * (signs != 0), []
        steps = [-slope / np.maximum(np.diag(hessian), 1e-300)]
        for free in (signs != 0, theta != 0):
            steps.append(np.zeros_like(theta))
            if free.any():
                steps[-1][free] = _newton_step(hessian[np.ix_(free, free)], slope[free])
        for step in steps:
            for length in 0.25 ** np.arange(16):
                trial = theta + length * step
                trials.append(np.where(penalised & (trial * signs < 0), 0, trial))
        before, theta = value(theta), min([theta, *trials], key=value)
        if before - value(theta) < 1e-10 * before:
            break
    return value(theta)


def gap(problem, model):
    """How far the model is above the optimum, as a share of it."""
    with np.errstate(all="ignore"):
        best = sparse_optimum(problem, model) if problem.l1_ratio else smooth_optimum(problem)
        return objective(problem, model) / best - 1


def random_problem(seed, rows=(20, 400), features=(1, 12), classes=(2, 6), **fixed):
    """Scales from 1e-6 to 1e6, offsets, related and constant columns, rare classes and both dtypes."""
    rng = np.random.default_rng(seed)
    rows, features, classes = (round(np.exp(rng.uniform(*np.log(r)))) for r in (rows, features, classes))
    z = rng.standard_normal((rows, features))
    if rng.random() < 0.4:
        z += rng.standard_normal((rows, 2)) @ rng.standard_normal((2, features)) * rng.choice([1, 10])
    if rng.random() < 0.3:
        z[:, ::3] = z[:, ::3] > rng.uniform(0, 3, z[:, ::3].shape[1])
    signal = z / (z.std(0) + 1e-3) @ rng.standard_normal((features, classes)) / np.sqrt(features)
    rarity = rng.exponential(rng.choice([0.1, 3]), classes)
    y = (rng.choice([0.3, 2, 20]) * signal - rarity + rng.gumbel(size=signal.shape)).argmax(1)
    y[:classes] = np.arange(classes)
    for _ in range(rng.integers(3) if features > 2 else 0):
        copy, first, second = rng.choice(features, 3, replace=False)
        noise = rng.choice([0, 1e-6, 1e-3]) * rng.standard_normal(rows)
        z[:, copy] = z[:, first] + rng.integers(2) * z[:, second] + noise
    if rng.random() < 0.3:
        z[:, rng.integers(features)] = rng.choice([0, 0.1])
    if rng.random() < 0.4:
        z += rng.choice([0, 10, 1e3], features)
    x = z * 10 ** rng.uniform(-6, 6, rng.choice([1, features])) if rng.random() < 0.8 else z
    if rng.random() < 0.2:
        x += rng.choice([1e3, 1e6])
    problem = Problem(
        x.astype(rng.choice([np.float32, np.float64]), order=rng.choice(["C", "F"])),
        y,
        C=float(10 ** rng.uniform(-4, 4)),
        weights=rng.exponential(size=rows) if rng.random() < 0.3 else None,
        intercept=bool(rng.random() < 0.9),
        smoothing=0.1 if rng.random() < 0.1 else 0.0,
    )
    return problem._replace(**fixed)
