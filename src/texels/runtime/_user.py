"""`kernel`: a user's own Python function, run over items on either device."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, typeof_impl, unbox

from texels.compiler._emitter import emitting
from texels.compiler._memory import Array
from texels.compiler._span import gpu_index
from texels.compiler._tree import Branch
from texels.compiler._value import Value
from texels.compiler.numba_bridge._fingerprint import fingerprint
from texels.compiler.numba_bridge._types import TreeType, numba_type, rehearsal, to_numba
from texels.runtime import _cpu
from texels.runtime._arguments import (
    ArrayForm,
    Form,
    KernelArgument,
    Packed,
    blank,
    pack,
    pack_array,
    unpack,
)
from texels.runtime._arrays import Call, Native, copy_into, library_of, move, placement_of
from texels.runtime._devices import CPU
from texels.runtime._eager import eager
from texels.runtime._kernel import Kernel, read_launch, read_words


@functools.cache
def _type_of(form: Form) -> Any:
    if isinstance(form.outline, ArrayForm):
        return form.outline.numba_type()
    with rehearsal():
        return numba_type(blank(form))


@typeof_impl.register(KernelArgument)  # type: ignore[untyped-decorator]
def _typeof(argument: KernelArgument, _: Any) -> Any:
    return _type_of(argument._packed(CPU).form)


@unbox(TreeType)  # type: ignore[untyped-decorator]
def _unbox(kind: TreeType, argument: ir.Value, c: Any) -> Any:
    words = c.pyapi.call_method(argument, "_host_words")
    result = cgutils.alloca_once(c.builder, c.context.get_value_type(kind))
    failed = cgutils.is_null(c.builder, words)
    with c.builder.if_then(c.builder.not_(failed)), emitting(c.builder, c.context):
        address = c.builder.ptrtoint(c.pyapi.bytes_as_string(words), ir.IntType(64))
        block = Array(Value(address, np.uint64), (), np.dtype(np.int64))
        leaves = unpack(Branch(tuple, kind.dtypes), map(block.load, itertools.count()))
        c.builder.store(to_numba(kind, leaves), result)
        c.pyapi.decref(words)
    return NativeValue(c.builder.load(result), is_error=failed)


class _TypedKernel(Kernel):
    """A kernel whose body Numba types, so that it may use Python's own branches and loops."""

    def identity(self) -> str | None:
        return fingerprint(self.body)  # type: ignore[arg-type]

    def _reader(self, forms: Sequence[Form], on_gpu: bool) -> Any:
        """A function from the words to (this thread's item, the number of items, the arguments)."""
        kind = types.Tuple([types.int64, types.int64, types.Tuple([_type_of(f) for f in forms])])

        def lower(target: Any, code: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            with emitting(code, target):
                words = read_words(signature.args[0], values[0])
                (items,), (first_block,) = read_launch(words, 1)
                arguments = tuple(unpack(form.outline, words) for form in forms)
                return to_numba(
                    kind, (gpu_index("x", first_block) if on_gpu else 0, items, arguments)
                )

        return intrinsic(lambda _, words: (kind(words), lower))

    def cpu_entry(self, ndim: int, forms: Sequence[Form]) -> Callable[..., None]:
        body, read = _cpu.helper(self.body), self._reader(forms, on_gpu=False)

        def entry(words: bytes, start: int, stop: int) -> None:
            arguments = read(words)[2]
            for i in range(start, stop):
                body(i, *arguments)

        return entry

    def gpu_entry(self, ndim: int, forms: Sequence[Form], helper: Any) -> Callable[..., None]:
        body, read = helper(self.body), self._reader(forms, on_gpu=True)

        def entry(words: Any) -> None:
            i, items, arguments = read(words)
            if i < items:
                body(i, *arguments)

        return entry


class UserKernel:
    """What `kernel` returns. `k[n](*arguments, device=None)` runs it for `i` in `range(n)`."""

    def __init__(self, body: Callable[..., None]) -> None:
        if not isinstance(body, FunctionType):
            raise TypeError(f"kernel takes a plain Python function, not {type(body).__name__}")
        self._kernel = _TypedKernel(body, grain=1)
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
