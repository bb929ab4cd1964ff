"""`TimeScheme`: what the stepper may ask of a way to advance a flow."""

from typing import NamedTuple, Protocol

from texels.fluid._grid import GridField
from texels.fluid._state import FlowState, VelocityBuffers, VelocityNorms
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._momentum import Momentum
from texels.fluid.operators._projection import Projection


class VelocityProblem(NamedTuple):
    """A flow's state, with the buffers and the operators from which a scheme composes a step."""

    state: FlowState
    buffers: VelocityBuffers
    advection: Advection
    momentum: Momentum
    projection: Projection


class TimeScheme(Protocol):
    """A choice of how to treat convection, and of how to divide a step into stages."""

    name: str
    max_cfl: float
    """The largest CFL number at which it is stable, which may be infinite."""
    has_stages: bool
    """Whether convection is a term of Runge-Kutta stages, and not a separate step of advection."""

    def advance_velocity(
        self, problem: VelocityProblem, dt: float, acceleration: GridField | None
    ) -> VelocityNorms:
        """Advance the state's velocity and pressure by `dt`, and give the new velocity's norms."""

    def advect(self, advection: Advection, dt: float, out: GridField) -> None:
        """Write what a carried field becomes in `dt`."""
