"""On the host: Cartesian and cylindrical vectors, particles and guiding centres."""

import numpy as np

from texels.orbits._equilibrium import Equilibrium

# Below this share of B along phi, toroidal momentum says too little about v∥.
MOSTLY_TOROIDAL = 0.3


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...k,...k->...", a, b))


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(dots(vectors, vectors)))


def cylindrical(position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R, phi in [0, 2π), and Z."""
    x, y, z = np.moveaxis(position, -1, 0)
    return np.hypot(x, y), np.arctan2(y, x) % (2 * np.pi), z


def cartesian(R: np.ndarray, phi: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return np.stack([R * np.cos(phi), R * np.sin(phi), Z], axis=-1)


def turned(vectors: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """The Cartesian components of (R, phi, Z) vectors that stand at `phi`."""
    (out, around, up), cos, sin = np.moveaxis(vectors, -1, 0), np.cos(phi), np.sin(phi)
    return np.stack([out * cos - around * sin, out * sin + around * cos, up], axis=-1)


def field_at(eq: Equilibrium, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cartesian B, and psi."""
    x, y, z = position.T
    R = np.sqrt(x * x + y * y)
    BR, Bphi, BZ, psi = eq._at(R, z).T
    return np.stack([(BR * x - Bphi * y) / R, (BR * y + Bphi * x) / R, BZ], axis=-1), psi


def swirl(position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """R v_phi."""
    return np.asarray(position[:, 0] * velocity[:, 1] - position[:, 1] * velocity[:, 0])


def velocity_about(
    B: np.ndarray, along: np.ndarray, across: np.ndarray, gyrophase: np.ndarray | float
) -> np.ndarray:
    """A velocity in (R, phi, Z). At gyrophase 0, its part across B leans along R."""
    b = B / lengths(B)[..., None]
    reference = np.where(abs(b[..., :1]) < 0.999, [1.0, 0, 0], [0, 0, 1.0])
    first = reference - dots(reference, b)[..., None] * b
    first /= lengths(first)[..., None]
    cos, sin = across * np.cos(gyrophase), across * np.sin(gyrophase)
    return np.asarray(
        along[..., None] * b + cos[..., None] * first + sin[..., None] * np.cross(b, first)
    )


def centre_state(
    eq: Equilibrium, position: np.ndarray, velocity: np.ndarray, rigidity: np.ndarray
) -> np.ndarray:
    """The guiding centre (R, phi, Z, v∥, v⊥² / 2B, v) of the same energy and toroidal momentum."""
    B, psi = field_at(eq, position)
    R, phi, Z = cylindrical(position + np.cross(velocity, B) * (rigidity / dots(B, B))[:, None])
    there, speed = eq._at(R, Z), lengths(velocity)
    strength = lengths(there[:, :3])
    toroidal = there[:, 1] / strength
    matched = (swirl(position, velocity) + (psi - there[:, 3]) / rigidity) / (R * toroidal)
    along = np.where(abs(toroidal) > MOSTLY_TOROIDAL, matched, dots(velocity, B) / lengths(B))
    along = np.clip(along, -speed, speed)
    return np.column_stack([R, phi, Z, along, (speed**2 - along**2) / (2 * strength), speed])


def centre_motion(eq: Equilibrium, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Guiding centres' Cartesian positions, and velocities at gyrophase 0."""
    R, phi, Z, along, moment, _ = np.moveaxis(state.astype(float), -1, 0)
    plasma = eq._plasma  # a point on the grid's edge can be rounded off it
    B = eq._at(np.clip(R, *plasma.R[[0, -1]]), np.clip(Z, *plasma.Z[[0, -1]]))[..., :3]
    velocity = velocity_about(B, along, np.sqrt(2 * moment * lengths(B)), 0.0)
    return cartesian(R, phi, Z), turned(velocity, phi)
