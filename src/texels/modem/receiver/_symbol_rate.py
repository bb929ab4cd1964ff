"""Estimating an unknown symbol rate, from the spectral lines that a signal's square has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from texels.modem.receiver._signal import Signal

LINE_FOUND = 50  # times the median power nearby; noise reaches about 30


def symbol_rate_of(samples: np.ndarray, signal: Signal) -> float | None:
    """Return the rate that the clearest line gives. Real samples may also have no carrier."""
    signals = [signal]
    if signal.is_real and not signal.modulation.is_baseband:
        signals.append(replace(signal, name="fsk", carrier=0.0))
    strength, rate = max(
        (line for each in signals for line in _lines(samples, each)), default=(0, 0)
    )
    return rate * signal.sample_rate if strength > LINE_FOUND else None


def _lines(samples: np.ndarray, signal: Signal) -> Iterator[tuple[float, float]]:
    """Yield the strength of the clearest line, and its symbols a sample, in bands of many widths."""
    size, modulation = 1 << len(samples).bit_length() - 1, signal.modulation
    spectrum = np.fft.fft(samples[:size].astype(complex) - samples.mean())
    highest = size * 101 // 200  # Lines above this are aliases.
    if signal.is_real and not modulation.is_baseband:
        spectrum[size // 2 :], highest = 0, size * 2 // 5
    sums = np.cumsum(np.tile(abs(spectrum), 2), dtype=float)
    for width in (size >> k for k in range(12) if size >> k >= 1024):
        first = int((sums[width // 2 : width // 2 + size] - sums[:size]).argmax()) - width // 4
        taper = np.sin(np.pi * np.arange(width) / width)
        band = np.fft.ifft(spectrum.take(first + np.arange(width), mode="wrap") * taper, 2 * width)
        if modulation.points_per_symbol == 2:
            strength, apart = _offset_lines(band)
            yield strength, apart / 2 / size
            continue
        detected = abs(band)
        if modulation.symmetry == 1 and not modulation.is_baseband:
            detected = (np.roll(band, -1) * np.roll(band, 2).conj()).imag
            detected -= detected.mean()
        lines = np.fft.rfft((detected / (detected.std() + 1e-300)) ** 2)
        ratios = _over_median(lines[width // 8 : width * 7 // 8])[: highest - width // 8]
        yield float(ratios.max()), (width // 8 + int(ratios.argmax())) / size


def _offset_lines(band: np.ndarray) -> tuple[float, int]:
    """Return the strength of the weaker of two lines in OQPSK's square, and the bins between them.

    They are two symbol rates apart.
    """
    margin = len(band) // 8
    ratios = _over_median(np.fft.fft((band / (band.std() + 1e-300)) ** 2)[margin:-margin])
    first = int(ratios.argmax())
    ratios[max(first - margin // 2, 0) : first + margin // 2] = 0
    return float(ratios.max()), abs(int(ratios.argmax()) - first)


def _over_median(spectrum: np.ndarray) -> np.ndarray:
    """Return each bin's power over the median of those near it."""
    power = abs(spectrum.reshape(-1, 128)) ** 2
    return np.asarray(power / (np.median(power, axis=1, keepdims=True) + 1e-30)).ravel()
