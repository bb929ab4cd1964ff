"""Where the bytes come from: files, buffers and arrays, whole or a batch at a time."""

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
from texels.telemetry._report import Files

Source: TypeAlias = Any
"""A path, a list of paths, an open binary file, bytes, or an array of uint8."""


def parts_of(source: Source) -> list[Any]:
    several = isinstance(source, list | tuple | Iterator) and not hasattr(source, "read")
    parts = list(source) if several else [source]
    if not parts:
        raise ValueError("the list of files is empty")
    return parts


def name_of(part: Any) -> str:
    if isinstance(part, str | os.PathLike):
        return str(part)
    return str(getattr(part, "name", "<bytes>"))


def _bytes_of(part: Any) -> AnyArray:
    if isinstance(part, str | os.PathLike):
        with Path(part).open("rb") as file:
            mappable = os.fstat(file.fileno()).st_size > 0
            part = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
    elif isinstance(part, io.TextIOBase):
        raise TypeError(f"{name_of(part)} is open as text; open it with 'rb'")
    elif hasattr(part, "readinto"):
        part = part.read()
    if isinstance(part, bytes | bytearray | memoryview | mmap.mmap):
        return np.frombuffer(part, np.uint8)
    if placement_of(part) is None or not str(getattr(part, "dtype", "")).endswith("uint8"):
        what = getattr(part, "dtype", type(part).__name__)
        raise TypeError(f"the source must be paths, bytes or an array of uint8, not {what}")
    return part.reshape(-1)


def load(source: Source) -> tuple[AnyArray, Files]:
    """All the bytes, end to end. A single file is mapped, not read."""
    parts = parts_of(source)
    arrays = [_bytes_of(part) for part in parts]
    *starts, size = accumulate(map(len, arrays), initial=0)
    files = Files([name_of(part) for part in parts], starts)
    if len(arrays) == 1:
        return arrays[0], files
    check_fits(size, CPU, "reading these files at once, and not by `batches`,")
    return np.concatenate([to_host(array) for array in arrays]), files


def opened(part: Any) -> Any:
    """A context that gives something to `readinto` from."""
    if isinstance(part, str | os.PathLike):
        return Path(part).open("rb")
    return nullcontext(part if hasattr(part, "readinto") else _Slices(to_host(_bytes_of(part))))


class _Slices:
    def __init__(self, data: np.ndarray) -> None:
        self.rest = data

    def readinto(self, target: np.ndarray) -> int:
        piece, self.rest = self.rest[: len(target)], self.rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def refill(stream: Any, kept: np.ndarray, size: int) -> tuple[np.ndarray, bool]:
    """A new buffer that starts with the bytes kept, and whether the stream has ended."""
    data, filled = np.empty(size, np.uint8), len(kept)
    data[:filled] = kept
    while filled < size and (got := stream.readinto(data[filled:])):
        filled += got
    return data[:filled], filled < size


def spared(target: Path, inputs: Iterable[Path]) -> Path:
    """`target`, unless writing it would destroy one of the inputs, or a file in one."""
    if target.exists() and any(p.samefile(target) or p.samefile(target.parent) for p in inputs):
        raise ValueError(f"{target} is an input, and would be overwritten; choose another folder")
    return target
