"""`MagneticField`: what a pusher's kernel may ask of a field.

Vectors have the components (R, phi, Z). The flux label is rho², which is 0 on the magnetic axis
and 1 on the plasma's boundary.
"""

from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from texels.compiler import Value, Vector, cast, dot, rsqrt, vector
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._geometry import Location


class FieldValue(NamedTuple):
    """The field at a point, with the poloidal flux psi = R A_phi and the flux label there."""

    B: Vector
    psi: Value
    label: Value


class FieldJacobian(NamedTuple):
    """The field at a point, and the partial derivatives of its cylindrical components."""

    B: Vector
    dB_dR: Vector
    dB_dphi: Vector | None  # None if the field is axisymmetric
    dB_dZ: Vector
    label: Value
    grad_label: Vector


class FieldDerivatives(NamedTuple):
    """What the drifts of a guiding centre depend on."""

    b: Vector  # B / |B|
    inverse_strength: Value  # 1 / |B|
    grad_B: Vector  # ∇|B|
    curl_B: Vector  # ∇ × B


def field_derivatives(jacobian: FieldJacobian, inverse_R: Value) -> FieldDerivatives:
    """Work out ∇|B| and ∇ × B in cylindrical coordinates."""
    B, dB_dR, dB_dphi, dB_dZ, *_ = jacobian
    inverse_strength = rsqrt(dot(B, B))
    b = B * inverse_strength
    curl_R, curl_Z = -dB_dZ[1], dB_dR[1] + B[1] * inverse_R
    along_phi = zero_like(inverse_R)
    if dB_dphi is not None:
        along_phi = dot(b, dB_dphi) * inverse_R
        curl_R, curl_Z = curl_R + dB_dphi[2] * inverse_R, curl_Z - dB_dphi[0] * inverse_R
    return FieldDerivatives(
        b,
        inverse_strength,
        grad_B=vector(dot(b, dB_dR), along_phi, dot(b, dB_dZ)),
        curl_B=vector(curl_R, dB_dZ[0] - dB_dR[2], curl_Z),
    )


def zero_like(value: Value) -> Value:
    """Give zero, with the type and the lanes of a value."""
    return cast(0, value.dtype).spread(value.lanes)


class MagneticField(Protocol):
    """A dataclass of textures and numbers that can be passed to a kernel."""

    @property
    def is_axisymmetric(self) -> bool:
        """If it is, a `Location` need not have phi."""

    def at(self, location: Location) -> FieldValue:
        """Inside a kernel, give the field at a point."""

    def grad_label(self, location: Location) -> Vector:
        """Inside a kernel, give the gradient of the flux label."""


class SmoothField(MagneticField, Protocol):
    """A field whose first derivatives are continuous."""

    def jacobian_at(self, location: Location) -> FieldJacobian:
        """Inside a kernel, give the field and its derivatives at a point."""


class InterpolatedField(MagneticField, Protocol):
    """A way to interpolate the grid of an equilibrium."""

    is_smooth: ClassVar[bool]
    """Whether it is a `SmoothField`."""
    can_use_texture_unit: ClassVar[bool]

    @classmethod
    def build(cls, data: EquilibriumData, dtype: np.dtype, precision: str) -> Self:
        """Make the field for kernels that compute in `dtype`. `precision` is as for a texture."""
