"""Saved results: the schema of the netCDF file, and writing and reading it.

The root group holds the results and the inputs, with units, for people and other programs. The
group `continuation`, and those of `_netcdf_background.py`, hold the rest of what `Result.resume` needs.
Format 2 only adds to format 1, so one reader serves both.

Every name and every order of columns in the file is written out here, and none follows from the
name of an attribute. A change to any of them is a new format, and needs a file in tests/stored.
"""

from dataclasses import replace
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
from texels.orbits.collisions._operator import CollisionSettings, CollisionState, Tallies
from texels.orbits.diagnostics._accumulators import MomentumAverages, StepSum, TrajectoryBuffer
from texels.orbits.diagnostics._derived import Diagnostics
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.files._netcdf_background import (
    background_groups,
    group_arrays,
    group_attributes,
    group_variables,
    read_background,
)
from texels.orbits.files._netcdf_checks import (
    Shape,
    check_continuation_shapes,
    check_shapes,
    check_values,
    require,
)
from texels.orbits.pushers import find_pusher
from texels.orbits.pushers._boris import ParticleCoordinates
from texels.orbits.pushers._dormand_prince import CentreCoordinates
from texels.orbits.pushers._hybrid import HybridCoordinates
from texels.runtime import not_negative, one_of, positive

FORMATS = "texels orbits 1", "texels orbits 2"
# The members of each kind of record, in the order that they have along its last axis in the file.
COLUMNS: dict[type, tuple[str, ...]] = {
    ParticleCoordinates: ("x", "y", "z", "vx", "vy", "vz"),
    CentreCoordinates: ("R", "phi", "Z", "v_parallel", "mu", "speed"),
    HybridCoordinates: ("first", "second", "third", "fourth", "fifth", "sixth", "is_full"),
    MidplaneCrossing: ("time", "turns", "phi"),
    PoincarePoint: ("R", "Z", "time"),
    StepSum: ("total", "steps"),
    InitialValues: ("pitch", "field_strength", "psi", "toroidal_momentum"),
}


def root_attributes(run: OrbitRun) -> dict[str, Any]:
    """Give the attributes of the root group. `dt` and `interval` are left out if not set."""
    settings, background, collisions = run.settings, run.background, run.settings.collisions
    field = background.equilibrium
    attributes = {
        "method": settings.method,
        "dt": settings.dt,
        "tolerance": settings.tolerance,
        "relativistic": int(settings.relativistic),
        "dtype": settings.dtype.name,
        "interval": settings.interval and abs(settings.clock_duration(settings.interval)),
        "poincare": settings.poincare,
        "format": FORMATS[-1],
        "source": f"texels {texels.__version__}",
        "model": background.describe(),
        "duration": settings.clock_duration(run.duration),
        "interrupted": int(run.unfinished.any()),
        "equilibrium": background.data.source,
        "equilibrium_notes": "\n".join(background.data.notes),
        "interpolation": "cubic" if isinstance(field, Field3D) else field._interpolation,
        "precision": "exact" if isinstance(field, Field3D) else field._precision,
        "direction": settings.direction,
        "acceleration": settings.acceleration,
        "guiding_centre": int(run.particles.guiding_centre),
        "weight_per_second": int(run.particles._per_second),
        "seed": collisions and collisions.seed,
        "stop_energy": collisions and collisions.stop_energy,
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
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": "confined hit_wall left_grid invalid thermalised",
    }
    add("xyz", "xyz", ["x", "y", "z"], None, "Cartesian component")
    add("position", "particle xyz", results.final_position, "m", "final position")
    add("velocity", "particle xyz", results.final_velocity, "m/s", "final velocity")
    add("energy", "particle", results.final_energy, "eV", "final kinetic energy")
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
    add(
        "weight",
        "particle",
        given.weight,
        "1/s" if given._per_second else "1",
        "real particles that each stands for",
    )
    losses = results.losses()
    add("loss_time", "loss_time", losses.time, clock, "time")
    add("loss_fraction", "loss_time", losses.fraction, "1", "share lost")
    add("loss_error", "loss_time", losses.error, "1", "standard error of the share lost")
    unit, per_area = results.energy_unit, "1/(m2 s)" if given._per_second else "1/m2"
    if not results.pusher.has_inertia:
        add("rotational_transform", "particle", results.rotational_transform, "1", "iota")
    if run.tallies is not None:
        heating, spread = results.heating, results.distribution
        add("rho", "rho", heating.rho, "1", "middle of a shell")
        add("shell_volume", "rho", heating.volume, "m3", "volume of a shell")
        add("electron_heating", "rho", heating.electrons, f"{unit}/m3", "given to electrons")
        add("ion_heating", "rho", heating.ions, f"{unit}/m3", "given to ions")
        add("energy_bin", "energy_bin", spread.energy, "eV", "middle of a bin of energy")
        add("pitch_bin", "pitch_bin", spread.pitch, "1", "middle of a bin of pitch")
        per_bin = "1/(m3 eV)" if given._per_second else "s/(m3 eV)"
        add("distribution", "rho energy_bin pitch_bin", spread.density, per_bin, "fast particles")
    if run.background.wall is not None:
        load, (R, Z) = results.wall_load(), run.background.wall.T
        add("wall_R", "corner", R, "m", "R of the wall's corners")
        add("wall_Z", "corner", Z, "m", "Z of the wall's corners")
        add("wall_distance", "wall_distance", load.distance, "m", "distance along the wall")
        add("particle_load", "wall_distance", load.particles, per_area, "particles on unit area")
        add("energy_load", "wall_distance", load.energy, f"{unit}/m2", "energy on unit area")
        if not run.background.is_axisymmetric:
            tiles, dims = results.wall_map(), "wall_distance wall_phi"
            add("wall_phi", "wall_phi", tiles.phi, "rad", "toroidal angle")
            add("particle_map", dims, tiles.particles, per_area, "particles on unit area")
            add("energy_map", dims, tiles.energy, f"{unit}/m2", "energy on unit area")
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


