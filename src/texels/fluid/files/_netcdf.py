"""Saved flows: the schema of the netCDF file, and writing and reading it.

The root group holds the fields at the cell centres, for people and other programs. The group
`restart` holds the velocity on the faces, and the set-up as JSON that names the group's arrays.
Format 2 adds bodies, a list of the functions of time that were left out, and the solver's history.

Every name in the file is written out here, and none follows from the name of an attribute. A change
to any of them is a new format, and needs a file in tests/stored.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from texels.fluid._setup import (
    AXES,
    Body,
    Domain,
    Inflow,
    Scalar,
    Setup,
    Side,
    Wall,
    side_name,
    without_repeats,
)
from texels.fluid.bodies._body import Harmonic, SampledBody, SampledShape
from texels.io import FormatError, NetcdfGroup, NetcdfVariable, PathLike, read_netcdf, write_netcdf
from texels.runtime import not_negative

FORMAT = 2
_HARMONIC_KEYS = "offset", "rate", "amplitude", "frequency", "phase"


class Restart(NamedTuple):
    """What a flow's next step depends on, besides its set-up and its fields at the cell centres."""

    faces: list[np.ndarray]  # each component of the velocity
    guesses: list[np.ndarray]  # for each stage's pressure solve, with ghosts
    fluid_values: dict[str, tuple[np.ndarray, float]]  # each scalar in the fluid and inside bodies
    interval: float  # over which the bodies' velocities were found, or 0
    variations: dict[str, list[float]]  # of each function of time
    fluxes: dict[str, list[float]]  # of each scalar from each obstacle, in a flow with bodies
    placements: dict[str, list[float]]  # the displacement and the angle of each body, by its name


class Checkpoint(NamedTuple):
    """A flow on the host, with all that it needs to go on."""

    setup: Setup
    time: float
    steps: int
    force: np.ndarray
    restart: Restart
    cell_fields: dict[str, np.ndarray]  # the pressure and each scalar, and perhaps others
    functions: dict[str, list[str]]  # those that cannot be saved, by the argument that gives them


def unsaved_functions(setup: Setup, has_unsteady_force: bool) -> dict[str, list[str]]:
    """Name a flow's functions of time that cannot be saved, by the argument that gives them."""
    functions = {
        "sides": [f"the velocity of {side_name(*side)}" for side in setup.unsteady_sides],
        "obstacles": [
            f"the {what} of {body.name}"
            for body in setup.bodies.values()
            for what, function in (("position", body.position), ("angle", body.angle))
            if not isinstance(function, Harmonic)
        ],
        "force": ["the force"] * has_unsteady_force,
    }
    return {argument: names for argument, names in functions.items() if names}


def _restart_group(flow: Checkpoint) -> tuple[str, dict[str, np.ndarray]]:
    """Give the set-up as JSON, and the arrays that it names."""
    setup, arrays = flow.setup, dict[str, np.ndarray]()

    def store(name: str, array: np.ndarray) -> str:
        """Add an array to the group. Along an axis that was only broadcast, one entry is kept."""
        arrays[name] = without_repeats(array)
        return name

    def describe(side: Side, name: str) -> Any:
        if isinstance(side, str):
            return side
        return [
            "Wall" if isinstance(side, Wall) else "Inflow",
            store(name, side.velocity),
            side.scalars,
        ]

    def describe_motion(function: Any) -> dict[str, Any] | None:
        if not isinstance(function, Harmonic):
            return None
        terms = (
            function.offset,
            function.rate,
            function.amplitude,
            function.frequency,
            function.phase,
        )
        return {
            key: np.array(term).tolist() for key, term in zip(_HARMONIC_KEYS, terms, strict=True)
        }

    def describe_obstacle(obstacle: np.ndarray | SampledBody, name: str) -> Any:
        if isinstance(obstacle, np.ndarray):
            return store(name, obstacle)
        return {
            "distance": store(name, obstacle.shape.distance),
            "origin": obstacle.shape.origin.tolist(),
            "spacing": obstacle.shape.spacing.tolist(),
            "centre": obstacle.centre.tolist(),
            "position": describe_motion(obstacle.position),
            "angle": describe_motion(obstacle.angle),
            "scalars": obstacle.scalars,
        }

    description = {
        "size": setup.domain.size,
        "options": {
            "viscosity": setup.viscosity,
            "scheme": setup.scheme,
            "cfl": setup.cfl,
            "confinement": setup.confinement,
            "tolerance": setup.tolerance,
        },
        "sides": [
            [describe(side, f"side_{axis}{end}") for end, side in enumerate(pair)]
            for axis, pair in zip(AXES, setup.sides, strict=False)
        ],
        "scalars": {
            name: [store(f"source_{name}", scalar.source), scalar.buoyancy, scalar.diffusivity]
            for name, scalar in setup.scalars.items()
        },
        "obstacles": [
            describe_obstacle(each, f"obstacle_{k}") for k, each in enumerate(setup.obstacles)
        ],
        "force": store("force", flow.force),
        "functions": flow.functions,
        "guesses": [store(f"guess_{k}", each) for k, each in enumerate(flow.restart.guesses)],
        "fluid_values": {
            name: [store(f"fluid_{name}", values), inside_bodies]
            for name, (values, inside_bodies) in flow.restart.fluid_values.items()
        },
        "interval": flow.restart.interval,
        "variations": flow.restart.variations,
        "fluxes": flow.restart.fluxes,
        "placements": flow.restart.placements,
    }
    arrays |= {
        f"faces_{axis}": faces for axis, faces in zip(AXES, flow.restart.faces, strict=False)
    }
    return json.dumps(description), arrays


