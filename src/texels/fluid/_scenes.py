"""Scenes: flows described in TOML."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texels.fluid._pictures import choose_quantity
from texels.fluid._setup import AXES, Body, Domain, Inflow, Scalar, Wall
from texels.fluid._solver import Solver
from texels.fluid.bodies._body import Harmonic
from texels.io import FormatError, PathLike, read_npy, read_text, uncompressed_name
from texels.runtime import CPU, not_negative, one_of, resolve
from texels.texture import per_axis

BUILT_IN = "smoke", "cavity", "cylinder", "foil", "taylor-green"
_SOLVER_KEYS = "viscosity", "scheme", "cfl", "confinement", "tolerance", "dtype"
_KEYS = (
    *_SOLVER_KEYS,
    "shape",
    "size",
    "until",
    "show",
    "velocity",
    "force",
    "sides",
    "obstacles",
    "scalars",
)
_SHAPE_KEYS = "centre", "radius", "from", "to", "thickness", "file"
# An obstacle with any of these is a `Body`.
_BODY_KEYS = "mesh", "scale", "pivot", "position", "angle", "scalars"
_MOTION_KEYS = "offset", "rate", "amplitude", "frequency", "phase"
FOIL_SEGMENTS = 48  # along each surface


class Scene(NamedTuple):
    """A flow at its start, with the time to stop at and the quantity to draw, if those were given."""

    flow: Solver
    until: float | None
    show: str | None


def scene_text(path_or_name: PathLike) -> str:
    """Give the TOML of a built-in scene, or of a file."""
    if path_or_name in BUILT_IN:
        return (resources.files("texels.fluid") / "scenes" / f"{path_or_name}.toml").read_text(
            "utf-8"
        )
    if not Path(path_or_name).suffix and not Path(path_or_name).exists():
        one_of("a scene, unless it is a file,", os.fspath(path_or_name), BUILT_IN)
    return read_text(path_or_name)


def load_scene(
    path_or_name: PathLike, device: str | None = None, shape: Sequence[int] | None = None
) -> Scene:
    """Set up the flow that a scene describes, as `texels fluid run` does.

    Args:
        path_or_name: "smoke", "cavity", "cylinder", "foil" or "taylor-green"; the path of a scene
            in TOML; or that of a flow saved as .nc. A `Path` is always a file. It may be compressed.
        shape: The cells along each axis, in place of the scene's own. The box keeps its size.

    Returns:
        A named tuple of `flow`, a `Solver` that has not been run; `until`, the time at which the
        scene stops; and `show`, the quantity that it draws. The last two are `None` if not given.

    >>> import texels as tx
    >>> scene = tx.fluid.load_scene("cavity", shape=(16, 16))
    >>> scene.flow.velocity.shape, scene.until, scene.show
    ((16, 16, 2), 30.0, 'speed')
    """
    path, device = Path(path_or_name), resolve(CPU if device is None else device)
    if uncompressed_name(path).suffix.lower() == ".nc":
        if shape is not None:
            raise ValueError("a saved flow keeps its shape")
        return Scene(Solver.load(path, device), None, None)
    text = scene_text(path_or_name)
    try:
        keys = _checked_table("the scene", tomllib.loads(text), _KEYS)
        if "shape" not in keys:
            raise ValueError("the scene needs a shape, such as shape = [128, 128]")
        size = Domain.checked(keys["shape"], keys.get("size")).size
        if shape is not None and len(shape) != len(size):
            raise ValueError(f"the scene has {len(size)} axes, but the new shape has {len(shape)}")
        domain = Domain.checked(keys["shape"] if shape is None else shape, size)
        until = not_negative("until", keys["until"]) if "until" in keys else None
        folder = path.parent if path.is_file() else Path()  # a pipe has no folder of its own
        flow = _SceneReader(domain, folder).flow(keys, device)
        return Scene(flow, until, choose_quantity(flow, keys["show"]) if "show" in keys else None)
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{path_or_name}: {error}") from None


def _checked_table(where: str, given: Any, keys: Collection[str]) -> dict[str, Any]:
    """Check a TOML table's keys. They may be in any case, and "centre" may be spelt "center"."""
    if not isinstance(given, dict):
        raise TypeError(f"{where} must be a table, not {given!r}")
    table = {
        one_of(f"a key of {where}", k.lower().replace("center", "centre"), keys): v
        for k, v in given.items()
    }
    if len(table) < len(given):
        raise ValueError(f"{where} has a key twice: {', '.join(given)}")
    return table


