"""Random places in a plasma."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texels.orbits.fields._flux import Plasma, Rays

RINGS = 128
# With this many, a straight line between two rays stays within 1e-5 of the surface in rho.
SURFACE_RAYS = 1024


def default_profile(rho: np.ndarray) -> np.ndarray:
    return np.asarray((1 - rho**2) ** 2)


def _psi(plasma: Plasma, rho: float) -> float:
    return plasma.rays.psi_axis + rho**2 * (plasma.psi_boundary - plasma.rays.psi_axis)


def _draw(weights: np.ndarray, n: int, random: np.random.Generator) -> np.ndarray:
    return random.choice(weights.size, n, p=weights.ravel() / weights.sum())


def on_surface(plasma: Plasma, rho: float, n: int, random: np.random.Generator) -> np.ndarray:
    """(R, Z), even in the volume between the surface and its neighbour."""
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be between 0 and 1, not {rho}")
    if rho < 1e-6:
        return np.tile(plasma.rays.axis, (n, 1))
    rays = Rays(plasma.flux, plasma.rays.axis, SURFACE_RAYS)
    points = rays.surface(_psi(plasma, rho))
    outer, inner = (rays.radius(_psi(plasma, rho * share)) for share in (1, 0.999))
    volume = points[:, 0] * np.maximum(outer**2 - inner**2, 0)
    ray, share = _draw(volume + np.roll(volume, -1), n, random), random.random((n, 1))
    return np.asarray((1 - share) * points[ray] + share * np.roll(points, -1, axis=0)[ray])


def with_profile(plasma: Plasma, profile: Any, n: int, random: np.random.Generator) -> np.ndarray:
    """(R, Z), with a number in unit volume that goes as the profile of rho."""
    edges = np.linspace(0, 1, RINGS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    density = np.broadcast_to(np.asarray(_as_function(profile)(middles), float), middles.shape)
    if not (np.isfinite(density).all() and density.min() >= 0 and density.any()):
        raise ValueError("the profile must be finite, nowhere negative, and somewhere positive")
    rays = plasma.rays
    radii = np.array([rays.radius(_psi(plasma, rho)) for rho in edges])
    R = rays.axis[0] + (radii[1:] + radii[:-1]) / 2 * rays.directions[:, 0]
    volume = R * np.maximum(np.diff(radii**2, axis=0), 0)
    cells = _draw(density[:, None] * (volume + np.roll(volume, -1, axis=1)), n, random)
    ring, ray = np.divmod(cells, len(rays.angles))
    outwards, around = random.random((2, n))

    def on_ray(k: np.ndarray) -> np.ndarray:
        square = (1 - outwards) * radii[ring, k] ** 2 + outwards * radii[ring + 1, k] ** 2
        return np.asarray(np.sqrt(square)[:, None] * rays.directions[k])

    following = (ray + 1) % len(rays.angles)
    offset = (1 - around[:, None]) * on_ray(ray) + around[:, None] * on_ray(following)
    return np.asarray(rays.axis + offset)


def _as_function(profile: Any) -> Callable[[np.ndarray], Any]:
    if callable(profile):
        return profile  # type: ignore[no-any-return]
    values = np.asarray(profile, float)
    if values.ndim != 1 or len(values) < 2:
        raise ValueError("profile must be a function of rho, or values at even steps from 0 to 1")
    return lambda rho: np.interp(rho, np.linspace(0, 1, len(values)), values)
