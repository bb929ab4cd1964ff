"""The terms of one scalar's equation: advection, diffusion and its source."""

from texels.fluid._grid import Grid, GridField
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, ScalarBuffers
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._diffusion import Diffusion, smallest_scalar_eigenvalue
from texels.fluid.operators._ghosts import ConditionKind, GhostRules
from texels.fluid.operators._stencils import add_scaled, copy_field
from texels.runtime import Native, move


class ScalarEquation:
    """The operators of one scalar. A step advects `values` into `advected`, and then finishes."""

    def __init__(
        self, grid: Grid, setup: Setup, name: str, state: FlowState, buffers: ScalarBuffers
    ) -> None:
        scalar = setup.scalars[name]
        self._grid, self._diffusivity = grid, scalar.diffusivity
        self.values, self.advected = state.scalars[name], buffers.advected
        self._ghosts = GhostRules.for_scalar(grid, setup, name, ConditionKind.DIRICHLET)
        limiter_ghosts = GhostRules.for_scalar(grid, setup, name, ConditionKind.CONSTANT)
        self.advection = Advection(
            grid, setup, state.velocity, self.values, buffers.forward, self._ghosts, limiter_ghosts
        )
        self._diffusion = Diffusion(
            grid, self._ghosts, buffers.iterates, smallest_scalar_eigenvalue(grid)
        )
        self._source = None
        if scalar.source.any():
            self._source = GridField(grid, 1)
            self._source.interior[0] = move(scalar.source, grid.device)
        self.set_values(move(scalar.initial, grid.device))

    def set_values(self, values: Native) -> None:
        """Replace the scalar by an array on its device."""
        self.values.interior[0] = values
        self._ghosts.fill(self.values)

    def finish_step(self, dt: float) -> None:
        """Set `values` to `advected`, with the diffusion and the source of a step added."""
        latest = self.advected
        if diffusivity_dt := self._diffusivity * dt:
            self._diffusion.diffuse_scalar(diffusivity_dt, latest, out=self.values)
            latest = self.values
        if self._source is not None:
            add_scaled(self._grid, latest, dt, self._source, out=self.values)
        elif latest is not self.values:
            copy_field(self._grid, latest, out=self.values)
        self._ghosts.fill(self.values)
