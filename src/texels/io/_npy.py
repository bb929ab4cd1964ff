"""NumPy's own file format."""

import io
import tokenize
from types import SimpleNamespace

import numpy as np

from texels.io._errors import FormatError
from texels.io._inputs import is_plain_file, read_bytes, uncompressed_name
from texels.io._outputs import PathLike, atomic_output

_DAMAGE = ValueError, EOFError, OverflowError, SyntaxError, TypeError, tokenize.TokenError


def is_npy(path: PathLike) -> bool:
    return uncompressed_name(path).suffix.lower() == ".npy"


def read_npy(path: PathLike) -> np.ndarray:
    """Give the file's array, mapped into memory if the file allows it."""
    contents = None if is_plain_file(path) else io.BytesIO(read_bytes(path))
    try:
        if contents is None:
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        return np.asarray(np.lib.format.read_array(contents, allow_pickle=False))
    except _DAMAGE as error:
        raise FormatError(f"{path}: not a whole .npy file of numbers ({error})") from None


def write_npy(path: PathLike, array: np.ndarray) -> None:
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        # Given a real file, NumPy writes through C's buffer and misses an error in flushing it.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
