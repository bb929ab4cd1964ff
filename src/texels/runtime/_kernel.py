"""`Kernel`: one body, compiled on first use for each device and each form of its arguments."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from texels.compiler._emitter import builder, context, emitting, target_gpu
from texels.compiler._memory import Array
from texels.compiler._span import cpu_spans, cpu_teams, gpu_span, gpu_team
from texels.compiler._value import Value
from texels.compiler.numba_bridge._types import rehearsal
from texels.runtime import _cache, _cpu, _cuda, _nvvm
from texels.runtime._arguments import Form, Packed, blank, pack, unpack
from texels.runtime._devices import CPU, ordinal
from texels.runtime._eager import eager
from texels.runtime._pool import run_chunks
from texels.runtime._timing import phase, running

MOST_BLOCKS = 2**31 - 1, 65535, 65535
BLOCK_SIDES = 16, 4  # of 16 to 128 by 2 to 16, the quickest for advection on an H100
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
    """The launch's shape, and its first GPU block along each axis."""
    return tuple(itertools.islice(words, ndim)), tuple(itertools.islice(words, ndim))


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
        forms, parts, _ = zip(*packed, strict=True)
        key, words = (device, len(shape), forms), b"".join(parts)
        launches = _launches(shape, self.threads, self.team)
        code = self._compiled.get(key)
        if code is None:
            with phase("compile"):
                code = self._compiled[key] = self._compile(device, len(shape), packed)
        if device == CPU:
            with phase("compute"):
                run_chunks(partial(code, launches[0].words + words), items, self.grain, self.serial)
        elif running.get():
            with phase("compute", _cuda.wait):
                _launch(code, launches, words)
        else:
            _launch(code, launches, words)

    def identity(self) -> str | None:
        """What, beside the package's source, fixes the body's code. `None` is never stored."""
        name = f"{self.body.__module__}.{self.body.__qualname__}"
        return name if name.startswith("texels.") and "<" not in name else None

    @eager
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
        resident = self.resident
        if callable(resident):
            with rehearsal():
                resident = resident(*(blank(p.form) for p in packed))
        target_gpu(capability)
        bounds = (self.threads, resident) if resident else None
        return _nvvm.to_ptx(make_entry, words, capability, bounds)

    def _emit(self, ndim: int, forms: Sequence[Form], words: Iterator[Value], *ends: Value) -> None:
        shape, first_blocks = read_launch(words, ndim)
        arguments = [unpack(form.outline, words) for form in forms]
        work: Any
        if ends:
            work = cpu_teams(*ends) if self.team else cpu_spans(shape, *ends)
        else:
            work = [gpu_team(self.threads)] if self.team else gpu_span(shape, first_blocks)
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
