"""BPSK and QPSK: timing first, and then the carrier from the second or fourth power."""

import math
from typing import ClassVar

import numpy as np

from texels.modem.modulations._acquisition import acquired
from texels.modem.modulations._protocol import Modulation, Synchronised
from texels.modem.modulations._shaping import shaped
from texels.modem.synchronisation._blocks import BLOCK, derotated, without_modulation
from texels.modem.synchronisation._carrier import LINE_FOUND, find_line, phase_of_line
from texels.modem.synchronisation._noise import measure_levels
from texels.modem.synchronisation._search import Band, Found, Spectra, find_signal, without_tones
from texels.modem.synchronisation._segments import Segments, filtered, root_raised_cosine, span_of
from texels.modem.synchronisation._timing import find_timing, resampled
from texels.runtime import Native, array_module


class Psk(Modulation):
    windows: ClassVar[tuple[int, ...]]  # of the carrier's spectrograms, in symbols

    def synchronise(self, segments: Segments, spectra: Spectra) -> Synchronised:
        return acquired(self._in_best_band, segments, spectra)

    def _in_best_band(self, segments: Segments, spectra: Spectra) -> Synchronised:
        device, xp = segments.device, array_module(segments.device)
        found = find_signal(segments, spectra, Band(1, self.rolloff), self.carrier, self.is_real)
        mixed = segments.mixed(spectra.offset, found.frequency, found.gain)
        signal = filtered(segments, mixed, root_raised_cosine, self.rolloff, span_of(self.rolloff))
        del mixed
        result = self.recover(device, signal, found)
        if len(rows := xp.flatnonzero(found.has_tone)):
            # A tone may be an interferer, or the signal's own idle pattern, so both are tried.
            clean = without_tones(device, signal[rows])
            other = self.recover(device, clean, Found(*(column[rows] for column in found)))
            before, after = (
                xp.sort(measure_levels(device, points, self.axes).snr, axis=1)
                for points in (result.points[rows], other.points)
            )
            low = before.shape[1] // 5
            is_better = after[:, low] > xp.minimum(before[:, low], 1)
            for column, replacement in zip(result, other, strict=True):
                column[rows[is_better]] = replacement[is_better]
        return result

    def recover(self, device: str, signal: Native, found: Found) -> Synchronised:
        """Recover the timing and the carrier of the matched filter's output."""
        xp = array_module(device)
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
    fewest_symbols = 8192
    windows: ClassVar[tuple[int, ...]] = 128, 1024, 4096, 512
