"""`Recording`, which reads a file of samples in any supported format."""

import operator
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from texels.io import FormatError, PathLike
from texels.modem.recordings._numpy import read_numpy
from texels.modem.recordings._raw import read_raw
from texels.modem.recordings._samples import BLOCK_SAMPLES, Samples
from texels.modem.recordings._sigmf import ARCHIVES, PAIR, read_sigmf


class Recording:
    """A file of samples: SigMF, .npy, .npz or raw. `len` gives their number.

    Samples are read on demand, as complex64. Integers are scaled so that full scale is 1.

    Args:
        format: That of raw samples: "cf32", "cf64", "ci16", "ci8" or "cu8". By default it follows
            from the suffix, or else is "cf32".
        key: The array to read from a .npz file that has several.

    >>> import pathlib, tempfile, numpy as np, texels as tx
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "symbols.ci8"
    >>> np.array([64, -64, 0, 32], np.int8).tofile(path)
    >>> tx.modem.Recording(path).read()
    array([0.5-0.5j , 0. +0.25j], dtype=complex64)
    """

    def __init__(
        self, path: PathLike, *, format: str | None = None, key: str | None = None
    ) -> None:
        self.path = Path(path)
        self._samples = _open(self.path, format, key)

    def __len__(self) -> int:
        return self._samples.length

    def __repr__(self) -> str:
        return f"<Recording {self.path}: {len(self):,} samples>"

    def read(self, start: int = 0, count: int | None = None) -> np.ndarray:
        """Return `count` samples from `start` on, or as many as remain. By default, all."""
        if not 0 <= operator.index(start) <= len(self):
            raise ValueError(f"start must be from 0 to {len(self):,}, not {start}")
        if count is not None and operator.index(count) < 0:
            raise ValueError(f"count must not be negative, not {count}")
        count = len(self) - start if count is None else min(count, len(self) - start)
        return np.asarray(self._samples.read(start, count) if count else (), np.complex64)

    def blocks(self, size: int = BLOCK_SAMPLES) -> Iterator[np.ndarray]:
        """Return an iterator over all the samples, `size` at a time."""
        if operator.index(size) < 1:
            raise ValueError(f"a block must have at least 1 sample, not {size}")
        return (self.read(start, size) for start in range(0, len(self), size))


def _open(path: Path, format: str | None, key: str | None) -> Samples:
    size, suffix = path.stat().st_size, path.suffix.lower()
    is_sigmf, is_numpy = path.name.lower().endswith(PAIR + ARCHIVES), suffix in (".npy", ".npz")
    if format and (is_sigmf or is_numpy):
        raise ValueError(f"{path} says what its samples are, so format (--format) does not apply")
    if key and suffix != ".npz":
        raise ValueError("key (--key) is for .npz files")
    if not size:
        raise FormatError(f"{path}: the file is empty")
    if is_sigmf:
        return read_sigmf(path)
    return read_numpy(path, key) if is_numpy else read_raw(path, format)
