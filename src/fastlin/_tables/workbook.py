"""Excel workbooks, as columns of text, so that they are read as CSV files are."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from fastlin import _extras
from fastlin._tables import layout, names, numbers
from fastlin._tables.data import Dialect, Hints
from fastlin._tables.layout import SAMPLE_ROWS, Layout


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "" if math.isnan(cell) else repr(cell) + numbers.EXACT * ("e" not in repr(cell))


def _sheets(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _extras.require("reading a workbook", "openpyxl")
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and validation rules
            return pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # zip, XML and each engine have errors of their own
        raise ValueError(f"it is truncated, corrupt or not a workbook: {error}") from None


def read(path: Path, dialect: Dialect, hints: Hints) -> tuple[list[Any], ndarray, Layout]:
    sheets, notes = _sheets(path), []
    if dialect.sheet is not None and dialect.sheet not in sheets:
        raise ValueError(f"it has no sheet {dialect.sheet!r}; {names.suggest(dialect.sheet, list(sheets))}")
    name = dialect.sheet or max(sheets, key=lambda name: sheets[name].size)
    if not dialect.sheet and sum(min(sheet.shape) > 1 for sheet in sheets.values()) > 1:
        notes.append(f"read the largest sheet, {name!r}, of {names.listing(list(sheets))}; see --sheet")
    rows = [list(map(_text, row)) for row in sheets[name].to_numpy()]
    found = layout.find(rows[:SAMPLE_ROWS], dialect.header, hints.expected)
    body = rows[found.start :]
    columns = [pa.array([row[place] or None for row in body], pa.string()) for place in range(found.width)]
    return columns, found.start + 1 + np.arange(len(body)), found._replace(notes=notes + found.notes)
