import mpmath
import numpy as np
import pytest

import fastlin
from fastlin._core.native import elementary


def worst_ulp(computed, x, function, wide_function):
    """float32 is judged by NumPy's float64; a sample of float64 by mpmath."""
    if x.dtype == np.float32:
        exact = wide_function(x.astype(float))
        return np.max(np.abs(computed - exact) / np.spacing(exact.astype(np.float32)))
    with mpmath.workprec(100):
        exact = [function(mpmath.mpf(v)) for v in x[::200]]
        pairs = zip(computed[::200], exact, strict=True)
        return max(abs(mpmath.mpf(c) - e) / np.spacing(float(e)) for c, e in pairs)


def test_exp_is_within_3_ulp(dtype, rng):
    lowest = np.log(np.finfo(dtype).tiny) + 0.01
    x = np.r_[rng.uniform(lowest, 0, 500_000), -np.exp(rng.uniform(-20, 2, 500_000))].astype(dtype)
    assert worst_ulp(elementary(x, logarithm=False), x, mpmath.exp, np.exp) <= 3


def test_log1p_is_within_3_ulp(dtype, rng):
    x = np.r_[rng.uniform(0, 4, 500_000), np.exp(rng.uniform(-80, 40, 500_000))].astype(dtype)
    assert worst_ulp(elementary(x, logarithm=True), x, mpmath.log1p, np.log1p) <= 3


@pytest.mark.parametrize(
    ("logarithm", "x", "expected"),
    [(False, [0, -np.inf, -1e30, np.nan], [1, 0, 0, np.nan]), (True, [0, np.nan], [0, np.nan])],
)
def test_exact_values(dtype, logarithm, x, expected):
    np.testing.assert_array_equal(elementary(dtype(x), logarithm=logarithm), expected)


def test_sigmoid_keeps_relative_accuracy_in_both_tails(dtype):
    x = np.linspace(-80, 80, 100_001).astype(dtype)
    expected = 1 / (1 + np.exp(-x.astype(np.longdouble)))
    np.testing.assert_allclose(fastlin.sigmoid(x), expected, rtol=4 * np.finfo(dtype).eps)


def test_sigmoid_of_special_values(dtype):
    x = dtype([-np.inf, -1e4, 0, 1e4, np.inf, np.nan])
    np.testing.assert_array_equal(fastlin.sigmoid(x), [0, 0, 0.5, 1, 1, np.nan])
