"""The target: classes or numbers, and so the task."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastlin._models import labels
from fastlin._tables import names
from fastlin._tables.data import Data
from fastlin._training.request import Request

_FEW_CLASSES = 20
MOST_CLASSES = 10_000


class Target(NamedTuple):
    task: str
    reason: str = ""  # why it is that task
    values: Any = None  # numbers (NaN where missing), places among the classes (negative), or None
    classes: Any = None
    class_names: Any = None
    name: str | None = None
    unit: str = ""

    @property
    def known(self) -> ndarray:
        return self.values >= 0 if self.task == "classify" else ~np.isnan(self.values)


def _task(numbers: ndarray | None, request: Request) -> tuple[str, str]:
    """`numbers` is None for a target of words."""
    if request.fixed_task:
        return request.fixed_task, ""
    if numbers is None:
        return "classify", "its values are not numbers"
    for some in (numbers[:1000], numbers):
        known = some[~np.isnan(some)]
        if (known % 1).any():
            return "regress", "it has fractions"
        if len(np.unique(known)) > _FEW_CLASSES:
            return "regress", f"it has more than {_FEW_CLASSES} values"
    return "classify", "it has a few whole numbers; see --task"


def _as_labels(spellings: list[str]) -> ndarray:
    """Numbers or booleans, if they print as they were spelt."""
    for convert in (int, float, "True".__eq__):
        with contextlib.suppress(ValueError, OverflowError):
            converted = np.array([convert(text) for text in spellings])
            if list(map(str, converted.tolist())) == spellings and converted.dtype != object:
                return np.sort(converted)
    return np.array(sorted(spellings), object)


def _refuse_many(count: int, rows: int, what: str) -> None:
    if count > min(MOST_CLASSES, max(_FEW_CLASSES, rows / 2)):
        raise ValueError(
            f"{what} has {count:,} different values in {rows:,} rows, too many for classes; "
            "if they are amounts, use --task regress"
        )


def column_numbers(cells: Any, unit: str) -> ndarray:
    numbers, strays = cells.numbers(unit)
    if strays.any():
        raise ValueError(
            f"the target {cells.name!r} has {cells.example(strays)}, which is not a finite number; "
            "correct it, or if the values are classes use --task classify"
        )
    return numbers


def _of_column(frame: Any, name: str, request: Request) -> Target:
    from fastlin._tables import kinds
    from fastlin._tables.cells import Cells

    cells, numbers, unit = Cells(name, frame[name]), None, ""
    if request.fixed_task == "regress" or (request.fixed_task is None and kinds.is_numeric(cells)):
        numbers = column_numbers(cells, unit := kinds.numeric(cells).unit)
    task, reason = _task(numbers, request)
    if task == "regress":
        return Target(task, reason, numbers, name=name, unit=unit)
    _refuse_many(len(cells.texts), len(frame), f"the target {name!r}")
    classes = _as_labels(list(cells.levels(numeric=numbers is not None)))
    spellings = list(map(str, classes.tolist()))
    return Target(task, reason, cells.places(spellings), classes, spellings, name)


def _of_array(data: Data, request: Request) -> Target:
    numeric = data.y.dtype.kind in "iuf" and not data.class_names
    if numeric and not np.isfinite(data.y).all():
        raise ValueError(f"y is not finite in row {np.isfinite(data.y).argmin() + 1}")
    task, reason = _task(data.y.astype(float) if numeric else None, request)
    if task == "regress":
        if not numeric:
            raise ValueError("the labels are classes, which a regression cannot predict")
        return Target(task, reason, data.y.astype(float))
    classes, places = labels.encode(data.y.astype(str) if data.y.dtype.kind == "S" else data.y)
    _refuse_many(len(classes), len(places), "y")
    spellings = [data.class_names[label] if data.class_names else str(label) for label in classes.tolist()]
    return Target(task, reason * (not data.class_names), places, classes, spellings)


def read(data: Data, request: Request) -> Target:
    name, columns = None, list(getattr(data.x, "columns", ()))
    if request.target is not None and data.y is None and data.is_table:
        name = names.find(request.target, columns, numbered=True)
    elif request.target not in (None, "y"):
        raise ValueError("--target is for tables; this data has labels of its own")
    if not request.supervised:
        return Target(str(request.fixed_task), name=name, class_names=data.class_names)
    if name is None and data.y is None:
        if not data.is_table:
            raise ValueError("the data has no labels, so it suits only --model kmeans or --model pca")
        choices = names.listing(columns) if data.named else f"a number from 1 to {len(columns)}"
        raise ValueError(f"say which column to predict with --target: {choices}")
    target = _of_array(data, request) if name is None else _of_column(data.x, name, request)
    what, known = "y" if name is None else f"the target {name!r}", target.values[target.known]
    if not len(known):
        raise ValueError(f"{what} is empty")
    if known.min() == known.max():
        only = f"class, {target.class_names[0]!r}" if target.task == "classify" else f"value, {known[0]:g}"
        raise ValueError(f"{what} has only one {only}, so there is nothing to learn")
    note_missing(data, len(target.values) - len(known))
    return target


def note_missing(data: Data, count: int) -> None:
    if count:
        data.notes.append(f"left out {count:,} row{'s' * (count > 1)} whose target is missing")


def places(data: Data, classes: ndarray, class_names: Sequence[str] | None) -> ndarray:
    """Where the labels that came with the data are among known classes: by name if both sides have names."""
    if not (data.class_names and class_names) or (
        data.class_names == list(map(str, range(len(data.class_names)))) and not class_names[0].isdecimal()
    ):
        return labels.locate(data.y.astype(str) if data.y.dtype.kind == "S" else data.y, classes)
    return labels.locate(np.array(data.class_names)[data.y], np.array(class_names))


def of_test_part(test: Data, target: Target) -> Any:
    if target.task == "classify":
        return places(test, target.classes, target.class_names)
    return test.y.astype(float) if target.task == "regress" else None
