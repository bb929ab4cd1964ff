"""Reading profiles from a GACODE file, from OMAS JSON, or from a table."""

import re
from typing import NamedTuple

import numpy as np

from texels.io import (
    DIMENSIONLESS,
    ENERGY,
    FormatError,
    PathLike,
    Units,
    find_columns,
    read_bytes,
    read_table,
    read_text,
)
from texels.orbits._equilibrium import Equilibrium
from texels.orbits.collisions._profiles import ELECTRON, Species
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.files._arrays import finite_array
from texels.orbits.files._columns import Columns, Warn, unused_columns_message
from texels.orbits.files._formats import Format, identify, wrong_format
from texels.orbits.files._omas import Node, is_missing, reading_omas
from texels.runtime import first_true, real_number

DENSITY: Units = {
    f"{factor}{joint}{volume}": size * per_volume
    for volumes, per_volume in (
        (("m^-3", "m**-3", "m-3", "/m3", "/m^3", "/m³", "m⁻³"), 1),
        (("cm^-3", "cm-3", "/cm3", "/cm^3"), 1e6),
    )
    for volume in volumes
    for factor, size in {
        "": 1,
        "1": 1,
        "1e19": 1e19,
        "10^19": 1e19,
        "10¹⁹": 1e19,
        "1e20": 1e20,
        "10^20": 1e20,
        "10²⁰": 1e20,
    }.items()
    for joint in ("", " ")
}
ROTATION: Units = {"rad/s": 1, "1/s": 1, "krad/s": 1e3}
COLUMNS: Columns = {
    "rho": (["rho", "rhopol", "rhop", "ρ"], DIMENSIONLESS),
    "psi_n": (["psin", "psinorm"], DIMENSIONLESS),
    "rho_tor": (["rhotor", "rhot", "rhotornorm", "rhotoroidal"], DIMENSIONLESS),
    "s": (["s"], DIMENSIONLESS),
    "ne": (["ne", "density", "electrondensity"], None),
    "Te": (["te", "electrontemperature"], ENERGY),
    "Ti": (["ti", "iontemperature"], ENERGY),
    "omega": (["omega", "rotation", "w0"], ROTATION),
}
# The unit that each of these blocks always has, and a pattern for its spellings.
GACODE_UNITS = {
    **dict.fromkeys(("ne", "ni"), ("10^19/m^3", r".*19\W*m")),
    **dict.fromkeys(("te", "ti"), ("keV", "kev")),
}
# A table whose temperatures have no unit and are all under this may well be in keV.
SUSPICIOUS_TEMPERATURE = 100
SUSPICIOUS_DENSITY = 1e16  # likewise, in 1/cm³


class ProfileFile(NamedTuple):
    """What a file holds, in SI and eV, with electrons first.

    If it names no ions, `temperature` still has the ions' as its second row. `current` is the
    plasma current along the direction in which `rotation` is positive, if the file gives it.
    """

    path: PathLike
    poloidal_rho: np.ndarray | None
    toroidal_rho: np.ndarray | None
    species: tuple[Species, ...]
    density: list[np.ndarray]
    temperature: list[np.ndarray]
    rotation: np.ndarray | None = None
    current: float = 0.0
    rho_is_the_fields: bool = False  # whether `poloidal_rho` is only called "rho"

    def rho_in(self, field: Equilibrium | Field3D | None) -> np.ndarray:
        """Give the file's radii as the rho of a field."""
        if isinstance(field, Field3D) and not self.rho_is_the_fields:
            if self.toroidal_rho is None:
                raise FormatError(f"{self.path}: a stellarator needs toroidal rho, not poloidal")
            return self.toroidal_rho
        if isinstance(field, Equilibrium) and self.toroidal_rho is not None:
            if self.toroidal_rho.min() < 0:
                raise FormatError(f"{self.path}: rho cannot be negative")
            return field.rho_from_toroidal(self.toroidal_rho)
        if self.poloidal_rho is None:
            raise ValueError(f"{self.path} gives toroidal rho: pass the equilibrium, to convert it")
        return self.poloidal_rho

    def rotation_in(self, field: Equilibrium | Field3D | None) -> np.ndarray | None:
        """Give the rotation along our phi. One that is along the current stays along it."""
        if self.rotation is None or not isinstance(field, Equilibrium):
            return self.rotation
        return -self.rotation if self.current * field.current < 0 else self.rotation


def read_profiles(path: PathLike, time: float | None, warn: Warn) -> ProfileFile:
    """Read a file of any of the three kinds."""
    contents = read_bytes(path)
    kind = identify(contents)
    if kind is Format.OMAS:
        return _read_omas(path, contents, None if time is None else real_number("time", time), warn)
    if kind not in (None, Format.GACODE):
        raise wrong_format(path, kind, "a file of profiles")
    if time is not None:
        raise ValueError(f"time chooses a slice of an OMAS file, which {path} is not")
    if kind is None:
        return _read_table(path, contents, warn)
    text = read_text(path, contents)
    try:
        return _read_gacode(path, text, warn)
    except KeyError as error:
        raise FormatError(f"{path}: a GACODE file needs the block {error}") from None
    except (IndexError, ValueError) as error:
        raise FormatError(f"{path}, read as GACODE: {error}") from None


