"""`Kernel`: one body, compiled on first use for each device and each form of its arguments."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from texels.runtime import _cache, _cpu, _cuda, _nvvm
from texels.runtime._arguments import Form, Packed, pack, unpack
from texels.runtime._devices import CPU, ordinal
from texels.runtime._emitter import builder, context, emitting
from texels.runtime._memory import Array
from texels.runtime._pool import run_chunks
from texels.runtime._span import cpu_spans, cpu_teams, gpu_span, gpu_team
from texels.runtime._timing import phase, running
from texels.runtime._value import Value

MOST_BLOCKS = 2**31 - 1
MOST_ARGUMENT_BYTES = 4096


class Words(types.Type):  # type: ignore[misc]
    """The block of arguments as a single CUDA parameter."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Words{count}")


@register_model(Words)
class _WordsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, words: Words) -> None:
        super().__init__(manager, words, ir.ArrayType(ir.IntType(64), words.count))


def read_words(kind: Any, code: ir.Value) -> Iterator[Value]:
    if isinstance(kind, Words):
        return (Value(builder().extract_value(code, k), np.int64) for k in range(kind.count))
    data = context().make_array(kind)(context(), builder(), code).data
    address = Value(builder().ptrtoint(data, ir.IntType(64)), np.uint64)
    return (Array(address, (), np.dtype(np.int64)).load(k) for k in itertools.count())


def read_launch(words: Iterator[Value], ndim: int) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
    """The launch's shape, and its number of GPU blocks along each axis."""
    return tuple(itertools.islice(words, ndim)), tuple(itertools.islice(words, ndim))


