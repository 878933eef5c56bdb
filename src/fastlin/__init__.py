"""The fastest correct way to train and run linear models on a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from fastlin._core import config as _config
from fastlin._core.config import show_config
from fastlin._core.native import (
    binary_cross_entropy,
    binary_cross_entropy_grad,
    cross_entropy,
    cross_entropy_grad,
    get_num_threads,
    linear,
    linear_backward,
    linear_cross_entropy_grad,
    log_softmax,
    logsumexp,
    set_num_threads,
    sigmoid,
    softmax,
)
from fastlin._core.results import LossAndGradients

__version__ = "0.1.0"

__all__ = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "LossAndGradients",
    "MiniBatchLogisticRegression",
    "binary_cross_entropy",
    "binary_cross_entropy_grad",
    "cross_entropy",
    "cross_entropy_grad",
    "datasets",
    "get_num_threads",
    "linear",
    "linear_backward",
    "linear_cross_entropy_grad",
    "log_softmax",
    "logsumexp",
    "set_num_threads",
    "show_config",
    "sigmoid",
    "softmax",
]

# Imported on first use, as scikit-learn takes far longer to import than the kernels do.
_ESTIMATORS = {
    "LogisticRegression": "logistic",
    "LogisticRegressionCV": "logistic_cv",
    "MiniBatchLogisticRegression": "minibatch",
}
_SUBMODULES = ("datasets",)

if TYPE_CHECKING:
    from fastlin import datasets
    from fastlin._models.logistic import LogisticRegression
    from fastlin._models.logistic_cv import LogisticRegressionCV
    from fastlin._models.minibatch import MiniBatchLogisticRegression
else:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"fastlin.{name}")
        if name not in _ESTIMATORS:
            raise AttributeError(f"module 'fastlin' has no attribute {name!r}")
        module = importlib.import_module(f"fastlin._models.{_ESTIMATORS[name]}")
        return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_config.apply_environment()
