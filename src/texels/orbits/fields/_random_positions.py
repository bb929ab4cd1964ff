"""Drawing random positions (R, Z) in a plasma."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._flux import Rays
from texels.runtime import to_host

# The shells, at even steps of rho, within each of which a profile is taken to be constant.
SHELLS = 128
# With this many, a straight line between two rays stays within 1e-5 of the surface in rho.
SURFACE_RAYS = 1024


def default_profile(rho: np.ndarray) -> np.ndarray:
    """Give the density (1 - rho²)²."""
    return np.asarray((1 - rho**2) ** 2)


def draw_on_surface(
    data: EquilibriumData, rho: float, n: int, random: np.random.Generator
) -> np.ndarray:
    """Draw points on a flux surface, evenly in the volume between it and its neighbour."""
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be between 0 and 1, not {rho}")
    if rho < 1e-6:
        return np.tile(data.rays.axis, (n, 1))
    rays = Rays(data.flux, data.rays.axis, SURFACE_RAYS)
    points = rays.surface(_psi_at(data, rho))
    outer, inner = (rays.radius(_psi_at(data, rho * scale)) for scale in (1, 0.999))
    volume = points[:, 0] * np.maximum(outer**2 - inner**2, 0)
    ray, fraction = _draw_indices(volume + np.roll(volume, -1), n, random), random.random((n, 1))
    return np.asarray((1 - fraction) * points[ray] + fraction * np.roll(points, -1, axis=0)[ray])


def draw_from_profile(
    data: EquilibriumData, profile: Any, n: int, random: np.random.Generator
) -> np.ndarray:
    """Draw points whose number in unit volume is in proportion to a profile over rho."""
    edges, density = np.linspace(0, 1, SHELLS + 1), shell_densities(profile)
    rays = data.rays
    radii = np.array([rays.radius(_psi_at(data, rho)) for rho in edges])
    R = rays.axis[0] + (radii[1:] + radii[:-1]) / 2 * rays.directions[:, 0]
    volume = R * np.maximum(np.diff(radii**2, axis=0), 0)
    cells = _draw_indices(density[:, None] * (volume + np.roll(volume, -1, axis=1)), n, random)
    shell, ray = np.divmod(cells, len(rays.angles))
    radial, poloidal = random.random((2, n))

    def offset_along(k: np.ndarray) -> np.ndarray:
        square = (1 - radial) * radii[shell, k] ** 2 + radial * radii[shell + 1, k] ** 2
        return np.asarray(np.sqrt(square)[:, None] * rays.directions[k])

    next_ray, poloidal = (ray + 1) % len(rays.angles), poloidal[:, None]
    offset = (1 - poloidal) * offset_along(ray) + poloidal * offset_along(next_ray)
    return np.asarray(rays.axis + offset)


def shell_densities(profile: Any) -> np.ndarray:
    """Evaluate a profile in the middle of each shell, and check it."""
    middles = (np.arange(SHELLS) + 0.5) / SHELLS
    density = np.broadcast_to(to_host(_as_function(profile)(middles)).astype(float), middles.shape)
    if not (np.isfinite(density).all() and density.min() >= 0 and density.any()):
        raise ValueError("the profile must be finite, nowhere negative, and somewhere positive")
    return density


def _psi_at(data: EquilibriumData, rho: float) -> float:
    return data.rays.psi_axis + rho**2 * (data.psi_boundary - data.rays.psi_axis)


def _draw_indices(weights: np.ndarray, n: int, random: np.random.Generator) -> np.ndarray:
    return random.choice(weights.size, n, p=weights.ravel() / weights.sum())


def _as_function(profile: Any) -> Callable[[np.ndarray], Any]:
    if callable(profile):
        return profile  # type: ignore[no-any-return]
    values = to_host(profile).astype(float)
    if values.ndim != 1 or len(values) < 2:
        raise ValueError("profile must be a function of rho, or values at even steps from 0 to 1")
    return lambda rho: np.interp(rho, np.linspace(0, 1, len(values)), values)
