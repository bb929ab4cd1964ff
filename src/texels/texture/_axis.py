"""One axis inside a kernel: from a coordinate to an index, and from any index onto the grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Value,
    all_of,
    any_of,
    cast,
    clip,
    either,
    floor,
    fma,
    last_not_above,
    maximum,
    minimum,
    rint,
    where,
)
from texels.texture.filters._filter import TAPS

REPEATING = ("wrap", "mirror", "reflect")
MODES = ("clamp", "border", *REPEATING, "extrapolate")
EPSILON = {4: 2.0**-23, 8: 2.0**-52}
NAN = float("nan")


class Even(NamedTuple):
    origin: Value
    spacing: Value
    density: Value  # 1 / spacing


class Place(NamedTuple):
    """The first of a filter's consecutive texels. `t` is NaN if its texels are not consecutive."""

    first: Value
    t: Value
    rate: Value  # of t, with the coordinate


@dataclass(frozen=True)
class Axis:
    """`even` holds the geometry in float32 and float64; `nodes` an uneven axis's, times `sense`.

    In their place, `normalised` says that -1 and 1 are the end texels' "centres" or outer "edges".
    """

    length: Value
    stride: Value
    mode: str
    even: tuple[Even, Even] | None = None
    nodes: Array | None = None
    sense: Value | None = None
    normalised: str | None = None

    def index_of(self, x: Value, exactly: bool = False) -> tuple[Value, Value]:
        """The fractional index at coordinate `x`, and its derivative."""
        if self.normalised:
            return self._unnormalised(x)
        if self.nodes is not None and self.sense is not None:
            index, density = _search(self.nodes, self.sense * x)
            return index, self.sense * density
        if self.even is None:
            return x, cast(1, x.dtype)
        origin, spacing, density = self.even[x.dtype == np.float64]
        if not exactly:
            return (x - origin) * density, density
        # A node's coordinate, once rounded, must still be that node, and give no weight to a NaN.
        index = (x - origin) / spacing
        slack = 2 * EPSILON[x.dtype.itemsize] * (abs(x) + abs(origin)) * abs(density)
        node = floor(index + 0.5)
        return where(abs(index - node) < minimum(slack, 0.01), node, index), density

    def _unnormalised(self, x: Value) -> tuple[Value, Value]:
        """Rounded step by step as in torch, since on a regular grid that decides every tie."""
        density = 0.5 * (self.length - int(self.normalised == "centres")).astype(x.dtype)
        if self.normalised == "centres":
            return (x + 1) * density, density
        index = fma(x + 1, density, -0.5)
        return (index + 0.5) - 0.5 if self.mode == "mirror" else index, density

    def _to_even(self, index: Value) -> Value:
        """torch's nearest texel: it reflects first, and rounds halves to even."""
        if self.mode in ("mirror", "reflect"):
            low, period = -0.5 * (self.mode == "mirror"), self.period.astype(index.dtype)
            turn = self.within_reach(abs(index - low), 0)
            index = minimum(turn, period - turn) + low
        return rint(index)

    @property
    def period(self) -> Value:
        n = self.length
        return {"wrap": n, "mirror": 2 * n, "reflect": maximum(2 * n - 2, 1)}[self.mode]

    def within_reach(self, index: Value, reach: int) -> Value:
        """An index that fits an integer, and that the filter cannot tell from this one, or NaN."""
        if self.mode not in REPEATING:
            return minimum(cast(self.length + (reach - 1), index.dtype), maximum(-reach, index))
        period = self.period.astype(index.dtype)
        far = ~(abs(index) <= period)
        reduce = lambda: where(far, index % period, index)  # noqa: E731
        return either(any_of(far), reduce, lambda: index, likely=False)

    def onto_grid(self, tap: Value) -> Value:
        """The stored texel that stands at any whole index, or the nearest one."""
        if self.mode not in REPEATING:
            return clip(tap, 0, self.length - 1)

        def repeated() -> Value:
            turn = tap % self.period
            back = self.period - turn - int(self.mode == "mirror")
            return where(turn < self.length, turn, back)

        return either(all_of(self.holds(tap)), lambda: tap, repeated, likely=True)

    def holds(self, tap: Value) -> Value:
        return (tap >= 0) & (tap < self.length)

    def whole(self, index: Value) -> Value:
        """A whole index that is within reach, as an integer. NaN gives some index."""
        return where(index == index, index, 0).astype(self.length.dtype)

    def nearest(self, x: Value) -> tuple[Value, Value]:
        """The nearest whole index, and whether there is none. Halves round up."""
        index = self.index_of(x, exactly=True)[0]
        index = self.within_reach(self._to_even(index) if self.normalised else index, 1)
        below = floor(index)
        return self.whole(where(index - below >= 0.5, below + 1, below)), index != index

    def place(self, filter: str, x: Value) -> Place:
        """Where the filter's texels are. The axis must be at least as long as they are many."""
        index, rate = self.index_of(x)
        low = TAPS[filter] // 2 - 1
        high = cast(self.length - (low + 1), index.dtype)
        if self.mode in REPEATING:
            outside = (index < 0) | (index > cast(self.length - 1, index.dtype))
            given = index, rate
            index, rate = either(
                any_of(outside), lambda: self._fold(*given, outside), lambda: given
            )
        if self.mode == "clamp" and filter == "linear":
            clamped = minimum(high, maximum(0, index))
            index, rate = clamped, where(clamped == index, rate, 0)
            cell = floor(minimum(index, high - 1))
            return Place(cell.astype(self.length.dtype), index - cell, rate)
        cell = floor(clip(index, low, high - 1))
        t = index - cell
        if not (self.mode == "extrapolate" and filter in ("linear", "cubic")):
            t = where((t >= 0) & (t <= 1 if filter == "linear" else t < 1), t, NAN)
        return Place(cell.astype(self.length.dtype) - low, t, rate)

    def _fold(self, index: Value, rate: Value, outside: Value) -> tuple[Value, Value]:
        """The matching index in the first period. One too large for this ends up off the grid."""
        period = self.period.astype(index.dtype)
        turns = floor(index / period + (0.0 if self.mode == "wrap" else 0.5))
        folded = where(outside, fma(-turns, period, index), index)
        if self.mode == "wrap":
            return folded, rate
        pivot = -0.5 if self.mode == "mirror" else 0.0
        behind = folded < pivot
        return where(behind, 2 * pivot - folded, folded), where(behind, -rate, rate)


def _search(nodes: Array, x: Value) -> tuple[Value, Value]:
    """The fractional index among ascending nodes, and its derivative."""
    cell = last_not_above(nodes, nodes.shape[0] - 1, x)
    left, right = nodes.load(cell, 2).split()
    return cell + (x - left) / (right - left), 1 / (right - left)
