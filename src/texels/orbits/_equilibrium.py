"""`Equilibrium`: the checked interface to a tokamak's field."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import PathLike
from texels.orbits.fields._flux import Plasma
from texels.orbits.fields._geometry import build_zones
from texels.orbits.fields._solovev import solovev
from texels.orbits.fields._spline import Field, evaluate, linear_field, spline_field
from texels.orbits.files._cocos import cocos_factors, interpret
from texels.orbits.files._field_table import read_field_table
from texels.orbits.files._geqdsk import read_geqdsk
from texels.runtime import AnyArray, Call, Native, one_of

FLOAT64 = np.dtype(np.float64)
FIELDS_KEPT = 8


class Equilibrium:
    """An axisymmetric magnetic field, from `load` or `solovev`.

    (R, phi, Z) is right-handed, psi = R A_phi in Wb/rad, and B = (-dpsi/dZ, F, dpsi/dR) / R.
    F keeps its edge value outside the plasma. `print` one to see what was inferred from its file.

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> eq.field(2.0, 0.0).round(4) + 0
    array([ 0.    ,  1.7   , -0.4097])
    """

    def __init__(self, plasma: Plasma, interpolation: str, precision: str) -> None:
        self._plasma = plasma
        self._interpolation = one_of("interpolation", interpolation, ("cubic", "linear"))
        self._precision = one_of("precision", precision, ("exact", "hardware"))
        if (interpolation, precision) == ("cubic", "hardware"):
            raise ValueError("precision='hardware' needs interpolation='linear'")
        self._fields: dict[tuple[Any, ...], Field] = {}

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        cocos: int | None = None,
        interpolation: str = "cubic",
        precision: str = "exact",
    ) -> Equilibrium:
        """Read a G-EQDSK file, or a table of `R Z Br Bz Bt psi`. It warns of any inconsistency.

        Args:
            cocos: The file's convention. By default the sign and scale of psi come from the
                plasma current by Ampère's law, or from a table's B columns.
            interpolation: "cubic" takes B from a bicubic spline of psi, so it has no divergence.
                "linear" samples (Br, Bz, Bt, psi) as one texture.
            precision: "hardware" samples that texture on the GPU's texture unit.
        """
        if cocos is not None:
            cocos_factors(cocos)
        doubts: list[str] = []
        file, name = read_geqdsk(path), Path(path).name
        if file is None:
            plasma = read_field_table(path, name, cocos, doubts.append)
        else:
            plasma = interpret(file, name, cocos, doubts.append)
        for doubt in doubts:
            warnings.warn(f"{name}: {doubt}", stacklevel=2)
        return cls(replace(plasma, notes=(*plasma.notes, *doubts)), interpolation, precision)

    @classmethod
    def solovev(
        cls,
        *,
        major_radius: float = 1.7,
        minor_radius: float = 0.5,
        field: float = 2.0,
        elongation: float = 1.6,
        q0: float = 1.5,
        interpolation: str = "cubic",
        precision: str = "exact",
    ) -> Equilibrium:
        """An exact equilibrium on a 129×129 grid, with a wall on the surface rho = 1.15.

        psi = -B0 κ / (2 R0² q0) × (R² Z² / κ² + (R² - R0²)² / 4) and F = R0 B0. The boundary
        passes through R0 + `minor_radius`. With q0 > 0 the current is along the field.
        """
        plasma = solovev(major_radius, minor_radius, field, elongation, q0)
        return cls(plasma, interpolation, precision)

    def field(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """(BR, Bphi, BZ) in tesla, on a last axis. NaN off the grid."""
        with Call(R, Z) as call:
            return call.result(self._evaluate(call, R, Z)[..., :3].copy())

    def psi(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """The poloidal flux R A_phi, in Wb/rad. NaN off the grid."""
        with Call(R, Z) as call:
            return call.result(self._evaluate(call, R, Z)[..., 3].copy())

    def rho(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """The square root of normalised flux: 0 on the axis, and 1 on the boundary."""
        plasma = self._plasma
        with Call(R, Z) as call:
            centre = plasma.psi_axis if plasma.axis is None else plasma.rays.psi_axis
            depth = (self._evaluate(call, R, Z)[..., 3] - centre) / (plasma.psi_boundary - centre)
            return call.result(call.xp.asarray(call.xp.sqrt(call.xp.maximum(depth, 0))))

    @property
    def axis(self) -> tuple[float, float]:
        """(R, Z) of the magnetic axis; NaN if there is none."""
        R, Z = (np.nan, np.nan) if self._plasma.axis is None else self._plasma.axis
        return float(R), float(Z)

    @property
    def psi_axis(self) -> float:
        return self._plasma.psi_axis

    @property
    def psi_boundary(self) -> float:
        return self._plasma.psi_boundary

    @property
    def psi_scale(self) -> float:
        """What the file's flux was multiplied by."""
        return self._plasma.psi_scale

    @property
    def current(self) -> float:
        """The plasma current along phi, in amperes."""
        return self._plasma.current

    @property
    def boundary(self) -> np.ndarray | None:
        """The plasma's outline, as corners (R, Z)."""
        return None if self._plasma.boundary is None else self._plasma.boundary.copy()

    @property
    def wall(self) -> np.ndarray | None:
        """The limiter's corners (R, Z), if the file has a usable one."""
        return None if self._plasma.wall is None else self._plasma.wall.copy()

    def __repr__(self) -> str:
        return f"<Equilibrium {self._plasma.source}, {self._interpolation}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Equilibrium, (replace(self._plasma), self._interpolation, self._precision)

    def __str__(self) -> str:
        p = self._plasma
        rows = {
            "grid": f"{len(p.R)}×{len(p.Z)}, R {p.R[0]:.4g} to {p.R[-1]:.4g} m, "
            f"Z {p.Z[0]:.4g} to {p.Z[-1]:.4g} m, {self._interpolation}",
            "F": f"{p.F[-1]:+.5g} T m at the edge",
        }
        if p.axis is not None:
            q = p.rays.safety_factor(p.psi_axis + p.span / 4, float(p.F_at(0.25)))
            stated = "" if p.q is None else f" (the file says {abs(p.q[len(p.q) // 4]):.4g})"
            rows |= {
                "axis": f"R = {p.axis[0]:.4f} m, Z = {p.axis[1]:.4f} m, "
                f"Bphi = {p.F[0] / p.axis[0]:+.4g} T",
                "current": f"{p.current / 1e6:+.4g} MA",
                "psi": f"{p.psi_axis + 0:.6g} Wb/rad on the axis, "
                f"{p.psi_boundary + 0:.6g} on the boundary",
                "|q|": f"{q:.4g} at normalised flux 0.25{stated}",
            }
        rows["wall"] = (
            "none: orbits end at the grid's edge" if p.wall is None else f"{len(p.wall)} sides"
        )
        lines = [
            f"  {name:9}{text}" for name, text in (*rows.items(), *(("note", n) for n in p.notes))
        ]
        return "\n".join([p.source, *lines])

    def _evaluate(self, call: Call, R: AnyArray, Z: AnyArray, field: Field | None = None) -> Native:
        """(BR, Bphi, BZ, psi) on a last axis."""
        given = call.view(R, "R"), call.view(Z, "Z")
        if any(x.dtype.kind == "c" for x in given):
            raise TypeError("R and Z must be real, not complex")
        shape = np.broadcast_shapes(*(x.shape for x in given))
        rows = [
            call.read(call.xp.broadcast_to(call.read(x, FLOAT64), shape)).ravel() for x in given
        ]
        out, p = call.output((rows[0].size, 4), FLOAT64), self._plasma
        hair = 1e-12 * p.R[-1]  # the grid's own edge is on the grid, however it was rounded
        bounds = p.R[0] - hair, p.R[-1] + hair, p.Z[0] - hair, p.Z[-1] + hair
        field = field or self._field(None, FLOAT64, call.device)
        evaluate.run(call.device, len(out), field, bounds, *rows, out)
        return out.reshape(*shape, 4)

    def _at(self, R: np.ndarray, Z: np.ndarray) -> np.ndarray:
        with Call() as call:
            found: np.ndarray = self._evaluate(call, R, Z)
        return found

    def _field(self, wall: np.ndarray | None, real: np.dtype, device: str) -> Field:
        """The argument for kernels on a device."""
        key = None if wall is None else wall.tobytes(), real, device
        field, plasma = self._fields.get(key), self._plasma
        if field is None:
            if self._interpolation == "cubic":
                field = spline_field(plasma, wall, real, device)
            else:
                zones = build_zones(plasma, wall, real, device)
                field = linear_field(plasma, self._nodes(), self._precision, zones, real)
            self._fields = dict([*self._fields.items(), (key, field)][-FIELDS_KEPT:])
        return field

    def _nodes(self) -> np.ndarray:
        p = self._plasma
        if p.nodes is not None:
            return p.nodes
        R = np.where(p.R > 0, p.R, p.R[1] / 2)  # B is infinite at R = 0
        return Equilibrium(p, "cubic", "exact")._at(R[:, None], p.Z)[..., :3]
