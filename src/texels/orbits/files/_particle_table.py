"""Reading the columns of a table of particles, from CSV or Parquet."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texels.io import (
    ANGLE,
    CHARGE,
    DIMENSIONLESS,
    ENERGY,
    LENGTH,
    MASS,
    SPEED,
    FormatError,
    PathLike,
    find_columns,
    read_bytes,
    read_table,
)
from texels.orbits._constants import SPECIES, SPELLINGS, mass_and_charge
from texels.orbits.files._columns import Columns, Warn, unused_columns_message
from texels.orbits.files._formats import refuse_known_format

COLUMNS: Columns = {
    **{name: ([name.lower()], LENGTH) for name in ("x", "y", "Z", "R")},
    **{name: ([name.lower()], SPEED) for name in ("vx", "vy", "vZ", "vR", "vphi")},
    "phi": (["phi", "φ"], ANGLE),
    "gyrophase": (["gyrophase"], ANGLE),
    "energy": (["energy", "e", "ekin"], ENERGY),
    "pitch": (["pitch"], DIMENSIONLESS),
    "mass": (["mass", "m"], MASS),
    "charge": (["charge", "q"], CHARGE),
    "weight": (["weight", "w"], None),
    "species": (["species"], None),
}
_SPECIES_NAMES = list(SPECIES)
_OTHER_UNIT = re.compile(r"\b(keV|MeV|cm|mm|km|deg|amu)\b")
_WORD = re.compile(r"(?<![\w.+-])[A-Za-z][\w+-]*")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")


class ColumnSet(NamedTuple):
    """One way to give a particle's position and velocity."""

    required: tuple[str, ...]
    optional: tuple[str, ...]


CARTESIAN = ColumnSet(("x", "y", "Z", "vx", "vy", "vZ"), ())
CYLINDRICAL = ColumnSet(("R", "Z", "vR", "vphi", "vZ"), ("phi",))
ENERGY_AND_PITCH = ColumnSet(("R", "Z", "energy", "pitch"), ("phi", "gyrophase"))


class ParticleTable(NamedTuple):
    """The first set of columns that a table has in full, and the columns that go with it.

    They are in SI and eV. They include the weight, the mass and the charge where those are given.
    """

    column_set: ColumnSet
    columns: dict[str, np.ndarray]


def read_particle_table(path: PathLike, warn: Warn) -> ParticleTable:
    """Read a table, and warn of each column in it that is not used."""
    contents = read_bytes(path)
    read = _read_parquet if contents.startswith(b"PAR1") else _read_delimited
    headers, values, unused = read(path, contents)
    found = find_columns(path, headers, COLUMNS)
    column_sets = CARTESIAN, CYLINDRICAL, ENERGY_AND_PITCH
    column_set = next((each for each in column_sets if found.keys() >= set(each.required)), None)
    if column_set is None:
        raise FormatError(
            f"{path} needs columns x y z vx vy vz, or R Z vR vphi vZ, or R Z energy pitch; "
            f"of those it has {' '.join(found) or 'none'}"
        )
    wanted = [*column_set.required, *column_set.optional, "weight", "mass", "charge"]
    if not {"mass", "charge"} <= found.keys():
        wanted.insert(0, "species")  # a column of mass or of charge then overrides the species'
    used = {name: found[name] for name in wanted if name in found}

    columns = {}
    for name, (position, size) in used.items():
        try:
            if name == "species":
                columns["mass"], columns["charge"] = _masses_and_charges(values[position])
            else:
                with np.errstate(over="ignore"):
                    columns[name] = values[position].astype(float) * size
        except (TypeError, ValueError) as error:
            raise FormatError(f"{path}, column {headers[position]!r}: {error}") from None
    positions = {position for position, _ in used.values()}
    if unused := unused + [header for k, header in enumerate(headers) if k not in positions]:
        warn(unused_columns_message(unused))
    return ParticleTable(column_set, columns)


class _RawTable(NamedTuple):
    """Columns as they are in a file, with species as text, and the names of those left unread."""

    headers: list[str]
    values: list[np.ndarray]
    skipped: list[str]


def _read_parquet(path: PathLike, contents: bytes) -> _RawTable:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(
            pyarrow.BufferReader(contents), page_checksum_verification=True
        ).read()
        table.validate(full=True)
        names = table.column_names
        known = [k for k, name in enumerate(names) if _is_known(name)]
        values = [table.column(k).to_numpy() for k in known]
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise FormatError(f"{path}: not a whole Parquet file ({error})") from None
    skipped = [name for name in names if not (_is_known(name) or _PANDAS_INDEX.fullmatch(name))]
    return _RawTable([names[k] for k in known], values, skipped)


def _read_delimited(path: PathLike, contents: bytes) -> _RawTable:
    refuse_known_format(path, contents, "a table of particles")
    skipped: list[str] = []
    values, headers, lines = read_table(
        path, edit=_encode_species, keep=_is_known, on_skip=skipped.extend, contents=contents
    )
    if headers is None:
        raise FormatError(f"{path}: the columns need a header, such as R,Z,energy,pitch")
    above = contents.splitlines()[: lines[0] - 1]
    _check_no_unit_is_missed(path, [line.decode() for line in above], headers)
    columns = list(values.T)
    if species := find_columns(path, headers, COLUMNS).get("species"):
        position, _ = species
        columns[position] = _decode_species(columns[position])
    return _RawTable(list(headers), columns, skipped)


def _check_no_unit_is_missed(path: PathLike, lines: list[str], headers: Sequence[str]) -> None:
    """Refuse a line of units above the numbers that could not be matched to the columns."""
    joined = "".join(headers)
    for line in lines:
        if all(len(cell) <= len("km/s") for cell in re.findall(r"[\w/-]+", line)):
            names_columns = sum(map(_is_known, re.findall(r"\w+", line))) >= 4
            missed = [unit for unit in _OTHER_UNIT.findall(line) if unit not in joined]
            if missed and not names_columns:
                raise FormatError(
                    f"{path}: put {missed[0]} in its column's header, as in energy [keV]"
                )


def _is_known(header: str) -> bool:
    try:
        return bool(find_columns("", [header], COLUMNS))
    except FormatError:
        return True  # its unit is wrong, which is reported once the header is found


def _encode_species(text: str) -> str:
    """Replace each species below the header by a number: -1 for the first, and so on."""

    def code(word: re.Match[str]) -> str:
        name = SPELLINGS.get(word[0].lower())
        return word[0] if name is None else str(-1 - _SPECIES_NAMES.index(name))

    header = re.match(r"(?is).*\bspecies\b[^\n]*\n(?=.*\d)", text)
    return header[0] + _WORD.sub(code, text[header.end() :]) if header else text


def _decode_species(codes: np.ndarray) -> np.ndarray:
    """Give back the names that `_encode_species` numbered. Any other number stays a number."""
    distinct, which = np.unique(codes, return_inverse=True)
    names = {-1 - k: name for k, name in enumerate(_SPECIES_NAMES)}
    return np.asarray(np.array([names.get(code, f"{code:g}") for code in distinct], object)[which])


def _masses_and_charges(species: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(species.astype(str), return_inverse=True)
    properties = np.array([mass_and_charge(str(name)) for name in distinct])
    return np.asarray(properties.reshape(-1, 2)[which].T)
