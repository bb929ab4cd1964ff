"""Binary FSK, by a frequency discriminator or from the audio of one. A 1 is the higher frequency."""

import math
from functools import partial

import numpy as np

from texels.modem.modulations._acquisition import acquired
from texels.modem.modulations._protocol import Modulation, Synchronised
from texels.modem.modulations._shaping import shaped
from texels.modem.synchronisation._blocks import BLOCK, SILENCE
from texels.modem.synchronisation._noise import measure_levels
from texels.modem.synchronisation._search import Band, Spectra, find_signal
from texels.modem.synchronisation._segments import (
    OVERSAMPLING,
    Segments,
    filtered,
    padding_of,
    root_raised_cosine,
)
from texels.modem.synchronisation._smoothing import blurred
from texels.modem.synchronisation._timing import find_timing, resampled
from texels.runtime import Native, array_module, move, to_host

MINIMUM_SHIFT = 0.25  # the deviation of MSK
# If no deviation is given, these are tried, each with whether its spectrum is taken to have two
# lobes. One wide lobe also fits the deviations that lie between.
GUESSES = (0.25, False), (0.5, False), (1.0, False), (2.0, False), (2.0, True)
TWO_LOBES = 0.85  # From this deviation up, the spectrum has a lobe at each tone and a dip between.
CLEAR_SNR = 4  # at a discriminator's output, which a code can then correct
SAME_SIGNAL = 0.7  # Two guesses have found one signal if they agree to this many symbol rates.
POST_DETECTION_ROLLOFF = 0.7
OFFSET_BLOCKS = 36  # to each side, over which the discriminator's mean is taken


def _gaussian_pulse(t: np.ndarray, product: float) -> np.ndarray:
    """Return one symbol of NRZ after a Gaussian filter with this bandwidth-time product."""
    scale, erf = math.pi * product * math.sqrt(2 / math.log(2)), np.vectorize(math.erf)
    return np.asarray((erf(scale * (t + 0.5)) - erf(scale * (t - 0.5))) / 2)


def _low_pass(t: np.ndarray, width: float) -> np.ndarray:
    return np.asarray(width * np.sinc(width * t) * np.exp(-((t / 1.5) ** 2) / 2))


class Fsk(Modulation):
    bits_per_symbol, symmetry, zero, fewest_symbols = 1, 1, -1.0, 2048

    def __post_init__(self) -> None:
        """FSK alone takes a deviation."""

    @property
    def is_baseband(self) -> bool:
        return self.is_real and not self.carrier

    def synchronise(self, segments: Segments, spectra: Spectra) -> Synchronised:
        xp = array_module(segments.device)
        if self.is_baseband:
            gain = 1 / xp.sqrt(spectra.power.mean(axis=1).sum(axis=1) + np.float32(1e-35))
            audio = segments.mixed(spectra.offset, xp.zeros(segments.count), gain)
            return self._sliced(segments, audio, segments.per_symbol)[0]
        guesses = [guess for guess in GUESSES if 2 * guess[0] + 1 <= segments.per_symbol]
        if self.deviation:
            guesses = [(self.deviation, self.deviation >= TWO_LOBES)]
        tried = [acquired(partial(self._discriminated, *g), segments, spectra) for g in guesses]
        best = move(self._best_guess(segments.device, tried), segments.device)
        rows = xp.arange(segments.count)
        return Synchronised(*(xp.stack(part)[best, rows] for part in zip(*tried, strict=True)))

    def _best_guess(self, device: str, tried: list[Synchronised]) -> np.ndarray:
        """Return each segment's cleanest result, among guesses that go from narrow to wide.

        A wide filter can take in a stronger neighbour, which then captures the discriminator. So a
        result is passed over if a narrower guess has found a clear signal nearer to `carrier`.
        """
        snr = np.array([to_host(measure_levels(device, each.points, 1).snr) for each in tried])
        frequency = np.array([to_host(each.frequency.mean(axis=1)) for each in tried])
        has_clock = np.array([to_host(each.evidence)[:, 1] > 1 for each in tried])
        distance, is_clear = abs(frequency - self.carrier), snr.max(axis=2) > CLEAR_SNR
        nearest = np.minimum.accumulate(np.where(has_clock & is_clear, distance, np.inf))
        score = np.where(distance > nearest + SAME_SIGNAL, -1, np.log1p(snr).mean(axis=2))
        return np.asarray(score.argmax(axis=0))

    def _discriminated(
        self, deviation: float, has_two_lobes: bool, segments: Segments, spectra: Spectra
    ) -> Synchronised:
        device, xp, width = segments.device, array_module(segments.device), 2 * deviation + 0.6
        band = Band(1.2, 0.7, deviation) if has_two_lobes else Band(width, 0.4)
        found = find_signal(segments, spectra, band, self.carrier, self.is_real)
        mixed, rate = (
            segments.mixed(spectra.offset, found.frequency, found.gain),
            math.ceil(3 * width),
        )
        signal = filtered(segments, mixed, _low_pass, width + 0.1, 4, (segments.per_symbol, rate))
        products = xp.roll(signal, -1, axis=1)
        products *= signal.conj()
        # Where the envelope dips, the phase slips in clicks, so those samples count for less.
        size = abs(products).reshape(segments.count, -1, BLOCK * rate)
        size /= blurred(device, size.mean(axis=2), 3)[..., None] + SILENCE
        weights = xp.minimum(size, 1).reshape(products.shape) * (rate / (2 * math.pi * deviation))
        audio = xp.zeros((segments.count, signal.shape[1] + 2 * padding_of(rate)), np.complex64)
        audio[:, padding_of(rate) : -padding_of(rate)] = xp.angle(products) * weights
        sliced, offset = self._sliced(segments, audio, rate)
        sliced.evidence[:, 0] = found.contrast
        return sliced._replace(frequency=found.frequency[:, None] + offset * deviation)

    def _sliced(
        self, segments: Segments, audio: Native, per_symbol: float
    ) -> tuple[Synchronised, Native]:
        """Return the points of a discriminator's padded output, and its mean around each block."""
        device, xp, rates = (
            segments.device,
            array_module(segments.device),
            (per_symbol, OVERSAMPLING),
        )
        signal = filtered(segments, audio, root_raised_cosine, POST_DETECTION_ROLLOFF, 4, rates)
        blocks = signal.reshape(segments.count, -1, BLOCK * OVERSAMPLING)
        # A discriminator is loudest between bursts, so each block's weight falls with its power.
        power = (blocks.real**2).mean(axis=2)
        weights = power / (power + SILENCE) ** 2 + SILENCE
        sums = blurred(device, blocks.real.mean(axis=2) * weights, OFFSET_BLOCKS)
        offset = sums / blurred(device, weights, OFFSET_BLOCKS)
        blocks -= (offset * (power > SILENCE))[..., None]
        timing = find_timing(device, signal)
        passed = xp.full(segments.count, np.inf)
        evidence = xp.stack([passed, timing.evidence, passed], axis=1)
        points = resampled(device, signal, timing.delay)
        return Synchronised(points, timing.delay, xp.zeros(offset.shape), evidence), offset

    def waveform(self, device: str, bits: Native, per_symbol: float) -> Native:
        xp, levels = array_module(device), 2 * bits.astype(np.float32) - 1
        frequency = shaped(device, levels, per_symbol, _gaussian_pulse, self.rolloff).real
        turns = xp.cumsum(frequency, dtype=float) * ((self.deviation or MINIMUM_SHIFT) / per_symbol)
        return xp.exp(2j * math.pi * turns).astype(np.complex64)
