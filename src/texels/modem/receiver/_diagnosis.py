"""Explaining why nothing decoded, by trying other settings on the best segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from texels.coding import RATES, Convolutional, Link, ReedSolomon
from texels.modem.modulations import MODULATIONS
from texels.modem.receiver._demodulator import Demodulator
from texels.modem.receiver._signal import Signal
from texels.modem.receiver._sources import Source
from texels.modem.receiver._survey import Survey
from texels.modem.synchronisation._timing import MOST_CLOCK_ERROR
from texels.runtime import CPU, to_host

MOST_SAMPLES = 1 << 19  # in the search for a symbol rate
LINE_FOUND = 50  # times the median power nearby; noise reaches about 30
TWO_TONES = ". For audio with two tones, give the frequency between them as carrier (--carrier)"


def diagnose(
    demodulator: Demodulator | None, signal: Signal, link: Link | None, survey: Survey, failed: int
) -> str:
    """Return the stage that failed, and what was seen there."""
    quality = f"Es/N0 reaches {np.percentile(survey.esn0_db, 90):.1f} dB"
    band, clock, carrier = survey.evidence > 1
    samples, rate, error = None, None, 0.0
    if demodulator:
        start = survey.best_segment * demodulator.hop
        stop = min(start + demodulator.hop, demodulator.source.length)
        samples = to_host(demodulator.source.read(start, stop))
        if link and signal.is_real and _is_iq(samples[start % 2 :], signal, link):
            return (
                "the samples were read as real, but they decode as pairs of I and Q. "
                "For a raw file, give format (--format) as ci16 or cf32"
            )
        if rate := _symbol_rate(samples[:MOST_SAMPLES], signal):
            error = abs(rate / signal.symbol_rate - 1)
    # A rate that is a little wrong can still give markers. One that is far off may be a neighbour's.
    is_near = MOST_CLOCK_ERROR < error < 0.1
    if link and not is_near and (problem := _coding_problem(link, survey.llr, failed, quality)):
        return problem
    if error > MOST_CLOCK_ERROR:
        return (
            f"symbol timing failed: the signal has a symbol rate of {float(f'{rate:.4g}'):,.10g}, not "
            f"{signal.symbol_rate:,.10g}. Check that, and the sample rate of {signal.sample_rate:,.10g}"
        )
    if link and samples is not None and (name := _other_modulation(samples, signal, link)):
        return f"carrier recovery failed: the signal decodes as {name}, not {signal.name}"
    hint = TWO_TONES if signal.modulation.is_baseband else ""
    if not band and not clock:
        return (
            f"the frequency search failed: no signal of {signal.symbol_rate:,.10g} baud stands out"
        )
    if not clock:
        return (
            f"symbol timing failed: no clock is within 1% of {signal.symbol_rate:,.10g} baud{hint}"
        )
    if not carrier:
        return f"carrier recovery failed: there is a clock, but it is too weak or not {signal.name}"
    marker = link.marker.hex().upper() if link else ""
    if demodulator and not hint:
        hint = f". The signal was taken at {survey.frequency:,.0f} Hz; carrier (--carrier) chooses another"
    return (
        f"frame synchronisation failed: {quality}, but the marker {marker} is not in the bits{hint}"
    )


def _markers(link: Link, llr: np.ndarray) -> np.ndarray:
    """Return where markers are, under a link's inner codes and whatever its frames are."""
    return replace(link, frame_length=1, reed_solomon=None).decode(llr).bit_offset


def _inner_codes(link: Link) -> Iterator[tuple[Link, str]]:
    """Yield the link with other convolutional and differential codes, and their descriptions."""
    codes = (
        None,
        *(Convolutional(rate=rate) for rate in RATES),
        Convolutional(inverted=(False, False)),
    )
    for code in codes:
        for differential in False, True:
            words = f"{_as_in_a_profile(code)} and differential = {str(differential).lower()}"
            yield replace(link, convolutional=code, differential=differential), words


def _as_in_a_profile(code: Convolutional | None) -> str:
    if code is None:
        return "no convolutional code"
    inverted = str(list(code.inverted or ())).lower()
    return f'convolutional = {{ rate = "{code.rate}", inverted = {inverted} }}'


