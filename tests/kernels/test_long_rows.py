"""With 16 registers and up to 24 classes, the weight gradient streams long or crowded rows."""

import numpy as np
import pytest
import reference
from reference import assert_close

import fastlin

# Features and row strides: streamed for their length, for their stride, and just not streamed.
ROWS_OF_X = [(2048, 2048), (3080, 3083), (256, 256), (264, 512), (2049, 2049), (264, 264)]


@pytest.mark.parametrize(("features", "stride"), ROWS_OF_X)
@pytest.mark.parametrize("rows", [4, 36, 71])
def test_the_backward_pass_is_exact_on_whole_numbers(dtype, rows, features, stride, rng):
    x = rng.integers(-9, 9, (rows, stride)).astype(dtype)[:, :features]
    for classes in 1, 2, 3, 4, 10, 23, 24, 25:
        grad, weight = (
            rng.integers(-9, 9, shape).astype(dtype) for shape in [(rows, classes), (classes, features)]
        )
        results = fastlin.linear_backward(grad, x, weight)
        assert all(map(np.array_equal, results, reference.linear_backward(grad, x, weight)))


@pytest.mark.parametrize("stored", [np.uint8, None])
def test_the_fused_gradient_with_ignored_rows(dtype, stored, rng):
    x = rng.integers(256, size=(400, 3072)).astype(stored or dtype)
    weight, labels = rng.standard_normal((10, 3072)).astype(dtype) / 20_000, rng.integers(10, size=400)
    for options in {}, {"ignore_index": 3}:
        result = fastlin.linear_cross_entropy_grad(x, weight, None, labels, **options)
        expected = reference.linear_cross_entropy_grad(x, weight, None, labels, **options)
        assert_close(result.grad_weight, expected[2], dtype, 64)
