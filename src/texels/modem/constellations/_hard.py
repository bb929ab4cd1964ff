"""Kernels that map labels and bytes to symbols, and decide on the nearest label."""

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
from texels.modem.constellations._lookup import LookupTables, Subconstellation
from texels.runtime import compiled

LANES = 8
WARP = 32
SYMBOLS_PER_ITEM = 16  # in `modulate`


def load_point(points: Array, label: Value) -> Value:
    """Load a label's point as two channels, I and Q."""
    return points.load(2 * label.astype(np.uint32), 2, multiple=2)


def derotate(tables: LookupTables, x: Value, y: Value) -> tuple[Value, Value]:
    """Return a symbol's components along the constellation's own axes."""
    if tables.rotation is None:
        return x, y
    cosine, sine = tables.rotation
    return x * cosine - y * sine, x * sine + y * cosine


def metric(
    subconstellation: Subconstellation, symbol: Sequence[Value], candidate: Value | int
) -> Value:
    """Return |y|² - |y - x|² for symbol y and candidate x, which is largest for the nearest."""
    width = len(subconstellation.components) + 1
    total = subconstellation.weights.load(candidate * width + (width - 1))
    for k, component in enumerate(subconstellation.components):
        total = fma(symbol[component], subconstellation.weights.load(candidate * width + k), total)
    return total  # type: ignore[no-any-return]


def _rank(axis: Subconstellation, symbol: Sequence[Value]) -> Value:
    """Return the rank of the axis's nearest level, counting from the lowest."""
    x, uniform_levels = symbol[axis.components[0]], axis.uniform_levels
    if uniform_levels is None:
        start = cast(0, np.int32).spread(x.lanes)
        return repeat(
            axis.thresholds.size, lambda k, n: n + (x > axis.thresholds[k]).astype(np.int32), start
        )
    last = (1 << len(axis.bit_positions)) - 1
    return clip(fma(x, uniform_levels.scale, uniform_levels.bias + 0.5), 0, last).astype(np.int32)


def _search(subconstellation: Subconstellation, symbol: Sequence[Value]) -> Value:
    """Return the index of the nearest candidate, by trying them all."""

    def compare(k: Value, best: tuple[Value, Value]) -> tuple[Value, Value]:
        score = metric(subconstellation, symbol, k)
        return maximum(score, best[0]), where(score > best[0], k.astype(np.int32), best[1])

    first = metric(subconstellation, symbol, 0), cast(0, np.int32).spread(symbol[0].lanes)
    return repeat(subconstellation.weights.shape[0], compare, first)[1]


def nearest(tables: LookupTables, x: Value, y: Value) -> Value:
    """Return the label of the point nearest to x + iy, as uint32."""
    symbol = derotate(tables, x, y)
    if tables.labels is None:
        return _search(tables.subconstellations[0], symbol).view(np.uint32)
    cell = cast(0, np.int32)
    for axis in tables.subconstellations:
        cell = cell << len(axis.bit_positions) | _rank(axis, symbol)
    label: Value = tables.labels.load(cell.view(np.uint32))
    return label.view(np.uint32)


def _checked_nearest(tables: LookupTables, symbols: Value, not_finite: Array) -> Value:
    with when(~all_of(isfinite(symbols)), likely=False):
        not_finite[0] = 1
    return nearest(tables, *symbols.split())


@compiled(grain=1 << 16)
def look_up(span: Span, digits: Array, digits_per_symbol: int, points: Array, out: Array) -> None:
    """Write the point of each label. A label is one digit, or as many as it has bits."""
    for group in span.groups():
        row = group.load(digits, digits_per_symbol).astype(np.uint32).split()
        label = reduce(operator.or_, (digit << k for k, digit in enumerate(reversed(row))))
        group.store(out, load_point(points, label))


@compiled(grain=1 << 12)
def modulate(span: Span, data: Array, bits: int, bit_order: str, points: Array, out: Array) -> None:
    """Cut bytes into labels and write their points, `SYMBOLS_PER_ITEM` for each item.

    On the GPU the items of a warp interleave, 16 bytes at a time, so that their stores coalesce.
    """
    adjacent, stride = (2, 2 * WARP) if on_gpu() else (8, 8)

    def interior(item: Value) -> None:
        # `item & -WARP` is the first item of the warp, and `item & WARP - 1` the lane within it.
        first = (
            (item & -WARP) * SYMBOLS_PER_ITEM + (item & WARP - 1) * 2
            if on_gpu()
            else item * SYMBOLS_PER_ITEM
        )
        starts = [first + k * stride for k in range(SYMBOLS_PER_ITEM // adjacent)]
        label_groups = [
            cut_labels(data, start, adjacent, bits, bit_order, True) for start in starts
        ]
        found = [[load_point(points, label) for label in labels] for labels in label_groups]
        for start, symbols in zip(starts, found, strict=True):
            for k in range(0, adjacent, 2):
                out.store(2 * (start + k), join_channels(symbols[k : k + 2]), multiple=4)

    def tail(item: Value) -> None:
        for k in count(
            item * SYMBOLS_PER_ITEM, minimum((item + 1) * SYMBOLS_PER_ITEM, out.shape[0])
        ):
            (label,) = cut_labels(data, k, 1, bits, bit_order, False)
            out.store(2 * k, load_point(points, label), multiple=2)

    for group in span.groups():
        # The wide loads of `interior` are safe if the last item of this warp ends inside the data.
        inside = ((group.first | WARP - 1) + 1) * (SYMBOLS_PER_ITEM * bits // 8) < data.size
        either(inside, partial(interior, group.first), partial(tail, group.first), likely=True)


@compiled(grain=1 << 14)
def decide(
    span: Span,
    symbols: Array,
    tables: LookupTables,
    bits: int | None,
    out: Array,
    not_finite: Array,
) -> None:
    """Write each symbol's nearest label, or if `bits` is given that many bits of it."""
    for group in span.groups(LANES):
        label = _checked_nearest(tables, group.load(symbols, 2), not_finite)
        if bits is not None:
            label = join_channels([label >> k & 1 for k in reversed(range(bits))])
        group.store(out, label.astype(out.dtype))


@compiled(grain=1 << 11)
def demodulate(
    span: Span,
    symbols: Array,
    tables: LookupTables,
    bits: int,
    bit_order: str,
    out: Array,
    not_finite: Array,
) -> None:
    """Pack the nearest labels into bytes. An item is eight symbols, which fill `bits` bytes."""
    last = symbols.shape[0] - 1

    def packed(eight: Value, live: Value | None = None) -> list[Value]:
        found = _checked_nearest(tables, eight, not_finite)
        labels = [found.lane(k) for k in range(8)]
        if live is not None:
            labels = [where(k < live, label, 0) for k, label in enumerate(labels)]
        return join_labels(labels, bits, bit_order)

    def interior(item: Value) -> None:
        row = symbols.load(16 * item, 16, multiple=16)
        for k, byte in enumerate(packed(row.shuffle(range(16), 8))):
            out.store(item * bits + k, byte)

    def tail(item: Value) -> None:
        eight = join_lanes([point_at(minimum(8 * item + k, last)) for k in range(8)])
        for k, byte in enumerate(packed(eight, last + 1 - 8 * item)):
            with when(item * bits + k < out.size):
                out.store(item * bits + k, byte)

    def point_at(index: Value) -> Value:
        return symbols.load(2 * index, 2, multiple=2)

    for group in span.groups():
        item = group.first
        either(8 * item + 7 <= last, partial(interior, item), partial(tail, item), likely=True)
