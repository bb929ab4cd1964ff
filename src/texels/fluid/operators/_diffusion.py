"""Diffusion of the velocity and of scalars: explicit where that is stable, and implicit beyond."""

import math
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Static, Value, where
from texels.fluid._grid import Grid, GridField, GridLayout, packed_or_none
from texels.fluid._obstacles import is_solid
from texels.fluid._setup import Setup
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import add_scaled, laplacian
from texels.runtime import compiled

# The stiffness of a step is its length times the fastest rate of decay. Up to this stiffness,
# Euler's rule damps every mode without changing its sign.
MAX_EULER_STIFFNESS = 1.0
# The fraction of an implicit change that its solve may miss, in the stiffest mode.
IMPLICIT_TOLERANCE = 1e-2


@compiled()
def _diffuse(
    span: Span,
    layout: GridLayout,
    field: Array,
    diffusivity_dt: Value,
    old_weight: Value,
    out: Array,
) -> None:
    """Set out = old_weight × field + diffusivity_dt × ∇² field, for a scalar."""
    for cells in layout.cells(span):
        cells.store(
            out, 0, old_weight * cells.load(field) + diffusivity_dt * laplacian(cells, field, 0)
        )


class ChebyshevStep(NamedTuple):
    """The coefficients of one iteration for (1 - laplacian_weight ∇² / D) x = rhs.

    D is 1 + drag_weight × drag.
    """

    laplacian_weight: Value
    drag_weight: Value
    relaxation: Value
    extrapolation: Value


@compiled()
def _iterate_chebyshev(
    span: Span,
    layout: GridLayout,
    step: ChebyshevStep,
    components: int,
    rhs: Array,
    drag: Array | None,
    latest: Array,
    older: Array,
) -> None:
    """Make the next guess from the last two, and write it over the older."""
    for cells in layout.cells(span):
        for c in range(components):
            x, diffusion = (
                cells.load(latest, c),
                step.laplacian_weight * laplacian(cells, latest, c),
            )
            if drag is not None:
                damped = diffusion / (1 + step.drag_weight * cells.load(drag, c))
                diffusion = where(is_solid(cells.load(drag, c)), 0, damped)
            relaxed = x + step.relaxation * (cells.load(rhs, c) - x + diffusion)
            cells.store(older, c, relaxed + step.extrapolation * (relaxed - cells.load(older, c)))


class Diffusion:
    """The diffusion of one field. `diffusivity_dt` is always the diffusivity times a step.

    The eigenvalues of -∇² that matter lie between `smallest_eigenvalue` and `largest_eigenvalue`.
    """

    def __init__(
        self,
        grid: Grid,
        ghosts: GhostRules,
        iterates: tuple[GridField, GridField],
        smallest_eigenvalue: float,
        drag: GridField | None = None,
    ) -> None:
        self._grid, self._ghosts, self._iterates, self._drag = grid, ghosts, iterates, drag
        self.smallest_eigenvalue = smallest_eigenvalue
        self.largest_eigenvalue = sum(4 / h**2 for h in grid.spacing)

    def stiffness(self, diffusivity_dt: float) -> float:
        """Give the length of a step times the fastest rate of decay."""
        return diffusivity_dt * self.largest_eigenvalue

    def diffuse_scalar(self, diffusivity_dt: float, field: GridField, out: GridField) -> None:
        """Write to `out` what a scalar becomes in one step."""
        grid, is_explicit = self._grid, self.stiffness(diffusivity_dt) <= MAX_EULER_STIFFNESS
        weights = grid.number(diffusivity_dt), grid.number(is_explicit)
        grid.run_on_cells(_diffuse, field.packed, *weights, out.packed)
        if not is_explicit:
            self.add_implicit(diffusivity_dt, field, change=out, out=out)

    def add_implicit(
        self, diffusivity_dt: float, field: GridField, change: GridField, out: GridField
    ) -> None:
        """Set out = field + x, where (1 - θ diffusivity_dt ∇²) x is the explicit `change`.

        θ is Crank and Nicolson's 1/2, and nears 1 for steps so stiff that theirs would oscillate.
        The operator's spectrum is known, so Chebyshev's iteration needs no sums over the grid.
        """
        grid, (latest, older) = self._grid, self._iterates
        theta_dt = diffusivity_dt * max(0.5, 1 - 10 / self.stiffness(diffusivity_dt))
        # The operator's eigenvalues lie within `radius` of `centre`.
        centre = 1 + theta_dt * (self.largest_eigenvalue + self.smallest_eigenvalue) / 2
        radius = theta_dt * (self.largest_eigenvalue - self.smallest_eigenvalue) / 2
        latest.padded.fill(0)
        older.padded.fill(0)
        # The first guess is exact for the smoothest mode, whose error would otherwise add up in time.
        add_scaled(grid, latest, 1 / (centre - radius), change, out=latest)
        self._ghosts.fill_homogeneous(latest)
        reduction = IMPLICIT_TOLERANCE * (centre - radius) / (centre + radius)
        run = grid.run_on_faces if field.components > 1 else grid.run_on_cells
        fixed = Static(field.components), change.packed, packed_or_none(self._drag)
        extrapolation = 0.0
        for k in range(math.ceil(math.acosh(1 / reduction) / math.acosh(centre / radius))):
            if k:
                previous = 2 if k == 1 else 1 + extrapolation
                extrapolation = 1 / (1 - (radius / centre) ** 2 * previous / 4) - 1
            step = ChebyshevStep(
                laplacian_weight=grid.number(theta_dt),
                drag_weight=grid.number(diffusivity_dt),
                relaxation=grid.number(1 / centre),
                extrapolation=grid.number(extrapolation),
            )
            run(_iterate_chebyshev, step, *fixed, latest.packed, older.packed)
            latest, older = older, latest
            self._ghosts.fill_homogeneous(latest)
        add_scaled(grid, field, 1.0, latest, out)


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
