"""The field that is interpolated linearly between its values at the nodes of the grid."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from texels.compiler import Value, Vector, vector
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._evaluation import FLOAT64, evaluate_field
from texels.orbits.fields._geometry import Geometry, Location
from texels.orbits.fields._protocol import FieldValue, zero_like
from texels.orbits.fields._spline import SplineField
from texels.runtime import CPU, Call
from texels.texture import Texture


@dataclass(frozen=True)
class LinearField:
    """One texture with the four channels (BR, BZ, Bphi, psi). Its divergence is not zero."""

    is_smooth: ClassVar[bool] = False
    can_use_texture_unit: ClassVar[bool] = True
    is_axisymmetric: ClassVar[bool] = True

    texture: Any
    psi_axis: Any
    inverse_psi_range: Any

    @classmethod
    def build(cls, data: EquilibriumData, dtype: np.dtype, precision: str) -> Self:
        B = _spline_at_nodes(data) if data.B is None else data.B
        BR, Bphi, BZ = np.moveaxis(B, -1, 0)
        texels = np.dstack([BR, BZ, Bphi, data.psi])
        texels = texels.astype(np.float32 if precision == "hardware" else dtype)
        return cls(
            Texture(texels, 2, precision=precision, origin=data.origin, spacing=data.spacing),
            dtype.type(data.psi_axis),
            dtype.type(1 / data.psi_range),
        )

    def at(self, location: Location) -> FieldValue:
        channels = self.texture.at((location.R, location.Z))
        BR, BZ, Bphi, psi = (channel.astype(location.R.dtype) for channel in channels)
        return FieldValue(vector(BR, Bphi, BZ), psi, (psi - self.psi_axis) * self.inverse_psi_range)

    def grad_label(self, location: Location) -> Vector:
        BR, _, BZ = self.at(location).B
        scale: Value = location.R * self.inverse_psi_range
        return vector(BZ, zero_like(BR), -BR) * scale


def _spline_at_nodes(data: EquilibriumData) -> np.ndarray:
    """Give (BR, Bphi, BZ) at each node, for an equilibrium that came with only psi and F."""
    R = np.where(data.R > 0, data.R, data.R[1] / 2)  # B is infinite at R = 0
    spline = SplineField.build(data, FLOAT64, "exact")
    geometry = Geometry.build(data, None, FLOAT64, CPU)
    with Call() as call:
        return np.asarray(evaluate_field(call, data, spline, geometry, R[:, None], data.Z).B)
