"""The magnetic field inside a kernel. Vectors are (R, phi, Z)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, Vector, join_channels, vector, where
from texels.orbits.fields._flux import Plasma
from texels.orbits.fields._geometry import Zones, build_zones
from texels.runtime import compiled
from texels.texture import Texture, derivatives


class Local(NamedTuple):
    """The field at a point. `slopes` is dB/dR and dB/dZ, if they were asked for."""

    B: Vector
    psi: Value
    clearance: Value
    slopes: tuple[Vector, ...] = ()


@dataclass(frozen=True)
class SplineField:
    """B = (-dpsi/dZ, F, dpsi/dR) / R, which has no divergence. `F` runs over normalised flux."""

    psi: Any
    F: Any
    psi_axis: Any
    per_flux: Any
    zones: Zones

    def at(self, R: Value, inverse: Value, Z: Value, slopes: bool = False) -> Local:
        """`inverse` is 1 / R."""
        psi = derivatives(self.psi, (R, Z), 1 + slopes)
        zone = self.zones.at(R, Z)
        normalised = (psi[0, 0] - self.psi_axis) * self.per_flux
        inside = zone.in_core & (normalised < 1)
        F = derivatives(self.F, (where(inside, normalised, 1),), int(slopes))
        B = vector(-psi[0, 1], F[0,], psi[1, 0]) * inverse
        local = Local(B, psi[0, 0], zone.clearance)
        if not slopes:
            return local
        dF = where(inside, F[1,] * self.per_flux, 0)
        along_R = (vector(-psi[1, 1], dF * psi[1, 0], psi[2, 0]) - B) * inverse
        along_Z = vector(-psi[0, 2], dF * psi[0, 1], psi[1, 1]) * inverse
        return local._replace(slopes=(along_R, along_Z))


@dataclass(frozen=True)
class LinearField:
    """(Br, Bz, Bt, psi) as one texture."""

    texels: Any
    zones: Zones

    def at(self, R: Value, inverse: Value, Z: Value, slopes: bool = False) -> Local:
        BR, BZ, Bphi, psi = (channel.astype(R.dtype) for channel in self.texels.at((R, Z)))
        return Local(vector(BR, Bphi, BZ), psi, self.zones.at(R, Z).clearance)


Field = SplineField | LinearField


def _geometry(plasma: Plasma) -> dict[str, Any]:
    axes = plasma.R, plasma.Z
    return {"origin": [x[0] for x in axes], "spacing": [np.ptp(x) / (len(x) - 1) for x in axes]}


def spline_field(plasma: Plasma, wall: np.ndarray | None, real: np.dtype, device: str) -> Field:
    spline: dict[str, Any] = {"filter": "cubic", "address": "extrapolate"}
    return SplineField(
        Texture(plasma.psi.astype(real), **spline, **_geometry(plasma)),
        Texture(plasma.F.astype(real), **spline, spacing=1 / (len(plasma.F) - 1)),
        real.type(plasma.psi_axis),
        real.type(1 / plasma.span),
        build_zones(plasma, wall, real, device),
    )


def linear_field(
    plasma: Plasma, nodes: np.ndarray, precision: str, zones: Zones, real: np.dtype
) -> Field:
    """`nodes` holds (BR, Bphi, BZ) at each of the grid's."""
    texels = np.dstack([nodes[..., [0, 2, 1]], plasma.psi])
    texels = texels.astype(np.float32 if precision == "hardware" else real)
    return LinearField(Texture(texels, 2, precision=precision, **_geometry(plasma)), zones)


@compiled()
def evaluate(
    span: Span, field: Field, bounds: tuple[Value, ...], Rs: Array, Zs: Array, out: Array
) -> None:
    """Rows of (BR, Bphi, BZ, psi), which are NaN beyond the `bounds` of R and Z."""
    for group in span.groups(4):
        R, Z = group.load(Rs), group.load(Zs)
        local = field.at(R, 1 / R, Z)
        on_grid = (bounds[0] <= R) & (bounds[1] >= R) & (bounds[2] <= Z) & (bounds[3] >= Z)
        group.store(out, where(on_grid, join_channels([*local.B, local.psi]), float("nan")))
