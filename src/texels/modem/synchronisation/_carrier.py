"""Following a spectral line whose frequency drifts, such as the M-th power of a PSK signal.

The frequency is the best path through a spectrogram, by dynamic programming. Short windows follow
a fast drift, and longer ones are used wherever the line is too weak for them. What is left of the
phase is then smoothed.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Team, Value, cast, clip, count, maximum, repeat, when, where
from texels.modem.synchronisation._blocks import (
    BLOCK,
    derotated,
    interpolated,
    spectrogram,
    unwrapped,
)
from texels.modem.synchronisation._smoothing import blurred, fitted_line, smoothed
from texels.runtime import Native, array_module, compiled, move

MOST_STEP = 3  # bins from one window to the next
STEP_COST = 0.0, 0.7, 2.0, 3.5  # in units of the noise's mean power in a bin
# A line's power in those units, above which no other window is tried: for the first, and the rest.
STRONG, ENOUGH = 14, 8
LINE_FOUND = 6  # the best path through noise has a mean of about 3.5
FIT_WINDOWS, STRENGTH_WINDOWS = 8, 4  # to each side
SHORTEST, MEMORY = 1, 96  # in blocks


Noise = Callable[[np.ndarray], np.ndarray]
"""The noise's power density at frequencies from -1/2 to 1/2. It is infinite where no line can be."""


def white(frequency: np.ndarray) -> np.ndarray:
    """Return the density that `without_modulation` gives for symbols of noise."""
    return np.full(frequency.shape, 1.4)


class Line(NamedTuple):
    """In each block, the line's frequency in cycles a symbol, and its power over the noise's."""

    frequency: Native
    strength: Native


@compiled(team=True, threads=128, grain=1)
def _best_path(
    team: Team, spectrum: Array, scales: Array, score: Array, path: Array, peaks: Array
) -> None:
    """Find the bins whose powers have the greatest sum, and store the three powers around each.

    `score` has `MOST_STEP` zeros at each end of each window's bins, and a first window of zeros.
    """
    row, (_, windows, bins, _), width = team.index, spectrum.shape, score.shape[2]
    totals = score.shifted(row * (windows + 1) * width + MOST_STEP)
    values = spectrum.shifted(2 * row * windows * bins)
    steps = sorted(range(-MOST_STEP, MOST_STEP + 1), key=abs)

    def power(pairs: Value, scale: Value) -> Value:
        real, imag = pairs.split()
        return (real * real + imag * imag) * scale

    for window in count(0, windows):
        for span in team.spans(window * bins, bins):
            for group in span.groups(16):
                at = window * width + group.column
                before = [totals.load_lanes(at + k, group.lanes) - STEP_COST[abs(k)] for k in steps]
                gained = power(group.load(values, 2), scales.load_lanes(group.column, group.lanes))
                totals.store(at + width, reduce(maximum, before) + gained)
        team.wait()

    def better(best: tuple[Value, Value], total: Value, place: Value) -> tuple[Value, Value]:
        return maximum(total, best[0]), where(total > best[0], place, best[1])

    def back(k: Value, place: Value) -> Value:
        window, place = windows - 1 - k, clip(place, 1, bins - 2)
        path[row, window] = place
        for j in range(3):
            pairs = values.load(2 * (window * bins + place + j - 1), 2, 2)
            peaks[j, row, window] = power(pairs, scales[place])
        best = totals.load(window * width + place), place
        for step in steps[1:]:
            total = totals.load(window * width + place + step) - STEP_COST[abs(step)]
            best = better(best, total, place + step)
        return best[1]

    with when(team.rank == 0):
        last, start = totals.shifted(windows * width), (cast(0, np.float32), bins // 2)
        repeat(windows, back, repeat(bins, lambda k, best: better(best, last.load(k), k), start)[1])


def _frequency(device: str, series: Native, chosen: Native, size: int, noise: Noise) -> Line:
    """Find the line in the chosen rows, with one size of window."""
    xp, rows, length, hop = array_module(device), len(chosen), series.shape[1], size // 2
    n = np.arange(size)  # Alternating signs put zero frequency in the middle bin.
    taper = np.sin(np.pi * (n + 0.5) / size) * (1 - 2 * (n % 2))
    spectrum = spectrogram(device, series, chosen * length, length, range(-hop, length, hop), taper)
    windows, blocks = spectrum.shape[1], length // BLOCK
    score = xp.zeros((rows, windows + 1, size + 2 * MOST_STEP), np.float32)
    path, peaks = xp.empty((rows, windows), np.float32), xp.empty((3, rows, windows), np.float32)
    scales = move(1 / (noise(n / size - 0.5) * hop), device, np.float32)
    _best_path.run(device, rows, spectrum, scales, score, path, peaks)
    below, peak, above = xp.log(peaks + np.float32(0.5))
    shift = xp.clip((above - below) / xp.maximum(4 * peak - 2 * (above + below), 0.1), -1, 1)
    weights = xp.minimum(peaks[1], 100) ** 2 + np.float32(0.01)
    frequency = fitted_line(device, path + shift - hop, weights, FIT_WINDOWS) / size
    strength = blurred(device, peaks[1], STRENGTH_WINDOWS)
    places = (xp.arange(blocks, dtype=np.float32)[None] + 0.5) * (BLOCK / hop)
    return Line(interpolated(device, frequency, places), interpolated(device, strength, places))


def find_line(
    device: str, series: Native, present: Native, sizes: Sequence[int], noise: Noise = white
) -> Line:
    """Find the strongest line in each row, with spectrogram windows of these sizes, tried in turn.

    `present` is near 1 for each block that has any signal or noise, and otherwise near 0.
    """
    xp, (rows, length) = array_module(device), series.shape
    sizes = [size for size in sizes if size <= max(length, sizes[0])]
    frequency, strength = _frequency(device, series, xp.arange(rows), sizes[0], noise)
    for size in sizes[1:]:
        weak = xp.flatnonzero(
            ((strength < (STRONG if size == sizes[1] else ENOUGH)) & (present > 0.5))[
                :, 16:-16
            ].any(axis=1)
        )
        if not len(weak):
            break
        longer = _frequency(device, series, weak, size, noise)
        is_better = strength[weak] < xp.minimum(longer[1], STRONG)
        for track, found in zip((frequency, strength), longer, strict=True):
            track[weak] = xp.where(is_better, found, track[weak])
    return Line(frequency, strength)


def phase_of_line(device: str, series: Native, frequency: Native, present: Native) -> Native:
    """Return the phase, at the knots, of a line that is near this frequency in each block."""
    xp = array_module(device)
    phase = xp.zeros((len(series), frequency.shape[1] + 1))
    phase[:, 1:] = xp.cumsum(frequency, axis=1, dtype=float) * BLOCK
    sums = derotated(device, series, phase, summed=True)
    return phase + unwrapped(device, smoothed(device, sums, present, SHORTEST, MEMORY))