def write_checkpoint(path: PathLike, flow: Checkpoint) -> None:
    """Save a flow."""
    domain, axes = flow.setup.domain, AXES[: flow.setup.domain.ndim]
    description, arrays = _restart_group(flow)
    restart = NetcdfGroup({"setup": description})
    for name, values in arrays.items():
        dimensions = tuple(f"{name}_axis{k}" for k in range(values.ndim))
        stored = values.astype(np.uint8) if values.dtype == bool else values
        restart.variables[name] = NetcdfVariable(dimensions, stored)
    attributes = {
        "texels_flow_format": FORMAT,
        "time": flow.time,
        "steps": flow.steps,
        "viscosity": flow.setup.viscosity,
    }
    root = NetcdfGroup(attributes, groups={"restart": restart})
    for axis, centres in zip(axes, domain.centres(), strict=True):
        root.variables[axis] = NetcdfVariable((axis,), centres)
    for name, values in flow.cell_fields.items():
        root.variables[name] = NetcdfVariable((*axes, "component")[: values.ndim], values)
    write_netcdf(path, root)


def read_checkpoint(path: PathLike) -> Checkpoint:
    """Load what `write_checkpoint` saved. The set-up's arrays are yet to be checked and broadcast."""
    file = read_netcdf(path)
    if "texels_flow_format" not in file.attributes:
        raise FormatError(f"{path}: it is netCDF, but not a flow saved by texels")
    try:
        if (version := _number(file, "texels_flow_format")) <= FORMAT:
            return _read_checkpoint(file)
    except KeyError as error:
        raise FormatError(f"{path}: the saved flow lacks {error}") from None
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise FormatError(f"{path}: the saved flow is damaged: {error}") from None
    raise FormatError(f"{path}: format {version} needs a newer texels")


def _number(file: NetcdfGroup, name: str) -> Any:
    """Give an attribute as a Python number. netCDF may hold it as an array of one."""
    return np.asarray(file.attributes[name]).item()


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite everywhere")
    return values


def _read_checkpoint(file: NetcdfGroup) -> Checkpoint:
    restart = file.groups["restart"]
    description = json.loads(restart.attributes["setup"])
    cell_fields = {n: file.variables[n].values for n in ("pressure", *description["scalars"])}
    pressure, options = cell_fields["pressure"], description["options"]

    def array(name: str) -> np.ndarray:
        return restart.variables[name].values

    def lists(key: str) -> dict[str, list[float]]:
        return {name: list(map(float, each)) for name, each in description.get(key, {}).items()}

    def side(entry: Any) -> Any:
        if isinstance(entry, str):
            return entry
        kind, velocity, scalars = entry
        return {"Wall": Wall, "Inflow": Inflow}[kind](array(velocity), dict(scalars))

    def obstacle(entry: Any) -> Any:
        if isinstance(entry, str):
            return array(entry)
        origin, spacing = (np.array(entry[key], float) for key in ("origin", "spacing"))
        shape = SampledShape(_finite(array(entry["distance"]), "a body"), origin, spacing)
        is_grid = origin.shape == spacing.shape == (pressure.ndim,) == (shape.distance.ndim,)
        if not (is_grid and min(shape.distance.shape) > 1 and (spacing > 0).all()):
            raise ValueError(f"{entry['distance']} does not lie on a grid")
        position, angle = (
            entry[key] and Harmonic(*(entry[key][term] for term in _HARMONIC_KEYS))
            for key in ("position", "angle")
        )
        return Body(shape, entry["centre"], position, angle, dict(entry["scalars"]))

    setup = Setup(
        Domain.checked(pressure.shape, description["size"]),
        sides=[(side(low), side(high)) for low, high in description["sides"]],
        scalars={
            name: Scalar(cell_fields[name], array(source), buoyancy, diffusivity)
            for name, (source, buoyancy, diffusivity) in description["scalars"].items()
        },
        obstacles=[obstacle(entry) for entry in description["obstacles"]],
        viscosity=options["viscosity"],
        scheme=options["scheme"],
        cfl=options["cfl"],
        confinement=options["confinement"],
        tolerance=options["tolerance"],
        dtype=pressure.dtype,
    )
    faces = [array(f"faces_{axis}") for axis in AXES[: pressure.ndim]]
    for c, values in enumerate(faces):
        if values.shape != tuple(n + (k == c) for k, n in enumerate(pressure.shape)):
            raise ValueError(f"faces_{AXES[c]} has the wrong shape, {values.shape}")
    _finite(pressure, "the pressure")
    history = Restart(
        faces,
        guesses=[_finite(array(name), name) for name in description.get("guesses", [])],
        fluid_values={
            scalar: (_finite(array(name), name), float(inside_bodies))
            for scalar, (name, inside_bodies) in description.get("fluid_values", {}).items()
        },
        interval=float(description.get("interval", 0.0)),
        variations=lists("variations"),
        fluxes=lists("fluxes"),
        placements=lists("placements"),
    )
    return Checkpoint(
        setup,
        time=not_negative("time", _number(file, "time")),
        steps=int(not_negative("steps", _number(file, "steps"))),
        force=array(description["force"]),
        restart=history,
        cell_fields=cell_fields,
        functions={k: list(map(str, v)) for k, v in description.get("functions", {}).items()},
    )
