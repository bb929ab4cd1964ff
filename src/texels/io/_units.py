"""The units that people write beside numbers and in the heads of columns."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

from texels.io._errors import FormatError
from texels.io._outputs import PathLike

# CODATA 2022
ELEMENTARY_CHARGE = 1.602176634e-19
DALTON = 1.66053906892e-27

Units = Mapping[str, float]
"""The size of each unit of one quantity, in the first of them."""

LENGTH: Units = {"m": 1, "cm": 1e-2, "mm": 1e-3, "km": 1e3}
TIME: Units = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
DURATION: Units = {**TIME, "min": 60, "h": 3600, "d": 86400}
ENERGY: Units = {"eV": 1, "keV": 1e3, "MeV": 1e6, "GeV": 1e9, "J": 1 / ELEMENTARY_CHARGE}
SPEED: Units = {"m/s": 1, "km/s": 1e3, "cm/s": 1e-2}
ANGLE: Units = {"rad": 1, "deg": math.pi / 180}
MAGNETIC_FIELD: Units = {"T": 1, "tesla": 1, "mT": 1e-3, "G": 1e-4, "gauss": 1e-4, "kG": 0.1}
MASS: Units = {"kg": 1, "amu": DALTON, "u": DALTON}
CHARGE: Units = {"C": 1, "e": ELEMENTARY_CHARGE}
DIMENSIONLESS: Units = {"1": 1, "-": 1}
_QUANTITIES = LENGTH, TIME, ENERGY, SPEED, ANGLE, MAGNETIC_FIELD, MASS, CHARGE, DIMENSIONLESS


def is_known_unit(text: str) -> bool:
    return any(text in units for units in _QUANTITIES)


def unit_size(unit: str, units: Units) -> float | None:
    """Give the size of a unit, or 1 if none is named. Case is free, except in "meV"."""
    if not unit:
        return 1.0
    if unit == "meV":
        return None
    return next((size for name, size in units.items() if name.lower() == unit.lower()), None)


def parse_quantity(name: str, text: str, units: Units) -> float:
    """Read a number with or without its unit, such as "3.5MeV", in the first of the units."""
    found = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)\s*", text)
    size = unit_size(found[2], units) if found else None
    if not found or size is None:
        raise ValueError(f"{name} must be a number and one of {', '.join(units)}; not {text!r}")
    return float(found[1]) * size


def split_unit(
    head: str, has_suffix: Callable[[str, str], bool] = lambda _, unit: unit in LENGTH
) -> tuple[str, str]:
    """Split a column's head, such as "R [m]", "R (m)" or "R_m", into its name and its unit.

    The last word is a unit only if `has_suffix(name, word)` holds, since "R_wall" is one name.
    """
    name, bracket, unit = re.sub(r"[\])]", "", head).replace("(", "[").partition("[")
    if bracket and name.strip():
        return name.strip(), unit.strip()
    found = re.fullmatch(r"(.+)[_ ](.+)", head.strip())
    return (
        (found[1].strip(), found[2])
        if found and has_suffix(*found.groups())
        else (head.strip(), "")
    )


def find_columns(
    path: PathLike, heads: Sequence[str], known: Mapping[str, tuple[Sequence[str], Units | None]]
) -> dict[str, tuple[int, float]]:
    """Give the position and the size of the unit of each known column that is among the heads.

    `known` has each column's spellings, in lower case, and its units. `None` takes any unit as 1.
    """
    names = {spelling: name for name, (spellings, _) in known.items() for spelling in spellings}

    def name_of(word: str) -> str | None:
        return names.get(re.sub(r"[\s_]", "", word).lower())

    def size_of(word: str, unit: str) -> float | None:
        if (name := name_of(word)) is None:
            return None
        return 1.0 if (units := known[name][1]) is None else unit_size(unit, units)

    def has_suffix(word: str, unit: str) -> bool:
        return name_of(word + unit) is None and size_of(word, unit) is not None

    found: dict[str, tuple[int, float]] = {}
    for position, head in enumerate(heads):
        word, unit = split_unit(head, has_suffix)
        if (name := name_of(word)) is None:
            continue
        if (size := size_of(word, unit)) is None:
            choices = ", ".join(known[name][1] or ())
            raise FormatError(f"{path}: the unit of {head!r} must be one of {choices}")
        if name in found:
            raise FormatError(f"{path}: both {heads[found[name][0]]!r} and {head!r} give {name}")
        found[name] = position, size
    return found
