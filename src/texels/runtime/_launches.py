"""Starting compiled kernels, and recording the launches that a piece of code makes."""

from __future__ import annotations

import ctypes
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import ArgumentType, CpuEntry
from texels.runtime import _cuda
from texels.runtime._pool import run_chunks

MOST_BLOCKS = 2**31 - 1, 65535, 65535
TILE_SIDES = 16, 4  # Of 16 to 128 by 2 to 16, these are the quickest for advection on an H100.
MOST_ARGUMENT_BYTES = 4096

Launcher = Callable[[bytes], None]
"""It runs one kernel over one shape, given the words of the arguments."""


class Launch(NamedTuple):
    device: str
    launcher: Launcher
    words: bytes
    types: tuple[ArgumentType, ...]
    owners: Any  # It keeps the arguments' memory alive.


class Recording:
    """What a piece of code launched, and what its `Call`s allocated and gave back."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.calls: list[Any] = []
        self.allocated: list[tuple[Any, bool]] = []  # each array, and whether it was zeroed
        self.written: list[int] = []  # the addresses of callers' arrays that results went into
        self.results: list[tuple[Any, Any]] = []  # each result, and the array that it wraps
        self.is_complete = True  # Nothing was copied into place by other means than a kernel.


class _Recorder(threading.local):
    recording: Recording | None = None


recorder = _Recorder()


@contextmanager
def recording() -> Iterator[Recording]:
    """Record this thread's launches, which still run as usual."""
    outer, recorder.recording = recorder.recording, Recording()
    try:
        yield recorder.recording
    finally:
        inner, recorder.recording = recorder.recording, outer
        if outer is not None:
            outer.launches += inner.launches
            outer.is_complete = False


def cpu_launcher(entry: CpuEntry, shape: tuple[int, ...], grain: int, serial: bool) -> Launcher:
    head, items = np.array([*shape, *[0] * len(shape)], np.int64).tobytes(), math.prod(shape)

    def run(words: bytes, start: int, stop: int) -> Any:
        if type(outcome := entry(words, start, stop)) is bytes:
            raise ValueError(outcome.decode())
        return outcome

    def run_whole(words: bytes) -> None:
        if type(outcome := entry(head + words, 0, items)) is bytes:
            raise ValueError(outcome.decode())

    if items <= grain:
        return run_whole
    return lambda words: run_chunks(partial(run, head + words), items, grain, serial)


def gpu_launcher(
    function: Any, shape: tuple[int, ...], threads: int, team: bool, tiled: bool, size: int
) -> Launcher:
    """Make the launcher for a kernel whose arguments take `size` bytes."""
    grids, size = _grids(shape, threads, team, tiled), size + 16 * len(shape)
    if size > MOST_ARGUMENT_BYTES:
        raise ValueError(f"a GPU kernel's arguments take {size} bytes; 4096 is the limit")
    cuda = _cuda.cupy().cuda
    start, current_stream = cuda.driver.launchKernel, cuda.get_current_stream
    starts = [
        (head, partial(start, function.ptr, *(*blocks, 1, 1)[:3], *(*block, 1, 1)[:3], 0))
        for head, blocks, block in grids
    ]

    def launch(words: bytes, _module: Any = function) -> None:
        # Calling `function` would take microseconds to find the address of the one parameter.
        for head, start in starts:
            parameter = ctypes.c_char_p(head + words)
            start(current_stream().ptr, ctypes.addressof(parameter), 0)

    return launch


class _Grid(NamedTuple):
    words: bytes
    blocks: tuple[int, ...]  # along x, y and z
    block: tuple[int, ...]


@lru_cache(maxsize=1024)
def _grids(shape: tuple[int, ...], threads: int, team: bool, tiled: bool) -> list[_Grid]:
    """Give the CUDA grids that cover a shape: one, unless it is past CUDA's limits."""
    block: list[int] = []
    for k, length in enumerate(reversed(shape)):
        # A block that is a tile, and not just one row, finds its neighbours' texels in the cache.
        limit = TILE_SIDES[k] if tiled and k < len(shape) - 1 else (1024, 256, 64)[k]
        widest = min(threads // math.prod(block), limit)
        block.append(threads if team else min(widest, 1 << (length - 1).bit_length()))
    blocks = [n if team else -(-n // b) for n, b in zip(reversed(shape), block, strict=True)]
    corners = itertools.product(*map(range, [0] * len(shape), blocks, MOST_BLOCKS))
    return [
        _Grid(
            np.array([*shape, *reversed(corner)], np.int64).tobytes(),
            tuple(
                min(n - k, most) for n, k, most in zip(blocks, corner, MOST_BLOCKS, strict=False)
            ),
            tuple(block),
        )
        for corner in corners
    ]
