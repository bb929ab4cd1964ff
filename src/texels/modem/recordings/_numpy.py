"""Samples in NumPy's .npy and .npz files."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import FormatError, is_npy, read_npy
from texels.modem.recordings._samples import Samples
from texels.runtime import one_of


def read_numpy(path: Path, key: str | None) -> Samples:
    """Return the elements of an array in C order. `key` names the array in a .npz file."""
    array = read_npy(path) if is_npy(path) else _member(path, key)
    if array.dtype.kind not in "fc" or not array.size:
        raise FormatError(f"{path}: {array.size} values of {array.dtype} are not symbols")
    flat: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return Samples(array.size, lambda start, count: flat[start : start + count])


def _member(path: Path, key: str | None) -> np.ndarray:
    if not zipfile.is_zipfile(path):
        raise FormatError(f"{path}: not a whole .npz file")
    with np.load(path) as arrays:
        if key is None and len(arrays.files) != 1:
            raise ValueError(
                f"choose one of the arrays of {path} as key (--key): {', '.join(arrays.files)}"
            )
        return np.asarray(arrays[one_of("key", key or arrays.files[0], arrays.files)])
