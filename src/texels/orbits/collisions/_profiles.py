"""`Profiles`: the numbers of a plasma, and the kinds of ion that it may hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.io import DALTON, ELEMENTARY_CHARGE
from texels.orbits._constants import SPECIES, SPELLINGS
from texels.orbits.files._arrays import finite_array
from texels.runtime import first_true, one_of

# Fully stripped impurities: the symbol, the mass in daltons, and the charge.
ELEMENTS = {
    "helium": ("he", 4.0015, 2),
    "lithium": ("li", 6.94, 3),
    "beryllium": ("be", 9.012, 4),
    "boron": ("b", 10.81, 5),
    "carbon": ("c", 12.011, 6),
    "nitrogen": ("n", 14.007, 7),
    "oxygen": ("o", 15.999, 8),
    "neon": ("ne", 20.18, 10),
    "argon": ("ar", 39.95, 18),
}
# Outside these, a density or a temperature was surely given in another unit.
MIN_PEAK_DENSITY, MAX_DENSITY, MAX_TEMPERATURE = 1e8, 1e28, 1e7
MAX_RHO = 3


class Species(NamedTuple):
    """A kind of particle, with its mass in daltons and its charge in elementary charges."""

    mass: float
    charge: float

    @classmethod
    def named(cls, name: Any) -> "Species":
        """Look up a species or an element by its name, or check a pair of mass and charge."""
        if not isinstance(name, str):
            pair = finite_array("an ion's mass and charge", name)
            if pair.shape != (2,) or not (0.5 < pair[0] < 1e3 and 0 < pair[1] < 1.1 * pair[0]):
                raise ValueError(f"an ion is a name, or (mass in u, charge in e); not {name!r}")
            return cls(*map(float, pair))
        word = name.strip().lower()
        symbols = {symbol: element for element, (symbol, *_) in ELEMENTS.items()}
        word = one_of("an ion", (SPELLINGS | symbols).get(word, word), [*SPECIES, *ELEMENTS])
        if word in ELEMENTS:
            return cls(*ELEMENTS[word][1:])
        return cls(SPECIES[word][0] / DALTON, SPECIES[word][1])

    def resembles(self, other: "Species") -> bool:
        """Say whether two are one isotope. Files round masses, and some include the electrons."""
        return self.charge == other.charge and abs(self.mass / other.mass - 1) < 0.02

    def __str__(self) -> str:
        names = (name for name in (*SPECIES, *ELEMENTS) if self.resembles(Species.named(name)))
        return next(names, f"({self.mass:.4g} u, {self.charge:g} e)")


ELECTRON = Species.named("electron")


@dataclass(frozen=True, eq=False)
class Profiles:
    """Densities in 1/m³ and temperatures in eV, of shape (species, rho). Electrons come first."""

    rho: np.ndarray
    species: tuple[Species, ...]
    density: np.ndarray
    temperature: np.ndarray

    def __post_init__(self) -> None:
        rho, shape = self.rho, (len(self.species), self.rho.size)
        if rho.ndim != 1 or not rho.size or not (np.diff(rho) > 0).all():
            raise ValueError("rho must be a row of numbers that rise")
        if not 0 <= rho[0] <= rho[-1] <= MAX_RHO:
            raise ValueError(f"rho runs from 0 to about 1, not from {rho[0]:g} to {rho[-1]:g}")
        if len(self.species) < 2 or not self.density.shape == self.temperature.shape == shape:
            raise ValueError("a plasma needs electrons and ions, with a value for each rho")
        for name, values, most in (
            ("density", self.density, MAX_DENSITY),
            ("temperature", self.temperature, MAX_TEMPERATURE),
        ):
            if (at := first_true(~((values >= 0) & (values < most)))) is not None:
                raise ValueError(
                    f"the {self.species[at[0]]} {name} must be from 0 to {most:g}, "
                    f"but is {values[at]:g} at rho = {rho[at[1]]:g}"
                )
        if 0 < self.density[0].max() < MIN_PEAK_DENSITY:
            raise ValueError(f"density is in 1/m³, such as 1e20; not {self.density[0].max():g}")
        if (at := first_true(self.temperature.max(axis=1) < 1e-3)) is not None:
            raise ValueError(
                f"temperatures are in eV, and the {self.species[at[0]]}'s must be over 0.001 somewhere"
            )

    @property
    def edge(self) -> float:
        """The rho beyond which there is no plasma."""
        return max(float(self.rho[-1]), 1.0)

    @property
    def is_uniform(self) -> bool:
        """Whether nothing depends on rho."""
        return not np.ptp([self.density, self.temperature], axis=2).any()

    def at(self, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the densities and the temperatures linearly."""
        density, temperature = (
            np.array([np.interp(rho, self.rho, row) for row in rows])
            for rows in (self.density, self.temperature)
        )
        return density, temperature

    def thermal_speed(self, temperature: np.ndarray) -> np.ndarray:
        """Give √(2 T / m) for temperatures of shape (species, points)."""
        mass = np.array(self.species)[:, :1] * DALTON
        return np.asarray(np.sqrt(2 * ELEMENTARY_CHARGE * temperature / mass))


def profiles_from_shares(
    rho: Any, density: Any, electron_temperature: Any, ion_temperature: Any, ions: Any
) -> Profiles:
    """Check the arguments of `Plasma`. Each profile is a number, or has a value for each rho."""
    rho = np.atleast_1d(finite_array("rho", rho))
    if not isinstance(ions, Mapping) or not ions:
        raise TypeError("ions must give each ion's share of the density, as in {'deuteron': 1}")

    def profile(name: str, given: Any) -> np.ndarray:
        values = finite_array(name, given)
        if values.shape not in ((), (1,), rho.shape):
            raise ValueError(f"{name} has shape {values.shape}, but rho has {rho.shape}")
        return np.broadcast_to(values, rho.shape)

    species = tuple(map(Species.named, ions))
    if any(each.mass < 0.5 for each in species):
        raise ValueError("ions cannot be electrons or positrons")
    electrons = profile("density", density)
    shares = [profile(f"the share of {name}", share) for name, share in ions.items()]
    temperatures = [profile("electron_temperature", electron_temperature)]
    temperatures += [profile("ion_temperature", ion_temperature)] * len(species)
    densities = np.array([electrons, *(electrons * share for share in shares)])
    return Profiles(rho, (ELECTRON, *species), densities, np.array(temperatures))
