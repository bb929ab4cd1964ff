"""Estimating the noise in synchronised symbols of any constellation, without their labels.

The distance to the nearest point reads low once decisions go wrong. So that distance is measured on
simulated symbols at many levels of noise, and the curve is read backwards.
"""

import numpy as np

from texels.modem.constellations._constellation import Constellation

STRETCH = 4096  # the symbols that have one estimate
LEVELS_DB = np.arange(-60, 10.1, 1.0)  # of N0 / Es


class NoiseEstimator:
    """`is_normalised` says that the symbols, with their noise, were scaled to the table's energy."""

    def __init__(self, constellation: Constellation, is_normalised: bool, device: str) -> None:
        self.constellation, self.is_normalised, self.device = constellation, is_normalised, device
        count, rng = (
            max(min(1 << 16, (1 << 22) // len(constellation)), 4096),
            np.random.default_rng(0),
        )
        sent = np.resize(constellation.points, count).astype(np.complex64)
        noise = rng.standard_normal(2 * count, np.float32).view(np.complex64)
        noise *= (constellation.energy / np.mean(abs(noise) ** 2)) ** 0.5
        distances = []
        for ratio in (10 ** (LEVELS_DB / 10)).tolist():
            symbols = (sent + noise * ratio**0.5) / (1 + ratio * is_normalised) ** 0.5
            distances.append(self._squared_distances(symbols).mean())
        self._curve = np.log(np.maximum.accumulate(distances) + 1e-300)

    def _squared_distances(self, symbols: np.ndarray) -> np.ndarray:
        nearest = self.constellation.map(self.constellation.decide(symbols, device=self.device))
        return np.asarray(abs(symbols - nearest) ** 2, float)

    def estimate(self, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the symbols at the scale of the table, and N0 at each."""
        starts = np.arange(max(len(symbols) // STRETCH, 1)) * STRETCH
        lengths = np.diff(starts, append=len(symbols))
        means = np.add.reduceat(self._squared_distances(symbols), starts) / lengths
        levels = np.interp(np.log(means + 1e-300), self._curve, LEVELS_DB)
        ratios = np.repeat(10 ** (levels / 10), lengths).astype(np.float32)
        scaled = symbols * np.sqrt(1 + ratios) if self.is_normalised else symbols
        return scaled, ratios * np.float32(self.constellation.energy)
