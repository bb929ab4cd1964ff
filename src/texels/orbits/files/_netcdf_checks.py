"""Checking a saved result against its schema.

Files of the first release have no checksums, and any file may have been edited. Kernels do not
check their indices, so nothing reaches them that has the wrong shape or an impossible value.
"""

from collections.abc import Mapping

import numpy as np

from texels.orbits._events import Status
from texels.orbits._state import OrbitRun, Settings
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.files._plausibility import MAX_MAGNITUDE

Shape = tuple[int | None, ...]
"""The lengths of an array's axes, with `None` where any length will do."""


def require(condition: bool | np.ndarray, name: str) -> None:
    """Raise `ValueError`, naming a variable or an attribute, unless a condition on it holds."""
    if not np.all(condition):
        raise ValueError(f"{name} has an impossible value")


def check_shapes(arrays: Mapping[str, np.ndarray], schema: Mapping[str, tuple[Shape, str]]) -> None:
    """Check those arrays that are there. The schema gives each one's shape and its allowed types."""
    for name, (shape, types) in schema.items():
        if (array := arrays.get(name)) is None:
            continue
        lengths = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, n) for n, wanted in lengths):
            raise ValueError(f"{name} has the wrong shape, {array.shape}")
        if array.dtype.name not in types.split():
            raise ValueError(f"{name} has the wrong type, {array.dtype}")


def check_equilibrium(attributes: Mapping[str, float], arrays: Mapping[str, np.ndarray]) -> None:
    """Check the group `equilibrium`."""
    grid = arrays["R"].size, arrays["Z"].size
    shapes: dict[str, Shape] = {
        "R": (None,),
        "Z": (None,),
        "psi": grid,
        "F": (None,),
        "axis": (2,),
        "boundary": (None, 2),
        "wall": (None, 2),
        "q": (None,),
        "nodes": (*grid, 3),
    }
    check_shapes(arrays, {name: (shape, "float64") for name, shape in shapes.items()})
    for name, values in [*attributes.items(), *arrays.items()]:
        if name != "q":  # it is only ever printed, and a G-EQDSK file may lack some of it
            require(np.abs(np.asarray(values)) < MAX_MAGNITUDE, name)
    for name in "R", "Z", "F":
        require(len(arrays[name]) >= MIN_NODES, name)
    for name in "R", "Z":
        steps = np.diff(arrays[name])
        require((steps > 0) & (abs(steps - steps[0]) < 1e-3 * steps[0]), name)
    for name in "boundary", "wall":
        require(name not in arrays or len(arrays[name]) >= 3, name)
    require(attributes["psi_boundary"] != attributes["psi_axis"], "psi_boundary")


def check_continuation_shapes(
    arrays: Mapping[str, np.ndarray], n: int, width: int, settings: Settings, duration: float
) -> None:
    """Check the shapes and the types in the group `continuation`, for `n` rows of `width` coordinates."""
    run_type, any_float = settings.dtype.name, "float32 float64"
    schema: dict[str, tuple[Shape, str]] = {
        "state": ((n, width), run_type),
        "status": ((n,), "int8"),
        "steps": ((n,), "int64"),
        "dt": ((n,), any_float),
        "rigidity": ((n,), "float64"),
        "impact": ((n, width + 1), run_type),
        "side": ((n,), "int32"),
        "turns": ((n,), "int64"),
        "sense": ((n,), run_type),
        "level": ((n,), run_type),
        "band": ((n,), run_type),
        "armed": ((n,), "int8"),
        "crossings": ((n,), "int64"),
        "passes": ((n, 2, 3), run_type),
        "pierced": ((n,), "int64"),
        "section": ((n, settings.poincare, 3), run_type),
        "path": ((n, settings.trajectory_length(duration), width), run_type),
        "start": ((n, 4), "float64"),
        "sums": ((n, 2, 2), any_float),
        "time": ((n,), "float64"),
    }
    if settings.collisions is not None:
        bins, names = settings.collisions.bins, ("collision_due", "collision_interval", "deposited")
        schema |= dict.fromkeys(names, ((n,), "float64"))
        schema["collisions"] = (n,), "int64"
        schema |= {"heating": ((bins[0], 2), "float64"), "residence": (bins, "float64")}
    check_shapes(arrays, schema | {"inverse_gamma_squared": ((n,), "float64")})
    for name, (shape, _) in schema.items():
        if name not in arrays and 0 not in shape:
            raise KeyError(name)


def check_values(run: OrbitRun) -> None:
    """Check the numbers from which kernels and diagnostics work out indices and counts of steps."""
    state, time, wall = run.markers.state, run.markers.time, run.background.wall
    require(np.isin(state.status, list(Status)), "status")
    require((time >= 0) & (time <= run.duration), "time")
    require(state.steps >= 0, "steps")
    require(state.events.poincare.count >= 0, "pierced")
    require(state.events.midplane.count >= 0, "crossings")
    hit_sides = state.events.boundary.side[state.status == Status.HIT_WALL]
    require((hit_sides >= -1) & (hit_sides < (0 if wall is None else len(wall))), "side")
    is_confined = state.status == Status.CONFINED
    require((state.dt[is_confined] > 0) & np.isfinite(state.dt[is_confined]), "dt")
    require(abs(state.coordinates.array[is_confined]) < MAX_MAGNITUDE, "state")
    require((state.collisions is None) == (run.background.plasma is None), "seed")
    require(1e-30 < run.settings.acceleration < MAX_MAGNITUDE, "acceleration")
    if (own := state.collisions) is not None:
        due, interval = own.due[is_confined], own.interval[is_confined]
        require((due >= 0) & (due < MAX_MAGNITUDE), "collision_due")
        require((interval >= 0) & (interval <= 2.001 * due), "collision_interval")
    if (inverse := state.inverse_gamma_squared) is not None:
        require((inverse[is_confined] > 0) & (inverse[is_confined] <= 1), "inverse_gamma_squared")
