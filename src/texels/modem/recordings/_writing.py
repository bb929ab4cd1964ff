"""Writing samples, bytes and soft bits a block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from texels.io import atomic_output, is_npy, uncompressed_name
from texels.modem.recordings._raw import DEFAULT_FORMAT, format_by_suffix
from texels.modem.recordings._sigmf import ARCHIVES, PAIR, write_sigmf

WRITABLE = {"cf32": "<c8", "cf64": "<c16"}


@contextmanager
def array_writer(path: Path, dtype: str, shape: tuple) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends to a file of bare numbers, or a .npy file if the suffix says so.

    If the first length of `shape` is `None`, the rows are counted, and the header is then rewritten.
    """
    (rows, *row), numbers = shape, 0

    def write_header(rows: int) -> None:
        header = {"descr": dtype, "fortran_order": False, "shape": (rows, *row)}
        np.lib.format.write_array_header_1_0(file, header)

    def write(block: np.ndarray) -> None:
        nonlocal numbers
        numbers += block.size
        file.write(np.ascontiguousarray(block, dtype).data)

    with atomic_output(path) as temporary, temporary.open("wb") as file:
        if is_npy(path):
            write_header(rows or 0)
        yield write
        if is_npy(path) and rows is None:
            file.seek(0)  # NumPy pads the header so that the first axis can grow in place.
            write_header(numbers // math.prod(row))


def write_array(path: Path, blocks: Iterable[np.ndarray], dtype: str, shape: tuple) -> None:
    with array_writer(path, dtype, shape) as write:
        for block in blocks:
            write(block)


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
