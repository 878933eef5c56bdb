"""Named results of the kernels."""

from typing import Any, NamedTuple

import numpy as np


class LossAndGradients(NamedTuple):
    """What `fastlin.linear_cross_entropy_grad` returns."""

    loss: Any
    grad_x: np.ndarray | None
    grad_weight: np.ndarray
    grad_bias: np.ndarray
