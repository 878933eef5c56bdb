"""Gradient descent compiled by Numba, with fastlin's fused gradient called from inside the loop."""

import numba
import numpy as np

import fastlin
from fastlin.cython_api import Status, linear_cross_entropy_grad_f32

NULL = 0


@numba.njit(nogil=True)
def train(
    x: np.ndarray, labels: np.ndarray, classes: int, steps: int, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """`x` is float32 and `labels` int64, both C-contiguous: the kernel sees only their addresses."""
    rows, features = x.shape
    weight, bias = np.zeros((classes, features), np.float32), np.zeros(classes, np.float32)
    grad_weight, grad_bias, loss = np.empty_like(weight), np.empty_like(bias), np.empty(1)
    for _ in range(steps):
        status = linear_cross_entropy_grad_f32(
            x.ctypes, weight.ctypes, bias.ctypes, labels.ctypes, NULL,
            rows, features, classes,
            loss.ctypes, NULL, grad_weight.ctypes, grad_bias.ctypes,
        )  # fmt: skip
        if status != Status.OK:
            raise RuntimeError("the kernel failed with status", status)
        weight -= rate * grad_weight
        bias -= rate * grad_bias
    return weight, bias


data = fastlin.datasets.load("digits")
x_train = np.ascontiguousarray(data.x_train / 16, np.float32)
weight, bias = train(x_train, data.y_train.astype(np.int64), len(data.class_names), 500, 1.0)
predictions = fastlin.linear(data.x_test / 16, weight, bias).argmax(1)
print(f"test accuracy {np.mean(predictions == data.y_test):.3f}")
