"""Samples in NumPy's .npy and .npz files."""

import lzma
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import FormatError, read_npy
from texels.modem.recordings._samples import LocalFile, Samples
from texels.runtime import one_of

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"
ZIP_DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
_ARRAY_DAMAGE = MemoryError, OverflowError, SyntaxError, TypeError, tokenize.TokenError


def mapped_npy(file: LocalFile) -> np.ndarray:
    """Return the array of a .npy file, mapped into memory."""
    try:
        return read_npy(file.path)
    except FormatError as error:
        raise FormatError(str(error).replace(str(file.path), str(file.name))) from None


def read_npy_samples(file: LocalFile) -> Samples:
    """Return the elements of a .npy file in C order."""
    return _elements(file, mapped_npy(file), file.path)


def read_npz_samples(file: LocalFile, key: str | None) -> Samples:
    """Return the elements of one array of a .npz file in C order. It is read whole."""
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            chosen = members.get(key or (next(iter(members)) if len(members) == 1 else ""))
            array = None if chosen is None else _read_member(archive, chosen)
    except (*ZIP_DAMAGE, *_ARRAY_DAMAGE) as error:
        raise FormatError(f"{file.name}: not a whole .npz file ({error})") from None
    if array is not None:
        return _elements(file, array, None)
    if not members:
        raise FormatError(f"{file.name}: the file holds no arrays")
    if key is not None:
        one_of(f"the key (--key) for {file.name}", key, members)
    raise ValueError(
        f"choose one of the arrays of {file.name} as key (--key): {', '.join(members)}"
    )


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested only at the member's end, which a damaged shape may not reach.
        if member.read(1):
            raise ValueError(f"{name} is longer than its shape")
    return np.asarray(array)


def _elements(file: LocalFile, array: np.ndarray, mapped: Path | None) -> Samples:
    if array.dtype.kind not in "fc" or not array.size:
        raise FormatError(f"{file.name}: {array.size} values of {array.dtype} are not symbols")
    flat: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    is_real = array.dtype.kind == "f"
    return Samples(array.size, lambda start, count: flat[start : start + count], is_real, mapped)
