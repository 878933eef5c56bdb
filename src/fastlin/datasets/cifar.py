"""CIFAR-10's binary version: records of a label byte, then planes of red, green and blue."""

import gzip
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from numpy import ndarray

from fastlin.datasets.dataset import Dataset

CLASS_NAMES = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905
FILES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
RECORDS = 10_000
_PLANE = 32 * 32
_RECORD_BYTES = 1 + 3 * _PLANE


def _decode(name: str, file: IO[bytes], x: ndarray, y: ndarray) -> None:
    expected = RECORDS * _RECORD_BYTES
    content = file.read(expected + 1)
    if len(content) != expected:
        fault = f"is truncated: it has {len(content):,} of" if len(content) < expected else "is longer than"
        raise ValueError(f"{name} {fault} the {expected:,} bytes of a CIFAR-10 batch")
    records = np.frombuffer(content, np.uint8).reshape(RECORDS, _RECORD_BYTES)
    y[:] = records[:, 0]
    for record in np.flatnonzero(y >= len(CLASS_NAMES))[:1]:
        raise ValueError(f"{name} is corrupt: record {record} has label {y[record]}")
    for channel in range(3):
        x[:, channel::3] = records[:, 1 + channel * _PLANE :][:, :_PLANE]


def _assemble(source: Path, files: Iterable[tuple[str, IO[bytes]]]) -> Dataset:
    x = np.empty((len(FILES), RECORDS, 3 * _PLANE), np.uint8)
    y = np.empty((len(FILES), RECORDS), np.int64)
    missing = list(FILES)
    for name, file in files:
        _decode(f"{name} in {source}", file, x[FILES.index(name)], y[FILES.index(name)])
        missing = [other for other in missing if other != name]
    if missing:
        raise ValueError(f"{source} lacks {', '.join(missing)} of CIFAR-10's binary version")
    train = x[:-1].reshape(-1, 3 * _PLANE), y[:-1].ravel()
    return Dataset(*train, x[-1], y[-1], list(CLASS_NAMES), (32, 32, 3))


def read_folder(folder: Path) -> Dataset:
    def files() -> Iterator[tuple[str, IO[bytes]]]:
        for name in FILES:
            if (folder / name).exists():
                with open(folder / name, "rb") as file:
                    yield name, file

    return _assemble(folder, files())


def read_archive(path: Path) -> Dataset:
    """Reads the members as they come. Nothing is extracted to disk."""

    def files() -> Iterator[tuple[str, IO[bytes]]]:
        opener = open if path.suffix.lower() == ".tar" else gzip.open
        with opener(path, "rb") as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in FILES and member.isfile() and (file := archive.extractfile(member)):
                    yield name, file
            stream.read(1 << 20)  # gzip checks its sum only on reaching the end

    try:
        return _assemble(path, files())
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise ValueError(f"{path} is truncated or corrupt: {error}") from None
