"""The kernel that samples one texture at many points, and the layout of its results."""

from collections.abc import Callable, Iterator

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
    if dtype.kind == "f" or value.dtype in (dtype, np.bool_):
        return value.astype(dtype)
    if dtype.kind == "b":
        return value > 0.5 if value.dtype.kind == "f" else value > 0
    limits = np.iinfo(dtype)
    if value.dtype.kind != "f":
        own = np.iinfo(value.dtype)
        return clip(value, max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    value = value if dtype.kind == "u" else where(isnan(value), 0, value)
    if dtype.itemsize < 4:
        return rint(clip(value, limits.min, limits.max)).astype(np.int32).astype(dtype)
    whole, beyond = rint(value), value.dtype.type(float(limits.max) + 1)  # a power of two
    held = clip(whole, limits.min, np.nextafter(beyond, value.dtype.type(0)))
    return where(whole >= beyond, limits.max, held.astype(dtype))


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
) -> None:
    """Write the texture, or its derivatives of one order, at each item's point as that item's row.

    `points` is the array that `point_of` reads, if there is one.
    """
    if not sampler.windowed:
        for group, jet in sampler.stream(span, point_of, order):
            row = as_row(sampler, jet, order)
            group.store(out, as_type(row, out.dtype))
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
