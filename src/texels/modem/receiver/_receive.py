"""`receive`, which joins the source, the demodulator and the link's decoder."""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texels.coding import DecodedFrames, Link, SoftDecoder
from texels.io import PathLike
from texels.modem.receiver._demodulator import Batch, Demodulator, soft_batches
from texels.modem.receiver._diagnosis import diagnose
from texels.modem.receiver._reception import WEAKEST_DB, Reception
from texels.modem.receiver._signal import Signal
from texels.modem.receiver._sources import is_file, open_source
from texels.modem.receiver._survey import Survey
from texels.modem.receiver._transmit import DEFAULT_PER_SYMBOL, check_link
from texels.modem.recordings._writing import array_writer
from texels.runtime import Call, Native, array_module, check_fits, positive, to_host

# A gap is taken to have held a whole number of frames if it is within this many bits, and this
# share, of their length.
SLIPPED_BITS, SLIPPED_SHARE = 8, 2e-4
LONGEST_FADE = 10  # frames. A longer gap with no signal is taken to be a pause between bursts.


class _NothingDecoded(Exception):
    """Leaves the block that writes the output, so that no file is replaced."""


def receive(
    source: Any,
    modulation: str,
    symbol_rate: float,
    sample_rate: float | None = None,
    rolloff: float = 0.35,
    carrier: float = 0.0,
    link: Link | None = None,
    *,
    deviation: float | None = None,
    format: str | None = None,
    key: str | None = None,
    output: PathLike | None = None,
    keep_symbols: bool = True,
    batch_size: int | None = None,
    progress: Callable[[float], object] | None = None,
    device: str | None = None,
) -> Reception:
    """Find a signal in a recording, synchronise to it, and decode its frames.

    Args:
        source: A path, a `Recording`, or an array: complex, real, or rows of I and Q.
        modulation: "bpsk", "qpsk", "oqpsk" or "fsk". Real samples of FSK with no `carrier` are the
            audio of a discriminator.
        symbol_rate: In baud, to within 1%.
        sample_rate: By default, the one in a SigMF or sound file.
        rolloff: That of the root raised cosine pulse. The FSK receiver suits any pulse.
        carrier: Where to expect the signal in the recording, in Hz. The whole band is searched, and
            the nearest clear signal is taken.
        link: The channel coding. Without it, there are symbols and soft bits, but no frames.
        deviation: For FSK, half the distance between its tones. By default several are tried.
        format: As for `Recording`; or "soft-i8", "soft-u8" or "soft-f32" for synchronised soft
            symbols, to which `rolloff`, `carrier` and `deviation` do not apply.
        key: As for `Recording`.
        output: Write the frames to this file as they come, and do not keep them. With no `link`,
            write the soft bits as float32. If nothing decodes, no file is written.
        keep_symbols: Keep `symbols` and `llr`, which take 12 to 16 bytes a symbol.
        batch_size: About how many samples to work on at once. The result does not depend on it.
        progress: Called with the share of the recording that is done.

    >>> import numpy as np, texels as tx
    >>> link = tx.coding.Link(5, tx.coding.Convolutional(), tx.coding.ReedSolomon())
    >>> samples = tx.modem.transmit(b"hello" * 9, "qpsk", 9600, 48000, carrier=700, link=link)
    >>> r = tx.modem.receive(samples, "qpsk", 9600, 48000, link=link)
    >>> len(r.frames), r.frames[0].tobytes(), round(float(np.median(r.frequency)), -1)
    (9, b'hello', 700.0)
    """
    check_link(link)
    if batch_size is not None and operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")
    with Call(None if is_file(source) else source, device=device) as call:
        bpsk_rate = positive("symbol_rate", symbol_rate) if modulation == "bpsk" else None
        given = open_source(call, source, format, key, bpsk_rate)
        if given.is_soft and sample_rate is not None:
            warnings.warn("sample_rate is not used, since these are soft symbols", stacklevel=2)
        elif sample_rate is not None and given.sample_rate not in (None, sample_rate):
            warnings.warn(
                f"{given.name} says that its sample rate is {given.sample_rate:,.10g}, "
                f"but the {sample_rate:,.10g} that was given is used",
                stacklevel=2,
            )
        if given.is_soft:
            sample_rate = DEFAULT_PER_SYMBOL * positive("symbol_rate", symbol_rate)
        elif sample_rate is None and (sample_rate := given.sample_rate) is None:
            raise ValueError(
                f"the rate of {given.name} is unknown: give sample_rate (--sample-rate)"
            )
        is_real = given.is_real and not given.is_soft
        signal = Signal(modulation, symbol_rate, sample_rate, rolloff, carrier, deviation, is_real)
        if deviation is not None and is_real and signal.modulation.is_baseband:
            message = "deviation is not used, since with no carrier this is a discriminator's audio"
            warnings.warn(message, stacklevel=2)
        demodulator = None if given.is_soft else Demodulator(given, signal, call.device, batch_size)
        found: list[DecodedFrames] = []
        survey, bits = Survey(), signal.modulation.bits_per_symbol
        most = (demodulator.most_symbols if demodulator else given.length // bits) * bool(
            keep_symbols
        )
        check_fits(most * (8 + 4 * bits), call.device, "keeping the symbols (keep_symbols=True)")
        symbols, llr = call.xp.empty(most, np.complex64), call.xp.empty(most * bits, np.float32)

        def surveyed(batches: Iterable[Batch]) -> Iterator[Native]:
            done = 0
            for batch in batches:
                survey.add(batch)
                if keep_symbols:
                    symbols[done : done + len(batch.symbols)] = batch.symbols
                    llr[done * bits : done * bits + len(batch.llr)] = batch.llr
                    done += len(batch.symbols)
                yield batch.llr
                if progress:
                    progress(batch.end / given.length)

        stream = surveyed(demodulator or soft_batches(given, signal, call.device))
        frames, problem = [call.xp.empty((0, link.frame_length if link else 0), np.uint8)], None
        with suppress(_NothingDecoded), ExitStack() as stack:
            shape, dtype = ((None, link.frame_length), "|u1") if link else ((None,), "<f4")
            write = output and stack.enter_context(array_writer(Path(output), dtype, shape))
            for result in _decoded(stream, link, call.device, found) if link else stream:
                if write:
                    write(to_host(result))
                elif link:
                    frames.append(result)
            is_lost = not any(len(part.bit_offset) for part in found)
            if is_lost if link else (survey.evidence[1:] < 1).any():
                failed = sum(len(part.failed) for part in found)
                problem = diagnose(demodulator, signal, link, survey, failed)
                raise _NothingDecoded

        starts, failed_starts, corrected = (
            np.concatenate([np.zeros(0, np.int64), *(getattr(part, name) for part in found)])
            for name in ("bit_offset", "failed", "corrected")
        )
        edges = survey.symbol_edges()
        times = edges / symbol_rate
        if demodulator:
            times = np.minimum(np.arange(len(edges)) * demodulator.hop, given.length) / sample_rate
        time, esn0_db, frequency = survey.tracks()
        frame_time, lost = np.interp(starts / bits, edges, times), 0
        if link:
            heard = np.interp(frame_time, time, np.cumsum(esn0_db > WEAKEST_DB))
            entries = np.interp(frame_time, time, np.arange(len(time)))
            has_signal = 2 * np.diff(heard) > np.diff(entries)
            lost = _count_lost(starts, failed_starts, link._coded_length, has_signal)
        return Reception(
            symbols=call.result(symbols[: edges[-1]]),
            llr=call.result(llr[: edges[-1] * bits]),
            frames=call.result(call.xp.concatenate(frames)),
            time=time,
            esn0_db=esn0_db,
            frequency=frequency,
            frame_time=frame_time,
            corrected=corrected,
            lost=lost,
            problem=problem,
            _signal=signal,
            _spectrum=survey.spectrum,
            _plotted=survey.plotted(),
        )


