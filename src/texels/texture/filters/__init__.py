"""The filters, each a class in a file of its own."""

from texels.texture.filters._bspline import BSpline
from texels.texture.filters._cubic import CubicSpline
from texels.texture.filters._filter import Blend, Filter, Location, Ramp
from texels.texture.filters._keys import CatmullRom, Keys
from texels.texture.filters._linear import Linear, lerp
from texels.texture.filters._nearest import Nearest
from texels.texture.filters._stencil import Stencil, times

FILTERS: dict[str, Filter] = {
    kind.name: kind() for kind in (Nearest, Linear, CubicSpline, BSpline, CatmullRom, Keys)
}

__all__ = ["FILTERS", "Blend", "Filter", "Location", "Ramp", "Stencil", "lerp", "times"]
