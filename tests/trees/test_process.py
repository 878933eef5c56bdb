import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from trees.brute_force import assert_same_tree

import fastlin
from fastlin import DecisionTreeClassifier, DecisionTreeRegressor


def chain(rows, columns):
    """Each split takes off one row, so the fit would take minutes."""
    return np.tile(np.arange(rows, dtype=np.float32)[:, None], columns), np.arange(rows) % 2


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (300_000, 1, {}),
        (50_000, 40, {}),
        (300_000, 1, {"max_leaf_nodes": 10**6}),
        (50_000, 40, {"max_features": 1}),
    ],
    ids=str,
)
def test_ctrl_c(threads, rows, columns, options):
    """A timer on the CPU time runs Ctrl-C's own handler, so that a busy machine does not matter."""
    fastlin.set_num_threads(threads)
    x, y = chain(rows, columns)
    model = DecisionTreeClassifier(**options).fit(x[:9], y[:9])
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    started = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        with pytest.raises(KeyboardInterrupt):
            model.fit(x, y)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert time.process_time() - started < 0.2 + 0.5 * threads
    assert model.get_n_leaves() == 9
    assert model.fit(x[:99], y[:99]).get_n_leaves() == 99


def test_memory_that_cannot_be_had():
    """No address space holds a sorted copy of this many columns."""
    x = np.broadcast_to(np.uint8(0), (2**23, 2**23))
    with pytest.raises(MemoryError, match="scratch"):
        DecisionTreeRegressor(splitter="random").fit(x, np.zeros(len(x)))


def test_more_columns_than_the_limit():
    with pytest.raises(ValueError, match="1073741823 rows and columns"):
        DecisionTreeRegressor().fit(np.broadcast_to(0.0, (2, 2**30)), [0, 1])


def test_a_tree_that_outgrows_its_first_nodes(rng):
    x = rng.permutation(540_000)[:, None]
    model = DecisionTreeRegressor(criterion="absolute_error").fit(x, x[:, 0])
    np.testing.assert_array_equal(model.predict(x), x[:, 0])


def test_fits_from_many_python_threads(rng):
    x, y = rng.normal(size=(2000, 30)).round(1), rng.integers(3, size=2000)
    inputs = [x, x + rng.random(x.shape), sparse.csr_array(x * (x > 1.5))]
    expected = [DecisionTreeClassifier().fit(x, y) for x in inputs]
    with ThreadPoolExecutor(32) as pool:
        for at, model in enumerate(pool.map(lambda x: DecisionTreeClassifier().fit(x, y), inputs * 11)):
            assert_same_tree(model, expected[at % 3])
