"""Dates and times of day, and the features that come of them."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy import ndarray

_CLOCK = r"\d\d?:\d\d"
_NAMED = r"\d\d?[ -][A-Za-z]{3,9}[ ,-]+\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}|[A-Za-z]{3,9}[ -]\d{4}"
_EITHER_ORDER = r"(?P<a>\d\d?)[/-](?P<b>\d\d?)[/-](?:\d{4}|\d\d)\b"
_DOTTED = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d"
SHAPE = rf"^(?:(?:{_YEAR_FIRST}|{_EITHER_ORDER}|{_DOTTED}|{_NAMED})(?:$|,?[T ]\d)|{_CLOCK})"

_YEARS, _MONTHS = ("%Y", "%y"), ("%b", "%B")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z", "%H:%M:%S UTC")
_SERIAL_OF_1970 = 25569
_DAYS_IN_A_YEAR = 365.2425


def _formats(day_first: bool) -> Iterator[str]:
    """For texts whose hyphens and slashes have become spaces."""
    order = "%d %m" if day_first else "%m %d"
    dates = [f"{start}{year}" for start in (f"{order} ", "%d.%m.") for year in _YEARS] + [
        "%Y %m %d",
        "%Y.%m.%d",
    ]
    for month in _MONTHS:
        dates += [f"%d {month} %Y", f"%d {month} %y", f"{month} %d %Y", f"{month} %Y"]
    yield from dates
    yield from _CLOCKS
    yield from (f"{date} {clock}" for clock in _CLOCKS for date in dates)


def day_comes_first(name: str, texts: Any, known: bool | None) -> bool | None:
    """What dates such as 31/01/2024 show, else what is `known`. None if there are none such."""
    parts = pc.extract_regex(texts, "^" + _EITHER_ORDER)
    first, second = (pc.cast(pc.struct_field(parts, part), "float64").to_numpy(False) for part in "ab")
    days_first, months_first = (first > 12).sum(), (second > 12).sum()
    if days_first or months_first:
        return bool(days_first > months_first)
    for place in np.flatnonzero(abs(first - second) > 0)[:1] if known is None else ():
        raise ValueError(
            f"column {name!r}: {texts[place].as_py()!r} may have the day or the month first; "
            f"say which with --type '{name}=date-dmy' or '{name}=date-mdy', or write year-month-day"
        )
    return known


def days(moments: Any) -> ndarray:
    """Since 1970, in UTC. A time without a zone is taken as it stands."""
    naive = pd.DatetimeIndex(pd.to_datetime(moments, utc=True)).tz_localize(None).as_unit("ms")
    return np.where(naive.isna(), np.nan, naive.asi8 / 86_400_000)


def parse(texts: Any, day_first: bool | None) -> ndarray:
    """Days since 1970, or NaN."""

    def attempt(some: Any, spelling: str) -> ndarray:
        return days(pd.to_datetime(some, format=spelling, errors="coerce", utc=True, cache=False))

    result = np.full(len(texts), np.nan)
    shaped, iso = (pc.match_substring_regex(texts, shape).to_numpy(False) for shape in (SHAPE, r"^\d{4}-"))
    result[shaped & iso] = attempt(texts.filter(shaped & iso).to_numpy(False), "ISO8601")
    left = np.flatnonzero(shaped & ~iso)
    spaced = pc.replace_substring_regex(texts.take(left), r"(\w)[-/](\w+)[-/]|([A-Za-z])-", r"\1\3 \2 ")
    rest = pc.replace_substring_regex(spaced, r"[, ]+", " ").to_numpy(False)
    for spelling in _formats(day_first is not False):
        if not len(left):
            break
        if not np.isnan(attempt(rest[:: 1 + len(rest) // 50], spelling)).all():
            result[left] = attempt(rest, spelling)
            left, rest = (values[np.isnan(result[left])] for values in (left, rest))
    return result


def from_numbers(values: ndarray) -> ndarray:
    """Days since 1970 for a spreadsheet's serial numbers, such as 45322, and for ones such as 20240131."""
    packed = np.where((values > 1e7) & (values < 1e8), values, 0).astype(np.int64).astype(str)
    unpacked = days(pd.to_datetime(packed, format="%Y%m%d", errors="coerce"))
    return np.where((values > 1e4) & (values < 1e5), values - _SERIAL_OF_1970, unpacked)


def is_date(text: str) -> bool:
    return re.match(SHAPE, text) is not None


def features(since_1970: ndarray, circular: bool) -> dict[str, ndarray]:
    """The trend and the cycles. On a circle, December is next to January."""
    whole = np.floor(since_1970)
    weekday, hour = (whole + 3) % 7, np.round((since_1970 - whole) * 24, 6)
    if not circular:
        months = np.nan_to_num(whole).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)
        return {"": since_1970, "month": months % 12 + 1 + 0 * whole, "weekday": weekday, "hour": hour}
    result = {"": since_1970, "weekend": weekday // 5}
    for name, turns in {"season": whole / _DAYS_IN_A_YEAR, "weekday": weekday / 7, "hour": hour / 24}.items():
        result[f"{name} sin"], result[f"{name} cos"] = np.sin(math.tau * turns), np.cos(math.tau * turns)
    return result
