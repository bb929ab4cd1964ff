"""Vectors on the host, in Cartesian and in cylindrical components, which lie along a last axis."""

import math

import numpy as np

TWO_PI = 2 * math.pi


def dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give the scalar product of each pair of vectors."""
    return np.asarray(np.einsum("...k,...k->...", a, b))


def norms(vectors: np.ndarray) -> np.ndarray:
    """Give the length of each vector."""
    return np.asarray(np.sqrt(dot_products(vectors, vectors)))


def cylindrical(position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert Cartesian positions to R, phi in [0, 2π), and Z."""
    x, y, z = np.moveaxis(position, -1, 0)
    return np.hypot(x, y), np.arctan2(y, x) % TWO_PI, z


def cartesian(R: np.ndarray, phi: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """Convert R, phi and Z to Cartesian positions."""
    return np.stack([R * np.cos(phi), R * np.sin(phi), Z], axis=-1)


def rotate_to_cartesian(vectors: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Give the Cartesian components of (R, phi, Z) vectors that stand at the angle `phi`."""
    (radial, toroidal, vertical), cos, sin = np.moveaxis(vectors, -1, 0), np.cos(phi), np.sin(phi)
    return np.stack([radial * cos - toroidal * sin, radial * sin + toroidal * cos, vertical], -1)


def r_v_phi(position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Give R v_phi, which is the z component of position × velocity."""
    return np.asarray(position[:, 0] * velocity[:, 1] - position[:, 1] * velocity[:, 0])


def velocity_from_pitch(
    B: np.ndarray,
    v_parallel: np.ndarray,
    v_perpendicular: np.ndarray,
    gyrophase: np.ndarray | float,
) -> np.ndarray:
    """Make (R, phi, Z) velocities from their components along and across the field `B`.

    At gyrophase 0 the component across B points as nearly along R as it can. Where B itself is
    along R, it points along Z.
    """
    b = B / norms(B)[..., None]
    reference = np.where(abs(b[..., :1]) < 0.999, [1.0, 0, 0], [0, 0, 1.0])
    e1 = reference - dot_products(reference, b)[..., None] * b
    e1 /= norms(e1)[..., None]
    v1, v2 = v_perpendicular * np.cos(gyrophase), v_perpendicular * np.sin(gyrophase)
    return np.asarray(
        v_parallel[..., None] * b + v1[..., None] * e1 + v2[..., None] * np.cross(b, e1)
    )
