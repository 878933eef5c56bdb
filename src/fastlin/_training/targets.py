"""The target: classes or numbers, and so the task."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastlin._files.data import Data
from fastlin._models import labels
from fastlin._training.request import Request


class Target(NamedTuple):
    task: str
    reason: str  # why it is that task
    values: Any = None  # numbers (NaN where missing), places among the classes (-1), or None
    classes: Any = None
    class_names: Any = None
    name: str | None = None

    @property
    def known(self) -> ndarray:
        return self.values >= 0 if self.task == "classify" else ~np.isnan(self.values)


def read(data: Data, request: Request) -> Target:
    classes, places = labels.encode(data.y)
    names = [data.class_names[label] for label in classes] if data.class_names else None
    return Target("classify", f"{len(classes)} classes", places, classes, names)


def of_test_part(test: Data, target: Target) -> Any:
    return labels.locate(test.y, target.classes)
