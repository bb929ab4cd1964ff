"""Demapping a whole recording to bytes or soft bits, in bounded memory."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from texels.io import FormatError
from texels.modem.constellations._constellation import Constellation
from texels.modem.recordings._noise_variance import NoiseEstimator
from texels.modem.recordings._recording import Recording
from texels.modem.recordings._samples import BLOCK_SAMPLES
from texels.modem.recordings._writing import write_array

MAX_PLOTTED = 20_000


class Demapper:
    """Demaps a recording of synchronised symbols, one sample each.

    After any of its methods, `evm` is the error vector magnitude from the nearest points, and
    `plotted` holds evenly spaced symbols for a plot. `normalise` scales the recording to the
    constellation's mean energy.
    """

    def __init__(
        self, recording: Recording, constellation: Constellation, normalise: bool, device: str
    ) -> None:
        self.recording, self.constellation, self.device = recording, constellation, device
        if recording._samples.is_real and _needs_quadrature(constellation):
            warnings.warn(
                f"{recording.path} has real samples, but {constellation.name} needs both I and Q",
                stacklevel=2,
            )
        self.gain = self._normalising_gain() if normalise else 1.0
        self.is_normalised = normalise
        self.esn0_db: float | None = None  # over the whole recording, if it was estimated
        self.evm, self.plotted = 0.0, np.empty(0, np.complex64)

    def measure(self) -> None:
        """Read the recording, and write nothing."""
        deque(self._symbols(), maxlen=0)

    def write_bytes(self, output: Path, bit_order: str, pad: bool) -> None:
        """Write the hard decisions. A last byte that is not full is kept only with `pad`."""
        size, spare_bits = divmod(len(self.recording) * self.constellation.bits_per_symbol, 8)
        blocks = (
            self.constellation.demodulate(symbols, bit_order, trim=not pad, device=self.device)
            for symbols in self._symbols()
        )
        write_array(output, blocks, "|u1", (size + bool(spare_bits and pad),))
        if spare_bits and not pad:
            message = f"{spare_bits} bits do not fill a last byte; --pad keeps them"
            warnings.warn(message, stacklevel=2)

    def write_llrs(
        self, output: Path, noise_variance: float | None, method: str, positive: int
    ) -> None:
        """Write the LLRs as float32, with the arguments of `Constellation.llr`.

        With no `noise_variance`, it is estimated as it changes through the recording.
        """
        constellation, device = self.constellation, self.device
        inputs: Iterator[tuple[np.ndarray, Any]] = (
            self._with_estimates()
            if noise_variance is None
            else ((symbols, noise_variance) for symbols in self._symbols())
        )
        blocks = (
            constellation.llr(symbols, variance, method, positive=positive, device=device)
            for symbols, variance in inputs
        )
        write_array(output, blocks, "<f4", (len(self.recording), constellation.bits_per_symbol))

    def _with_estimates(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        estimator, total = NoiseEstimator(self.constellation, self.is_normalised, self.device), 0.0
        for symbols, variances in map(estimator.estimate, self._symbols()):
            total += variances.sum(dtype=float)
            yield symbols, variances
        self.esn0_db = 10 * math.log10(self.constellation.energy * len(self.recording) / total)

    def _finite_blocks(self) -> Iterator[np.ndarray]:
        for number, block in enumerate(self.recording.blocks()):
            if not (finite := np.isfinite(block)).all():
                at = int(finite.argmin())
                where = f"{self.recording.path}, symbol {number * BLOCK_SAMPLES + at}"
                raise FormatError(f"{where}: {block[at]} is not finite")
            yield block

    def _normalising_gain(self) -> float:
        energy = sum(np.square(abs(block), dtype=float).sum() for block in self._finite_blocks())
        if not energy:
            raise ValueError(f"{self.recording.path}: every symbol is 0, so none can be normalised")
        return math.sqrt(self.constellation.energy * len(self.recording) / energy)

    def _symbols(self) -> Iterator[np.ndarray]:
        """Yield the scaled symbols a block at a time, and set `evm` and `plotted` at the end."""
        squared_error, length, plotted = 0.0, len(self.recording), []
        for block in self._finite_blocks():
            symbols = block * np.float32(self.gain)
            squared_error += self.constellation.evm(symbols, device=self.device) ** 2 * len(block)
            plotted.append(symbols[:: -(-length // MAX_PLOTTED)].copy())
            yield symbols
        self.evm, self.plotted = math.sqrt(squared_error / length), np.concatenate(plotted)


def _needs_quadrature(constellation: Constellation) -> bool:
    """Return whether some points have the same real part, to within rounding."""
    gaps = np.diff(np.sort(constellation.points.real))
    return bool(gaps.min() < 1e-6 * math.sqrt(constellation.energy))
