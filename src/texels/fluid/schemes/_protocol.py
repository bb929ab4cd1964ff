"""`TimeScheme`: what the stepper may ask of a way to advance a flow."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from texels.fluid._grid import GridField
from texels.fluid._state import FlowState, VelocityBuffers
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._momentum import Momentum
from texels.fluid.pressure._projection import Projection


class VelocityProblem(NamedTuple):
    """A flow's state, with the buffers and the operators from which a scheme composes a step."""

    state: FlowState
    buffers: VelocityBuffers
    advection: Advection
    momentum: Momentum
    projection: Projection
    move_boundaries: Callable[[int, GridField | None], None]
    """Puts the bodies and the unsteady sides as they are at the end of the stage of this number.

    It is also given the velocity from which the stage starts, if the viscosity is implicit.
    """


class TimeScheme(Protocol):
    """A choice of how to treat convection, and of how to divide a step into stages."""

    name: str
    max_cfl: float
    """The largest CFL number at which it is stable, which may be infinite."""
    has_stages: bool
    """Whether convection is a term of Runge-Kutta stages, and not a separate step of advection."""
    stage_ends: tuple[float, ...]
    """The fraction of the step at which each stage ends."""
    max_explicit_stiffness: float
    """Viscosity is explicit while the step times the fastest rate of decay is at most this."""
    scalar_order: int
    """The order, 1 or 2, of the fluxes that carry scalars."""

    def advance_velocity(
        self, problem: VelocityProblem, acceleration: GridField | None, is_explicit: bool
    ) -> None:
        """Launch a step of the state's velocity and pressure, in a way that can be recorded."""
