"""Calls that are large enough to be shared among threads, each giving its results as bytes."""

import functools

import numpy as np
import scipy.sparse

import fastlin


@functools.cache
def problem(rows, features, classes, dtype=np.float32):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features), dtype)
    weight = rng.standard_normal((classes, features), dtype) / features**0.5
    scores = np.einsum("ij,kj->ik", x, weight)  # NumPy's BLAS changes bits with its thread count
    return x, weight, scores, (2 * scores + rng.gumbel(size=scores.shape)).argmax(1)


def as_bytes(*results):
    return b"".join(np.asarray(result).tobytes() for result in results)


def kernels(*shape):
    x, weight, scores, labels = problem(*shape)
    return as_bytes(
        fastlin.linear(x, weight),
        *fastlin.linear_backward(scores, x, weight),
        *fastlin.linear_cross_entropy_grad(x, weight, None, labels, input_grad=True),
        *fastlin.cross_entropy_grad(scores, labels, label_smoothing=0.1),
        *fastlin.cross_entropy_grad(scores, fastlin.softmax(-scores)),
        *fastlin.binary_cross_entropy_grad(x, x > 0),
        fastlin.log_softmax(x, 0),
        fastlin.logsumexp(x),
        fastlin.sigmoid(x),
    )


def fit(estimator, *shape, sparse=False, **parameters):
    x, _, _, labels = problem(*shape)
    x = scipy.sparse.csr_array(x * (x > 1.5)) if sparse else x
    model = getattr(fastlin, estimator)(**parameters).fit(x, labels)
    method = next(name for name in ("predict_proba", "transform", "predict") if hasattr(model, name))
    return as_bytes(getattr(model, "coef_", ()), getattr(model, method)(x))


JOBS = {
    "few classes": functools.partial(kernels, 3001, 200, 10),
    "short rows": functools.partial(kernels, 40_000, 7, 3, np.float64),
    "many classes": functools.partial(kernels, 700, 300, 600),
    "small fit": functools.partial(fit, "LogisticRegression", 20_000, 12, 4, np.float64),
    "large fit": functools.partial(fit, "LogisticRegression", 3000, 300, 10),
    "wide fit": functools.partial(fit, "LogisticRegression", 200, 3000, 3),
    "sparse fit": functools.partial(fit, "LogisticRegression", 3000, 300, 10, sparse=True),
    "L1 fit": functools.partial(fit, "LogisticRegression", 3000, 60, 5, l1_ratio=1, C=0.1),
    "cross-validation": functools.partial(fit, "LogisticRegressionCV", 3000, 60, 5, Cs=3, cv=2),
    "mini-batches": functools.partial(
        fit, "MiniBatchLogisticRegression", 3000, 300, 10, max_iter=2, batch_size=1000
    ),
    "least squares": functools.partial(fit, "LinearRegression", 20_000, 60, 5, np.float64),
    "k-means": functools.partial(fit, "KMeans", 10_000, 30, 5, max_iter=10, random_state=0),
    "PCA": functools.partial(fit, "PCA", 3000, 300, 10, n_components=20),
    "tree": functools.partial(fit, "DecisionTreeClassifier", 10_000, 30, 5, random_state=0),
}
