"""Kernels over a batch of textures: sampling, and both its gradients in one pass.

They run over (batch, points). A point is located once, and then its channels are visited as planes,
as windows of a wide texel, or all at once.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    PreparedBlock,
    Span,
    Value,
    cast,
    count,
    join_channels,
    sum_over_threads,
    when,
    where,
)
from texels.runtime import compiled
from texels.texture.sampling._jets import Jet, tensor_entries
from texels.texture.sampling._kernels import as_row, from_row, windows
from texels.texture.sampling._sampler import Prepared, Sampler
from texels.texture.sampling._splat import splat_anywhere, splat_interior
from texels.texture.sampling._texels import Point


@dataclass(frozen=True)
class BatchLayout:
    """How a batch lies in memory. Strides count numbers, and are 0 for what all the items share."""

    texture_size: Value
    values_stride: Value
    points_stride: Value
    points: Value  # in each item
    planes: Value | None  # the channels of a texture that has them first, each a grid of its own
    window: int | None  # the numbers to read from a texel at a time, if not all
    alignment: int  # of the windows
    threads: int  # the GPU threads that share a point's windows
    is_reversed: bool  # A point's first component runs along the last axis.


class _Visit(NamedTuple):
    """Some of the channels of a group of points."""

    group: LaneGroup
    prepared: Prepared
    offset: Any  # of the first of them in a texture
    rows: Any  # to add to the group's offset in an array of samples, in samples
    overlap: Value | None = None  # the first numbers, which another visit has had


class _Item:
    """The part of one item of the batch that a span covers."""

    def __init__(self, span: Span, sampler: Sampler, layout: BatchLayout, points: Array) -> None:
        self.layout, (self.number,), self.ndim = layout, span.row, len(sampler.axes)
        self.thread = span.column & (layout.threads - 1)
        shift = layout.threads.bit_length() - 1
        self.span = Span(span.first >> shift, span.length, span.row, span.column >> shift)
        if layout.window is not None:
            sampler = sampler.in_windows(layout.window, layout.alignment)
        self.sampler = sampler.shifted(self.number * layout.values_stride)
        self._points = points.shifted(
            self.number * (layout.points_stride - layout.points * self.ndim)
        )

    def in_point_order(self, components: tuple[Value, ...]) -> tuple[Value, ...]:
        return components[::-1] if self.layout.is_reversed else components

    def point_of(self, group: LaneGroup) -> Point:
        return self.in_point_order(group.load(self._points, self.ndim).split())

    def blocks(self, order: int, dtype: np.dtype) -> Iterator[PreparedBlock[Any]]:
        def locate(group: LaneGroup) -> Any:
            is_used = not self.sampler.has_short_axis
            return self.sampler.locate(self.point_of(group), order, dtype) if is_used else ()

        return self.span.prepared_blocks(locate, self.sampler.locating_lanes)

    def visits(self, block: PreparedBlock[Any], lanes: int) -> Iterator[_Visit]:
        layout, sampler = self.layout, self.sampler
        if layout.planes is not None:
            # A plane at a time: planes whose size is a power of two would share the cache's sets.
            for plane in count(0, layout.planes):
                rows = (self.number * (layout.planes - 1) + plane) * layout.points * sampler.width
                for group, prepared in block.groups(lanes):
                    yield _Visit(group, prepared, plane * sampler.values.size, rows)
            return
        for group, prepared in block.groups(lanes):
            if not sampler.windowed:
                if not sampler.has_short_axis:
                    sampler.prefetch(prepared, group.lanes)
                yield _Visit(group, prepared, 0, 0)
                continue
            for first, overlap in windows(sampler, self.thread.astype(np.int32), layout.threads):
                rows = group.first * (sampler.texel_numbers - sampler.width) + first
                yield _Visit(group, prepared, first, rows, overlap)

    def jet(self, visit: _Visit, order: int) -> Jet:
        sampler, group = self.sampler.shifted(visit.offset), visit.group
        if not sampler.uses_cells(order):
            return sampler.jet(self.point_of(group), order)
        return sampler.finish(visit.prepared, group.lanes, lambda: self.point_of(group), order)

    def load(self, samples: Array, visit: _Visit, order: int) -> Value:
        """Load a visit's part of an array that is shaped like the derivatives of this order."""
        entries, width = self.ndim**order, self.sampler.width
        start = samples.shifted(visit.rows * entries)
        if visit.overlap is None:
            return visit.group.load(start, width * entries)
        row = start.load(
            visit.group.first * width * entries, width * entries, self.sampler.alignment
        )
        if self.sampler.alignment == width:
            return row
        positions = join_channels([cast(k, np.int32) for k in range(row.channels)])
        return where(positions < (visit.overlap * entries).astype(np.int32), 0, row)

    def store(self, samples: Array, visit: _Visit, row: Value) -> None:
        start = samples.shifted(visit.rows * (row.channels // self.sampler.width))
        if visit.overlap is None:
            visit.group.store(start, row)
        else:
            start.store(visit.group.first * row.channels, row, self.sampler.alignment)


@compiled(grain=4096, threads=128, tiled=False)
def sample_batch(
    span: Span, sampler: Sampler, layout: BatchLayout, points: Array, out: Array, order: int
) -> None:
    item = _Item(span, sampler, layout, points)
    for block in item.blocks(order, out.dtype if out.dtype.kind == "f" else np.dtype(np.float32)):
        for visit in item.visits(block, item.sampler.group_lanes):
            item.store(out, visit, as_row(item.sampler, item.jet(visit, order), order))


@compiled(grain=4096, threads=128, tiled=False)
def sample_batch_vjp(
    span: Span,
    sampler: Sampler,
    layout: BatchLayout,
    points: Array,
    weights: Array,
    values_gradient: Array | None,
    points_gradient: Array | None,
    order: int,
) -> None:
    """Find the gradients of the sum of `weights` times the derivatives of this order.

    `values_gradient` is added to, and has a grid for each item. `points_gradient` is written.
    """
    item, ndim = _Item(span, sampler, layout, points), len(sampler.axes)
    lanes = 1 if sampler.has_short_axis else item.sampler.group_lanes
    for block in item.blocks(order + (points_gradient is not None), weights.dtype):
        totals = (
            [] if points_gradient is None else [block.buffer(weights.dtype) for _ in range(ndim)]
        )
        for group, _ in block.groups(lanes) if totals else ():
            for total in totals:
                total.store(block.position(group), cast(0, total.dtype).spread(group.lanes))
        for visit in item.visits(block, lanes):
            amounts = from_row(item.sampler, item.load(weights, visit, order), order)
            if totals:
                slopes = _weighted_slopes(item.jet(visit, order + 1), amounts)
                for total, slope in zip(totals, slopes, strict=True):
                    position = block.position(visit.group)
                    total.store(position, total.load_lanes(position, visit.group.lanes) + slope)
            if values_gradient is not None:
                start = item.number * layout.texture_size + visit.offset
                _splat(item, visit, amounts, values_gradient.shifted(start))
        if points_gradient is not None:
            for group, _ in block.groups(lanes):
                sums = tuple(t.load_lanes(block.position(group), group.lanes) for t in totals)
                row = sum_over_threads(join_channels(item.in_point_order(sums)), layout.threads)
                with when(item.thread == 0):
                    group.store(points_gradient, row)


def _weighted_slopes(jet: Jet, amounts: Jet) -> list[Value]:
    """Give, along each axis, the derivative of the sum of the amounts times their derivatives."""
    slopes = []
    for step in tensor_entries(len(next(iter(jet))), 1):
        terms = [jet[tuple(map(operator.add, orders, step))] * a for orders, a in amounts.items()]
        slopes.append(_sum_of_channels(reduce(operator.add, terms)))
    return slopes


def _sum_of_channels(value: Value) -> Value:
    while value.channels % 2 == 0:
        half = value.channels // 2
        value = value.channel(0, half) + value.channel(half, half)
    return reduce(operator.add, value.split())


def _splat(item: _Item, visit: _Visit, amounts: Jet, out: Array) -> None:
    sampler, group = item.sampler, visit.group
    if sampler.has_short_axis:
        splat_anywhere(sampler, item.point_of(group), amounts, out)
        return
    is_left = splat_interior(sampler, visit.prepared(0, group.lanes), amounts, out)
    for one in group.items_where(is_left):
        own = {orders: amount.lane(one.first - group.first) for orders, amount in amounts.items()}
        splat_anywhere(sampler, item.point_of(one), own, out)
