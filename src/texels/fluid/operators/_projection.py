"""Taking the divergence out of a velocity."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, maximum, where
from texels.fluid._grid import Cells, Fields, Grid, Mesh
from texels.fluid._setup import Setup
from texels.fluid.operators import _ghosts
from texels.fluid.operators._poisson import BoxSolver
from texels.runtime import CPU, Native, compiled, flat, to_host

MOST_ITERATIONS = 400
# A solve is only as exact as rounding allows in its own largest term, so it may need repeating.
MOST_ROUNDS = 5


def _divergence(cells: Cells, flux: Callable[[int, Any], Value], drag: Array | None) -> Value:
    def through(k: int, step: Any) -> Value:
        return (
            flux(k, step) if drag is None else where(cells.get(drag, k, step) < 0, 0, flux(k, step))
        )

    mesh = cells.mesh
    terms = [(through(k, mesh.strides[k]) - through(k, 0)) * mesh.density[k] for k in mesh.axes]
    return sum(terms[1:], terms[0])


def _slope(cells: Cells, potential: Array, k: int, step: Any = 0) -> Value:
    behind = cells.get(potential, 0, step - cells.mesh.strides[k])
    return (cells.get(potential, 0, step) - behind) * cells.mesh.density[k]


@compiled()
def _measure(
    span: Span, mesh: Mesh, u: Array, drag: Array | None, gauges: Array, out: Array | None
) -> None:
    for cells in mesh.cells(span):
        divergence = _divergence(cells, partial(cells.get, u), drag)
        speeds = [
            maximum(abs(cells.get(u, k)), abs(cells.get(u, k, mesh.strides[k]))) for k in mesh.axes
        ]
        crossing: Any = sum(speed * d for speed, d in zip(speeds, mesh.density, strict=True))
        fastest = maximum(maximum(speeds[0], speeds[1]), speeds[-1])
        for gauge, value in enumerate([divergence, fastest, crossing]):
            cells.record_largest(gauges, gauge, value)
        if out is not None:
            cells.bare.store(out, divergence)


@compiled()
def _turn(
    span: Span, mesh: Mesh, guess: Array, kept: Value, direction: Array, bare: Array | None
) -> None:
    """direction = guess + kept * direction, with a copy that has no ghosts if that is wanted."""
    for cells in mesh.cells(span):
        new = cells.bare.load(guess)
        if bare is not None:
            new += where(kept == 0, 0, kept * cells.get(direction))
            cells.bare.store(bare, new)
        cells.put(direction, 0, new)


@compiled()
def _apply(span: Span, mesh: Mesh, potential: Array, drag: Array, out: Array) -> None:
    """The Laplacian, with no flux through closed faces."""
    for cells in mesh.cells(span):
        cells.bare.store(out, _divergence(cells, partial(_slope, cells, potential), drag))


@compiled()
def _descend(
    span: Span,
    mesh: Mesh,
    distance: Value,
    direction: Array,
    image: Array,
    residual: Array,
    gauges: Array,
    potential: Array,
) -> None:
    """Move along `direction`. Its `image` is replaced by a copy of the new residual."""
    for cells in mesh.cells(span):
        left = cells.bare.load(residual) - distance * cells.bare.load(image)
        cells.put(potential, 0, cells.get(potential) + distance * cells.get(direction))
        cells.bare.store(residual, left)
        cells.bare.store(image, left)
        cells.record_largest(gauges, 0, left)


@compiled()
def _correct(
    span: Span,
    mesh: Mesh,
    potential: Array,
    drag: Array | None,
    rate: Value,
    u: Array,
    pressure: Array,
) -> None:
    for cells in mesh.cells(span):
        speeds = [cells.get(u, k) - _slope(cells, potential, k) for k in mesh.axes]
        if drag is not None:
            speeds = [where(cells.get(drag, k) < 0, 0, speeds[k]) for k in mesh.axes]
        cells.put(pressure, 0, cells.get(pressure) + rate * cells.get(potential))
        for k, speed in enumerate(speeds):
            cells.put(u, k, speed)


class Reading(NamedTuple):
    divergence: float  # the largest, times the finest spacing
    speed: float  # of the fastest face
    crossing: float  # cells in unit time, summed over the axes


class Projection:
    """By transforms in an empty box. With obstacles, by conjugate gradients, which they precondition.

    Filling the obstacles with fluid changes the operator by a bounded factor, whatever the spacing,
    so the iterations barely grow with the grid.
    """

    def __init__(
        self, grid: Grid, setup: Setup, drag: Fields | None, sides: _ghosts.Ghosts
    ) -> None:
        self._grid, self._tolerance, self._sides = grid, setup.tolerance, sides
        self._box, self._drag = BoxSolver(grid, setup), drag and drag.packed
        self.ghosts = _ghosts.for_pressure(grid, setup)
        self._potential, self._gauges = Fields(grid, 1), grid.xp.zeros(3, grid.dtype)
        self._residual = grid.xp.zeros(grid.shape, grid.dtype)
        if drag is not None:
            self._direction = Fields(grid, 1)
            self._bare_direction, self._image = (
                grid.xp.zeros_like(self._residual) for _ in range(2)
            )
        self.iterations = 0
        limits = np.finfo(
            grid.dtype
        )  # under this speed, the solve's terms lose digits to underflow
        self._stillness = max(float(limits.tiny / limits.eps**2), 1e-100)

    def _run(self, kernel: Any, *arguments: Any) -> None:
        kernel.run(self._grid.device, self._grid.shape, self._grid.mesh, *arguments)

    def _read(self) -> Reading:
        divergence, speed, crossing = to_host(self._gauges).tolist()
        if not np.isfinite(divergence + speed):
            raise FloatingPointError("the velocity is no longer finite")
        return Reading(divergence * min(self._grid.spacing), speed, crossing)

    def _take_divergence(self, u: Fields) -> None:
        self._gauges.fill(0)
        self._run(_measure, u.packed, self._drag, self._gauges, flat(self._residual))

    def measure(self, u: Fields) -> Reading:
        self._take_divergence(u)
        return self._read()

    def project(self, u: Fields, pressure: Fields, dt: float) -> None:
        """Correct `u`, and add to `pressure` what would have done so in `dt`."""
        self._sides.fill(u)
        self._take_divergence(u)
        self._remove_divergence(u, pressure, dt)

    def settle(self, u: Fields, pressure: Fields, dt: float) -> Reading:
        """`project`, and again until the divergence is seen to be under the tolerance."""
        self.project(u, pressure, dt)
        first = None
        for _ in range(MOST_ROUNDS):
            reading = self.measure(u)
            first = first or reading
            if reading.divergence <= self._tolerance * reading.speed:
                return reading
            # It was all divergence, as at rest; or it has died away.
            if reading.speed < max(self._tolerance * first.speed, self._stillness):
                u.array.fill(0)
                self._sides.fill(u)
                return self.measure(u)
            self._remove_divergence(u, pressure, dt)
        raise self._failure(reading.divergence / reading.speed)

    def _remove_divergence(self, u: Fields, pressure: Fields, dt: float) -> None:
        grid, potential = self._grid, self._potential
        if self._drag is None:
            self._run(
                _turn, flat(self._box.solve(self._residual)), grid.real(0), potential.packed, None
            )
        else:
            self._iterate()
        self.ghosts.fill(potential)
        arguments = potential.packed, self._drag, grid.real(1 / dt), u.packed, pressure.packed
        _correct.run(grid.device, grid.faces, grid.mesh, *arguments)
        self._sides.fill(u)
        self.ghosts.fill(pressure)

    def _iterate(self) -> None:
        grid, direction, reading = self._grid, self._direction, self._read()
        residual, image, bare = flat(self._residual), flat(self._image), flat(self._bare_direction)
        self._potential.array.fill(0)
        self._image[...] = self._residual
        rounding = 8 * float(np.finfo(grid.dtype).eps) * reading.divergence
        goal, speed, previous = (
            max(0.5 * self._tolerance * reading.speed, rounding),
            reading.speed,
            np.inf,
        )
        for _ in range(MOST_ITERATIONS):
            if reading.divergence <= goal or speed < self._stillness:
                return
            guess = self._box.solve(self._image)
            progress = self._dot(guess, self._residual)
            self._run(_turn, flat(guess), grid.real(progress / previous), direction.packed, bare)
            self.ghosts.fill(direction)
            self._run(_apply, direction.packed, self._drag, image)
            curvature = self._dot(self._bare_direction, self._image)
            if not curvature < 0 or not progress < 0:
                break
            self._gauges.fill(0)
            arguments = direction.packed, image, residual, self._gauges, self._potential.packed
            self._run(_descend, grid.real(progress / curvature), *arguments)
            reading, previous = self._read(), progress
            self.iterations += 1
        raise self._failure(reading.divergence / speed)

    def _dot(self, a: Native, b: Native) -> float:
        a, b = a.ravel(), b.ravel()
        # On the CPU, BLAS would start threads of its own.
        total = float(np.einsum("i,i", a, b) if self._grid.device == CPU else a @ b)
        if a.dtype == np.float32 and abs(total) < self._stillness:  # the products underflowed
            return self._dot(a.astype(np.float64), b.astype(np.float64))
        return total

    def _failure(self, reached: float) -> ArithmeticError:
        return ArithmeticError(
            f"the pressure solve did not converge: the divergence is {reached:.1e}, and the tolerance "
            f"{self._tolerance:.1e}. Look for inflow that obstacles trap, or for passages a cell wide; "
            "or use float64 or a larger tolerance."
        )
