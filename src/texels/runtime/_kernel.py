"""`Kernel`: one body, compiled on first use for each device and each type of its arguments."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import ArgumentType, CpuBackend, CpuEntry, CudaBackend, Program
from texels.runtime import _cache, _cuda
from texels.runtime._arguments import Packed, pack
from texels.runtime._devices import CPU, ordinal
from texels.runtime._eager import eager
from texels.runtime._pool import run_chunks
from texels.runtime._timing import phase, running

MOST_BLOCKS = 2**31 - 1, 65535, 65535
BLOCK_SIDES = 16, 4  # of 16 to 128 by 2 to 16, the quickest for advection on an H100
MOST_ARGUMENT_BYTES = 4096


class _Launch(NamedTuple):
    words: bytes
    blocks: tuple[int, ...]  # along x, y and z
    threads: tuple[int, ...]


@lru_cache(maxsize=1024)
def _launches(shape: tuple[int, ...], threads: int, team: bool) -> list[_Launch]:
    """The GPU launches that cover a shape: one, unless it is past CUDA's limits."""
    block: list[int] = []
    for k, length in enumerate(reversed(shape)):
        # A block that is not just one row finds its neighbours' texels in the cache.
        left = threads // math.prod(block)
        widest = min(left, (1024, 256, 64)[k] if k == len(shape) - 1 else BLOCK_SIDES[k])
        block.append(threads if team else min(widest, 1 << (length - 1).bit_length()))
    blocks = [n if team else -(-n // b) for n, b in zip(reversed(shape), block, strict=True)]
    corners = itertools.product(*map(range, [0] * len(shape), blocks, MOST_BLOCKS))
    return [
        _Launch(
            np.array([*shape, *reversed(corner)], np.int64).tobytes(),
            tuple(
                min(n - k, most) for n, k, most in zip(blocks, corner, MOST_BLOCKS, strict=False)
            ),
            tuple(block),
        )
        for corner in corners
    ]


@cache
def _block_type(size: int) -> np.dtype:
    if size > MOST_ARGUMENT_BYTES:
        raise ValueError(f"a GPU kernel's arguments take {size} bytes; 4096 is the limit")
    return np.dtype((np.void, size))


def _launch(function: Any, launches: list[_Launch], words: bytes) -> None:
    for head, blocks, threads in launches:
        function(
            blocks, threads, (np.frombuffer(head + words, _block_type(len(head) + len(words))),)
        )


def _call(entry: CpuEntry, words: bytes, start: int, stop: int) -> None:
    if (error := entry(words, start, stop)) is not None:
        raise ValueError(error.decode())


class Kernel:
    """A formula `body(span, *arguments)` that runs over a number of items, or a shape of them.

    `grain` is the fewest items worth a call on the CPU. `threads` is a GPU block's size, and
    `resident` the blocks that must fit on a multiprocessor, which caps the registers. With `team`,
    the body is given a `Team` for each item, and no `Span`. A `host_only` kernel never meets a GPU.
    `resident` may be a function of the body's arguments.
    A `serial` one takes its items in order on one CPU thread.
    """

    def __init__(
        self,
        body: Callable[..., None],
        grain: int = 4096,
        threads: int = 256,
        resident: int | Callable[..., int | None] | None = None,
        team: bool = False,
        host_only: bool = False,
        serial: bool = False,
    ) -> None:
        self.host_only, self.serial = host_only, serial
        self.body, self.grain, self.threads, self.team = body, grain, threads, team
        self.resident = resident
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def run(self, device: str, size: int | tuple[int, ...], *arguments: Any) -> None:
        """Launch inside a `Call`, with arrays that are on its device. A GPU only queues it."""
        shape = size if isinstance(size, tuple) else (size,)
        items = math.prod(shape)
        if not items:
            return
        packed = [a if type(a) is Packed else pack(a, device) for a in arguments]
        types, parts, _ = zip(*packed, strict=True)
        key, words = (device, len(shape), types), b"".join(parts)
        launches = _launches(shape, self.threads, self.team)
        code = self._compiled.get(key)
        if code is None:
            with phase("compile"):
                code = self._compiled[key] = self._compile(*key)
        if device == CPU:
            work = partial(_call, code, launches[0].words + words)
            with phase("compute"):
                run_chunks(work, items, self.grain, self.serial)
        elif running.get():
            with phase("compute", _cuda.wait):
                _launch(code, launches, words)
        else:
            _launch(code, launches, words)

    def ptx(self, ndim: int, arguments: Sequence[Any], capability: tuple[int, int] = (9, 0)) -> str:
        """Give the GPU's code for arguments like these. It needs no GPU, and takes host arrays."""
        program = self._program(ndim, tuple(pack(argument).type for argument in arguments))
        return self._to_ptx(program, CudaBackend(capability))

    def _program(self, ndim: int, types: tuple[ArgumentType, ...]) -> Program:
        return Program(self.body, ndim, types, self.threads, self.resident, self.team)

    def _to_ptx(self, program: Program, backend: CudaBackend) -> str:
        return backend.to_ptx(backend.trace(program))

    @eager
    def _compile(self, device: str, ndim: int, types: tuple[ArgumentType, ...]) -> Any:
        program = self._program(ndim, types)
        if device == CPU:
            return self._compile_for_cpu(program)
        return self._compile_for_gpu(program, CudaBackend(_cuda.capability(ordinal(device))))

    def _compile_for_cpu(self, program: Program) -> CpuEntry:
        backend = CpuBackend()
        return _through_cache(program, backend, backend.load)  # type: ignore[no-any-return]

    def _compile_for_gpu(self, program: Program, backend: CudaBackend) -> Any:
        return _through_cache(program, backend, _cuda.load_function)


def source_key(program: Program, body: str, compiler: str) -> str | None:
    """Give a cache key that needs no tracing, if the package's source can vouch for the code.

    `body` names the body, and `compiler` all that the code depends on outside texels.
    """
    description = f"{body} {program.ndim} {[kind.text for kind in program.types]}"
    source = _cache.source_digest({"compiler", *re.findall(r"\btexels\.(\w+)", description)})
    return source and _cache.key_of(f"{source} {np.__version__} {compiler} {description}")


def _through_cache(
    program: Program, backend: CpuBackend | CudaBackend, load: Callable[[bytes], Any]
) -> Any:
    """Load the program's machine code, looking it up by its source and then by its LLVM IR.

    The first key saves tracing the body. The second saves compiling it, when the source has changed
    but this kernel has not.
    """
    name, compiler = f"{program.body.__module__}.{program.body.__qualname__}", backend.describe()
    is_ours = name.startswith("texels.") and "<" not in name
    quick_key = source_key(program, name, compiler) if is_ours else None
    if (loaded := _cache.fetch(quick_key, load)) is not None:
        return loaded
    text = backend.trace(program)
    key = _cache.key_of(f"{_cache.package('compiler/backends').digest} {compiler} {text}")
    found = _cache.fetch(key, lambda code: (code, load(code)))
    if found is None:
        code = backend.compile(text)
        found = code, load(code)
        _cache.store(key, code)
    _cache.store(quick_key, found[0])
    return found[1]


def compiled(**options: Any) -> Callable[[Callable[..., None]], Kernel]:
    """Decorator form of `Kernel`."""
    return partial(Kernel, **options)
