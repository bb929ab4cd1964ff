"""The body forces: the user's own, buoyancy, and vorticity confinement."""

import numpy as np

from texels.compiler import Array, Span, Value, Vector, cross, maximum, norm
from texels.fluid._grid import Grid, GridField, GridLayout
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, ScalarBuffers
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import add_to_component, curl
from texels.runtime import compiled, move


@compiled()
def _vorticity_magnitude(span: Span, layout: GridLayout, u: Array, out: Array) -> None:
    for cells in layout.cells(span):
        cells.store(out, 0, norm(curl(cells, u)))


@compiled()
def _add_confinement(
    span: Span, layout: GridLayout, u: Array, magnitude: Array, strength: Value, acceleration: Array
) -> None:
    """Add strength × (n × ω), where n is the unit vector along ∇|ω| and `magnitude` is |ω|."""
    for cells in layout.cells(span):
        differences = [
            (cells.load(magnitude, 0, stride) - cells.load(magnitude, 0, -stride)) * inverse
            for stride, inverse in zip(layout.strides, layout.inverse_spacing, strict=True)
        ]
        n = Vector((*differences, 0)[:3])
        force = cross(n / maximum(norm(n), 1e-18), curl(cells, u)) * strength
        for c in layout.axes:
            cells.store(acceleration, c, cells.load(acceleration, c) + force[c])


class BodyForces:
    """Sums the accelerations of one flow, at the cell centres."""

    def __init__(
        self, grid: Grid, setup: Setup, state: FlowState, buffers: ScalarBuffers | None
    ) -> None:
        self._grid, self._setup, self._state, self._buffers = grid, setup, state, buffers
        self._vector_ghosts = GhostRules.zero_gradient(grid, setup, grid.ndim)
        self._scalar_ghosts = GhostRules.zero_gradient(grid, setup, 1)
        self._user_force: GridField | None = None
        is_buoyant = any(np.any(scalar.buoyancy) for scalar in setup.scalars.values())
        self._total = GridField(grid, grid.ndim) if is_buoyant or setup.confinement else None

    def set_user_force(self, force: np.ndarray) -> None:
        """Replace the user's acceleration, which has its components along a last axis."""
        if not force.any():
            self._user_force = None
            return
        self._user_force = self._user_force or GridField(self._grid, self._grid.ndim)
        self._user_force.interior[...] = move(np.moveaxis(force, -1, 0), self._grid.device)
        self._vector_ghosts.fill(self._user_force)

    def acceleration(self) -> GridField | None:
        """Give the sum for the flow as it is now, or `None` if no force acts on it."""
        total = self._total
        if total is None:
            return self._user_force
        total.padded[...] = 0 if self._user_force is None else self._user_force.padded
        for name, scalar in self._setup.scalars.items():
            for c, buoyancy in enumerate(np.ravel(scalar.buoyancy)):
                if buoyancy:
                    add_to_component(self._grid, total, c, buoyancy, self._state.scalars[name])
        if self._setup.confinement:
            self._add_confinement(total)
        self._vector_ghosts.fill(total)
        return total

    def _add_confinement(self, total: GridField) -> None:
        assert self._buffers is not None
        grid, u, magnitude = self._grid, self._state.velocity, self._buffers.vorticity_magnitude
        grid.run_on_cells(_vorticity_magnitude, u.packed, magnitude.packed)
        self._scalar_ghosts.fill(magnitude)
        strength = grid.number(self._setup.confinement * min(grid.spacing))
        grid.run_on_cells(_add_confinement, u.packed, magnitude.packed, strength, total.packed)
