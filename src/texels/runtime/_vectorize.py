"""`vectorize`: a user's function of one item, traced into vector lanes or GPU threads."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from texels.compiler.traced import ItemFunction, Parameter, is_tracing, map_state
from texels.runtime._arguments import KernelArgument, Packed, flat, pack
from texels.runtime._arrays import Native, placement_of, to_host
from texels.runtime._call import Call
from texels.runtime._devices import check_fits
from texels.runtime._eager import eager
from texels.runtime._kernel import Kernel
from texels.runtime._plans import planned

InAxes = int | Sequence[int | None] | None
_NUMBERS = int, float, complex, np.generic


class Vectorized:
    """What `vectorize` returns. Call it with the function's arguments, and optionally `device=`."""

    def __init__(self, function: Callable[..., Any], in_axes: InAxes) -> None:
        if not callable(function):
            raise TypeError(f"vectorize takes a function, not {type(function).__name__}")
        self._function, self._signature = function, inspect.signature(function)
        self._in_axes = tuple(in_axes) if isinstance(in_axes, list | tuple) else in_axes
        kinds = {p.kind for p in self._signature.parameters.values()}
        if kinds & {inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD}:
            raise TypeError("vectorize takes a function whose arguments can all be positional")
        if "device" in self._signature.parameters:
            raise TypeError("a vectorized function cannot have a parameter named device")
        self._kernels: dict[tuple[Parameter, ...], tuple[ItemFunction, Kernel]] = {}
        self._planned = eager(planned(self._run))
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *given: Any, device: str | None = None, **named: Any) -> Any:
        if is_tracing():  # One such function is calling another, on one item.
            return self._function(*given, **named)
        if named or len(given) != len(self._signature.parameters):
            bound = self._signature.bind(*given, **named)
            bound.apply_defaults()
            given = bound.args
        return self._planned(device, *given)

    def _axes(self, count: int) -> Sequence[int | None]:
        if not isinstance(self._in_axes, tuple):
            return [self._in_axes] * count
        if len(self._in_axes) != count:
            raise ValueError(f"in_axes has {len(self._in_axes)} entries for {count} arguments")
        return self._in_axes

    def _run(self, device: str | None, *given: Any) -> Any:
        placements = [
            a._placement if isinstance(a, KernelArgument) else placement_of(a) for a in given
        ]
        names = [*self._signature.parameters, *map(str, range(len(given)))]
        is_object = [isinstance(a, KernelArgument) for a in given]
        arrays_first = [
            p for _, p in sorted(zip(is_object, placements, strict=True), key=lambda x: x[0])
        ]
        with Call(*arrays_first, device=device) as call:
            lengths: dict[str, int] = {}
            each = zip(names, given, self._axes(len(given)), strict=False)
            parameters, packed = (
                zip(*(_prepared(call, *a, lengths) for a in each), strict=True)
                if given
                else ((), ())
            )
            items = _common_length(lengths)
            traced, kernel = self._kernels.get(parameters) or self._traced(parameters)
            if (
                size := items * sum(math.prod(s) * t.itemsize for s, t in traced.results)
            ) > 1 << 30:
                check_fits(size, call.device, "the result")
            outputs = [call.output((items, *shape), dtype) for shape, dtype in traced.results]
            # A plan does not know this array, so a function that can fail is checked at each call.
            status = call.xp.zeros(1) if traced.messages else None
            kernel.run(call.device, items, packed, tuple(map(flat, outputs)), status)
            if status is not None and (failure := to_host(status)[0]):
                raise ValueError(traced.failure(failure))
            return map_state(lambda k: call.result(outputs[k], may_round=True), traced.structure)

    def _traced(self, parameters: tuple[Parameter, ...]) -> tuple[ItemFunction, Kernel]:
        try:
            traced = ItemFunction(self._function, parameters)
        except IndexError as error:
            if "only integers" in str(error):  # NumPy's message for a traced index hides ours.
                raise TypeError(
                    "to index an array with a traced value, pass it as an argument with in_axes None"
                ) from error
            raise
        except AttributeError as error:
            if isinstance(error.obj, KernelArgument):
                kind = type(error.obj).__name__
                raise TypeError(f"pass the {kind} as an argument, not as a global") from error
            raise

        def body(*arguments: Any) -> None:  # The cache looks up a local function by its code.
            traced.body(*arguments)

        self._kernels[parameters] = traced, Kernel(body, grain=64, threads=128)
        return self._kernels[parameters]


