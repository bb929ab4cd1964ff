"""`EquilibriumData`: an axisymmetric equilibrium as the readers give it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from texels.orbits.fields._flux import FluxMap, Rays


class FieldExtremes(NamedTuple):
    """Where |B| is least, and how great it gets, on each of a set of flux surfaces."""

    normalised_flux: np.ndarray
    height_of_weakest: np.ndarray
    strongest: np.ndarray


@dataclass(frozen=True, eq=False)
class EquilibriumData:
    """The numbers of an equilibrium, in SI with psi = R A_phi, on evenly spaced axes `R` and `Z`.

    `F` and `q` are at even steps of psi from the axis to the boundary. A field with no closed
    surface has no `axis` or `boundary`. `B` is a table's own (BR, Bphi, BZ) at each node.
    `psi_scale` is what the file's flux was multiplied by, and `notes` says what was inferred.
    If `ends_at_boundary`, the file had no field outside the plasma, and `wall` is the boundary.
    """

    source: str
    R: np.ndarray
    Z: np.ndarray
    psi: np.ndarray
    F: np.ndarray
    psi_axis: float
    psi_boundary: float
    current: float
    psi_scale: float
    notes: tuple[str, ...]
    axis: np.ndarray | None = None
    boundary: np.ndarray | None = None
    wall: np.ndarray | None = None
    q: np.ndarray | None = None
    B: np.ndarray | None = None
    ends_at_boundary: bool = False

    @cached_property
    def flux(self) -> FluxMap:
        """The spline of psi, for analysis on the host."""
        return FluxMap(self.R, self.Z, self.psi)

    @cached_property
    def rays(self) -> Rays:
        """The flux along rays from the magnetic axis, from which closed surfaces are found."""
        if self.axis is None:
            raise ValueError(f"{self.source} has no closed flux surfaces")
        return Rays(self.flux, self.axis)

    @property
    def origin(self) -> list[float]:
        """(R, Z) of the grid's first node."""
        return [self.R[0], self.Z[0]]

    @property
    def spacing(self) -> list[float]:
        """The distance between nodes along R and along Z."""
        return [np.ptp(nodes) / (len(nodes) - 1) for nodes in (self.R, self.Z)]

    @property
    def grid_edge(self) -> np.ndarray:
        """The grid's four corners, anticlockwise from its first node."""
        return np.column_stack([self.R[[0, -1, -1, 0]], self.Z[[0, 0, -1, -1]]])

    @property
    def psi_range(self) -> float:
        """The flux at the boundary less that on the axis."""
        return self.psi_boundary - self.psi_axis

    def normalised(self, psi: np.ndarray) -> np.ndarray:
        """Convert psi to normalised flux, which is 0 on the axis and 1 on the boundary."""
        return np.asarray((psi - self.psi_axis) / self.psi_range)

    def F_at(self, normalised_flux: float) -> float:
        """Interpolate F = R Bphi linearly."""
        return float(np.interp(normalised_flux, np.linspace(0, 1, len(self.F)), self.F))

    @cached_property
    def field_extremes(self) -> FieldExtremes:
        """The extremes of |B| on 24 surfaces, at even steps of rho."""
        levels = np.linspace(0.02, 0.995, 24) ** 2
        heights, strongest = [], []
        for level in levels:
            R, Z = self.rays.surface(self.psi_axis + level * self.psi_range).T
            strength = np.hypot(np.hypot(*self.flux.poloidal_field(R, Z)), self.F_at(level) / R)
            heights.append(Z[strength.argmin()])
            strongest.append(strength.max())
        return FieldExtremes(levels, np.array(heights), np.array(strongest))

    def volume(self, rho: np.ndarray) -> np.ndarray:
        """Give the volume within each flux surface, by integrating 2π R r dr dθ along the rays."""
        rays = self.rays
        r = np.array([rays.radius(self.psi_axis + each**2 * self.psi_range) for each in rho])
        moment = rays.axis[0] * r**2 / 2 + rays.directions[:, 0] * r**3 / 3
        return np.asarray(4 * np.pi**2 * moment.mean(axis=1))

    @cached_property
    def toroidal_rho(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of rho, and the root of the normalised toroidal flux within each.

        The flux is the integral of F / R over the area, which stays finite at a separatrix. The
        values crowd towards the boundary, where q changes quickly.
        """
        rho, rays = np.sin(np.linspace(0, np.pi / 2, 257)), self.rays
        edge = self.psi_boundary - rays.psi_axis
        r = np.array([rays.radius(rays.psi_axis + each**2 * edge) for each in rho])
        R = rays.axis[0] + (r[1:] + r[:-1]) / 2 * rays.directions[:, 0]
        F = np.interp((rho[1:] ** 2 + rho[:-1] ** 2) / 2, np.linspace(0, 1, len(self.F)), self.F)
        flux = np.append(0, np.cumsum(abs(F * (np.diff(r**2, axis=0) / R).mean(axis=1))))
        if not flux[-1]:
            raise ValueError(f"{self.source} has no toroidal field, and so no toroidal rho")
        return rho, np.sqrt(flux / flux[-1])

    def midplane_height(self, psi: np.ndarray) -> np.ndarray:
        """Give Z of the weakest field on each flux surface, which every orbit on it passes."""
        if self.axis is None:
            return np.zeros(psi.shape)
        levels, heights, _ = self.field_extremes
        return np.asarray(np.interp(self.normalised(psi), levels, heights))

    def strongest_field(self, psi: np.ndarray) -> np.ndarray:
        """Give the greatest |B| on each flux surface."""
        levels, _, strongest = self.field_extremes
        return np.asarray(np.interp(self.normalised(psi), levels, strongest))
