"""The kernel that samples with SciPy's rules for edges and for rounding."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    cast,
    clip,
    copysign,
    floor,
    isnan,
    join_channels,
    maximum,
    where,
)
from texels.runtime import compiled
from texels.texture import Axis, Sampler, value_of


class Coordinates(Protocol):
    def of(self, group: LaneGroup, ndim: int) -> tuple[Value, ...]:
        """Give the points at which some items of the result are sampled."""


@dataclass(frozen=True)
class Columns:
    """`Coordinates` from an array that holds each component of all `count` points in turn."""

    array: Array
    count: Value | int

    def of(self, group: LaneGroup, ndim: int) -> tuple[Value, ...]:
        return tuple(group.load(self.array.shifted(k * self.count)) for k in range(ndim))


@compiled(grain=16384, threads=128)
def sample_as_scipy(
    span: Span,
    sampler: Sampler,
    coordinates: Coordinates,
    cval: tuple[Value, ...] | None,
    out: Array,
) -> None:
    """`cval`, if it is given, is the result at every point that is off the grid."""

    def point_of(group: LaneGroup) -> tuple[Value, ...]:
        point = coordinates.of(group, len(sampler.axes))
        return tuple(map(_folded, sampler.axes, point)) if sampler.is_nearest else point

    for group, jet in sampler.stream(span, point_of):
        value = _stored(value_of(jet), out.dtype)
        if cval is not None:
            outside = _stored(join_channels(cval), out.dtype)
            for axis, x in zip(sampler.axes, coordinates.of(group, len(sampler.axes)), strict=True):
                value = where((x >= 0) & (x <= axis.last(x.dtype)), value, outside)
        group.store(out, value)


def _folded(axis: Axis, x: Value) -> Value:
    """Reflect a coordinate onto the grid, which SciPy does before it rounds a half up."""
    if axis.mode not in ("mirror", "reflect"):
        return x
    last = axis.last(x.dtype)
    low, span = (-0.5, last + 1) if axis.mode == "mirror" else (0.0, maximum(last, 1))
    folded = abs((x - low + span) % (2 * span) - span) + low
    if axis.mode == "mirror":
        return folded
    return where((x > 0) & (x % (2 * span) < last + 1), x, folded)  # It spares one more cell.


def _stored(value: Value, dtype: np.dtype) -> Value:
    """Convert as SciPy does. An integer is clipped, with halves away from zero. A bool truncates."""
    if value.dtype.kind != "f" or dtype.kind == "f":
        return value.astype(dtype)
    if dtype.kind == "b":
        return ~(abs(value) < 1)
    limits = np.iinfo(dtype)
    whole = copysign(floor(abs(value) + 0.5), value)
    largest = cast(np.nextafter(float(limits.max) + 1, 0), value.dtype)
    return clip(where(isnan(value), 0, whole), float(limits.min), largest).astype(dtype)
