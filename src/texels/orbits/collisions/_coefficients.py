"""The Fokker-Planck coefficients of a test particle in a Maxwellian plasma.

For each species b, with v_b = √(2 T / m_b), x = v / v_b, Chandrasekhar's function G(x), and
Γ = n q² q_b² ln Λ / (4π ε0² m²):

    <Δv∥> = -2 Γ (1 + m / m_b) G / v_b²,    <Δv∥²> = 2 Γ G / v,    <Δv⊥²> = 2 Γ (erf x - G) / v.

Here ∥ is along the velocity. ln Λ = ln(λ_D / max(b₉₀, ħ / (2 m_r u))), with u² = v² + v_b².
Masses are in daltons and charges in elementary charges, so that float32 holds every term.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from texels.compiler import Value, cast, clip, exp, log, maximum, repeat, rsqrt, where
from texels.io import DALTON, ELEMENTARY_CHARGE
from texels.orbits._constants import EPSILON_0, REDUCED_PLANCK
from texels.orbits.collisions._profiles import Profiles
from texels.runtime import Native, move

GAMMA = ELEMENTARY_CHARGE**4 / (4 * math.pi * EPSILON_0**2 * DALTON**2)
CLASSICAL_DISTANCE = ELEMENTARY_CHARGE**2 / (4 * math.pi * EPSILON_0 * DALTON)
QUANTUM_DISTANCE = REDUCED_PLANCK / (2 * DALTON)
NODES = 2049
# In eV and 1/m³. They keep the coefficients finite where a profile falls to zero.
MIN_TEMPERATURE, MIN_DENSITY = 0.1, 1.0
# Abramowitz and Stegun's 7.1.26, which gives erfc to 1.5e-7.
ERFC_SCALE = 0.3275911
ERFC_SERIES = 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429
TYPICAL_COULOMB_LOGARITHM = 18


class Coefficients(NamedTuple):
    """The mean changes of velocity in unit time, from one species or from several."""

    drag: Any  # -<Δv∥> / v
    parallel: Any  # <Δv∥²>
    perpendicular: Any  # <Δv⊥²>

    def power(self, speed: Value) -> Value:
        """Give the mean change of v² in unit time."""
        rate: Value = self.parallel + self.perpendicular - 2 * self.drag * speed * speed
        return rate


_Sums = tuple[Coefficients, Coefficients]


class LocalPlasma(NamedTuple):
    """What a particle meets at one place."""

    total: Coefficients
    electrons: Coefficients
    ion_temperature: Value


@dataclass(frozen=True)
class PlasmaTable:
    """The profiles at even steps of rho, in float32, as an argument for kernels."""

    species: Native  # rows of mass and charge
    profiles: Native  # (node, species, density and v_b²)
    common: Native  # (node, Debye length and ion temperature)
    inverse_spacing: Any
    edge: Any

    @classmethod
    def build(cls, profiles: Profiles, device: str) -> Self:
        """Tabulate a plasma on a device."""
        density, temperature = profiles.at(np.linspace(0, profiles.edge, NODES))
        temperature, species = np.maximum(temperature, MIN_TEMPERATURE), np.array(profiles.species)
        screening = (species[:, 1:] ** 2 * np.maximum(density, MIN_DENSITY) / temperature).sum(0)
        debye_length = np.sqrt(EPSILON_0 / (ELEMENTARY_CHARGE * screening))
        arrays = (
            species,
            np.dstack([density.T, profiles.thermal_speed(temperature).T ** 2]),
            np.column_stack([debye_length, temperature[1]]),
        )
        kinds, each, common = (move(array, device, np.float32) for array in arrays)
        spacing = profiles.edge / (NODES - 1)
        return cls(kinds, each, common, np.float32(1 / spacing), np.float32(profiles.edge))

    def at(self, rho: Value, mass: Value, charge: Value, speed: Value) -> LocalPlasma:
        """Inside a kernel, sum the coefficients of one particle over the species."""
        position = clip(rho * self.inverse_spacing, 0, NODES - 1.001)
        node = position.astype(np.int32)
        fraction = position - node.astype(np.float32)

        def read(table: Native, *index: Any) -> Value:
            low = table[node, *index]
            value: Value = low + (table[node + 1, *index] - low) * fraction
            return value

        debye_length, zero = read(self.common, 0), cast(0, np.float32)

        def add_species(k: Value, sums: _Sums) -> _Sums:
            other = self.species[k, 0], self.species[k, 1]
            state = read(self.profiles, k, 0), read(self.profiles, k, 1)
            new = _of_species(mass, charge, speed, *other, *state, debye_length)
            total, electrons = sums
            return (
                Coefficients(*(a + b for a, b in zip(total, new, strict=True))),
                Coefficients(*(where(k == 0, b, a) for a, b in zip(electrons, new, strict=True))),
            )

        nothing = Coefficients(zero, zero, zero)
        total, electrons = repeat(self.species.shape[0], add_species, (nothing, nothing))
        return LocalPlasma(total, electrons, read(self.common, 1))


def _of_species(
    mass: Value,
    charge: Value,
    speed: Value,
    other_mass: Value,
    other_charge: Value,
    density: Value,
    thermal_squared: Value,
    debye_length: Value,
) -> Coefficients:
    inverse_thermal, inverse_u = rsqrt(thermal_squared), rsqrt(speed * speed + thermal_squared)
    mass_factor, coupling = 1 + mass / other_mass, abs(charge * other_charge) / mass
    classical = CLASSICAL_DISTANCE * coupling * mass_factor * inverse_u * inverse_u
    quantum = QUANTUM_DISTANCE * mass_factor / mass * inverse_u
    logarithm = maximum(log(debye_length / maximum(classical, quantum)), 1)
    strength = GAMMA * coupling * coupling * (density * inverse_thermal)
    erf_over_x, G_over_x = _error_functions(speed * inverse_thermal)
    parallel = 2 * strength * logarithm * G_over_x
    # ln Λ grows with speed. Without this drift, which follows from that, a Maxwellian would cool.
    drift = strength * G_over_x * inverse_u * inverse_u
    return Coefficients(
        parallel * mass_factor / thermal_squared - where(classical > quantum, 2 * drift, drift),
        parallel,
        2 * strength * logarithm * (erf_over_x - G_over_x),
    )


def _error_functions(x: Value) -> tuple[Value, Value]:
    """Give erf(x) / x and G(x) / x, where G = (erf x - x erf' x) / 2x². Both are finite at 0."""
    square, t = x * x, 1 / (1 + ERFC_SCALE * x)
    gaussian = exp(-square)
    slope, tail, series = 2 / math.sqrt(math.pi) * gaussian, 0 * x, 0 * x
    for coefficient in reversed(ERFC_SERIES):
        tail = (tail + coefficient) * t
    for odd in range(13, 1, -2):
        series = (1 + 2 * square * series) * (1 / odd)
    G_over_x = where(x < 0.6, slope * series, (1 - tail * gaussian - x * slope) / (2 * square * x))
    return 2 * square * G_over_x + slope, G_over_x


def rough_drag(
    profiles: Profiles, rho: np.ndarray, mass: np.ndarray, charge: np.ndarray, speed: np.ndarray
) -> np.ndarray:
    """On the host, estimate the rate of slowing down in 1/s to within a factor of about 1.5."""
    density, temperature = profiles.at(rho)
    thermal = profiles.thermal_speed(np.maximum(temperature, MIN_TEMPERATURE))
    other_mass, other_charge = np.array(profiles.species).T[..., None]
    gamma = GAMMA * TYPICAL_COULOMB_LOGARITHM * density * (charge * other_charge / mass) ** 2
    rates = gamma * (1 + mass / other_mass) / (0.75 * math.sqrt(math.pi) * thermal**3 + speed**3)
    return np.asarray(rates.sum(axis=0))
