"""The projection, which takes the divergence out of a velocity.

It solves ∇²φ = ∇·u and subtracts ∇φ from u. In an empty box the solve is direct. With obstacles it
is by conjugate gradients, for which the direct solve is the preconditioner. Filling the obstacles
with fluid changes the operator by a bounded factor, whatever the spacing, so the number of
iterations barely grows with the grid.
"""

from functools import partial
from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value, maximum, where
from texels.fluid._grid import Grid, GridField, GridLayout, packed_or_none
from texels.fluid._obstacles import is_solid
from texels.fluid._setup import Setup
from texels.fluid._state import VelocityNorms
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._poisson import PoissonSolver
from texels.fluid.operators._stencils import divergence, gradient
from texels.runtime import CPU, Native, compiled, flat, to_host

MAX_ITERATIONS = 400
# A solve is only as exact as rounding allows in its own largest term, so it may need repeating.
MAX_REPEATS = 5
# The entries of the array of maxima, which are in the order of `VelocityNorms`.
DIVERGENCE, SPEED, CROSSING_RATE = range(3)


@compiled()
def _measure_velocity(
    span: Span, layout: GridLayout, u: Array, drag: Array | None, maxima: Array, out: Array
) -> None:
    """Write ∇·u to an array with no ghosts, and record the norms of `u` in `maxima`."""
    for cells in layout.cells(span):
        div_u = divergence(cells, partial(cells.load, u), drag)
        speeds = [
            maximum(abs(cells.load(u, k)), abs(cells.load(u, k, layout.strides[k])))
            for k in layout.axes
        ]
        crossing_rate: Any = sum(s * d for s, d in zip(speeds, layout.inverse_spacing, strict=True))
        fastest = maximum(maximum(speeds[0], speeds[1]), speeds[-1])
        cells.record_largest(maxima, DIVERGENCE, div_u)
        cells.record_largest(maxima, SPEED, fastest)
        cells.record_largest(maxima, CROSSING_RATE, crossing_rate)
        cells.unpadded.store(out, div_u)


@compiled()
def _pad(span: Span, layout: GridLayout, unpadded: Array, out: Array) -> None:
    """Copy an array with no ghosts into a field."""
    for cells in layout.cells(span):
        cells.store(out, 0, cells.unpadded.load(unpadded))


@compiled()
def _update_direction(
    span: Span, layout: GridLayout, z: Array, beta: Value, p: Array, unpadded_p: Array
) -> None:
    """Set p = z + beta p, with ghosts and without. If beta is 0, the old p may be anything."""
    for cells in layout.cells(span):
        new = cells.unpadded.load(z) + where(beta == 0, 0, beta * cells.load(p))
        cells.unpadded.store(unpadded_p, new)
        cells.store(p, 0, new)


@compiled()
def _apply_laplacian(span: Span, layout: GridLayout, p: Array, drag: Array, ap: Array) -> None:
    """Set ap = ∇²p, with no flux through solid faces."""
    for cells in layout.cells(span):
        cells.unpadded.store(ap, divergence(cells, partial(gradient, cells, p), drag))


@compiled()
def _update_solution(
    span: Span,
    layout: GridLayout,
    alpha: Value,
    p: Array,
    ap: Array,
    r: Array,
    maxima: Array,
    potential: Array,
) -> None:
    """Add alpha p to the potential and take alpha ap from r. `ap` then receives a copy of r."""
    for cells in layout.cells(span):
        residual = cells.unpadded.load(r) - alpha * cells.unpadded.load(ap)
        cells.store(potential, 0, cells.load(potential) + alpha * cells.load(p))
        cells.unpadded.store(r, residual)
        cells.unpadded.store(ap, residual)
        cells.record_largest(maxima, DIVERGENCE, residual)


@compiled()
def _subtract_gradient(
    span: Span,
    layout: GridLayout,
    potential: Array,
    drag: Array | None,
    inverse_dt: Value,
    u: Array,
    pressure: Array,
) -> None:
    """Take ∇φ from u, and add φ / dt to the pressure."""
    for cells in layout.cells(span):
        new_u = [cells.load(u, k) - gradient(cells, potential, k) for k in layout.axes]
        if drag is not None:
            new_u = [where(is_solid(cells.load(drag, k)), 0, new_u[k]) for k in layout.axes]
        cells.store(pressure, 0, cells.load(pressure) + inverse_dt * cells.load(potential))
        for k in layout.axes:
            cells.store(u, k, new_u[k])


