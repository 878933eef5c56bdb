"""Decides what kind a column is."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from fastlin._tables import dates, names, numbers
from fastlin._tables.cells import UNSEEN, Cells
from fastlin._tables.plan import LEFT_OUT, Plan

_FEW_LEVELS = 20
_SAMPLE_TEXTS = 2000
# Other cells are strays in a column that has this share of numbers or dates. Below it, the column is mixed.
_NEARLY_ALL = 0.9
_DATE_NAME = re.compile("date|day|time", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|index|row ?_?(names?|number|no)?|no\.?|#|unnamed: \d+)|.*[a-z]I[Dd]"
)


def _numbers(cells: Cells) -> tuple[str, float, int]:
    """The unit, the share of cells that are numbers in it, and how many distinct words there are."""
    meant = np.flatnonzero(cells.meant)
    some = meant[:: 1 + len(meant) // _SAMPLE_TEXTS]
    quantities = numbers.parse(cells.texts.take(some))
    unit = quantities.usual_unit()
    is_number = ~np.isnan(quantities.in_unit(unit))
    return unit, _share(cells.counts[some], is_number), int((~is_number).sum())


def _share(counts: np.ndarray, marks: np.ndarray) -> float:
    return float(counts[marks].sum() / max(1, counts.sum()))


def is_numeric(cells: Cells) -> bool:
    """Also with stray words. A word that is common among a few values, as in 0, 1, 2, 3+, is no stray."""
    if cells.holds_numbers or cells.holds_dates:
        return cells.holds_numbers
    _, share, words = _numbers(cells)
    word_rows = round((1 - share) * cells.counts[cells.meant].sum())
    if len(cells.texts) <= _FEW_LEVELS:
        return share > 0.5 and (word_rows <= 2 or share > 0.98)
    return share >= _NEARLY_ALL or (share > 0 and words <= 3) or (share > 0.5 and word_rows <= 5)


def numeric(cells: Cells, lenient: bool = False) -> Plan:
    unit = "" if cells.holds_numbers else _numbers(cells)[0]
    return Plan(cells.name, "numeric", f"in {unit}" if unit else "", unit=unit, lenient=lenient)


def _is_date(cells: Cells) -> bool:
    if cells.holds_dates:
        return True
    shaped = pc.match_substring_regex(cells.texts, dates.SHAPE).to_numpy(False)
    rows = cells.counts[cells.meant].sum()
    if cells.counts[shaped].sum() < max(rows / 2 + 0.5, min(rows - 2, _NEARLY_ALL * rows)):
        return False
    some = cells.texts.filter(shaped)[:200]
    return any(np.isfinite(dates.parse(some, order)).mean() > 0.5 for order in (True, False))


def _date(cells: Cells, kind: str | None) -> Plan:
    day_first = {"date-dmy": True, "date-mdy": False}.get(kind or "")
    if day_first is None and not cells.holds_dates:
        day_first = dates.day_comes_first(cells.name, cells.texts, None)
    remark = {True: "day first", False: "month first", None: ""}[day_first]
    return Plan(cells.name, "date", remark, day_first=day_first, lenient=kind is not None)


def ordinal(cells: Cells, levels: Sequence[object]) -> Plan:
    order = tuple(str(level).strip() for level in levels)
    if isinstance(levels, str) or len(set(order)) != len(order) or len(order) < 2:
        raise ValueError(f"ordinal column {cells.name!r} needs two or more different levels, not {levels!r}")
    if (unseen := cells.places(order) == UNSEEN).any():
        raise ValueError(
            f"column {cells.name!r} has {cells.example(unseen)}, "
            f"which is not among its ordinal levels {names.listing(order)}"
        )
    return Plan(cells.name, "ordinal", " < ".join(order), order)


def _categorical(cells: Cells, kind: str | None, most: int) -> Plan:
    distinct, rows = len(cells.texts), int(cells.counts.sum())
    if kind is None and (distinct > max(_FEW_LEVELS, rows / 2) or distinct == rows > _FEW_LEVELS / 2):
        return Plan(cells.name, LEFT_OUT, f"an identifier or free text: {distinct:,} values in {rows:,} rows")
    counts = cells.levels()
    if kind == "binary" and len(counts) > 2:
        raise ValueError(f"column {cells.name!r} cannot be binary: it has {names.listing(list(counts))}")
    if kind is None and len(counts) == 1 and rows == len(cells.series):
        return Plan(cells.name, LEFT_OUT, "it has one value")
    if len(counts) == 2 and kind != "nominal":
        pair = tuple(sorted(counts, key=str.casefold))
        return Plan(cells.name, "binary", ", ".join(pair), pair)
    least = 2 if len(counts) > _FEW_LEVELS else 1
    levels = tuple(level for level, count in counts.items() if count >= least)[:most]
    if not levels:
        return Plan(cells.name, LEFT_OUT, "no value occurs twice")
    remark = f"{len(counts):,} value{'s' * (len(counts) > 1)}"
    remark += f", of which the {len(levels)} commonest are used" * (len(levels) < len(counts))
    return Plan(cells.name, "nominal", remark, tuple(sorted(levels, key=str.casefold)))


def _checked_numeric(cells: Cells) -> Plan:
    plan = numeric(cells)
    values, strays = cells.numbers(plan.unit)
    if strays.any():
        return plan  # which then refuses them
    if np.isnan(values).all():
        return Plan(cells.name, LEFT_OUT, "it is empty")
    if values.min() == values.max():
        return Plan(cells.name, LEFT_OUT, "it has one value")
    named = _IDENTIFIER.fullmatch(cells.name) and len(values) > _FEW_LEVELS / 2
    if named and (values % 1 == 0).all() and len(np.unique(values)) > len(values) / 2:
        return Plan(cells.name, LEFT_OUT, "an identifier")
    if (
        _DATE_NAME.search(cells.name)
        and np.isfinite(dates.from_numbers(values[~np.isnan(values)][:100])).all()
    ):
        return plan._replace(remark=f"if these are dates, use --type '{cells.name}=date'")
    return plan


def refuse_decimal_commas(cells: Cells) -> None:
    mark, _ = numbers.decimal_mark(cells.texts[:_SAMPLE_TEXTS].to_pylist())
    if mark == ",":
        raise ValueError(
            f"column {cells.name!r} seems to have decimal commas; "
            "read the file with --decimal , or give the column a --type"
        )


def decide(cells: Cells, kind: str | None, most_levels: int) -> Plan:
    """`kind` is the user's word, if any. The plan has no features yet."""
    dtype = cells.series.dtype
    if kind in (None, "ordinal") and getattr(dtype, "ordered", False) and len(dtype.categories) > 1:
        return ordinal(cells, list(dtype.categories))
    if kind == "ordinal":
        if not is_numeric(cells):
            raise ValueError(
                f"column {cells.name!r} needs its levels in order: --ordinal '{cells.name}=a,b,c'"
            )
        return numeric(cells)._replace(remark="its numbers give the order")
    if kind == "numeric":
        return numeric(cells, lenient=True)
    if kind and kind.startswith("date"):
        return _date(cells, kind)
    if kind or (hasattr(dtype, "categories") and dtype.categories.dtype.kind in "iuf"):
        return _categorical(cells, kind, most_levels)
    if is_numeric(cells):
        return _checked_numeric(cells)
    if _is_date(cells):
        return _date(cells, None)
    if not len(cells.texts):
        return Plan(cells.name, LEFT_OUT, "it is empty")
    refuse_decimal_commas(cells)
    plan = _categorical(cells, None, most_levels)
    if _numbers(cells)[1] > 0.5:
        words = cells.example(cells.numbers("")[1])
        plan = plan._replace(remark=f"{plan.remark}; mixes numbers with words such as {words}")
    return plan
