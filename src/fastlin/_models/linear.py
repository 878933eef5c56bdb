"""Applying `coef_` and `intercept_` to rows."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted

from fastlin._core import native
from fastlin._models import checks
from fastlin._solvers.frame import Moments
from fastlin._solvers.rows import compressed, with_both_classes

# Terms of a score larger than this leave float32 an error of 1e-5 or more.
_LARGE_TERMS = 200.0


class LinearModelMixin:
    coef_: ndarray
    intercept_: Any
    input_scale: float = 1.0
    _widens = False  # whether float32 rows are worked on in float64

    def _keep(self, model: ndarray, moments: Moments, sparse: bool) -> None:
        """Takes over a solver's model of the stored columns."""
        features = len(moments.mean)
        weights = model[:, :features]
        # A sparse row reads one column of the weights per entry.
        self.coef_ = np.divide(weights, self.input_scale, order="F" if sparse else "C")
        self.intercept_ = model[:, -1].copy() if model.shape[1] > features else np.zeros(len(model))
        sizes = native.linear(moments.mean * moments.mean + moments.variance, weights * weights)
        self._widens = not sizes.max() < _LARGE_TERMS**2

    def _rows(self, X: Any) -> Any:
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        return checks.features(self, X, reset=False)

    def _apply(self, x: Any, probabilities: bool = False) -> ndarray:
        """Scores, or the probabilities that follow from them. They show whether x is finite."""
        coef, intercept = self.coef_, self.intercept_
        if isinstance(x, ndarray):
            result = native.apply_model(x, coef, intercept, self.input_scale, self._widens, probabilities)
            if result is not None:
                return result
            checks.refuse_non_finite(self, x)
            scores = native.linear(x, np.asarray(coef, float))
        else:
            scores = compressed(x.tocsr(), np.float64).times(np.asarray(coef).T)
        with np.errstate(over="ignore", invalid="ignore"):
            scores *= self.input_scale
            scores += intercept
            if not np.isfinite(scores).all():
                checks.refuse_non_finite(self, x)
                raise ValueError("X is too large: its scores overflow")
            if probabilities:
                scores = native.softmax(with_both_classes(scores))
            return scores.astype(np.float32 if np.can_cast(x.dtype, np.float32) else float, copy=False)
