"""Physical constants, and the species of particle that can be named."""

from texels.io import ELEMENTARY_CHARGE
from texels.runtime import one_of

# CODATA 2022
LIGHT_SPEED = 299792458.0
MU_0 = 1.25663706127e-6
EPSILON_0 = 8.8541878188e-12
REDUCED_PLANCK = 1.054571817e-34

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


def mass_and_charge(species: str) -> tuple[float, float]:
    """Give the mass in kg and the charge in coulombs of a species, by any of its names."""
    name = SPELLINGS.get(str(species).strip().lower(), species)
    mass, charges = SPECIES[one_of("species", name, SPECIES)]
    return mass, charges * ELEMENTARY_CHARGE
