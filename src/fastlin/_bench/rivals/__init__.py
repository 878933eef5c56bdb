"""The libraries that are timed, each in its best idiom.

A rival's module has ``prepare(op, inputs, threads)``. It converts the inputs to the library's own
format and returns the call to time, or None if the library lacks the operation.
"""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

Call = Callable[[], Any]

# Each rival's module here, and the packages that it needs.
_RIVALS = {
    "fastlin": ("with_fastlin", ()),
    "NumPy": ("with_numpy", ()),
    "PyTorch": ("with_torch", ("torch",)),
    "JAX": ("with_jax", ("jax",)),
    "ONNX Runtime": ("with_onnx", ("onnx", "onnxruntime")),
    "scikit-learn": ("with_sklearn", ()),
}


def installed() -> list[str]:
    return [name for name, (_, needs) in _RIVALS.items() if all(map(importlib.util.find_spec, needs))]


def prepare(rival: str, op: str, inputs: tuple[np.ndarray, ...], threads: int) -> Call | None:
    module = importlib.import_module(f"{__name__}.{_RIVALS[rival][0]}")
    return module.prepare(op, inputs, threads)