def _root_of_normalised(flux: np.ndarray) -> np.ndarray | None:
    if flux[-1] == flux[0]:
        return None
    return np.asarray(np.sqrt(abs((flux - flux[0]) / (flux[-1] - flux[0]))))


def _read_gacode(path: PathLike, text: str, warn: Warn) -> ProfileFile:
    """Each block is a line "# name | unit" and then rows, which in a profile are numbered."""
    blocks: dict[str, list[list[str]]] = {}
    rows: list[list[str]] = []
    for line in filter(str.strip, text.splitlines()):
        if line.lstrip().startswith("#"):
            name, _, unit = (part.strip("# \t") for part in line.partition("|"))
            rows = blocks[name.lower()] = []
            usual, spellings = GACODE_UNITS.get(name.lower(), ("", ""))
            if unit and not re.match(spellings, unit, re.IGNORECASE):
                raise ValueError(f"{name} is always in {usual}, but its head says {unit}")
        else:
            rows.append(line.split())

    def numbers(name: str) -> np.ndarray:
        if len(set(map(len, blocks[name]))) != 1:
            raise ValueError(f"the rows of {name} are missing, or differ in length")
        # Fortran leaves the E out of an exponent of three digits.
        cells = [[re.sub(r"(?<=\d)[dD]?(?=[+-]\d)", "e", x) for x in row] for row in blocks[name]]
        return finite_array(name, np.array(cells, float))

    def profiles(name: str, least: int = 1) -> np.ndarray:
        values = numbers(name)[:, 1:].T
        if len(values) < least or values.shape[1] != len(blocks["rho"]):
            raise ValueError(f"{name} needs {least} values for each rho")
        return values

    species, density, temperature = [ELECTRON], [1e19 * profiles("ne")[0]], [profiles("te")[0]]
    if {"ni", "mass", "z"} <= blocks.keys():
        ions = [Species.named(x) for x in zip(numbers("mass").flat, numbers("z").flat, strict=True)]
        kinds = re.findall(r"\w+", " ".join(map(" ".join, blocks.get("type", []))).lower())
        if kinds and len(kinds) < len(ions):
            raise ValueError(f"type has {len(kinds)} words, but there are {len(ions)} ions")
        ni, ti = profiles("ni", len(ions)), profiles("ti", len(ions))
        for k, ion in enumerate(ions):
            if "fast" in "".join(kinds[k : k + 1]):
                warn(f"its fast ions ({ion}) are not Maxwellian, and are left out")
                continue
            for part, share in _isotopes(ion):
                species.append(part)
                density.append(1e19 * share * ni[k])
                temperature.append(ti[k])
    if len(species) == 1:
        temperature.append(profiles("ti")[0])
    # GACODE's toroidal angle runs clockwise from above, which is against our phi.
    return ProfileFile(
        path,
        _root_of_normalised(profiles("polflux")[0]) if "polflux" in blocks else None,
        profiles("rho")[0],
        tuple(species),
        density,
        [1e3 * row for row in temperature],
        rotation=-profiles("w0")[0] if "w0" in blocks else None,
        current=-numbers("current").item() if "current" in blocks else 0.0,
    )


def _isotopes(ion: Species) -> list[tuple[Species, float]]:
    """Split the ion of mass 2.5, which transport codes use for fuel, into deuterons and tritons."""
    if ion.resembles(Species(2.5, 1)):
        return [(Species.named("deuteron"), 0.5), (Species.named("triton"), 0.5)]
    return [(ion, 1.0)]


def _omas_species(ion: Node) -> Species:
    name = ion.get("label", None) or ion.get("name", None)
    if ion.has("element.0.a") or not isinstance(name, str):
        charge = ion.array("z_ion", "z_ion_1d", "element.0.z_n").mean()
        return Species.named((ion.array("element.0.a").item(), float(charge)))
    kind = Species.named(name)
    if not ion.has("z_ion") and not ion.has("z_ion_1d"):
        return kind
    return kind._replace(charge=float(ion.array("z_ion", "z_ion_1d").mean()))


def _thermal_density(ion: Node) -> np.ndarray:
    """In IMAS, `density` is the sum of the thermal and the fast ions'."""
    if ion.has("density_thermal"):
        return ion.array("density_thermal")
    if not ion.has("density"):
        return np.zeros(1)
    return np.asarray(np.maximum(ion.array("density") - _fast_density(ion), 0))


