"""Progress on standard error."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(
    verbose: Any, unit: str, total: int | None = None, label: str = "objective"
) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with a value to show after each step."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def observe(value: float) -> None:
            bar.set_postfix_str(f"{label} {value:.7g}", refresh=False)
            bar.update()

        yield observe
