"""`Background`: the fields, the wall and the plasma in which a run's particles move."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.orbits._equilibrium import Equilibrium
from texels.orbits.collisions._plasma import Plasma
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.field3d._grid import PerturbedField
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._electric import potential_at
from texels.orbits.fields._evaluation import LocalField
from texels.orbits.fields._geometry import Geometry
from texels.orbits.fields._polygons import rectangle

# The least tolerance at which a 3D field is blended in float32. There, in NCSX, its rounding adds
# 16% to the number of steps, and takes 40% off the time of each.
FLOAT32_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Background:
    """What all the particles of a run share, on the host."""

    equilibrium: Equilibrium | Field3D
    wall: np.ndarray | None
    perturbation: Field3D | None = None
    potential: np.ndarray | None = None  # from `tabulate_potential`
    plasma: Plasma | None = None

    @property
    def data(self) -> EquilibriumData:
        """The grid and the range of psi."""
        return self.equilibrium._data

    @property
    def edge(self) -> np.ndarray:
        """The corners of the rectangle in which every field is known."""
        corners = [self.data.grid_edge]
        if self.perturbation is not None:
            corners.append(self.perturbation._data.grid_edge)
        return rectangle(np.max(corners, axis=0)[0], np.min(corners, axis=0)[2])

    @property
    def ends_at_boundary(self) -> bool:
        """Whether orbits end at the last closed surface, other than by meeting a wall there."""
        if isinstance(self.equilibrium, Field3D):
            return self.equilibrium._has_flux
        wall, boundary = self.wall, self.data.boundary
        is_the_wall = wall is not None and boundary is not None and np.array_equal(wall, boundary)
        return self.data.ends_at_boundary and not is_the_wall

    @property
    def is_axisymmetric(self) -> bool:
        """Whether the field is an equilibrium's alone."""
        return isinstance(self.equilibrium, Equilibrium) and self.perturbation is None

    @property
    def conserves_energy(self) -> bool:
        """Whether the kinetic energy of a particle is constant."""
        return self.potential is None and self.plasma is None

    def describe(self) -> str:
        """Say what physics a run holds."""
        shape = "three-dimensional" if isinstance(self.equilibrium, Field3D) else "axisymmetric"
        if self.perturbation is not None:
            shape = f"perturbed by {self.perturbation._source}"
        collisions = "collisionless" if self.plasma is None else "collisional"
        electric = "no" if self.potential is None else "a radial"
        return f"{collisions} and {shape}, with {electric} electric field"

    def at(self, R: np.ndarray, phi: np.ndarray, Z: np.ndarray) -> LocalField:
        """Give (BR, Bphi, BZ), psi and the flux label. Off the grid they are NaN."""
        local = self.equilibrium._local(R, phi, Z)
        if self.perturbation is None:
            return local
        return local._replace(B=local.B + self.perturbation._local(R, phi, Z).B)

    def at_cartesian(self, position: np.ndarray) -> LocalField:
        """Give (Bx, By, Bz), psi and the flux label at rows of (x, y, z)."""
        x, y, z = position.T
        R = np.sqrt(x * x + y * y)
        local = self.at(R, R if self.is_axisymmetric else np.arctan2(y, x), z)
        BR, Bphi, BZ = local.B.T
        Bx, By = (BR * x - Bphi * y) / R, (BR * y + Bphi * x) / R
        return local._replace(B=np.stack([Bx, By, BZ], axis=-1))

    def potential_at(self, label: np.ndarray) -> np.ndarray | float:
        """Give the electric potential in volts."""
        return 0.0 if self.potential is None else potential_at(self.potential, label)

    def kernel_field(self, dtype: np.dtype, tolerance: float) -> Any:
        """Give the whole magnetic field as an argument for kernels that meet this tolerance."""
        field: Any = self.equilibrium._kernel_field(dtype)
        is_rough = tolerance >= FLOAT32_TOLERANCE
        if isinstance(self.equilibrium, Field3D):
            field = replace(field, blends_in_float32=is_rough)
        if self.perturbation is None:
            return field
        added = replace(self.perturbation._kernel_field(dtype), blends_in_float32=is_rough)
        return PerturbedField(field, added)

    def geometry(self, dtype: np.dtype, device: str) -> Geometry:
        """Give the wall and the edge as an argument for kernels."""
        edge = None if self.perturbation is None else self.edge
        return self.equilibrium._geometry(self.wall, dtype, device, edge)
