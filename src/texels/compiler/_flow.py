"""Branches and loops that run in the kernel. Python's own `if` and `for` run when it compiles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from texels.compiler._emitter import builder, context, on_gpu
from texels.compiler._tree import flatten, map_leaves, unflatten
from texels.compiler._value import Number, Value, cast, common_type, match, where

T = TypeVar("T")


def _branch(condition: Value, likely: bool | None) -> tuple[ir.Block, ir.Block]:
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
    _, after = _branch(condition, likely)
    yield
    builder().branch(after)
    builder().position_at_end(after)


def either(
    condition: Value, then: Callable[[], T], otherwise: Callable[[], T], likely: bool | None = None
) -> T:
    """`then() if condition else otherwise()`, computing only one. Both give like trees."""
    code = builder()
    _, no = _branch(condition, likely)
    first, outline = flatten(then())
    first_end = code.block
    code.position_at_end(no)
    second, other_outline = flatten(otherwise())
    if outline != other_outline:
        raise TypeError("the two sides of either() give different kinds of result")
    second_end, after = code.block, code.append_basic_block()

    kinds = [(common_type(a, b), *_shape(a, b)) for a, b in zip(first, second, strict=True)]
    sides = []
    for end, leaves in (first_end, first), (second_end, second):
        code.position_at_end(end)
        pairs = zip(leaves, kinds, strict=True)
        sides.append([cast(leaf, dtype).spread(*shape) for leaf, (dtype, *shape) in pairs])
        code.branch(after)
    code.position_at_end(after)
    merged = [_arriving(a, first_end) for a in sides[0]]
    for value, b in zip(merged, sides[1], strict=True):
        value.code.add_incoming(b.code, second_end)
    result: T = unflatten(outline, iter(merged))
    return result


def _shape(*numbers: Any) -> tuple[int, int]:
    lanes = max(getattr(n, "lanes", 1) for n in numbers)
    return lanes, max(getattr(n, "channels", 1) for n in numbers)


def _arriving(value: Value, source: ir.Block) -> Value:
    phi = builder().phi(value.code.type)
    phi.add_incoming(value.code, source)
    return value.like(phi)


def choose(mask: Value, a: T, b: T) -> T:
    """`where`, for whole trees."""
    return map_leaves(lambda x, y: where(mask, x, y), a, b)


@contextmanager
def _cycle(start: T, proceed: Callable[[T], Value]) -> Iterator[list[T]]:
    """A loop. The block is given `[state]` and appends the next; `[0]` is the last one after it."""
    code = builder()
    initial = map_leaves(lambda leaf: match(leaf)[0], start)
    before, head = code.block, code.append_basic_block()
    code.branch(head)
    code.position_at_end(head)
    states = [map_leaves(lambda value: _arriving(value, before), initial)]
    _, after = _branch(proceed(states[0]), None)
    yield states

    def carry(old: Value, new: Number) -> Value:
        fitted = cast(new, old.dtype).spread(old.lanes, old.channels)
        old.code.add_incoming(fitted.code, code.block)
        return old

    map_leaves(carry, *states)
    jump = code.branch(head)
    jump.set_metadata("llvm.loop", _as_written())
    code.position_at_end(after)


def _as_written() -> ir.MDValue:
    """A note that a loop is not to be unrolled or vectorised: its author has chosen its lanes."""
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
    """`while proceed(state): state = step(state)`. The state keeps its first types and lanes."""
    with _cycle(state, proceed) as states:
        states.append(step(states[0]))
    return states[0]


def repeat(times: Number, step: Callable[[Value, T], T], state: T) -> T:
    """`for k in range(times): state = step(k, state)`."""
    start = cast(0, common_type(times)), state
    return loop(lambda s: s[0] < times, lambda s: (s[0] + 1, step(*s)), start)[1]


def count(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """`range` with a positive step, for a `for` that runs in the kernel. It cannot `break`."""
    with _cycle(cast(start, common_type(start, stop)), lambda k: k < stop) as states:
        yield states[0]
        states.append(states[0] + step)


def require(condition: Value, message: str) -> None:
    """Raise `ValueError` on the CPU unless the condition holds. A GPU cannot raise, and goes on."""
    if not on_gpu():
        with builder().if_then((~condition.astype(np.bool_)).code, likely=False):
            context().call_conv.return_user_exc(builder(), ValueError, (message,))
