"""The terms of one scalar's equation: advection, diffusion and its source."""

import math

from texels.compiler import Array, Span, Value
from texels.fluid._grid import Grid, GridField, GridLayout, packed_or_none
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, ScalarBuffers
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._diffusion import Diffusion, smallest_scalar_eigenvalue
from texels.fluid.operators._ghosts import ConditionKind, GhostRules
from texels.runtime import Native, compiled, move, pack


@compiled()
def _add_source(
    span: Span,
    layout: GridLayout,
    field: Array,
    dt: Value,
    source: Array | None,
    largest: Array,
    out: Array,
) -> None:
    """Set out = field + dt × source, and record the largest |out|."""
    for cells in layout.cells(span):
        value = cells.load(field) if source is None else cells.load(field) + dt * cells.load(source)
        cells.store(out, 0, value)
        cells.record_largest(largest, 0, value)


class ScalarEquation:
    """The operators of one scalar. A step advects `values` into `advected`, and then finishes."""

    def __init__(
        self, grid: Grid, setup: Setup, name: str, state: FlowState, buffers: ScalarBuffers
    ) -> None:
        scalar = setup.scalars[name]
        self._grid, self._name, self._diffusivity = grid, name, scalar.diffusivity
        self._largest = grid.xp.zeros(1, grid.dtype)
        self._packed_largest = pack(self._largest)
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
        grid, latest = self._grid, self.advected
        if diffusivity_dt := self._diffusivity * dt:
            self._diffusion.diffuse_scalar(diffusivity_dt, latest, out=self.values)
            latest = self.values
        self._largest.fill(0)
        arguments = (
            latest.packed,
            grid.number(dt),
            packed_or_none(self._source),
            self._packed_largest,
        )
        grid.run_on_cells(_add_source, *arguments, self.values.packed)
        self._ghosts.fill(self.values)
        if not math.isfinite(self._largest[0]):
            raise FloatingPointError(f"the scalar {self._name} is no longer finite")
