"""Writing samples, bytes and soft bits a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from texels.io import atomic_output, is_npy, uncompressed_name
from texels.modem.recordings._raw import DEFAULT_FORMAT, format_by_suffix
from texels.modem.recordings._sigmf import ARCHIVES, PAIR, write_sigmf

WRITABLE = {"cf32": "<c8", "cf64": "<c16"}


def _write_npy_header(file: BinaryIO, dtype: str, shape: tuple) -> None:
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def write_array(path: Path, blocks: Iterable[np.ndarray], dtype: str, shape: tuple) -> None:
    """Write bare numbers, or a .npy file of this shape if the suffix says so."""
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        if is_npy(path):
            _write_npy_header(file, dtype, shape)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


@contextmanager
def array_writer(path: Path, dtype: str, row: tuple) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends rows, for when their number is not known beforehand."""
    count = 0

    def write(rows: np.ndarray) -> None:
        nonlocal count
        count += len(rows)
        file.write(np.ascontiguousarray(rows, dtype).data)

    with atomic_output(path) as temporary, temporary.open("wb") as file:
        if is_npy(path):
            _write_npy_header(file, dtype, (0, *row))
        yield write
        if is_npy(path):
            file.seek(0)  # NumPy pads the header so that the first axis can grow in place.
            _write_npy_header(file, dtype, (count, *row))


def sample_type(path: Path) -> str:
    """Return the dtype of the samples in an output of this name, and refuse other formats."""
    format = format_by_suffix(path) or DEFAULT_FORMAT
    if uncompressed_name(path).name.lower().endswith((*ARCHIVES, ".npz")) or format not in WRITABLE:
        raise ValueError(f"cannot write {path}: use .sigmf-meta, .npy, .cf32 or .cf64")
    return WRITABLE[format]


def write_recording(
    path: Path, blocks: Iterable[np.ndarray], length: int, description: str, rate: float | None
) -> None:
    """Write complex samples in the format that the suffix names."""
    if path.suffix in PAIR:
        write_sigmf(path, blocks, description, rate)
    elif rate is not None:
        raise ValueError("only SigMF holds a sample rate: name the output .sigmf-meta")
    else:
        write_array(path, blocks, sample_type(path), (length,))
