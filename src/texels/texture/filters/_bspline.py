"""The uniform cubic B-spline, which smooths the samples and does not pass through them."""

import math
from collections.abc import Sequence

from texels.compiler import Value, cast
from texels.texture.filters._filter import Blend, Filter

# The coefficients of an interpolating spline answer a change in one sample by powers of this.
POLE = math.sqrt(3) - 2


class BSpline(Filter):
    name, taps, reach = "bspline", 4, 2

    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        u = 1 - t
        if order == 0:
            inner = (2 / 3 + x * x * (0.5 * x - 1) for x in (t, u))
            return u**3 * (1 / 6), *inner, t**3 * (1 / 6)
        if order == 1:
            return -0.5 * u * u, t * (1.5 * t - 2), u * (2 - 1.5 * u), 0.5 * t * t
        if order == 2:
            return u, 3 * t - 2, 3 * u - 2, t
        return tuple(cast(w * (order == 3), t.dtype) for w in (-1, 3, -3, 1))

    def blend(self, at: Blend, texels: Sequence[Value], order: int) -> Value:
        if order != 2:
            return super().blend(at, texels, order)
        a, b, c, d = texels
        return ((a - b) + (c - b)) + at.in_lane_order(at.t) * ((d - a) - 3 * (c - b))
