"""The nearest texel. Halves round up."""

from collections.abc import Sequence

import numpy as np

from texels.compiler import Value, cast, where
from texels.texture._axis import NAN, Axis
from texels.texture.filters._filter import Blend, Filter, Location, Ramp
from texels.texture.filters._stencil import Stencil


class Nearest(Filter):
    name, taps, reach = "nearest", 1, 1
    needs_even_axis = False

    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        return ((0 if order else 1) + t,)  # `t` is 0, or NaN where the coordinate is undefined.

    def blend(self, at: Blend, texels: Sequence[Value], order: int) -> Value:
        return at.weights(order)[0] * texels[0]

    def locate(self, axis: Axis, x: Value) -> Location:
        tap, undefined = axis.nearest(x)
        ramp = Ramp(axis.holds(tap).astype(x.dtype)) if axis.mode == "border" else None
        zero = cast(0, x.dtype)
        return Location(axis.onto_grid(tap), where(undefined, NAN, zero), zero, ramp)

    def stencil(self, axis: Axis, x: Value, dtype: np.dtype, order: int) -> Stencil:
        tap, undefined = axis.nearest(x)
        weights = tuple(self.weights(cast(0, dtype), k) for k in range(order + 1))
        return self.fold(axis, tap, weights, undefined)

    def share_beyond(self, mode: str, distance: Value, dtype: np.dtype) -> Value:
        return super().share_beyond("clamp" if mode == "extrapolate" else mode, distance, dtype)
