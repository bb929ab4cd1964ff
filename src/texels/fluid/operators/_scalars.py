"""The terms of one scalar's equation, and the scalar's flux through the sides and the solids."""

import math
from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value
from texels.fluid._grid import DeviceNumbers, Grid, GridField, GridLayout, Recorded, packed_or_none
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, ScalarBuffers
from texels.fluid.bodies._geometry import Geometry
from texels.fluid.bodies._scalar_walls import ADDED, MAX_CONDUCTANCE, ScalarWalls, find_transfer
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._diffusion import (
    MAX_EULER_STIFFNESS,
    ImplicitDiffusion,
    largest_eigenvalue,
    smallest_scalar_eigenvalue,
)
from texels.fluid.operators._ghosts import ConditionKind, GhostRules, held_value
from texels.fluid.operators._stencils import add_scaled, laplacian
from texels.fluid.operators._transport import Transport, copy_cells
from texels.runtime import Native, compiled, move, pack

# Diffusion takes up to this many explicit substeps, and beyond that one backward Euler step, which
# is then quicker. Neither makes a new extreme, as Crank and Nicolson's rule would.
MAX_DIFFUSION_SUBSTEPS = 128
IMPLICIT_TOLERANCE = 1e-6


@compiled()
def _diffuse(
    span: Span,
    layout: GridLayout,
    diffusivity_dt: Array,
    walls: ScalarWalls | None,
    field: Array,
    is_explicit: Value,
    out: Array,
) -> None:
    """Take one of Euler's steps if `is_explicit` is 1. If it is 0, write only that step's change."""
    weight = diffusivity_dt[0]
    for cells in layout.cells(span):
        change = (
            weight * laplacian(cells, field, 0)
            if walls is None
            else walls.change(cells, field, weight, is_explicit > 0)
        )
        cells.store(out, 0, is_explicit * cells.load(field) + change)


@compiled()
def _add_source(
    span: Span, layout: GridLayout, step: Array, source: Array | None, largest: Array, field: Array
) -> None:
    """Add the source for a time to the field, and record the largest |field|."""
    for cells in layout.cells(span):
        value = cells.load(field)
        if source is not None:
            value += step[0] * cells.load(source)
            cells.store(field, 0, value)
        cells.record_largest(largest, 0, value)


@compiled()
def _sum_implicit_transfer(
    span: Span, layout: GridLayout, diffusivity_dt: Array, walls: ScalarWalls, field: Array
) -> None:
    """Sum in `ADDED` what the surfaces added in the backward Euler step that ended at `field`."""
    assert walls.transfer is not None
    for cells in layout.cells(span):
        added = diffusivity_dt[0] * walls.surface_inflow(cells, field)
        cells.store(walls.transfer, ADDED, cells.load(walls.transfer, ADDED) + added)


@compiled()
def _solid_inflow(
    span: Span,
    layout: GridLayout,
    solids: Solids,
    walls: ScalarWalls | None,
    diffusivity: Value,
    last_dt: Value | None,
    field: Array,
    out: Array,
) -> None:
    """Write what the solid in each cell gives to the fluid, for unit time and volume.

    For a body, that is the mean over the last step, or if there is none, what now diffuses from it.
    """
    for cells in layout.cells(span):
        inflow: Any = 0 * cells.load(field)
        if solids.outside_obstacles is not None:
            gain = laplacian(cells, field, 0) if walls is None else walls.face_inflow(cells, field)
            inflow -= diffusivity * (1 - cells.load(solids.outside_obstacles)) * gain
        if walls is not None and walls.transfer is not None:
            if last_dt is None:
                inflow += diffusivity * walls.surface_inflow(cells, field)
            else:
                inflow += cells.load(walls.transfer, ADDED) / last_dt
        cells.store(out, 0, inflow)


