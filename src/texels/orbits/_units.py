"""Species, and the units that people write beside numbers and in the heads of columns."""

import math
import re
from collections.abc import Mapping, Sequence

from texels.io import FormatError, PathLike
from texels.runtime import one_of

# CODATA 2022
ELEMENTARY_CHARGE = 1.602176634e-19
LIGHT_SPEED = 299792458.0
DALTON = 1.66053906892e-27
MU_0 = 1.25663706127e-6

# Mass in kg, and charge in elementary charges.
SPECIES = {
    "electron": (9.1093837139e-31, -1),
    "positron": (9.1093837139e-31, 1),
    "proton": (1.67262192595e-27, 1),
    "deuteron": (3.3435837768e-27, 1),
    "triton": (5.0073567512e-27, 1),
    "helion": (5.0064127862e-27, 2),
    "alpha": (6.644657345e-27, 2),
}
_OTHER_NAMES = {
    "electron": ("e", "e-"),
    "positron": ("e+",),
    "proton": ("p", "h", "hydrogen"),
    "deuteron": ("d", "deuterium"),
    "triton": ("t", "tritium"),
    "helion": ("he3", "he-3", "helium-3"),
    "alpha": ("he4", "he-4", "helium-4"),
}
SPELLINGS = {
    word: name for name, more in _OTHER_NAMES.items() for word in (name, f"{name}s", *more)
}

Units = Mapping[str, float]
LENGTH: Units = {"m": 1, "cm": 1e-2, "mm": 1e-3, "km": 1e3}
TIME: Units = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
ENERGY: Units = {"eV": 1, "keV": 1e3, "MeV": 1e6, "GeV": 1e9, "J": 1 / ELEMENTARY_CHARGE}
SPEED: Units = {"m/s": 1, "km/s": 1e3, "cm/s": 1e-2}
ANGLE: Units = {"rad": 1, "deg": math.pi / 180}
FIELD: Units = {"T": 1, "tesla": 1, "mT": 1e-3, "G": 1e-4, "gauss": 1e-4, "kG": 0.1}
MASS: Units = {"kg": 1, "amu": DALTON, "u": DALTON}
CHARGE: Units = {"C": 1, "e": ELEMENTARY_CHARGE}
PURE: Units = {"1": 1, "-": 1}


def mass_and_charge(species: str) -> tuple[float, float]:
    name = SPELLINGS.get(str(species).strip().lower(), species)
    mass, charges = SPECIES[one_of("species", name, SPECIES)]
    return mass, charges * ELEMENTARY_CHARGE


def _factor(unit: str, units: Units) -> float | None:
    """Case is free, but for an m or M that could be milli or mega."""
    if not unit:
        return 1.0
    if unit == "meV":
        return None
    return next((size for name, size in units.items() if name.lower() == unit.lower()), None)


def quantity(name: str, text: str, units: Units) -> float:
    """A number with or without its unit, such as "3.5MeV", in the first of the units."""
    found = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)\s*", text)
    factor = _factor(found[2], units) if found else None
    if not found or factor is None:
        raise ValueError(f"{name} must be a number and one of {', '.join(units)}; not {text!r}")
    return float(found[1]) * factor


def find_columns(
    path: PathLike, heads: Sequence[str], known: Mapping[str, tuple[Sequence[str], Units | None]]
) -> dict[str, tuple[int, float]]:
    """The place and unit's size of each known column that is there. `None` takes any unit as 1.

    `known` gives spellings in lower case. A unit stands in brackets, or after an underscore.
    """
    names = {spelling: name for name, (spellings, _) in known.items() for spelling in spellings}
    found: dict[str, tuple[int, float]] = {}
    for place, head in enumerate(heads):
        word, _, unit = re.sub(r"[\])]", "", head).replace("(", "[").partition("[")
        if not unit and _squeezed(word) not in names:
            word, _, unit = word.replace(" ", "_").rpartition("_")
        name = names.get(_squeezed(word))
        if name is None:
            continue
        units = known[name][1]
        factor = 1.0 if units is None else _factor(unit.strip(), units)
        if factor is None:
            if re.search(r"[\[(]", head) is None:
                continue  # "R_wall" is some other column
            raise FormatError(
                f"{path}: the unit of {head!r} must be one of {', '.join(units or ())}"
            )
        if name in found:
            raise FormatError(f"{path}: both {heads[found[name][0]]!r} and {head!r} give {name}")
        found[name] = place, factor
    return found


def _squeezed(word: str) -> str:
    return re.sub(r"[\s_]", "", word).lower()
