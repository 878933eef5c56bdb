"""Random parts of a data set."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray


def hold_out(rows: int, shares: Sequence[float], strata: ndarray | None, seed: int) -> list[ndarray]:
    """Sorted row numbers: those that remain, then those of each share.

    Each stratum is shared out in the same proportions, and keeps a row among those that remain if it can.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(rows)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
        sizes = np.bincount(strata)
        ranks = np.arange(rows) - np.repeat(sizes.cumsum() - sizes, sizes)
        places = (ranks + np.repeat(rng.random(len(sizes)), sizes)) / np.repeat(sizes, sizes)
        order = order[np.argsort(np.where(ranks == 0, -1, places), kind="stable")]
    counts = [max(round(share * rows), share > 0) for share in shares]
    ends = np.cumsum([max(0, rows - sum(counts)), *counts[:-1]])
    return [np.sort(part) for part in np.split(order, ends)]
