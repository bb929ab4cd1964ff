"""The sources of bytes: files, buffers and arrays, read whole or a batch at a time."""

import io
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from texels.io import FormatError, is_plain_file, open_input, read_bytes
from texels.runtime import CPU, AnyArray, check_fits, placement_of, to_host
from texels.telemetry._live import is_address, read_to_end
from texels.telemetry._report import SourceFiles

Source: TypeAlias = Any
"""A path, a list of paths, an open binary file, a socket or its address, bytes, or an array of uint8."""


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
    return str(getattr(item, "name", "<socket>" if hasattr(item, "recv_into") else "<bytes>"))


class _MappedFile(mmap.mmap):
    """A memory map that this module made of a whole file."""


def _plain_size(item: Any) -> int:
    """Return the size of an uncompressed file, or 0 for any other input."""
    is_plain = isinstance(item, str | os.PathLike) and not is_address(item) and is_plain_file(item)
    return os.path.getsize(item) if is_plain else 0


def _bytes_of(item: Any) -> AnyArray:
    if isinstance(item, bytes):
        return np.frombuffer(item, np.uint8)
    if is_address(item) or hasattr(item, "recv_into"):
        item = read_to_end(item)
    elif _plain_size(item):
        with Path(item).open("rb") as file:
            item = _MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    elif isinstance(item, str | os.PathLike):
        item = read_bytes(item)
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


def mapped_file_size(data: AnyArray) -> int | None:
    """Return the present size of the file that `load_source` mapped as `data`, if it did.

    Reading a map beyond the end of its file kills the process, so check this before a late read.
    """
    owner = getattr(getattr(data, "base", None), "obj", None)
    return owner.size() if isinstance(owner, _MappedFile) else None


def load_source(source: Source) -> tuple[AnyArray, SourceFiles]:
    """Return a source's bytes end to end, and its files. A single plain file is memory-mapped."""
    items = inputs_of(source)
    names = [name_of(item) for item in items]
    if len(items) == 1:
        return _bytes_of(items[0]), SourceFiles(names, [0])
    # Plain files are read straight into the result, one at a time, so that few are open at once.
    sizes = [_plain_size(item) for item in items]
    for k in (k for k, size in enumerate(sizes) if not size):
        items[k] = _bytes_of(items[k])
        sizes[k] = len(items[k])
    *starts, total = accumulate(sizes, initial=0)
    check_fits(total, CPU, "reading these files at once, and not by `batches`,")
    data = np.empty(total, np.uint8)
    for item, name, start, size in zip(items, names, starts, sizes, strict=True):
        with open_stream(item) as stream:
            if _read_into(stream, data[start : start + size]) < size:
                raise FormatError(f"{name}: the file became shorter while it was being read")
    return data, SourceFiles(names, starts)


def open_stream(item: Any) -> Any:
    """Return a context manager that gives an object with a `readinto` method."""
    if isinstance(item, str | os.PathLike):
        return open_input(item)
    return nullcontext(
        item if hasattr(item, "readinto") else _ArrayStream(to_host(_bytes_of(item)))
    )


def rereader(item: Any, stream: Any) -> Callable[[], Iterator[np.ndarray]] | None:
    """Return a function that yields an input's bytes again, or `None` if that cannot be done.

    `stream` is the input as `open_stream` gave it, and has not been read yet.
    """
    start = None
    if isinstance(item, str | os.PathLike):
        if not Path(item).is_file():
            return None
    elif stream is item:
        if not getattr(stream, "seekable", bool)():
            return None
        start = stream.tell()

    def blocks() -> Iterator[np.ndarray]:
        with open_stream(item) as again, ExitStack() as restoring:
            if start is not None:
                restoring.callback(again.seek, again.tell())
                again.seek(start)
            ended = False
            while not ended:
                block, ended = refill(again, np.zeros(0, np.uint8), 1 << 20)
                yield block

    return blocks


class _ArrayStream:
    """An array of bytes that can be read as a file is."""

    def __init__(self, data: np.ndarray) -> None:
        self.rest = data

    def readinto(self, target: np.ndarray) -> int:
        piece, self.rest = self.rest[: len(target)], self.rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def _read_into(stream: Any, target: np.ndarray) -> int:
    """Fill `target` from a stream, and return the bytes read, which are fewer only at its end."""
    filled = 0
    while filled < len(target) and (count := stream.readinto(target[filled:])):
        filled += count
    return filled


def refill(stream: Any, remainder: np.ndarray, size: int) -> tuple[np.ndarray, bool]:
    """Fill a new buffer with `remainder` and then the stream, and say if the stream ended."""
    data = np.empty(size, np.uint8)
    data[: len(remainder)] = remainder
    filled = len(remainder) + _read_into(stream, data[len(remainder) :])
    return data[:filled], filled < size


class OverwriteGuard:
    """Keeps outputs from replacing an input, or a file in a folder that is an input."""

    def __init__(self, inputs: Iterable[str | Path]) -> None:
        self._inputs = {_inode(Path(path)) for path in inputs if not is_address(path)}

    def check(self, target: Path) -> Path:
        if target.exists() and self._inputs & {_inode(target), _inode(target.parent)}:
            raise ValueError(
                f"{target} is an input, and would be overwritten; choose another folder"
            )
        return target


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
