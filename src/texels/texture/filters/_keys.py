"""Keys' cubic convolution, which passes through the samples and has one continuous derivative."""

from typing import ClassVar

from texels.compiler import Value, cast
from texels.texture.filters._filter import Filter


class CubicConvolution(Filter):
    """The kernel is (a+2)|x|³ - (a+3)|x|² + 1 up to |x| = 1, and a(|x| - 1)(|x| - 2)² up to 2."""

    taps, reach = 4, 2
    has_negative_weights = True
    a: ClassVar[float]

    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        a, u = self.a, 1 - t
        if order == 0:
            inner = [1 + x * x * ((a + 2) * x - (a + 3)) for x in (t, u)]
            return a * t * u * u, inner[0], inner[1], a * u * t * t
        if order == 1:
            inner = [x * (3 * (a + 2) * x - 2 * (a + 3)) for x in (t, u)]
            return a * u * (1 - 3 * t), inner[0], -inner[1], a * t * (2 - 3 * t)
        if order == 2:
            inner = [6 * (a + 2) * x - 2 * (a + 3) for x in (t, u)]
            return a * (2 - 6 * u), inner[0], inner[1], a * (2 - 6 * t)
        return tuple(cast(6 * w * (order == 3), t.dtype) for w in (a, a + 2, -a - 2, -a))


class CatmullRom(CubicConvolution):
    name, a = "catmull-rom", -0.5


class Keys(CubicConvolution):
    """The sharper kernel that torch and OpenCV call bicubic."""

    name, a = "keys", -0.75

    def check(self, mode: str, fill: complex) -> None:
        if mode == "extrapolate":
            raise ValueError(
                "filter='keys' does not keep straight lines straight, so it cannot extrapolate"
            )
