"""Image files, in a folder for each class."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from fastlin import _extras
from fastlin.datasets.dataset import Dataset

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
LONGEST_SIDE = 64
_TRAIN, _TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")


def _visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and _visible(path))


def images_under(path: Path) -> list[Path]:
    """In the order of their names. Other files, and hidden ones, are passed over."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    return [image for entry in sorted(filter(_visible, path.iterdir())) for image in images_under(entry)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    _extras.require("reading images", "PIL")
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} is not a readable image: {error}") from None


def _usual_shape(paths: Sequence[Path]) -> tuple[int, ...]:
    """The commonest size, shrunk if it is large; grey only if every image is."""
    sizes: Counter[tuple[int, int]] = Counter()
    grey = True
    for path in paths:
        with _opened(path) as image:
            sizes[image.height, image.width] += 1
            grey &= image.getbands()[0] in "1LIF"
    size = sizes.most_common(1)[0][0]
    shrunk = (max(1, round(side * min(1, LONGEST_SIDE / max(size)))) for side in size)
    return (*shrunk,) if grey else (*shrunk, 3)


def _pixels(image: Any, shape: tuple[int, ...]) -> ndarray:
    from PIL import Image, ImageOps

    image.draft(None, (2 * max(shape[:2]),) * 2)  # a large JPEG is then decoded at a fraction of its size
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits at 255
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if shape[2:] == (3,) else "L")
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.LANCZOS)).ravel()


def read_images(paths: Sequence[Path], shape: tuple[int, ...]) -> ndarray:
    """One row for each, stretched to that shape."""
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"image files cannot be read into the shape {shape}")
    rows = np.empty((len(paths), np.prod(shape)), np.uint8)
    for row, path in zip(rows, paths, strict=True):
        with _opened(path) as image:
            row[:] = _pixels(image, shape)
    return rows


def class_of(folder: Path) -> str:
    return unicodedata.normalize("NFC", folder.name)


def parts(folder: Path) -> tuple[Path, Path | None]:
    """The folders of the training and the test images."""
    named = {path.name.lower(): path for path in _subfolders(folder)}
    train, test = ([named[name] for name in names if name in named] for names in (_TRAIN, _TEST))
    if train and _subfolders(train[0]):  # else it holds pictures of trains
        return train[0], test[0] if test and _subfolders(test[0]) else None
    return folder, None


def _labelled(folder: Path | None) -> list[tuple[Path, str]]:
    classes = _subfolders(folder) if folder else []
    return [(path, class_of(subfolder)) for subfolder in classes for path in images_under(subfolder)]


def read(folder: Path) -> Dataset:
    train, test = map(_labelled, parts(folder))
    if not train:
        raise ValueError(
            f"{folder} holds neither CIFAR-10's binary version, IDX files, nor a folder of images per class"
        )
    names = sorted({name for _, name in train})
    for path, name in test:
        if name not in names:
            raise ValueError(f"{path} is of the class {name!r}, which has no training images")
    shape, places = _usual_shape([path for path, _ in train]), {name: k for k, name in enumerate(names)}
    x, x_test = (read_images([path for path, _ in part], shape) for part in (train, test))
    y, y_test = (np.array([places[name] for _, name in part], np.int64) for part in (train, test))
    return Dataset(x, y, x_test, y_test, names, shape)
