"""The same values, stored in every way that NumPy allows."""

import numpy as np
from hypothesis import strategies as st


def _strided(a):
    spread = np.zeros([2 * n + 1 for n in a.shape], a.dtype)
    view = spread[(*[slice(1, None, 2)] * a.ndim, ...)]
    view[...] = a
    return view


def _sliced(a):
    view = np.zeros([n + 3 for n in a.shape], a.dtype)[(*[slice(1, -2)] * a.ndim, ...)]
    view[...] = a
    return view


def _reversed(a):
    backwards = (*[slice(None, None, -1)] * a.ndim, ...)
    return a[backwards].copy()[backwards]


def _unaligned(a):
    view = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    view[...] = a
    return view


def _read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


WRITABLE = {
    "C": lambda a: a.copy("C"),
    "Fortran": lambda a: a.copy("F"),
    "strided": _strided,
    "sliced": _sliced,
    "reversed": _reversed,
    "unaligned": _unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
}
ALL = {**WRITABLE, "read-only": _read_only}

layouts = st.sampled_from(list(ALL)).map(ALL.get)
writable_layouts = st.sampled_from(list(WRITABLE)).map(WRITABLE.get)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
# Around the sizes of vectors, tiles and blocks, and the thresholds between layouts.
row_counts = st.integers(0, 70) | st.sampled_from([127, 128, 129, 255, 256, 257, 513, 1100])
row_shapes = st.tuples(row_counts) | st.lists(st.integers(1, 7), max_size=3).map(tuple)
class_counts = st.integers(2, 41) | st.sampled_from([47, 48, 49, 64, 65, 96, 97, 130, 513, 1100])
feature_counts = st.integers(0, 70) | st.sampled_from([127, 128, 129, 300, 785, 1543])


def loss_arguments(rng, rows, classes):
    """A random target, and a random choice of options."""
    target = np.asarray(rng.integers(classes, size=rows))
    options = {"reduction": str(rng.choice(["mean", "sum", "none"]))}
    if rng.random() < 0.3:
        target = rng.random((*rows, classes)) * (rng.random((*rows, classes)) < 0.7)
    elif rng.random() < 0.4:
        options["ignore_index"] = int(rng.choice([-100, 0, classes]))
        target = np.where(rng.random(rows) < 0.3, options["ignore_index"], target)
    if rng.random() < 0.4:
        options["sample_weight"] = rng.integers(4, size=rows) * 0.7
    if rng.random() < 0.4:
        options["class_weight"] = rng.integers(4, size=classes) * 0.3
    if rng.random() < 0.3:
        options["label_smoothing"] = float(rng.choice([0.1, 1.0]))
    return target, options
