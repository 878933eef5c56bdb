"""Labelled images, by name or from a path."""

import os
import re
from pathlib import Path

from fastlin.datasets import cifar, idx, named
from fastlin.datasets.dataset import Dataset

__all__ = ["Dataset", "load"]


def _letters(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def load(name_or_path: str | os.PathLike[str]) -> Dataset:
    """Load a data set.

    Parameters
    ----------
    name_or_path : str or path
        ``"digits"``, which comes with scikit-learn; ``"cifar10"`` or ``"fashion-mnist"``, which are
        downloaded once; or the path of CIFAR-10's folder or archive, or of IDX files.

    Examples
    --------
    >>> digits = load("digits")
    >>> digits.x_train.shape, digits.image_shape
    ((1437, 64), (8, 8))
    """
    path = Path(name_or_path).expanduser()
    if isinstance(name_or_path, str) and not path.exists():
        for name, loader in named.LOADERS.items():
            if _letters(name) == _letters(name_or_path):
                return loader()
    if not path.exists():
        raise FileNotFoundError(f"{path} is neither a file, a folder nor one of {', '.join(named.LOADERS)}")
    if path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return cifar.read_archive(path)
    if path.name in cifar.FILES:
        return cifar.read_folder(path.parent)
    for folder in (path, path / "cifar-10-batches-bin"):
        if any((folder / name).exists() for name in cifar.FILES):
            return cifar.read_folder(folder)
    if idx.find(path) if path.is_dir() else idx.is_idx(path):
        return idx.read(path)
    raise ValueError(f"{path} holds neither CIFAR-10's binary version nor IDX files")
