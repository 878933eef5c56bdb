"""Picks the reader for a name or a path."""

import re
from pathlib import Path

import numpy as np

from fastlin import _extras, datasets
from fastlin._files import matrices
from fastlin._tables.data import Data, Dialect, Hints
from fastlin.datasets import Dataset, folders

_SVMLIGHT_NAME = re.compile(r".*\.(svm|svmlight|libsvm)(\.gz|\.bz2)?", re.IGNORECASE)
_SVMLIGHT_LINE = re.compile(rb"(#.*\n)*[-+.\de]+( +qid:\d+)?([ \t]+\d+:[-+.\de]+)+\s")


def _from_dataset(images: Dataset) -> Data:
    names, shape = images.class_names, images.image_shape
    test = Data(images.x_test, images.y_test, None, names, shape) if len(images.x_test) else None
    return Data(images.x_train, images.y_train, test, names, shape)


def _image_files(path: Path, shape: tuple[int, ...]) -> Data:
    """Images for a model, at any depth. They have labels if each is in a subfolder."""
    path = (folders.parts(path)[1] or path) if path.is_dir() else path
    if not (files := folders.images_under(path)):
        raise ValueError(f"the model takes images, but {path} has none")
    data = Data(folders.read_images(files, shape), image_shape=shape, files=list(map(str, files)))
    if all(file != path and file.parent != path for file in files):
        classes = [folders.class_of(Path(file.relative_to(path).parts[0])) for file in files]
        names, data.y = np.unique(classes, return_inverse=True)
        data.class_names = names.tolist()
    return data


def _is_svmlight(path: Path) -> bool:
    if _SVMLIGHT_NAME.fullmatch(path.name) or not path.is_file():
        return path.is_file()
    with open(path, "rb") as file:
        return _SVMLIGHT_LINE.match(file.read(4096)) is not None


def _file(path: Path, dialect: Dialect, hints: Hints) -> Data:
    if path.is_file() and not path.stat().st_size:
        raise ValueError("it is empty")
    if path.suffix.lower() == ".npz":
        return matrices.read_npz(path, hints.table)
    if _is_svmlight(path):
        return matrices.read_svmlight(path)
    if path.suffix.lower() in folders.SUFFIXES:
        raise ValueError("it is an image, which only a model that was trained on images can take")
    _extras.require("reading a table", "pandas", "pyarrow")
    from fastlin._tables import reading

    return reading.read(path, dialect, hints)


def read(source: str, dialect: Dialect, hints: Hints) -> Data:
    path = Path(source).expanduser()
    if reader := datasets._reader(source):
        return _from_dataset(reader())
    if hints.image_shape and (path.is_dir() or folders.images_under(path)):
        return _image_files(path, hints.image_shape)
    if path.is_dir():
        return _from_dataset(folders.read(path))
    try:
        return _file(path, dialect, hints)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
