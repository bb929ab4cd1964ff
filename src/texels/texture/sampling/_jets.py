"""A spline's value with its first and second derivatives, from one reading of the texels.

For textures of one channel with `filter="cubic"` and `address="extrapolate"`.
"""

from collections.abc import Sequence

from texels.compiler import Value
from texels.texture.filters._filter import Blend
from texels.texture.sampling._sampler import Point, Sampler

Derivatives = dict[tuple[int, ...], Value]
"""Keyed by the order along each axis: (0, 0) is the value, and (1, 1) the mixed derivative."""


def derivatives(sampler: Sampler, point: Point, order: int) -> Derivatives:
    """Every derivative up to `order`, which is at most 2."""
    if not sampler.always_quick or sampler.width != 1:
        raise TypeError("derivatives needs one channel, filter='cubic' and address='extrapolate'")
    cell = sampler.locate(point, slopes=True)
    starts = [sampler.values]
    for axis in range(len(point) - 1):
        starts = [row for start in starts for row in sampler.rows(axis, start)]
    rows = [sampler.texels(start, cell.offset, sampler.taps) for start in starts]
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
    return found


def _blend(texels: Sequence[Value], t: Value, order: int) -> Value:
    if order < 2:
        return (Blend.slope if order else Blend.value)(Blend("cubic", t), texels)
    a, b, c, d = texels
    return ((a - b) + (c - b)) + t * ((d - a) - 3 * (c - b))
