"""The rate of D-T fusion in a Maxwellian plasma."""

import numpy as np

from texels.orbits.collisions._profiles import Profiles, Species

ALPHA_ENERGY = 3.52e6
# Bosch and Hale's fit for T(d,n)⁴He: Gamow's constant in √keV, the reduced mass in keV, C1 to C7.
GAMOW, REDUCED_MASS = 34.3827, 1124656.0
C1, C2, C3, C4, C5, C6, C7 = (
    1.17302e-9,
    1.51361e-2,
    7.51886e-2,
    4.60643e-3,
    1.35e-2,
    -1.0675e-4,
    1.366e-5,
)
MAX_FITTED_TEMPERATURE = 1e5


def reactivity(temperature: np.ndarray) -> np.ndarray:
    """Give <σv> in m³/s at temperatures in eV. The fit holds from 0.2 to 100 keV."""
    T = np.maximum(temperature, 1) / 1e3
    theta = T / (1 - T * (C2 + T * (C4 + T * C6)) / (1 + T * (C3 + T * (C5 + T * C7))))
    xi = (GAMOW**2 / (4 * theta)) ** (1 / 3)
    return np.asarray(1e-6 * C1 * theta * np.sqrt(xi / (REDUCED_MASS * T**3)) * np.exp(-3 * xi))


def fusion_rate(profiles: Profiles, rho: np.ndarray) -> np.ndarray:
    """Give the reactions in a cubic metre and a second."""
    density, temperature = profiles.at(rho)
    D, T = (
        [k for k, each in enumerate(profiles.species) if each.resembles(Species.named(name))]
        for name in ("deuteron", "triton")
    )
    if not (D and T):
        raise ValueError("a source of alphas needs a plasma with both deuterons and tritons")
    # Two Maxwellians have the relative velocities of one, at this temperature.
    effective = (3 * temperature[D[0]] + 2 * temperature[T[0]]) / 5
    if effective.max() > MAX_FITTED_TEMPERATURE:
        raise ValueError("the D-T reactivity is known only up to 100 keV")
    return np.asarray(density[D].sum(axis=0) * density[T].sum(axis=0) * reactivity(effective))
