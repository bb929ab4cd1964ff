"""From samples to one stream of symbols and soft bits, a batch of segments at a time.

A recording is cut into segments at places that depend only on its length and its rates. Each is
synchronised alone, with a margin at each end. Where two overlap, their symbols' times and phases say
how to join them. So a result does not depend on the batch size, and no loop has to lock.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Static,
    Value,
    cast,
    clip,
    join_channels,
    maximum,
    minimum,
    repeat,
    when,
)
from texels.modem.modulations import Modulation, Synchronised
from texels.modem.receiver._signal import Signal
from texels.modem.receiver._sources import Source
from texels.modem.synchronisation._blocks import BLOCK, interpolated
from texels.modem.synchronisation._noise import STRETCH, measure_levels
from texels.modem.synchronisation._search import spectra_of
from texels.modem.synchronisation._segments import Segments, length_of, padding_of
from texels.runtime import CPU, Native, array_module, compiled, flat, move, thread_count, to_host

TRACK_SYMBOLS = 512  # between the entries of Es/N0 and frequency
MOST_SYMBOLS = 1 << 15  # in a segment, without its margins
MOST_SECONDS = 2.5  # likewise, so that Doppler shift does not leave the matched filter
MOST_SAMPLES = 1 << 23
LEAST_RATE = 50  # Slower symbol rates are taken to be in units other than Hz.
OVERLAP = 128  # the points that two segments compare
CPU_BATCH, UPLOADED_BATCH = 1 << 20, 1 << 24  # samples
GPU_BYTES = 256  # of a GPU's memory for each sample of a batch, which uses about a quarter of them


class Batch(NamedTuple):
    """The results for some consecutive segments.

    Attributes:
        end: The input has been used up to this sample.
        time, esn0_db, frequency: With a row for each segment, and NaN times beyond the recording.
        counts: The symbols of each segment.
        evidence: As in `Synchronised`.
        spectrum: The power spectrum of each segment, or `None` for soft symbols.
    """

    end: int
    symbols: Native
    llr: Native
    time: np.ndarray
    esn0_db: np.ndarray
    frequency: np.ndarray
    counts: np.ndarray
    evidence: np.ndarray
    spectrum: np.ndarray | None


@compiled(grain=1 << 14, tiled=False)
def _join(
    span: Span,
    points: Array,
    cuts: Array,
    turns: Array,
    levels: tuple[Array, Array],
    zero: Value,
    axes: int,
    symbols: Array,
    llr: Array,
) -> None:
    """Copy each row's run of points to its place, turned and scaled, and make its soft bits."""
    row = span.row[0]
    first, length, place = (cuts[row, k] for k in range(3))
    cosine, sine = turns.load(2 * row, 2, 2).split()
    source = points.shifted(2 * row * points.shape[1])
    for whole in span.groups(16):
        # A group lies within one stretch, and is cut to the run.
        start = maximum(whole.column, first)
        live = minimum(whole.column + whole.live, first + length) - start
        with when(live > 0):
            amplitude, snr = (level[row, start // STRETCH] for level in levels)
            x, y = replace(whole, first=start, live=live).load(source, 2).split()
            x, y = (x * cosine - y * sine) / amplitude, (y * cosine + x * sine) / amplitude
            out = replace(whole, first=place + start - first, live=live)
            out.store(symbols, join_channels([x, y]) * abs(zero))
            out.store(llr, join_channels([x, y][:axes]) * (2 * snr * zero / abs(zero)))


@compiled(tiled=False)
def _means(span: Span, values: Array, skip: Value, size: Value, ends: Array, out: Array) -> None:
    """Average runs of `size` values in each row, but none that are beyond the row's end."""
    row = span.row[0]
    for group in span.groups():
        start = skip + group.column * size
        run, length = (
            values.shifted(row * values.shape[1] + start),
            clip(ends[row] - start, 1, size),
        )
        total = repeat(length, lambda k, total, run=run: total + run.load(k), cast(0, values.dtype))  # type: ignore[misc]
        group.store(out, total / length)


class Demodulator:
    """Iterating over it yields the batches of a source of samples, in order."""

    def __init__(self, source: Source, signal: Signal, device: str, batch_size: int | None) -> None:
        self.source, self.signal, self.device = source, signal, device
        self.modulation: Modulation = signal.modulation
        most = (
            MOST_SYMBOLS if signal.symbol_rate < LEAST_RATE else MOST_SECONDS * signal.symbol_rate
        )
        most = min(max(most, self.modulation.fewest_symbols), MOST_SAMPLES / signal.per_symbol)
        units = math.ceil(source.length / signal.per_symbol / TRACK_SYMBOLS)
        self.count = math.ceil(units / (min(most, MOST_SYMBOLS) // TRACK_SYMBOLS))
        self.core = math.ceil(units / self.count) * TRACK_SYMBOLS
        self.margin = TRACK_SYMBOLS * min(math.ceil(self.core / 16 / TRACK_SYMBOLS), 3)
        self.hop = math.ceil(self.core * signal.per_symbol)
        self.count = math.ceil(source.length / self.hop)
        usual = CPU_BATCH * min(thread_count(), 4) if device == CPU else UPLOADED_BATCH
        if device != CPU and source.is_on_gpu:
            usual = array_module(device).cuda.Device().mem_info[1] // GPU_BYTES
        self.rows = max((batch_size or usual) // max(self.hop, 4 * self.core), 1)
        self._end, self._high = (
            0,
            0.25,
        )  # where the last segment was cut, and where it ideally ended
        self._turn, self._points = 0, 0
        self._tail: Native = None  # the points just after the last segment's end

    @property
    def most_symbols(self) -> int:
        return self.count * (self.core + 2 * self.margin)

    def __iter__(self) -> Iterator[Batch]:
        # Once glibc has freed a block this large, it keeps the batches' memory for reuse. Otherwise
        # their page faults take a third of the time.
        np.empty(31 << 20, np.uint8)
        for first in range(0, self.count, self.rows):
            yield self._batch(first, min(self.rows, self.count - first))

    def _segments(self, first: int, count: int) -> Segments:
        """Read some segments. Beyond its ends, the recording holds its mean, so DC has no step."""
        per_symbol, source, xp = self.signal.per_symbol, self.source, array_module(self.device)
        symbols, padding = self.core + 2 * self.margin, padding_of(per_symbol)
        start = first * self.hop - round(self.margin * per_symbol) - padding
        stop = start + (count - 1) * self.hop + length_of(symbols, per_symbol)
        samples = source.read(max(start, 0), min(stop, source.length))
        if start < 0 or stop > source.length:
            edge = min(source.length, self.hop)
            before, after = (
                xp.zeros(max(missing, 0), np.complex64) + source.read(at, at + edge).mean()
                for missing, at in ((-start, 0), (stop - source.length, source.length - edge))
            )
            samples = xp.concatenate([before, samples, after])
        recorded = -start, source.length - start
        return Segments(self.device, samples, recorded, count, self.hop, symbols, per_symbol)

    def _batch(self, first: int, count: int) -> Batch:
        device, xp, modulation = self.device, array_module(self.device), self.modulation
        with np.errstate(all="ignore"):
            segments = self._segments(first, count)
            spectra = spectra_of(segments)
            spectrum = to_host(spectra.power.mean(axis=1))
            found = modulation.synchronise(segments, spectra)
            levels = measure_levels(device, found.points, modulation.axes)
        if not (np.isfinite(spectrum).all() and xp.isfinite(levels.amplitude).all()):
            start = -segments.recorded[0]
            self.source.refuse_not_finite(start, start + len(segments.samples), xp)

        cuts = self._cuts(found, first)
        turns = move(self._turns(found.points, cuts), device, np.complex64)
        points = xp.empty(int(cuts[:, 1].sum()), np.complex64)
        llr = xp.empty(len(points) * modulation.axes, np.float32)
        layout = move(cuts, device), turns, tuple(levels), np.float32(modulation.zero)
        outputs = Static(modulation.axes), flat(points), flat(llr)
        _join.run(device, found.points.shape, found.points, *layout, *outputs)
        symbols = modulation.symbols_of(device, points, llr, self._points)
        self._points += len(points)

        per_symbol, starts = self.signal.per_symbol, np.arange(first, first + count) * self.hop
        recorded = np.minimum((self.source.length - starts) / per_symbol, self.core)
        # A recording's last entry is kept if it is half full, or is the only one.
        entries = np.arange(0, self.core, TRACK_SYMBOLS, dtype=np.float32)
        lengths = np.minimum(recorded.astype(np.float32)[:, None] - entries, TRACK_SYMBOLS)
        time = (
            starts[:, None] / self.signal.sample_rate
            + (entries + lengths / 2) / self.signal.symbol_rate
        )
        is_short = lengths < TRACK_SYMBOLS / 2
        is_short[0, 0] &= first > 0
        time[is_short] = np.nan

        def track(values: Native) -> np.ndarray:
            means, density = xp.empty(time.shape, np.float32), values.shape[1] / segments.symbols
            ends = move((recorded + self.margin) * density, device, np.int64)
            layout = round(self.margin * density), round(TRACK_SYMBOLS * density), ends
            _means.run(device, means.shape, values, *layout, means)
            return to_host(means)

        return Batch(
            min((first + count) * self.hop, self.source.length),
            symbols,
            llr,
            time,
            10 * np.log10(track(levels.snr) * modulation.bits_per_symbol / 2),
            track(found.frequency) * self.signal.symbol_rate,
            cuts[:, 1] // modulation.points_per_symbol,
            to_host(found.evidence),
            spectrum,
        )

    def _cuts(self, found: Synchronised, first: int) -> np.ndarray:
        """Return each segment's first point, its number of points, and their place in the batch."""
        per_symbol, step = self.signal.per_symbol, self.modulation.points_per_symbol
        starts = np.arange(first, first + len(found.points)) * self.hop
        lengths = np.minimum(self.source.length - starts, self.hop)
        ends = round(self.margin * per_symbol) + np.stack([0 * lengths, lengths], axis=1)
        numbers = times = move(ends / per_symbol, self.device)
        for _ in range(3):
            numbers = times - interpolated(self.device, found.delay, numbers / BLOCK)
        low, high = to_host(numbers).T * step
        # A segment's end, less this shift, is the same point in the next segment's numbering.
        shifts = np.rint(np.append(self._high, high[:-1]) - low).astype(np.int64)
        parity, last = (
            (self._end - np.cumsum(shifts)) % step,
            found.points.shape[1] - OVERLAP - step,
        )
        stops = (
            np.ceil((np.minimum(high, last) - parity) / step - 0.25).astype(np.int64) * step
            + parity
        )
        begins = np.clip(np.append(self._end, stops[:-1]) - shifts, 0, last)
        counts = np.maximum(stops - begins, 0) // step * step
        self._end, self._high = int(stops[-1]), float(high[-1])
        return np.stack([begins, counts, np.cumsum(counts) - counts], axis=1)

    def _first_points(self) -> Native:
        """Return the raw samples at the first points' nominal times, as a reference of phase.

        It is the same on every device, and keeps the phase of a signal that has no offset.
        """
        step, number = self.modulation.points_per_symbol, np.arange(OVERLAP)
        places = np.rint(number * self.signal.per_symbol / step).astype(np.int64)
        places = np.minimum(places, self.source.length - 1)
        samples = self.source.read(0, int(places[-1]) + 1)[move(places[None], self.device)]
        return samples * move(1j ** (number * (1 - step) % 4), self.device, np.complex64)

    def _turns(self, points: Native, cuts: np.ndarray) -> np.ndarray:
        """Return the rotation that makes each segment agree with the one before, where they meet."""
        xp, symmetry = array_module(self.device), self.modulation.symmetry
        starts = cuts[:, 0] + np.arange(len(cuts)) * points.shape[1]
        ends = move(np.stack([starts, starts + cuts[:, 1]]), self.device)
        heads, tails = points.take(ends[..., None] + xp.arange(OVERLAP))
        if self._tail is None:
            self._tail = self._first_points()
        before = xp.concatenate([self._tail, tails[:-1]])
        angles = np.angle(to_host((before * heads.conj()).sum(axis=1)))
        turns = self._turn + np.cumsum(np.rint(angles * symmetry / (2 * np.pi)).astype(int))
        self._tail, self._turn = tails[-1:], int(turns[-1]) % symmetry
        return np.asarray(np.array([1, 1j, -1, -1j])[turns % symmetry * 4 // symmetry])


def soft_batches(source: Source, signal: Signal, device: str) -> Iterator[Batch]:
    """Yield the batches of soft symbols, which are already synchronised, as LLRs."""
    xp, bits = array_module(device), signal.modulation.bits_per_symbol
    unit, size = TRACK_SYMBOLS * bits, MOST_SYMBOLS * bits * 4
    length = source.length - source.length % bits
    if length < source.length:
        message = f"{source.name} ends part way through a symbol, so its last soft bit is not used"
        if not length:
            raise ValueError(f"{source.name} has less than one symbol")
        warnings.warn(message, stacklevel=4)
    for start in range(0, length, size):
        values = source.read(start, min(start + size, length))
        if not xp.isfinite(values).all():
            source.refuse_not_finite(start, start + size, xp)
        points = xp.zeros((1, -(-len(values) // unit) * unit), np.complex64)
        points[0, : len(values)] = values
        amplitude, snr = measure_levels(device, points, 1)
        scaled = points.real.reshape(-1, STRETCH) / amplitude[0, :, None]
        llr = (scaled * (2 * snr[0, :, None])).reshape(-1)[: len(values)]
        symbols = scaled.reshape(-1)[: len(values)] * np.float32(signal.modulation.zero)
        esn0_db = 10 * np.log10(
            to_host(snr).reshape(1, -1, unit // STRETCH).mean(axis=2) * bits / 2
        )
        time = (start + (np.arange(esn0_db.size)[None] + 0.5) * unit) / bits / signal.symbol_rate
        yield Batch(
            start + len(values),
            symbols.view(np.complex64) if bits == 2 else symbols.astype(np.complex64),
            llr,
            time,
            esn0_db,
            np.zeros(time.shape),
            np.array([len(values) // bits]),
            np.full((1, 3), np.inf),
            None,
        )
