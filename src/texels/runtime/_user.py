"""`kernel`: a user's own Python function, run over items on either device."""

from __future__ import annotations

import functools
import inspect
import operator
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from texels.compiler import CpuEntry, CudaBackend, Program
from texels.runtime import _cache, _cuda
from texels.runtime._arguments import KernelArgument, Packed, pack, pack_array
from texels.runtime._arrays import Call, Native, copy_into, library_of, move, placement_of
from texels.runtime._eager import eager
from texels.runtime._kernel import Kernel, source_key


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
        self._signature = inspect.signature(body)
        functools.update_wrapper(self, body)

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"give the number of items first: {self._kernel.body.__name__}[n](...)")

    def __getitem__(self, items: int) -> Callable[..., None]:
        if operator.index(items) < 0:
            raise ValueError(f"the number of items cannot be negative: {items}")
        return functools.partial(self._launch, int(items))

    @eager
    def _launch(self, items: int, *given: Any, device: str | None = None, **named: Any) -> None:
        bound = self._signature.bind(0, *given, **named)
        bound.apply_defaults()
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


def _pack(call: Call, name: str, argument: Any, copies: dict[int, tuple[Native, Native]]) -> Packed:
    """Pack one argument. An array that had to be copied, and may be written, goes in `copies`."""
    if isinstance(argument, KernelArgument):
        return argument._packed(call.device)
    if isinstance(argument, bool):
        return pack(np.bool_(argument))
    if isinstance(argument, int | float | complex | np.number | np.bool_):
        return pack(argument)
    if isinstance(argument, tuple) and all(np.isscalar(part) for part in argument):
        return pack(tuple(_pack(call, name, part, copies) for part in argument))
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