class Projection:
    """The projection of one flow, with its buffers. `iterations` counts those of all its solves."""

    def __init__(
        self, grid: Grid, setup: Setup, drag: GridField | None, velocity_ghosts: GhostRules
    ) -> None:
        self._grid, self._tolerance, self._drag = grid, setup.tolerance, packed_or_none(drag)
        self._velocity_ghosts = velocity_ghosts
        self.pressure_ghosts = GhostRules.for_pressure(grid, setup)
        self._poisson, self._potential = PoissonSolver(grid, setup), GridField(grid, 1)
        self._maxima = grid.xp.zeros(len(VelocityNorms._fields), grid.dtype)
        self._residual = grid.xp.zeros(grid.shape, grid.dtype)
        self._packed_maxima, self._packed_residual = flat(self._maxima), flat(self._residual)
        if drag is not None:
            self._p = GridField(grid, 1)
            self._unpadded_p, self._ap = (grid.xp.zeros_like(self._residual) for _ in range(2))
        self.iterations = 0
        # Under this speed, the terms of the solve lose digits to underflow.
        limits = np.finfo(grid.dtype)
        self._negligible_speed = max(float(limits.tiny / limits.eps**2), 1e-100)

    def measure(self, u: GridField) -> VelocityNorms:
        """Give the norms of a velocity whose ghosts are filled."""
        self._compute_divergence(u)
        return self._read_norms()

    def project(self, u: GridField, pressure: GridField, dt: float) -> None:
        """Correct `u`, and add to `pressure` what would have made that correction in `dt`."""
        self._velocity_ghosts.fill(u)
        self._compute_divergence(u)
        self._remove_divergence(u, pressure, dt)

    def project_to_tolerance(self, u: GridField, pressure: GridField, dt: float) -> VelocityNorms:
        """Project until the divergence is measured to be under the tolerance, and give the norms."""
        self.project(u, pressure, dt)
        first = None
        for _ in range(MAX_REPEATS):
            norms = self.measure(u)
            first = first or norms
            if norms.divergence <= self._tolerance * norms.speed:
                return norms
            # The velocity was all divergence, as in a fluid at rest; or it has died away.
            if norms.speed < max(self._tolerance * first.speed, self._negligible_speed):
                u.padded.fill(0)
                self._velocity_ghosts.fill(u)
                return self.measure(u)
            self._remove_divergence(u, pressure, dt)
        raise self._not_converged(norms.divergence / norms.speed)

    def _compute_divergence(self, u: GridField) -> None:
        """Put ∇·u in the residual, and the norms of `u` in the maxima."""
        self._maxima.fill(0)
        self._grid.run_on_cells(
            _measure_velocity, u.packed, self._drag, self._packed_maxima, self._packed_residual
        )

    def _read_norms(self) -> VelocityNorms:
        largest_divergence, speed, crossing_rate = to_host(self._maxima).tolist()
        if not np.isfinite(largest_divergence + speed):
            raise FloatingPointError("the velocity is no longer finite")
        return VelocityNorms(largest_divergence * min(self._grid.spacing), speed, crossing_rate)

    def _remove_divergence(self, u: GridField, pressure: GridField, dt: float) -> None:
        """Correct `u` for the divergence that is in the residual."""
        grid, potential = self._grid, self._potential
        if self._drag is None:
            grid.run_on_cells(_pad, flat(self._poisson.solve(self._residual)), potential.packed)
        else:
            self._solve_by_conjugate_gradients()
        self.pressure_ghosts.fill(potential)
        arguments = potential.packed, self._drag, grid.number(1 / dt), u.packed, pressure.packed
        grid.run_on_faces(_subtract_gradient, *arguments)
        self._velocity_ghosts.fill(u)
        self.pressure_ghosts.fill(pressure)

    def _solve_by_conjugate_gradients(self) -> None:
        """Solve for the potential. ∇² is negative definite, so both inner products are negative."""
        grid, p, norms = self._grid, self._p, self._read_norms()
        r, ap, unpadded_p = self._packed_residual, flat(self._ap), flat(self._unpadded_p)
        rounding = 8 * float(np.finfo(grid.dtype).eps) * norms.divergence
        target, speed = max(0.5 * self._tolerance * norms.speed, rounding), norms.speed
        self._potential.padded.fill(0)
        # The preconditioner overwrites its argument, so it is given the copy of r that `ap` holds.
        self._ap[...] = self._residual
        last_r_dot_z = np.inf
        for _ in range(MAX_ITERATIONS):
            if norms.divergence <= target or speed < self._negligible_speed:
                return
            z = self._poisson.solve(self._ap)
            r_dot_z = self._dot(z, self._residual)
            beta = grid.number(r_dot_z / last_r_dot_z)
            grid.run_on_cells(_update_direction, flat(z), beta, p.packed, unpadded_p)
            self.pressure_ghosts.fill(p)
            grid.run_on_cells(_apply_laplacian, p.packed, self._drag, ap)
            p_dot_ap = self._dot(self._unpadded_p, self._ap)
            if not p_dot_ap < 0 or not r_dot_z < 0:
                break
            self._maxima.fill(0)
            alpha = grid.number(r_dot_z / p_dot_ap)
            grid.run_on_cells(
                _update_solution,
                alpha,
                p.packed,
                ap,
                r,
                self._packed_maxima,
                self._potential.packed,
            )
            norms, last_r_dot_z = self._read_norms(), r_dot_z
            self.iterations += 1
        raise self._not_converged(norms.divergence / speed)

    def _dot(self, a: Native, b: Native) -> float:
        a, b = a.ravel(), b.ravel()
        # On the CPU, BLAS would start threads of its own.
        total = float(np.einsum("i,i", a, b) if self._grid.device == CPU else a @ b)
        if (
            a.dtype == np.float32 and abs(total) < self._negligible_speed
        ):  # the products underflowed
            return self._dot(a.astype(np.float64), b.astype(np.float64))
        return total

    def _not_converged(self, reached: float) -> ArithmeticError:
        return ArithmeticError(
            f"the pressure solve did not converge: the divergence is {reached:.1e}, and the tolerance "
            f"{self._tolerance:.1e}. Look for inflow that obstacles trap, or for passages a cell wide; "
            "or use float64 or a larger tolerance."
        )
