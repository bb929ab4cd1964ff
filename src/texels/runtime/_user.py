"""`kernel`: a user's own Python function, run over items on either device."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import CpuEntry, CudaBackend, Program
from texels.runtime import _cache, _cuda
from texels.runtime._arguments import KernelArgument, Packed, pack, pack_array
from texels.runtime._arrays import Native, copy_into, library_of, move, placement_of
from texels.runtime._call import Call
from texels.runtime._devices import resolve
from texels.runtime._eager import eager
from texels.runtime._kernel import Kernel, source_key
from texels.runtime._launches import Launcher, Recording, recorder, recording
from texels.runtime._plans import MOST_PLANS, signers
from texels.runtime._timing import running

_NUMBERS = int, float, complex, np.number, np.bool_, tuple


class _NumbaKernel(Kernel):
    """A kernel whose body Numba types, so that it may use Python's own branches and loops."""

    def _compile_for_cpu(self, program: Program) -> CpuEntry:
        from texels.compiler import numba_bridge

        snapshot = numba_bridge.Snapshot(self.body, check_bounds=True)
        key = snapshot.digest and source_key(program, snapshot.digest, numba_bridge.describe_cpu())
        entry = _cache.fetch(key, numba_bridge.load_for_cpu)
        if entry is None:
            entry, code = numba_bridge.build_for_cpu(program, snapshot, key or os.urandom(16).hex())
            if code is not None:
                _cache.store(key, code)
        return entry

    def _compile_for_gpu(self, program: Program, backend: CudaBackend) -> Any:
        from texels.compiler import numba_bridge

        snapshot = numba_bridge.Snapshot(self.body, check_bounds=False)
        compiler = f"{backend.describe()} {numba_bridge.describe_cuda()}"
        key = snapshot.digest and source_key(program, snapshot.digest, compiler)
        function = _cache.fetch(key, _cuda.load_function)
        if function is None:
            cubin = backend.to_cubin(numba_bridge.to_ptx(program, snapshot, backend.capability))
            function = _cuda.load_function(cubin)
            _cache.store(key, cubin)
        return function

    def _to_ptx(self, program: Program, backend: CudaBackend) -> str:
        from texels.compiler import numba_bridge

        snapshot = numba_bridge.Snapshot(self.body, check_bounds=False)
        return numba_bridge.to_ptx(program, snapshot, backend.capability)


class UserKernel:
    """What `kernel` returns. `k[n](*arguments, device=None)` runs it for `i` in `range(n)`."""

    def __init__(self, body: Callable[..., None]) -> None:
        if not isinstance(body, FunctionType):
            raise TypeError(f"kernel takes a plain Python function, not {type(body).__name__}")
        self._kernel = _NumbaKernel(body, grain=1)
        self._parameters = inspect.signature(body)
        self._plans: dict[Any, _Plan | None] = {}
        functools.update_wrapper(self, body)

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"give the number of items first: {self._kernel.body.__name__}[n](...)")

    def __getitem__(self, items: int) -> Callable[..., None]:
        if operator.index(items) < 0:
            raise ValueError(f"the number of items cannot be negative: {items}")
        return functools.partial(self._launch, int(items))

    @eager
    def _launch(self, items: int, *given: Any, device: str | None = None, **named: Any) -> None:
        if named:
            given = self._bind(given, named).args[1:]
        signatures: list[Any] = [
            _number(a) if isinstance(a, _NUMBERS) else signers[type(a)](a) for a in given
        ]
        if None in signatures or recorder.recording is not None or running.get():
            self._check_and_launch(items, given, device)
            return
        key = items, device and resolve(device), *[signature[0] for signature in signatures]
        if (plan := self._plans.get(key)) is not None:
            plan.run(signatures)
            return
        with recording() as record:
            self._check_and_launch(items, given, device)
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        self._plans[key] = _plan(record, signatures)

    def _bind(self, given: tuple[Any, ...], named: dict[str, Any]) -> inspect.BoundArguments:
        bound = self._parameters.bind(0, *given, **named)
        bound.apply_defaults()
        return bound

    def _check_and_launch(self, items: int, given: tuple[Any, ...], device: str | None) -> None:
        bound = self._bind(given, {})
        names, arguments = list(bound.arguments)[1:], bound.args[1:]
        placements = [
            a._placement if isinstance(a, KernelArgument) else placement_of(a) for a in arguments
        ]
        with Call(*placements, device=device) as call:
            copies: dict[int, tuple[Native, Native]] = {}
            pairs = zip(names, arguments, strict=True)
            self._kernel.run(call.device, items, *(_pack(call, *pair, copies) for pair in pairs))
            for original, copy in copies.values():
                copy_into(original, copy)


