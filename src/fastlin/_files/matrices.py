"""NumPy archives and svmlight files."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy import ndarray

from fastlin import _extras
from fastlin._tables.data import Data

MOST_SPARSE_COLUMNS = 1 << 25
_TABLE_COLUMNS = 1000  # a wider array is not taken for a table of columns with units of their own
_X, _Y = ("x", "data", "features", "images", "arr_0"), ("y", "target", "labels", "arr_1")


def _part(x: ndarray, y: ndarray | None, as_table: bool | None) -> Data:
    if x.ndim < 1 or not x.size or x.dtype.kind not in "biuf":
        raise ValueError(f"X must be rows of numbers, but has shape {x.shape} and type {x.dtype}")
    if y is not None and (y.size != len(x) or y.shape[:1] != x.shape[:1]):
        raise ValueError(f"y must have one value for each of X's {len(x)} rows, but has shape {y.shape}")
    is_image = x.ndim == 3 or (x.ndim == 4 and x.shape[3] in (1, 3))
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    data = Data(rows, None if y is None else y.ravel(), image_shape=x.shape[1:] if is_image else None)
    if x.ndim <= 2 and x.dtype != np.uint8 and rows.shape[1] <= _TABLE_COLUMNS and as_table is not False:
        _extras.require("reading an array of columns", "pandas", "pyarrow")
        import pandas as pd

        from fastlin._tables.reading import numbered

        data.x, data.named = pd.DataFrame(rows, 1 + np.arange(len(x)), numbered(rows.shape[1])), False
    return data


def read_npz(path: Path, as_table: bool | None) -> Data:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = {name.lower(): name for name in archive.files}

            def first(choices: tuple[str, ...], *parts: str) -> ndarray | None:
                keys = (
                    key for name in choices for part in parts for key in (f"{name}_{part}", f"{part}_{name}")
                )
                key = next((names[key.strip("_")] for key in keys if key.strip("_") in names), None)
                return None if key is None else np.asarray(archive[key])

            x, y = first(_X, "", "train"), first(_Y, "", "train")
            x_test, y_test = first(_X, "test"), first(_Y, "test")
    except (EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is truncated, corrupt or not a NumPy archive: {error}") from None
    if x is None:
        raise ValueError(
            f"it needs arrays named X and y, or x_train and y_train, but has {list(names.values())}"
        )
    data = _part(x, y, as_table)
    if x_test is not None and len(x_test):
        if x_test.shape[1:] != x.shape[1:] or (y is None) != (y_test is None):
            raise ValueError("its test arrays do not match its training arrays")
        data.test = _part(x_test, y_test, data.is_table)
    return data


def read_svmlight(path: Path) -> Data:
    """Column j is the feature with index j, wherever the file starts counting."""
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(str(path), zero_based=True)
    except (EOFError, OverflowError, ValueError, zlib.error) as error:
        raise ValueError(f"it is truncated, corrupt or not in svmlight's format: {error}") from None
    if not x.shape[0]:
        raise ValueError("it is empty")
    if x.shape[1] > MOST_SPARSE_COLUMNS:
        raise ValueError(f"it has the index {x.shape[1] - 1:,}, over the limit of {MOST_SPARSE_COLUMNS:,}")
    whole = bool((np.abs(y) < 2**53).all() and (y % 1 == 0).all())
    return Data(x, y.astype(np.int64) if whole else y, first_index=0)
