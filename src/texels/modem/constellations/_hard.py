"""Kernels from labels and bytes to symbols, and back to the nearest label."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from texels.bits import cut_labels, join_labels
from texels.compiler import (
    Array,
    Span,
    Value,
    all_of,
    cast,
    clip,
    count,
    either,
    fma,
    isfinite,
    join_channels,
    join_lanes,
    maximum,
    minimum,
    on_gpu,
    repeat,
    when,
    where,
)
from texels.modem.constellations._lookup import Part, Tables
from texels.runtime import compiled

LANES = 8
WARP = 32
RUN = 16  # symbols that one item of `modulate` writes


def point(points: Array, label: Value) -> Value:
    return points.load(2 * label.astype(np.uint32), 2, multiple=2)


def upright(tables: Tables, x: Value, y: Value) -> tuple[Value, Value]:
    """A symbol's components along the table's own axes."""
    if tables.turn is None:
        return x, y
    cosine, sine = tables.turn
    return x * cosine - y * sine, x * sine + y * cosine


def closeness(part: Part, symbol: Sequence[Value], candidate: Value | int) -> Value:
    """|y|² - |y - x|², for the part's components of symbol y and candidate x."""
    width = len(part.components) + 1
    total = part.weights.load(candidate * width + (width - 1))
    for k, component in enumerate(part.components):
        total = fma(symbol[component], part.weights.load(candidate * width + k), total)
    return total  # type: ignore[no-any-return]


def _rank(axis: Part, symbol: Sequence[Value]) -> Value:
    """The nearest level's place, counted from the lowest."""
    x, ruler = symbol[axis.components[0]], axis.ruler
    if ruler is None:
        start = cast(0, np.int32).spread(x.lanes)
        return repeat(axis.edges.size, lambda k, n: n + (x > axis.edges[k]).astype(np.int32), start)
    last = (1 << len(axis.places)) - 1
    return clip(fma(x, ruler.scale, ruler.bias + 0.5), 0, last).astype(np.int32)


def _search(part: Part, symbol: Sequence[Value]) -> Value:
    def compare(k: Value, best: tuple[Value, Value]) -> tuple[Value, Value]:
        near = closeness(part, symbol, k)
        return maximum(near, best[0]), where(near > best[0], k.astype(np.int32), best[1])

    first = closeness(part, symbol, 0), cast(0, np.int32).spread(symbol[0].lanes)
    return repeat(part.weights.shape[0], compare, first)[1]


def nearest(tables: Tables, x: Value, y: Value) -> Value:
    """The label of the nearest point, as uint32."""
    symbol = upright(tables, x, y)
    if tables.labels is None:
        return _search(tables.parts[0], symbol).view(np.uint32)
    cell = cast(0, np.int32)
    for axis in tables.parts:
        cell = cell << len(axis.places) | _rank(axis, symbol)
    label: Value = tables.labels.load(cell.view(np.uint32))
    return label.view(np.uint32)


def _checked_nearest(tables: Tables, symbols: Value, spoilt: Array) -> Value:
    with when(~all_of(isfinite(symbols)), likely=False):
        spoilt[0] = 1
    return nearest(tables, *symbols.split())


@compiled(grain=1 << 16)
def look_up(span: Span, digits: Array, each: int, points: Array, out: Array) -> None:
    """A symbol for `each` digits: one label, or its bits."""
    for group in span.groups():
        row = group.load(digits, each).astype(np.uint32).split()
        label = reduce(operator.or_, (digit << k for k, digit in enumerate(reversed(row))))
        group.store(out, point(points, label))


@compiled(grain=1 << 12)
def modulate(span: Span, data: Array, bits: int, bit_order: str, points: Array, out: Array) -> None:
    """Each WARP items write WARP × RUN symbols. On the GPU they interleave, 16 bytes apiece."""
    together, apart = (2, 2 * WARP) if on_gpu() else (8, 8)

    def whole(item: Value) -> None:
        first = (item & -WARP) * RUN + (item & WARP - 1) * 2 if on_gpu() else item * RUN
        starts = [first + k * apart for k in range(RUN // together)]
        runs = [cut_labels(data, start, together, bits, bit_order, True) for start in starts]
        found = [[point(points, label) for label in run] for run in runs]
        for start, symbols in zip(starts, found, strict=True):
            for k in range(0, together, 2):
                out.store(2 * (start + k), join_channels(symbols[k : k + 2]), multiple=4)

    def at_the_end(item: Value) -> None:
        for k in count(item * RUN, minimum((item + 1) * RUN, out.shape[0])):
            (label,) = cut_labels(data, k, 1, bits, bit_order, False)
            out.store(2 * k, point(points, label), multiple=2)

    for group in span.groups():
        inside = ((group.first | WARP - 1) + 1) * (RUN * bits // 8) < data.size
        either(inside, partial(whole, group.first), partial(at_the_end, group.first), likely=True)


@compiled(grain=1 << 14)
def decide(
    span: Span, symbols: Array, tables: Tables, bits: int | None, out: Array, spoilt: Array
) -> None:
    """Each symbol's label, or its `bits`."""
    for group in span.groups(LANES):
        label = _checked_nearest(tables, group.load(symbols, 2), spoilt)
        if bits is not None:
            label = join_channels([label >> k & 1 for k in reversed(range(bits))])
        group.store(out, label.astype(out.dtype))


@compiled(grain=1 << 11)
def demodulate(
    span: Span, symbols: Array, tables: Tables, bits: int, bit_order: str, out: Array, spoilt: Array
) -> None:
    """An item is eight symbols, which fill `bits` bytes."""
    last = symbols.shape[0] - 1

    def packed(eight: Value, live: Value | None = None) -> list[Value]:
        found = _checked_nearest(tables, eight, spoilt)
        labels = [found.lane(k) for k in range(8)]
        if live is not None:
            labels = [where(k < live, label, 0) for k, label in enumerate(labels)]
        return join_labels(labels, bits, bit_order)

    def whole(item: Value) -> None:
        row = symbols.load(16 * item, 16, multiple=16)
        for k, byte in enumerate(packed(row.shuffle(range(16), 8))):
            out.store(item * bits + k, byte)

    def at_the_end(item: Value) -> None:
        eight = join_lanes([point_at(minimum(8 * item + k, last)) for k in range(8)])
        for k, byte in enumerate(packed(eight, last + 1 - 8 * item)):
            with when(item * bits + k < out.size):
                out.store(item * bits + k, byte)

    def point_at(index: Value) -> Value:
        return symbols.load(2 * index, 2, multiple=2)

    for group in span.groups():
        item = group.first
        either(8 * item + 7 <= last, partial(whole, item), partial(at_the_end, item), likely=True)
