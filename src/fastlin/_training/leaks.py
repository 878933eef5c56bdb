"""Columns that would give the answer away."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from fastlin._tables.cells import Cells
from fastlin._tables.plan import Plan

_FEWEST_ROWS = 10
_FIRST_LOOK = 2000
_UNEXPLAINED = 2e-5  # of the variance, which allows for a conversion that was rounded


def _pairs_off(column: ndarray, y: ndarray) -> bool:
    """Whether each value goes with one target and each target with one value, in most of the rows."""
    codes, values = pd.factorize(column)
    targets, distinct = pd.factorize(y)
    if not 2 <= len(values) == len(distinct) <= len(y) / 2:
        return False
    return bool((codes == targets).all())  # both count in the order of first appearance


def _converts(column: ndarray, y: ndarray) -> bool:
    """Whether the column is the target in other units, or its logarithm or reciprocal."""
    with np.errstate(all="ignore"):
        forms = (column, y), (np.log(column), y), (column, np.log(y)), (column, np.log1p(y)), (column, 1 / y)
        return any(1 - np.corrcoef(*pair)[0, 1] ** 2 < _UNEXPLAINED for pair in forms)


def recodes(frame: Any, plan: Plan, y: ndarray, regression: bool) -> bool:
    def test(rows: slice) -> bool:
        cells = Cells(plan.name, frame[plan.name].iloc[rows])
        if plan.levels:
            column = np.where((places := cells.places(plan.levels)) < 0, np.nan, places)
        else:
            column = cells.numbers(plan.unit)[0]
        present = ~np.isnan(column)
        if present.sum() < max(_FEWEST_ROWS, len(column) / 2):
            return False
        pair = column[present], y[rows][present]
        return _pairs_off(*pair) or (regression and plan.kind == "numeric" and _converts(*pair))

    spaced = slice(None, None, 1 + len(y) // _FIRST_LOOK)
    # Among a few rows of a rare class there may be no pair to see.
    worth_a_look = test(spaced) or y[spaced].min() == y[spaced].max()
    return plan.kind != "date" and worth_a_look and test(slice(None))


def numbers_the_rows(column: Any) -> bool:
    """In a file that is sorted by class, a row's number tells its class."""
    values = column.to_numpy()
    if len(values) < _FEWEST_ROWS or values.dtype.kind not in "iuf":
        return False
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