def _coding_problem(link: Link, llr: np.ndarray, failed: int, quality: str) -> str | None:
    markers = _markers(link, llr)
    if not len(markers) and not failed:
        for other, words in _inner_codes(link):
            if len(_markers(other, llr)):
                return f"frame synchronisation failed: there are no markers, but there are with {words}"
        return None
    seen = f"{max(failed, len(markers)):,} markers were found"
    if len(markers) > 1:
        spacing = round(np.diff(markers).min() * link.cadu_length / link._coded_length)
        if spacing < link.cadu_length or (
            spacing % link.cadu_length and np.ptp(np.diff(markers)) < 8
        ):
            seen += f", {spacing:,} bytes apart (the link's CADUs have {link.cadu_length:,})"
    if link.reed_solomon is None or not failed:
        return f"frame synchronisation failed: {seen}, but none has a whole frame after it"
    for basis in "dual", "conventional":
        for randomised in True, False:
            code = ReedSolomon(basis, link.reed_solomon.interleave)
            if len(replace(link, reed_solomon=code, randomised=randomised).decode(llr).frames):
                return (
                    f"Reed-Solomon decoding failed: {seen}, and their frames decode with basis = "
                    f'"{basis}" and randomised = {str(randomised).lower()}'
                )
    return f"Reed-Solomon decoding failed: {seen}, but no frame could be corrected. {quality}"


def _has_markers(samples: np.ndarray, signal: Signal, link: Link) -> bool:
    source = Source("the samples", len(samples), lambda a, b: samples[a:b], signal.is_real)
    batches = Demodulator(source, signal, CPU, None)
    return len(_markers(link, np.concatenate([batch.llr for batch in batches]))) > 0


def _is_iq(samples: np.ndarray, signal: Signal, link: Link) -> bool:
    """Return whether real samples have markers when they are taken in pairs, and none alone."""
    pairs = samples.real[: len(samples) // 2 * 2].copy().view(np.complex64)
    as_pairs = len(pairs) > 0 and _has_markers(pairs, replace(signal, is_real=False), link)
    return as_pairs and not _has_markers(samples, signal, link)


def _other_modulation(samples: np.ndarray, signal: Signal, link: Link) -> str | None:
    others = (
        replace(signal, name=name, deviation=None) for name in MODULATIONS if name != signal.name
    )
    return next((other.name for other in others if _has_markers(samples, other, link)), None)


def _symbol_rate(samples: np.ndarray, signal: Signal) -> float | None:
    """Return the frequency of the clearest line in the envelope, trying bands of many widths."""
    size = 1 << len(samples).bit_length() - 1
    spectrum, best, rate = (
        np.fft.fft(samples[:size].astype(complex) - samples.mean()),
        float(LINE_FOUND),
        None,
    )
    highest = size * 101 // 200  # Lines above this are aliases.
    if signal.is_real and not signal.modulation.is_baseband:
        spectrum[size // 2 :], highest = 0, size * 2 // 5
    sums = np.cumsum(np.tile(abs(spectrum), 2), dtype=float)
    for width in (size >> k for k in range(12) if size >> k >= 1024):
        first = int((sums[width // 2 : width // 2 + size] - sums[:size]).argmax()) - width // 4
        taper = np.sin(np.pi * np.arange(width) / width)
        band = np.fft.ifft(spectrum.take(first + np.arange(width), mode="wrap") * taper, 2 * width)
        detected = abs(band)
        if signal.modulation.symmetry == 1 and not signal.modulation.is_baseband:
            detected = (np.roll(band, -1) * np.roll(band, 2).conj()).imag
            detected -= detected.mean()
        power = (
            abs(
                np.fft.rfft((detected / (detected.std() + 1e-300)) ** 2)[
                    width // 8 : width * 7 // 8
                ].reshape(-1, 128)
            )
            ** 2
        )
        ratio = (power / (np.median(power, axis=1, keepdims=True) + 1e-30)).ravel()
        ratio = ratio[: highest - width // 8]
        if ratio.max() > best:
            best, rate = ratio.max(), (width // 8 + ratio.argmax()) * signal.sample_rate / size
    return rate
