"""Offset QPSK, whose Q lags its I by half a symbol.

Its |y|² has no line, but y² has two, at twice the carrier plus and minus the symbol rate. The sum
of their phases gives the carrier, and their difference gives the clock. The points are then taken
every half symbol, and turned so that each bit lies on the real axis.
"""

from functools import partial

import numpy as np

from texels.modem.modulations._protocol import Synchronised
from texels.modem.modulations._psk import Qpsk
from texels.modem.modulations._shaping import shaped
from texels.modem.synchronisation._blocks import BLOCK, derotated, interpolated, without_modulation
from texels.modem.synchronisation._carrier import Line, find_line, phase_of_line
from texels.modem.synchronisation._search import Found
from texels.modem.synchronisation._segments import OVERSAMPLING, root_raised_cosine
from texels.modem.synchronisation._timing import MOST_CLOCK_ERROR, clock_line, delay_of, resampled
from texels.runtime import Native, array_module

MOST_OFFSET = 0.125  # of the lines, which is twice the error of the frequency search
LINES_FOUND = 9  # the weaker line's greatest strength in a segment; noise reaches about 8
AGREEMENT = 1e-3  # between two estimates of a frequency that are of the same line


def _noise(rolloff: float, side: int, offset: np.ndarray) -> np.ndarray:
    """Return the power density of y² near a line, as the raised cosine's convolution with itself."""
    f = np.linspace(-1, 1, 201)
    shape = np.sin(np.pi / 2 * np.clip((0.5 - abs(f)) / rolloff + 0.5, 0, 1)) ** 2
    aliases = offset + np.arange(-2, 3)[:, None]  # after the sum over each symbol's samples
    squared = np.interp(side + aliases, np.linspace(-2, 2, 401), np.convolve(shape, shape) / 100)
    density = (squared * (np.sinc(aliases) / np.sinc(aliases / OVERSAMPLING)) ** 2).sum(axis=0)
    return np.where(abs(offset) < MOST_OFFSET, 1.4 * OVERSAMPLING**2 * (density + 0.01), np.inf)


def _common_frequency(device: str, upper: Line, lower: Line) -> tuple[Native, Native]:
    """Return the frequency midway between the lines in each block, and each segment's clock error."""
    xp, errors = array_module(device), (upper.frequency - lower.frequency) / 2
    weights = xp.minimum(upper.strength, lower.strength) ** 2 * (abs(errors) < MOST_CLOCK_ERROR)
    best = errors[xp.arange(len(errors)), weights.argmax(axis=1), None]
    weights *= abs(errors - best) < AGREEMENT
    error = ((weights * errors).sum(axis=1) / (weights.sum(axis=1) + 1e-9))[:, None]
    stronger = (upper.strength > lower.strength).astype(np.float32)
    share = xp.where(abs(errors - error) < AGREEMENT / 2, np.float32(0.5), stronger)
    return share * (upper.frequency - error) + (1 - share) * (lower.frequency + error), error


class Oqpsk(Qpsk):
    points_per_symbol, symmetry = 2, 2
    windows = 256, 1024, 4096

    def recover(self, device: str, signal: Native, found: Found) -> Synchronised:
        xp = array_module(device)
        present = clock_line(device, signal)[1]
        squares = without_modulation(device, signal, 2).reshape(len(signal), -1, OVERSAMPLING)
        lines, series = [], []
        for side in 1, -1:
            weights = np.exp(-2j * np.pi * side * np.arange(OVERSAMPLING) / OVERSAMPLING)
            series.append(sum(squares[..., k] * np.complex64(w) for k, w in enumerate(weights)))
            noise = partial(_noise, self.rolloff, side)
            lines.append(find_line(device, series[-1], present, self.windows, noise))
        frequency, error = _common_frequency(device, *lines)
        upper = phase_of_line(device, series[0], frequency + error, present)
        lower = phase_of_line(device, series[1], frequency - error, present)
        delay = delay_of(device, (upper - lower) / 2)
        halves = xp.arange(2 * delay.shape[1] - 1)[None] / 2
        times = halves + interpolated(device, delay, halves) / BLOCK
        carrier = (upper + lower) / 4
        # From one point to the next, the axis that has the bit turns by a quarter.
        phase = interpolated(device, carrier, times) + halves * (BLOCK / 2)
        points = derotated(device, resampled(device, signal, delay, 2), phase)
        strength = xp.minimum(*(line.strength for line in lines)).max(axis=1) / LINES_FOUND
        return Synchronised(
            points,
            delay,
            found.frequency[:, None] + xp.diff(carrier, axis=1) / BLOCK,
            xp.stack([found.contrast, strength, strength], axis=1),
        )

    def symbols_of(self, device: str, points: Native, llr: Native, first: int) -> Native:
        levels = array_module(device).ascontiguousarray(points.real)
        for turned in 2, 3:
            levels[(turned - first) % 4 :: 4] *= -1
            llr[(turned - first) % 4 :: 4] *= -1
        return levels.view(np.complex64)

    def waveform(self, device: str, bits: Native, per_symbol: float) -> Native:
        points, pulse = self.points_for(bits), (root_raised_cosine, self.rolloff)
        in_phase = shaped(device, points.real, per_symbol, *pulse)
        return in_phase + shaped(device, 1j * points.imag, per_symbol, *pulse, delay=0.5)
