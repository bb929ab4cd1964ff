"""What collisions leave behind: heating, the fast particles' distribution, and where energy went."""

from typing import NamedTuple

import numpy as np

from texels.io import ELEMENTARY_CHARGE
from texels.orbits._state import OrbitRun


class Heating(NamedTuple):
    """For each shell: its middle, its volume in m³, and the joules on each m³ given to the plasma.

    If the weights are particles a second, `electrons` and `ions` are in W/m³.
    """

    rho: np.ndarray
    volume: np.ndarray
    electrons: np.ndarray
    ions: np.ndarray


class Distribution(NamedTuple):
    """The middles of the bins, and the weighted time spent in each, for each m³, eV and unit pitch.

    If the weights are particles a second, `density` is the steady distribution in 1/(m³ eV).
    """

    rho: np.ndarray
    energy: np.ndarray
    pitch: np.ndarray
    density: np.ndarray


class EnergyBalance(NamedTuple):
    """The particles' energy at the start, and the six parts into which it has gone, in J or W."""

    initial: float
    electrons: float
    ions: float
    electric: float
    thermalised: float
    lost: float
    confined: float


def _middles(low: float, high: float, bins: int) -> np.ndarray:
    return low + (high - low) * (np.arange(bins) + 0.5) / bins


def heating(run: OrbitRun) -> Heating:
    """Divide the tallied heat by the volume of each shell, which is NaN without flux surfaces."""
    if run.tallies is None:
        raise ValueError("this run had no collisions: pass plasma= to trace")
    shells, field = len(run.tallies.heating), run.background.equilibrium
    edges = np.linspace(0, 1, shells + 1)
    volume = np.diff(field._volume(edges) if field._has_flux else np.nan * edges)
    electrons, ions = ELEMENTARY_CHARGE * run.tallies.heating.T / volume
    return Heating(_middles(0, 1, shells), volume, electrons, ions)


def distribution(run: OrbitRun, shells: Heating) -> Distribution:
    """Divide the tallied time by the size of each bin."""
    assert run.tallies is not None and run.settings.collisions is not None
    top, (_, levels, cones) = run.settings.collisions.max_energy, run.tallies.residence.shape
    size = shells.volume[:, None, None] * (top / levels) * (2 / cones)
    energy, pitch = _middles(0, top, levels), _middles(-1, 1, cones)
    return Distribution(shells.rho, energy, pitch, run.tallies.residence / size)
