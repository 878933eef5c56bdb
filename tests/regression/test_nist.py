"""NIST's certified regressions."""

import re

import numpy as np
import pytest

from fastlin import LinearRegression, PolynomialRegression

MODELS = {
    "Norris": LinearRegression(),
    "NoInt1": LinearRegression(fit_intercept=False),
    "Longley": LinearRegression(),
    "Filip": PolynomialRegression(10),
    "Wampler1": PolynomialRegression(5),
    "Wampler5": PolynomialRegression(5),
}


def read(path):
    lines = path.read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s", line)], float)
    data = np.loadtxt(lines[60:])
    return data[:, 1:], data[:, 0], *certified.T


@pytest.mark.parametrize("name", MODELS)
def test_certified_values(real_data, name):
    x, y, values, errors = read(real_data / "nist-strd" / f"{name}.dat")
    model = MODELS[name].fit(x, y)
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_][-len(values) :], values, rtol=1e-12)
    found = np.r_[model.intercept_stderr_, model.coef_stderr_][-len(values) :]
    np.testing.assert_allclose(found, errors, rtol=1e-9, atol=1e-9 * (not errors.any()))


@pytest.mark.parametrize(("name", "degree", "tolerance"), [("Wampler5", 5, 1e-13), ("Filip", 10, 1e-6)])
def test_plain_powers_keep_what_their_rounding_leaves(real_data, name, degree, tolerance):
    x, y, values, _ = read(real_data / "nist-strd" / f"{name}.dat")
    model = LinearRegression().fit(x ** np.arange(1, degree + 1), y)
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_], values, rtol=tolerance)
