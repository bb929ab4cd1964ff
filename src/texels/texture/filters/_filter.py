"""The filters: how the texels around a point are weighted. `t` is the fraction of its cell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from texels.compiler import Value, cast, fma

# The texels that each filter reads along an axis.
TAPS = {"nearest": 1, "linear": 2, "cubic": 4, "bspline": 4, "catmull-rom": 4, "keys": 4}
# The parameter of Keys' cubic convolution.
KEYS = {"catmull-rom": -0.5, "keys": -0.75}
# A cubic spline's coefficients answer a change in one sample by powers of this.
POLE = math.sqrt(3) - 2


def weights(filter: str, t: Value) -> tuple[Value, ...]:
    u = 1 - t
    if filter == "linear":
        return u, t
    if filter in KEYS:
        a = KEYS[filter]
        near = [1 + x * x * ((a + 2) * x - (a + 3)) for x in (t, u)]
        return a * t * u * u, near[0], near[1], a * u * t * t
    return (
        u**3 * (1 / 6),
        2 / 3 + t * t * (0.5 * t - 1),
        2 / 3 + u * u * (0.5 * u - 1),
        t**3 * (1 / 6),
    )


def slopes(filter: str, t: Value) -> tuple[Value, ...]:
    """The derivatives of `weights`."""
    u = 1 - t
    if filter == "linear":
        return cast(-1, t.dtype), cast(1, t.dtype)
    if filter in KEYS:
        a = KEYS[filter]
        near = [x * (3 * (a + 2) * x - 2 * (a + 3)) for x in (t, u)]
        return a * u * (1 - 3 * t), near[0], -near[1], a * t * (2 - 3 * t)
    return -0.5 * u * u, t * (1.5 * t - 2), u * (2 - 1.5 * u), 0.5 * t * t


def lerp(a: Value, b: Value, t: Value) -> Value:
    """Exactly `a` at 0 and `b` at 1, which `a + t * (b - a)` is not."""
    return fma(t, b, a - t * a)


class Blend(NamedTuple):
    """A filter at fraction `t`. It sums differences, so that a constant stays exactly constant."""

    filter: str
    t: Value
    order: Sequence[int] | None = None  # of the texels' lanes

    def _ordered(self, factors: Sequence[Value]) -> Sequence[Value]:
        return factors if self.order is None else [factor.pick(self.order) for factor in factors]

    def value(self, texels: Sequence[Value]) -> Value:
        if self.filter == "linear":
            return lerp(texels[0], texels[1], *self._ordered([self.t]))
        w = self._ordered(weights(self.filter, self.t))
        a, b, c, d = texels
        return fma(w[2], c - b, fma(w[3], d - b, fma(w[0], a - b, b)))

    def slope(self, texels: Sequence[Value]) -> Value:
        if self.filter == "linear":
            return texels[1] - texels[0]
        w = self._ordered(slopes(self.filter, self.t))
        a, b, c, d = texels
        return fma(w[2], c - b, fma(w[3], d - b, w[0] * (a - b)))
