"""One column of a DataFrame, seen as numbers, dates or levels. Each distinct text is looked at once."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from fastlin._tables import dates, numbers

MISSING = (
    *("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# Among numbers or dates these are missing too, in any case. Among words they may be answers.
NO_NUMBER = (
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "missing",
    "unknown",
    ".",
    "..",
    "-",
    "--",
    "\u2013",
    "\u2014",
)
ABSENT, UNSEEN = -1, -2
_SPACES = " \t\r\n\0\x1a\xa0\u200b\u202f\u3000\ufeff"
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?")


def trim(texts: Any) -> Any:
    return pc.utf8_trim(texts, _SPACES)


def level_key(text: str) -> str:
    """The same for spellings that differ in case, spacing, a full stop or a number's trailing zeros."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return repr(float(key)) if _NUMBER.fullmatch(key) else key.removesuffix(".") or key


def place_among(levels: Sequence[str], texts: Sequence[str]) -> list[int]:
    """By exact spelling if possible, and else by key, where the first such level wins."""
    exact = {level: place for place, level in enumerate(levels)}
    alike = {level_key(level): place for level, place in reversed(exact.items())}
    return [exact[text] if text in exact else alike.get(level_key(text), UNSEEN) for text in texts]


class Cells:
    def __init__(self, name: str, series: Any) -> None:
        self.name, self.series = name, series
        if series.dtype.kind == "c":
            raise ValueError(f"column {name!r} holds complex numbers")
        self.holds_numbers, self.holds_dates = series.dtype.kind in "iufm", series.dtype.kind == "M"

    def _factorize(self) -> tuple[ndarray, Any]:
        if hasattr(self.series.dtype, "categories"):
            return self.series.array.codes, self.series.dtype.categories
        try:
            return pd.factorize(self.series)
        except (TypeError, NotImplementedError):  # lists or records
            return pd.factorize(self.series.map(str, na_action="ignore"))

    @cached_property
    def _distinct(self) -> tuple[ndarray, Any, ndarray]:
        """Each row's place among the texts, the texts, and their counts."""
        codes, values = self._factorize()
        counts = np.bincount(codes + np.intp(1), minlength=len(values) + 1)[1:]
        values, texts = np.asarray(values), None
        if values.dtype.kind in "iufO":
            with contextlib.suppress(pa.ArrowException, OverflowError):
                texts = pa.array(values, pa.string() if values.dtype == object else None).cast(pa.string())
        texts = trim(pa.array(list(map(str, values)), pa.string()) if texts is None else texts)
        present = (counts > 0) & ~pc.is_in(texts, pa.array(MISSING)).to_numpy(False)
        if not present.all():
            codes = np.append(np.where(present, present.cumsum() - 1, ABSENT), ABSENT)[codes]
        return codes, texts.filter(present), counts[present]

    @property
    def texts(self) -> Any:
        """The distinct cells that are not missing."""
        return self._distinct[1]

    @property
    def counts(self) -> ndarray:
        """The rows that have each text."""
        return self._distinct[2]

    def spread(self, per_text: Any, missing: float) -> ndarray:
        """From a value for each text to one for each row."""
        return np.append(np.asarray(per_text, type(missing)), missing).take(self._distinct[0])

    @cached_property
    def meant(self) -> ndarray:
        """Which texts are more than a way to say that there is no number."""
        return ~pc.is_in(pc.utf8_lower(self.texts), pa.array(NO_NUMBER)).to_numpy(False)

    @cached_property
    def quantities(self) -> numbers.Quantities:
        return numbers.parse(self.texts)

    def example(self, rows: ndarray) -> str:
        """Names the first of the marked rows, with its cell."""
        marked = self.series[rows]
        marked = marked.sort_index() if marked.index.dtype.kind in "iu" else marked
        others = f" (and {len(marked) - 1:,} more)" if len(marked) > 1 else ""
        return f"{str(marked.iloc[0])[:60]!r} in row {marked.index[0]}{others}"

    def numbers(self, unit: str) -> tuple[ndarray, ndarray]:
        """Each row's number or NaN, and which rows hold something else."""
        if not self.holds_numbers:
            return self._with_strays(self.quantities.in_unit(unit))
        series = self.series.dt.total_seconds() if self.series.dtype.kind == "m" else self.series
        values = series.to_numpy(float, na_value=np.nan)
        strays = np.isinf(values)
        return np.where(strays, np.nan, values) if strays.any() else values, strays

    def days(self, day_first: bool | None, from_numbers: bool) -> tuple[ndarray, ndarray]:
        """As `numbers`, for days since 1970."""
        if self.holds_dates:
            return dates.days(self.series), np.zeros(len(self.series), bool)
        since_1970 = dates.parse(self.texts, day_first)
        if from_numbers:
            since_1970 = np.where(
                np.isnan(since_1970), dates.from_numbers(self.quantities.in_unit("")), since_1970
            )
        return self._with_strays(since_1970)

    def _with_strays(self, per_text: ndarray) -> tuple[ndarray, ndarray]:
        return self.spread(per_text, np.nan), self.spread(np.isnan(per_text) & self.meant, False)

    def levels(self, numeric: bool = False) -> dict[str, int]:
        """The usual spelling of each value, with its count, from the commonest on."""
        usual: dict[str, tuple[str, int]] = {}
        totals: dict[str, int] = {}
        pairs: Iterable[tuple[str, int]] = zip(self.texts.to_pylist(), self.counts.tolist(), strict=True)
        pairs = itertools.compress(pairs, self.meant) if numeric else pairs
        for text, count in sorted(pairs, key=lambda pair: (-pair[1], pair[0])):
            level, most = usual.setdefault(key := level_key(text), (text, count))
            # Short codes such as "a" and "A", or "Aa" and "aa", are different values if both are common.
            is_code = len(key) <= 2 and key != "no" and text.isascii() and text.isalpha()
            level = text if is_code and count > max(1, most / 5) else level
            totals[level] = totals.get(level, 0) + count
        return dict(sorted(totals.items(), key=lambda pair: (-pair[1], pair[0])))

    def places(self, levels: Sequence[str]) -> ndarray:
        """Each row's place among the levels, or ABSENT or UNSEEN."""
        return self.spread(place_among(levels, self.texts.to_pylist()), ABSENT)