def _keyword(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


def _motion(name: str, given: Any, length: int, unit: float) -> Harmonic | None:
    """Read a constant, or a table of the terms of a steady and an oscillating motion."""
    if given is None:
        return None
    terms = (
        _checked_table(name, given, _MOTION_KEYS) if isinstance(given, dict) else {"offset": given}
    )
    if ("amplitude" in terms) != ("frequency" in terms) or terms.keys() & {
        "phase",
        "amplitude",
    } == {"phase"}:
        raise ValueError(f"an oscillating {name} needs both an amplitude and a frequency")
    units = {"frequency": 1.0, "phase": np.pi / 180}
    for key, term in terms.items():
        if key not in units and length > 1 and not isinstance(term, list):
            raise ValueError(f"the {key} of the {name} needs a direction: give {length} components")
        if length == 1 and isinstance(term, list) and len(term) > 1:
            raise ValueError(f"in 2D, the {key} of the {name} is one number, not {term}")
        terms[key] = np.multiply(
            per_axis(f"the {key} of the {name}", term, length), units.get(key, unit)
        )
    return Harmonic(**terms)


def _foil(nose: list[float], tail: list[float], thickness: float) -> Callable[..., Any]:
    """Make the signed distance to a symmetric four-digit NACA section with a closed trailing edge.

    `thickness` is a fraction of the chord. In 3D the section runs through the box along z.
    """
    chord = complex(*tail[:2]) - complex(*nose[:2])
    if not chord or not 0 < thickness < 1 or nose[2:] != tail[2:]:
        raise ValueError(
            "a foil needs two different ends at one z, and a thickness between 0 and 1"
        )
    s = (1 - np.cos(np.linspace(0, np.pi, FOIL_SEGMENTS + 1))) / 2
    half = (
        5 * thickness * (0.2969 * np.sqrt(s) + np.polyval([-0.1036, 0.2843, -0.3516, -0.126, 0], s))
    )
    outline = s + 1j * half

    def distance(x: np.ndarray, y: np.ndarray, *_: np.ndarray) -> Any:
        point = (x + 1j * y - complex(*nose[:2])) / chord
        point, nearest = point.real + 1j * np.abs(point.imag), np.inf
        for start, edge in zip(outline, np.diff(outline), strict=False):
            along = np.clip(((point - start) / edge).real, 0, 1)
            nearest = np.minimum(nearest, np.abs(point - start - along * edge))
        is_inside = point.imag < np.interp(point.real, s, half, left=-1, right=-1)
        return np.where(is_inside, -nearest, nearest) * abs(chord)

    return distance


class _SceneReader(NamedTuple):
    """Turns the tables of a scene into arguments for `Solver`. Files are sought in `folder`."""

    domain: Domain
    folder: Path

    def flow(self, keys: dict[str, Any], device: str) -> Solver:
        obstacles, scalars = keys.get("obstacles", []), keys.get("scalars", {})
        if not isinstance(obstacles, list) or not isinstance(scalars, dict):
            raise TypeError(
                "write each obstacle under [[obstacles]], and each scalar under [scalars.NAME]"
            )
        velocity = keys.get("velocity", 0.0)
        is_named = _keyword(velocity) == "taylor-green"
        # A `Solver` would evaluate a function on the faces, but a shape is meant to fill whole cells.
        fills_shape = isinstance(velocity, dict)
        velocity = self.taylor_green if is_named else self.field("velocity", velocity)
        flow = Solver(
            self.domain.shape,
            self.domain.size,
            device=device,
            sides=self.sides(keys.get("sides", "no-slip")),
            velocity=0.0 if fills_shape else velocity,
            force=self.field("force", keys.get("force", 0.0)),
            obstacles=[self.obstacle(each) for each in obstacles],
            scalars={name: self.scalar(name, table) for name, table in scalars.items()},
            **{key: _keyword(keys[key]) for key in _SOLVER_KEYS if key in keys},
        )
        if fills_shape:
            flow.velocity = velocity(*np.meshgrid(*flow.axes, indexing="ij", sparse=True))
        return flow

    def obstacle(self, given: Any) -> Any:
        """Read a plain obstacle, or a `Body`. Angles are in degrees."""
        table = _checked_table("an obstacle", given, (*_SHAPE_KEYS, *_BODY_KEYS))
        body = {key: table.pop(key) for key in _BODY_KEYS if key in table}
        if "mesh" in body and table:
            raise ValueError(f"an obstacle has a mesh, and also {', '.join(table)}")
        if not isinstance(body.get("mesh", ""), str):
            raise TypeError(f"a mesh must be the name of a file, not {body['mesh']!r}")
        if body.get("mesh", "").lower().endswith(".npy"):
            raise ValueError(f'an array is not a mesh: write file = "{body["mesh"]}"')
        shape = (
            self.folder / body["mesh"] if "mesh" in body else self.distance("an obstacle", table)
        )
        if not body:
            return shape
        ndim = self.domain.ndim
        position = _motion("position", body.get("position"), ndim, 1.0)
        angle = _motion("angle", body.get("angle"), 2 * ndim - 3, np.pi / 180)
        return Body(
            shape, body.get("pivot"), position, angle, body.get("scalars"), body.get("scale", 1.0)
        )

    def taylor_green(self, *coordinates: np.ndarray) -> tuple[Any, ...]:
        """Give the velocity of Taylor and Green's vortices, with one wave across the box."""
        size = self.domain.size
        x, y, *z = (
            2 * np.pi * position / length
            for position, length in zip(coordinates, size, strict=True)
        )
        depth = np.cos(z[0]) if z else 1
        speeds = np.sin(x) * np.cos(y) * depth, -np.cos(x) * np.sin(y) * depth * size[1] / size[0]
        return *speeds, *[0] * len(z)

    def field(self, name: str, given: Any) -> Any:
        """Read a quantity that is a constant, a .npy file, or a `value` inside a shape.

        The last becomes a function, so that no memory is taken before `Solver` has checked the size.
        """
        if isinstance(given, str):
            return read_npy(self.folder / given)
        if not isinstance(given, dict):
            return given
        table = _checked_table(name, given, (*_SHAPE_KEYS, "value"))
        value = np.asarray(table.pop("value", 1.0), float)
        if not np.isfinite(value).all():
            raise ValueError(f"the value of {name} must be finite")
        shape = self.distance(name, table)

        def fill(*coordinates: np.ndarray) -> Any:
            inside = shape(*coordinates) if callable(shape) else shape
            return np.multiply.outer(inside if inside.dtype == bool else inside < 0, value)

        return fill

    def distance(self, name: str, table: dict[str, Any]) -> Any:
        """Read a shape: a ball, a box or a foil as a signed distance, or the array in a .npy file."""
        if set(table) == {"file"}:
            return read_npy(self.folder / table["file"])
        if set(table) == {"centre", "radius"}:
            centre, radius = (
                per_axis("centre", table["centre"], self.domain.ndim),
                not_negative("radius", table["radius"]),
            )
            return lambda *xs: (
                reduce(np.hypot, (x - c for x, c in zip(xs, centre, strict=True))) - radius
            )
        if set(table) == {"from", "to", "thickness"}:
            nose, tail = (per_axis(key, table[key], self.domain.ndim) for key in ("from", "to"))
            return _foil(nose, tail, not_negative("thickness", table["thickness"]))
        if set(table) == {"from", "to"}:
            corners = np.sort(
                [per_axis(key, table[key], self.domain.ndim) for key in ("from", "to")], 0
            ).T
            return lambda *xs: reduce(
                np.maximum,
                (np.maximum(a - x, x - b) for x, (a, b) in zip(xs, corners, strict=True)),
            )
        raise ValueError(
            f"{name} needs centre and radius, or from and to, or file; it has {', '.join(table) or 'none'}"
        )

    def scalar(self, name: str, given: Any) -> Scalar:
        table = _checked_table(
            f"scalar {name}", given, ("initial", "source", "buoyancy", "diffusivity")
        )
        return Scalar(
            **{
                key: self.field(f"the {key} of {name}", v) if key in ("initial", "source") else v
                for key, v in table.items()
            }
        )

    def sides(self, given: Any) -> Any:
        if isinstance(given, str):
            return _keyword(given)
        table = _checked_table("sides", given, list(AXES[: self.domain.ndim]))
        entries = [table.get(axis, "no-slip") for axis in AXES[: self.domain.ndim]]
        pairs = [entry if isinstance(entry, list) else [entry] * 2 for entry in entries]
        return [[self.side(axis, each) for each in pair] for axis, pair in enumerate(pairs)]

    def side(self, axis: int, given: Any) -> Any:
        if isinstance(given, str):
            return _keyword(given)
        table = _checked_table(
            f"a side of {AXES[axis]}", given, ("wall", "inflow", "profile", "scalars")
        )
        if ("wall" in table) == ("inflow" in table):
            raise ValueError(
                f"a side of {AXES[axis]} needs either wall or inflow, with its velocity"
            )
        velocity = table.get("wall", table.get("inflow"))
        if isinstance(velocity, dict):
            raise TypeError("in a scene, a side's velocity is constant: make it vary from Python")
        if (
            one_of("profile", _keyword(table.get("profile", "uniform")), ("uniform", "parabolic"))
            == "parabolic"
        ):
            velocity = self.parabola(
                axis, per_axis("the side's velocity", velocity, self.domain.ndim)
            )
        scalars = table.get("scalars", {})
        if not isinstance(scalars, dict):
            raise TypeError("a side's scalars must be a table, such as { heat = 1.0 }")
        return (Wall if "wall" in table else Inflow)(velocity, scalars)

    def parabola(self, axis: int, peak: list[float]) -> Callable[..., Any]:
        """Make a profile that has this velocity in the middle of a side, and none at its edges."""

        def velocity(*coordinates: np.ndarray) -> list[Any]:
            fractions = [
                x / length for x, length in zip(coordinates, self.domain.size, strict=True)
            ]
            profile = reduce(
                np.multiply, (4 * s * (1 - s) for k, s in enumerate(fractions) if k != axis)
            )
            return [speed * profile for speed in peak]

        return velocity
