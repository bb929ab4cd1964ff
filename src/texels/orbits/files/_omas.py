"""OMAS's JSON form of the IMAS data dictionary, and the equilibrium in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import ndimage

from texels.io import FormatError, PathLike
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.files._arrays import even_axis, finite_array
from texels.orbits.files._columns import Warn
from texels.orbits.files._constant_fill import is_wide
from texels.orbits.files._geqdsk import Geqdsk
from texels.orbits.files._limiter import wall_from_units
from texels.orbits.files._plausibility import grid_fault

_REQUIRED = object()
# IMAS writes these numbers where it has no value.
EMPTY_VALUES: tuple[Any, ...] = None, [], -9e40, -999999999


class Node:
    """A part of the data dictionary, whose members are found by paths such as "grid.dim1"."""

    def __init__(self, tree: Any, path: str = "") -> None:
        self.tree, self.path = tree, path

    def get(self, path: str, default: Any = _REQUIRED) -> Any:
        """Give a member. One that is absent or empty is an error, unless there is a default."""
        found = self.tree
        try:
            for key in path.split("."):
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            found = None
        if isinstance(found, dict) and "__ndarray_tolist__" in found:
            found = found["__ndarray_tolist__"]
        if found in EMPTY_VALUES:
            if default is _REQUIRED:
                raise ValueError(f"it has no {self.path}{path}")
            return default
        return found

    def array(self, *paths: str) -> np.ndarray:
        """Give the numbers at the first of the paths that has any."""
        path = next((path for path in paths if self.has(path)), paths[0])
        return finite_array(self.path + path, self.get(path))

    def has(self, path: str) -> bool:
        """Say whether a member is there and is not empty."""
        return self.get(path, None) is not None

    def children(self, path: str) -> list["Node"]:
        """Give the members of an array of structures."""
        return [Node(tree, f"{self.path}{path}.{k}.") for k, tree in enumerate(self.get(path, []))]

    def time_slice(self, ids: str, name: str, time: float | None, warn: Warn) -> "Node":
        """Choose the slice that is nearest to `time`, or else the first."""
        self.get(f"{ids}.{name}")
        slices = self.children(f"{ids}.{name}")
        times = np.array(
            [self.get(f"{ids}.time.{k}", each.get("time", 0.0)) for k, each in enumerate(slices)]
        )
        chosen = 0 if time is None else int(abs(times - time).argmin())
        if time is None and len(slices) > 1:
            warn(f"the first of its {len(slices)} times, {times[0]:g} s, is used; time= chooses")
        elif time is not None and not times.min() <= time <= times.max():
            warn(f"it does not reach {time:g} s; the slice at {times[chosen]:g} s is used")
        return slices[chosen]


@contextmanager
def reading_omas(path: PathLike, contents: bytes) -> Iterator[Node]:
    """Parse a file, and name it in any error that its contents cause within the block."""
    try:
        yield Node(json.loads(contents))
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{path}, read as OMAS JSON: {error}") from None


def read_omas_equilibrium(
    path: PathLike, contents: bytes, time: float | None, warn: Warn
) -> Geqdsk:
    """Gather the numbers that a G-EQDSK file would hold, so that the same checks apply."""
    with reading_omas(path, contents) as root:
        now = root.time_slice("equilibrium", "time_slice", time, warn)
        grids = [
            each for each in now.children("profiles_2d") if each.get("grid_type.index", 1) == 1
        ]
        if not grids:
            raise ValueError("its equilibrium has no profiles_2d on a rectangular (R, Z) grid")
        R = even_axis("grid.dim1", grids[0].array("grid.dim1"), MIN_NODES)
        Z = even_axis("grid.dim2", grids[0].array("grid.dim2"), MIN_NODES)

        def overall(name: str, default: float) -> float:
            return float(now.get(f"global_quantities.{name}", default))

        # Some codes list their profiles from the edge to the axis.
        levels = now.array("profiles_1d.psi")
        from_axis = abs(levels - overall("psi_axis", levels[0]))
        outwards = slice(None, None, -1 if from_axis[-1] < from_axis[0] else 1)
        levels = levels[outwards]
        # Some codes give no psi outside the plasma. That is then handled as a constant psi is.
        psi = np.array(grids[0].get("psi"), float)
        missing = is_missing(psi)
        if psi.ndim == 2 and is_wide(outside := ~ndimage.binary_fill_holes(~missing)):
            psi[outside] = levels[-1]
        psi = finite_array("psi", psi)
        if psi.shape != (len(R), len(Z)):
            raise ValueError(f"its psi has shape {psi.shape}, but its grid is {len(R)}×{len(Z)}")
        if problem := grid_fault(R, Z):
            raise ValueError(problem)
        if levels[0] == levels[-1]:
            raise ValueError("its profiles_1d.psi is the same on the axis and on the boundary")

        def on_even_flux(name: str) -> np.ndarray:
            normalised = (levels - levels[0]) / (levels[-1] - levels[0])
            even = np.linspace(0, 1, max(len(levels), MIN_NODES))
            values = np.array(now.get(f"profiles_1d.{name}"), float)[outwards]
            if name == "q" and is_missing(values[-1]):  # It is infinite on a separatrix.
                values[-1] = values[-2]
            return np.asarray(np.interp(even, normalised, finite_array(name, values)))

        limiter = _limiter(root.children("wall.description_2d"), warn)
        F = on_even_flux("f")
        return Geqdsk(
            title="",
            R=R,
            Z=Z,
            psi=psi,
            F=F,
            q=on_even_flux("q") if now.has("profiles_1d.q") else None,
            axis=np.array([overall(f"magnetic_axis.{name}", np.nan) for name in "rz"]),
            psi_axis=(overall("psi_axis", levels[0]),) * 2,
            psi_boundary=(overall("psi_boundary", levels[-1]),) * 2,
            vacuum_field=float(F[-1]),
            current=overall("ip", 0.0),
            boundary=_outline(now, "boundary.outline"),
            limiter=limiter,
            declared_limiter_points=len(limiter),
        )


def is_missing(values: np.ndarray) -> np.ndarray:
    """Say which numbers are NaN, or are what IMAS writes for no value."""
    return np.asarray(~(abs(values) < 1e40))


def _outline(node: Node, path: str) -> np.ndarray:
    if not node.has(f"{path}.r"):
        return np.empty((0, 2))
    return np.column_stack([node.array(f"{path}.r"), node.array(f"{path}.z")])


def _limiter(descriptions: list[Node], warn: Warn) -> np.ndarray:
    """Give the wall of the first description that has a limiter."""
    if any(each.has("mobile.unit") for each in descriptions):
        warn("the mobile units of its wall are not used")
    closed, sections = list[np.ndarray](), list[np.ndarray]()
    for unit in next(filter(None, (each.children("limiter.unit") for each in descriptions)), []):
        if len(points := _outline(unit, "outline")):
            is_closed = unit.get("closed", 0) == 1 or np.array_equal(points[0], points[-1])
            (closed if is_closed and len(points) > 2 else sections).append(points)
    return wall_from_units(closed, sections, warn)
