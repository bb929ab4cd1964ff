"""`MagneticField`: what a pusher's kernel may ask of a field.

Vectors have the components (R, phi, Z). Only the classes behind these protocols know that the
field is axisymmetric: a pusher is given all three components of each vector.
"""

from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from texels.compiler import Value, Vector
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._geometry import Location


class FieldValue(NamedTuple):
    """The field at a point, and the poloidal flux psi = R A_phi there."""

    B: Vector
    psi: Value


class FieldDerivatives(NamedTuple):
    """What the drifts of a guiding centre depend on."""

    B: Vector
    b: Vector  # B / |B|
    inverse_strength: Value  # 1 / |B|
    grad_B: Vector  # ∇|B|
    curl_B: Vector  # ∇ × B


class MagneticField(Protocol):
    """A dataclass of textures and numbers that can be passed to a kernel."""

    def at(self, location: Location) -> FieldValue:
        """Inside a kernel, give the field at a point."""


class SmoothField(MagneticField, Protocol):
    """A field whose first derivatives are continuous."""

    def derivatives_at(self, location: Location) -> FieldDerivatives:
        """Inside a kernel, give the field and its derivatives at a point."""


class InterpolatedField(MagneticField, Protocol):
    """A way to interpolate the grid of an equilibrium."""

    is_smooth: ClassVar[bool]
    """Whether it is a `SmoothField`."""
    can_use_texture_unit: ClassVar[bool]

    @classmethod
    def build(cls, data: EquilibriumData, dtype: np.dtype, precision: str) -> Self:
        """Make the field for kernels that compute in `dtype`. `precision` is as for a texture."""
