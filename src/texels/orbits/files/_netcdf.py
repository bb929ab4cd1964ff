"""Saved results: the schema of the netCDF file, and writing and reading it.

The root group holds the results and the inputs, with units, for people and other programs. The
groups `equilibrium` and `continuation` hold the rest of what `Result.resume` needs.

Every name and every order of columns in the file is written out here, and none follows from the
name of an attribute. A change to any of them is a new format, and needs a file in tests/stored.
"""

from typing import Any

import numpy as np

import texels
from texels.io import (
    FormatError,
    NetcdfGroup,
    NetcdfVariable,
    PathLike,
    read_netcdf,
    write_netcdf,
)
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import (
    BounceEvent,
    BoundaryEvent,
    Events,
    MidplaneCrossing,
    MidplaneEvent,
    PoincareEvent,
    PoincarePoint,
    Status,
)
from texels.orbits._particles import Particles
from texels.orbits._records import RecordArray
from texels.orbits._state import InitialValues, Markers, OrbitRun, ParticleState, Settings
from texels.orbits.diagnostics._accumulators import MomentumAverages, StepSum, TrajectoryBuffer
from texels.orbits.diagnostics._derived import MODEL, Diagnostics
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._polygons import valid_polygon
from texels.orbits.files._netcdf_checks import (
    Shape,
    check_continuation_shapes,
    check_equilibrium,
    check_shapes,
    check_values,
    require,
)
from texels.orbits.pushers import find_pusher
from texels.orbits.pushers._boris import ParticleCoordinates
from texels.orbits.pushers._dormand_prince import CentreCoordinates
from texels.runtime import not_negative, one_of, positive

FORMAT = "texels orbits 1"
# The members of each kind of record, in the order that they have along its last axis in the file.
COLUMNS: dict[type, tuple[str, ...]] = {
    ParticleCoordinates: ("x", "y", "z", "vx", "vy", "vz"),
    CentreCoordinates: ("R", "phi", "Z", "v_parallel", "mu", "speed"),
    MidplaneCrossing: ("time", "turns", "phi"),
    PoincarePoint: ("R", "Z", "time"),
    StepSum: ("total", "steps"),
    InitialValues: ("pitch", "field_strength", "psi", "toroidal_momentum"),
}


