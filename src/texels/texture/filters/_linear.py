"""Linear interpolation. The last node has the slope of the cell inside it."""

from collections.abc import Sequence

from texels.compiler import Value, cast, floor, fma, maximum, minimum, where
from texels.texture._axis import NAN, Axis
from texels.texture.filters._filter import Blend, Filter, Location, Ramp


def lerp(a: Value, b: Value, t: Value) -> Value:
    """Interpolate so as to give exactly `a` at 0 and `b` at 1, which `a + t * (b - a)` does not."""
    return fma(t, b, a - t * a)


class Linear(Filter):
    name, taps, reach = "linear", 2, 1
    needs_even_axis = False

    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        slope = cast(int(order == 1), t.dtype)
        return (-slope, slope) if order else (1 - t, t)

    def blend(self, at: Blend, texels: Sequence[Value], order: int) -> Value:
        a, b = texels
        if order:
            return b - a if order == 1 else 0 * a
        return lerp(a, b, at.in_lane_order(at.t))

    def locate(self, axis: Axis, x: Value) -> Location:
        index, rate = axis.folded_index_of(x)
        if axis.mode in ("clamp", "border"):
            return _clamped(axis, index, rate)
        first, t = self.interior_cell(axis, index)
        is_served = (t >= 0) & (t <= 1)
        return Location(first, t if axis.mode == "extrapolate" else where(is_served, t, NAN), rate)

    def stencil_cell(self, axis: Axis, index: Value) -> tuple[Value, Value]:
        index, cell = super().stencil_cell(axis, index)
        last = axis.last(index.dtype)
        return index, where((index == last) & (last > 0), cell - 1, cell)


def _clamped(axis: Axis, index: Value, rate: Value) -> Location:
    """Locate the nearest point on the grid. A border fades from there to the fill over one cell."""
    last = axis.last(index.dtype)
    clamped = minimum(last, maximum(0, index))
    cell, ramp = floor(minimum(clamped, last - 1)), None
    if axis.mode == "border":
        # Fused with the product that gave the index, the difference alone would not be zero inside.
        beyond = where(clamped == index, 0, index - clamped)
        rising, falling = (beyond >= -1) & (beyond < 0), (beyond > 0) & (beyond < 1)
        ramp = Ramp(maximum(1 - abs(beyond), 0), where(rising, rate, where(falling, -rate, 0)))
    inner_rate = where(clamped == index, rate, 0)
    return Location(cell.astype(axis.length.dtype), clamped - cell, inner_rate, ramp)
