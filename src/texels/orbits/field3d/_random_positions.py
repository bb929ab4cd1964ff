"""Drawing random positions in a three-dimensional plasma, by rejection."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texels.orbits._coordinates import TWO_PI
from texels.orbits.field3d._grid import GridData
from texels.orbits.fields._random_positions import SHELLS, shell_densities
from texels.texture import Texture

BATCH = 1 << 16
# Points are drawn within this distance in rho of a surface, and are then moved onto it.
HALF_THICKNESS = 0.02
NEWTON_ITERATIONS, RHO_TOLERANCE = 30, 1e-7

Label = Callable[[np.ndarray], np.ndarray]
"""Gives the flux label at rows of (R, phi, Z)."""


def draw_in_volume(
    grid: GridData, label: Label, profile: Any, n: int, random: np.random.Generator
) -> np.ndarray:
    """Draw rows of (R, phi, Z) whose number in unit volume follows a profile over rho."""
    density = shell_densities(profile)
    chance = np.append(density / density.max(), 0)
    return _draw(
        grid, label, lambda rho: chance[np.fmin(rho * SHELLS, SHELLS).astype(int)], n, random
    )


def draw_on_3d_surface(
    grid: GridData, label: Label, rho: float, n: int, random: np.random.Generator
) -> np.ndarray:
    """Draw rows of (R, phi, Z) on a surface, evenly in the volume between it and its neighbour."""
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be between 0 and 1, not {rho}")
    middle = np.clip(rho, 3 * HALF_THICKNESS, 1 - HALF_THICKNESS)
    # The shell need not be exact, and most draws miss it, so they are tested by a linear label.
    labels = np.pad(grid.values[..., 3], ((0, 0), (0, 1), (0, 0)), "wrap")
    linear = Texture(labels, origin=[grid.R[0], 0, grid.Z[0]], spacing=[*grid.spacing])

    def rough_label(points: np.ndarray) -> np.ndarray:
        R, phi, Z = points.T
        return linear.sample(np.column_stack([R, (phi - grid.phi_start) % grid.period, Z]))  # type: ignore[no-any-return]

    points = _draw(grid, rough_label, lambda found: abs(found - middle) < HALF_THICKNESS, n, random)
    target, steps = min(rho, 1 - 1e-6), 1e-4 * grid.spacing[0] * np.eye(3)[::2]

    def rho_at(points: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(np.maximum(label(points), 0)))

    rows, here, damping = np.arange(n), rho_at(points), np.ones(n)
    for _ in range(NEWTON_ITERATIONS):
        slopes = np.column_stack([rho_at(points[rows] + step) - here for step in steps])
        squared = (slopes**2).sum(axis=1)
        # On the axis the slope vanishes, so the length of a move is limited.
        miss = np.clip(target - here, -3 * HALF_THICKNESS, 3 * HALF_THICKNESS)
        move = (
            (damping[rows] * miss / np.where(squared > 0, squared, np.inf))[:, None]
            * slopes
            @ steps
        )
        there = rho_at(points[rows] + move)
        is_better = abs(there - target) < abs(here - target)
        points[rows[is_better]] += move[is_better]
        damping[rows[~is_better]] /= 2
        here = np.where(is_better, there, here)
        goes_on = abs(here - target) > RHO_TOLERANCE
        rows, here = rows[goes_on], here[goes_on]
        if not len(rows):
            break
    return points


def _draw(
    grid: GridData,
    label: Label,
    chance: Callable[[np.ndarray], np.ndarray],
    n: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Draw points evenly in the grid's volume, and keep each with the chance at its rho."""
    kept, count = [np.empty((0, 3))], 0
    low, high = [grid.R[0] ** 2, 0, grid.Z[0]], [grid.R[-1] ** 2, TWO_PI, grid.Z[-1]]
    while count < n:
        points = random.uniform(low, high, (BATCH, 3))
        points[:, 0] **= 0.5
        kept.append(points[random.random(BATCH) < chance(np.sqrt(np.maximum(label(points), 0)))])
        count += len(kept[-1])
    return np.concatenate(kept)[:n]
