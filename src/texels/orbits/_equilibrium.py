"""`Equilibrium`: the checked interface to a tokamak's field."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import PathLike, printable, read_bytes
from texels.orbits.fields import INTERPOLATIONS
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._evaluation import FLOAT64, FieldArrays, LocalField, evaluate_field
from texels.orbits.fields._geometry import GeometryCache
from texels.orbits.fields._polygons import overhang
from texels.orbits.fields._protocol import MagneticField
from texels.orbits.fields._random_positions import draw_from_profile, draw_on_surface
from texels.orbits.fields._solovev import solovev
from texels.orbits.files._arrays import finite_array
from texels.orbits.files._cocos import cocos_factors
from texels.orbits.files._equilibrium_arrays import equilibrium_from_arrays
from texels.orbits.files._field_table import read_field_table
from texels.orbits.files._formats import Format, identify, wrong_format
from texels.orbits.files._geqdsk import Geqdsk, read_geqdsk
from texels.orbits.files._geqdsk_checks import interpret_geqdsk
from texels.orbits.files._omas import read_omas_equilibrium
from texels.orbits.files._wall import wall_beyond_grid
from texels.runtime import AnyArray, Call, one_of, real_number, to_host


class Equilibrium:
    """An axisymmetric magnetic field, from `load`, `from_arrays` or `solovev`.

    (R, phi, Z) is right-handed, psi = R A_phi in Wb/rad, and B = (-dpsi/dZ, F, dpsi/dR) / R.
    F keeps its edge value outside the plasma. `print` one to see what was inferred from its file.

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> eq.field(2.0, 0.0).round(4) + 0
    array([ 0.    ,  1.7   , -0.4097])
    """

    def __init__(self, plasma: EquilibriumData, interpolation: str, precision: str) -> None:
        self._data = plasma
        self._interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)
        self._precision = one_of("precision", precision, ("exact", "hardware"))
        self._field_class = INTERPOLATIONS[interpolation]
        if precision == "hardware" and not self._field_class.can_use_texture_unit:
            raise ValueError("precision='hardware' needs interpolation='linear'")
        self._fields: dict[np.dtype, MagneticField] = {}
        self._geometry = GeometryCache(plasma)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        cocos: int | None = None,
        interpolation: str = "cubic",
        precision: str = "exact",
        time: float | None = None,
    ) -> Equilibrium:
        """Read a G-EQDSK file, OMAS JSON, or a table of `R Z Br Bz Bt psi`.

        It warns of any inconsistency. The file may be a pipe, or be compressed as .gz, .bz2 or .zst.

        Args:
            cocos: The file's convention. By default the sign and scale of psi come from the
                plasma current by Ampère's law, or from a table's B columns.
            interpolation: "cubic" takes B from a bicubic spline of psi, so it has no divergence.
                "linear" samples (Br, Bz, Bt, psi) as one texture.
            precision: "hardware" samples that texture on the GPU's texture unit.
            time: For OMAS, the slice that is nearest to this time in seconds is used.

        >>> eq = tx.orbits.Equilibrium.load("g184833.03600")  # doctest: +SKIP
        """
        if cocos is not None:
            cocos_factors(cocos)
        messages: list[str] = []
        contents, name = read_bytes(path), printable(Path(path).name)
        kind = identify(contents)
        if kind not in (None, Format.GEQDSK, Format.OMAS):
            raise wrong_format(path, kind, "a tokamak equilibrium")
        if kind is Format.OMAS:
            when = None if time is None else real_number("time", time)
            file: Geqdsk | None = read_omas_equilibrium(path, contents, when, messages.append)
        elif time is not None:
            raise ValueError(f"time chooses a slice of an OMAS file, which {name} is not")
        else:
            file = read_geqdsk(path, contents)
        if file is None:
            data = read_field_table(path, contents, name, cocos, messages.append)
        else:
            data = interpret_geqdsk(file, name, cocos, messages.append)
        messages += _wall_warnings(data)
        for message in messages:
            warnings.warn(f"{name}: {message}", stacklevel=2)
        return cls(replace(data, notes=(*data.notes, *messages)), interpolation, precision)

    @classmethod
    def from_arrays(
        cls,
        R: AnyArray,
        Z: AnyArray,
        psi: AnyArray,
        F: AnyArray,
        *,
        psi_boundary: float | None = None,
        wall: Any = None,
        cocos: int | None = None,
        interpolation: str = "cubic",
        precision: str = "exact",
    ) -> Equilibrium:
        """Make an equilibrium from psi on evenly spaced axes, of shape (len(R), len(Z)).

        Args:
            F: R Bphi in T m: a number, or values at even steps of psi from axis to boundary.
            psi_boundary: By default that of the last surface which is closed within the wall.
            wall: Corners (R, Z), or the path of a table of them.
            cocos: The convention of psi and F. By default psi is R A_phi, in Wb/rad.

        >>> import numpy as np, texels as tx
        >>> R, Z = np.linspace(1, 2, 33), np.linspace(-0.5, 0.5, 33)
        >>> eq = tx.orbits.Equilibrium.from_arrays(R, Z, (R[:, None] - 1.5) ** 2 + Z**2, F=3.0)
        >>> round(eq.axis[0], 6)
        1.5
        """
        messages: list[str] = []
        data = equilibrium_from_arrays(R, Z, psi, F, psi_boundary, wall, cocos, messages.append)
        for message in *(f"arrays: {each}" for each in messages), *_wall_warnings(data):
            warnings.warn(message, stacklevel=2)
        return cls(data, interpolation, precision)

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
        """Make an exact equilibrium on a 129×129 grid, with a wall on the surface rho = 1.15.

        psi = -B0 κ / (2 R0² q0) × (R² Z² / κ² + (R² - R0²)² / 4) and F = R0 B0. The boundary
        passes through R0 + `minor_radius`. With q0 > 0 the current is along the field.

        >>> import texels as tx
        >>> round(tx.orbits.Equilibrium.solovev(major_radius=6.2, minor_radius=2.0).axis[0], 3)
        6.2
        """
        data = solovev(
            real_number("major_radius", major_radius),
            real_number("minor_radius", minor_radius),
            real_number("field", field),
            real_number("elongation", elongation),
            real_number("q0", q0),
        )
        return cls(data, interpolation, precision)

    def field(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """Give (BR, Bphi, BZ) in tesla, along a last axis. Off the grid it is NaN.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().field([1.9, 2.0], 0.1).shape
        (2, 3)
        """
        with Call(R, Z) as call:
            return call.result(self._evaluate(call, R, Z).B.copy(), may_round=True)

    def psi(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """Give the poloidal flux R A_phi, in Wb/rad. Off the grid it is NaN.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().psi([2.0], 0).round(3)
        array([-0.114])
        """
        with Call(R, Z) as call:
            return call.result(self._evaluate(call, R, Z).psi.copy(), may_round=True)

    def rho(self, R: AnyArray, Z: AnyArray) -> AnyArray:
        """Give the square root of normalised flux, which is 0 on the axis and 1 on the boundary.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().rho([1.7, 2.2], 0).round(3)
        array([0., 1.])
        """
        data = self._data
        with Call(R, Z) as call:
            psi_axis = data.psi_axis if data.axis is None else data.rays.psi_axis
            normalised = (self._evaluate(call, R, Z).psi - psi_axis) / (
                data.psi_boundary - psi_axis
            )
            return call.result(
                call.xp.asarray(call.xp.sqrt(call.xp.maximum(normalised, 0))), may_round=True
            )

    def rho_from_toroidal(self, rho_toroidal: AnyArray) -> np.ndarray:
        """Convert the root of normalised toroidal flux, which profile files use, to `rho`.

        Beyond 1, where there is no toroidal flux to count, a value is left as it is.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().rho_from_toroidal([0, 0.5, 1]).round(2)
        array([0.  , 0.55, 1.  ])
        """
        rho, toroidal = self._data.toroidal_rho
        return _converted(rho_toroidal, toroidal, rho)

    def toroidal_rho(self, rho: AnyArray) -> np.ndarray:
        """Convert `rho` to the root of normalised toroidal flux.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().toroidal_rho([0, 0.55, 1]).round(2)
        array([0. , 0.5, 1. ])
        """
        return _converted(rho, *self._data.toroidal_rho)

    @property
    def axis(self) -> tuple[float, float]:
        """(R, Z) of the magnetic axis, or NaN if there is none.

        >>> import texels as tx
        >>> round(tx.orbits.Equilibrium.solovev().axis[0], 3)
        1.7
        """
        R, Z = (np.nan, np.nan) if self._data.axis is None else self._data.axis
        return float(R), float(Z)

    @property
    def psi_axis(self) -> float:
        """The poloidal flux on the magnetic axis, in Wb/rad.

        >>> import texels as tx
        >>> abs(tx.orbits.Equilibrium.solovev().psi_axis)
        0.0
        """
        return self._data.psi_axis

    @property
    def psi_boundary(self) -> float:
        """The poloidal flux on the plasma's boundary, in Wb/rad.

        >>> import texels as tx
        >>> round(tx.orbits.Equilibrium.solovev().psi_boundary, 3)
        -0.351
        """
        return self._data.psi_boundary

    @property
    def psi_scale(self) -> float:
        """What the file's flux was multiplied by.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().psi_scale
        1.0
        """
        return self._data.psi_scale

    @property
    def current(self) -> float:
        """The plasma current along phi, in amperes.

        >>> import texels as tx
        >>> round(tx.orbits.Equilibrium.solovev().current / 1e6, 1)
        2.4
        """
        return self._data.current

    @property
    def boundary(self) -> np.ndarray | None:
        """The plasma's outline, as corners (R, Z).

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().boundary.shape
        (512, 2)
        """
        return None if self._data.boundary is None else self._data.boundary.copy()

    @property
    def wall(self) -> np.ndarray | None:
        """The limiter's corners (R, Z), if the file has a usable one.

        >>> import texels as tx
        >>> tx.orbits.Equilibrium.solovev().wall.shape
        (96, 2)
        """
        return None if self._data.wall is None else self._data.wall.copy()

    def __repr__(self) -> str:
        return f"<Equilibrium {self._data.source}, {self._interpolation}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the numbers. `replace` leaves behind what was cached from them."""
        return Equilibrium, (replace(self._data), self._interpolation, self._precision)

    def __str__(self) -> str:
        data = self._data
        rows = {
            "grid": f"{len(data.R)}×{len(data.Z)}, R {data.R[0]:.4g} to {data.R[-1]:.4g} m, "
            f"Z {data.Z[0]:.4g} to {data.Z[-1]:.4g} m, {self._interpolation}",
            "F": f"{data.F[-1]:+.5g} T m at the edge",
        }
        if data.axis is not None:
            q = data.rays.safety_factor(data.psi_axis + data.psi_range / 4, data.F_at(0.25))
            stated = (
                "" if data.q is None else f" (the file says {abs(data.q[len(data.q) // 4]):.4g})"
            )
            rows |= {
                "axis": f"R = {data.axis[0]:.4f} m, Z = {data.axis[1]:.4f} m, "
                f"Bphi = {data.F[0] / data.axis[0]:+.4g} T",
                "current": f"{data.current / 1e6:+.4g} MA",
                "psi": f"{data.psi_axis + 0:.6g} Wb/rad on the axis, "
                f"{data.psi_boundary + 0:.6g} on the boundary",
                "|q|": f"{q:.4g} at normalised flux 0.25{stated}",
            }
        rows["wall"] = (
            "none: orbits end at the grid's edge"
            if data.wall is None
            else f"{len(data.wall)} sides"
        )
        lines = [
            f"  {name:9}{text}"
            for name, text in (*rows.items(), *(("note", n) for n in data.notes))
        ]
        return "\n".join([data.source, *lines])

    def _evaluate(self, call: Call, R: AnyArray, Z: AnyArray) -> FieldArrays:
        field, geometry = self._kernel_field(FLOAT64), self._geometry(None, FLOAT64, call.device)
        return evaluate_field(call, self._data, field, geometry, R, Z)

    def _at(self, R: np.ndarray, Z: np.ndarray) -> FieldArrays:
        """Give (BR, Bphi, BZ) and psi on the host."""
        with Call() as call:
            return self._evaluate(call, R, Z)

    def _local(self, R: np.ndarray, phi: np.ndarray, Z: np.ndarray) -> LocalField:
        """Give the field that kernels see, on the host."""
        B, psi = self._at(R, Z)
        return LocalField(B, psi, self._data.normalised(psi))

    @property
    def _has_flux(self) -> bool:
        return self._data.axis is not None

    def _psi_at(self, label: np.ndarray) -> np.ndarray:
        return np.asarray(self._data.psi_axis + label * self._data.psi_range)

    def _volume(self, rho: np.ndarray) -> np.ndarray:
        return self._data.volume(rho)

    def _draw(self, rho: float | None, profile: Any, n: int, random: Any) -> np.ndarray:
        """Draw rows of (R, phi, Z), on a surface or from a profile."""
        if rho is None:
            R, Z = draw_from_profile(self._data, profile, n, random).T
        else:
            R, Z = draw_on_surface(self._data, rho, n, random).T
        return np.column_stack([R, random.uniform(0, 2 * np.pi, n), Z])

    def _kernel_field(self, dtype: np.dtype) -> MagneticField:
        """Give the field as an argument for kernels that compute in `dtype`."""
        if dtype not in self._fields:
            self._fields[dtype] = self._field_class.build(self._data, dtype, self._precision)
        return self._fields[dtype]


def _wall_warnings(data: EquilibriumData) -> list[str]:
    beyond = 0 if data.wall is None else overhang(data.wall, data.grid_edge)
    return [wall_beyond_grid(beyond)] if beyond else []


def _converted(rho: AnyArray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Interpolate from one radial coordinate to another, within the plasma. NaN stays NaN."""
    given = to_host(rho)
    finite_array("rho", np.nan_to_num(given, posinf=np.inf))
    if (given < 0).any():
        raise ValueError(f"rho cannot be negative: {np.nanmin(given):g}")
    return np.asarray(np.where(given < 1, np.interp(given, old, new), given))
