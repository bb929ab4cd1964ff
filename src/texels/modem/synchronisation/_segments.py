"""`Segments`, the overlapping stretches of a recording, and their mixing and filtering."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    cast,
    clip,
    join_channels,
    join_lanes,
    on_gpu,
    register_bytes,
    repeat,
    where,
)
from texels.modem.synchronisation._blocks import channel_sum, phasor
from texels.runtime import CPU, Native, address_of, array_module, compiled, flat, move

OVERSAMPLING = 3  # samples a symbol after the matched filter, the fewest that keep |y|² unaliased
MOST_SPAN = 16  # symbols that a filter reaches to each side
PHASES = 128  # of a polyphase filter, in each symbol
TAP_MULTIPLE = 8
GROUP = 4  # outputs of a filter that are made together
SQUELCH_NOISE = 0.01  # its amplitude, where a segment's signal has about 1

Pulse = Callable[[np.ndarray, float], np.ndarray]
"""An impulse response, as a function of the time in symbols and of one parameter."""


def root_raised_cosine(t: np.ndarray, rolloff: float) -> np.ndarray:
    """Return the pulse of unit energy, in a form that has no singular points."""
    edges = (np.sinc(rolloff * t + s / 4) * np.cos(np.pi * (t + s / 4)) for s in (-1, 1))
    return np.asarray((1 - rolloff) * np.sinc((1 - rolloff) * t) + rolloff * sum(edges))


def span_of(rolloff: float) -> int:
    """Return the symbols to each side that leave interference under about -40 dB."""
    return min(max(math.ceil(1.75 / max(rolloff, 0.01)), 4), MOST_SPAN)


@dataclass(frozen=True)
class Segments:
    """`count` stretches of `symbols` symbols, whose starts are `hop` samples apart.

    Each has `padding` more samples at each end, for filters. `samples` holds them all as complex64,
    and `recorded` is the range of it that is not beyond the recording's ends.
    """

    device: str
    samples: Native
    recorded: tuple[int, int]
    count: int
    hop: int
    symbols: int
    per_symbol: float  # samples

    @property
    def length(self) -> int:
        return length_of(self.symbols, self.per_symbol)

    def mixed(self, offset: Native, frequency: Native, gain: Native) -> Native:
        """Return the segments less a DC `offset`, scaled, and moved down by cycles a symbol."""
        xp = array_module(self.device)
        out = xp.empty((self.count, self.length), np.complex64)
        steps = xp.rint(frequency.astype(float) * (2**32 / self.per_symbol)).astype(np.int64)
        settings = offset.astype(np.complex64), steps, gain.astype(np.float32)
        _mix.run(
            self.device,
            out.shape,
            flat(self.samples),
            self.hop,
            self.recorded,
            *settings,
            flat(out),
        )
        return out


def padding_of(per_symbol: float) -> int:
    return 2 * math.ceil((MOST_SPAN + 1) * per_symbol / 2) + 2 * TAP_MULTIPLE


def length_of(symbols: int, per_symbol: float) -> int:
    """Return the samples in a segment with its padding. Both are even numbers."""
    return 2 * math.ceil(symbols * per_symbol / 2) + 2 * padding_of(per_symbol)


@compiled(grain=1 << 15, tiled=False)
def _mix(
    span: Span,
    samples: Array,
    hop: Value,
    recorded: tuple[Value, Value],
    offsets: Array,
    steps: Array,
    gains: Array,
    out: Array,
) -> None:
    row = span.row[0]
    low, high = (clip(end - row * hop, 0, 2**31 - 1).astype(np.int32) for end in recorded)
    source, step = samples.shifted(2 * row * hop), steps[row].astype(np.int32)
    offset, gain = offsets.load(2 * row, 2).split(), gains[row]
    for group in span.groups(register_bytes() // 4):
        at = group.position(np.int32)[1]
        cosine, sine = phasor((at * step).astype(np.float32) * 2.0**-32)
        scale = where((at >= low) & (at < high), gain, 0)
        parts = replace(group, first=group.column).load(source, 2).split()
        is_squelched = (parts[0] == 0) & (parts[1] == 0) & (scale != 0)
        x, y = (
            where(is_squelched, faint, (part - mean) * scale)
            for part, mean, faint in zip(parts, offset, _faint_noise(at), strict=True)
        )
        group.store(out, join_channels([x * cosine + y * sine, y * cosine - x * sine]))


def _faint_noise(at: Value) -> tuple[Value, Value]:
    """Return I and Q of noise that depends only on the sample's number.

    It takes the place of a squelch's zeros, which would seem to be a signal that has no noise.
    """
    bits = at * 0x2C1B3C6D
    bits = (bits ^ bits >> 15) * 0x297A2D39
    bits = (bits ^ bits >> 15) * 0x2C1B3C6D
    x, y = (half.astype(np.float32) * (SQUELCH_NOISE / 2**31) for half in (bits, bits << 16))
    return x, y


@lru_cache(maxsize=8)
def _filter_bank(
    pulse: Pulse, shape: float, span: int, per_symbol: float, step: float, device: str
) -> tuple[Native, int]:
    """Return taps as [fraction of a sample, piece, output, tap], and the samples before the first.

    The outputs of a group are `step` apart and read the same samples. For the CPU each tap is
    doubled, for I and Q. The GPU loads two samples at once, so its fractions span two.
    """
    spread, phases = (GROUP - 1) * step, math.ceil(PHASES / per_symbol)
    taps = math.ceil((2 * span * per_symbol + spread + 3) / TAP_MULTIPLE) * TAP_MULTIPLE
    lead = math.ceil((taps - spread - 3) / 4 - 0.5) * 2
    reach, stride = min(lead + 1, taps - lead - spread - 2), 1 if device == CPU else 2
    places = (np.arange(stride * phases)[:, None] + 0.5) / phases + np.arange(GROUP) * step
    distance = np.arange(taps) - lead - places[..., None]
    taper = np.sin(np.pi / 2 * np.clip(4 - 4 * abs(distance) / reach, 0, 1))
    bank = np.repeat(pulse(distance / per_symbol, shape) * taper / per_symbol, 2 // stride, axis=-1)
    bank = bank.reshape(len(bank), GROUP, taps // TAP_MULTIPLE, -1).swapaxes(1, 2)
    memory = np.empty(bank.size + 16, np.float32)
    aligned = memory[-address_of(memory) % 64 // 4 :][: bank.size].reshape(bank.shape)
    aligned[:] = bank
    return move(aligned, device), lead


@compiled(grain=1 << 12, tiled=False)
def _filter(span: Span, samples: Array, first: Value, step: Value, bank: Array, out: Array) -> None:
    """Make a group of outputs at `first` plus each multiple of `step`, which has 32 bits of fraction."""
    (phases, pieces, _, width), stride = bank.shape, 2 if on_gpu() else 1
    row = samples.shifted(2 * (span.row[0] * samples.shape[1] + first))
    for group in span.groups():
        place = group.column * step >> stride - 1
        taps = bank.shifted(((place & 2**32 - 1) * phases >> 32) * (pieces * GROUP * width))
        add = partial(_add_taps, row.shifted(2 * stride * (place >> 32)), taps)
        zeros = (cast(0, np.float32).spread(1, 2 if on_gpu() else 2 * TAP_MULTIPLE),) * GROUP
        sums = channel_sum(join_lanes(repeat(pieces, add, zeros)), keep=2)
        group.store(out, sums.shuffle(range(2 * GROUP), 1))


def _add_taps(source: Array, taps: Array, k: Value, sums: tuple[Value, ...]) -> tuple[Value, ...]:
    size = 2 * TAP_MULTIPLE
    samples = source.load(k * size, size, multiple=4)
    if not on_gpu():
        return tuple(
            s + samples * taps.load((k * GROUP + j) * size, size) for j, s in enumerate(sums)
        )
    rows = [taps.load((k * GROUP + j) * TAP_MULTIPLE, TAP_MULTIPLE, 4) for j in range(GROUP)]
    return tuple(
        sum((samples.channel(2 * i, 2) * tap for i, tap in enumerate(row.split())), total)
        for row, total in zip(rows, sums, strict=True)
    )


def filtered(
    segments: Segments,
    mixed: Native,
    pulse: Pulse,
    shape: float,
    span: int,
    rates: tuple[float, int] | None = None,
) -> Native:
    """Filter and resample padded rows, and drop the padding.

    `rates` are the samples a symbol before and after; by default the recording's and 3.
    """
    device, (before, after) = segments.device, rates or (segments.per_symbol, OVERSAMPLING)
    bank, lead = _filter_bank(pulse, shape, span, before, before / after, device)
    out = array_module(device).empty((len(mixed), segments.symbols * after), np.complex64)
    first, step = padding_of(before) - lead, round(2**32 * GROUP * before / after)
    _filter.run(device, (len(out), out.shape[1] // GROUP), mixed, first, step, bank, flat(out))
    return out
