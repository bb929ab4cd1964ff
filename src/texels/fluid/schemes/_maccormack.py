"""The scheme for smoke: semi-Lagrangian advection with MacCormack's correction and a limiter."""

from texels.fluid._grid import GridField
from texels.fluid.operators._advection import Advection
from texels.fluid.schemes._splitting import SplitScheme


class MacCormackScheme(SplitScheme):
    """Corrects a linear step by half the error that a step back again shows."""

    name = "maccormack"
    scalar_order = 2

    def advect(self, advection: Advection, out: GridField) -> None:
        advection.maccormack(out)
