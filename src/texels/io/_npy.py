"""NumPy's own file format."""

from pathlib import Path

import numpy as np

from texels.io._errors import FormatError
from texels.io._files import PathLike, atomic_output


def is_npy(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npy"


def read_npy(path: PathLike) -> np.ndarray:
    """The file's array, mapped into memory."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise FormatError(f"{path}: not a whole .npy file of numbers ({error})") from None


def write_npy(path: PathLike, array: np.ndarray) -> None:
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        np.save(file, array, allow_pickle=False)
