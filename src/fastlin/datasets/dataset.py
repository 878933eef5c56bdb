"""What every reader returns."""

from typing import NamedTuple

from numpy import ndarray


class Dataset(NamedTuple):
    """Images as flat ``uint8`` rows, so that ``row.reshape(image_shape)`` is a picture.

    Labels count from 0 along `class_names`. A set without a test part has no rows in `x_test`.
    """

    x_train: ndarray
    y_train: ndarray
    x_test: ndarray
    y_test: ndarray
    class_names: list[str]
    image_shape: tuple[int, ...]
