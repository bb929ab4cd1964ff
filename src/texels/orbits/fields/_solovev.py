"""Solov'ev's exact solution of the Grad-Shafranov equation, with a wall."""

import numpy as np

from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._flux import FluxMap

NODES = 129
# The wall is the flux surface at this rho, and the grid ends a little beyond it.
WALL_RHO = 1.15
WALL_CORNERS = 96
MAX_INVERSE_ASPECT_RATIO = 1 / 3


def solovev(R0: float, a: float, B0: float, elongation: float, q0: float) -> EquilibriumData:
    """Tabulate the equilibrium whose formula `Equilibrium.solovev` gives."""
    if not (np.isfinite([R0, B0, elongation, q0]).all() and B0 and q0 and elongation > 0):
        raise ValueError(
            "the field and q0 must be finite and not zero, and the elongation positive"
        )
    if not 0 < a <= MAX_INVERSE_ASPECT_RATIO * R0:
        raise ValueError(
            f"minor_radius must be positive and at most a third of major_radius, not {a}"
        )
    amplitude, R_squared_range = -B0 * elongation / (2 * R0**2 * q0), (R0 + a) ** 2 - R0**2

    def surface(rho: float, corners: int) -> np.ndarray:
        angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        R = np.sqrt(R0**2 + rho * R_squared_range * np.cos(angle))
        return np.column_stack([R, elongation * rho * R_squared_range * np.sin(angle) / (2 * R)])

    wall, boundary = surface(WALL_RHO, WALL_CORNERS), surface(1, 512)
    R, Z = np.linspace(wall.min(axis=0) - 0.1 * a, wall.max(axis=0) + 0.1 * a, NODES).T
    R_squared = R[:, None] ** 2
    psi = amplitude * (R_squared * Z**2 / elongation**2 + (R_squared - R0**2) ** 2 / 4)
    return EquilibriumData(
        "Solov'ev",
        R,
        Z,
        psi,
        F=np.full(4, float(R0 * B0)),
        psi_axis=0.0,
        psi_boundary=amplitude * R_squared_range**2 / 4,
        current=FluxMap(R, Z, psi).current_within(boundary),
        psi_scale=1.0,
        notes=(f"R0 = {R0:g} m, a = {a:g} m, B0 = {B0:g} T, κ = {elongation:g}, q0 = {q0:g}",),
        axis=np.array([R0, 0.0]),
        boundary=boundary,
        wall=wall,
    )
