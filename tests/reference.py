"""The kernels' formulas, written plainly in NumPy's widest float."""

import numpy as np

WIDE = np.longdouble


def log_softmax(x, axis=-1):
    x = np.asarray(x, WIDE)
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def logsumexp(x, axis=-1, keepdims=False):
    x = np.asarray(x, WIDE)
    peak = x.max(axis, keepdims=True)
    total = peak + np.log(np.exp(x - peak).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


def linear(x, weight, bias=None):
    scores = np.asarray(x, float) @ np.asarray(weight, float).T
    return scores if bias is None else scores + bias


def linear_backward(grad, x, weight):
    grad, x, weight = (np.asarray(a, float) for a in (grad, x, weight))
    rows = list(range(x.ndim - 1))
    return grad @ weight, np.tensordot(grad, x, (rows, rows)), grad.sum(tuple(rows))


def cross_entropy_grad(
    logits,
    target,
    sample_weight=None,
    class_weight=None,
    label_smoothing=0.0,
    ignore_index=None,
    reduction="mean",
):
    log_p, target = log_softmax(logits), np.asarray(target)
    classes = log_p.shape[-1]
    s = np.ones(log_p.shape[:-1], WIDE) * (1 if sample_weight is None else sample_weight)
    w = np.ones(classes, WIDE) * (1 if class_weight is None else class_weight)
    if target.shape != log_p.shape:
        if ignore_index is not None:
            s = s * (target != ignore_index)
        target = target[..., None] == np.arange(classes)
    target = target.astype(WIDE)
    shares = s[..., None] * w * ((1 - label_smoothing) * target + label_smoothing / classes)
    losses = -(shares * log_p).sum(-1)
    grad = shares.sum(-1, keepdims=True) * np.exp(log_p) - shares
    if reduction == "none":
        return losses, grad
    total = (s * (w * target).sum(-1)).sum() if reduction == "mean" else 1
    return (losses.sum() / total, grad / total) if total else (0, 0 * grad)


def linear_cross_entropy_grad(x, weight, bias, target, **options):
    loss, grad = cross_entropy_grad(linear(x, weight, bias), target, **options)
    return loss, *linear_backward(grad, x, weight)


def assert_close(actual, expected, dtype, epsilons=32, floor=0.0):
    """Every error is within some roundings of the largest expected value, or of `floor`."""
    expected = np.asarray(expected, float)
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=floor)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=epsilons * np.finfo(dtype).eps * scale)


def central_differences(function, point, step=1e-6):
    slopes = np.empty_like(point)
    for index in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[index] = step
        slopes[index] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    return slopes
