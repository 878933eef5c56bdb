"""Reads a table into a DataFrame of numbers and texts, whose index numbers the file's rows."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from fastlin._tables import delimited, names, numbers, workbook
from fastlin._tables.cells import MISSING, NO_NUMBER, trim
from fastlin._tables.data import Data, Dialect, Hints
from fastlin._tables.layout import Layout

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SAMPLE_CELLS = 2000
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def numbered(width: int) -> list[str]:
    return [f"column {place}" for place in range(1, width + 1)]


def _unique(header: list[str]) -> list[str]:
    """Named as pandas names them, so that a model fits a table that pandas has read."""
    seen: Counter[str] = Counter()
    result = []
    for place, cell in enumerate(header):
        name = base = cell or f"Unnamed: {place}"
        while seen[name]:
            name = f"{base}.{seen[base]}"
            seen[base] += 1
        seen[name] += 1
        result.append(name)
    return result


def _decimal_marks(columns: dict[str, Any], stated: str | None, sep: str | None) -> dict[str, str | None]:
    """A column whose numbers fit either mark, as 1.234 does, follows the others."""
    shown = {}
    for name, column in columns.items():
        cells = column.drop_null()
        sample = trim(cells.take(np.arange(0, len(cells), 1 + len(cells) // _SAMPLE_CELLS)))
        shown[name] = numbers.decimal_mark(sample.filter(pc.invert(_is_missing(sample))).to_pylist())
    certain = {mark for mark, _ in shown.values()} - {None, "?"}
    marks = {}
    for name, (mark, example) in shown.items():
        if mark == "?" and not stated:
            if len(certain) == 1:
                (mark,) = certain
            elif sep not in (";", None) and "." in example and not certain:
                mark = "."
            else:
                raise ValueError(
                    f"{example!r} in column {name!r} may have a decimal mark or a thousands mark; "
                    "give the decimal one with --decimal . or --decimal ,"
                )
        marks[name] = mark and (stated or mark)
    return marks


def _is_missing(texts: Any) -> Any:
    return pc.or_(pc.is_in(texts, pa.array(MISSING)), pc.is_in(texts, pa.array(NO_NUMBER)))


def _values(column: Any, is_target: bool) -> Any:
    """Numbers if that is plain to see. The encoder takes a closer look at the rest."""
    if not is_target or len(column[: 10 * _SAMPLE_CELLS].unique()) > _SAMPLE_CELLS:  # no labels, then
        if (values := numbers.plain(column)) is not None:
            return values
        if (
            values := numbers.plain(pc.if_else(pc.is_in(column, pa.array(MISSING)), None, column))
        ) is not None:
            return values
    return column.dictionary_encode().to_pandas().array


def _is_summary(frame: Any) -> bool:
    """Whether the last row is one of totals: by its label, or by its sums."""
    last = frame.iloc[-1]
    texts = [name for name, cell in last.items() if isinstance(cell, str)]
    labels = [name for name in texts if _TOTAL.fullmatch(last[name].strip())]
    if any((frame[name] == last[name]).sum() == 1 for name in labels):
        return True
    amounts = [name for name, cell in last.items() if isinstance(cell, float) and abs(cell) > 0]
    sums = [np.isclose(frame[name].sum(), 2 * last[name], rtol=1e-6, atol=0) for name in amounts]
    return (
        len(frame) > 10
        and sum(sums) >= max(2, len(amounts) / 2)
        and not any(
            (frame[name] != 0).sum() <= 3 for name, adds_up in zip(amounts, sums, strict=True) if adds_up
        )
    )


def _is_footnote(frame: Any) -> bool:
    """Whether the last row is a line of words, set off from the table by an empty row."""
    last = frame.iloc[-1].dropna()
    if len(last) != 1 or frame.shape[1] < 3 or not re.search(r"\w\W+\w", text := str(last.iloc[0])):
        return False
    is_number = numbers.spelt_with(pa.array([text]), ".")[0]
    return not is_number and frame.index[-1] - frame.index[-2] > 1


def _assemble(
    texts: list[Any], rows: ndarray, layout: Layout, sep: str | None, dialect: Dialect, hints: Hints
) -> Data:
    header = numbered(layout.width) if layout.header is None else _unique(layout.header)
    columns = {
        name: column
        for place, (name, column) in enumerate(zip(header, texts, strict=True))
        if layout.header is None or layout.header[place] or _filled(column).any()
    }
    filled, notes = np.zeros(len(rows), bool), list(layout.notes)
    for column in columns.values():
        if (filled := filled | _filled(column)).all():
            break
    if not filled.any():
        raise ValueError("it has a header but no rows")
    if not filled.all():
        columns, rows = {name: column.filter(filled) for name, column in columns.items()}, rows[filled]
    marks = _decimal_marks(columns, dialect.decimal, sep)
    for name in columns:
        if marks[name] == ",":
            columns[name] = numbers.with_points(columns[name])
    if sep is None:
        exact = rf"^(-?\d+\.\d+){numbers.EXACT}$"
        columns = {name: pc.replace_substring_regex(column, exact, r"\1") for name, column in columns.items()}
    target = hints.target and names.fold(hints.target)
    frame = pd.DataFrame(
        {
            name: _values(
                column,
                target in (names.fold(name), str(place)),
            )
            for place, (name, column) in enumerate(columns.items(), 1)
        },
        index=rows,
        copy=False,
    )
    while len(frame) > 2 and (_is_summary(frame) or _is_footnote(frame)):
        notes.append(f"skipped row {frame.index[-1]}, which holds totals or a footnote")
        frame = frame.iloc[:-1]
    return Data(frame, named=layout.header is not None, notes=notes)


def _filled(column: Any) -> ndarray:
    return pc.fill_null(pc.not_equal(pc.ascii_trim_whitespace(column), ""), False).to_numpy(False)


def _parquet(path: Path) -> Data:
    try:
        frame = pd.read_parquet(path)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is truncated, corrupt or not a Parquet file: {error}") from None
    if not len(frame):
        raise ValueError("it has no rows")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    frame.columns, frame.index = _unique([str(name).strip() for name in frame.columns]), frame.index + 1
    return Data(frame)


def read(path: Path, dialect: Dialect, hints: Hints) -> Data:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path)
    if path.suffix.lower() in _WORKBOOKS:
        return _assemble(*workbook.read(path, dialect, hints), None, dialect, hints)
    return _assemble(*delimited.read(path, dialect, hints), dialect, hints)
