"""The coarse search for a signal in each segment's power spectrum."""

import math
from typing import NamedTuple

import numpy as np

from texels.modem.synchronisation._blocks import spectrogram
from texels.modem.synchronisation._segments import OVERSAMPLING, Segments
from texels.runtime import Native, array_module, fourier, move

BINS_PER_SYMBOL = 64
PARTS, PERIODOGRAMS = 4, 24  # A segment is searched in parts too, for short bursts.
TONE_BINS = 3  # to each side of a tone, which must not count as a signal
TONE = 4  # times the band's level, in every part of a segment: about 8% of its power
EXCISED = 12  # times the median power of a line, which noise exceeds once in 4,000
SIGNIFICANT = 2.2  # standard deviations of one bin
# Among clear signals the nearest to the expected carrier is taken, however strong its neighbour.
CLEAR, DISTANCE_PENALTY = 2.5, 1.5
# The contrasts that noise reaches somewhere in a wide band, often and rarely. Between them a signal
# earns back the penalty, so that a weak burst far away is not passed over for noise nearby.
NOISE_PEAKS = 0.8, 1.4
REJECTED_REACH = 1.0  # in symbol rates, to each side of a band that proved to hold no signal


class Spectra(NamedTuple):
    """The DC offset of each segment, and the power spectrum of each part of it without that."""

    offset: Native
    power: Native
    averaged: int  # periodograms in each part
    rejected: tuple[np.ndarray, ...] = ()  # each segment's frequencies that are not to be taken


class Band(NamedTuple):
    """The shape of a signal's spectrum, in symbol rates.

    It has a lobe of this width and roll-off at `tone` to each side of its centre, or else one lobe.
    """

    width: float
    rolloff: float
    tone: float = 0.0


class Found(NamedTuple):
    """For each segment: the centre in cycles a symbol, 1 / amplitude, a contrast, and whether
    a steady tone is in the band.

    The contrast is above 1 where the band stands out from its edges by more than noise would.
    """

    frequency: Native
    gain: Native
    contrast: Native
    has_tone: Native


