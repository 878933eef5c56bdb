"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
import sys
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy import ndarray

_FORMULA = re.compile(r"\s*[=+\-@].*|[\t\r].*", re.DOTALL)
_HARMLESS = re.compile(r"[-+]+|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_BLOCK_CELLS = 1 << 18


class Column(NamedTuple):
    name: str
    values: ndarray  # numbers, or places among the texts
    texts: Sequence[str] | None = None


def _cell(text: str) -> str:
    if _FORMULA.fullmatch(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    # A spreadsheet may be set to split at any of these.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|^$', text) else text


def _digits(values: ndarray) -> list[str]:
    """The shortest that give each number back."""
    if arrow := sys.modules.get("pyarrow"):  # there after reading a table, and several times as fast
        return arrow.array(values).cast(arrow.string()).to_pylist()
    return values.astype(str).tolist()


def write(columns: Sequence[Column], file: IO[bytes]) -> None:
    texts = [column.texts and np.array(list(map(_cell, column.texts)), object) for column in columns]
    file.write(",".join(_cell(column.name) for column in columns).encode(errors="replace") + b"\n")
    step = 1 + _BLOCK_CELLS // len(columns)
    for first in range(0, len(columns[0].values), step):
        blocks = (column.values[first : first + step] for column in columns)
        cells = [
            known[block].tolist() if isinstance(known, ndarray) else _digits(block)
            for block, known in zip(blocks, texts, strict=True)
        ]
        file.write("\n".join(map(",".join, zip(*cells, strict=True))).encode(errors="replace") + b"\n")
