"""fastlin's kernels with the signatures of `torch.nn.functional`, and autograd.

They take dense CPU tensors of float32 or float64, and read them in place.
"""

import warnings

import torch
from torch import Tensor
from torch.nn import _reduction

from fastlin.torch import _autograd

__all__ = ["cross_entropy", "linear", "linear_cross_entropy", "log_softmax", "softmax"]

_REALS = (torch.float32, torch.float64)
_LABELS = (torch.int64, torch.uint8)


def _check(name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...] = _REALS) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on {tensor.device}, but fastlin runs on the CPU only")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} has dtype {tensor.dtype}, but must have {' or '.join(map(str, dtypes))}")


def _check_layer(input: Tensor, prefix: str, weight: Tensor, bias: Tensor | None) -> None:
    _check("input", input)
    _check(prefix + "weight", weight, (input.dtype,))
    if bias is not None:
        _check(prefix + "bias", bias, (input.dtype,))


def _check_target(
    shape: tuple[int, ...], dtype: torch.dtype, target: Tensor, weight: Tensor | None, ignore_index: int
) -> None:
    """`shape` and `dtype` are those of the logits."""
    _check("target", target, _LABELS + _REALS)
    if weight is not None:
        _check("weight", weight, _REALS if target.is_floating_point() else (dtype,))
    rows = (shape[0], *shape[2:]) if len(shape) > 1 else ()
    if target.shape != (shape if target.is_floating_point() else rows):
        raise ValueError(
            f"target is {target.dtype} of shape {tuple(target.shape)}, but must be "
            f"integer labels of shape {rows} or probabilities of shape {tuple(shape)}"
        )
    if target.is_floating_point() and ignore_index >= 0:
        raise ValueError("ignore_index needs integer labels, but target holds probabilities")


def _check_smoothing(label_smoothing: float) -> None:
    # Reading it first here also keeps torch.compile from tying the number to one operator's subgraph.
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")


def _kernels_serve(classes: int, target: Tensor, weight: Tensor | None) -> bool:
    """They refuse a lone class, and have no gradient for the targets. PyTorch's own function does those."""
    return classes > 1 and not (torch.is_grad_enabled() and _any_needs_grad(target, weight))


def _any_needs_grad(tensor: Tensor, other: Tensor | None) -> bool:
    return tensor.requires_grad or (other is not None and other.requires_grad)


def _loss_dtype(input: Tensor, target: Tensor, weight: Tensor | None) -> torch.dtype:
    wide = target.dtype == torch.float64 or (weight is not None and weight.dtype == torch.float64)
    return torch.float64 if wide else input.dtype


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``input @ weight.T + bias``, as `torch.nn.functional.linear` does."""
    _check_layer(input, "", weight, bias)
    if weight.ndim == 1:
        scores = _autograd.Linear.apply(input, weight[None], None).squeeze(-1)
    elif bias is None or bias.shape == weight.shape[:1]:
        return _autograd.Linear.apply(input, weight, bias)
    else:
        scores = _autograd.Linear.apply(input, weight, None)
    return scores if bias is None else scores + bias.expand_as(scores)


def _softmax(input: Tensor, dim: int | None, stacklevel: int, dtype: torch.dtype | None, log: bool) -> Tensor:
    if dtype is not None:
        input = input.to(dtype)
    _check("input", input)
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"Implicit dimension choice is deprecated: pass dim={dim}", stacklevel=stacklevel)
    return _autograd.Softmax.apply(input, dim, log)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """Return the softmax along ``dim``, as `torch.nn.functional.softmax` does."""
    return _softmax(input, dim, _stacklevel, dtype, False)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, as `torch.nn.functional.log_softmax` does."""
    return _softmax(input, dim, _stacklevel, dtype, True)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross-entropy of logits, as `torch.nn.functional.cross_entropy` does.

    Classes are on axis 1, or on the only one. A mean over no weight is 0, not NaN.

    Examples
    --------
    >>> cross_entropy(torch.tensor([[3.2, 5.1, -1.7]]), torch.tensor([0]))
    tensor(2.0404)
    """
    if size_average is not None or reduce is not None:
        reduction = _reduction.legacy_get_string(size_average, reduce)
    _check("input", input)
    _check_smoothing(label_smoothing)
    if input.ndim == 1 and isinstance(target, Tensor) and target.shape == (1,) and target.dtype in _LABELS:
        target = target[0]
    _check_target(input.shape, input.dtype, target, weight, ignore_index)
    if target.is_floating_point():
        input = input.to(_loss_dtype(input, target, weight))
    if input.ndim > 2:
        input = input.movedim(1, -1)
        target = target.movedim(1, -1) if target.is_floating_point() else target
    options = ignore_index, reduction, label_smoothing
    if input.ndim == 0 or not _kernels_serve(input.shape[-1], target, weight):
        return _autograd.cross_entropy_formula(input, target, weight, *options)
    ready = input.requires_grad and torch.is_grad_enabled() and not torch.compiler.is_compiling()
    return _autograd.CrossEntropy.apply(input, target, weight, *options, ready)


def _fusing_pays(input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """The fused kernel always works out gradients, and keeps the input's instead of the logits."""
    if not torch.is_grad_enabled():
        return False
    if input.requires_grad:
        return weight.shape[0] > weight.shape[1]
    return _any_needs_grad(weight, bias)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """Return `cross_entropy` of `linear`, as `torch.nn.functional.linear_cross_entropy` does.

    Where it pays, one pass over ``input`` gives the loss and gradients, without storing all the logits.
    ``options`` only chooses among PyTorch's algorithms, and has no effect.
    """
    _check_layer(input, "linear_", linear_weight, linear_bias)
    _check_smoothing(label_smoothing)
    outputs = linear_weight.shape[:-1]
    if input.ndim not in (1, 2) or not outputs or (input.ndim == 1 and len(outputs) > 1):
        raise ValueError(
            f"input has shape {tuple(input.shape)} and linear_weight {tuple(linear_weight.shape)}, not "
            "(rows, features) and (classes, ..., features), or (features,) and (classes, features)"
        )
    if linear_bias is not None and linear_bias.shape != outputs:
        raise ValueError(f"linear_bias has shape {tuple(linear_bias.shape)}, but must have {tuple(outputs)}")
    ignore_index = -100 if ignore_index is None else ignore_index
    shape = (*input.shape[:-1], *outputs)

    if (
        len(shape) == input.ndim == 2
        and reduction != "none"
        and _fusing_pays(input, linear_weight, linear_bias)
    ):
        _check_target(shape, input.dtype, target, weight, ignore_index)
        if _kernels_serve(shape[1], target, weight) and _loss_dtype(input, target, weight) == input.dtype:
            return _autograd.LinearCrossEntropy.apply(
                input, linear_weight, linear_bias, target, weight, ignore_index, reduction, label_smoothing
            )
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias).reshape(shape)
    return cross_entropy(logits, target, weight, None, ignore_index, None, reduction, label_smoothing)
