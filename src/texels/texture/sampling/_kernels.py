"""Sampling, differentiating and splatting at many points."""

import itertools
import math
import operator
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    any_of,
    cast,
    count,
    isnan,
    join_channels,
    maximum,
    minimum,
    on_gpu,
    repeat,
    warp_segment,
    when,
    where,
)
from texels.runtime import compiled, pack
from texels.texture.filters._filter import weights
from texels.texture.sampling._sampler import LANES, Cell, Jet, Point, Sampler

VALUE, GRADIENT = pack(False), pack(True)  # for the `slopes` of `sample`


def _windows(sampler: Sampler) -> Iterator[Value]:
    """A loop over the first number of each window of a wide texel. The last two may overlap."""
    numbers = sampler.axes[-1].stride
    for first in count(0, numbers, sampler.width):
        yield minimum(first, numbers - sampler.width)


def _interleaved(sampler: Sampler, jet: Jet) -> Value:
    """The value, or the gradient in the order [channel][axis][real, imaginary]."""
    if len(jet) == 1:
        return jet[0]
    parts = len(sampler.fill)
    starts = range(0, sampler.width, parts)
    return join_channels([slope.channel(k, parts) for k in starts for slope in jet[1:]])


def store_samples(
    span: Span,
    sampler: Sampler,
    point_of: Any,
    out: Array,
    slopes: bool = False,
    points: Array | None = None,
) -> None:
    """Write the texture, or its gradient, at each item's point as that item's row.

    `points` is the array that `point_of` reads, if there is one.
    """
    if not sampler.windowed:
        for group, jet in sampler.stream(span, point_of, slopes):
            row = _interleaved(sampler, jet)
            group.store(out, row)
            if points is not None and group.lanes > 1:
                group.prefetch_next_block(points, len(sampler.axes))
                group.prefetch_next_block(out, row.channels)
        return
    each = len(sampler.axes) if slopes else 1
    for group in span.groups():
        point = point_of(group)
        for first in _windows(sampler):
            row = _interleaved(sampler, sampler.window(first).jet(point, slopes))
            out.store((group.first * sampler.axes[-1].stride + first) * each, row)


def _resident(sampler: Sampler, points: Array, out: Array, slopes: bool) -> int | None:
    return 12 if sampler.lean and points.dtype == np.float32 and not slopes else None


@compiled(grain=16384, threads=128, resident=_resident)
def sample(span: Span, sampler: Sampler, points: Array, out: Array, slopes: bool) -> None:
    def point_of(group: LaneGroup) -> Point:
        point, ndim = group.load(points, len(sampler.axes)).split(), len(sampler.axes)
        if on_gpu() and sampler.axes[0].nodes is None:
            # Scattered points need the whole cache for their texels, so they do not look ahead.
            previous = points.load(maximum(group.first - 1, 0) * ndim)
            here, there = (sampler.axes[0].index_of(x)[0] for x in (point[0], previous))
            with when(abs(here - there) < 2):
                group.prefetch_ahead(points, ndim)
        return point

    store_samples(span, sampler, point_of, out, slopes, points)


@compiled(grain=16384)
def pull(span: Span, sampler: Sampler, points: Array, amounts: Array, out: Array) -> None:
    """The gradient, summed over the channels with these weights."""
    ndim = len(sampler.axes)

    def point_of(group: LaneGroup) -> Point:
        return group.load(points, ndim).split()

    def weighted(jet: Jet, amount: Value) -> Value:
        return join_channels([reduce(operator.add, (slope * amount).split()) for slope in jet[1:]])

    if not sampler.windowed:
        for group, jet in sampler.stream(span, point_of, slopes=True):
            group.store(out, weighted(jet, group.load(amounts, sampler.width)))
        return
    numbers, parts = sampler.axes[-1].stride, len(sampler.fill)

    def add(group: LaneGroup, k: Value, total: Value) -> Value:
        jet = sampler.narrowed(k).jet(point_of(group), slopes=True)
        return total + weighted(jet, amounts.load(group.first * numbers + k * parts, parts))

    for group in span.groups():
        group.store(
            out,
            repeat(numbers // parts, partial(add, group), cast(0, amounts.dtype).spread(1, ndim)),
        )


@compiled(serial=True)
def splat(span: Span, sampler: Sampler, points: Array, amounts: Array, out: Array) -> None:
    def point_of(group: LaneGroup) -> Point:
        return group.load(points, len(sampler.axes)).split()

    if sampler.windowed:
        numbers = sampler.axes[-1].stride
        for group in span.groups():
            taps = list(_taps(sampler, point_of(group), out))
            for k in count(0, numbers):
                _scatter(taps, amounts.load(group.first * numbers + k), out.shifted(k))
    elif sampler.filter == "nearest" or sampler.short:
        for group in span.groups():
            _scatter(_taps(sampler, point_of(group), out), group.load(amounts, sampler.width), out)
    else:
        for group, recall in span.in_two_passes(lambda g: sampler.locate(point_of(g)), LANES, 1):
            cell, amount = recall(0, 1), group.load(amounts, sampler.width)
            at_an_edge = any_of(isnan(join_channels(cell.fractions)))
            with when(~at_an_edge, likely=True):
                _scatter_rows(sampler, cell, amount, out)
            with when(at_an_edge, likely=False):
                _scatter(_taps(sampler, point_of(group), out), amount, out)


def _scatter_rows(sampler: Sampler, cell: Cell, amount: Value, out: Array) -> None:
    *across, along = (weights(sampler.filter, t) for t in cell.fractions)
    row, width = join_channels([w * amount for w in along]), sampler.width
    # Atomic additions are what a GPU waits for, so neighbouring points pool theirs first.
    pooled = on_gpu() and cell.offset.dtype.itemsize == amount.dtype.itemsize == 4
    run = warp_segment(cell.offset, width) if pooled else None
    for corner in itertools.product(range(sampler.taps), repeat=len(across)):
        offset = sum((k * sampler.stride(axis) for axis, k in enumerate(corner)), cell.offset)
        weighted = math.prod((across[axis][k] for axis, k in enumerate(corner)), start=row)
        if run is None:
            out.accumulate(offset, weighted, multiple=width)
            continue
        weighted = run.total(weighted)
        first, second, *rest = (weighted.channel(k * width, width) for k in range(sampler.taps))
        rest = [
            second + run.of_next(first),
            *rest,
        ]  # the next cell starts on this one's second texel
        with when(run.leads):
            out.accumulate(offset + width, join_channels(rest), multiple=width)
            with when(~run.follows):
                out.accumulate(offset, first, multiple=width)


def _taps(sampler: Sampler, point: Point, out: Array) -> Iterator[tuple[Value, Value]]:
    """The offset and weight of every stored texel under a point."""
    stencils, lost = sampler.stencils(point, out.dtype)
    for corner in itertools.product(range(sampler.taps), repeat=len(stencils)):
        picks = list(enumerate(zip(stencils, corner, strict=True)))
        offset: Any = sum(s.indices[k] * sampler.stride(axis) for axis, (s, k) in picks)
        yield offset, where(lost, 0, math.prod(s.weights[k] for _, (s, k) in picks))


def _scatter(taps: Any, amount: Value, out: Array) -> None:
    for offset, weight in taps:
        out.accumulate(offset, where(weight == 0, 0, weight * amount), multiple=amount.channels)
