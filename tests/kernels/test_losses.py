import numpy as np
import pytest
import reference
from hypothesis import given
from layouts import (
    class_counts,
    feature_counts,
    generators,
    layouts,
    loss_arguments,
    row_shapes,
    writable_layouts,
)
from reference import assert_close, central_differences

import fastlin

INF, NAN = np.inf, np.nan


@pytest.fixture(params=[(1, 0), (37, 0), (5, 200)], ids=["one row", "narrow", "wide"])
def judge(request, dtype):
    """The loss and gradient of one row of logits, repeated and joined by impossible classes."""
    rows, extra = request.param

    def apply(scores, target):
        logits = np.tile(np.r_[scores, [-INF] * extra], (rows, 1)).astype(dtype)
        target = np.r_[target, [0.0] * extra] if np.ndim(target) else target
        losses, grad = fastlin.cross_entropy_grad(logits, [target] * rows, reduction="none")
        return losses[-1], grad[-1, : len(scores)]

    return apply


@given(row_shapes, class_counts, layouts, layouts, writable_layouts, generators)
def test_cross_entropy_matches_the_reference(
    dtype, rows, classes, layout, target_layout, out_layout, generator
):
    logits = (3 * generator.standard_normal((*rows, classes))).astype(dtype)
    target, options = loss_arguments(generator, rows, classes)
    expected_loss, expected_grad = reference.cross_entropy_grad(logits, target, **options)
    loss, grad = fastlin.cross_entropy_grad(layout(logits), target_layout(target), **options)
    assert_close(loss, expected_loss, dtype, floor=0.1)
    assert_close(grad, expected_grad, dtype, floor=0.1 / max(logits.size, 1))
    assert_close(fastlin.cross_entropy(logits, target, **options), expected_loss, dtype, floor=0.1)

    in_place = out_layout(logits)
    assert fastlin.cross_entropy_grad(in_place, target, out=in_place, **options)[1] is in_place
    assert_close(in_place.astype(dtype), grad, dtype, floor=0.1 / max(logits.size, 1))


@given(row_shapes, layouts, generators)
def test_binary_loss_is_that_of_two_classes(dtype, rows, layout, generator):
    z = np.asarray(3 * generator.standard_normal(rows), dtype)
    target, options = loss_arguments(generator, rows, 2)
    pair = target
    if target.shape != rows:
        target = target[..., 1]
        pair = np.stack([1 - target, target], -1)
    expected_loss, expected_grad = reference.cross_entropy_grad(np.stack([0 * z, z], -1), pair, **options)
    loss, grad = fastlin.binary_cross_entropy_grad(layout(z), layout(target), **options)
    assert_close(loss, expected_loss, dtype, floor=0.1)
    assert_close(grad, expected_grad[..., 1], dtype, floor=0.1 / max(z.size, 1))
    np.testing.assert_array_equal(fastlin.binary_cross_entropy(layout(z), target, **options), loss)


@given(row_shapes, feature_counts, class_counts, layouts, layouts, generators)
def test_fused_gradient_matches_the_reference(dtype, rows, features, classes, x_layout, layout, generator):
    x = generator.standard_normal((*rows, features)).astype(dtype)
    weight = (generator.standard_normal((classes, features)) / (1 + features**0.5)).astype(dtype)
    bias = generator.standard_normal(classes).astype(dtype) if generator.random() < 0.7 else None
    target, options = loss_arguments(generator, rows, classes)
    results = fastlin.linear_cross_entropy_grad(
        x_layout(x), layout(weight), bias, target, input_grad=True, **options
    )
    expected = reference.linear_cross_entropy_grad(x, weight, bias, target, **options)
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, dtype, 128, floor=0.1)


