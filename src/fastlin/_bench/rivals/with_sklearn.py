from functools import partial

import numpy as np
from sklearn.utils.extmath import softmax

from fastlin._bench.rivals import Call


def prepare(op: str, inputs: tuple[np.ndarray, ...], threads: int) -> Call | None:
    return partial(softmax, *inputs) if op == "softmax" else None
