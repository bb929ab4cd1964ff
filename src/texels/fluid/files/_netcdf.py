"""Saved flows: the schema of the netCDF file, and writing and reading it.

The root group holds the fields at the cell centres, for people and other programs. The group
`restart` holds the velocity on the faces, and the set-up as JSON that names the group's arrays.

Every name in the file is written out here, and none follows from the name of an attribute. A change
to any of them is a new format, and needs a file in tests/stored.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from texels.fluid._setup import AXES, Domain, Inflow, Scalar, Setup, Side, Wall
from texels.io import FormatError, NetcdfGroup, NetcdfVariable, PathLike, read_netcdf, write_netcdf
from texels.runtime import not_negative

FORMAT = 1


class Checkpoint(NamedTuple):
    """A flow on the host, with all that it needs to go on."""

    setup: Setup
    time: float
    steps: int
    force: np.ndarray
    faces: list[np.ndarray]  # each component of the velocity
    cell_fields: dict[str, np.ndarray]  # the pressure and each scalar, and perhaps others


def _restart_group(flow: Checkpoint) -> tuple[str, dict[str, np.ndarray]]:
    """Give the set-up as JSON, and the arrays that it names."""
    setup, arrays = flow.setup, dict[str, np.ndarray]()

    def store(name: str, array: np.ndarray) -> str:
        """Add an array to the group. Along an axis that was only broadcast, one entry is kept."""
        arrays[name] = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        return name

    def describe(side: Side, name: str) -> Any:
        if isinstance(side, str):
            return side
        return [
            "Wall" if isinstance(side, Wall) else "Inflow",
            store(name, side.velocity),
            side.scalars,
        ]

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
        "obstacles": [store(f"obstacle_{k}", each) for k, each in enumerate(setup.obstacles)],
        "force": store("force", flow.force),
    }
    arrays |= {f"faces_{axis}": faces for axis, faces in zip(AXES, flow.faces, strict=False)}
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


def _read_checkpoint(file: NetcdfGroup) -> Checkpoint:
    restart = file.groups["restart"]
    description = json.loads(restart.attributes["setup"])
    cell_fields = {n: file.variables[n].values for n in ("pressure", *description["scalars"])}
    pressure, options = cell_fields["pressure"], description["options"]

    def array(name: str) -> np.ndarray:
        return restart.variables[name].values

    def side(entry: Any) -> Any:
        if isinstance(entry, str):
            return entry
        kind, velocity, scalars = entry
        return {"Wall": Wall, "Inflow": Inflow}[kind](array(velocity), dict(scalars))

    setup = Setup(
        Domain.checked(pressure.shape, description["size"]),
        sides=[(side(low), side(high)) for low, high in description["sides"]],
        scalars={
            name: Scalar(cell_fields[name], array(source), buoyancy, diffusivity)
            for name, (source, buoyancy, diffusivity) in description["scalars"].items()
        },
        obstacles=[array(name) for name in description["obstacles"]],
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
    if not np.isfinite(pressure).all():
        raise ValueError("the pressure is not finite everywhere")
    return Checkpoint(
        setup,
        time=not_negative("time", _number(file, "time")),
        steps=int(not_negative("steps", _number(file, "steps"))),
        force=array(description["force"]),
        faces=faces,
        cell_fields=cell_fields,
    )
