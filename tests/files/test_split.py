import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastlin


@given(st.integers(10, 300), st.floats(0, 0.4), st.floats(0, 0.4), st.booleans(), st.integers(0, 99))
def test_the_parts_share_out_every_row_once(rows, validation, test, stratify, seed):
    x = np.arange(rows)
    parts = fastlin.split(x[:, None], x % 3, validation=validation, test=test, stratify=stratify, seed=seed)
    assert sorted(np.concatenate(parts[:3])[:, 0]) == x.tolist()
    assert all(np.array_equal(a[:, 0] % 3, b) for a, b in zip(parts[:3], parts[3:], strict=True))
    assert abs(len(parts.x_test) - test * rows) <= 1


def test_strata_types_and_seeds(shop):
    y = np.repeat(["a", "b"], [120, 30])
    parts = fastlin.split(shop, y, test=0.2, stratify=True)
    assert (parts.y_test == "b").sum() == 6
    assert parts.x_test.equals(fastlin.split(shop, y, test=0.2, stratify=True).x_test)
    assert not parts.x_test.equals(fastlin.split(shop, y, test=0.2, stratify=True, seed=1).x_test)
    assert fastlin.split(sparse.eye(20)).x_train.shape == (16, 20)


def test_bad_input(shop):
    with pytest.raises(ValueError, match="150 rows, but y has 2"):
        fastlin.split(shop, [0, 1])
    with pytest.raises(ValueError, match="none of 150 rows"):
        fastlin.split(shop, validation=0.5, test=0.5)