def _prepared(
    call: Call, name: str, argument: Any, axis: int | None, lengths: dict[str, int]
) -> tuple[Parameter, Packed]:
    """Pack one argument, and note its length if it is mapped."""
    if isinstance(argument, tuple) and not all(isinstance(x, _NUMBERS) for x in argument):
        raise TypeError(f"argument '{name}' is a tuple, which may hold only numbers")
    if isinstance(argument, (*_NUMBERS, KernelArgument, tuple, str, type(None))):
        parts = argument if isinstance(argument, tuple) else (argument,)
        numbers = tuple(np.bool_(x) if isinstance(x, bool) else x for x in parts)
        packed = pack(numbers if isinstance(argument, tuple) else numbers[0], call.device)
        return Parameter(packed.type, is_weak=all(type(x) in (int, float) for x in parts)), packed
    view: Native = call.view(argument, f"argument '{name}'")
    if view.dtype.kind == "c":
        raise TypeError(f"argument '{name}' is complex: give its parts as two real numbers")
    is_mapped = axis is not None and view.ndim > 0
    if axis is not None and is_mapped:
        if not -view.ndim <= operator.index(axis) < view.ndim:
            raise ValueError(f"in_axes is {axis} for argument '{name}', of shape {view.shape}")
        view = view.transpose(axis, *(k for k in range(view.ndim) if k != axis % view.ndim))
        lengths[name] = len(view)
    packed, shape = flat(call.read(view)), view.shape[is_mapped:]
    return Parameter(packed.type, shape, is_mapped, view.dtype.char == "e"), packed


def _common_length(lengths: dict[str, int]) -> int:
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"'{name}' has {length}" for name, length in lengths.items())
        raise ValueError(
            f"the arrays have different numbers of items: {listed}. To give every item the whole of "
            "an array, set its entry in in_axes to None."
        )
    if not lengths:
        raise ValueError("a vectorized function needs an array with a row for each item")
    return next(iter(lengths.values()))


@overload
def vectorize(function: Callable[..., Any], in_axes: InAxes = 0) -> Vectorized: ...
@overload
def vectorize(*, in_axes: InAxes) -> Callable[[Callable[..., Any]], Vectorized]: ...
def vectorize(function: Callable[..., Any] | None = None, in_axes: InAxes = 0) -> Any:
    """Compile a function of one item to run over arrays, in the CPU's vector lanes or on a GPU.

    The function takes numbers, vectors, textures and layouts, and returns numbers, vectors or a
    tuple of them. It is written with operators, NumPy's functions, `fori_loop` and `while_loop`.

    Args:
        in_axes: The axis of each array that runs over the items, or `None` to give every item the
            whole array; one for all the arguments, or one for each.

    >>> import numpy as np, texels as tx
    >>> @tx.vectorize
    ... def streamline(p, wind, h):
    ...     return tx.fori_loop(0, 100, lambda k, p: p + h * wind.at(p + h / 2 * wind.at(p)), p)
    >>> wind = tx.Texture(np.full((8, 8, 2), [1.0, 0.5]), ndim=2)
    >>> streamline(np.array([[0.0, 0.0], [1.0, 2.0]]), wind, 0.05)
    array([[5. , 2.5],
           [6. , 4.5]])
    """
    if function is None:
        return functools.partial(Vectorized, in_axes=in_axes)
    return Vectorized(function, in_axes)