class _Plan(NamedTuple):
    """A launch in which only the numbers and the arrays' addresses change."""

    enter: Callable[[], ExitStack | None] | None
    launcher: Launcher
    tails: list[bytes]  # the words of each argument that was given, after the first
    defaults: bytes

    def run(self, signatures: list[Any]) -> None:
        parts = [
            first if type(first) is bytes else tail and first.to_bytes(8, sys.byteorder) + tail
            for (_, first, _), tail in zip(signatures, self.tails, strict=True)
        ]
        contexts = self.enter and self.enter()
        try:
            self.launcher(b"".join(parts) + self.defaults)
        finally:
            if contexts:
                contexts.close()


def _plan(record: Recording, signatures: list[Any]) -> _Plan | None:
    """Make a plan of a launch, if it used all of its arrays in place."""
    launch = record.launches[-1]
    given, defaults = launch.owners[: len(signatures)], launch.owners[len(signatures) :]
    for packed, (_, first, _) in zip(given, signatures, strict=True):
        if type(first) is int and packed.words[:8] not in (b"", first.to_bytes(8, sys.byteorder)):
            return None
    if not record.is_complete or any(any(packed.type.is_address) for packed in defaults):
        return None
    if any(len(packed.words) == 8 and packed.type.is_address[0] for packed in given):
        return None  # An array with no axes has no words after its address.
    tails, rest = [packed.words[8:] for packed in given], b"".join(p.words for p in defaults)
    return _Plan(record.calls[0].entry(), launch.launcher, tails, rest)


def _packed_number(argument: Any) -> Packed | None:
    """Pack a number or a tuple of numbers."""
    if isinstance(argument, bool):
        return pack(np.bool_(argument))
    if isinstance(argument, int | float | complex | np.number | np.bool_):
        return pack(argument)
    if isinstance(argument, tuple) and None not in (parts := [_packed_number(x) for x in argument]):
        return pack(tuple(parts)) if not any(isinstance(x, tuple) for x in argument) else None
    return None


def _number(argument: Any) -> tuple[Any, bytes, int] | None:
    """Give a number's type and words, where an array's signature has its kind and address."""
    packed = _packed_number(argument)
    return packed and (packed.type, packed.words, 0)


def _pack(call: Call, name: str, argument: Any, copies: dict[int, tuple[Native, Native]]) -> Packed:
    """Pack one argument. An array that had to be copied, and may be written, goes in `copies`."""
    if isinstance(argument, KernelArgument):
        return argument._packed(call.device)
    if (number := _packed_number(argument)) is not None:
        return number
    placement, view = placement_of(argument), call.view(argument, f"argument '{name}'")
    writable = placement is not None and library_of(argument).mutable
    writable = writable and getattr(view.flags, "writeable", True)
    if placement is not None and placement.device == call.device and view.dtype.isnative:
        return pack_array(view, writable)
    if id(argument) in copies:
        return pack_array(copies[id(argument)][1])
    copy = move(view, call.device)
    if writable:
        copies[id(argument)] = view, copy
    return pack_array(copy, writable)


def kernel(body: Callable[..., None]) -> UserKernel:
    """Compile `body(i, *arguments)` for the CPU and the GPU.

    The body is Python as Numba takes it. Its arguments are numbers, arrays, textures and layouts.
    It runs where its arrays are, for every `i` at once and in no order, and writes its results
    into arrays.

    >>> import numpy as np, texels as tx
    >>> @tx.kernel
    ... def lookup(i, t, points, out):
    ...     out[i] = t.at(points[i])
    >>> points, out = np.array([[0.5], [1.25]]), np.empty(2)
    >>> lookup[len(points)](tx.Texture([10.0, 20.0, 30.0]), points, out)
    >>> out
    array([15. , 22.5])
    """
    return UserKernel(body)
