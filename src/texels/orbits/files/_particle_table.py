"""Columns of particles, from CSV or Parquet."""

import re
from pathlib import Path

import numpy as np

from texels.io import FormatError, PathLike, read_table, read_text
from texels.orbits import _units as units

COLUMNS: dict[str, tuple[list[str], units.Units | None]] = {
    **{name: ([name.lower()], units.LENGTH) for name in ("x", "y", "Z", "R")},
    **{name: ([name.lower()], units.SPEED) for name in ("vx", "vy", "vZ", "vR", "vphi")},
    "phi": (["phi", "φ"], units.ANGLE),
    "gyrophase": (["gyrophase"], units.ANGLE),
    "energy": (["energy", "e", "ekin"], units.ENERGY),
    "pitch": (["pitch"], units.PURE),
    "mass": (["mass", "m"], units.MASS),
    "charge": (["charge", "q"], units.CHARGE),
    "weight": (["weight", "w"], None),
    "species": (["species"], None),
}
_NAMES = list(units.SPECIES)
_OTHER_UNIT = re.compile(r"\b(keV|MeV|cm|mm|km|deg|amu)\b")
_WORD = re.compile(r"(?<![\w.+-])[A-Za-z][\w+-]*")


def read_columns(path: PathLike) -> dict[str, np.ndarray]:
    """The columns that are there, in SI and eV. Species become mass and charge."""
    with Path(path).open("rb") as file:
        parquet = file.read(4) == b"PAR1"
    heads, columns = _parquet(path) if parquet else _text(path)
    found = {}
    for name, (place, unit) in units.find_columns(path, heads, COLUMNS).items():
        try:
            if name == "species" and parquet:
                kinds, which = np.unique(columns[place].astype(str), return_inverse=True)
                properties = np.array([units.mass_and_charge(str(kind)) for kind in kinds])
                found["mass"], found["charge"] = properties.reshape(-1, 2)[which].T
            elif name == "species":
                found["mass"], found["charge"] = _decoded(columns[place])
            else:
                found[name] = columns[place].astype(float) * unit
        except (TypeError, ValueError) as error:
            raise FormatError(f"{path}, column {heads[place]!r}: {error}") from None
    return found


def _parquet(path: PathLike) -> tuple[list[str], list[np.ndarray]]:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.read_table(path)
    except pyarrow.ArrowException as error:
        raise FormatError(f"{path}: {error}") from None
    return table.column_names, [column.to_numpy() for column in table.columns]


def _text(path: PathLike) -> tuple[list[str], list[np.ndarray]]:
    values, heads, lines = read_table(path, edit=_encoded, keep=_is_known)
    if heads is None:
        raise FormatError(f"{path}: the columns need a header, such as R,Z,energy,pitch")
    above = read_text(path).split("\n")[: lines[0] - 1]
    for line in above:  # a row of units would otherwise be passed over
        if all("".join(head.split()) in "".join(line.split()) for head in heads):
            continue
        cells = re.findall(r"[\w/-]+", line)
        unit = _OTHER_UNIT.search(line)
        if unit and all(len(cell) <= len("km/s") for cell in cells):
            raise FormatError(f"{path}: put {unit[0]} in its column's head, as in energy [keV]")
    return list(heads), list(values.T)


def _is_known(head: str) -> bool:
    try:
        return bool(units.find_columns("", [head], COLUMNS))
    except FormatError:
        return True  # its unit is wrong, which is reported once the header is found


def _encoded(text: str) -> str:
    """The table with each species below the header as a number: -1 for the first, and so on."""

    def code(word: re.Match[str]) -> str:
        name = units.SPELLINGS.get(word[0].lower())
        return word[0] if name is None else str(-1 - _NAMES.index(name))

    header = re.match(r"(?is).*\bspecies\b[^\n]*\n(?=.*\d)", text)
    return header[0] + _WORD.sub(code, text[header.end() :]) if header else text


def _decoded(codes: np.ndarray) -> np.ndarray:
    if not np.isin(-1 - codes, range(len(_NAMES))).all():
        raise ValueError(f"species must be among {', '.join(_NAMES)}")
    properties = np.array([units.mass_and_charge(name) for name in _NAMES])
    return np.asarray(properties[-1 - codes.astype(int)].T)
