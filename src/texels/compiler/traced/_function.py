"""`ItemFunction`: a user's function of one item, as the body of a kernel."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.compiler._arguments import ArgumentType, placeholder
from texels.compiler._emitter import dry_run, leave_kernel, register_bytes
from texels.compiler._flow import failures_handled_by, when
from texels.compiler._maths import any_of, from_half
from texels.compiler._memory import Array
from texels.compiler._span import LaneGroup, Span
from texels.compiler._value import BOOL, Value, cast, join_channels, where
from texels.compiler.traced._loops import active_lanes, map_state, only_in
from texels.compiler.traced._numbers import Scalar, scalars_of, traced
from texels.compiler.traced._objects import from_kernel
from texels.compiler.traced._tables import MOST_IN_REGISTERS, SharedArray

importlib.import_module(
    "texels.compiler.traced._array_functions"
)  # It fills the table of functions.

MOST_MESSAGES = 1024


class Parameter(NamedTuple):
    """An argument, with all that the function is compiled for. `shape` is what one item sees."""

    type: ArgumentType
    shape: tuple[int, ...] | None = None  # of an array
    is_mapped: bool = False
    is_half: bool = False
    is_weak: bool = False


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


class ItemFunction:
    """A function for arguments of some kinds. A first trace finds its results, and how it can fail.

    A kernel reports a failure in an array of one float64, which is 0 until then.
    """

    def __init__(self, function: Callable[..., Any], parameters: Sequence[Parameter]) -> None:
        self._function, self._parameters = function, parameters
        self.messages: list[str] = []
        self.results: list[Result] = []

        def note(result: Any) -> int:
            self.results.append(Result(result.shape, result.dtype))
            return len(self.results) - 1

        with dry_run(), failures_handled_by(lambda _, message: self._code_of(message)):
            zero = cast(0, np.int64)
            group = LaneGroup(zero, zero + 1, 1, (), zero)
            self.structure = map_state(
                note, self._call(group, [placeholder(p.type) for p in parameters])
            )
            """The results' tuples, with each one's position in `results`."""

    def _code_of(self, message: str) -> int:
        if message not in self.messages:
            self.messages.append(message)
        return self.messages.index(message)

    def failure(self, status: float) -> str:
        item, code = divmod(int(status) - 1, MOST_MESSAGES)
        return f"item {item}: {self.messages[code]}"

    def _call(self, group: LaneGroup, arguments: Sequence[Any]) -> Any:
        given = list(map(lambda p, a: _argument(group, p, a), self._parameters, arguments))
        with only_in(group.is_live() if group.lanes > 1 else cast(True, BOOL)):
            if (found := self._function(*given)) is None:
                raise TypeError("a vectorized function must return its results")
            return map_state(traced, found)

    def body(self, span: Span, arguments: Any, outputs: tuple[Array, ...], status: Array) -> None:
        def report(holds: Value, message: str) -> None:
            has_failed = active_lanes.get() & ~holds
            with when(any_of(has_failed), likely=False):
                code = group.index() * MOST_MESSAGES + self._code_of(message) + 1
                status.record_largest(0, where(has_failed, code.astype(np.float64), 0))
                leave_kernel()

        def store(result: Any) -> None:
            wanted, out = next(remaining, (None, None))
            if wanted != (result.shape, result.dtype) or (self.messages and status is None):
                raise TypeError(
                    "a vectorized function must do the same thing each time it is traced"
                )
            group.store(out, join_channels([s.value for s in scalars_of(result).flat]))  # type: ignore[arg-type]

        for group in span.groups(register_bytes() // 4):
            remaining = iter(zip(self.results, outputs, strict=True))
            with failures_handled_by(report):
                map_state(store, self._call(group, arguments))


def _argument(group: LaneGroup, parameter: Parameter, given: Any) -> Any:
    _, shape, is_mapped, is_half, is_weak = parameter
    if shape is None:
        return from_kernel(given, is_weak)
    size = math.prod(shape)
    if not (is_mapped and 0 < size <= MOST_IN_REGISTERS):
        start = group.index() * size if is_mapped else cast(0, np.int64)
        return SharedArray(given, is_half, start, shape).loaded_if_small()
    row = group.load(given, size)
    numbers = [Scalar(from_half(x) if is_half else x) for x in row.split()]
    return traced(scalars_of(numbers).reshape(shape))