def spectra_of(segments: Segments) -> Spectra:
    """Average periodograms that are spread evenly over each segment."""
    xp, size = (
        array_module(segments.device),
        1 << math.ceil(math.log2(BINS_PER_SYMBOL * segments.per_symbol) - 0.5),
    )
    count = min(PERIODOGRAMS, max(2 * segments.length // (size * PARTS), 1))
    stride = (segments.length - size) // (PARTS * count - 1)
    window = np.sin(np.pi * np.arange(size) / size) ** 2 * (2 / size)
    starts, places = (
        xp.arange(segments.count) * segments.hop,
        range(0, PARTS * count * stride, stride),
    )
    spectrum = spectrogram(
        segments.device, segments.samples, starts, segments.length, places, window
    )
    offset = spectrum[:, :, 0].mean(axis=1)
    for line, share in (0, 1), (1, -0.5), (-1, -0.5):  # the transform of the window
        spectrum[:, :, line] -= share * offset[:, None]
    squares = spectrum.view(np.float32).reshape(segments.count, PARTS, count, -1)
    squares *= squares
    squares = squares.sum(axis=2)
    return Spectra(
        offset, (squares[..., ::2] + squares[..., 1::2]) / np.float32(1.5 * count), count
    )


def find_signal(
    segments: Segments,
    spectra: Spectra,
    shape: Band,
    carrier: float,
    is_real: bool,
) -> Found:
    """Find a band of this shape, with dips beyond its roll-off on each side."""
    width, rolloff, tone = shape
    device, xp, power = segments.device, array_module(segments.device), spectra.power
    size, rows = power.shape[-1], xp.arange(segments.count)
    bins = size / segments.per_symbol
    power = xp.concatenate([power.mean(axis=1, keepdims=True), power], axis=1)
    floor = power.max(axis=(1, 2), keepdims=True) * np.float32(1e-7) + np.float32(1e-35)
    level = xp.log(power + floor)
    wrapped = xp.concatenate([level[..., -TONE_BINS:], level, level[..., :TONE_BINS]], axis=-1)
    for shift in range(2 * TONE_BINS + 1):
        level = xp.minimum(level, wrapped[..., shift : shift + size])
    if tone:  # The lesser of the two lobes is a single lobe at their centre.
        level = xp.minimum(
            *(xp.roll(level, side * round(tone * bins), axis=-1) for side in (-1, 1))
        )
    sums = xp.cumsum(xp.concatenate([level] * 3, axis=-1), axis=-1, dtype=float)

    def band(centre: float, half_width: float) -> Native:
        low, high = (size + round(centre * bins) + s * round(half_width * bins) for s in (-1, 1))
        return (sums[..., high : high + size] - sums[..., low - 1 : low - 1 + size]) / (
            high - low + 1
        )

    edges = width / 2 + 0.3 * rolloff + 0.03, width / 2 + 0.5 * rolloff + 0.1
    dips = [xp.minimum(*(band(side * edge, 0.04) for edge in edges)) for side in (-1, 1)]
    averaged = spectra.averaged * np.array([PARTS] + [1] * PARTS)[:, None]
    contrast = (band(0, 0.35 * width) - xp.maximum(*dips)) * move(
        averaged**0.5 / SIGNIFICANT, device
    )

    frequencies = np.fft.fftfreq(size, 1 / segments.per_symbol)
    distance = np.minimum(abs(frequencies - carrier), abs(frequencies + carrier) + 0.5) / width
    penalty = DISTANCE_PENALTY * distance / (distance + 1)
    if is_real:
        penalty[
            (frequencies < 0.3 * width + tone) | (frequencies > segments.per_symbol / 2 - 0.3)
        ] = np.inf
    for rejected in spectra.rejected:
        half = segments.per_symbol / 2
        distance = abs((frequencies - rejected[:, None] + half) % (2 * half) - half)
        penalty = penalty + 2 * (CLEAR + DISTANCE_PENALTY) * (distance < REJECTED_REACH)
    score, (low, high) = contrast.max(axis=1), NOISE_PEAKS
    score = xp.minimum(score, CLEAR) + DISTANCE_PENALTY * xp.clip(
        (score - low) / (high - low), 0, 1
    )
    best = (score - move(penalty, device)).argmax(axis=1)

    def around(centre: Native, reach: float) -> Native:
        return (centre[:, None] + xp.arange(-round(reach * bins), round(reach * bins) + 1)) % size

    near = around(best, 0.6 * width)
    candidates = contrast[rows[:, None, None], xp.arange(PARTS + 1)[:, None], near[:, None]]
    part, place = xp.divmod(candidates.reshape(len(near), -1).argmax(axis=1), near.shape[1])
    near = around(near[rows, place], 0.15 * width)
    # The level is equal at the band's two ends where its sum over the band is greatest.
    centre = near[rows, band(0, width / 2)[rows[:, None], part[:, None], near].argmax(axis=1)]
    in_band = power[rows[:, None], 0, around(centre, width / 2 + tone)].sum(axis=1) + floor[:, 0, 0]
    strength = candidates.max(axis=(1, 2))
    steady = power[:, 1:].min(axis=1)[rows[:, None], around(centre, width)]
    usual = xp.exp(band(0, 0.35 * width)[rows, 0, centre])
    has_tone = steady.max(axis=1) > TONE * usual * math.exp(3 / spectra.averaged)
    return Found(move(frequencies, device)[centre], 1 / xp.sqrt(in_band), strength, has_tone)


def without_tones(device: str, filtered: Native) -> Native:
    """Remove the lines that stand far above the band's median in each row's whole spectrum."""
    xp, length = array_module(device), filtered.shape[1]
    padded = xp.zeros((len(filtered), -(-length // 4096) * 4096), np.complex64)
    padded[:, :length] = filtered
    spectrum, middle = fourier(device, padded), padded.shape[1] // (3 * OVERSAMPLING)
    size = abs(spectrum)
    usual = xp.median(xp.concatenate([size[:, :middle], size[:, -middle:]], axis=1), axis=1)
    spectrum *= size < usual[:, None] * math.sqrt(EXCISED)
    return fourier(device, spectrum.conj())[:, :length].conj() / np.float32(padded.shape[1])
