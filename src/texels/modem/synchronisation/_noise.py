"""The amplitude and the signal-to-noise ratio of synchronised points, without their bits.

On each axis a point is ±a plus Gaussian noise. So |x| has a folded normal distribution, whose
relative variance, 1 - (E|x|)² / E x², gives a² / σ² however many decisions would be wrong.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Static, cast, join_channels, repeat
from texels.modem.synchronisation._blocks import BLOCK, SILENCE, channel_sum, load_block
from texels.modem.synchronisation._smoothing import smoothed
from texels.runtime import Native, array_module, compiled, flat, move

STRETCH = 128  # the points that have one estimate
BIAS = 1.5  # of a relative variance's logarithm, times the number of values
LEAST_SNR_DB, MOST_SNR_DB = -10, 50


class Levels(NamedTuple):
    """The amplitude a, and a² / σ², on one axis, for each stretch of points."""

    amplitude: Native
    snr: Native


@cache
def _folded_normal() -> tuple[np.ndarray, np.ndarray]:
    """Return the logarithms of rising relative variances of |x|, and of their a² / σ²."""
    snr = 10 ** (np.arange(MOST_SNR_DB, LEAST_SNR_DB - 0.1, -0.25) / 10)
    erf = np.array([math.erf(math.sqrt(ratio / 2)) for ratio in snr])
    mean = math.sqrt(2 / math.pi) * np.exp(-snr / 2) + np.sqrt(snr) * erf
    return np.log(1 - mean**2 / (snr + 1)), np.log(snr)


@compiled(grain=512)
def _moments(span: Span, points: Array, axes: int, out: Array) -> None:
    for group in span.groups():

        def add(k, sums, first=group.first):  # type: ignore[no-untyped-def]
            parts = load_block(points, first * (STRETCH // BLOCK) + k)[:axes]
            return sums[0] + sum(map(abs, parts)), sums[1] + sum(x * x for x in parts)

        sums = repeat(STRETCH // BLOCK, add, (cast(0, np.float32).spread(1, BLOCK),) * 2)
        group.store(out, join_channels([channel_sum(total) / (STRETCH * axes) for total in sums]))


def measure_levels(device: str, points: Native, axes: int) -> Levels:
    """Measure rows of points whose bits are on the real axis, or with `axes` = 2 on both."""
    xp = array_module(device)
    moments = xp.empty((len(points), points.shape[1] // STRETCH, 2), np.float32)
    _moments.run(device, moments.size // 2, flat(points), Static(axes), flat(moments))
    mean, power = moments[..., 0], moments[..., 1] + np.float32(1e-30)
    present = (power > SILENCE * power.mean(axis=1, keepdims=True) + 1e-29).astype(np.float32)
    # Logarithms keep a stretch that is cut by the end of a burst from spoiling its neighbours.
    variance = xp.log(xp.maximum(1 - mean * mean / power, 1e-6)) + np.float32(
        BIAS / (STRETCH * axes)
    )
    variance = smoothed(device, variance, present, 1, 64)
    variances, ratios = (move(table, device) for table in _folded_normal())
    snr = xp.exp(xp.interp(variance, variances, ratios))
    snr = xp.where(present > 0, snr, 10 ** (LEAST_SNR_DB / 10)).astype(np.float32)
    power = xp.exp(smoothed(device, xp.log(power), present, 0.25, 8))
    return Levels(xp.sqrt(power * snr / (1 + snr)) + np.float32(1e-15), snr)
