"""Picks the reader for a name or a path."""

from fastlin import datasets
from fastlin._files.data import Data


def read(source: str) -> Data:
    images = datasets.load(source)
    names, shape = images.class_names, images.image_shape
    test = Data(images.x_test, images.y_test, None, names, shape) if len(images.x_test) else None
    return Data(images.x_train, images.y_train, test, names, shape)
