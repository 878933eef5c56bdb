"""Finding a column, or any other thing, by the name that someone typed."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

_LISTED = 30


def fold(name: str) -> str:
    """The same for "Body Mass", "body_mass" and "bodyMass"."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", name).casefold()) or name


def listing(names: Sequence[object]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(str, names[:_LISTED])) + more


def _nearest(name: str, names: Sequence[str]) -> str | None:
    folded = {fold(other): other for other in names}
    nearest = difflib.get_close_matches(fold(name), folded, n=1)
    return f"did you mean {folded[nearest[0]]!r}?" if nearest else None


def suggest(name: str, names: Sequence[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    return _nearest(name, names) or f"the choices are {listing(names)}"


def find(name: str, names: Sequence[str], *, numbered: bool = False) -> str:
    """The column that `name` means. If `numbered`, it may be a place counted from 1."""
    if name in names:
        return name
    if len(alike := [other for other in names if fold(other) == fold(name)]) == 1:
        return alike[0]
    if numbered and name.strip().isdecimal():
        if not 1 <= int(name) <= len(names):
            raise ValueError(f"there is no column {name}: columns are counted from 1 to {len(names)}")
        return names[int(name) - 1]
    raise ValueError(f"there is no column {name!r}; {suggest(name, names)}")


def find_all(wanted: Sequence[str], names: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """The column for each wanted name. One with a `known` name of its own stands in for no other."""
    present, spare = set(names), sorted(set(names) - {*wanted, *known})
    alike: dict[str, list[str]] = {}
    for name in spare:
        alike.setdefault(fold(name), []).append(name)
    found = []
    for name in wanted:
        if name not in present and len(alike.get(fold(name), ())) != 1:
            hint = _nearest(name, spare) or f"the columns are {listing(names)}"
            raise ValueError(f"there is no column {name!r}, which the model needs; {hint}")
        found.append(name if name in present else alike[fold(name)].pop())
    return found