@lru_cache(maxsize=1024)
def _plan(shape: tuple[int, ...], threads: int, team: bool) -> tuple[bytes, int, tuple[int, ...]]:
    """The launch's first words, its GPU blocks, and a block's threads along x, y and z."""
    block, left = [], threads
    for k, length in enumerate(reversed(shape)):
        # A block that is not just one row finds its neighbours' texels in the cache.
        widest = left if k == len(shape) - 1 else min(left, (32, 4)[k])
        block.append(
            threads if team else min(widest, 1 << (length - 1).bit_length(), 1024 >> 2 * k)
        )
        left //= block[-1]
    tiles = shape if team else [-(-n // b) for n, b in zip(shape, reversed(block), strict=True)]
    return np.array([*shape, *tiles], np.int64).tobytes(), math.prod(tiles), tuple(block)


@cache
def _block_type(size: int) -> np.dtype:
    if size > MOST_ARGUMENT_BYTES:
        raise ValueError(f"a GPU kernel's arguments take {size} bytes; 4096 is the limit")
    return np.dtype((np.void, size))


class Kernel:
    """A formula `body(span, *arguments)` that runs over a number of items, or a shape of them.

    `grain` is the fewest items worth a call on the CPU. `threads` is a GPU block's size, and
    `resident` the blocks that must fit on a multiprocessor, which caps the registers. With `team`,
    the body is given a `Team` for each item, and no `Span`. A `host_only` kernel is never given a GPU.
    A `serial` one takes its items in order on one CPU thread.
    """

    def __init__(
        self,
        body: Callable[..., None],
        grain: int = 4096,
        threads: int = 256,
        resident: int | None = None,
        team: bool = False,
        host_only: bool = False,
        serial: bool = False,
    ) -> None:
        self.host_only, self.serial = host_only, serial
        self.body, self.grain, self.threads, self.team = body, grain, threads, team
        self.bounds = (threads, resident) if resident else None
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def run(self, device: str, size: int | tuple[int, ...], *arguments: Any) -> None:
        """Launch inside a `Call`, with arrays that are on its device. A GPU only queues it."""
        shape = size if isinstance(size, tuple) else (size,)
        items = math.prod(shape)
        if not items:
            return
        packed = [pack(argument, device) for argument in arguments]
        key = (device, len(shape), *[p.form for p in packed])
        head, blocks, block = _plan(shape, self.threads, self.team)
        words = b"".join([head, *[p.words for p in packed]])
        code = self._compiled.get(key)
        if code is None:
            with phase("compile"):
                code = self._compiled[key] = self._compile(device, len(shape), packed)
        if device == CPU:
            with phase("compute"):
                run_chunks(partial(code, words), items, self.grain, self.serial)
            return
        if blocks > MOST_BLOCKS:
            raise ValueError(f"{items:,} items are more than one GPU launch can take")
        parameters = (np.frombuffer(words, _block_type(len(words))),)
        if running.get():
            with phase("compute", _cuda.wait):
                code((blocks,), block, parameters)
        else:
            code((blocks,), block, parameters)

    def identity(self) -> str | None:
        """What, beside the package's source, fixes the body's code. `None` is never stored."""
        name = f"{self.body.__module__}.{self.body.__qualname__}"
        return name if name.startswith("texels.") and "<" not in name else None

    def _compile(self, device: str, ndim: int, packed: Sequence[Packed]) -> Any:
        forms, identity = [p.form for p in packed], self.identity()
        described = f"{identity}{ndim}{[form.text for form in forms]}"
        if device == CPU:
            digest = identity and _cache.digest_of(described + _cpu.processor())
            return _cpu.compile_entry(lambda: self.cpu_entry(ndim, forms), digest)
        capability = _cuda.capability(ordinal(device))

        def build() -> bytes:
            name, cubin = _nvvm.to_cubin(self.ptx(ndim, packed, capability), capability)
            return name.encode() + b"\n" + cubin

        digest = _cache.digest_of(f"{described}{capability}{_nvvm.version()}")
        name, _, cubin = (_cache.remembered(digest, build) if identity else build()).partition(
            b"\n"
        )
        return _cuda.load_function(name.decode(), cubin)

    def ptx(self, ndim: int, arguments: Sequence[Any], capability: tuple[int, int] = (9, 0)) -> str:
        """The GPU's code for arguments like these. It needs no GPU, and takes host arrays."""
        packed = [pack(argument) for argument in arguments]
        words = Words(2 * ndim + sum(len(p.words) for p in packed) // 8)
        make_entry = partial(self.gpu_entry, ndim, [p.form for p in packed])
        return _nvvm.to_ptx(make_entry, words, capability, self.bounds)

    def _emit(self, ndim: int, forms: Sequence[Form], words: Iterator[Value], *ends: Value) -> None:
        shape, tiles = read_launch(words, ndim)
        arguments = [unpack(form.outline, words) for form in forms]
        work: Any
        if ends:
            work = cpu_teams(*ends) if self.team else cpu_spans(shape, *ends)
        else:
            work = [gpu_team(self.threads)] if self.team else gpu_span(shape, tiles)
        for part in work:
            self.body(part, *arguments)

    def _lower(self, ndim: int, forms: Sequence[Form]) -> Callable[..., ir.Value]:
        def lower(target: Any, code: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            with emitting(code, target):
                words = read_words(signature.args[0], values[0])
                self._emit(ndim, forms, words, *(Value(end, np.int64) for end in values[1:]))
            return target.get_dummy_value()

        return lower

    def cpu_entry(self, ndim: int, forms: Sequence[Form]) -> Callable[..., None]:
        lower = self._lower(ndim, forms)
        run = intrinsic(lambda _, words, start, stop: (types.void(words, start, stop), lower))
        return lambda words, start, stop: run(words, start, stop)

    def gpu_entry(self, ndim: int, forms: Sequence[Form], helper: Any) -> Callable[..., None]:
        lower = self._lower(ndim, forms)
        run = intrinsic(lambda _, words: (types.void(words), lower))
        return lambda words: run(words)


def compiled(**options: Any) -> Callable[[Callable[..., None]], Kernel]:
    """Decorator form of `Kernel`."""
    return partial(Kernel, **options)
