"""The groups of a saved result that hold its fields and its plasma.

They are `equilibrium` or `field`, and, if the run has them, `perturbation`, `electric` and `plasma`.
"""

from typing import Any

import numpy as np

from texels.io import NetcdfGroup, NetcdfVariable
from texels.orbits._background import Background
from texels.orbits._equilibrium import Equilibrium
from texels.orbits.collisions._plasma import Plasma
from texels.orbits.collisions._profiles import ELECTRON, Profiles, Species
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.field3d._grid import FluxProfiles, GridData
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._electric import LABELS
from texels.orbits.fields._flux import MIN_NODES
from texels.orbits.fields._polygons import valid_polygon
from texels.orbits.files._arrays import even_axis, finite_array
from texels.orbits.files._netcdf_checks import check_equilibrium, check_shapes, require


def group_variables(arrays: dict[str, Any]) -> dict[str, NetcdfVariable]:
    """Give each array that is not `None` dimensions of its own."""
    return {
        name: NetcdfVariable(tuple(f"{name}_{k}" for k in range(array.ndim)), array)
        for name, array in arrays.items()
        if array is not None
    }


def group_arrays(group: NetcdfGroup) -> dict[str, np.ndarray]:
    """Give the values of a group's variables."""
    return {name: variable.values for name, variable in group.variables.items()}


def group_attributes(group: NetcdfGroup) -> dict[str, Any]:
    """Give attributes as Python's values. netCDF may hold a number as an array of one."""
    return {name: np.asarray(value).item() for name, value in group.attributes.items()}


def background_groups(background: Background) -> dict[str, NetcdfGroup]:
    """Make the groups, by name. The wall is in the root group."""
    if isinstance(background.equilibrium, Field3D):
        groups = {"field": _field_group(background.equilibrium)}
    else:
        groups = {"equilibrium": _equilibrium_group(background.data)}
    if background.perturbation is not None:
        groups["perturbation"] = _field_group(background.perturbation)
    if background.potential is not None:
        groups["electric"] = NetcdfGroup({}, group_variables({"potential": background.potential}))
    if background.plasma is not None:
        groups["plasma"] = _plasma_group(background.plasma)
    return groups


def read_background(file: NetcdfGroup) -> Background:
    """Load what `background_groups` made, with the wall."""
    groups, arrays, wall, potential = file.groups, group_arrays(file), None, None
    if "wall_R" in arrays or "wall_Z" in arrays:
        wall = np.column_stack([arrays["wall_R"], arrays["wall_Z"]])
        require(valid_polygon(wall) is not None, "wall_R or wall_Z")
    if "electric" in groups:
        potential = finite_array("potential", group_arrays(groups["electric"])["potential"])
        require(potential.shape == LABELS.shape, "potential")
    return Background(
        _read_field(groups["field"])
        if "field" in groups
        else _read_equilibrium(group_attributes(file), groups["equilibrium"]),
        wall,
        _read_field(groups["perturbation"]) if "perturbation" in groups else None,
        potential,
        _read_plasma(groups["plasma"]) if "plasma" in groups else None,
    )


def _equilibrium_group(data: EquilibriumData) -> NetcdfGroup:
    attributes = {
        "psi_axis": data.psi_axis,
        "psi_boundary": data.psi_boundary,
        "current": data.current,
        "psi_scale": data.psi_scale,
        "ends_at_boundary": data.ends_at_boundary,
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
    numbers = {name: float(value) for name, value in attributes.items()}
    return NetcdfGroup(numbers, group_variables(arrays))


def _read_equilibrium(root: dict[str, Any], group: NetcdfGroup) -> Equilibrium:
    attributes, arrays = group_attributes(group), group_arrays(group)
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
        ends_at_boundary=bool(attributes.get("ends_at_boundary")),
    )
    return Equilibrium(data, root["interpolation"], root["precision"])


def _field_group(field: Field3D) -> NetcdfGroup:
    grid, notes = field._grid, "\n".join(field._notes)
    arrays = {"R": grid.R, "Z": grid.Z, "nodes": grid.values}
    if grid.flux is not None:
        arrays |= {"psi": grid.flux.psi, "volume": grid.flux.volume}
    attributes = {"periods": grid.periods, "phi_start": grid.phi_start}
    return NetcdfGroup(
        {"source": field._source, "notes": notes, **attributes}, group_variables(arrays)
    )


def _read_field(group: NetcdfGroup) -> Field3D:
    attributes, arrays, flux = group_attributes(group), group_arrays(group), None
    R, Z = (even_axis(name, arrays[name], MIN_NODES) for name in "RZ")
    check_shapes(arrays, {"nodes": ((len(R), None, len(Z), 4), "float32")})
    require(finite_array("nodes", arrays["nodes"]).size > 0, "nodes")
    require(isinstance(attributes["periods"], int) and attributes["periods"] > 0, "periods")
    if "psi" in arrays:
        flux = FluxProfiles(*(finite_array(name, arrays[name]) for name in ("psi", "volume")))
        require(all(row.ndim == 1 and len(row) >= MIN_NODES for row in flux), "psi or volume")
    start = finite_array("phi_start", attributes["phi_start"]).item()
    grid = GridData(R, Z, arrays["nodes"], attributes["periods"], start, flux)
    return Field3D._made(
        str(attributes["source"]), str(attributes["notes"]).splitlines(), _grid=grid
    )


def _plasma_group(plasma: Plasma) -> NetcdfGroup:
    profiles = plasma._profiles
    arrays = {
        "rho": profiles.rho,
        "ions": np.array([(ion.mass, ion.charge) for ion in profiles.species[1:]], float),
        "density": profiles.density,
        "temperature": profiles.temperature,
    }
    return NetcdfGroup({"source": plasma._source}, group_variables(arrays))


def _read_plasma(group: NetcdfGroup) -> Plasma:
    arrays = {name: finite_array(name, values) for name, values in group_arrays(group).items()}
    species = ELECTRON, *map(Species.named, arrays["ions"])
    profiles = Profiles(arrays["rho"], species, arrays["density"], arrays["temperature"])
    return Plasma._made(profiles, str(group_attributes(group)["source"]))
