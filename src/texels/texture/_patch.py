"""A spline along a path: second derivatives, and texels that are kept from one point to the next.

For textures of one channel with `filter="cubic"` and `address="extrapolate"`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from texels.runtime import Value, cast, either, on_gpu
from texels.texture._filters import Blend
from texels.texture._sampler import Point, Sampler

Derivatives = dict[tuple[int, ...], Value]
"""Keyed by the order along each axis: (0, 0) is the value, and (1, 1) the mixed derivative."""


class Patch(NamedTuple):
    """The rows of coefficients that shape one cell, and the first one's offset."""

    offset: Value
    rows: tuple[Value, ...]


def empty_patch(sampler: Sampler) -> Patch | None:
    """What a loop starts with. The CPU keeps nothing: it has few registers, and cheap loads."""
    if not on_gpu():
        return None
    row = cast(0, sampler.real).spread(1, sampler.taps)
    rows = sampler.taps ** (len(sampler.axes) - 1)
    return Patch(cast(-1, sampler.axes[0].stride.dtype), (row,) * rows)


def derivatives(
    sampler: Sampler, point: Point, order: int, kept: Patch | None = None
) -> tuple[Derivatives, Patch | None]:
    """Every derivative up to `order`, at most 2, and the patch to give to the next call."""
    if not sampler.always_quick or sampler.width != 1:
        raise TypeError("derivatives needs one channel, filter='cubic' and address='extrapolate'")
    cell = sampler.locate(point, slopes=True)

    def read() -> tuple[Value, ...]:
        starts = [sampler.values]
        for axis in range(len(point) - 1):
            starts = [row for start in starts for row in sampler.rows(axis, start)]
        return tuple(sampler.texels(start, cell.offset, sampler.taps) for start in starts)

    rows = read() if kept is None else either(cell.offset != kept.offset, read, lambda: kept.rows)
    parts: dict[tuple[int, ...], Sequence[Value]] = {(): rows}
    for axis, t in enumerate(cell.fractions):
        if axis == len(point) - 1:
            parts = {orders: row.split() for orders, (row,) in parts.items()}
        parts = {
            (*orders, k): [
                _blend(texels[i :: len(texels) // 4], t, k) for i in range(len(texels) // 4)
            ]
            for orders, texels in parts.items()
            for k in range(order - sum(orders) + 1)
        }
    found = {}
    for orders, (value,) in parts.items():
        for rate, k in zip(cell.rates, orders, strict=True):
            value = value * rate**k if k else value
        found[orders] = value
    return found, None if kept is None else Patch(cell.offset, rows)


def _blend(texels: Sequence[Value], t: Value, order: int) -> Value:
    if order < 2:
        return (Blend.slope if order else Blend.value)(Blend("cubic", t), texels)
    a, b, c, d = texels
    return ((a - b) + (c - b)) + t * ((d - a) - 3 * (c - b))
