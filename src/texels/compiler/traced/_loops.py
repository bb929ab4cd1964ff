"""`while_loop` and `fori_loop`, which each item leaves on its own.

The lanes run the body together until the last has finished. A lane that has finished keeps its
state, and whatever it computes after that is thrown away, its errors included.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from texels.compiler._emitter import dry_run
from texels.compiler._flow import loop
from texels.compiler._maths import any_of
from texels.compiler._value import BOOL, Value, cast, where
from texels.compiler.traced._numbers import (
    Scalar,
    common_type_of,
    constants_met,
    each,
    scalars_of,
    traced,
)

T = TypeVar("T")

active_lanes: ContextVar[Value] = ContextVar("active_lanes")
"""The lanes whose results count. It is set only while a function is traced."""


def is_tracing() -> bool:
    return active_lanes.get(None) is not None


@contextmanager
def only_in(lanes: Value) -> Iterator[None]:
    token = active_lanes.set(lanes)
    try:
        yield
    finally:
        active_lanes.reset(token)


def map_state(function: Callable[[Any], Any], state: Any) -> Any:
    """Apply a function to each number or vector in nested tuples and dictionaries."""
    if isinstance(state, dict):
        return {key: map_state(function, state[key]) for key in sorted(state)}
    if isinstance(state, tuple):
        parts = [map_state(function, part) for part in state]
        return type(state)(*parts) if hasattr(state, "_fields") else tuple(parts)
    return function(state)


def _flattened(state: Any) -> tuple[list[Scalar], Any]:
    """Give a state's numbers in order, and its shapes as lists in the state's own structure."""
    scalars: list[Scalar] = []

    def shape_of(part: Any) -> list[int]:
        scalars.extend(scalars_of(part := traced(part)).flat)
        return list(part.shape)

    return scalars, map_state(shape_of, state)


def _the_same_each_time(body: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap a loop's body, to refuse it if its constants change between two traces of one state."""
    earlier: dict[str, list[str]] = {}

    def checked(state: Any) -> Any:
        outer, met = constants_met.get([]), list[str]()
        token = constants_met.set(met)
        try:
            result = body(state)
        finally:
            constants_met.reset(token)
        outer.extend(met)
        types = str([(s.dtype, s.is_weak, s.value.lanes) for s in _flattened(state)[0]])
        if earlier.setdefault(types, met) != met:
            raise TypeError(
                "a loop's body is traced, not run for each step, so it cannot draw random numbers or "
                "change Python's variables. Keep what changes in the state, and pass random numbers "
                "in as an argument."
            )
        return result

    return checked


def _run_body(body: Callable[[Any], Any], state: Any, shapes: Any) -> list[Scalar]:
    scalars, new_shapes = _flattened(body(state))
    if new_shapes != shapes:
        raise TypeError(
            f"a loop's body must return a state like the one that it is given: the shapes were "
            f"{shapes}, and became {new_shapes}"
        )
    return scalars


def _rebuilt(shapes: Any, scalars: list[Scalar]) -> Any:
    remaining = iter(scalars)
    return map_state(lambda s: traced(each(lambda _: next(remaining), np.empty(s))), shapes)


def _condition(cond_fun: Callable[[Any], Any], state: Any) -> Value:
    found = traced(cond_fun(state))
    if not isinstance(found, Scalar) or found.dtype != BOOL:
        raise TypeError(f"a loop's condition must give one boolean, not {found!r}")
    return found.value


def _fitted(start: Scalar, like: Scalar, lanes: int) -> Scalar:
    """Give a number in a type, and with lanes, that can hold another too."""
    dtype, is_weak = common_type_of(start, like)
    return Scalar(start.promoted(dtype).spread(max(start.value.lanes, lanes)), is_weak)


def _settled(
    cond_fun: Callable[[Any], Any], body: Callable[[Any], Any], start: list[Scalar], shapes: Any
) -> tuple[list[Scalar], int]:
    """Widen the state until a step no longer changes its types, and give the condition's lanes."""

    def kinds(scalars: list[Scalar]) -> list[Any]:
        return [(s.dtype, s.is_weak, s.value.lanes) for s in scalars]

    state = [_fitted(s, s, 1) for s in start]
    while True:
        with dry_run():
            lanes = _condition(cond_fun, _rebuilt(shapes, state)).lanes
            after = kinds(_run_body(body, _rebuilt(shapes, state), shapes))
        likes = [
            _fitted(old, Scalar(cast(0, dtype), is_weak), max(lanes, own))
            for old, (dtype, is_weak, own) in zip(state, after, strict=True)
        ]
        if kinds(likes) == kinds(state):
            return state, lanes
        state = [_fitted(s, like, like.value.lanes) for s, like in zip(start, likes, strict=True)]


def while_loop(cond_fun: Callable[[T], Any], body_fun: Callable[[T], T], init_val: T) -> T:
    """Run `while cond_fun(state): state = body_fun(state)` from `init_val`, and give the last state.

    In a `vectorize` function each item leaves the loop on its own. Elsewhere it is a Python loop.
    The state is a number, a vector, or a tuple or dictionary of those.

    >>> import numpy as np, texels as tx
    >>> @tx.vectorize
    ... def halvings(x):
    ...     return tx.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))[1]
    >>> halvings(np.array([1.0, 8.0, 1000.0]))
    array([ 0,  3, 10])
    """
    if not is_tracing():
        while cond_fun(init_val):
            init_val = body_fun(init_val)
        return init_val
    (scalars, shapes), body_fun = _flattened(init_val), _the_same_each_time(body_fun)
    (start, lanes), outer = _settled(cond_fun, body_fun, scalars, shapes), active_lanes.get()
    running = outer

    def state_of(values: tuple[Value, ...]) -> Any:
        return _rebuilt(shapes, [Scalar(v, s.is_weak) for v, s in zip(values, start, strict=True)])

    def proceed(values: tuple[Value, ...]) -> Value:
        nonlocal running
        condition = _condition(cond_fun, state_of(values))
        running = outer & condition if lanes > 1 else outer
        return any_of(running) if lanes > 1 else condition

    def step(values: tuple[Value, ...]) -> tuple[Value, ...]:
        with only_in(running):
            pairs = zip(_run_body(body_fun, state_of(values), shapes), values, strict=True)
            stepped = [(new.promoted(old.dtype), old) for new, old in pairs]
        return tuple(where(running, new, old) if lanes > 1 else new for new, old in stepped)

    return state_of(loop(proceed, step, tuple(s.value for s in start)))  # type: ignore[no-any-return]


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, T], T], init_val: T) -> T:
    """Run `for k in range(lower, upper): state = body_fun(k, state)`, and give the last state.

    In a `vectorize` function the bounds may differ from item to item.

    >>> import numpy as np, texels as tx
    >>> @tx.vectorize
    ... def factorial(n):
    ...     return tx.fori_loop(1, n + 1, lambda k, product: k * product, 1)
    >>> factorial(np.array([0, 3, 5]))
    array([  1,   6, 120])
    """
    for bound in lower, upper:
        if np.ndim(bound) or np.dtype(getattr(bound, "dtype", type(bound))).kind not in "iu":
            raise TypeError(f"the bounds of fori_loop must be integers, not {bound!r}")

    def step(state: tuple[Any, T]) -> tuple[Any, T]:
        return state[0] + 1, body_fun(*state)

    # A narrow counter would wrap round before it reached a wider bound.
    first = lower.astype(np.int64) if getattr(lower, "dtype", np.int64) != np.int64 else lower
    return while_loop(lambda state: state[0] < upper, step, (first, init_val))[1]
