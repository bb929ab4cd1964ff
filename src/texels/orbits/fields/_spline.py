"""The field that follows from a bicubic spline of psi, and so has no divergence."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from texels.compiler import Value, Vector, vector, where
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._protocol import FieldJacobian, FieldValue, zero_like
from texels.texture import Texture, derivatives


@dataclass(frozen=True)
class SplineField:
    """B = (-dpsi/dZ, F, dpsi/dR) / R, with F a cubic spline over normalised flux.

    Outside the plasma, and in a private flux region, F keeps its value at the boundary.
    """

    is_smooth: ClassVar[bool] = True
    can_use_texture_unit: ClassVar[bool] = False
    is_axisymmetric: ClassVar[bool] = True

    psi: Any
    F: Any
    psi_axis: Any
    inverse_psi_range: Any

    @classmethod
    def build(cls, data: EquilibriumData, dtype: np.dtype, precision: str) -> Self:
        spline: dict[str, Any] = {"filter": "cubic", "address": "extrapolate"}
        return cls(
            Texture(data.psi.astype(dtype), **spline, origin=data.origin, spacing=data.spacing),
            Texture(data.F.astype(dtype), **spline, spacing=1 / (len(data.F) - 1)),
            dtype.type(data.psi_axis),
            dtype.type(1 / data.psi_range),
        )

    def at(self, location: Location) -> FieldValue:
        # `derivatives` is keyed by the order along each axis: psi[1, 0] is dpsi/dR.
        psi = derivatives(self.psi, (location.R, location.Z), 1)
        _, normalised = self._normalised(location, psi[0, 0])
        F = derivatives(self.F, (normalised,), 0)
        B = vector(-psi[0, 1], F[0,], psi[1, 0]) * location.inverse_R
        return FieldValue(B, psi[0, 0], self._label(psi[0, 0]))

    def grad_label(self, location: Location) -> Vector:
        psi = derivatives(self.psi, (location.R, location.Z), 1)
        scale: Value = self.inverse_psi_range
        return vector(psi[1, 0], zero_like(location.R), psi[0, 1]) * scale

    def jacobian_at(self, location: Location) -> FieldJacobian:
        psi, inverse_R = derivatives(self.psi, (location.R, location.Z), 2), location.inverse_R
        inside, normalised = self._normalised(location, psi[0, 0])
        F = derivatives(self.F, (normalised,), 1)
        dF_dpsi = where(inside, F[1,] * self.inverse_psi_range, 0)

        B = vector(-psi[0, 1], F[0,], psi[1, 0]) * inverse_R
        dB_dR = (vector(-psi[1, 1], dF_dpsi * psi[1, 0], psi[2, 0]) - B) * inverse_R
        dB_dZ = vector(-psi[0, 2], dF_dpsi * psi[0, 1], psi[1, 1]) * inverse_R
        grad_label = vector(psi[1, 0], zero_like(inverse_R), psi[0, 1]) * self.inverse_psi_range
        return FieldJacobian(B, dB_dR, None, dB_dZ, self._label(psi[0, 0]), grad_label)

    def _label(self, psi: Value) -> Value:
        label: Value = (psi - self.psi_axis) * self.inverse_psi_range
        return label

    def _normalised(self, location: Location, psi: Value) -> tuple[Value, Value]:
        """Give whether a point is in the plasma, and the normalised flux at which to read F."""
        normalised = self._label(psi)
        inside = location.in_core & (normalised < 1)
        return inside, where(inside, normalised, 1)