@pytest.mark.parametrize("shape", [(3000, 3072, 10), (70_000, 5, 3), (9000, 40, 600)])
def test_fused_gradient_on_images(shape, rng):
    rows, features, classes = shape
    x = rng.integers(256, size=(rows, features), dtype=np.uint8)
    weight = (rng.standard_normal((classes, features)) / 200 / features**0.5).astype("f4")
    labels, weights = rng.integers(classes, size=rows), rng.integers(3, size=rows)
    result = fastlin.linear_cross_entropy_grad(x, weight, None, labels, sample_weight=weights)
    expected = reference.linear_cross_entropy_grad(x, weight, None, labels, sample_weight=weights)
    assert result.grad_x is None
    assert_close(result.loss, expected[0], "f4")
    assert_close(result.grad_weight, expected[2], "f4", floor=1)
    assert_close(result.grad_bias, expected[3], "f4", floor=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    inputs = [rng.standard_normal(shape) for shape in [(9, 4), (3, 4), (3,)]]
    target, options = loss_arguments(rng, (9,), 3)
    result = fastlin.linear_cross_entropy_grad(*inputs, target, input_grad=True, **options)
    for position, grad in enumerate(result[1:]):

        def loss(value, position=position):
            logits = fastlin.linear(*inputs[:position], value, *inputs[position + 1 :])
            return fastlin.cross_entropy(logits, target, **options).sum()

        np.testing.assert_allclose(grad, central_differences(loss, inputs[position]), atol=1e-7)


@pytest.mark.parametrize(
    ("scores", "target", "loss", "grad"),
    [
        ([3.2, 5.1, -1.7], 0, 2.0403552, [-0.8700175, 0.8690495, 0.00096793]),
        ([25, 0], 0, 1.3887944e-11, [-1.3887944e-11, 1.3887944e-11]),
        ([25, 0], [1, 0], 1.3887944e-11, [-1.3887944e-11, 1.3887944e-11]),
        ([1, 2, -INF], [1, 0, 0], 1.3132617, [-0.7310586, 0.7310586, 0]),
        ([1, -INF], 1, INF, [1, -1]),
        ([1, -INF], [0.5, 0.5], INF, [0.5, -0.5]),
        ([INF, 0], 0, 0, [0, 0]),
        ([INF, INF], [1, 0], 0.6931472, [-0.5, 0.5]),
        ([-INF, -INF], 0, NAN, [NAN, NAN]),
        ([1, NAN], 0, NAN, [NAN, NAN]),
        ([1, NAN], [1, 0], NAN, [NAN, NAN]),
    ],
)
def test_hard_rows(judge, scores, target, loss, grad):
    actual_loss, actual_grad = judge(scores, target)
    np.testing.assert_allclose(actual_loss, loss, rtol=1e-6)
    np.testing.assert_allclose(actual_grad, grad, rtol=1e-5)


@pytest.mark.parametrize("target", [1, [0, 1]])
def test_a_label_and_its_one_hot_row_weigh_the_same(target):
    assert fastlin.cross_entropy([0, 0], target, class_weight=[1, 9]) == pytest.approx(np.log(2))


@pytest.mark.parametrize("options", [{"ignore_index": 1}, {"sample_weight": [0, 0]}])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_no_weight_gives_zeros(options, smoothing):
    logits = [[1, NAN], [3, 4]]
    loss, grad = fastlin.cross_entropy_grad(logits, [1, 1], label_smoothing=smoothing, **options)
    assert loss == 0
    np.testing.assert_array_equal(grad, 0)


@pytest.mark.parametrize("shape", [(50, 3, 4), (50, 70, 10), (90, 20, 600)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_an_ignored_row_of_nan_has_no_effect(dtype, shape, order, smoothing, rng):
    rows, features, classes = shape
    x = rng.standard_normal((rows, features)).astype(dtype, order=order)
    weight = rng.standard_normal((classes, features)).astype(dtype)
    labels = rng.integers(classes, size=rows)
    labels[7] = -1
    options = {"ignore_index": -1, "label_smoothing": smoothing}
    expected = reference.linear_cross_entropy_grad(x, weight, None, labels, **options)
    x[7] = NAN
    results = fastlin.linear_cross_entropy_grad(x, weight, None, labels, input_grad=True, **options)
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, dtype, 128)


def test_float32_sums_over_20_million_rows():
    # Equal rows make every rounding error fall the same way.
    row, weight = np.float32([[0.7, 0.1, 1.3]]), np.float32([[0.1, 0.2, 0.3], [0.3, -0.1, 0.9]])
    x, labels = np.broadcast_to(row, (20_000_000, 3)), np.zeros(20_000_000, np.int64)
    expected = reference.linear_cross_entropy_grad(row, weight, None, [0])
    result = fastlin.linear_cross_entropy_grad(x, weight, None, labels)
    logits = np.broadcast_to(row @ weight.T, (len(x), 2))
    np.testing.assert_allclose([result.loss, fastlin.cross_entropy(logits, labels)], expected[0], 1e-5)
    np.testing.assert_allclose(result.grad_weight, expected[2], 1e-5)
    np.testing.assert_allclose(result.grad_bias, expected[3], 1e-5)


def test_out_may_be_the_target(rng):
    logits, target = rng.standard_normal((400, 130)), rng.random((400, 130))
    expected = reference.cross_entropy_grad(logits, target)[1]
    assert_close(fastlin.cross_entropy_grad(logits, target, out=target)[1], expected, float)


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        ([0, 3], {}, ValueError, r"target\[1\] is 3, but must be from 0 to 2"),
        ([-1, -2], {"ignore_index": -1}, ValueError, r"target\[1\] is -2"),
        ([0.0, 1.0], {}, TypeError, "labels must be integers, not float64"),
        (["a", "b"], {}, TypeError, "target must hold real numbers"),
        ([0, 1, 2], {}, ValueError, r"target has shape \(3,\).*\(2,\).*\(2, 3\)"),
        ([[1, 0, 0], [0, -1, 2]], {}, ValueError, r"target\[1, 1\] is -1"),
        ([[1, 0, NAN], [0, 1, 0]], {}, ValueError, r"target\[0, 2\] is nan"),
        ([[1, 0, INF]] * 2, {"class_weight": [1, 1, 0]}, ValueError, r"target\[0, 2\] is inf"),
        ([[1, 0, 0]] * 2, {"ignore_index": 0}, ValueError, "ignore_index needs integer labels"),
        ([0, 1], {"sample_weight": [1, -1]}, ValueError, r"sample_weight\[1\] is -1"),
        ([0, 1], {"sample_weight": [1e308] * 2}, ValueError, "too large"),
        ([0, 1], {"sample_weight": [1]}, ValueError, r"sample_weight has shape \(1,\)"),
        ([0, 1], {"class_weight": [1, 1, INF]}, ValueError, r"class_weight\[2\] is inf"),
        ([0, 1], {"label_smoothing": 1.5}, ValueError, "label_smoothing must be from 0 to 1"),
        ([0, 1], {"reduction": "avg"}, ValueError, "reduction must be .*'avg'"),
    ],
)
def test_bad_targets_and_options_are_named(target, options, error, message):
    logits = np.ones((2, 3))
    with pytest.raises(error, match=message):
        fastlin.cross_entropy_grad(logits, target, out=logits, **options)
    np.testing.assert_array_equal(logits, 1)
    with pytest.raises(error, match=message):
        fastlin.linear_cross_entropy_grad(logits, np.ones((3, 3)), None, target, **options)


def test_one_column_of_logits_points_to_the_binary_loss():
    with pytest.raises(ValueError, match="binary_cross_entropy"):
        fastlin.cross_entropy(np.ones((4, 1)), [0] * 4)


@pytest.mark.parametrize("target", [[0, 2], [0.0, 1.5]])
def test_binary_targets_above_one_are_named(target):
    with pytest.raises(ValueError, match=r"target\[1\] is .*from 0 to 1"):
        fastlin.binary_cross_entropy([0.0, 0.0], target)
