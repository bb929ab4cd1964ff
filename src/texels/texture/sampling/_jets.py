"""Separable filtering, its derivatives and its adjoint, for any number of axes.

A derivative is named by its order along each axis: in 2D, (0, 0) is the value and (1, 1) the mixed
second derivative. A jet holds every derivative up to some total order.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, Protocol, TypeVar

from texels.compiler import Value, cast, choose, count, scratch

T = TypeVar("T")
Orders = tuple[int, ...]
Jet = dict[Orders, Value]
Taps = Callable[[int, Any], Sequence[Any]]
"""`taps(axis, start)` gives where each tap along an axis starts, or `None` for the fill."""

# The taps of the inner axes are written out, up to this many. The outer axes become loops, so that
# the time to compile grows with the number of axes and not with the number of taps.
MOST_UNROLLED = 64


class Weighting(Protocol):
    def apply(self, texels: Sequence[Value], order: int) -> Value: ...


@cache
def orders_up_to(ndim: int, order: int) -> tuple[Orders, ...]:
    """Name every derivative up to a total order, the lowest first."""
    return tuple(dict.fromkeys(o for k in range(order + 1) for o in tensor_entries(ndim, k)))


@cache
def tensor_entries(ndim: int, order: int) -> tuple[Orders, ...]:
    """Name each entry of the value, the gradient, the Hessian or a higher tensor, in C order."""
    indices = itertools.product(range(ndim), repeat=order)
    return tuple(tuple(map(axes.count, range(ndim))) for axes in indices)


def splits(orders: Orders) -> Iterator[tuple[int, Orders, Orders]]:
    """Give the terms of Leibniz's rule for a product: a binomial and each factor's derivative."""
    for first in itertools.product(*(range(k + 1) for k in orders)):
        rest = tuple(k - j for k, j in zip(orders, first, strict=True))
        yield math.prod(map(math.comb, orders, first)), first, rest


def value_of(jet: Jet) -> Value:
    return jet[(0,) * len(next(iter(jet)))]


def looped_axes(taps: Sequence[int]) -> int:
    """Count the outer axes that are loops. With more than three axes, fewer taps are written out."""
    most = MOST_UNROLLED if len(taps) <= 3 else MOST_UNROLLED // 4
    return next(k for k in range(len(taps) + 1) if math.prod(taps[k:]) <= most)


def contract(
    weightings: Sequence[Weighting],
    taps: Taps,
    read: Callable[[Any], Value],
    start: Any,
    order: int,
    looped: int,
    axis: int = 0,
) -> Jet:
    """Filter along `axis` and those after it, and give the jet up to `order`."""
    if axis == len(weightings):
        return {(): read(start)}
    if start is None:
        fill = read(None)
        zero = cast(0, fill.dtype).spread(fill.lanes, fill.channels)
        return {o: zero if any(o) else fill for o in orders_up_to(len(weightings) - axis, order)}

    def inner(tap: Any) -> Jet:
        return contract(weightings, taps, read, tap, order, looped, axis + 1)

    starts = taps(axis, start)
    stored = [tap for tap in starts if tap is not None]
    jets = _in_a_loop(inner, stored) if axis < looped else list(map(inner, stored))
    jets += map(inner, starts[len(stored) :])
    return {
        (k, *rest): weightings[axis].apply([jet[rest] for jet in jets], k)
        for rest in jets[0]
        for k in range(order - sum(rest) + 1)
    }


def distribute(
    weights: Sequence[Sequence[Sequence[Value]]],
    taps: Taps,
    write: Callable[[Any, Jet], None],
    start: Any,
    amounts: Jet,
    multiply: Callable[[Value, Value], Value],
    looped: int,
    axis: int = 0,
) -> None:
    """Apply the adjoint of `contract`, with weights indexed [axis][order][tap].

    `write` is given each tap of the axes that have weights, and its amounts on the axes left.
    """
    if axis == len(weights):
        write(start, amounts)
        return
    by_tap = list(zip(taps(axis, start), *weights[axis], strict=False))
    stored = [tap for tap in by_tap if tap[0] is not None]
    for tap, *factors in _each(stored) if axis < looped else stored:
        inner = weighted(factors, amounts, multiply)
        distribute(weights, taps, write, tap, inner, multiply, looped, axis + 1)


def weighted(
    factors: Sequence[Value], amounts: Jet, multiply: Callable[[Value, Value], Value]
) -> Jet:
    """Give one tap's share of the amounts. `factors` is its weight for each order on the first axis."""
    shares: Jet = {}
    for orders, amount in amounts.items():
        share, rest = multiply(factors[orders[0]], amount), orders[1:]
        shares[rest] = shares[rest] + share if rest in shares else share
    return shares


def _pick(trees: Sequence[T], index: Value) -> T:
    return reduce(lambda a, k: choose(index == k, trees[k], a), range(1, len(trees)), trees[0])


def _each(trees: Sequence[T]) -> Iterator[T]:
    for index in count(0, len(trees)):
        yield _pick(trees, index)


def _in_a_loop(function: Callable[[Any], Jet], starts: Sequence[Any]) -> list[Jet]:
    """Give `map(function, starts)`, from one copy of the function's code."""
    for index in count(0, len(starts)):
        jet = function(_pick(starts, index))
        buffers = {orders: scratch(v.dtype, len(starts) * v.size) for orders, v in jet.items()}
        for orders, value in jet.items():
            buffers[orders].store(index * value.size, value)
    return [
        {o: buffers[o].load_lanes(k * v.size, v.lanes, v.channels) for o, v in jet.items()}
        for k in range(len(starts))
    ]