def _continuation_group(run: OrbitRun) -> NetcdfGroup:
    """Its times are those within the run, which differ from the root's if it is accelerated."""
    markers = run.markers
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
        "time": markers.time,
        "inverse_gamma_squared": state.inverse_gamma_squared,
    }
    attributes = {"duration": run.duration, "interval": run.settings.interval}
    if (own := state.collisions) is not None and run.tallies and run.settings.collisions:
        attributes["max_energy"] = run.settings.collisions.max_energy
        arrays |= {
            "collisions": own.count,
            "collision_due": own.due,
            "collision_interval": own.interval,
            "deposited": own.deposited,
            "heating": run.tallies.heating,
            "residence": run.tallies.residence,
        }
    attributes = {name: value for name, value in attributes.items() if value is not None}
    return NetcdfGroup(attributes, group_variables(arrays))


def _read_markers(
    settings: Settings, duration: float, particles: Particles, arrays: dict[str, Any]
) -> Markers:
    coordinates, time = find_pusher(settings.method).coordinates, arrays["time"]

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
        inverse_gamma_squared=arrays.get("inverse_gamma_squared"),
    )
    if settings.collisions is not None:
        constants = np.arange(len(time)), particles.mass, particles.charge, particles.weight
        collisions = replace(
            CollisionState.initial(*constants),
            count=arrays["collisions"],
            due=arrays["collision_due"],
            interval=arrays["collision_interval"],
            deposited=arrays["deposited"],
        )
        state = replace(state, collisions=collisions)
    averages = MomentumAverages(
        early=_from_file(StepSum, sums[:, 0]), late=_from_file(StepSum, sums[:, 1])
    )
    return Markers(state, time, _from_file(InitialValues, arrays["start"]).columns, averages)


def write_result(path: PathLike, results: Diagnostics) -> None:
    """Save a run with its results."""
    run = results.run
    groups = background_groups(run.background) | {"continuation": _continuation_group(run)}
    write_netcdf(path, NetcdfGroup(root_attributes(run), root_variables(results), groups))


def read_result(path: PathLike) -> OrbitRun:
    """Load the run that `write_result` saved."""
    file = read_netcdf(path)
    version = str(file.attributes.get("format"))
    if version not in FORMATS:
        if version.startswith(FORMATS[0].rstrip("0123456789")):
            raise FormatError(f"{path}: format '{version}' needs a newer texels")
        raise FormatError(f"{path}: it is netCDF, but not a result saved by texels")
    try:
        return _read_run(file)
    except KeyError as error:
        raise FormatError(f"{path}: the saved result lacks {error}") from None
    except (ArithmeticError, TypeError, ValueError) as error:
        raise FormatError(f"{path}: the saved result is damaged: {error}") from None


def _read_settings(root: dict[str, Any], arrays: dict[str, np.ndarray]) -> Settings:
    collisions, direction = None, root.get("direction", 1)
    require(direction in (1, -1), "direction")
    if "seed" in root:
        require(root["seed"] in range(2**63) if isinstance(root["seed"], int) else False, "seed")
        stop = not_negative("stop_energy", root["stop_energy"]) if "stop_energy" in root else None
        bins, top = arrays["residence"].shape, positive("max_energy", root["max_energy"])
        require(len(bins) == 3 and min(bins) > 0, "residence")
        collisions = CollisionSettings(stop, root["seed"], bins, top)
    return Settings(
        method=find_pusher(root["method"]).name,
        dt=positive("dt", root["dt"]) if "dt" in root else None,
        tolerance=positive("tolerance", root["tolerance"]),
        relativistic=bool(root["relativistic"]),
        dtype=np.dtype(one_of("dtype", root["dtype"], ("float32", "float64"))),
        interval=positive("interval", root["interval"]) if "interval" in root else None,
        poincare=int(not_negative("poincare", root["poincare"])),
        direction=int(direction),
        acceleration=positive("acceleration", root.get("acceleration", 1)),
        collisions=collisions,
    )


def _read_run(file: NetcdfGroup) -> OrbitRun:
    arrays, group = group_arrays(file), file.groups["continuation"]
    root = group_attributes(file) | group_attributes(group)
    n, continuation = arrays["time"].size, {"time": arrays["time"]} | group_arrays(group)
    settings = _read_settings(root, continuation)
    duration = not_negative("duration", root["duration"])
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
    width = len(COLUMNS[find_pusher(settings.method).coordinates])
    check_continuation_shapes(continuation, n, width, settings, duration)
    particles = Particles(
        arrays["initial_position"],
        arrays["initial_velocity"],
        mass=arrays["mass"],
        charge=arrays["charge"],
        weight=arrays["weight"],
        relativistic=settings.relativistic,
        guiding_centre=bool(root.get("guiding_centre")),
    )
    particles._per_second = bool(root.get("weight_per_second"))
    markers = _read_markers(settings, duration, particles, continuation)
    tallies = None
    if settings.collisions is not None:
        tallies = Tallies(continuation["heating"], continuation["residence"])
    run = OrbitRun(read_background(file), particles, settings, duration, markers, tallies)
    check_values(run)
    return run
