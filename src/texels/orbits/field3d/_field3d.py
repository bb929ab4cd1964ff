"""`Field3D`: the checked interface to a field that depends on phi."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from texels.io import FormatError, PathLike, printable, read_bytes
from texels.orbits._coordinates import TWO_PI
from texels.orbits._equilibrium import Equilibrium
from texels.orbits.field3d._axis import find_axis
from texels.orbits.field3d._coils import Box, Coils
from texels.orbits.field3d._grid import GridData, GridField, evaluate_grid
from texels.orbits.field3d._makegrid import read_coils, read_mgrid
from texels.orbits.field3d._random_positions import draw_in_volume, draw_on_3d_surface
from texels.orbits.field3d._vmec import read_vmec
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._evaluation import FLOAT64, LocalField
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.fields._geometry import GeometryCache
from texels.orbits.files._arrays import even_axis, finite_array
from texels.orbits.files._formats import Format, identify, read_variables, wrong_format
from texels.runtime import CPU, AnyArray, Call, Native, positive, real_number, resolve

RIPPLE_SHAPE = 129, 32, 4


class Field3D:
    """A magnetic field on an (R, phi, Z) grid, to trace in or to add to an equilibrium.

    It is interpolated by a tricubic spline. `print` one to see the divergence which that leaves.

    Args:
        R, Z: Evenly spaced nodes, in metres.
        phi: Evenly spaced angles in radians that cover one field period, or the whole torus.
            The last may repeat the first, one period on.
        B: (BR, Bphi, BZ) in tesla, of shape (len(R), len(phi), len(Z), 3).
        periods: The number of field periods. By default it is inferred from `phi`.

    >>> import numpy as np, texels as tx
    >>> R, phi, Z = np.linspace(1, 2, 17), np.arange(8) * np.pi / 4, np.linspace(-1, 1, 5)
    >>> B = np.zeros((17, 8, 5, 3))
    >>> B[..., 1] = 3 / R[:, None, None]
    >>> tx.orbits.Field3D(R, phi, Z, B).at([1.5, 0, 0]).round(4) + 0
    array([0., 2., 0.])
    """

    _source: str
    _notes: tuple[str, ...] = ()
    _coils: Coils | None = None
    # For coils, the grid that was asked for: the extents along R and Z, the shape and the device.
    _request: tuple[Any, Any, tuple[int, ...] | None, str] = None, None, None, CPU

    def __init__(
        self, R: AnyArray, phi: AnyArray, Z: AnyArray, B: AnyArray, periods: int | None = None
    ) -> None:
        R, Z = even_axis("R", R, MIN_NODES), even_axis("Z", Z, MIN_NODES)
        phi, B = even_axis("phi", phi, 1), finite_array("B", B)
        if B.shape != (shape := (len(R), len(phi), len(Z), 3)):
            raise ValueError(
                f"B must have shape {shape}, for R, phi, Z and a vector; not {B.shape}"
            )
        if R[0] < 0:
            raise ValueError(f"R cannot be negative: {R[0]:g}")
        periods, planes = _period_of(phi, B, periods)
        values = np.pad(B[:, :planes], [(0, 0)] * 3 + [(0, 1)]).astype(np.float32)
        self._source, self._grid = "a 3D field", GridData(R, Z, values, periods, float(phi[0]))

    @classmethod
    def _made(cls, source: str, notes: Sequence[str], **members: Any) -> Field3D:
        """Make a field from its `_grid`, or from `_coils` and a `_request`."""
        field = cls.__new__(cls)
        vars(field).update(members, _source=source, _notes=tuple(notes))
        return field

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        currents: AnyArray = None,
        R: tuple[float, float] | None = None,
        Z: tuple[float, float] | None = None,
        shape: tuple[int, int, int] | None = None,
        device: str | None = None,
    ) -> Field3D:
        """Read a MAKEGRID coils file, an mgrid file, or a VMEC `wout` file.

        Args:
            currents: One for each coil group. For coils they are amperes, and replace the file's.
                For mgrid they multiply each group's field, as VMEC's EXTCUR does.
            R, Z: For coils, the grid's extent. By default it is that of the coils, or for a
                perturbation that of the equilibrium's wall.
            shape: For coils and VMEC, the nodes along R, along phi in one period, and along Z.
            device: For coils, where to compute the grid.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "coils.loop"
        >>> _ = path.write_text("periods 1\\nbegin filament\\nmirror NIL\\n1 0 0 1e6 1 loop\\nend")
        >>> tx.orbits.Field3D.load(path).at([0, 0, 0]).round(4) + 0
        array([0.    , 0.    , 0.6283])
        """
        contents, name, notes = read_bytes(path), printable(Path(path).name), list[str]()
        kind = identify(contents)
        given = {"currents": currents, "R": R, "Z": Z, "shape": shape, "device": device}
        allowed = {Format.COILS: [*given], Format.MGRID: ["currents"], Format.VMEC: ["shape"]}
        if kind is None or kind not in allowed:
            raise wrong_format(
                path, kind, "a MAKEGRID coils file, an mgrid file or a VMEC wout file"
            )
        if extra := [
            k for k, value in given.items() if value is not None and k not in allowed[kind]
        ]:
            hint = " (--box)" * ("R" in extra) or " (--grid)" * ("shape" in extra)
            raise ValueError(f"{' and '.join(extra)}{hint} cannot be used with {kind.value.name}")
        currents = None if currents is None else finite_array("currents", currents).ravel()
        nodes, members = _checked_shape(shape), dict[str, Any]()
        if kind is Format.COILS:
            members["_coils"] = coils = read_coils(path, contents, currents, notes.append)
            members["_request"] = _extent("R", R), _extent("Z", Z), nodes, resolve(device or CPU)
            if coils.symmetries(coils.box)[0] != coils.periods:
                notes.append(f"its field does not have {coils.periods} periods, so 1 is used")
        else:
            try:
                file = read_variables(contents)
                if kind is Format.VMEC and (flag := int(file.get("ier_flag", np.zeros(1)).item())):
                    notes.append(f"its ier_flag is {flag}, so VMEC may not have converged")
                members["_grid"] = (
                    read_vmec(file, nodes)
                    if kind is Format.VMEC
                    else read_mgrid(path, file, currents, notes.append)
                )
            except KeyError as error:
                raise FormatError(f"{path}: it lacks the variable {error}") from None
            except (ArithmeticError, IndexError, TypeError, ValueError) as error:
                raise FormatError(f"{path}: {str(error).removeprefix(f'{path} ')}") from None
        for note in notes:
            warnings.warn(f"{name}: {note}", stacklevel=2)
        return cls._made(name, notes, **members)

    @classmethod
    def ripple(
        cls, equilibrium: Equilibrium, coils: int, amplitude: float, radius: float | None = None
    ) -> Field3D:
        """Make the ripple of N toroidal field coils, to be passed to `trace` as `perturbation`.

        It is the vacuum field ∇(F δ sin(N phi) / N), with δ = `amplitude` (R / `radius`)^N and F
        at the plasma's edge. By default `radius` is that of the plasma's outermost point.

        >>> import texels as tx
        >>> eq = tx.orbits.Equilibrium.solovev()
        >>> tx.orbits.Field3D.ripple(eq, 18, 0.01, radius=2.0).at([2.0, 0, 0]).round(4) + 0
        array([0.   , 0.017, 0.   ])
        """
        if not isinstance(equilibrium, Equilibrium):
            raise TypeError("ripple needs an Equilibrium")
        data, amplitude = equilibrium._data, real_number("amplitude", amplitude)
        if not isinstance(coils, int | np.integer) or coils < 1 or not abs(amplitude) < 1:
            raise ValueError("ripple needs a whole number of coils, and an amplitude under 1")
        outermost = data.R[-1] if data.boundary is None else data.boundary[:, 0].max()
        radius = positive("radius", outermost if radius is None else radius)
        n_R, planes, n_Z = RIPPLE_SHAPE
        R, Z = np.linspace(data.R[0], data.R[-1], n_R), np.linspace(data.Z[0], data.Z[-1], n_Z)
        angle = np.arange(planes) * (TWO_PI / planes)
        size = data.F[-1] * amplitude / radius * (R / radius) ** (coils - 1)
        waves = np.column_stack([np.sin(angle), np.cos(angle), 0 * angle])
        B = np.broadcast_to(size[:, None, None, None] * waves[:, None], (*RIPPLE_SHAPE, 3))
        field = cls(R, angle / coils, Z, B, coils)
        field._source = f"{100 * amplitude:g}% ripple of {coils} coils"
        return field

    def at(self, xyz: AnyArray) -> AnyArray:
        """Give (Bx, By, Bz) in tesla at Cartesian points, which lie along a last axis.

        For coils it is the exact field of their segments, anywhere. Otherwise it is the spline,
        which is NaN off the grid and outside VMEC's last closed surface.

        >>> import texels as tx
        >>> ripple = tx.orbits.Field3D.ripple(tx.orbits.Equilibrium.solovev(), 18, 0.01)
        >>> ripple.at([[2.0, 0, 0], [0, 2.0, 0]]).shape
        (2, 3)
        """
        with Call(xyz) as call:
            points, xp = self._read_points(call, xyz), call.xp
            if self._coils is not None:
                B = self._coils.field(points.reshape(-1, 3), call.device).reshape(points.shape)
                return call.result(B, may_round=True)
            phi, values = self._sample_cartesian(call, points)
            (BR, Bphi, BZ, label), cos, sin = xp.moveaxis(values, -1, 0), xp.cos(phi), xp.sin(phi)
            B = xp.stack([BR * cos - Bphi * sin, BR * sin + Bphi * cos, BZ], axis=-1)
            return call.result(xp.where(label[..., None] > 1.001, xp.nan, B), may_round=True)

    def rho(self, xyz: AnyArray) -> AnyArray:
        """Give VMEC's √s, the root of normalised toroidal flux, at Cartesian points.

        >>> tx.orbits.Field3D.load("wout_li383.nc").rho([1.7, 0, 0])  # doctest: +SKIP
        """
        self._require_flux()
        with Call(xyz) as call:
            label = self._sample_cartesian(call, self._read_points(call, xyz))[1][..., 3]
            rho = call.xp.asarray(call.xp.sqrt(call.xp.maximum(label, 0)))
            return call.result(rho, may_round=True)

    def __repr__(self) -> str:
        return f"<Field3D {self._source}>"

    def __str__(self) -> str:
        grid = self._grid
        rows = {
            "grid": "×".join(map(str, grid.values.shape[:3]))
            + f", R {grid.R[0]:.4g} to {grid.R[-1]:.4g} m, Z {grid.Z[0]:.4g} to {grid.Z[-1]:.4g} m",
            "periods": str(grid.periods),
            "div B": f"median {np.median(grid.divergence):.1e} of |grad B|, "
            f"90% under {np.percentile(grid.divergence, 90):.1e}",
            "wall": "none: orbits end at the "
            + ("grid's edge" if grid.flux is None else "last closed surface"),
        }
        lines = (*rows.items(), *(("note", note) for note in self._notes))
        return "\n".join([self._source, *(f"  {name:9}{text}" for name, text in lines)])

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the numbers. `replace` leaves behind what was cached from them."""
        names = "_source", "_notes", "_coils", "_request"
        grid = {"_grid": replace(self._grid)} if "_grid" in vars(self) else {}
        return {name: getattr(self, name) for name in names} | grid

    @cached_property
    def _grid(self) -> GridData:
        """The grid of coils is computed when it is first needed."""
        assert self._coils is not None
        return self._tabulated(self._coils.box)

    def _tabulated(self, default: Box) -> GridData:
        assert self._coils is not None
        R, Z, shape, device = self._request
        with Call(device=device):
            return self._coils.tabulate((*(R or default[:2]), *(Z or default[2:])), shape, device)

    def _covering(self, box: Box) -> Field3D:
        """Give the field as a perturbation. Coils are tabulated on a box, unless one was chosen."""
        if self._coils is None:
            return self
        if vars(self).get("_covered", (None,))[0] != box:
            self._covered = box, self._made(self._source, self._notes, _grid=self._tabulated(box))
        return self._covered[1]

    @cached_property
    def _data(self) -> EquilibriumData:
        """The grid's extent and the range of psi, in the form that an equilibrium has them."""
        grid = self._grid
        # The middle half of the grid is within the coils, and near the plasma.
        middle = np.s_[
            len(grid.R) // 4 : -len(grid.R) // 4, :, len(grid.Z) // 4 : -len(grid.Z) // 4
        ]
        F = np.full(MIN_NODES, np.median((grid.R[:, None, None] * grid.values[..., 1])[middle]))
        edge = np.nan if grid.flux is None else float(grid.flux.psi[-1])
        psi = np.zeros((len(grid.R), len(grid.Z)))
        return EquilibriumData(
            self._source, grid.R, grid.Z, psi, F, 0.0, edge, 0.0, 1.0, self._notes
        )

    @cached_property
    def _axis(self) -> np.ndarray | None:
        """The magnetic axis over one period, if one is found."""

        def field(R: np.ndarray, phi: Any, Z: np.ndarray) -> np.ndarray:
            B, _, label = self._local(R, phi, Z)
            return np.where(label[..., None] > 1, np.nan, B)

        return find_axis(self._grid, field)

    @cached_property
    def _geometry(self) -> GeometryCache:
        return GeometryCache(self._data)

    @cached_property
    def _fields(self) -> dict[np.dtype, GridField]:
        return {}

    def _kernel_field(self, dtype: np.dtype) -> GridField:
        if dtype not in self._fields:
            self._fields[dtype] = GridField.build(self._grid, dtype)
        return self._fields[dtype]

    @staticmethod
    def _read_points(call: Call, xyz: AnyArray) -> Native:
        given = call.view(xyz, "xyz")
        if given.dtype.kind == "c":
            raise TypeError("xyz must be real, not complex")
        if given.shape[-1:] != (3,):
            raise ValueError(f"xyz must have a last axis of 3, not the shape {given.shape}")
        return call.read(given, FLOAT64)

    def _sample_cartesian(self, call: Call, points: Native) -> tuple[Native, Native]:
        """Give phi, and the grid's four channels."""
        x, y, z = call.xp.moveaxis(points, -1, 0)
        phi = call.xp.arctan2(y, x)
        return phi, self._sample(call, call.xp.stack([call.xp.hypot(x, y), phi, z], axis=-1))

    def _sample(self, call: Call, points: Native) -> Native:
        R, Z, margin = self._grid.R, self._grid.Z, 1e-12 * self._grid.R[-1]
        box = R[0] - margin, R[-1] + margin, Z[0] - margin, Z[-1] + margin
        out, field = call.output((points.size // 3, 4), FLOAT64), self._kernel_field(FLOAT64)
        evaluate_grid.run(call.device, len(out), field, box, points.reshape(-1, 3), out)
        return out.reshape(*points.shape[:-1], 4)

    def _local(self, R: np.ndarray, phi: np.ndarray, Z: np.ndarray) -> LocalField:
        """Give the field that kernels see, on the host."""
        with Call() as call:
            values = self._sample(call, np.stack(np.broadcast_arrays(R, phi, Z), -1, dtype=float))
        label = values[..., 3]
        return LocalField(values[..., :3], self._psi_at(label), label)

    @property
    def _has_flux(self) -> bool:
        return self._coils is None and self._grid.flux is not None

    def _require_flux(self) -> Any:
        if not self._has_flux:
            raise ValueError(
                f"{self._source} has no flux surfaces, and so no rho: only VMEC has. "
                "Place particles by R and Z, with Particles.at, --start or --particles"
            )
        return self._grid.flux

    def _psi_at(self, label: np.ndarray) -> np.ndarray:
        return label if self._grid.flux is None else np.asarray(self._psi_spline(label))

    @cached_property
    def _psi_spline(self) -> CubicSpline:
        psi = self._require_flux().psi
        return CubicSpline(np.linspace(0, 1, len(psi)), psi)

    def _volume(self, rho: np.ndarray) -> np.ndarray:
        volume = self._require_flux().volume
        return np.asarray(np.interp(rho**2, np.linspace(0, 1, len(volume)), volume))

    def _draw(self, rho: float | None, profile: Any, n: int, random: Any) -> np.ndarray:
        """Draw rows of (R, phi, Z), on a surface or from a profile."""
        self._require_flux()

        def label(points: np.ndarray) -> np.ndarray:
            return self._local(*points.T).label

        if rho is None:
            return draw_in_volume(self._grid, label, profile, n, random)
        return draw_on_3d_surface(self._grid, label, rho, n, random)


def _period_of(phi: np.ndarray, B: np.ndarray, periods: int | None) -> tuple[int, int]:
    """Give the number of periods, and the planes in one without any repeat of the first."""
    if periods is not None and operator.index(periods) < 1:
        raise ValueError(f"periods must be at least 1, not {periods}")
    if len(phi) == 1:
        return periods or 1, 1
    repeats = np.allclose(B[:, 0], B[:, -1], rtol=0, atol=1e-5 * abs(B).max())
    for planes in [len(phi) - 1, len(phi)] if repeats else [len(phi)]:
        found = TWO_PI / (planes * np.ptp(phi) / (len(phi) - 1))
        if round(found) and math.isclose(found, periods or round(found), rel_tol=1e-4):
            return round(found), planes
    raise ValueError(
        f"phi runs from {phi[0]:g} to {phi[-1]:g}, which is not one field period in radians. "
        "If its last plane is one period after its first, B must be the same on both"
    )


def _checked_shape(shape: Sequence[int] | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    nodes = tuple(map(operator.index, shape))
    if len(nodes) != 3 or min(nodes[::2]) < MIN_NODES or nodes[1] < 1:
        raise ValueError(f"shape counts the nodes along R, phi and Z, from (4, 1, 4); not {shape}")
    return nodes


def _extent(name: str, given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = finite_array(name, given)
    if ends.shape != (2,) or ends[0] >= ends[1] or (name == "R" and ends[0] <= 0):
        raise ValueError(f"{name} must be (low, high) in metres, with R over 0; not {given}")
    return float(ends[0]), float(ends[1])