class ScalarEquation:
    """The operators of one scalar.

    `values` holds the scalar in the fluid of each cell. Users see the mean over the whole cell, in
    which a body counts with the value that it holds, or if it insulates, with `inside_bodies`.
    """

    def __init__(
        self,
        grid: Grid,
        setup: Setup,
        name: str,
        state: FlowState,
        buffers: ScalarBuffers,
        transport: Transport,
        geometry: Geometry | None,
    ) -> None:
        scalar = setup.scalars[name]
        self._grid, self._setup, self._name, self._state = grid, setup, name, state
        self._diffusivity, self._transport, self._geometry = scalar.diffusivity, transport, geometry
        self.values, self._spare, self.inside_bodies = state.scalars[name], buffers.provisional, 0.0
        self._largest, self._diffusivity_dt, self._source_dt = (
            DeviceNumbers(grid.device, 1, grid.dtype) for _ in range(3)
        )
        self._ghosts = GhostRules.for_scalar(grid, setup, name, ConditionKind.DIRICHLET)
        self._upwind_ghosts = GhostRules.for_scalar(grid, setup, name, ConditionKind.CONSTANT)
        self._volume = None if geometry is None else geometry.volume
        self._walls, self._transfer, held = None, None, np.zeros((len(setup.obstacles), 2))
        for k, body in setup.bodies.items():
            held[k] = name in body.scalars, body.scalars.get(name, 0.0)
        self._held = move(held, grid.device, grid.dtype) if held[:, 0].any() else None
        eigenvalues = smallest_scalar_eigenvalue(grid), largest_eigenvalue(grid)
        if geometry is not None and geometry.volume is not None:
            if self._held is not None and self._diffusivity:
                self._transfer = GridField(grid, 3)
            make: Any = ScalarWalls
            fields = geometry.aperture, geometry.volume, self._transfer
            self._walls = pack(make(*map(packed_or_none, fields)))
            eigenvalues = 0.0, MAX_CONDUCTANCE * eigenvalues[1]
        self._fastest_decay = self._diffusivity * eigenvalues[1]
        self._implicit = ImplicitDiffusion(
            grid, self._ghosts, buffers.iterates, eigenvalues, self._walls
        )
        self._is_insulated = self._held is None and all(
            held_value(side, name) is None for pair in setup.sides for side in pair
        )
        self._last_dt: float | None = None
        self._saved_fluxes: list[float] | None = None
        self._source = None
        if scalar.source.any():
            self._source = GridField(grid, 1)
            self._source.interior[0] = move(scalar.source, grid.device)
        self._diffuse_explicitly = Recorded(grid.device, self._launch_substeps)
        self._add_source = Recorded(grid.device, self._launch_source)
        self._finish = Recorded(grid.device, self._launch_finish)
        self.set_cell_means(move(scalar.initial, grid.device), is_new=True)

    def cell_means(self) -> Native:
        """Give a new array of the mean over each cell, of the fluid and the bodies together."""
        values, xp = self.values.interior[0], self._grid.xp
        if self._volume is None or self._geometry is None:
            return values.copy()
        solid = self._grid.number(self.inside_bodies)
        if self._held is not None:
            rows = self._held[self._geometry.nearest_body().astype(np.int32)]
            solid = xp.where(rows[..., 0] > 0, rows[..., 1], solid)
        volume = self._volume.interior[0]
        means = volume * values + (1 - volume) * solid
        return xp.clip(means, xp.minimum(values, solid), xp.maximum(values, solid))

    def set_cell_means(self, given: Native, is_new: bool = False) -> None:
        """Replace the scalar by an array on its device. A cell that is given its own mean is kept."""
        given = given.astype(self._grid.dtype, copy=False)
        if self._volume is not None:
            is_kept = self._grid.xp.zeros((), bool) if is_new else given == self.cell_means()
            values = self._grid.xp.where(is_kept, self.values.interior[0], given)
            if not is_kept.all():
                self.inside_bodies = self._value_inside_bodies(given, self._volume.interior[0])
            given = values
        self.values.interior[0] = given
        self._last_dt = self._saved_fluxes = None
        self._meet_boundaries(is_first=True)

    def _value_inside_bodies(self, given: Native, volume: Native) -> float:
        """Give the mean of the values that are given where the insulating bodies are.

        If those are all outside the box, it is the mean over the box. If there are none, it is only
        the value from which the conserved total is counted, for which the held one is best.
        """
        held = [body.scalars.get(self._name) for body in self._setup.bodies.values()]
        if None not in held:
            return float(np.mean(np.array(held)))
        solid = 1 - volume
        if self._held is not None and self._geometry is not None:
            solid *= 1 - self._held[:, 0][self._geometry.nearest_body().astype(np.int32)]
        if (inside := solid == 1).any():
            return float(given[inside].mean(dtype=np.float64))
        if not solid.any():
            return float(given.mean(dtype=np.float64))
        weights = solid[solid > 0].astype(np.float64)
        return float((weights * given[solid > 0]).sum() / weights.sum())

    def restore(self, values: Native, inside_bodies: float, fluxes: list[float] | None) -> None:
        """Take the scalar in the fluid exactly as it is, with the obstacles' fluxes if they are known."""
        self._meet_boundaries(is_first=True)  # A source may since have changed the held cells.
        self.values.interior[0], self.inside_bodies = values, inside_bodies
        self._ghosts.fill(self.values)
        self._last_dt, self._saved_fluxes = None, fluxes

    def step(self) -> None:
        """Advance the scalar by the step that the velocity has just taken."""
        grid, rate = self._grid, self._state.norms.crossing_rate
        substeps = math.ceil(min(grid.dt * self._fastest_decay / MAX_EULER_STIFFNESS, 1e18))
        is_implicit = substeps > MAX_DIFFUSION_SUBSTEPS
        # Half of the diffusion comes before the advection, which is Strang's splitting.
        before = 0 if is_implicit else substeps // 2
        if substeps:
            self._diffusivity_dt.write(
                self._diffusivity * grid.dt / (1 if is_implicit else substeps)
            )
        self._transport.start(self.values, self._upwind_ghosts, rate, self.inside_bodies)
        if before:
            self._diffuse_explicitly(before, True)
        # An equal part of the source follows each substep, so that a long step leaves a plume.
        add_source = None if self._source is None else self._add_source
        if add_source is not None:
            self._source_dt.write(grid.dt / max(self._transport.substeps, 1))
        self._transport.advect(self.values, self._upwind_ghosts, add_source)
        if is_implicit:
            self._diffuse_implicitly()
        elif substeps:
            self._diffuse_explicitly(substeps - before, not before)
        self._finish()
        self._last_dt, self._saved_fluxes = grid.dt, None
        if not math.isfinite(self._largest.read()[0]):
            raise FloatingPointError(f"the scalar {self._name} is no longer finite")

    def _meet_boundaries(self, is_first: bool) -> None:
        """Set the cells that bodies hold, and the ghosts, for the first time in a step or again."""
        if self._transfer is not None and self._geometry is not None:
            fields = *self._geometry.packed_centre_fields(), self._held, self.values.packed
            keep_added = self._grid.number(not is_first)
            self._grid.run_on_cells(find_transfer, self._walls, *fields, keep_added)
        self._ghosts.fill(self.values)

    def _run_diffuse(self, field: GridField, is_explicit: bool, out: GridField) -> None:
        grid, fixed = self._grid, (self._diffusivity_dt.packed, self._walls)
        grid.run_on_cells(_diffuse, *fixed, field.packed, grid.number(is_explicit), out.packed)

    def _launch_substeps(self, substeps: int, is_first: bool) -> None:
        latest, other = self.values, self._spare
        self._meet_boundaries(is_first)
        for _ in range(substeps):
            self._run_diffuse(latest, True, other)
            self._ghosts.fill(other)
            latest, other = other, latest
        if latest is not self.values:
            copy_cells(self._grid, latest, self.values)

    def _diffuse_implicitly(self) -> None:
        grid, diffusivity_dt = self._grid, self._diffusivity * self._grid.dt
        self._meet_boundaries(is_first=True)
        self._run_diffuse(self.values, False, self._spare)
        change = self._implicit.solve(diffusivity_dt, 1.0, IMPLICIT_TOLERANCE, self._spare)
        if self._is_insulated:  # Any mean is rounding error, which the stiffness has magnified.
            cells = change.interior[0]
            if self._volume is None:
                cells -= grid.number(float(cells.mean(dtype=np.float64)))
            else:
                volume = self._volume.interior[0]
                cells -= (cells * volume).sum(dtype=np.float64) / volume.sum(dtype=np.float64)
        add_scaled(grid, self.values, 1.0, change, self.values)
        if self._transfer is not None:
            self._ghosts.fill(self.values)
            fixed = self._diffusivity_dt.packed, self._walls
            grid.run_on_cells(_sum_implicit_transfer, *fixed, self.values.packed)

    def _launch_source(self) -> None:
        arguments = packed_or_none(self._source), self._largest.packed, self.values.packed
        self._grid.run_on_cells(_add_source, self._source_dt.packed, *arguments)

    def _launch_finish(self) -> None:
        self._largest.clear()
        self._launch_source()
        self._ghosts.fill(self.values)

    def side_fluxes(self) -> np.ndarray:
        """Give what is carried and diffuses into the box in unit time, by axis and end."""
        grid, geometry, fluxes = self._grid, self._geometry, np.zeros((self._grid.ndim, 2))
        for axis, end in np.ndindex(fluxes.shape):
            face = grid.interior[axis].stop if end else grid.interior[axis].start

            def layer(field: GridField, component: int, index: int, axis: int = axis) -> Native:
                cells = *grid.interior[:axis], index, *grid.interior[axis + 1 :]
                return field.padded[component][cells].astype(np.float64)

            inner, ghost = (layer(self.values, 0, i) for i in (face - end, face - 1 + end))
            inflow = (1 - 2 * end) * layer(self._state.velocity, axis, face)
            on_side = (inner + ghost) / 2
            if not self._setup.periodic[axis]:
                on_side = grid.xp.where(inflow > 0, on_side, inner)
            if geometry is not None:
                inflow *= layer(geometry.drag, axis, face) >= 0
            flux = inflow * on_side + self._diffusivity * (ghost - inner) / grid.spacing[axis]
            if geometry is not None and geometry.aperture is not None:
                flux *= layer(geometry.aperture, axis, face)
            fluxes[axis, end] = float(flux.sum()) * math.prod(grid.spacing) / grid.spacing[axis]
        return fluxes

    def obstacle_fluxes(self) -> np.ndarray:
        """Give what each obstacle adds to the fluid in unit time."""
        grid, geometry, count = self._grid, self._geometry, len(self._setup.obstacles)
        if geometry is None or not self._diffusivity:
            return np.zeros(count)
        if self._saved_fluxes is not None:
            return np.array(self._saved_fluxes)
        last_dt = None if self._last_dt is None else grid.number(self._last_dt)
        numbers = grid.number(self._diffusivity), last_dt
        fields = self.values.packed, self._spare.packed
        grid.run_on_cells(_solid_inflow, geometry.solids, self._walls, *numbers, *fields)
        _, owners, (inflow,) = geometry.nonzero_cells(self._spare)
        return np.bincount(owners, inflow, count) * math.prod(grid.spacing)
