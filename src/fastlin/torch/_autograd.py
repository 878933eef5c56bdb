"""The operators' derivatives. Classes are on the last axis."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional

from fastlin.torch import _operators

Gradients = tuple[Tensor | None, ...]


def _second_order() -> bool:
    """Whether `backward` must build a graph of its own, which the kernels cannot."""
    return torch.is_grad_enabled()


def _is_known_to_be_one(factor: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and type(factor) is Tensor
        and factor.ndim == 0
        and factor.item() == 1
    )


def _differentiate(
    formula: Callable[..., Tensor], saved: tuple[Tensor | None, ...], ctx: Any, upstream: Tensor
) -> Gradients:
    """PyTorch's own, differentiable gradients of ``formula(*saved, *ctx.options)``."""
    # Views keep apart arguments that are one tensor, or of which one was computed from another.
    inputs = [None if tensor is None else tensor.view_as(tensor) for tensor in saved]
    wanted: list[Any] = [tensor for tensor, need in zip(inputs, ctx.needs_input_grad, strict=False) if need]
    grads = iter(torch.autograd.grad(formula(*inputs, *ctx.options), wanted, upstream, create_graph=True))
    return tuple(next(grads) if need else None for need in ctx.needs_input_grad)


def cross_entropy_formula(
    logits: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    if logits.ndim > 2:
        logits = logits.movedim(-1, 1)
        target = target.movedim(-1, 1) if target.is_floating_point() else target
    return functional.cross_entropy(logits, target, weight, None, ignore_index, None, reduction, smoothing)


def _fused_formula(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    return cross_entropy_formula(functional.linear(x, weight, bias), *options)


class Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _operators.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        x, weight = ctx.saved_tensors
        needs = ctx.needs_input_grad
        if _second_order():
            rows = upstream.reshape(upstream.shape[:-1].numel(), weight.shape[0])
            grads = upstream @ weight, rows.T @ x.reshape(rows.shape[0], weight.shape[1]), rows.sum(0)
        elif needs[1] or needs[2]:
            grads = _operators.linear_backward(x, weight, needs[0], upstream)
        else:  # a frozen layer
            return _operators.linear(upstream, weight.T, None), None, None
        return tuple([grad if need else None for grad, need in zip(grads, needs, strict=True)])


class Softmax(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int, log: bool) -> Tensor:
        result = _operators.softmax(x, dim, log)
        ctx.save_for_backward(result)
        ctx.options = dim, log
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        (result,), (dim, log) = ctx.saved_tensors, ctx.options
        backward = torch._log_softmax_backward_data if log else torch._softmax_backward_data
        return backward(upstream, result, dim, result.dtype), None, None


class CrossEntropy(Function):
    """If told to be `ready` for `backward`, it gets the gradient from the same pass as the loss."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        target: Tensor,
        weight: Tensor | None,
        ignore_index: int,
        reduction: str,
        smoothing: float,
        ready: bool,
    ) -> Tensor:
        ctx.save_for_backward(logits, target, weight)
        ctx.options = ignore_index, reduction, smoothing
        ctx.unclaimed = []
        if not ready:
            return _operators.cross_entropy(logits, target, weight, *ctx.options)
        loss, *ctx.unclaimed = _operators.cross_entropy_grad(logits, target, weight, *ctx.options)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        if _second_order():
            return _differentiate(cross_entropy_formula, ctx.saved_tensors, ctx, upstream)
        if ctx.unclaimed:  # given away without a copy, so a retained graph works it out again
            grad = ctx.unclaimed.pop()
        else:
            _, grad = _operators.cross_entropy_grad(*ctx.saved_tensors, *ctx.options)
        if not _is_known_to_be_one(upstream):
            grad.mul_(upstream[..., None])
        return grad, *[None] * 6


class LinearCrossEntropy(Function):
    """A mean or a sum, whose gradients come from the same pass over `x`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        target: Tensor,
        class_weight: Tensor | None,
        ignore_index: int,
        reduction: str,
        smoothing: float,
    ) -> Tensor:
        loss, *grads = _operators.linear_cross_entropy_grad(
            x, weight, x.requires_grad, bias, target, class_weight, ignore_index, reduction, smoothing
        )
        ctx.save_for_backward(x, weight, bias, target, class_weight, *grads)
        ctx.options = ignore_index, reduction, smoothing
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        needs, saved = ctx.needs_input_grad, ctx.saved_tensors
        if _second_order():
            return _differentiate(_fused_formula, saved[:5], ctx, upstream)
        scaled = [grad * upstream if need else None for grad, need in zip(saved[5:], needs[:3], strict=True)]
        return *scaled, *[None] * 5
