"""The body forces: the user's own, buoyancy, and vorticity confinement."""

from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value, Vector, cross, maximum, norm
from texels.fluid._grid import DeviceNumbers, Grid, GridField, GridLayout, Recorded, packed_or_none
from texels.fluid._setup import Setup, without_repeats
from texels.fluid._state import FlowState, ScalarBuffers
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import curl
from texels.runtime import compiled, move


@compiled()
def _vorticity_magnitude(span: Span, layout: GridLayout, u: Array, out: Array) -> None:
    for cells in layout.cells(span):
        cells.store(out, 0, norm(curl(cells, u)))


@compiled()
def _sum_forces(
    span: Span,
    layout: GridLayout,
    user_force: Array | None,
    buoyant: tuple[tuple[Array, tuple[Value, ...]], ...],
    confinement: tuple[Array, Array, Value] | None,
    largest: Array,
    out: Array,
) -> None:
    """Sum the accelerations, and record the largest.

    `buoyant` has each scalar with its buoyancy. `confinement` has u, |ω| and a strength, and adds
    strength × (n × ω), where n is the unit vector along ∇|ω|.
    """
    for cells in layout.cells(span):
        total: list[Any] = [
            0 if user_force is None else cells.load(user_force, c) for c in layout.axes
        ]
        for scalar, buoyancy in buoyant:
            total = [a + b * cells.load(scalar) for a, b in zip(total, buoyancy, strict=True)]
        if confinement is not None:
            u, magnitude, strength = confinement
            differences = [
                (cells.load(magnitude, 0, stride) - cells.load(magnitude, 0, -stride)) * inverse
                for stride, inverse in zip(layout.strides, layout.inverse_spacing, strict=True)
            ]
            n = Vector((*differences, 0)[:3])
            force = cross(n / maximum(norm(n), 1e-18), curl(cells, u)) * strength
            total = [total[c] + force[c] for c in layout.axes]
        for c in layout.axes:
            cells.store(out, c, total[c])
            cells.record_largest(largest, 0, total[c])


class BodyForces:
    """Sums the accelerations of one flow, at the cell centres."""

    def __init__(
        self, grid: Grid, setup: Setup, state: FlowState, buffers: ScalarBuffers | None
    ) -> None:
        self._grid, self._setup, self._state, self._buffers = grid, setup, state, buffers
        self._vector_ghosts = GhostRules.zero_gradient(grid, setup, grid.ndim)
        self._scalar_ghosts = GhostRules.zero_gradient(grid, setup, 1)
        self._user_force: GridField | None = None
        self._largest_user_force = 0.0
        self._buoyant = tuple(
            (state.scalars[name].packed, tuple(map(grid.number, np.ravel(scalar.buoyancy))))
            for name, scalar in setup.scalars.items()
            if np.any(scalar.buoyancy)
        )
        self._total = GridField(grid, grid.ndim) if self._buoyant or setup.confinement else None
        self._largest = DeviceNumbers(grid.device, 1, grid.dtype)
        self._sum = Recorded(grid.device, self._launch_sum)

    @property
    def acceleration(self) -> GridField | None:
        """The field that `update` fills, or `None` if no force has ever acted on the flow."""
        return self._total or self._user_force

    def set_user_force(self, force: np.ndarray) -> None:
        """Replace the user's acceleration, which has its components along a last axis."""
        force = without_repeats(force)
        self._largest_user_force = float(np.abs(force, dtype=self._grid.dtype).max())
        if self._user_force is None and not self._largest_user_force:
            return
        self._user_force = self._user_force or GridField(self._grid, self._grid.ndim)
        self._user_force.interior[...] = move(np.moveaxis(force, -1, 0), self._grid.device)
        self._vector_ghosts.fill(self._user_force)

    def update(self) -> None:
        """Sum the accelerations of the flow as it is now."""
        self._state.acceleration = self._largest_user_force
        if self._total is not None:
            self._sum(self._user_force)
            self._state.acceleration = self._largest.read()[0]

    def _launch_sum(self, user_force: GridField | None) -> None:
        assert self._total is not None and self._buffers is not None
        grid, u, magnitude = self._grid, self._state.velocity, self._buffers.vorticity_magnitude
        confinement = None
        if self._setup.confinement:
            grid.run_on_cells(_vorticity_magnitude, u.packed, magnitude.packed)
            self._scalar_ghosts.fill(magnitude)
            strength = grid.number(self._setup.confinement * min(grid.spacing))
            confinement = u.packed, magnitude.packed, strength
        self._largest.clear()
        terms = packed_or_none(user_force), self._buoyant, confinement
        grid.run_on_cells(_sum_forces, *terms, self._largest.packed, self._total.packed)
        self._vector_ghosts.fill(self._total)