def root_attributes(run: OrbitRun) -> dict[str, Any]:
    """Give the attributes of the root group. `dt` and `interval` are left out if not set."""
    settings, equilibrium = run.settings, run.equilibrium
    attributes = {
        "method": settings.method,
        "dt": settings.dt,
        "tolerance": settings.tolerance,
        "relativistic": int(settings.relativistic),
        "dtype": settings.dtype.name,
        "interval": settings.interval,
        "poincare": settings.poincare,
        "format": FORMAT,
        "source": f"texels {texels.__version__}",
        "model": MODEL,
        "duration": run.duration,
        "interrupted": int(run.unfinished.any()),
        "equilibrium": equilibrium._data.source,
        "equilibrium_notes": "\n".join(equilibrium._data.notes),
        "interpolation": equilibrium._interpolation,
        "precision": equilibrium._precision,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def root_variables(results: Diagnostics) -> dict[str, NetcdfVariable]:
    """Give the variables of the root group."""
    run, variables = results.run, dict[str, NetcdfVariable]()

    def add(
        name: str, dims: str, values: Any, units: str | None, meaning: str, **more: Any
    ) -> None:
        attributes = {"long_name": meaning, **({"units": units} if units else {}), **more}
        variables[name] = NetcdfVariable(tuple(dims.split()), np.asarray(values), attributes)

    given, clock, rate = run.particles, results.pusher.clock.unit, results.pusher.clock.rate_unit
    flags = {
        "flag_values": np.array(
            [Status.CONFINED, Status.HIT_WALL, Status.LEFT_GRID, Status.INVALID], np.int8
        ),
        "flag_meanings": "confined hit_wall left_grid invalid",
    }
    add("xyz", "xyz", ["x", "y", "z"], None, "Cartesian component")
    add("position", "particle xyz", results.final_position, "m", "final position")
    add("velocity", "particle xyz", results.final_velocity, "m/s", "final velocity")
    add("time", "particle", results.time, clock, "time of loss, or time followed")
    add("status", "particle", results.state.status, None, "how the orbit ended", **flags)
    add("orbit_class", "particle", results.orbit_class, None, "orbit class")
    add("steps", "particle", results.state.steps.copy(), "1", "steps taken")
    add("energy_drift", "particle", results.energy_drift, "1", "relative change of energy")
    add("momentum_drift", "particle", results.momentum_drift, "1", "change of p_phi / (q Δpsi)")
    add("poloidal_frequency", "particle", results.poloidal_frequency, rate, "bounce or transit")
    add("toroidal_frequency", "particle", results.toroidal_frequency, rate, "precession or turns")
    add("initial_position", "particle xyz", given.position, "m", "initial position")
    add("initial_velocity", "particle xyz", given.velocity, "m/s", "initial velocity")
    add("initial_energy", "particle", results.initial_energy, "eV", "initial kinetic energy")
    add("initial_pitch", "particle", run.markers.initial.pitch, "1", "initial v.B / (|v| |B|)")
    add("mass", "particle", given.mass, "kg", "rest mass")
    add("charge", "particle", given.charge, "C", "charge")
    add("weight", "particle", given.weight, "1", "real particles that each stands for")
    losses = results.losses()
    add("loss_time", "loss_time", losses.time, clock, "time")
    add("loss_fraction", "loss_time", losses.fraction, "1", "share lost")
    add("loss_error", "loss_time", losses.error, "1", "standard error of the share lost")
    if run.wall is not None:
        load, (R, Z) = results.wall_load(), run.wall.T
        add("wall_R", "corner", R, "m", "R of the wall's corners")
        add("wall_Z", "corner", Z, "m", "Z of the wall's corners")
        add("wall_distance", "wall_distance", load.distance, "m", "distance along the wall")
        add("particle_load", "wall_distance", load.particles, "1/m2", "particles on unit area")
        add("energy_load", "wall_distance", load.energy, "J/m2", "energy on unit area")
    if run.settings.interval:
        saved = results.trajectory
        add("saved_time", "saved_time", saved.time, clock, "time")
        add("trajectory_position", "particle saved_time xyz", saved.position, "m", "position")
        add("trajectory_velocity", "particle saved_time xyz", saved.velocity, "m/s", "velocity")
    if run.settings.poincare:
        section = results.poincare
        add("poincare_R", "particle pass", section.R, "m", "R at phi = 0")
        add("poincare_Z", "particle pass", section.Z, "m", "Z at phi = 0")
        add("poincare_time", "particle pass", section.time, clock, "time at phi = 0")
    return variables


def _to_file(records: RecordArray[Any]) -> np.ndarray:
    """Give records as an array with the file's order of columns."""
    order = [records.kind._fields.index(name) for name in COLUMNS[records.kind]]
    return np.asarray(records.array if order == sorted(order) else records.array[..., order])


def _from_file(kind: Any, array: np.ndarray) -> RecordArray[Any]:
    """Make records from an array with the file's order of columns."""
    order = [COLUMNS[kind].index(name) for name in kind._fields]
    return RecordArray(
        kind, np.ascontiguousarray(array if order == sorted(order) else array[..., order])
    )


def _variables(arrays: dict[str, Any]) -> dict[str, NetcdfVariable]:
    """Give each array that is not `None` dimensions of its own."""
    return {
        name: NetcdfVariable(tuple(f"{name}_{k}" for k in range(array.ndim)), array)
        for name, array in arrays.items()
        if array is not None
    }


def _arrays(group: NetcdfGroup) -> dict[str, np.ndarray]:
    return {name: variable.values for name, variable in group.variables.items()}


def _attributes(group: NetcdfGroup) -> dict[str, Any]:
    """Give attributes as Python's values. netCDF may hold a number as an array of one."""
    return {name: np.asarray(value).item() for name, value in group.attributes.items()}


def _equilibrium_group(data: EquilibriumData) -> NetcdfGroup:
    attributes = {
        "psi_axis": data.psi_axis,
        "psi_boundary": data.psi_boundary,
        "current": data.current,
        "psi_scale": data.psi_scale,
    }
    arrays = {
        "R": data.R,
        "Z": data.Z,
        "psi": data.psi,
        "F": data.F,
        "axis": data.axis,
        "boundary": data.boundary,
        "wall": data.wall,
        "q": data.q,
        "nodes": data.B,
    }
    return NetcdfGroup(
        {name: float(value) for name, value in attributes.items()}, _variables(arrays)
    )


def _read_equilibrium(root: dict[str, Any], group: NetcdfGroup) -> Equilibrium:
    attributes, arrays = _attributes(group), _arrays(group)
    check_equilibrium(attributes, arrays)
    data = EquilibriumData(
        source=str(root["equilibrium"]),
        notes=tuple(str(root["equilibrium_notes"]).splitlines()),
        psi_axis=attributes["psi_axis"],
        psi_boundary=attributes["psi_boundary"],
        current=attributes["current"],
        psi_scale=attributes["psi_scale"],
        R=arrays["R"],
        Z=arrays["Z"],
        psi=arrays["psi"],
        F=arrays["F"],
        axis=arrays.get("axis"),
        boundary=arrays.get("boundary"),
        wall=arrays.get("wall"),
        q=arrays.get("q"),
        B=arrays.get("nodes"),
    )
    return Equilibrium(data, root["interpolation"], root["precision"])


def _continuation_group(markers: Markers) -> NetcdfGroup:
    state, averages = markers.state, markers.momentum_averages
    boundary, midplane, poincare = (
        state.events.boundary,
        state.events.midplane,
        state.events.poincare,
    )
    section, path = _to_file(poincare.points), _to_file(state.trajectory.points)
    arrays = {
        "state": _to_file(state.coordinates),
        "status": state.status,
        "steps": state.steps,
        "dt": state.dt,
        "rigidity": state.mass_per_charge,
        "impact": np.column_stack([_to_file(boundary.coordinates), boundary.delay]),
        "side": boundary.side,
        "turns": poincare.turns,
        "sense": state.events.bounce.v_parallel_sign,
        "level": midplane.height,
        "band": midplane.hysteresis,
        "armed": midplane.armed,
        "crossings": midplane.count,
        "passes": np.stack([_to_file(midplane.first), _to_file(midplane.latest)], axis=1),
        "pierced": poincare.count,
        "section": section if section.size else None,
        "path": path if path.size else None,
        "start": _to_file(RecordArray.from_columns(markers.initial)),
        "sums": np.stack([_to_file(averages.early), _to_file(averages.late)], axis=1),
    }
    return NetcdfGroup(variables=_variables(arrays))


def _read_markers(
    settings: Settings, duration: float, time: np.ndarray, arrays: dict[str, Any]
) -> Markers:
    coordinates = find_pusher(settings.method).coordinates

    def saved_points(name: str, kind: Any, length: int) -> RecordArray[Any]:
        if name in arrays:
            return _from_file(kind, arrays[name])
        return RecordArray.full(kind, (len(time), length), np.nan, settings.dtype)

    impact, passes, sums = arrays["impact"], arrays["passes"], arrays["sums"]
    events = Events(
        BoundaryEvent(
            _from_file(coordinates, impact[:, :-1]), delay=impact[:, -1], side=arrays["side"]
        ),
        BounceEvent(v_parallel_sign=arrays["sense"]),
        MidplaneEvent(
            height=arrays["level"],
            hysteresis=arrays["band"],
            armed=arrays["armed"],
            count=arrays["crossings"],
            first=_from_file(MidplaneCrossing, passes[:, 0]),
            latest=_from_file(MidplaneCrossing, passes[:, 1]),
        ),
        PoincareEvent(
            turns=arrays["turns"],
            count=arrays["pierced"],
            points=saved_points("section", PoincarePoint, settings.poincare),
        ),
    )
    state = ParticleState(
        coordinates=_from_file(coordinates, arrays["state"]),
        status=arrays["status"],
        steps=arrays["steps"],
        dt=arrays["dt"],
        mass_per_charge=arrays["rigidity"],
        events=events,
        trajectory=TrajectoryBuffer(
            saved_points("path", coordinates, settings.trajectory_length(duration))
        ),
    )
    averages = MomentumAverages(
        early=_from_file(StepSum, sums[:, 0]), late=_from_file(StepSum, sums[:, 1])
    )
    return Markers(state, time, _from_file(InitialValues, arrays["start"]).columns, averages)


def write_result(path: PathLike, results: Diagnostics) -> None:
    """Save a run with its results."""
    run = results.run
    groups = {
        "equilibrium": _equilibrium_group(run.equilibrium._data),
        "continuation": _continuation_group(run.markers),
    }
    write_netcdf(path, NetcdfGroup(root_attributes(run), root_variables(results), groups))


def read_result(path: PathLike) -> OrbitRun:
    """Load the run that `write_result` saved."""
    file = read_netcdf(path)
    version = str(file.attributes.get("format"))
    if version != FORMAT:
        if version.startswith(FORMAT.rstrip("0123456789")):
            raise FormatError(f"{path}: format '{version}' needs a newer texels")
        raise FormatError(f"{path}: it is netCDF, but not a result saved by texels")
    try:
        return _read_run(file)
    except KeyError as error:
        raise FormatError(f"{path}: the saved result lacks {error}") from None
    except (ArithmeticError, TypeError, ValueError) as error:
        raise FormatError(f"{path}: the saved result is damaged: {error}") from None


def _read_settings(root: dict[str, Any]) -> Settings:
    return Settings(
        method=find_pusher(root["method"]).name,
        dt=positive("dt", root["dt"]) if "dt" in root else None,
        tolerance=positive("tolerance", root["tolerance"]),
        relativistic=bool(root["relativistic"]),
        dtype=np.dtype(one_of("dtype", root["dtype"], ("float32", "float64"))),
        interval=positive("interval", root["interval"]) if "interval" in root else None,
        poincare=int(not_negative("poincare", root["poincare"])),
    )


def _read_run(file: NetcdfGroup) -> OrbitRun:
    root, arrays = _attributes(file), _arrays(file)
    settings, duration = _read_settings(root), not_negative("duration", root["duration"])
    n, continuation = arrays["time"].size, _arrays(file.groups["continuation"])
    shapes: dict[str, Shape] = {
        "initial_position": (n, 3),
        "initial_velocity": (n, 3),
        "mass": (n,),
        "charge": (n,),
        "weight": (n,),
        "time": (n,),
        "wall_R": (None,),
        "wall_Z": (None,),
    }
    check_shapes(arrays, {name: (shape, "float64") for name, shape in shapes.items()})
    check_continuation_shapes(continuation, n, settings, duration)
    particles = Particles(
        arrays["initial_position"],
        arrays["initial_velocity"],
        mass=arrays["mass"],
        charge=arrays["charge"],
        weight=arrays["weight"],
        relativistic=settings.relativistic,
    )
    wall = None
    if "wall_R" in arrays or "wall_Z" in arrays:
        wall = np.column_stack([arrays["wall_R"], arrays["wall_Z"]])
        require(valid_polygon(wall) is not None, "wall_R or wall_Z")
    equilibrium = _read_equilibrium(root, file.groups["equilibrium"])
    markers = _read_markers(settings, duration, arrays["time"], continuation)
    run = OrbitRun(equilibrium, particles, wall, settings, duration, markers)
    check_values(run)
    return run
