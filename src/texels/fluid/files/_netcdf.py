"""A flow in netCDF, from which it resumes, and in VTK."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from texels.fluid._obstacles import solid_cells
from texels.fluid._setup import AXES, Inflow, Scalar, Wall
from texels.fluid._solver import Solver
from texels.io import FormatError, PathLike, atomic_output
from texels.runtime import move, to_host

FORMAT = 1


def cell_fields(flow: Solver) -> dict[str, np.ndarray]:
    fields = {"velocity": flow.velocity, "pressure": flow.pressure, **flow.scalars}
    if flow._setup.obstacles:
        fields["solid"] = solid_cells(flow._setup).astype(np.uint8)
    return {name: to_host(values) for name, values in fields.items()}


def save(flow: Solver, path: PathLike) -> None:
    write = {".nc": _write_netcdf, ".vtk": _write_vtk}.get(Path(path).suffix.lower())
    if write is None:
        raise ValueError(f"cannot write {path}: a flow is saved as .nc or .vtk")
    with atomic_output(path) as temporary:
        write(flow, temporary)


def _write_vtk(flow: Solver, path: Path) -> None:
    """The legacy format: big-endian, with x varying fastest."""
    domain = flow._setup.domain
    nodes, spacing = [*(n + 1 for n in domain.shape), 1][:3], [*domain.spacing, 1.0][:3]
    head = [
        f"# vtk DataFile Version 3.0\ntexels flow at t = {flow.time!r}\nBINARY",
        "DATASET STRUCTURED_POINTS\nDIMENSIONS {} {} {}".format(*nodes),
        "ORIGIN 0 0 0\nSPACING {!r} {!r} {!r}".format(*spacing),
        f"CELL_DATA {np.prod(domain.shape)}\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(head).encode())
        for name, values in cell_fields(flow).items():
            kind = {1: "unsigned_char", 4: "float", 8: "double"}[values.itemsize]
            if name == "velocity":
                file.write(f"VECTORS {name} {kind}\n".encode())
                values = np.pad(values, [(0, 0)] * domain.ndim + [(0, 3 - domain.ndim)])
            else:
                file.write(f"SCALARS {name} {kind}\nLOOKUP_TABLE default\n".encode())
            values.swapaxes(0, domain.ndim - 1).astype(
                values.dtype.newbyteorder(">"), order="C"
            ).tofile(file)
            file.write(b"\n")


def _write_netcdf(flow: Solver, path: Path) -> None:
    """Fields at the cell centres, and a group `restart` with the faces and the set-up."""
    import h5netcdf

    setup, stepper, names = flow._setup, flow._stepper, AXES[: len(flow.axes)]
    arrays: dict[str, np.ndarray] = {}

    def kept(name: str, array: np.ndarray) -> str:
        """A constant, which was broadcast, is stored once."""
        arrays[name] = array[tuple(slice(None if step else 1) for step in array.strides)]
        return name

    sides = [
        [
            side
            if isinstance(side, str)
            else [
                "Wall" if isinstance(side, Wall) else "Inflow",
                kept(f"side_{axis}{end}", side.velocity),
                side.scalars,
            ]
            for end, side in enumerate(pair)
        ]
        for axis, pair in zip(names, setup.sides, strict=True)
    ]
    described = {
        "size": setup.domain.size,
        "options": {
            "viscosity": setup.viscosity,
            "scheme": setup.scheme,
            "cfl": setup.cfl,
            "confinement": setup.confinement,
            "tolerance": setup.tolerance,
        },
        "sides": sides,
        "scalars": {
            n: [kept(f"source_{n}", s.source), s.buoyancy, s.diffusivity]
            for n, s in setup.scalars.items()
        },
        "obstacles": [kept(f"obstacle_{k}", each) for k, each in enumerate(setup.obstacles)],
        "force": kept("force", flow.force),
    }
    with flow._call():
        for c, axis in enumerate(names):
            arrays[f"faces_{axis}"] = to_host(stepper.u.array[c][stepper.grid.own_faces(c)])
    with h5netcdf.File(path, "w") as file:
        file.attrs.update(
            texels_flow_format=FORMAT, time=flow.time, steps=flow.steps, viscosity=setup.viscosity
        )
        file.dimensions = {
            **dict(zip(names, setup.domain.shape, strict=True)),
            "component": len(names),
        }
        for axis, centres in zip(names, flow.axes, strict=True):
            file.create_variable(axis, (axis,), data=centres)
        for name, values in cell_fields(flow).items():
            file.create_variable(name, (*names, "component")[: values.ndim], data=values)
        restart = file.create_group("restart")
        restart.attrs["setup"] = json.dumps(described)
        for name, values in arrays.items():
            axes = [f"{name}_axis{k}" for k in range(values.ndim)]
            restart.create_variable(
                name, axes, data=values.astype("u1") if values.dtype == bool else values
            )


def load(path: PathLike, device: str | None) -> Solver:
    import h5netcdf

    Path(path).stat()
    try:
        with h5netcdf.File(path, "r") as file:
            if "texels_flow_format" not in file.attrs:
                raise FormatError(f"{path}: it is netCDF, but not a flow saved by texels")
            if (version := file.attrs["texels_flow_format"]) > FORMAT:
                raise FormatError(f"{path}: format {version} needs a newer texels")
            return _read_netcdf(file, device)
    except (KeyError, OSError) as error:
        raise FormatError(f"{path}: not a whole flow saved by texels ({error})") from None


def _read_netcdf(file: Any, device: str | None) -> Solver:
    restart, pressure = file["restart"], file["pressure"][...]
    described = json.loads(restart.attrs["setup"])

    def array(name: str) -> np.ndarray:
        return np.asarray(restart[name][...])

    def side(entry: Any) -> Any:
        if isinstance(entry, str):
            return entry
        return {"Wall": Wall, "Inflow": Inflow}[entry[0]](array(entry[1]), entry[2])

    flow = Solver(
        pressure.shape,
        described["size"],
        device=device,
        sides=[[side(entry) for entry in pair] for pair in described["sides"]],
        scalars={
            n: Scalar(file[n][...], array(source), *rest)
            for n, (source, *rest) in described["scalars"].items()
        },
        obstacles=[array(name) for name in described["obstacles"]],
        force=array(described["force"]),
        dtype=pressure.dtype,
        viscosity=described["options"]["viscosity"],
        scheme=described["options"]["scheme"],
        cfl=described["options"]["cfl"],
        confinement=described["options"]["confinement"],
        tolerance=described["options"]["tolerance"],
    )
    stepper, grid = flow._stepper, flow._stepper.grid
    with flow._call():
        for c in range(grid.ndim):
            stepper.u.array[c][grid.own_faces(c)] = move(array(f"faces_{AXES[c]}"), grid.device)
        stepper.pressure.inner[0] = move(pressure, grid.device)
        stepper.has_pressure = bool(pressure.any())
        stepper.sides.fill(stepper.u)
        stepper.projection.ghosts.fill(stepper.pressure)
        flow._reading = stepper.projection.measure(stepper.u)
    flow._time, flow._steps = float(file.attrs["time"]), int(file.attrs["steps"])
    return flow
