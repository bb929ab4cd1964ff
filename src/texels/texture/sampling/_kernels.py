"""The kernel that samples one texture at many points, and the layout of its results."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    clip,
    count,
    isnan,
    join_channels,
    maximum,
    minimum,
    on_gpu,
    rint,
    when,
    where,
)
from texels.runtime import compiled
from texels.texture.sampling._jets import Jet, tensor_entries
from texels.texture.sampling._sampler import Sampler
from texels.texture.sampling._texels import Point


def as_row(sampler: Sampler, jet: Jet, order: int) -> Value:
    """Lay out the derivatives of one order as [channel][axis]...[real, imaginary]."""
    entries, parts = tensor_entries(len(sampler.axes), order), len(sampler.fill)
    if len(entries) == 1:
        return jet[entries[0]]
    starts = range(0, sampler.width, parts)
    return join_channels([jet[orders].channel(k, parts) for k in starts for orders in entries])


def as_type(value: Value, dtype: np.dtype) -> Value:
    """Convert a result. An integer is rounded, with halves to even, and saturated; NaN gives 0."""
    if dtype.kind == "f" or value.dtype == dtype or value.dtype.kind == "b":
        return value.astype(dtype)
    if dtype.kind == "b":
        return value > 0.5 if value.dtype.kind == "f" else value > 0
    limits = np.iinfo(dtype.name)
    if value.dtype.kind != "f":
        own = np.iinfo(value.dtype)  # type: ignore[type-var]
        return clip(value, max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    value = value if dtype.kind == "u" else where(isnan(value), 0, value)
    if dtype.itemsize < 4:
        return rint(clip(value, limits.min, limits.max)).astype(np.int32).astype(dtype)
    whole, beyond = rint(value), np.array(float(limits.max) + 1, value.dtype)  # a power of two
    held = clip(whole, limits.min, float(np.nextafter(beyond, 0 * beyond)))
    return where(whole >= float(beyond), limits.max, held.astype(dtype))


def _as_pixel(value: Value) -> Value:
    """Convert three or four channels to bytes. Interleaving them in one word saves shuffles."""
    if value.lanes == 1:
        return as_type(value, np.dtype(np.uint8))
    channels = [as_type(x, np.dtype(np.uint8)).astype(np.uint32) for x in value.split()]
    word = reduce(operator.or_, (x << 8 * k for k, x in enumerate(channels)))
    return word.view(np.uint8).channel(0, value.channels)


def from_row(sampler: Sampler, row: Value, order: int) -> Jet:
    """Apply the adjoint of `as_row`, which sums the entries that are the same derivative."""
    entries, parts = tensor_entries(len(sampler.axes), order), len(sampler.fill)
    if len(entries) == 1:
        return {entries[0]: row}
    jet: Jet = {}
    for k, orders in enumerate(entries):
        starts = range(k * parts, row.channels, len(entries) * parts)
        entry = join_channels([row.channel(start, parts) for start in starts])
        jet[orders] = jet[orders] + entry if orders in jet else entry
    return jet


def windows(
    sampler: Sampler, first: Value | int = 0, step: int = 1
) -> Iterator[tuple[Value, Value]]:
    """Loop over every `step`th window of a wide texel, giving where it starts and its overlap.

    The last window is moved back to end with the texel, so it may overlap the one before.
    """
    for start in count(first * sampler.width, sampler.texel_numbers, step * sampler.width):
        moved = minimum(start, sampler.texel_numbers - sampler.width)
        yield moved, start - moved


def store_samples(
    span: Span,
    sampler: Sampler,
    point_of: Callable[[LaneGroup], Point],
    out: Array,
    order: int = 0,
    points: Array | None = None,
    ahead: Value | None = None,
) -> None:
    """Write the texture, or its derivatives of one order, at each item's point as that item's row.

    `points` is the array that `point_of` reads, if there is one. `ahead` is as in `stream`.
    """
    if not sampler.windowed:
        for group, jet in sampler.stream(span, point_of, order, ahead):
            row = as_row(sampler, jet, order)
            is_pixel = sampler.is_colour_image and out.dtype == np.uint8 and not order
            group.store(out, _as_pixel(row) if is_pixel else as_type(row, out.dtype))
            if points is not None and group.lanes > 1:
                group.prefetch_next_block(points, len(sampler.axes))
                group.prefetch_next_block(out, row.channels)
        return
    entries = len(sampler.axes) ** order
    for group in span.groups():
        point = point_of(group)
        for first, _ in windows(sampler):
            row = as_row(sampler, sampler.shifted(first).jet(point, order), order)
            out.store(
                (group.first * sampler.texel_numbers + first) * entries, as_type(row, out.dtype)
            )


def _resident(sampler: Sampler, points: Array, out: Array, order: int) -> int | None:
    return 12 if sampler.needs_few_registers and points.dtype == np.float32 and not order else None


@compiled(grain=16384, threads=128, resident=_resident)
def sample(span: Span, sampler: Sampler, points: Array, out: Array, order: int) -> None:
    def point_of(group: LaneGroup) -> Point:
        point, ndim = group.load(points, len(sampler.axes)).split(), len(sampler.axes)
        if on_gpu() and sampler.axes[0].nodes is None:
            # Scattered points need the whole cache for their texels, so they do not prefetch.
            previous = points.load(maximum(group.first - 1, 0) * ndim)
            here, there = (sampler.axes[0].index_of(x)[0] for x in (point[0], previous))
            with when(abs(here - there) < 2):
                group.prefetch_ahead(points, ndim)
        return point

    store_samples(span, sampler, point_of, out, order, points)
