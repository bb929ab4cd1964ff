"""One axis inside a kernel: from a coordinate to an index, and from any index onto the grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texels.compiler import (
    Value,
    all_of,
    any_of,
    cast,
    clip,
    either,
    floor,
    fma,
    maximum,
    minimum,
    rint,
    where,
)
from texels.texture._nodes import Nodes

REPEATING = ("wrap", "mirror", "reflect")
MODES = ("clamp", "border", *REPEATING, "extrapolate")
EPSILON = {4: 2.0**-23, 8: 2.0**-52}
NAN = float("nan")
SNAP = 0.01
"""The farthest, in cells, that rounding is taken to have moved a coordinate from a node."""


class Uniform(NamedTuple):
    """The geometry of an evenly spaced axis."""

    origin: Value
    spacing: Value
    inverse_spacing: Value


@dataclass(frozen=True)
class Axis:
    """An axis of `length` texels that lie `stride` numbers apart.

    At most one field gives its geometry; with none, coordinates are indices. `uniform` holds it in
    float32 and in float64. `normalised` says that -1 and 1 are the end texels' "centres" or their
    outer "edges", as in torch's `grid_sample`. `bounds` is given under `address="raise"`.
    """

    length: Value
    stride: Value
    mode: str
    uniform: tuple[Uniform, Uniform] | None = None
    nodes: Nodes | None = None
    normalised: str | None = None
    bounds: tuple[Value, Value] | None = None

    def is_outside(self, x: Value) -> Value:
        """Whether a coordinate is beyond the bounds by more than its own rounding. NaN is not."""
        assert self.bounds is not None
        low, high = (bound.astype(x.dtype) for bound in self.bounds)
        slack = 2 * EPSILON[x.dtype.itemsize] * maximum(abs(low), abs(high))
        return (x < low - slack) | (x > high + slack)

    def index_of(self, x: Value, snap: bool = False) -> tuple[Value, Value]:
        """Give the fractional index at coordinate `x`, and its derivative.

        With `snap`, a node's coordinate gives that node exactly even if it has been rounded, so
        that a NaN in the next texel gets no weight.
        """
        if self.normalised:
            return self._unnormalised(x)
        if self.nodes is not None:
            return self.nodes.index_of(x)
        if self.uniform is None:
            return x, cast(1, x.dtype)
        origin, spacing, inverse_spacing = self.uniform[x.dtype == np.float64]
        if not snap:
            return (x - origin) * inverse_spacing, inverse_spacing
        index = (x - origin) / spacing
        slack = 2 * EPSILON[x.dtype.itemsize] * (abs(x) + abs(origin)) * abs(inverse_spacing)
        node = floor(index + 0.5)
        return where(abs(index - node) < minimum(slack, SNAP), node, index), inverse_spacing

    def _unnormalised(self, x: Value) -> tuple[Value, Value]:
        """Round step by step as torch does, since on a regular grid that decides every tie."""
        rate = 0.5 * (self.length - int(self.normalised == "centres")).astype(x.dtype)
        if self.normalised == "centres":
            return (x + 1) * rate, rate
        index = fma(x + 1, rate, -0.5)
        return (index + 0.5) - 0.5 if self.mode == "mirror" else index, rate

    def _round_as_torch(self, index: Value) -> Value:
        """Give torch's nearest texel: it reflects first, and rounds halves to even."""
        if self.mode in ("mirror", "reflect"):
            low, period = -0.5 * (self.mode == "mirror"), self.period.astype(index.dtype)
            turn = self.within_reach(abs(index - low), 0)
            index = minimum(turn, period - turn) + low
        return rint(index)

    @property
    def period(self) -> Value:
        """The number of texels after which a repeating mode starts again."""
        n = self.length
        return {"wrap": n, "mirror": 2 * n, "reflect": maximum(2 * n - 2, 1)}[self.mode]

    def last(self, dtype: np.dtype) -> Value:
        return cast(self.length - 1, dtype)

    def within_reach(self, index: Value, reach: int) -> Value:
        """Give an index that fits an integer and that a filter cannot tell from this one, or NaN.

        The filter must see nothing of the grid from `reach` texels beyond its ends.
        """
        if self.mode not in REPEATING:
            return minimum(cast(self.length + (reach - 1), index.dtype), maximum(-reach, index))
        period = self.period.astype(index.dtype)
        far = ~(abs(index) <= period)
        reduce = lambda: where(far, index % period, index)  # noqa: E731
        return either(any_of(far), reduce, lambda: index, likely=False)

    def onto_grid(self, tap: Value) -> Value:
        """Give the stored texel that stands at any whole index, or the nearest stored one."""
        if self.mode not in REPEATING:
            return clip(tap, 0, self.length - 1)

        def repeated() -> Value:
            turn = tap % self.period
            back = self.period - turn - int(self.mode == "mirror")
            return where(turn < self.length, turn, back)

        return either(all_of(self.holds(tap)), lambda: tap, repeated, likely=True)

    def holds(self, tap: Value) -> Value:
        """Whether a whole index is on the grid."""
        return (tap >= 0) & (tap < self.length)

    def to_integer(self, index: Value) -> Value:
        """Convert a whole index that is within reach. NaN gives some index."""
        return where(index == index, index, 0).astype(self.length.dtype)

    def nearest(self, x: Value) -> tuple[Value, Value]:
        """Give the nearest whole index, and whether there is none. Halves round up."""
        index = self.index_of(x, snap=True)[0]
        index = self.within_reach(self._round_as_torch(index) if self.normalised else index, 1)
        below = floor(index)
        return self.to_integer(where(index - below >= 0.5, below + 1, below)), index != index

    def folded_index_of(self, x: Value) -> tuple[Value, Value]:
        """Like `index_of`, but in the first period of a repeating axis.

        An index that is too large for this ends up off the grid.
        """
        index, rate = self.index_of(x)
        if self.mode not in REPEATING:
            return index, rate
        outside = (index < 0) | (index > self.last(index.dtype))

        def fold() -> tuple[Value, Value]:
            period = self.period.astype(index.dtype)
            turns = floor(index / period + (0.0 if self.mode == "wrap" else 0.5))
            folded = where(outside, fma(-turns, period, index), index)
            if self.mode == "wrap":
                return folded, rate
            pivot = -0.5 if self.mode == "mirror" else 0.0
            behind = folded < pivot
            return where(behind, 2 * pivot - folded, folded), where(behind, -rate, rate)

        return either(any_of(outside), fold, lambda: (index, rate))
