"""What a flow holds from one step to the next, and the buffers in which a step works.

Each name refers to the same memory for as long as the flow exists. A step never exchanges buffers,
so two steps of the same kind launch the same kernels on the same addresses.
"""

from typing import NamedTuple

from texels.fluid._grid import Grid, GridField
from texels.fluid._setup import Setup


class VelocityNorms(NamedTuple):
    """The largest values, over the grid, of three measures of a velocity."""

    divergence: float  # times the finest spacing
    speed: float  # through a face
    crossing_rate: float  # cells crossed in unit time, summed over the axes


class FlowState:
    """The fields that a step advances, with the time that they have reached."""

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self.velocity = GridField(grid, grid.ndim)  # on the faces
        self.pressure = GridField(grid, 1)
        self.scalars = {name: GridField(grid, 1) for name in setup.scalars}
        self.acceleration = 0.0  # the largest that the body forces now give
        self.has_pressure = False  # whether `pressure` belongs to `velocity` yet
        self.norms = VelocityNorms(0.0, 0.0, 0.0)
        self.time, self.steps = 0.0, 0
        self.courant = 0.0  # the CFL number of the last step


class VelocityBuffers:
    """Vector fields that hold nothing from one step to the next.

    Names that no step uses together share their memory.
    """

    def __init__(self, grid: Grid, is_viscous: bool, has_stages: bool) -> None:
        def vector_field() -> GridField:
            return GridField(grid, grid.ndim)

        self.provisional = vector_field()
        """The velocity part of the way through a step, or the change that a stage makes to it."""
        self.explicit_terms = self.forward = vector_field()
        """The terms of the last Runge-Kutta stage, or MacCormack's step forwards."""
        self.iterates = (vector_field(), vector_field()) if is_viscous else None
        """The last two guesses of an implicit viscous solve."""
        self.second_stage: GridField | None = None
        """The velocity after the second of three explicit stages."""
        if has_stages:
            self.second_stage = self.iterates[0] if self.iterates else vector_field()


class ScalarBuffers:
    """Scalar fields that hold nothing from one scalar's step to the next.

    Names that are not used together share their memory.
    """

    def __init__(self, grid: Grid) -> None:
        self.provisional = self.vorticity_magnitude = GridField(grid, 1)
        """A scalar part of the way through a step, or |ω| while the forces are being summed."""
        self.iterates = GridField(grid, 1), GridField(grid, 1)
        """The last two guesses of an implicit diffusive solve."""
