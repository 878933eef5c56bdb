"""What the linear classifiers share: reading training data, and predicting."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn.base import BaseEstimator, ClassifierMixin

from fastlin._core import native
from fastlin._models import checks, labels
from fastlin._models.linear import LinearModelMixin
from fastlin._solvers.frame import Moments
from fastlin._solvers.logistic.source import LabelledRows
from fastlin._solvers.rows import CHUNK_ENTRIES, as_rows, with_both_classes


class Training(NamedTuple):
    source: LabelledRows  # its weights have mean 1
    moments: Moments
    weight_unit: float  # what a weight of 1 there is in the user's weights
    x: Any
    y: ndarray
    kept: ndarray | None  # the rows of x whose weight is not 0, unless that is all of them


@contextlib.contextmanager
def progress_bar(verbose: Any, unit: str, total: int | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the objective after each step."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def observe(value: float) -> None:
            bar.set_postfix_str(f"objective {value:.7g}", refresh=False)
            bar.update()

        yield observe


class LinearClassifier(ClassifierMixin, LinearModelMixin, BaseEstimator):
    classes_: ndarray
    class_weight: Any
    cost_matrix: Any
    label_smoothing: float

    def _read(
        self, X: Any, y: Any, sample_weight: Any, classes: ndarray | None = None, reset: bool = True
    ) -> Training:
        """Checks the data and sets `classes_`. Rows of weight 0 are as good as absent."""
        checks.positive("input_scale", self.input_scale)
        smoothing = checks.number("label_smoothing", self.label_smoothing, 0, 1)
        x = checks.features(self, X, reset=reset)
        y = checks.target(self, y, x.shape[0])
        weights = checks.sample_weights(sample_weight, len(y))
        rows, kept, counted = as_rows(x), None, y
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            rows, counted, weights = rows.take(kept), y[kept], weights[kept]
        if classes is None:
            classes, codes = labels.encode(counted)
        else:
            codes = labels.locate(counted, classes)
        if len(classes) < 2:
            among = "" if kept is None else " among the rows whose weight is not 0"
            raise ValueError(
                f"y needs at least 2 classes, but has only one class{among}: {classes.tolist()[0]!r}"
            )
        labels.check_costs(self.cost_matrix, self.class_weight, len(classes))
        weights = labels.weigh(self.class_weight, classes, codes, weights)
        unit = 1.0 if weights is None else float(weights.mean()) or 1.0
        source = LabelledRows(
            rows, codes, len(classes), None if weights is None else weights / unit, smoothing
        )
        self.classes_ = classes
        return Training(source, checks.finite_moments(self, source.moments(), x, kept), unit, x, y, kept)

    def decision_function(self, X: Any) -> ndarray:
        """Each class's score, or with two classes the second one's log-odds."""
        scores = self._apply(self._rows(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> ndarray:
        """Each class's probability, in the order of `classes_`."""
        return self._apply(self._rows(X), probabilities=True)

    def predict_log_proba(self, X: Any) -> ndarray:
        """The logarithms of `predict_proba`, finite also where a probability underflows to 0."""
        scores = with_both_classes(self._apply(self._rows(X)))
        logs = native.log_softmax(scores, out=scores)
        if logs.dtype == np.float32:  # scikit-learn's contract: 0 where the probability rounds to 1
            logs *= logs < -(2.0**-23)
        return logs

    def predict(self, X: Any) -> ndarray:
        """The most probable class or, with a `cost_matrix`, the one of least expected cost."""
        x = self._rows(X)
        step = max(1, CHUNK_ENTRIES // len(self.classes_))
        if x.shape[0] <= step:
            return self.classes_[self._decide(x)]
        x = x if isinstance(x, ndarray) else x.tocsr()
        try:
            parts = [self._decide(x[first : first + step]) for first in range(0, x.shape[0], step)]
        except ValueError:
            checks.refuse_non_finite(self, x)  # counts rows from the start of X
            raise
        return self.classes_[np.concatenate(parts)]

    def _decide(self, x: Any) -> ndarray:
        if self.cost_matrix is not None:
            costs = labels.costs(self.cost_matrix, len(self.classes_))
            return native.linear(self._apply(x, probabilities=True), costs.T).argmin(1)
        scores = self._apply(x)
        return (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
