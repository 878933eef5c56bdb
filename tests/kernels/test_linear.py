import numpy as np
import pytest
import reference
from hypothesis import given
from layouts import (
    class_counts,
    feature_counts,
    generators,
    layouts,
    row_shapes,
    writable_layouts,
)
from reference import assert_close

import fastlin


def layer(rng, rows, features, classes, dtype):
    shapes = (*rows, features), (classes, features), (classes,)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


@given(row_shapes, feature_counts, class_counts, layouts, layouts, writable_layouts, generators)
def test_linear_matches_the_reference(
    dtype, rows, features, classes, x_layout, layout, out_layout, generator
):
    x, weight, bias = layer(generator, rows, features, classes, dtype)
    out = out_layout(np.full((*rows, classes), np.nan, dtype))
    assert fastlin.linear(x_layout(x), layout(weight), layout(bias), out=out) is out
    assert_close(out.astype(dtype), reference.linear(x, weight, bias), dtype, floor=1)
    assert_close(fastlin.linear(x_layout(x), weight), reference.linear(x, weight), dtype, floor=1)


@given(row_shapes, feature_counts, class_counts, layouts, layouts, generators)
def test_backward_matches_the_reference(dtype, rows, features, classes, x_layout, layout, generator):
    x, weight, _ = layer(generator, rows, features, classes, dtype)
    grad = generator.standard_normal((*rows, classes)).astype(dtype)
    results = fastlin.linear_backward(layout(grad), x_layout(x), layout(weight))
    for result, expected in zip(results, reference.linear_backward(grad, x, weight), strict=True):
        assert_close(result, expected, dtype, floor=1)


@pytest.mark.parametrize("order", "CF")
def test_every_remainder_of_a_tile_is_exact_on_whole_numbers(dtype, order, rng):
    x, weight, grad = (rng.integers(-9, 9, (140, 140)).astype(dtype) for _ in range(3))
    for classes in range(1, 15):
        for features in [*range(1, 36), 47, 48, 49, 63, 64, 65, 79, 80, 81, 129]:
            rows = (7 * classes + 3 * features) % 139 + 1
            a, w, g = (
                x[:rows, :features].copy(order),
                weight[:classes, :features],
                grad[:rows, :classes],
            )
            assert np.array_equal(fastlin.linear(a, w), a @ w.T)
            results = fastlin.linear_backward(g, a, w)
            assert all(map(np.array_equal, results, (g @ w, g.T @ a, g.sum(0))))


@pytest.mark.parametrize("stored", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "?"])
@pytest.mark.parametrize("shape", [(70, 5, 3), (70, 100, 10), (600, 1100, 530)])
@pytest.mark.parametrize("order", "CF")
def test_narrow_types_are_widened_as_numpy_promotes(dtype, stored, shape, order, rng):
    rows, features, classes = shape
    x = rng.integers(-128, 128, (rows, features)).astype(stored, order=order)
    weight = rng.standard_normal((classes, features)).astype(dtype)
    assert_close(fastlin.linear(x, weight), reference.linear(x, weight), np.result_type(x, weight))


def test_every_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    np.testing.assert_array_equal(fastlin.linear(halves, np.float16([[1]])), halves)


def test_a_long_shared_dimension(dtype, rng):
    x, weight, bias = layer(rng, (70,), 9000, 90, dtype)
    out = np.empty((70, 180), dtype)[:, ::2]
    assert_close(fastlin.linear(x, weight, bias, out=out), reference.linear(x, weight, bias), dtype)


def test_a_bias_is_a_weight_on_a_constant_feature(dtype, rng):
    x, weight, bias = layer(rng, (50,), 20, 10, dtype)
    extended = fastlin.linear(np.c_[x, np.ones(50, dtype)], np.c_[weight, bias])
    assert_close(fastlin.linear(x, weight, bias), extended, dtype)


def test_out_may_be_an_input(rng):
    x, weight, bias = layer(rng, (300,), 40, 40, float)
    expected = reference.linear(x, weight, bias)
    assert_close(fastlin.linear(x, weight, bias, out=x), expected, float)


def test_special_values_stay_in_their_row(dtype, rng):
    x, weight, _ = layer(rng, (40,), 37, 10, dtype)
    x[3, 0], x[39, 36] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_close(fastlin.linear(x, weight), reference.linear(x, weight), dtype)


def test_the_input_gradient_is_optional(rng):
    x, weight, _ = layer(rng, (4,), 3, 2, float)
    assert fastlin.linear_backward(np.ones((4, 2)), x, weight, input_grad=False)[0] is None


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (fastlin.linear, [(2, 3), (4, 5)], r"x has shape \(2, 3\) and weight \(4, 5\)"),
        (fastlin.linear, [(), (4, 5)], r"x has shape \(\)"),
        (fastlin.linear, [(2, 3), (3,)], r"weight must have shape \(classes, features\)"),
        (fastlin.linear, [(2, 3), (4, 3), (3,)], r"bias has shape \(3,\), but weight has 4"),
        (fastlin.linear_backward, [(2, 5), (2, 3), (4, 3)], r"grad has shape \(2, 5\).*\(2, 4\)"),
    ],
)
def test_shapes_that_disagree_are_named(function, shapes, message):
    with pytest.raises(ValueError, match=message):
        function(*map(np.zeros, shapes))
