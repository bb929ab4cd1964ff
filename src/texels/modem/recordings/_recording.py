"""`Recording`, which reads a file of samples in any supported format."""

import operator
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from texels.io import FormatError, PathLike, uncompressed_name
from texels.modem.recordings import _compressed_audio
from texels.modem.recordings._numpy import NPY_MAGIC, ZIP_MAGIC, read_npy_samples, read_npz_samples
from texels.modem.recordings._raw import read_raw
from texels.modem.recordings._samples import BLOCK_SAMPLES, LocalFile, Samples
from texels.modem.recordings._sigmf import (
    ARCHIVES,
    PAIR,
    is_tar,
    read_sigmf_archive,
    read_sigmf_pair,
)
from texels.modem.recordings._wav import is_wav, read_wav


class Recording:
    """A file of samples: SigMF, WAV, Ogg, FLAC, MP3, .npy, .npz or raw. `len` gives their number.

    Samples are read on demand, as complex64. Integers are scaled so that full scale is 1. A pipe,
    compressed audio, or a file that ends in .gz, .bz2 or .zst, is first copied to a temporary file.

    Args:
        format: That of raw samples: "cf32", "cf64", "ci16", "ci8", "cu8", or for real ones "f32"
            or "i16". By default it follows from the suffix, or else is "cf32", with a warning.
        key: The array of a .npz file, or the recording of a SigMF archive, if there are several.

    >>> import pathlib, tempfile, numpy as np, texels as tx
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "symbols.ci8"
    >>> np.array([64, -64, 0, 32], np.int8).tofile(path)
    >>> tx.modem.Recording(path).read()
    array([0.5-0.5j , 0. +0.25j], dtype=complex64)
    """

    def __init__(
        self, path: PathLike, *, format: str | None = None, key: str | None = None
    ) -> None:
        self._attach(LocalFile(Path(path)), format, key)

    @classmethod
    def _of(cls, file: LocalFile) -> "Recording":
        """Open a file that may have been copied already, since a pipe can be read only once."""
        recording = cls.__new__(cls)
        recording._attach(file, None, None)
        return recording

    def _attach(self, file: LocalFile, format: str | None, key: str | None) -> None:
        self.path, self._file = file.name, file
        self._samples = _open(file, format, key)
        if self._samples.length < 1:
            raise FormatError(f"{self.path}: the file holds no samples")
        self._size = self._stored_size()

    def __len__(self) -> int:
        return self._samples.length

    def __repr__(self) -> str:
        return f"<Recording {self.path}: {len(self):,} samples>"

    @property
    def sample_rate(self) -> float | None:
        """The samples a second, if the file is SigMF or a sound file, and says so.

        >>> import pathlib, tempfile, numpy as np, scipy.io.wavfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "pass.wav"
        >>> scipy.io.wavfile.write(path, 48000, np.ones(10, np.int16))
        >>> tx.modem.Recording(path).sample_rate
        48000.0
        """
        return self._samples.rate

    def read(self, start: int = 0, count: int | None = None) -> np.ndarray:
        """Return `count` samples from `start` on, or as many as remain. By default, all.

        >>> import texels as tx
        >>> import pathlib, tempfile, numpy as np
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "ramp.cf32"
        >>> np.arange(5, dtype=np.complex64).tofile(path)
        >>> tx.modem.Recording(path).read(start=2, count=2).real
        array([2., 3.], dtype=float32)
        """
        if not 0 <= operator.index(start) <= len(self):
            raise ValueError(f"start must be from 0 to {len(self):,}, not {start}")
        if count is not None and operator.index(count) < 0:
            raise ValueError(f"count must not be negative, not {count}")
        count = len(self) - start if count is None else min(count, len(self) - start)
        if self._stored_size() < self._size:
            raise FormatError(f"{self.path} has become shorter since it was opened")
        with np.errstate(over="ignore", invalid="ignore"):  # What float32 cannot hold is infinite.
            return np.array(self._samples.read(start, count) if count else (), np.complex64)

    def _stored_size(self) -> int:
        return self._samples.file.stat().st_size if self._samples.file else 0

    def blocks(self, size: int = BLOCK_SAMPLES) -> Iterator[np.ndarray]:
        """Return an iterator over all the samples, `size` at a time.

        >>> import texels as tx
        >>> import pathlib, tempfile, numpy as np
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "ramp.cf32"
        >>> np.arange(5, dtype=np.complex64).tofile(path)
        >>> [len(block) for block in tx.modem.Recording(path).blocks(2)]
        [2, 2, 1]
        """
        if operator.index(size) < 1:
            raise ValueError(f"a block must have at least 1 sample, not {size}")
        return (self.read(start, size) for start in range(0, len(self), size))


def _open(file: LocalFile, format: str | None, key: str | None) -> Samples:
    """Choose a reader by the file's header, or else by its name."""
    name = uncompressed_name(file.name).name.lower()
    with file.path.open("rb") as stream:
        head = stream.read(512)
    if not head:
        raise FormatError(f"{file.name}: the file is empty")
    read: Callable[[LocalFile], Samples] | None = None
    read_member: Callable[[LocalFile, str | None], Samples] | None = None
    if name.endswith(PAIR):
        read = read_sigmf_pair
    elif is_wav(head):
        read = read_wav
    elif head.startswith(_compressed_audio.MAGICS) or name.endswith(_compressed_audio.SUFFIXES):
        read = _compressed_audio.read_compressed_audio
    elif head.startswith(NPY_MAGIC):
        read = read_npy_samples
    elif name.endswith(ARCHIVES) or is_tar(head):
        read_member = read_sigmf_archive
    elif name.endswith(".npz") or head.startswith(ZIP_MAGIC):
        read_member = read_npz_samples
    elif name.endswith(".npy"):
        read = read_npy_samples
    if format and (read or read_member):
        raise ValueError(
            f"{file.name} says what its samples are, so format (--format) does not apply"
        )
    if read_member:
        return read_member(file, key)
    if key:
        raise ValueError("key (--key) is for .npz files and SigMF archives")
    return read(file) if read else read_raw(file, format)
