"""Reading the columns of a table of particles, from CSV or Parquet."""

import re
from pathlib import Path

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
    Units,
    find_columns,
    read_table,
    read_text,
)
from texels.orbits._constants import SPECIES, SPELLINGS, mass_and_charge

COLUMNS: dict[str, tuple[list[str], Units | None]] = {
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


def read_particle_columns(path: PathLike) -> dict[str, np.ndarray]:
    """Give the known columns that are there, in SI and eV. Species become mass and charge."""
    with Path(path).open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    headers, columns = _read_parquet(path) if is_parquet else _read_delimited(path)
    found = {}
    for name, (position, scale) in find_columns(path, headers, COLUMNS).items():
        try:
            if name == "species" and is_parquet:
                kinds, which = np.unique(columns[position].astype(str), return_inverse=True)
                properties = np.array([mass_and_charge(str(kind)) for kind in kinds])
                found["mass"], found["charge"] = properties.reshape(-1, 2)[which].T
            elif name == "species":
                found["mass"], found["charge"] = _decode_species(columns[position])
            else:
                found[name] = columns[position].astype(float) * scale
        except (TypeError, ValueError) as error:
            raise FormatError(f"{path}, column {headers[position]!r}: {error}") from None
    return found


def _read_parquet(path: PathLike) -> tuple[list[str], list[np.ndarray]]:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.read_table(path)
    except pyarrow.ArrowException as error:
        raise FormatError(f"{path}: {error}") from None
    return table.column_names, [column.to_numpy() for column in table.columns]


def _read_delimited(path: PathLike) -> tuple[list[str], list[np.ndarray]]:
    values, headers, lines = read_table(path, edit=_encode_species, keep=_is_known)
    if headers is None:
        raise FormatError(f"{path}: the columns need a header, such as R,Z,energy,pitch")
    above = read_text(path).split("\n")[: lines[0] - 1]
    for line in above:  # a row of units would otherwise be passed over
        if all("".join(header.split()) in "".join(line.split()) for header in headers):
            continue
        cells = re.findall(r"[\w/-]+", line)
        unit = _OTHER_UNIT.search(line)
        if unit and all(len(cell) <= len("km/s") for cell in cells):
            raise FormatError(f"{path}: put {unit[0]} in its column's header, as in energy [keV]")
    return list(headers), list(values.T)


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
    """Give the masses and the charges of the species that `_encode_species` numbered."""
    if not np.isin(-1 - codes, range(len(_SPECIES_NAMES))).all():
        raise ValueError(f"species must be among {', '.join(_SPECIES_NAMES)}")
    properties = np.array([mass_and_charge(name) for name in _SPECIES_NAMES])
    return np.asarray(properties[-1 - codes.astype(int)].T)
