"""The fastest and smoothest scheme: semi-Lagrangian advection with linear interpolation."""

from texels.fluid._grid import GridField
from texels.fluid.operators._advection import Advection
from texels.fluid.schemes._splitting import SplitScheme


class LinearScheme(SplitScheme):
    """Gives each node the value at its departure point."""

    name = "linear"
    scalar_order = 1

    def advect(self, advection: Advection, out: GridField) -> None:
        advection.linear(out)
