"""Branches and loops that run in the kernel. Python's own `if` and `for` run when it compiles."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from texels.compiler._emitter import Scope, builder, inside, on_gpu, target
from texels.compiler._maths import any_of
from texels.compiler._tree import flatten, map_leaves, unflatten
from texels.compiler._value import Number, Value, cast, common_type, match, where

T = TypeVar("T")
_failure_handler: ContextVar[Callable[[Value, str], object]] = ContextVar("failure_handler")


def _branch(condition: Value, likely: bool | None) -> tuple[ir.Block, ir.Block]:
    if not isinstance(condition, Value) or condition.dtype != np.bool_:
        raise TypeError("a branch needs a boolean Value. For a constant, use Python's own if.")
    if condition.size > 1:
        raise TypeError("a branch needs one condition, not one a lane: use any_of or all_of")
    yes, no = builder().append_basic_block(), builder().append_basic_block()
    jump = builder().cbranch(condition.code, yes, no)
    if likely is not None:
        jump.set_weights([1000, 1] if likely else [1, 1000])
    builder().position_at_end(yes)
    return yes, no


@contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    """Run the block only if the condition holds. No value made in it may be used after it."""
    caller = sys._getframe(2)
    before = dict(caller.f_locals)
    _, after = _branch(condition, likely)
    with inside(Scope("a when() block")):
        yield
    builder().branch(after)
    builder().position_at_end(after)
    _check_assignments(caller, before)


def _check_assignments(caller: FrameType, before: dict[str, Any]) -> None:
    """Refuse a plain number that a `when` block assigned to a variable which is read next.

    Such a number is no `Value`, so it does not know its scope.
    """
    for name, now in caller.f_locals.items():
        if isinstance(now, int | float | np.generic) and before.get(name, now) is not now:
            later = (i for i in dis.get_instructions(caller.f_code) if i.offset > caller.f_lasti)
            uses = (i for i in later if i.opcode in dis.haslocal + dis.hasfree)
            use = next((i for i in uses if name in np.ravel(i.argval)), None)
            if use is not None and use.opname.startswith("LOAD"):
                raise TypeError(
                    f"'{name}' is assigned inside a when() block and read after it, but Python "
                    "assigns it whether or not the condition holds. Use where() or either()."
                )


def either(
    condition: Value, then: Callable[[], T], otherwise: Callable[[], T], likely: bool | None = None
) -> T:
    """Give `then() if condition else otherwise()`, computing only one. Both give like trees."""
    code, scopes = builder(), (Scope("a side of either()"), Scope("a side of either()"))
    _, no = _branch(condition, likely)
    with inside(scopes[0]):
        first, structure = flatten(then())
    first_end = code.block
    code.position_at_end(no)
    with inside(scopes[1]):
        second, other_structure = flatten(otherwise())
    if structure != other_structure:
        raise TypeError("the two sides of either() give different kinds of result")
    second_end, after = code.block, code.append_basic_block()

    kinds = [(common_type(a, b), *_shape(a, b)) for a, b in zip(first, second, strict=True)]
    sides = []
    for scope, end, leaves in zip(scopes, (first_end, second_end), (first, second), strict=True):
        code.position_at_end(end)
        with inside(scope):
            pairs = zip(leaves, kinds, strict=True)
            sides.append([cast(x, dtype).spread(*shape).code for x, (dtype, *shape) in pairs])
        code.branch(after)
    code.position_at_end(after)
    merged = []
    for a, b, kind in zip(*sides, kinds, strict=True):
        merged.append(Value(phi := code.phi(a.type), *kind))
        phi.add_incoming(a, first_end)
        phi.add_incoming(b, second_end)
    result: T = unflatten(structure, iter(merged))
    return result


def _shape(*numbers: Any) -> tuple[int, int]:
    lanes = max(getattr(n, "lanes", 1) for n in numbers)
    return lanes, max(getattr(n, "channels", 1) for n in numbers)


def _phi_from(value: Value, source: ir.Block) -> Value:
    phi = builder().phi(value.code.type)
    phi.add_incoming(value.code, source)
    return value.like(phi)


def choose(mask: Value, a: T, b: T) -> T:
    """Apply `where` to each pair of leaves of two trees."""
    return map_leaves(lambda x, y: where(mask, x, y), a, b)


@contextmanager
def _loop_body(start: T, proceed: Callable[[T], Value]) -> Iterator[list[T]]:
    """Emit a loop. The block is given `[state]` and appends the next state; `[0]` is the last."""
    code = builder()
    initial = map_leaves(lambda leaf: match(leaf)[0], start)
    before, head = code.block, code.append_basic_block()
    code.branch(head)
    code.position_at_end(head)
    states = [map_leaves(lambda value: _phi_from(value, before), initial)]
    _, after = _branch(proceed(states[0]), None)

    def carry(old: Value, new: Number) -> Value:
        if old.dtype.kind != "f" and np.dtype(getattr(new, "dtype", type(new))).kind == "f":
            raise TypeError(f"a loop's state starts as {old.dtype} but becomes a float: cast it")
        fitted = cast(new, old.dtype).spread(old.lanes, old.channels)
        old.code.add_incoming(fitted.code, code.block)
        return old

    with inside(Scope("a loop")):
        yield states
        if flatten(states[0])[1] != flatten(states[1])[1]:
            raise TypeError("a loop's step must give a state of the kind that it was given")
        map_leaves(carry, *states)
    jump = code.branch(head)
    jump.set_metadata("llvm.loop", _no_unrolling())
    code.position_at_end(after)


def _no_unrolling() -> ir.MDValue:
    """Tell LLVM not to unroll or vectorise a loop, whose author has chosen its lanes."""
    module = builder().module
    hints = [
        module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")]),
        module.add_metadata(
            [ir.MetaDataString(module, "llvm.loop.vectorize.width"), ir.IntType(32)(1)]
        ),
    ]
    note = ir.MDValue(module, hints, name=str(len(module.metadata)))
    note.operands = (note, *hints)
    return note


def loop(proceed: Callable[[T], Value], step: Callable[[T], T], state: T) -> T:
    """Run `while proceed(state): state = step(state)`. The state keeps its types and lanes."""
    with _loop_body(state, proceed) as states:
        states.append(step(states[0]))
    return states[0]


def repeat(times: Number, step: Callable[[Value, T], T], state: T) -> T:
    """Run `for k in range(times): state = step(k, state)`."""
    start = cast(0, common_type(times)), state
    return loop(lambda s: s[0] < times, lambda s: (s[0] + 1, step(*s)), start)[1]


def count(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """Like `range` with a positive step, for a `for` that runs in the kernel and cannot `break`."""
    with _loop_body(cast(start, common_type(start, stop)), lambda k: k < stop) as states:
        yield states[0]
        states.append(states[0] + step)


@contextmanager
def failures_handled_by(handler: Callable[[Value, str], object]) -> Iterator[None]:
    """Give the arguments of each `require` in the block to a handler, on both devices."""
    token = _failure_handler.set(handler)
    try:
        yield
    finally:
        _failure_handler.reset(token)


def require(condition: Value, message: str) -> None:
    """Raise `ValueError` on the CPU unless the condition holds in every lane. A GPU goes on."""
    if (handler := _failure_handler.get(None)) is not None:
        handler(condition, message)
    elif not on_gpu():
        with builder().if_then(any_of(~condition.astype(np.bool_)).code, likely=False):
            target().emit_error(message)
