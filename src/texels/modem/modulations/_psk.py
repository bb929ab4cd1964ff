"""BPSK and QPSK: timing first, and then the carrier from the second or fourth power."""

import math
from typing import ClassVar

import numpy as np

from texels.modem.modulations._protocol import Modulation, Synchronised
from texels.modem.modulations._shaping import shaped
from texels.modem.synchronisation._blocks import BLOCK, derotated, without_modulation
from texels.modem.synchronisation._carrier import LINE_FOUND, find_line, phase_of_line
from texels.modem.synchronisation._search import Found, Spectra, find_signal
from texels.modem.synchronisation._segments import Segments, filtered, root_raised_cosine, span_of
from texels.modem.synchronisation._timing import find_timing, resampled
from texels.runtime import Native, array_module


class Psk(Modulation):
    windows: ClassVar[tuple[int, ...]]  # of the carrier's spectrograms, in symbols

    def matched(self, segments: Segments, spectra: Spectra) -> tuple[Found, Native]:
        """Return where the signal is in each segment, and the matched filter's output there."""
        found = find_signal(segments, spectra, 1, self.rolloff, self.carrier, self.is_real)
        mixed = segments.mixed(spectra.offset, found.frequency, found.gain)
        pulse = root_raised_cosine, self.rolloff, span_of(self.rolloff)
        return found, filtered(segments, mixed, *pulse)

    def synchronise(self, segments: Segments, spectra: Spectra) -> Synchronised:
        device, xp = segments.device, array_module(segments.device)
        found, signal = self.matched(segments, spectra)
        timing = find_timing(device, signal)
        points = resampled(device, signal, timing.delay)
        series = without_modulation(device, points, self.symmetry)
        line = find_line(device, series, timing.present, self.windows)
        phase = phase_of_line(device, series, line.frequency, timing.present) / self.symmetry
        evidence = found.contrast, timing.evidence, line.strength.max(axis=1) / LINE_FOUND
        return Synchronised(
            derotated(device, points, phase),
            timing.delay,
            found.frequency[:, None] + xp.diff(phase, axis=1) / BLOCK,
            xp.stack(evidence, axis=1),
        )

    def points_for(self, bits: Native) -> Native:
        levels = (1 - 2 * bits.astype(np.float32)) * np.float32(self.zero)
        return levels.view(np.complex64) if self.bits_per_symbol == 2 else levels

    def waveform(self, device: str, bits: Native, per_symbol: float) -> Native:
        return shaped(device, self.points_for(bits), per_symbol, root_raised_cosine, self.rolloff)


class Bpsk(Psk):
    bits_per_symbol, symmetry, zero = 1, 2, 1.0
    fewest_symbols, windows = 2048, (64, 256, 1024)


class Qpsk(Psk):
    bits_per_symbol, symmetry, zero = 2, 4, -math.sqrt(0.5)
    fewest_symbols, windows = 8192, (128, 512, 1024, 4096)
