"""What an encoder remembers of a column."""

from typing import NamedTuple

KINDS = ("numeric", "binary", "nominal", "ordinal", "date", "date-dmy", "date-mdy")
LEFT_OUT = "left out"


class Feature(NamedTuple):
    """One measure taken of a column. It is put out as ``(value - shift) / scale``."""

    name: str
    fill: float  # for a missing value
    shift: float
    scale: float


class Plan(NamedTuple):
    name: str
    kind: str
    remark: str = ""
    levels: tuple[str, ...] = ()
    unit: str = ""
    day_first: bool | None = None
    lenient: bool = False  # whether a cell of another kind counts as missing
    features: tuple[Feature, ...] = ()
    flags_missing: bool = False
