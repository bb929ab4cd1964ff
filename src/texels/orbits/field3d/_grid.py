"""A field on an (R, phi, Z) grid, on the host and in kernels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    cast,
    floor,
    join_channels,
    map_leaves,
    vector,
    where,
)
from texels.orbits._coordinates import TWO_PI
from texels.orbits.fields._geometry import Location
from texels.orbits.fields._protocol import FieldJacobian, FieldValue, SmoothField
from texels.runtime import compiled
from texels.texture import Texture, derivatives

# The planes that are repeated at each end of a period. They make the spline periodic to within
# 0.27 ** 8 = 3e-5 of its own error, with no test for the seam in a kernel.
GHOST_PLANES = 8


class FluxProfiles(NamedTuple):
    """The poloidal flux in Wb/rad, and the enclosed volume, at even steps of the flux label."""

    psi: np.ndarray
    volume: np.ndarray


@dataclass(frozen=True, eq=False)
class GridData:
    """(BR, Bphi, BZ, flux label) in float32, on even axes that cover one field period.

    The first plane is at `phi_start`, and is not repeated. Without `flux`, the label is 0.
    """

    R: np.ndarray
    Z: np.ndarray
    values: np.ndarray
    periods: int
    phi_start: float = 0.0
    flux: FluxProfiles | None = None

    @property
    def period(self) -> float:
        """The angle after which the field repeats."""
        return TWO_PI / self.periods

    @property
    def spacing(self) -> np.ndarray:
        """The distance between nodes along R, phi and Z."""
        along_R, along_Z = (np.ptp(nodes) / (len(nodes) - 1) for nodes in (self.R, self.Z))
        return np.array([along_R, self.period / self.values.shape[1], along_Z])

    @cached_property
    def texture(self) -> Texture:
        """The tricubic spline, over R, phi - `phi_start`, and Z."""
        padded = np.pad(self.values, ((0, 0), (GHOST_PLANES,) * 2, (0, 0), (0, 0)), "wrap")
        origin = [self.R[0], -GHOST_PLANES * self.spacing[1], self.Z[0]]
        return Texture(padded, 3, "cubic", "extrapolate", origin=origin, spacing=[*self.spacing])

    @cached_property
    def divergence(self) -> np.ndarray:
        """|∇·B| over the norm of B's gradient, at random points of the plasma or of the grid."""
        box = [self.R[0], 0, self.Z[0]], [self.R[-1], self.period, self.Z[-1]]
        points = np.random.default_rng(0).uniform(*box, (4000, 3))
        values, slopes = self.texture.sample(points), self.texture.gradient(points)[:, :3]
        slopes[:, :, 1] /= points[:, :1]
        slopes[:, 0, 1] -= values[:, 1] / points[:, 0]
        slopes[:, 1, 1] += values[:, 0] / points[:, 0]
        size = np.maximum(np.linalg.norm(slopes, axis=(1, 2)), np.finfo(np.float32).tiny)
        return np.asarray((abs(np.trace(slopes, axis1=1, axis2=2)) / size)[values[:, 3] <= 1])


@dataclass(frozen=True)
class GridField:
    """The spline of a `GridData` as an argument for kernels."""

    is_axisymmetric: ClassVar[bool] = False

    texture: Any
    psi: Any  # over the flux label, or None
    phi_start: Any
    period: Any
    inverse_period: Any
    blends_in_float32: bool = False

    @classmethod
    def build(cls, grid: GridData, dtype: np.dtype) -> Self:
        """Make the field for kernels that compute in `dtype`."""
        psi = None
        if grid.flux is not None:
            table, spacing = grid.flux.psi.astype(dtype), 1 / (len(grid.flux.psi) - 1)
            psi = Texture(table, None, "cubic", "extrapolate", spacing=spacing)
        angles = grid.phi_start, grid.period, 1 / grid.period
        return cls(grid.texture, psi, *map(dtype.type, angles))

    def channels_at(self, R: Value, phi: Value, Z: Value) -> Vector:
        """Give (BR, Bphi, BZ, flux label)."""
        channels = self._sampler.at(self._point(R, phi, Z))
        return vector(*(channel.astype(R.dtype) for channel in channels))

    def at(self, location: Location) -> FieldValue:
        *B, label = self.channels_at(location.R, location.phi, location.Z)
        psi = label if self.psi is None else derivatives(self.psi, (label,), 0)[0,]
        return FieldValue(vector(*B), psi, label)

    def grad_label(self, location: Location) -> Vector:
        return self.jacobian_at(location).grad_label

    def jacobian_at(self, location: Location) -> FieldJacobian:
        point = self._point(location.R, location.phi, location.Z)
        found = self._sampler.value_and_gradient(point)
        (*B, label), (*slopes, of_label) = map_leaves(lambda x: x.astype(location.R.dtype), found)
        dB_dR, dB_dphi, dB_dZ = (vector(*along) for along in zip(*slopes, strict=True))
        grad_label = vector(of_label[0], of_label[1] * location.inverse_R, of_label[2])
        return FieldJacobian(vector(*B), dB_dR, dB_dphi, dB_dZ, label, grad_label)

    @property
    def _sampler(self) -> Any:
        """The texels are float32, which halves the traffic. A sampler computes in its fill's type.

        Blending in float32 is quicker, but leaves the field smooth only to about 1e-7.
        """
        if self.blends_in_float32:
            return self.texture
        return replace(self.texture, fill=(cast(0, self.period.dtype),))

    def _point(self, R: Value, phi: Value, Z: Value) -> tuple[Value, Value, Value]:
        angle = phi - self.phi_start
        return R, angle - floor(angle * self.inverse_period) * self.period, Z


@dataclass(frozen=True)
class PerturbedField:
    """The sum of two fields. The flux and its label are those of the first."""

    is_axisymmetric: ClassVar[bool] = False

    base: SmoothField
    perturbation: GridField

    def at(self, location: Location) -> FieldValue:
        value = self.base.at(location)
        return value._replace(B=value.B + self.perturbation.at(location).B)

    def grad_label(self, location: Location) -> Vector:
        return self.base.grad_label(location)

    def jacobian_at(self, location: Location) -> FieldJacobian:
        base, added = self.base.jacobian_at(location), self.perturbation.jacobian_at(location)
        return base._replace(
            B=base.B + added.B,
            dB_dR=base.dB_dR + added.dB_dR,
            dB_dphi=added.dB_dphi if base.dB_dphi is None else base.dB_dphi + added.dB_dphi,
            dB_dZ=base.dB_dZ + added.dB_dZ,
        )


@compiled()
def evaluate_grid(
    span: Span, field: GridField, box: tuple[Value, ...], points: Array, out: Array
) -> None:
    """Write (BR, Bphi, BZ, flux label) at rows of (R, phi, Z), or NaN outside the box."""
    R_low, R_high, Z_low, Z_high = box
    for group in span.groups(1):
        R, phi, Z = group.load(points, channels=3).split()
        on_grid = (R_low <= R) & (R_high >= R) & (Z_low <= Z) & (Z_high >= Z)
        channels = join_channels(list(field.channels_at(R, phi, Z)))
        group.store(out, where(on_grid, channels, float("nan")))
