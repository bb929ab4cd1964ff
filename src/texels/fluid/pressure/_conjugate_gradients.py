"""Poisson's equation around solids, by preconditioned conjugate gradients.

The preconditioner is the direct solve in the empty box, with Jacobi's correction in the cells that
the solids cut. Filling the solids with fluid changes the operator by a bounded factor, whatever the
spacing, so the number of iterations barely grows with the grid. The first guess is the best multiple
of the solution that the same stage had in the step before.

The coefficients and the test for convergence are on the device, and an iteration after convergence
changes nothing. So the host may launch several before it looks, and the result is the same.
"""

import math
from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value, cast, maximum, where
from texels.fluid._grid import DeviceNumbers, Grid, GridField, GridLayout, Recorded
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import divergence, gradient
from texels.fluid.operators._sums import Sums
from texels.fluid.pressure._poisson import PoissonSolver
from texels.runtime import CPU, Packed, compiled, on_host

MAX_ITERATIONS = 400
# The weight of Jacobi's correction. For a towed disc, 0, 0.3, 0.6 and 1 took 40, 16, 14 and 15
# iterations a step.
JACOBI_WEIGHT = 0.6
# The entries of a velocity's maxima, which are in the order of `VelocityNorms`.
DIVERGENCE, SPEED, CROSSING_RATE = range(3)
# The entries of a solve's status.
RESIDUAL, TARGET, ITERATIONS, ALPHA, BETA = range(5)


def not_converged(reached: float, tolerance: float) -> ArithmeticError:
    """Make the error for a solve that has left more divergence than the tolerance allows."""
    return ArithmeticError(
        f"the pressure solve did not converge: the divergence is {reached:.1e}, and the tolerance "
        f"{tolerance:.1e}. Look for inflow that obstacles trap, for a body that squeezes trapped "
        "fluid, or for passages a cell wide; or use float64 or a larger tolerance."
    )


@compiled()
def _add_jacobi_correction(
    span: Span, layout: GridLayout, solids: Solids, weight: Value, r: Array, z: Array
) -> None:
    """Add to z the difference between Jacobi's step for r around the solids, and without them."""
    whole: Any = sum(2 * inverse * inverse for inverse in layout.inverse_spacing)
    for cells in layout.cells(span):
        diagonal = solids.diagonal(cells)
        correction = where(diagonal > 0, weight / whole - weight / diagonal, 0) * cells.load(r)
        cells.store(z, 0, cells.load(z) + correction)


@compiled()
def _apply_laplacian(span: Span, layout: GridLayout, solids: Solids, z: Array, az: Array) -> None:
    """Set az = ∇²z, with flux only through the open part of each face."""
    for cells in layout.cells(span):

        def flux(k: int, offset: Any) -> Value:
            return solids.open_fraction(cells, k, offset) * gradient(cells, z, k, offset)  # noqa: B023

        cells.store(az, 0, divergence(cells, flux))


@compiled()
def _start(span: Span, maxima: Array, limits: tuple[Value, Value, Value], status: Array) -> None:
    """Set the residual at which to stop, from the divergence and the speed of the velocity."""
    per_speed, rounding, negligible_speed = limits
    target = maximum(per_speed * maxima[SPEED], rounding * maxima[DIVERGENCE])
    status[TARGET] = where(maxima[SPEED] < negligible_speed, math.inf, target)
    status[ITERATIONS] = 0


@compiled()
def _find_coefficients(
    span: Span, is_guess: bool, sums: Array, last_p_dot_ap: Array, status: Array
) -> None:
    """Find the beta that makes p = z + beta p conjugate to the last p, and the best step along it.

    ∇² is negative definite, so p·Ap is negative. `last_p_dot_ap` is zero if there is no last p.
    """
    r_dot_z, z_dot_az, z_dot_ap = (sums[k] for k in range(3))
    beta = cast(0, sums.dtype)
    if not is_guess:
        beta = where(last_p_dot_ap[0] < 0, -z_dot_ap / last_p_dot_ap[0], 0)
    p_dot_ap = z_dot_az + where(beta == 0, 0, beta * z_dot_ap)
    goes_on = p_dot_ap < 0
    if not is_guess:
        goes_on &= status[RESIDUAL] > status[TARGET]
        status[ITERATIONS] += goes_on
    status[ALPHA], status[BETA] = where(goes_on, r_dot_z / p_dot_ap, 0), where(goes_on, beta, 0)
    status[RESIDUAL] = 0
    last_p_dot_ap[0] = 0 if is_guess else p_dot_ap


