"""The fast path of sampling, which reads rows of consecutive texels with wide loads.

It answers NaN where it does not apply: at a seam, at an edge that its filter cannot serve, and
beside a NaN texel. `needs_fallback` tells those points from the ones whose answer really is NaN.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from texels.compiler import (
    Value,
    all_of,
    any_of,
    choose,
    either,
    isfinite,
    isnan,
    join_channels,
    on_gpu,
    where,
)
from texels.texture._axis import SNAP
from texels.texture.filters import Blend, Stencil, lerp, times
from texels.texture.sampling._jets import Jet, contract, splits, value_of
from texels.texture.sampling._narrow import ByteChannel, PaddedTriples
from texels.texture.sampling._skipping import presence, renormalised
from texels.texture.sampling._texels import Cell, TexelGrid


def interior(grid: TexelGrid, cell: Cell, order: int) -> Jet:
    """Give the jet up to `order` at located points."""
    if cell.offset.lanes > 1 and grid.is_colour_image:
        return _of_colour_image(grid, cell, order)
    if cell.offset.lanes > 1 and grid.is_in_triples:
        jet = _of_all_texels(PaddedTriples.of(grid), cell, order)
        return {orders: d.channel(0, 3) for orders, d in jet.items()}
    jet = _of_all_texels(grid, cell, order)
    if not grid.skips_missing:
        return jet
    has_missing = isnan(value_of(jet))

    def without_missing() -> Jet:
        # A smaller weight may come only from rounding a node's coordinate, which the fallback knows.
        found = renormalised(grid, lambda each, k: _of_all_texels(each, cell, k), order, SNAP)
        return choose(has_missing, found, jet)

    return either(any_of(has_missing), without_missing, lambda: jet)


def _of_colour_image(grid: TexelGrid, cell: Cell, order: int) -> Jet:
    channels, coverage = ByteChannel.all_of(grid), cell.coverage

    def blended() -> tuple[Jet, ...]:
        return tuple(_of_all_texels(channel, cell, order) for channel in channels)

    if coverage is None or order:
        jets = blended()
    else:
        fills = tuple(Jet({(0, 0): channel.fill_texel}) for channel in channels)
        jets = either(all_of(coverage == 0), lambda: fills, blended)
    return {orders: join_channels([jet[orders] for jet in jets]) for orders in jets[0]}


def _of_all_texels(grid: TexelGrid, cell: Cell, order: int) -> Jet:
    jet = per_coordinate(cell, _blended(grid, cell, order, Blend))
    value = value_of(jet)
    # Adding 0 * value carries a NaN to the derivatives that do not depend on it.
    jet = {orders: d + 0 * value if any(orders) else d for orders, d in jet.items()}
    return jet if cell.coverage is None else _with_border(cell, jet, grid.fill_texel)


def per_coordinate(cell: Cell, jet: Jet) -> Jet:
    """Turn derivatives with respect to the fractions of a cell into ones in the coordinates."""
    rates: list[Any] = [at.rate for at in cell.locations]
    return {
        orders: math.prod((rate**k for rate, k in zip(rates, orders, strict=True) if k), start=d)
        for orders, d in jet.items()
    }


def _with_border(cell: Cell, jet: Jet, fill: Value) -> Jet:
    """Give the jet of fill + coverage × (value - fill), where the coverage is a product of ramps."""
    value, coverage = value_of(jet), cell.coverage
    assert coverage is not None
    excess = {orders: d if any(orders) else d - fill for orders, d in jet.items()}
    result = {}
    for orders in jet:
        if not any(orders):
            mixed = where(coverage == 1, value, lerp(fill, value, coverage))
            result[orders] = where(coverage == 0, fill, mixed)
            continue
        terms = [
            times(binomial * factor, excess[rest])
            for binomial, first, rest in splits(orders)
            if (factor := _coverage_derivative(cell, first)) is not None
        ]
        result[orders] = sum(terms[1:], terms[0])
    return result


def _coverage_derivative(cell: Cell, orders: Sequence[int]) -> Value | None:
    """Give a derivative of the coverage, or `None` if it is zero everywhere."""
    factors: list[Any] = [
        at.ramp[k] if at.ramp and k < 2 else None
        for at, k in zip(cell.locations, orders, strict=True)
        if at.ramp or k
    ]
    return None if any(f is None for f in factors) else math.prod(factors[1:], start=factors[0])


def _blended(grid: TexelGrid, cell: Cell, order: int, kind: type[Blend]) -> Jet:
    if isinstance(grid, ByteChannel):
        blends = [kind(f, at.t) for f, at in grid.filters_at(cell)]
        return contract(blends, partial(grid.taps, cell.offset), lambda texel: texel, 0, order, 0)
    if not on_gpu():
        return by_rows(grid, cell, order, kind)
    # A row's texels are used together, before other threads push them out of the cache.
    blends = [kind(f, at.t) for f, at in grid.filters_at(cell)]
    read = lambda values: grid.texels(values, cell.offset)  # noqa: E731
    return contract(blends, grid.rows, read, grid.values, order, grid.looped)


def by_rows(grid: TexelGrid, cell: Cell, order: int, kind: type[Blend] = Blend) -> Jet:
    """Blend whole rows first, while they fill vector registers, and the last axis last."""
    *outer, (last, along) = grid.filters_at(cell)
    lane_order = _lane_order(last.taps * grid.width * grid.dtype.itemsize, cell.offset.lanes)
    if grid.transform is not None:  # It may hold a number for each lane.
        lane_order.sort()
    offset, back = cell.offset.pick(lane_order), list(np.argsort(lane_order))
    blends = [kind(filter, at.t, lane_order) for filter, at in outer]
    read = lambda values: grid.texels(values, offset, last.taps)  # noqa: E731
    rows = contract(blends, grid.rows, read, grid.values, order, grid.looped)
    rows = {orders: row.pick(back) for orders, row in rows.items()}
    return along_rows(kind(last, along.t), rows, grid.width, order)


def along_rows(weighting: Blend | Stencil, rows: Jet, width: int, order: int) -> Jet:
    """Filter along the last axis, whose texels of `width` numbers lie side by side in each row."""
    return {
        (*orders, k): weighting.apply(
            [row.channel(start, width) for start in range(0, row.channels, width)], k
        )
        for orders, row in rows.items()
        for k in range(order - sum(orders) + 1)
    }


def _lane_order(row_bytes: int, lanes: int) -> list[int]:
    """Order short rows so that no slow shuffle has to cross a register's 16-byte parts."""
    each = 16 // row_bytes
    if lanes < 8 or not each:
        return list(range(lanes))
    parts = range(0, lanes, 4)
    return [part + start + k for start in range(0, 4, each) for part in parts for k in range(each)]


class _NanProbe(Blend):
    """Sums magnitudes, so as to give NaN only from a NaN texel whose weight is surely not zero."""

    def apply(self, texels: Sequence[Value], order: int) -> Value:
        pairs = zip(self.weights(0), texels, strict=True)
        first, *rest = (where(abs(weight) > SNAP, abs(texel), 0) for weight, texel in pairs)
        return sum(rest, first)


def needs_fallback(grid: TexelGrid, cell: Cell, value: Value) -> Value:
    """Tell which channels of the fast path's value may be wrong. It reads the texels again."""
    is_not_finite, coverage = ~isfinite(value), cell.coverage
    if coverage is not None and not grid.skips_missing:
        is_not_finite &= coverage != 0
    # On a GPU only those threads would take the fallback, and an integer is never NaN.
    if on_gpu() or not grid.may_hold_nan:
        return is_not_finite
    if grid.skips_missing:
        return is_not_finite & (value_of(_of_all_texels(presence(grid), cell, 0)) != 0)
    is_missing = isnan(value_of(by_rows(grid, cell, 0, _NanProbe)))
    return is_not_finite & ~(is_missing if coverage is None else is_missing & (coverage > SNAP))