def _fast_density(ion: Node) -> np.ndarray:
    density = np.array(ion.get("density_fast", 0), float)
    return np.where(is_missing(density), 0, density)


def _read_omas(path: PathLike, contents: bytes, time: float | None, warn: Warn) -> ProfileFile:
    with reading_omas(path, contents) as root:
        now = root.time_slice("core_profiles", "profiles_1d", time, warn)
        poloidal = now.array("grid.rho_pol_norm") if now.has("grid.rho_pol_norm") else None
        if poloidal is None and now.has("grid.psi"):
            poloidal = _root_of_normalised(now.array("grid.psi"))
        toroidal = None
        if now.has("grid.rho_tor") and not now.has("grid.rho_tor_norm"):
            toroidal = now.array("grid.rho_tor") / now.array("grid.rho_tor")[-1]
        elif poloidal is None or now.has("grid.rho_tor_norm"):
            toroidal = now.array("grid.rho_tor_norm")
        species, density = [ELECTRON], [now.array("electrons.density_thermal", "electrons.density")]
        temperature = [now.array("electrons.temperature")]
        for ion in now.children("ion"):
            kind, thermal = _omas_species(ion), _thermal_density(ion)
            if not thermal.any():
                warn(f"its ions ({kind}) have no thermal density, and are left out")
                continue
            if _fast_density(ion).any():
                warn(f"its fast ions ({kind}) are not Maxwellian, and are left out")
            own = ion.has("temperature") or not now.has("t_i_average")
            for part, share in _isotopes(kind):
                species.append(part)
                density.append(share * thermal)
                temperature.append(ion.array("temperature") if own else now.array("t_i_average"))
        if len(species) == 1:
            temperature.append(now.array("t_i_average"))
        names = "rotation_frequency_tor_sonic", "rotation_frequency_phi_sonic"
        rotation = now.array(*names) if any(map(now.has, names)) else None
        rows = poloidal, toroidal, rotation, *density, *temperature
        if {row.shape for row in rows if row is not None} != {(density[0].size,)}:
            raise ValueError("its profiles differ in length")
        return ProfileFile(path, poloidal, toroidal, tuple(species), density, temperature, rotation)


def _read_table(path: PathLike, contents: bytes, warn: Warn) -> ProfileFile:
    values, headers, _ = read_table(path, contents=contents)
    if headers is None and values.shape[1] == 4:
        headers = "rho", "ne", "Te", "Ti"
    found = find_columns(path, headers or (), COLUMNS)
    radius = next((name for name in ("rho", "psi_n", "rho_tor", "s") if name in found), None)
    if headers is None or radius is None or not {"ne", "Te", "Ti"} <= found.keys():
        raise FormatError(
            f"{path}: profiles need the columns ne, Te, Ti, and one of rho, psi_n, rho_tor and s; "
            f"of those it has {' '.join(found) or 'none'}"
        )
    unit = "".join(re.findall(r"[\[(](.*)[\])]", headers[found["ne"][0]])).strip()
    if unit and unit not in DENSITY:
        raise FormatError(
            f"{path}: ne must be in m^-3, cm^-3, 1e19 m^-3 or 1e20 m^-3; not {unit!r}"
        )
    found["ne"] = found["ne"][0], DENSITY.get(unit, 1.0)
    used = {name: found[name] for name in (radius, "ne", "Te", "Ti", "omega") if name in found}
    if unused := [h for k, h in enumerate(headers) if k not in dict(used.values())]:
        warn(unused_columns_message(unused))
    for k, _ in used.values():
        if (at := first_true(~(abs(values[:, k]) < 1e30))) is not None:
            raise FormatError(f"{path}: {headers[k]} is not finite in row {at[0] + 1} of the data")
    values = values[np.argsort(values[:, found[radius][0]])]
    columns: dict[str, np.ndarray] = {name: values[:, k] * size for name, (k, size) in used.items()}
    unitless = [name for name in ("Te", "Ti") if "ev" not in headers[found[name][0]].lower()]
    if unitless and max(columns[name].max() for name in unitless) < SUSPICIOUS_TEMPERATURE:
        warn("its temperatures are read as eV; if they are not, write Te [keV] and Ti [keV]")
    if not unit and columns["ne"].max() < SUSPICIOUS_DENSITY:
        warn("its density is read in 1/m³; if it is not, write ne [cm^-3]")
    rho = columns[radius]
    if radius in ("psi_n", "s"):
        rho = np.sign(rho) * np.sqrt(abs(rho))
    is_toroidal = radius in ("rho_tor", "s")
    return ProfileFile(
        path,
        None if is_toroidal else rho,
        rho if is_toroidal else None,
        (ELECTRON,),
        [columns["ne"]],
        [columns["Te"], columns["Ti"]],
        columns.get("omega"),
        rho_is_the_fields=radius == "rho" and not re.search("(?i)p", headers[found["rho"][0]]),
    )
