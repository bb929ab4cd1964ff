"""The adjoint of sampling inside a kernel: adding amounts to the texels under a point."""

import operator
from collections.abc import Callable
from typing import Any

from texels.compiler import (
    Array,
    Value,
    all_of,
    cast,
    isnan,
    join_channels,
    on_gpu,
    warp_segment,
    when,
    where,
)
from texels.texture.filters import Filter, Location, times
from texels.texture.sampling._jets import Jet, distribute, weighted
from texels.texture.sampling._texels import Cell, Point, TexelGrid


def splat_anywhere(grid: TexelGrid, point: Point, amounts: Jet, out: Array) -> None:
    """Add the amounts of any one point. Each is the weight of one derivative of the sample."""
    order = max(map(sum, amounts))
    stencils, undefined = grid.stencils(point, out.dtype, order)

    def write(offset: Value, shares: Jet) -> None:
        out.accumulate(offset, shares[()], grid.alignment)

    def taps(axis: int, offset: Value) -> list[Value | None]:
        return grid.stencil_taps(stencils, axis, offset)

    with when(~undefined):
        weights, origin = [s.weights for s in stencils], cast(0, grid.axes[0].stride.dtype)
        distribute(weights, taps, write, origin, amounts, times, grid.looped)


def splat_interior(grid: TexelGrid, cell: Cell, amounts: Jet, out: Array) -> Value:
    """Add the amounts of located points, and tell which lanes are left for `splat_anywhere`."""
    order = max(map(sum, amounts))
    fractions = [at.t for at in cell.locations]
    is_left = isnan(sum(fractions[1:], fractions[0]))
    is_skipped = is_left
    if (coverage := cell.coverage) is not None:
        slopes = [at.ramp.slope for at in cell.locations if order and at.ramp]
        is_outside = coverage == 0
        for slope in (slope for slope in slopes if slope is not None):
            is_outside &= slope == 0
        is_left = (is_left & ~is_outside) | isnan(coverage)
        is_skipped = is_left | is_outside
    with when(~all_of(is_skipped), likely=True):
        weights = [_weights(filter, at, order, is_skipped) for filter, at in grid.filters_at(cell)]
        kept = {orders: _unless(is_skipped, amount) for orders, amount in amounts.items()}
        # Atomic additions are what a GPU waits for, so neighbouring points pool theirs first.
        pools = on_gpu() and not grid.windowed and grid.filters[-1].taps > 1
        if pools and cell.offset.dtype.itemsize == out.dtype.itemsize == 4:
            write = _pooling_writer(grid, cell, weights.pop(), out)
        else:
            write = lambda row, shares: row.accumulate(cell.offset, shares[()], grid.alignment)  # noqa: E731
        distribute(weights, grid.rows, write, out, kept, operator.mul, grid.looped)
    return is_left


def _unless(is_skipped: Value, value: Value) -> Value:
    """Give zero in the skipped lanes. A single lane is skipped by a branch."""
    return value if is_skipped.lanes == 1 else where(is_skipped, 0, value)


def _weights(filter: Filter, at: Location, order: int, is_skipped: Value) -> list[list[Value]]:
    """Give one axis's weights, indexed [order][tap], with its rate and its ramp in them."""
    rate: Any = at.rate
    rows = [list(filter.weights(at.t, 0))]
    rows += [[w * rate**k for w in filter.weights(at.t, k)] for k in range(1, order + 1)]
    if at.ramp is not None:
        height: Value = at.ramp.height
        slope: Any = at.ramp.slope
        plain, rows = rows, [[height * w for w in row] for row in rows]
        for k in range(1, len(rows) if slope is not None else 0):
            rows[k] = [
                w + k * slope * lower for w, lower in zip(rows[k], plain[k - 1], strict=True)
            ]
    return [[_unless(is_skipped, w) for w in row] for row in rows]


def _pooling_writer(
    grid: TexelGrid, cell: Cell, weights: list[list[Value]], out: Array
) -> Callable[[Array, Jet], None]:
    """Make a function that adds a row along the last axis, once for the threads that share it."""
    width = grid.width
    segment = warp_segment(cell.offset + (out.address >> 2).astype(cell.offset.dtype), width)

    def write(row: Array, amounts: Jet) -> None:
        shares = [
            weighted(factors, amounts, operator.mul)[()] for factors in zip(*weights, strict=True)
        ]
        total = segment.total(join_channels(shares))
        first, second, *rest = (total.channel(k * width, width) for k in range(len(shares)))
        second = second + segment.of_next(first)  # The next cell starts on this one's second texel.
        with when(segment.is_first):
            row.accumulate(cell.offset + width, join_channels([second, *rest]), width)
            with when(~segment.follows):
                row.accumulate(cell.offset, first, width)

    return write