@compiled()
def _update_solution(
    span: Span,
    layout: GridLayout,
    status: Array,
    z: Array,
    az: Array,
    directions: tuple[Array, Array] | None,
    r: Array,
    unpadded_r: Array,
    x: Array,
) -> None:
    """Add alpha p to x, and take alpha Ap from r. With no `directions`, z is the first guess."""
    alpha, beta = status[ALPHA], status[BETA]
    for cells in layout.cells(span):
        p, ap, old_r = cells.load(z), cells.load(az), cells.load(r)
        if directions is None:
            cells.store(x, 0, alpha * p)
        else:
            # If beta is 0, the old directions may be anything.
            p += where(beta == 0, 0, beta * cells.load(directions[0]))
            ap += where(beta == 0, 0, beta * cells.load(directions[1]))
            cells.store(x, 0, cells.load(x) + alpha * p)
            cells.store(directions[0], 0, p)
            cells.store(directions[1], 0, ap)
        residual = old_r - alpha * ap
        cells.store(r, 0, residual)
        cells.unpadded.store(unpadded_r, residual)
        cells.record_largest(status, RESIDUAL, residual)


class ConjugateGradients:
    """The solver of one flow. Write b to `residual`. `iterations` counts those of all its solves."""

    def __init__(
        self,
        grid: Grid,
        solids: Packed,
        poisson: PoissonSolver,
        ghosts: GhostRules,
        maxima: DeviceNumbers,
        negligible_speed: float,
    ) -> None:
        self._grid, self._solids, self._poisson, self._ghosts = grid, solids, poisson, ghosts
        self._maxima, self._negligible_speed = maxima, negligible_speed
        self.residual, self._z, self._az, self._p, self._ap = (GridField(grid, 1) for _ in range(5))
        self._sums, self._status = Sums(grid, 3), DeviceNumbers(grid.device, 5, grid.dtype)
        self._last_p_dot_ap = DeviceNumbers(grid.device, 1, np.float64)
        self._iterate = Recorded(grid.device, self._launch_iteration)
        self._last_iterations: dict[GridField, int] = {}
        self.iterations = 0

    def solve(self, x: GridField, tolerance: float) -> None:
        """Solve ∇²x = b, with the present x as the shape of the first guess."""
        grid = self._grid
        per_speed, rounding = 0.5 * tolerance / min(grid.spacing), 8 * np.finfo(grid.dtype).eps
        limits = tuple(map(grid.number, (per_speed, rounding, self._negligible_speed)))
        _start.run(grid.device, 1, self._maxima.packed, limits, self._status.packed)
        self._step_along(x, x, is_guess=True)
        on_host(grid.device, lambda: self._converge(x, tolerance))

    def _converge(self, x: GridField, tolerance: float) -> None:
        launched = 0
        if self._grid.device != CPU:
            # A wasted iteration costs less than a wait for the GPU only on a small grid.
            launched = max(self._last_iterations.get(x, 0) - (not self._poisson.is_recorded), 0)
            for _ in range(launched):
                self._iterate(x)
        while True:
            residual, target, iterations, *_ = self._status.read()
            if residual <= target:
                break
            if not math.isfinite(residual):
                raise FloatingPointError("the velocity is no longer finite")
            if iterations < launched or launched >= MAX_ITERATIONS:
                speed = self._maxima.read()[SPEED]
                raise not_converged(residual * min(self._grid.spacing) / speed, tolerance)
            self._iterate(x)
            launched += 1
        self._last_iterations[x] = int(iterations)
        self.iterations += int(iterations)

    def _launch_iteration(self, x: GridField) -> None:
        grid, z = self._grid, self._z
        self._poisson.solve(z)
        correction = self._solids, grid.number(JACOBI_WEIGHT), self.residual.packed, z.packed
        grid.run_on_cells(_add_jacobi_correction, *correction)
        self._ghosts.fill(z)
        self._step_along(z, x, is_guess=False)

    def _step_along(self, z: GridField, x: GridField, is_guess: bool) -> None:
        grid, r, az, status = self._grid, self.residual, self._az, self._status.packed
        grid.run_on_cells(_apply_laplacian, self._solids, z.packed, az.packed)
        self._sums.take((z, r), (z, az), (z, self._ap))
        sums = self._sums.totals.packed, self._last_p_dot_ap.packed
        _find_coefficients.run(grid.device, 1, is_guess, *sums, status)
        directions = None if is_guess else (self._p.packed, self._ap.packed)
        results = r.packed, self._poisson.rhs, x.packed
        grid.run_on_cells(_update_solution, status, z.packed, az.packed, directions, *results)
