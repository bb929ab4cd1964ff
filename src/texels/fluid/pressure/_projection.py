"""The projection, which takes the divergence out of a velocity.

It solves ∇²φ = ∇·u and subtracts ∇φ from u. In an empty box the solve is direct, and with solids it
is by conjugate gradients.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value, maximum, register_bytes, where
from texels.fluid._grid import GRAIN, DeviceNumbers, Grid, GridField, GridLayout
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, VelocityNorms
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import divergence, gradient
from texels.fluid.operators._sums import Sums
from texels.fluid.pressure._conjugate_gradients import (
    CROSSING_RATE,
    DIVERGENCE,
    SPEED,
    ConjugateGradients,
    not_converged,
)
from texels.fluid.pressure._poisson import poisson_solver
from texels.runtime import Packed, compiled, on_host

# A solve is only as exact as rounding allows in its own largest term, so it may need repeating.
MAX_REPEATS = 5
# The first of several stages may leave this many times the tolerance, which the next removes. If the
# second did too, the last pressure would be noisy: a cylinder's drag by 1%, in place of 0.02%.
FIRST_STAGE_TOLERANCE_FACTOR = 10.0


@compiled()
def _measure_velocity(
    span: Span,
    layout: GridLayout,
    u: Array,
    solids: Solids | None,
    maxima: Array | None,
    out: Array | None,
) -> None:
    """Write ∇·u to `out`, which has ghosts only if there are solids, and record the norms of `u`."""
    for cells in layout.cells(span):
        if solids is None:
            div_u = divergence(cells, partial(cells.load, u))
        else:
            div_u = divergence(cells, partial(solids.volume_flux, cells, u))
            if solids.velocity is not None:  # two bodies may meet in a cell that holds no fluid
                div_u = where(solids.diagonal(cells) > 0, div_u, 0)
        if maxima is not None:
            speeds = [
                maximum(abs(cells.load(u, k)), abs(cells.load(u, k, layout.strides[k])))
                for k in layout.axes
            ]
            rate: Any = sum(s * d for s, d in zip(speeds, layout.inverse_spacing, strict=True))
            cells.record_largest(maxima, DIVERGENCE, div_u)
            cells.record_largest(maxima, SPEED, maximum(maximum(speeds[0], speeds[1]), speeds[-1]))
            cells.record_largest(maxima, CROSSING_RATE, rate)
        if out is not None:
            (cells.unpadded if solids is None else cells.padded).store(out, div_u)


@compiled()
def _subtract_gradient(
    span: Span,
    layout: GridLayout,
    potential: Array,
    solids: Solids | None,
    step: Array,
    fraction: Value,
    u: Array,
    pressure: Array,
) -> None:
    """Take ∇φ from u, and add to the pressure φ over this fraction of the step."""
    inverse_dt = 1 / (fraction * step[0])
    for cells in layout.cells(span):
        new_u = [cells.load(u, k) - gradient(cells, potential, k) for k in layout.axes]
        if solids is not None:
            new_u = [
                where(solids.is_closed(cells, k), solids.speed(cells, k), new_u[k])
                for k in layout.axes
            ]
        cells.store(pressure, 0, cells.load(pressure) + inverse_dt * cells.load(potential))
        for k in layout.axes:
            cells.store(u, k, new_u[k])


@compiled(grain=GRAIN)
def _subtract_mean(span: Span, total: Array, cells: Value, field: Array) -> None:
    """Take the mean from every element of a field, ghosts included."""
    mean = (total[0] / cells).astype(field.dtype)
    for group in span.groups(register_bytes() // field.dtype.itemsize):
        group.store(field, group.load(field) - mean)


class Projection:
    """The projection of one flow, with its buffers.

    With solids, `guesses` holds the last potential of each stage, from which its next solve starts.
    Wherever a method takes a `fraction`, it is the part of the step that the stage covers.
    """

    def __init__(
        self,
        grid: Grid,
        setup: Setup,
        state: FlowState,
        solids: Packed | None,
        velocity_ghosts: GhostRules,
        stages: int,
    ) -> None:
        self._grid, self._tolerance, self._state = grid, setup.tolerance, state
        self._solids, self._velocity_ghosts = solids, velocity_ghosts
        self.pressure_ghosts = GhostRules.for_pressure(grid, setup)
        self._poisson, self._potential = poisson_solver(grid, setup), GridField(grid, 1)
        self._maxima = DeviceNumbers(grid.device, len(VelocityNorms._fields), grid.dtype)
        # Under this speed, the terms of the solve lose digits to underflow.
        limits = np.finfo(grid.dtype)
        self._negligible_speed = max(float(limits.tiny / limits.eps**2), 1e-100)
        self._solver, self.guesses = None, list[GridField]()
        if solids is not None:
            shared = self._poisson, self.pressure_ghosts, self._maxima, self._negligible_speed
            self._solver = ConjugateGradients(grid, solids, *shared)
            self.guesses = [GridField(grid, 1) for _ in range(stages)]
        # With no outflow, nothing else keeps the pressure around solids from drifting by a constant.
        self._is_cell = None
        if solids is not None and all(side != "outflow" for pair in setup.sides for side in pair):
            self._is_cell, self._pressure_sum = GridField(grid, 1), Sums(grid, 1)
            self._is_cell.interior[...] = 1

    @property
    def iterations(self) -> int:
        """The iterations of all the solves so far."""
        return self._solver.iterations if self._solver else 0

    def measure(self, u: GridField) -> VelocityNorms:
        """Give the norms of a velocity whose ghosts are filled."""
        self._record_norms(u)
        return self._read_norms()

    def project(self, u: GridField, fraction: float, stage: int | None = None) -> None:
        """Correct `u`, and add to the pressure what would have made that correction."""
        factor = FIRST_STAGE_TOLERANCE_FACTOR if stage == 0 else 1.0
        self._project(u, fraction, stage, factor * self._tolerance)

    def project_to_tolerance(self, u: GridField, fraction: float, stage: int | None = None) -> None:
        """Project until the divergence is measured to be under the tolerance, and set the norms."""
        self._project(u, fraction, stage, self._tolerance)
        if self._is_cell is not None:
            grid, pressure, total = self._grid, self._state.pressure, self._pressure_sum
            total.take((pressure, self._is_cell))
            arguments = total.totals.packed, math.prod(grid.shape), pressure.packed
            _subtract_mean.run(grid.device, pressure.size, *arguments)
        self._record_norms(u)
        on_host(self._grid.device, lambda: self._repeat_if_needed(u, fraction))

    def _repeat_if_needed(self, u: GridField, fraction: float) -> None:
        state = self._state
        first = norms = self._read_norms()
        for _ in range(MAX_REPEATS):
            if norms.divergence <= self._tolerance * norms.speed:
                state.norms = norms
                return
            # The velocity was all divergence, as in a fluid at rest; or it has died away.
            if norms.speed < max(self._tolerance * first.speed, self._negligible_speed):
                self._grid.clear(u)
                self._velocity_ghosts.fill(u)
                state.norms = self.measure(u)
                return
            self._project(u, fraction, None, self._tolerance)
            norms = self.measure(u)
        raise not_converged(norms.divergence / norms.speed, self._tolerance)

    def _record_norms(self, u: GridField, divergence: GridField | None = None) -> None:
        self._maxima.clear()
        results = self._maxima.packed, divergence and divergence.packed
        self._grid.run_on_cells(_measure_velocity, u.packed, self._solids, *results)

    def _read_norms(self) -> VelocityNorms:
        largest_divergence, speed, crossing_rate = self._maxima.read()
        if not math.isfinite(largest_divergence + speed):
            raise FloatingPointError("the velocity is no longer finite")
        return VelocityNorms(largest_divergence * min(self._grid.spacing), speed, crossing_rate)

    def _project(self, u: GridField, fraction: float, stage: int | None, tolerance: float) -> None:
        grid, potential, pressure = self._grid, self._potential, self._state.pressure
        self._velocity_ghosts.fill(u)
        if self._solver is None:
            grid.run_on_cells(_measure_velocity, u.packed, None, None, self._poisson.rhs)
            self._poisson.solve(potential)
        else:
            if stage is None:
                grid.clear(potential)
            else:
                potential = self.guesses[stage]
            self._record_norms(u, self._solver.residual)
            self._solver.solve(potential, tolerance)
        self.pressure_ghosts.fill(potential)
        time, results = (grid.packed_dt, grid.number(fraction)), (u.packed, pressure.packed)
        grid.run_on_faces(_subtract_gradient, potential.packed, self._solids, *time, *results)
        self._velocity_ghosts.fill(u)
        self.pressure_ghosts.fill(pressure)
