"""Explaining why nothing decoded, by trying other settings on the best segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from texels.coding import CODEWORD, PARITY, RATES, Convolutional, Link, ReedSolomon
from texels.modem.modulations import MODULATIONS
from texels.modem.receiver._demodulator import Demodulator
from texels.modem.receiver._signal import Signal
from texels.modem.receiver._sources import Source
from texels.modem.receiver._survey import Survey
from texels.modem.receiver._symbol_rate import symbol_rate_of
from texels.modem.synchronisation._timing import MOST_CLOCK_ERROR
from texels.runtime import CPU, to_host

MOST_SAMPLES = 1 << 19  # in the search for a symbol rate
NEAR_RATE = 0.25  # A symbol rate that is within this share of the given one is the same signal's.
BAND_FOUND = 2  # the search's contrast, which noise stays under even in a long recording
FEWEST_FAILED = 4  # frames. Fewer markers with errors in them can be chance, in a long recording.
TWO_TONES = ". For audio with two tones, give the frequency between them as carrier (--carrier)"


def diagnose(
    demodulator: Demodulator | None, signal: Signal, link: Link | None, survey: Survey, failed: int
) -> str:
    """Return the stage that failed, and what was seen there."""
    quality = f"Es/N0 reaches {np.percentile(survey.esn0_db, 90):.1f} dB"
    band, clock, carrier = survey.evidence > (BAND_FOUND, 1, 1)
    samples, rate = None, None
    if demodulator:
        start = survey.best_segment * demodulator.hop
        stop = min(start + demodulator.hop, demodulator.source.length)
        samples = to_host(demodulator.source.read(start, stop))
        if link and signal.is_real and _is_iq(samples[start % 2 :], signal, link):
            return (
                "the samples were read as real, but they decode as pairs of I and Q. "
                "For a raw file, give format (--format) as ci16 or cf32"
            )
        rate = _other_rate(samples, signal)
    # A rate that is a little wrong can still give markers. One that is far off may be a neighbour's.
    if link and not (rate and abs(rate / signal.symbol_rate - 1) < NEAR_RATE):
        is_locked = clock or failed >= FEWEST_FAILED
        if is_locked and (problem := _coding_problem(link, survey.llr, failed, quality)):
            return problem
        if samples is not None and (name := _other_modulation(samples, signal, link)):
            rate = _other_rate(samples, replace(signal, name=name, deviation=None))
            if not rate:
                return f"carrier recovery failed: the signal decodes as {name}, not {signal.name}"
    if rate:
        return (
            f"symbol timing failed: the signal has a symbol rate of {float(f'{rate:.4g}'):,.10g}, not "
            f"{signal.symbol_rate:,.10g}. Check that, and the sample rate of {signal.sample_rate:,.10g}"
        )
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


def _other_rate(samples: np.ndarray, signal: Signal) -> float | None:
    """Return the symbol rate that is seen, if the receiver cannot reach it from the one given."""
    rate = symbol_rate_of(samples[:MOST_SAMPLES], signal)
    return rate if rate and abs(rate / signal.symbol_rate - 1) > MOST_CLOCK_ERROR else None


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


def _outer_codes(link: Link, interleave: int) -> Iterator[tuple[Link, str]]:
    """Yield the link with other lengths of frame, bases and randomising, and their descriptions."""
    for length in range((CODEWORD - PARITY) * interleave, 0, -interleave):
        yield replace(link, frame_length=length), f"frame_length = {length}"
    for basis in "dual", "conventional":
        for randomised in True, False:
            other = replace(
                link, reed_solomon=ReedSolomon(basis, interleave), randomised=randomised
            )
            yield other, f'basis = "{basis}" and randomised = {str(randomised).lower()}'


def _as_in_a_profile(code: Convolutional | None) -> str:
    if code is None:
        return "no convolutional code"
    inverted = str(list(code.inverted or ())).lower()
    return f'convolutional = {{ rate = "{code.rate}", inverted = {inverted} }}'


def _coding_problem(link: Link, llr: np.ndarray, failed: int, quality: str) -> str | None:
    markers = _markers(link, llr)
    if not len(markers) and failed < FEWEST_FAILED:
        counts = {words: len(_markers(other, llr)) for other, words in _inner_codes(link)}
        if not counts[words := max(counts, key=counts.__getitem__)]:
            return None
        return f"frame synchronisation failed: there are no markers, but there are with {words}"
    seen = f"{max(failed, len(markers)):,} markers were found"
    if len(markers) > 1:
        spacing = round(np.diff(markers).min() * link.cadu_length / link._coded_length)
        if spacing < link.cadu_length or (
            spacing % link.cadu_length and np.ptp(np.diff(markers)) < 8
        ):
            seen += f", {spacing:,} bytes apart (the link's CADUs have {link.cadu_length:,})"
    if link.reed_solomon is None or not failed:
        return f"frame synchronisation failed: {seen}, but none has a whole frame after it"
    for other, words in _outer_codes(link, link.reed_solomon.interleave):
        if len(other.decode(llr).frames):
            return f"Reed-Solomon decoding failed: {seen}, and their frames decode with {words}"
    return f"Reed-Solomon decoding failed: {seen}, but no frame could be corrected. {quality}"


def _soft_bits(samples: np.ndarray, signal: Signal) -> np.ndarray:
    source = Source("the samples", len(samples), lambda a, b: samples[a:b], signal.is_real)
    return np.concatenate([batch.llr for batch in Demodulator(source, signal, CPU, None)])


def _has_markers(samples: np.ndarray, signal: Signal, link: Link) -> bool:
    return len(_markers(link, _soft_bits(samples, signal))) > 0


def _is_iq(samples: np.ndarray, signal: Signal, link: Link) -> bool:
    """Return whether real samples have markers when they are taken in pairs, and none alone."""
    pairs = samples.real[: len(samples) // 2 * 2].copy().view(np.complex64)
    as_pairs = len(pairs) > 0 and _has_markers(pairs, replace(signal, is_real=False), link)
    return as_pairs and not _has_markers(samples, signal, link)


def _other_modulation(samples: np.ndarray, signal: Signal, link: Link) -> str | None:
    others = (
        replace(signal, name=name, deviation=None) for name in MODULATIONS if name != signal.name
    )
    tried = {other.name: _soft_bits(samples, other) for other in others}
    ranks = [(len(_markers(link, llr)), abs(llr).sum(), name) for name, llr in tried.items()]
    markers, _, name = max(ranks)
    return name if markers else None
