"""What every source of rows is read into."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy import ndarray


class Dialect(NamedTuple):
    """What the user says of a table's layout. None is left to be found out."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | bool | None = None  # a row counted from 1, or whether there is one
    sheet: str | None = None


class Hints(NamedTuple):
    """What the caller knows of the data."""

    expected: Collection[str] = ()  # names that a header should have
    target: str | None = None  # a column whose labels keep their spelling
    table: bool | None = None  # whether an array should be read as one
    image_shape: tuple[int, ...] | None = None


@dataclass
class Data:
    x: Any  # an array, a sparse matrix or a DataFrame whose index numbers the file's rows
    y: Any = None
    test: "Data | None" = None  # the source's own test part
    class_names: list[str] | None = None  # of the labels 0, 1, 2 and so on
    image_shape: tuple[int, ...] | None = None
    files: list[str] | None = None  # the image that each row came from
    named: bool = True  # whether the source names a table's columns
    first_index: int | None = None  # what an svmlight file calls its first column
    notes: list[str] = field(default_factory=list)  # what the reader passed over

    @property
    def is_table(self) -> bool:
        return hasattr(self.x, "columns")


def take(x: Any, rows: ndarray) -> Any:
    """Some rows of x: a view, if they follow one another."""
    adjacent = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return getattr(x, "iloc", x)[slice(rows[0], rows[-1] + 1) if adjacent else rows]