def _decoded(
    stream: Iterable[Native], link: Link, device: str, found: list[DecodedFrames]
) -> Iterator[Native]:
    """Yield the frames in pieces, and add all else that is known of them to `found`."""
    decoder = SoftDecoder(link)

    def parts() -> Iterator[DecodedFrames]:
        for llr in stream:
            yield decoder.feed(llr, device)
        yield decoder.flush(array_module(device).empty(0, np.float32), device)

    for part in parts():
        found.append(replace(part, frames=None))
        yield part.frames


def _count_lost(
    starts: np.ndarray, failed: np.ndarray, period: float, has_signal: np.ndarray
) -> int:
    """Count the frames that failed, and those that are missing from an unbroken run.

    `has_signal` says whether there was a signal in most of each gap between good frames.
    """
    seen = np.bincount(np.searchsorted(starts, failed), minlength=len(starts) + 1)
    frames = np.diff(starts) / period
    is_whole = abs(frames - np.rint(frames)) < SLIPPED_BITS / period + SLIPPED_SHARE * frames
    # A pause between bursts can be whole by chance, so a silent gap must be beside another whole one.
    beside = np.pad(is_whole, 1)
    is_fade = (frames < LONGEST_FADE) & (beside[:-2] | beside[2:])
    missing = np.where(is_whole & (has_signal | is_fade), np.rint(frames) - 1, 0)
    return int(seen.sum() + np.maximum(missing - seen[1:-1], 0).sum())
