"""Implicit diffusion of the velocity or of a scalar, by Chebyshev's iteration.

The operator's spectrum is known, so the iteration needs no sums over the grid.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from texels.compiler import Array, Span, Static, Value
from texels.fluid._grid import CellGroup, DeviceNumbers, Grid, GridField, GridLayout, Recorded
from texels.fluid._setup import Setup
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import add_scaled, laplacian
from texels.runtime import Packed, compiled

# The stiffness of a step is its length times the fastest rate of decay. Up to this stiffness,
# Euler's rule damps every mode without changing its sign, and makes no new extreme.
MAX_EULER_STIFFNESS = 1.0
# The most iterations in one recording. It is even, so that each starts from the same buffer.
ITERATIONS_PER_RECORDING = 32


class Walls(Protocol):
    """The solids, as the diffusion of some field meets them."""

    def damped_laplacian(
        self, cells: CellGroup, field: Array, component: int, diffusivity_dt: Value
    ) -> Value:
        """Give the Laplacian, divided by the weight that the implicit wall term gives each node."""


class ChebyshevStep(NamedTuple):
    """The coefficients of one iteration for x - laplacian_weight × damped_laplacian(x) = rhs."""

    laplacian_weight: Any
    diffusivity_dt: Any
    relaxation: Any
    extrapolation: Any


@compiled()
def _iterate_chebyshev(
    span: Span,
    layout: GridLayout,
    steps: Array,
    iteration: Value,
    components: int,
    rhs: Array,
    walls: Walls | None,
    latest: Array,
    older: Array,
) -> None:
    """Make the next guess from the last two, and write it over the older."""
    step = ChebyshevStep(*steps.load(4 * iteration, 4, 4).split())
    for cells in layout.cells(span):
        for c in range(components):
            x = cells.load(latest, c)
            diffusion = step.laplacian_weight * (
                laplacian(cells, latest, c)
                if walls is None
                else walls.damped_laplacian(cells, latest, c, step.diffusivity_dt)
            )
            relaxed = x + step.relaxation * (cells.load(rhs, c) - x + diffusion)
            cells.store(older, c, relaxed + step.extrapolation * (relaxed - cells.load(older, c)))


def _extrapolations(spectral_radius: float) -> Iterator[float]:
    """Give the extrapolation of each of Chebyshev's iterations in turn."""
    yield 0.0
    weight = 2.0
    while True:
        weight = 1 / (1 - spectral_radius**2 * weight / 4)
        yield weight - 1


class ImplicitDiffusion:
    """The implicit solve for one field. The eigenvalues of -∇² that matter lie in `eigenvalues`."""

    def __init__(
        self,
        grid: Grid,
        ghosts: GhostRules,
        iterates: tuple[GridField, GridField],
        eigenvalues: tuple[float, float],
        walls: Packed | None,
    ) -> None:
        self._grid, self._ghosts, self._iterates = grid, ghosts, iterates
        self._eigenvalues, self._walls = eigenvalues, walls
        self._host_steps = np.zeros((ITERATIONS_PER_RECORDING, len(ChebyshevStep._fields)))
        self._steps = DeviceNumbers(grid.device, self._host_steps.shape, grid.dtype)
        self._iterate = Recorded(grid.device, self._launch_iterations)

    def solve(
        self, diffusivity_dt: float, theta: float, tolerance: float, change: GridField
    ) -> GridField:
        """Give a buffer with the x for which (1 - theta diffusivity_dt ∇²) x is the explicit `change`.

        It may miss the fraction `tolerance` of the stiffest mode. It cannot itself be recorded.
        """
        grid, (smallest, largest) = self._grid, self._eigenvalues
        theta_dt, (latest, older) = theta * diffusivity_dt, self._iterates
        # The operator's eigenvalues lie within `radius` of `centre`.
        centre = 1 + theta_dt * (largest + smallest) / 2
        radius = theta_dt * (largest - smallest) / 2
        lowest = 1 + theta_dt * smallest
        grid.clear(older)
        # The first guess is exact for the smoothest mode, whose error would otherwise add up in time.
        add_scaled(grid, older, 1 / lowest, change, out=latest)
        self._ghosts.fill_homogeneous(latest)
        reduction = tolerance * lowest / (centre + radius)
        iterations = math.ceil(math.acosh(1 / reduction) / math.acosh(centre / radius))
        self._host_steps[:] = ChebyshevStep(theta_dt, diffusivity_dt, 1 / centre, 0.0)
        extrapolations = _extrapolations(radius / centre)
        for done in range(0, iterations, ITERATIONS_PER_RECORDING):
            batch = min(iterations - done, ITERATIONS_PER_RECORDING)
            self._host_steps[:batch, -1] = list(islice(extrapolations, batch))
            self._steps.write(self._host_steps)
            self._iterate(batch, change)
        return self._iterates[iterations % 2]

    def _launch_iterations(self, iterations: int, rhs: GridField) -> None:
        grid, (latest, older) = self._grid, self._iterates
        run = grid.run_on_faces if rhs.components > 1 else grid.run_on_cells
        fixed = Static(rhs.components), rhs.packed, self._walls
        for k in range(iterations):
            run(_iterate_chebyshev, self._steps.packed, k, *fixed, latest.packed, older.packed)
            latest, older = older, latest
            self._ghosts.fill_homogeneous(latest)


def largest_eigenvalue(grid: Grid) -> float:
    """Bound the eigenvalues of -∇² from above."""
    return sum(4 / h**2 for h in grid.spacing)


def smallest_scalar_eigenvalue(grid: Grid) -> float:
    """Bound the eigenvalues of the modes in a scalar's change.

    Diffusion changes the mean only through a side that sets the scalar, so no mode is constant.
    """
    return min(_quarter_wave_eigenvalues(grid))


def smallest_velocity_eigenvalue(grid: Grid, setup: Setup) -> float:
    """Bound the eigenvalues of the modes in the velocity's change."""
    if setup.obstacles:  # the faces beside an obstacle barely feel their neighbours
        return 0.0
    has_wall = [any(not isinstance(side, str) for side in pair) for pair in setup.sides]
    return float(np.dot(_quarter_wave_eigenvalues(grid), has_wall))


def _quarter_wave_eigenvalues(grid: Grid) -> list[float]:
    """Give the eigenvalue of -∇² for a quarter of a wave along each axis."""
    pairs = zip(grid.shape, grid.spacing, strict=True)
    return [(2 / h * math.sin(math.pi / (4 * n + 2))) ** 2 for n, h in pairs]
