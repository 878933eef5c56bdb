"""Text for a terminal."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def plain(text: str) -> str:
    """Control characters from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def tell(message: object) -> None:
    """One line on standard error."""
    print("fastlin:", plain(" ".join(str(message).split())), file=sys.stderr)


def table(rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has "<" or ">" for each column; the last goes for the rest."""
    cells = [list(map(plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    for row in cells:
        say(
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=False)
            ).rstrip()
        )


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(entry) for name, entry in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result)))
