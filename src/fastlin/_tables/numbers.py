"""Numbers as people write them: "1,234.5", "(12)", "$3", "4 kg"."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

# Ends a workbook's true numbers once they are text, as they say nothing of how its typed ones are spelt.
EXACT = "e0"
# Unicode's own classes of letters and currencies would take far longer to compile than to use.
_SYMBOLS = "$¢£¥฿\u20a0-\u20c0"
_CURRENCY = rf"[A-Z]{{0,2}}[{_SYMBOLS}]|USD|EUR|GBP|CHF"
_UNIT = rf"[A-Za-zμΩ%°{_SYMBOLS}][A-Za-zμΩ%°/]*[23]?"
_MULTIPLIERS = ("k", "K", "M", "B", "bn")
_UNIT_SHARE = 0.9


def _pattern(decimal: str) -> str:
    point, group = re.escape(decimal), "[,' ]" if decimal == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+(?:{point}\d*)?"
    if decimal == ",":  # or 1.10.100 would be a number
        grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:{point}\d*)?"
    plain = rf"(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    before = rf"(?P<open>\(?)(?P<sign>[-+]?) ?(?P<currency>(?:{_CURRENCY})?) ?(?P<inner>[-(]?)"
    return rf"^{before}(?P<digits>{grouped}|{plain})(?P<minus>-?) ?(?P<unit>(?:{_UNIT})?)(?P<close>\)?)$"


def _ordinary(texts: Any) -> Any:
    """Without full-width digits, no-break spaces, or typographic signs."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), "[\u2212\u2013]", "-")
        texts = pc.replace_substring(texts, "\u2019", "'")
    return pc.utf8_trim_whitespace(texts)


def _marks(mask: Any) -> ndarray:
    return pc.fill_null(mask, False).to_numpy(zero_copy_only=False)


def plain(texts: Any) -> ndarray | None:
    """The quick way, if every text is a number as programs write them."""
    try:
        pc.cast(texts[:100], pa.float64())  # failing on a whole column is slow
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


class Quantities(NamedTuple):
    values: ndarray  # NaN for a text that is no number
    units: ndarray

    def usual_unit(self) -> str:
        """A currency, or the unit that nearly all the numbers have."""
        units = self.units[~np.isnan(self.values) & (self.values != 0)]
        found, counts = np.unique(units[units != ""], return_counts=True)
        if not len(found) or (unit := str(found[counts.argmax()])) in _MULTIPLIERS:
            return ""
        is_currency = pc.match_substring_regex(unit, f"^(?:{_CURRENCY})$").as_py()
        return unit if is_currency or counts.max() >= _UNIT_SHARE * len(units) else ""

    def in_unit(self, unit: str) -> ndarray:
        return np.where((self.units == unit) | (self.units == ""), self.values, np.nan)


def parse(texts: Any) -> Quantities:
    """Texts whose decimal mark is a point."""
    if (values := plain(texts)) is not None:
        return Quantities(np.where(np.isfinite(values), values, np.nan), np.zeros(len(texts), "U1"))
    match = pc.extract_regex(_ordinary(texts), _pattern("."))
    part = {field.name: pc.struct_field(match, field.name) for field in match.type}
    digits = pc.replace_substring_regex(part["digits"], "[,' ]", "")
    values = pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)
    signs = pc.binary_join_element_wise(
        *(part[name] for name in ("open", "sign", "inner", "minus", "close")), ""
    )
    negative, positive = (_marks(pc.is_in(signs, pa.array(both))) for both in (["-", "()"], ["", "+"]))
    values = np.where(
        (negative | positive) & np.isfinite(values), np.where(negative, -values, values), np.nan
    )
    units = pc.binary_join_element_wise(part["currency"], part["unit"], "")
    singular = pc.replace_substring_regex(pc.fill_null(units, ""), r"([a-z]{3})s$", r"\1").dictionary_encode()
    return Quantities(values, np.array(singular.dictionary.to_pylist(), str)[singular.indices.to_numpy()])


def spelt_with(texts: Any, decimal: str) -> ndarray:
    """Which texts are numbers under that decimal mark."""
    return _marks(pc.match_substring_regex(_ordinary(texts), _pattern(decimal)))


def decimal_mark(sample: Sequence[str]) -> tuple[str | None, str]:
    """The mark that the cells show; "?" and an example if they fit either; None if neither matters."""
    if not re.search("[.,]", "".join(sample)):
        return None, ""
    texts = pa.array(sample, pa.string())
    point, comma = spelt_with(texts, "."), spelt_with(texts, ",")
    telling = _marks(pc.match_substring_regex(texts, r"[.,]\d")) & ~_marks(pc.ends_with(texts, EXACT))
    point_only, comma_only = telling & point & ~comma, telling & comma & ~point
    if 2 * (point | comma).sum() < len(sample) or not (telling & (point | comma)).any():
        return None, ""
    if point_only.any() or comma_only.any():
        return "," if comma_only.sum() > point_only.sum() else ".", ""
    return "?", sample[int((telling & point).argmax())]


def with_points(texts: Any) -> Any:
    """Respells the numbers that have a decimal comma."""
    swapped = pc.replace_substring(texts, ",", ".")
    if not pc.any(pc.match_substring(texts, ".")).as_py() and plain(swapped) is not None:
        return swapped
    swapped = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    return pc.if_else(pa.array(spelt_with(texts, ",")), swapped, texts)
