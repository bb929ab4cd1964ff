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
    register_bytes,
    repeat,
    where,
)
from texels.modem.synchronisation._blocks import phasor
from texels.runtime import Native, array_module, compiled, flat, move

OVERSAMPLING = 3  # samples a symbol after the matched filter, the fewest that keep |y|² unaliased
MOST_SPAN = 16  # symbols that a filter reaches to each side
PHASES = 256  # of a polyphase filter, in each symbol
TAP_MULTIPLE = 8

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
    def padding(self) -> int:
        return padding_of(self.per_symbol)

    @property
    def length(self) -> int:
        return math.ceil(self.symbols * self.per_symbol) + 2 * self.padding

    def mixed(self, offset: Native, frequency: Native, gain: Native) -> Native:
        """Return the segments less a DC `offset`, scaled, and moved down by cycles a symbol."""
        xp = array_module(self.device)
        out = xp.empty((self.count, self.length), np.complex64)
        steps = xp.rint(frequency.astype(float) * (2**32 / self.per_symbol)).astype(np.int64)
        settings = offset.astype(np.complex64), steps, gain.astype(np.float32)
        _mix.run(
            self.device, out.shape, flat(self.samples), self.hop, self.recorded, *settings, flat(out)
        )
        return out


def padding_of(per_symbol: float) -> int:
    return math.ceil(MOST_SPAN * per_symbol) + 2 * TAP_MULTIPLE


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
        x, y = ((part - mean) * scale for part, mean in zip(parts, offset, strict=True))
        group.store(out, join_channels([x * cosine + y * sine, y * cosine - x * sine]))


@lru_cache(maxsize=16)
def _filter_bank(pulse: Pulse, shape: float, span: int, per_symbol: float, device: str) -> Native:
    """Return a row of taps for each fraction of a sample. Each tap is doubled, for I and Q."""
    taps, phases = -(-2 * span * per_symbol // TAP_MULTIPLE) * TAP_MULTIPLE, PHASES / per_symbol
    fractions = (np.arange(math.ceil(phases)) + 0.5) / math.ceil(phases)
    distance = np.arange(taps) - (taps // 2 - 1) - fractions[:, None]
    taper = np.sin(np.pi / 2 * np.clip(4 - 8 * abs(distance) / taps, 0, 1))
    bank = pulse(distance / per_symbol, shape) * taper / per_symbol
    return move(np.repeat(bank, 2, axis=1), device, np.float32)


@compiled(grain=1 << 14, tiled=False)
def _filter(span: Span, samples: Array, first: Value, step: Value, bank: Array, out: Array) -> None:
    """Filter at `first` plus multiples of `step`, which has 32 bits of fraction."""
    phases, width = bank.shape
    source, piece = samples.shifted(2 * (span.row[0] * samples.shape[1] + first)), 2 * TAP_MULTIPLE
    for group in span.groups(4):
        places = [(group.column + k) * step for k in range(group.lanes)]
        starts = [(2 * (at >> 32), ((at & 2**32 - 1) * phases >> 32) * width) for at in places]
        zeros = (cast(0, np.float32).spread(1, piece),) * group.lanes
        sums = join_lanes(repeat(width // piece, partial(_add_taps, source, bank, starts), zeros))
        while sums.channels > 2:
            half = sums.channels // 2
            sums = sums.channel(0, half) + sums.channel(half, half)
        group.store(out, sums)


def _add_taps(
    source: Array, bank: Array, starts: list[tuple[Value, Value]], k: Value, sums: tuple[Value, ...]
) -> tuple[Value, ...]:
    piece = 2 * TAP_MULTIPLE
    return tuple(
        total + source.load(at + k * piece, piece, 2) * bank.load(phase + k * piece, piece, piece)
        for total, (at, phase) in zip(sums, starts, strict=True)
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
    bank = _filter_bank(pulse, shape, span, before, device)
    out = array_module(device).empty((len(mixed), segments.symbols * after), np.complex64)
    first, step = padding_of(before) - (bank.shape[1] // 4 - 1), round(2**32 * before / after)
    _filter.run(device, out.shape, mixed, first, step, bank, flat(out))
    return out
