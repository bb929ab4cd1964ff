"""The careful way along one axis: right at every edge, for any length, and around NaN texels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Value, cast, clip, either, floor, isfinite, maximum, minimum, where
from texels.texture._axis import REPEATING, Axis
from texels.texture.filters._filter import POLE, TAPS, slopes, weights

# Beyond this many texels a cubic spline has met its limit: POLE ** 30 is 7e-18.
SPLINE_REACH = 32


def times(weight: Value, texel: Value) -> Value:
    """A product in which zero wins over NaN and infinity."""
    return where((weight == 0) | (texel == 0), 0, weight * texel)


class Stencil(NamedTuple):
    """Stored texels and their weights. Under `border`, one more weight is that of the fill."""

    indices: tuple[Value, ...]
    weights: tuple[Value, ...]
    slopes: tuple[Value, ...]
    lost: Value  # the coordinate names no place

    def _pivot(self, texels: Sequence[Value]) -> Value:
        """The heaviest texel. Summing differences from it keeps nodes and constants exact."""
        best = self.weights[0], texels[0]
        for other in zip(self.weights[1:], texels[1:], strict=True):
            best = (
                where(other[0] > best[0], other[0], best[0]),
                where(other[0] > best[0], other[1], best[1]),
            )
        return where(isfinite(best[1]), best[1], 0)

    def value(self, texels: Sequence[Value]) -> Value:
        pivot = self._pivot(texels)
        return pivot + _total(self.weights, texels, pivot)

    def slope(self, texels: Sequence[Value]) -> Value:
        return _total(self.slopes, texels, self._pivot(texels))


def _total(factors: Sequence[Value], texels: Sequence[Value], pivot: Value) -> Value:
    first, *rest = (times(w, texel - pivot) for w, texel in zip(factors, texels, strict=True))
    return sum(rest, first)


def stencil(axis: Axis, filter: str, x: Value, real: np.dtype) -> Stencil:
    """The stencil at one coordinate, with weights of type `real`."""
    if filter == "nearest":
        tap, lost = axis.nearest(x)
        return _folded(axis, filter, tap, (cast(1, real),), (cast(0, real),), lost)
    given, rate = axis.index_of(x, exactly=True)
    last = cast(axis.length - 1, given.dtype)
    if axis.mode == "extrapolate" and filter == "cubic":
        index, cell = given, floor(clip(given, 1, last - 2))
    else:
        index = axis.within_reach(given, SPLINE_REACH if filter == "cubic" else 3)
        cell = floor(index)
        if filter == "linear":  # the last node has the slope of the cell inside it
            cell = where((index == last) & (last > 0), cell - 1, cell)
    t = (index - cell).astype(real)
    first = axis.whole(cell) - (TAPS[filter] // 2 - 1)
    found = _folded(axis, filter, first, weights(filter, t), slopes(filter, t), index != index)
    if axis.mode == "extrapolate":  # beyond reach it is a straight line
        excess = where(given == index, 0, given - index).astype(real)
        pairs = zip(found.weights, found.slopes, strict=True)
        found = found._replace(weights=tuple(w + times(excess, slope) for w, slope in pairs))
    return found._replace(slopes=tuple(slope * rate.astype(real) for slope in found.slopes))


def _folded(
    axis: Axis, filter: str, first: Value, w: tuple[Value, ...], dw: tuple[Value, ...], lost: Value
) -> Stencil:
    """Move the weights of the texels from `first` on, some of them imagined, to stored ones."""
    taps = tuple(first + k for k in range(len(w)))
    if axis.mode in REPEATING:
        return Stencil(tuple(map(axis.onto_grid, taps)), w, dw, lost)
    no_fill = (cast(0, w[0].dtype),) * (axis.mode == "border")

    def at_an_edge() -> Stencil:
        start = clip(first, 0, maximum(axis.length - len(taps), 0))
        shares = [_shares(axis, filter, tap, start, w[0].dtype) for tap in taps]
        moved = [
            tuple(
                sum(f * share for f, share in zip(factors, column, strict=True))
                for column in zip(*shares, strict=True)
            )
            for factors in (w, dw)
        ]
        indices = tuple(minimum(start + k, axis.length - 1) for k in range(len(taps)))
        return Stencil(indices, moved[0], moved[1], lost)  # type: ignore[arg-type]

    inside = axis.holds(taps[0]) & axis.holds(taps[-1])
    return either(inside, lambda: Stencil(taps, w + no_fill, dw + no_fill, lost), at_an_edge)


def _shares(axis: Axis, filter: str, tap: Value, start: Value, real: np.dtype) -> list[Value]:
    """The texel at `tap`, as shares of the stored ones from `start` on, and of the fill."""
    end = axis.onto_grid(tap)
    distance = abs(tap - end)
    inner = axis.onto_grid(where(tap < 0, end + 1, end - 1))
    inner_share: Any = 0
    fill_share = []
    if axis.mode == "border":
        kept = _decay(distance, real) if filter == "cubic" else (distance == 0).astype(real)
        fill_share = [1 - kept]
    else:
        if axis.mode == "extrapolate" and filter != "nearest":
            inner_share = -distance.astype(real)
        elif filter == "cubic":
            # The coefficients decay to the edge sample, which is this mix of the first two.
            inner_share = (1 - _decay(distance, real)) * (1 / (5 + POLE))
        kept = cast(1, real) - inner_share
    slots = [start + k for k in range(TAPS[filter])]
    return [
        where(end == s, kept, 0) + where(inner == s, cast(inner_share, real), 0) for s in slots
    ] + fill_share


def _decay(distance: Value, real: np.dtype) -> Value:
    """POLE ** distance, for distances under 64."""
    power = cast(1, real)
    for bit in range(6):
        power = where(distance & (1 << bit) != 0, power * POLE ** (1 << bit), power)
    return power
