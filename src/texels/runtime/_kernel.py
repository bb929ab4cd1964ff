"""`Kernel`: one body, compiled on first use for each device and each type of its arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from texels.compiler import ArgumentType, CpuBackend, CpuEntry, CudaBackend, Program
from texels.runtime import _cache, _cuda
from texels.runtime._arguments import Packed, pack
from texels.runtime._arrays import wait
from texels.runtime._devices import CPU, ordinal
from texels.runtime._eager import eager
from texels.runtime._launches import Launch, Launcher, cpu_launcher, gpu_launcher, recorder
from texels.runtime._timing import phase, running

MOST_LAUNCHERS = 256  # that each kernel keeps, one for each shape


class Kernel:
    """A formula `body(span, *arguments)` that runs over a number of items, or a shape of them.

    Args:
        grain: The fewest items worth a call on the CPU. Threads take multiples of it.
        threads: The size of a GPU block.
        resident: The blocks that must fit on a multiprocessor, which caps the registers. It may be
            a function of the body's arguments.
        team: Give the body a `Team` for each item, in place of a `Span`.
        host_only: The kernel never meets a GPU.
        serial: Take the items in order, on one CPU thread.
        tiled: Over a shape, a GPU block is a tile. Otherwise it lies along the last axis.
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
        tiled: bool = True,
    ) -> None:
        self.body, self.grain, self.threads, self.resident = body, grain, threads, resident
        self.team, self.host_only, self.serial, self.tiled = team, host_only, serial, tiled
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._launchers: dict[tuple[Any, ...], Launcher] = {}

    def run(
        self,
        device: str,
        size: int | tuple[int, ...],
        *arguments: Any,
        grain: int | None = None,
        serial: bool = False,
    ) -> None:
        """Launch inside a `Call`, with arrays that are on its device. A GPU only queues the work."""
        packed = [a if type(a) is Packed else pack(a, device) for a in arguments]
        types, parts, _ = zip(*packed, strict=True)
        key, words = (device, size, types, grain, serial), b"".join(parts)
        launcher = self._launchers.get(key) or self._launcher(*key)
        if recorder.recording is not None:
            recorder.recording.launches.append(Launch(device, launcher, words, types, packed))
        if not running.get():
            return launcher(words)
        with phase("compute", partial(wait, device)):
            return launcher(words)

    def _launcher(
        self,
        device: str,
        size: int | tuple[int, ...],
        types: tuple[ArgumentType, ...],
        grain: int | None,
        serial: bool,
    ) -> Launcher:
        shape = size if isinstance(size, tuple) else (size,)
        if not math.prod(shape):
            return lambda _: None
        variant = device, len(shape), types
        if (code := self._compiled.get(variant)) is None:
            with phase("compile"):
                code = self._compiled[variant] = self._compile(*variant)
        if device == CPU:
            launcher = cpu_launcher(code, shape, grain or self.grain, serial or self.serial)
        else:
            length = 8 * sum(len(kind.is_address) for kind in types)
            launcher = gpu_launcher(code, shape, self.threads, self.team, self.tiled, length)
        if len(self._launchers) >= MOST_LAUNCHERS:
            self._launchers.clear()
        self._launchers[device, size, types, grain, serial] = launcher
        return launcher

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
