"""Results as netCDF. The root holds results and inputs; two groups hold what `resume` needs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import texels
from texels.io import FormatError, PathLike, atomic_output
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Ledger, Status
from texels.orbits._particles import Particles
from texels.orbits._run import Run, Settings
from texels.orbits.fields._flux import Plasma

if TYPE_CHECKING:
    from texels.orbits._result import Result

MODEL = "collisionless and axisymmetric, with no electric field"
FORMAT = "texels orbits 1"
Variable = tuple[tuple[str, ...], np.ndarray, dict[str, Any]]


def attributes(run: Run) -> dict[str, Any]:
    settings = {
        "method": run.settings.method,
        "dt": run.settings.dt,
        "tolerance": run.settings.tolerance,
        "relativistic": run.settings.relativistic,
        "dtype": run.settings.dtype,
        "interval": run.settings.interval,
        "poincare": run.settings.poincare,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return given | {
        "format": FORMAT,
        "source": f"texels {texels.__version__}",
        "model": MODEL,
        "duration": run.duration,
        "relativistic": int(run.settings.relativistic),
        "interrupted": int(run.unfinished.any()),
        "equilibrium": run.equilibrium._plasma.source,
        "equilibrium_notes": "\n".join(run.equilibrium._plasma.notes),
        "interpolation": run.equilibrium._interpolation,
        "precision": run.equilibrium._precision,
    }


def variables(result: Result) -> dict[str, Variable]:
    run, clock, found = result._run, result._unit, dict[str, Variable]()

    def add(
        name: str, dims: str, values: Any, units: str | None, meaning: str, **more: Any
    ) -> None:
        described = {"long_name": meaning, **({"units": units} if units else {}), **more}
        found[name] = tuple(dims.split()), np.asarray(values), described

    p, (position, velocity), rate = run.particles, result._final, "Hz" if clock == "s" else "1/m"
    flags = {
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    }
    add("xyz", "xyz", ["x", "y", "z"], None, "Cartesian component")
    add("position", "particle xyz", position, "m", "final position")
    add("velocity", "particle xyz", velocity, "m/s", "final velocity")
    add("time", "particle", run.time, clock, "time of loss, or time followed")
    add("status", "particle", run.ledger.status, None, "how the orbit ended", **flags)
    add("orbit_class", "particle", result.orbit_class, None, "orbit class")
    add("steps", "particle", result.steps, "1", "steps taken")
    add("energy_drift", "particle", result.energy_drift, "1", "relative change of energy")
    add("momentum_drift", "particle", result.momentum_drift, "1", "change of p_phi / (q Δpsi)")
    add("poloidal_frequency", "particle", result.poloidal_frequency, rate, "bounce or transit")
    add("toroidal_frequency", "particle", result.toroidal_frequency, rate, "precession or turns")
    add("initial_position", "particle xyz", p.position, "m", "initial position")
    add("initial_velocity", "particle xyz", p.velocity, "m/s", "initial velocity")
    add("initial_energy", "particle", result._energy, "eV", "initial kinetic energy")
    add("initial_pitch", "particle", run.start[:, 0], "1", "initial v.B / (|v| |B|)")
    add("mass", "particle", p.mass, "kg", "rest mass")
    add("charge", "particle", p.charge, "C", "charge")
    add("weight", "particle", p.weight, "1", "real particles that each stands for")
    lost = result.losses()
    add("loss_time", "loss_time", lost.time, clock, "time")
    add("loss_fraction", "loss_time", lost.fraction, "1", "share lost")
    add("loss_error", "loss_time", lost.error, "1", "standard error of the share lost")
    if run.wall is not None:
        load = result.wall_load()
        add("wall_R", "corner", run.wall[:, 0], "m", "R of the wall's corners")
        add("wall_Z", "corner", run.wall[:, 1], "m", "Z of the wall's corners")
        add("wall_distance", "wall_distance", load.distance, "m", "distance along the wall")
        add("particle_load", "wall_distance", load.particles, "1/m2", "particles on unit area")
        add("energy_load", "wall_distance", load.energy, "J/m2", "energy on unit area")
    if run.settings.interval:
        path = result.trajectory
        add("saved_time", "saved_time", path.time, clock, "time")
        add("trajectory_position", "particle saved_time xyz", path.position, "m", "position")
        add("trajectory_velocity", "particle saved_time xyz", path.velocity, "m/s", "velocity")
    if run.settings.poincare:
        for (name, values), units in zip(
            result.poincare._asdict().items(), ("m", "m", clock), strict=True
        ):
            add(f"poincare_{name}", "particle pass", values, units, f"{name} at phi = 0")
    return found


def write(path: PathLike, result: Result) -> None:
    import h5netcdf

    run = result._run
    p, ledger = run.equilibrium._plasma, run.ledger
    plasma = {
        "R": p.R,
        "Z": p.Z,
        "psi": p.psi,
        "F": p.F,
        "axis": p.axis,
        "boundary": p.boundary,
        "wall": p.wall,
        "q": p.q,
        "nodes": p.nodes,
        "psi_axis": p.psi_axis,
        "psi_boundary": p.psi_boundary,
        "current": p.current,
        "psi_scale": p.psi_scale,
    }
    books = {
        "state": ledger.state,
        "status": ledger.status,
        "steps": ledger.steps,
        "dt": ledger.dt,
        "rigidity": ledger.rigidity,
        "impact": ledger.impact,
        "side": ledger.side,
        "turns": ledger.turns,
        "sense": ledger.sense,
        "level": ledger.level,
        "band": ledger.band,
        "armed": ledger.armed,
        "crossings": ledger.crossings,
        "passes": ledger.passes,
        "pierced": ledger.pierced,
        "section": ledger.section,
        "path": ledger.path,
        "start": run.start,
        "sums": run.sums,
    }
    with atomic_output(path) as temporary, h5netcdf.File(temporary, "w") as file:
        file.attrs.update(attributes(run))
        for name, variable in variables(result).items():
            _put(file, name, *variable)
        for title, parts in ("equilibrium", plasma), ("continuation", books):
            group = file.create_group(title)
            for name, part in parts.items():
                if isinstance(part, np.ndarray) and (part.size or name not in ("path", "section")):
                    _put(group, name, tuple(f"{name}_{k}" for k in range(part.ndim)), part, {})
                elif isinstance(part, float):
                    group.attrs[name] = part


def _put(group: Any, name: str, dims: tuple[str, ...], values: np.ndarray, described: Any) -> None:
    import h5py

    for dim, length in zip(dims, values.shape, strict=True):
        if dim not in group.dimensions:
            group.dimensions[dim] = length
    text = values.dtype.kind == "U"
    variable = group.create_variable(name, dims, h5py.string_dtype() if text else values.dtype)
    if values.size:
        variable[...] = values.astype(object) if text else values
    variable.attrs.update(described)


def read(path: PathLike) -> Run:
    import h5netcdf

    with Path(path).open("rb") as stream:
        try:
            with h5netcdf.File(stream, "r") as file:
                if (version := str(file.attrs["format"])) != FORMAT:
                    if version.startswith(FORMAT.rstrip("0123456789")):
                        raise FormatError(f"{path}: format '{version}' needs a newer texels")
                    raise KeyError("format")
                return _run(file)
        except (KeyError, OSError, TypeError) as error:
            raise FormatError(f"{path} is not a whole result saved by texels ({error})") from None


def _run(file: Any) -> Run:
    def arrays(group: Any) -> dict[str, Any]:
        return {name: variable[...] for name, variable in group.variables.items()}

    given, books = dict(file.attrs), arrays(file["continuation"])
    grid, numbers = arrays(file["equilibrium"]), file["equilibrium"].attrs
    plasma = Plasma(
        source=given["equilibrium"],
        notes=tuple(given["equilibrium_notes"].splitlines()),
        R=grid["R"],
        Z=grid["Z"],
        psi=grid["psi"],
        F=grid["F"],
        axis=grid.get("axis"),
        boundary=grid.get("boundary"),
        wall=grid.get("wall"),
        q=grid.get("q"),
        nodes=grid.get("nodes"),
        psi_axis=numbers["psi_axis"],
        psi_boundary=numbers["psi_boundary"],
        current=numbers["current"],
        psi_scale=numbers["psi_scale"],
    )
    settings = Settings(
        method=given["method"],
        dt=float(given["dt"]) if "dt" in given else None,
        tolerance=float(given["tolerance"]),
        relativistic=bool(given["relativistic"]),
        dtype=given["dtype"],
        interval=float(given["interval"]) if "interval" in given else None,
        poincare=int(given["poincare"]),
    )
    particles = Particles(
        file["initial_position"][...],
        file["initial_velocity"][...],
        **{name: file[name][...] for name in ("mass", "charge", "weight")},
        relativistic=settings.relativistic,
    )
    for name, width in ("path", 6), ("section", 3):
        books.setdefault(name, np.empty((len(particles), 0, width), settings.dtype))
    walled = "wall_R" in file.variables
    return Run(
        equilibrium=Equilibrium(plasma, given["interpolation"], given["precision"]),
        particles=particles,
        wall=np.column_stack([file["wall_R"][...], file["wall_Z"][...]]) if walled else None,
        settings=settings,
        duration=float(given["duration"]),
        time=file["time"][...],
        start=books.pop("start"),
        sums=books.pop("sums"),
        ledger=Ledger(
            state=books["state"],
            status=books["status"],
            steps=books["steps"],
            dt=books["dt"],
            rigidity=books["rigidity"],
            impact=books["impact"],
            side=books["side"],
            turns=books["turns"],
            sense=books["sense"],
            level=books["level"],
            band=books["band"],
            armed=books["armed"],
            crossings=books["crossings"],
            passes=books["passes"],
            pierced=books["pierced"],
            section=books["section"],
            path=books["path"],
        ),
    )
