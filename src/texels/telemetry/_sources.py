"""The sources of bytes: files, buffers and arrays, read whole or a batch at a time."""

import io
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from texels.runtime import CPU, AnyArray, check_fits, placement_of, to_host
from texels.telemetry._report import SourceFiles

Source: TypeAlias = Any
"""A path, a list of paths, an open binary file, bytes, or an array of uint8."""


def inputs_of(source: Source) -> list[Any]:
    """Return the files or buffers of a source as a list."""
    several = isinstance(source, list | tuple | Iterator) and not hasattr(source, "read")
    items = list(source) if several else [source]
    if not items:
        raise ValueError("the list of files is empty")
    return items


def name_of(item: Any) -> str:
    if isinstance(item, str | os.PathLike):
        return str(item)
    return str(getattr(item, "name", "<bytes>"))


def _bytes_of(item: Any) -> AnyArray:
    if isinstance(item, str | os.PathLike):
        with Path(item).open("rb") as file:
            mappable = os.fstat(file.fileno()).st_size > 0
            item = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
    elif isinstance(item, io.TextIOBase):
        raise TypeError(f"{name_of(item)} is open as text; open it with 'rb'")
    elif hasattr(item, "readinto"):
        item = item.read()
    if isinstance(item, bytes | bytearray | memoryview | mmap.mmap):
        return np.frombuffer(item, np.uint8)
    if placement_of(item) is None or not str(getattr(item, "dtype", "")).endswith("uint8"):
        what = getattr(item, "dtype", type(item).__name__)
        raise TypeError(f"the source must be paths, bytes or an array of uint8, not {what}")
    return item.reshape(-1)


def load_source(source: Source) -> tuple[AnyArray, SourceFiles]:
    """Return a source's bytes end to end, and its files. A single file is memory-mapped."""
    items = inputs_of(source)
    arrays = [_bytes_of(item) for item in items]
    *starts, size = accumulate(map(len, arrays), initial=0)
    files = SourceFiles([name_of(item) for item in items], starts)
    if len(arrays) == 1:
        return arrays[0], files
    check_fits(size, CPU, "reading these files at once, and not by `batches`,")
    return np.concatenate([to_host(array) for array in arrays]), files


def open_stream(item: Any) -> Any:
    """Return a context manager that gives an object with a `readinto` method."""
    if isinstance(item, str | os.PathLike):
        return Path(item).open("rb")
    return nullcontext(
        item if hasattr(item, "readinto") else _ArrayStream(to_host(_bytes_of(item)))
    )


class _ArrayStream:
    """An array of bytes that can be read as a file is."""

    def __init__(self, data: np.ndarray) -> None:
        self.rest = data

    def readinto(self, target: np.ndarray) -> int:
        piece, self.rest = self.rest[: len(target)], self.rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def refill(stream: Any, remainder: np.ndarray, size: int) -> tuple[np.ndarray, bool]:
    """Fill a new buffer with `remainder` and then the stream, and say if the stream ended."""
    data, filled = np.empty(size, np.uint8), len(remainder)
    data[:filled] = remainder
    while filled < size and (got := stream.readinto(data[filled:])):
        filled += got
    return data[:filled], filled < size


def refuse_overwrite(target: Path, inputs: Iterable[Path]) -> Path:
    """Return `target`, unless it is one of the inputs or lies in a folder that is."""
    if target.exists() and any(p.samefile(target) or p.samefile(target.parent) for p in inputs):
        raise ValueError(f"{target} is an input, and would be overwritten; choose another folder")
    return target
