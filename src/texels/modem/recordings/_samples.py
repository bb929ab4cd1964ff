"""What the reader of each file format is given, and what it returns."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from texels.io import is_plain_file, open_input

BLOCK_SAMPLES = 1 << 18  # a multiple of 8, so that the labels of a block fill whole bytes


class Samples(NamedTuple):
    """A number of samples, and a function `read(start, count)` that returns some of them.

    `file` is where they are read from on demand, or `None` if they are in memory. `rate` is
    in samples a second, if the file says. `may_be_audio` is set for a sound file, whose two channels
    need not be I and Q.
    """

    length: int
    read: Callable[[int, int], np.ndarray]
    is_real: bool
    file: Path | None
    rate: float | None = None
    may_be_audio: bool = False


class LocalFile:
    """An input that can be read in any order. `name` is for messages, and `path` is to open.

    A pipe or a compressed file is copied to a temporary folder, which lasts as long as this object.
    """

    def __init__(self, name: Path) -> None:
        self.name, self.path = name, name.absolute()
        self._folder: Path | None = None
        if not is_plain_file(name):
            with open_input(name) as stream:
                self.path = self.copy_in(stream, "input")

    def temporary(self, file_name: str) -> Path:
        """Return a path in the temporary folder."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="texels-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder / file_name

    def copy_in(self, stream: BinaryIO, file_name: str) -> Path:
        """Copy a stream to the temporary folder, and return the copy's path."""
        with self.temporary(file_name).open("wb") as file:
            shutil.copyfileobj(stream, file)
        return self.temporary(file_name)


def scaled(components: np.ndarray) -> np.ndarray:
    """Return samples from rows of I and Q, or of one real number, with a full scale of 1.

    Unsigned integers are offset by half their range.
    """
    dtype, values = components.dtype, np.asarray(components, np.float32, order="C")
    if dtype.kind in "iu":
        values *= 2.0 ** (1 - 8 * dtype.itemsize)
        values -= dtype.kind == "u"
    return (values if values.shape[1] == 1 else values.view(np.complex64))[:, 0]


def stored_samples(path: Path, offset: int, length: int, dtype: np.dtype, width: int) -> Samples:
    """Return the samples that start at a byte of a file, each being `width` numbers of `dtype`."""

    def read(start: int, count: int) -> np.ndarray:
        at = offset + start * width * dtype.itemsize
        return scaled(np.fromfile(path, dtype, count * width, offset=at).reshape(-1, width))

    return Samples(length, read, width == 1, path)
