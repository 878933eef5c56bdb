"""Print the polynomial coefficients in csrc/kernels/elementary.h. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp

Function = Callable[[mp.mpf], mp.mpf]
POINTS = 120
ROUNDS = 60


def minimax(target: Function, weight: Function, low: float, high: float, terms: int) -> list[float]:
    """Minimise max |weight * (polynomial - target)| by Lawson's reweighted least squares."""
    nodes = [
        (low + high) / 2 + (high - low) / 2 * mp.cospi((i + mp.mpf(0.5)) / POINTS) for i in range(POINTS)
    ]
    design = mp.matrix([[weight(x) * x**k for k in range(terms)] for x in nodes])
    values = mp.matrix([weight(x) * target(x) for x in nodes])
    emphasis = [mp.mpf(1)] * POINTS
    for _ in range(ROUNDS):
        weighted = mp.matrix([[design[i, k] * emphasis[i] for i in range(POINTS)] for k in range(terms)])
        coefficients = mp.lu_solve(weighted * design, weighted * values)
        errors = design * coefficients - values
        emphasis = [e * abs(error) for e, error in zip(emphasis, errors, strict=True)]
        total = sum(emphasis)
        emphasis = [e / total for e in emphasis]
    return [float(c) for c in coefficients]


def main() -> None:
    mp.mp.dps = 80
    half_ln2 = mp.log(2) / 2
    largest_square = (3 - 2 * mp.sqrt(2)) ** 2
    for name, exp_terms, log_terms, digits in (("float", 5, 3, 9), ("double", 11, 7, 17)):
        exp_series = minimax(
            lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), -half_ln2, half_ln2, exp_terms
        )
        log_series = minimax(
            lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
            lambda z: z,
            0,
            largest_square,
            log_terms,
        )
        for label, series in (("EXP_SERIES", exp_series), ("LOG_SERIES", log_series)):
            print(name, label, ", ".join(f"{c:.{digits}g}" for c in series))


if __name__ == "__main__":
    main()
