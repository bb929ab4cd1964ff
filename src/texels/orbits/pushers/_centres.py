"""Converting between a particle and its guiding centre, on the host.

The two have the same kinetic plus potential energy. In a tokamak they also have the same toroidal
momentum, which decides v∥. Elsewhere v∥ has its first-order correction in the Larmor radius.
"""

from typing import NamedTuple

import numpy as np

from texels.orbits._background import Background
from texels.orbits._coordinates import (
    cartesian,
    cylindrical,
    dot_products,
    norms,
    r_v_phi,
)
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Status
from texels.orbits.fields._evaluation import LocalField
from texels.orbits.fields._polygons import encloses
from texels.orbits.pushers._dormand_prince import CentreCoordinates

# Where |Bphi| / B is under this, the toroidal momentum says too little about v∥.
MIN_TOROIDAL_FRACTION = 0.3
INVERSION_ITERATIONS = 4


class Conversion(NamedTuple):
    """What a conversion depends on. `direction` is -1 if the run goes back in time."""

    background: Background
    mass_per_charge: np.ndarray
    direction: int

    def centres(self, x: np.ndarray, v: np.ndarray, here: LocalField) -> CentreCoordinates:
        """Put each centre at x + (m / q) v × B / B². `here` is the Cartesian field at x."""
        R, phi, Z = cylindrical(x + self._to_centre(v, here.B))
        centre = self.background.at(R, phi, Z)
        strength, (_, Bphi, _) = norms(centre.B), centre.B.T
        speed = self._speed_after_move(norms(v), here, centre)
        v_parallel = dot_products(v, here.B) / norms(here.B)
        if isinstance(self.background.equilibrium, Equilibrium):
            b_phi = Bphi / strength
            matched = (r_v_phi(x, v) + (here.psi - centre.psi) / self.mass_per_charge) / (R * b_phi)
            v_parallel = np.where(abs(b_phi) > MIN_TOROIDAL_FRACTION, matched, v_parallel)
        else:
            v_parallel = v_parallel + np.nan_to_num(self._parallel_correction(x, v, here.B))
        v_parallel = np.clip(v_parallel, -speed, speed)
        mu = (speed**2 - v_parallel**2) / (2 * strength)
        return CentreCoordinates(R, phi, Z, v_parallel, mu, speed)

    def particles(self, centre: np.ndarray, velocity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Invert `centres`, given their Cartesian positions and a velocity with some gyrophase.

        A particle that would be off the grid is left where the first estimate puts it.
        """
        there = self.background.at_cartesian(centre)
        wanted = dot_products(velocity, there.B) / norms(there.B)
        x, v, v_parallel = centre - self._to_centre(velocity, there.B), velocity, wanted
        for iteration in range(INVERSION_ITERATIONS + 1):
            here = self.background.at_cartesian(x)
            b, speed = here.B / norms(here.B)[:, None], norms(velocity)
            speed = self._speed_after_move(speed, there, here)
            v_parallel = np.clip(v_parallel, -speed, speed)
            across = velocity - dot_products(velocity, b)[:, None] * b
            scale = np.sqrt(speed**2 - v_parallel**2) / np.maximum(norms(across), 1e-300)
            v = _if_finite(v_parallel[:, None] * b + scale[:, None] * across, v)
            if iteration < INVERSION_ITERATIONS:
                found = self.centres(x, v, here)
                x = _if_finite(x + centre - cartesian(found.R, found.phi, found.Z), x)
                v_parallel = v_parallel + wanted - found.v_parallel
        return x, v

    def _parallel_correction(self, x: np.ndarray, v: np.ndarray, B: np.ndarray) -> np.ndarray:
        """With rho the Larmor vector, give rho · ((v⊥ / 4 - v∥ b) · ∇b) - 3/4 v⊥ · (rho · ∇b)."""
        b, rho = B / norms(B)[:, None], -self._to_centre(v, B)
        along = dot_products(v, b)[:, None] * b

        def slope_of_b(direction: np.ndarray) -> np.ndarray:
            step = 1e-6 * norms(x)[:, None] / norms(direction)[:, None]
            moved = self.background.at_cartesian(x + step * direction).B
            return np.asarray((moved / norms(moved)[:, None] - b) / step)

        curvature = dot_products(rho, slope_of_b((v - along) / 4 - along))
        return np.asarray(curvature - 0.75 * dot_products(v - along, slope_of_b(rho)))

    def _to_centre(self, v: np.ndarray, B: np.ndarray) -> np.ndarray:
        return np.asarray(np.cross(v, B) * (self.mass_per_charge / dot_products(B, B))[:, None])

    def _speed_after_move(self, speed: np.ndarray, old: LocalField, new: LocalField) -> np.ndarray:
        if self.background.potential is None:
            return speed
        drop = self.background.potential_at(old.label) - self.background.potential_at(new.label)
        gain = 2 * self.direction * drop / self.mass_per_charge
        return np.asarray(np.sqrt(np.maximum(speed**2 + gain, 0)))


def _if_finite(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(new).all(axis=1, keepdims=True), new, old)


def status_after_move(
    background: Background, status: np.ndarray, R: np.ndarray, phi: np.ndarray, Z: np.ndarray
) -> np.ndarray:
    """Mark as lost whatever a conversion has put off the grid or beyond the wall."""
    local, status, valid = background.at(R, phi, Z), status.copy(), status != Status.INVALID
    is_outside = np.isnan(local.B[:, 0]) | (background.ends_at_boundary & (local.label > 1))
    status[valid & is_outside] = Status.LEFT_GRID
    if background.wall is not None:
        status[valid & ~encloses(background.wall, R, Z)] = Status.HIT_WALL
    return status
