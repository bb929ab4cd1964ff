"""Symbol timing, from the spectral line that |y|² has at the symbol rate (Oerder and Meyr)."""

from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Static, join_channels
from texels.modem.synchronisation._blocks import (
    BLOCK,
    SILENCE,
    channel_sum,
    constants,
    interpolated,
    phasor,
    unwrapped,
)
from texels.modem.synchronisation._segments import OVERSAMPLING
from texels.modem.synchronisation._smoothing import smoothed
from texels.runtime import Native, array_module, compiled, flat, fourier
from texels.texture import Sampler, Texture

MOST_CLOCK_ERROR = 0.01
CLOCK_FOUND = 18  # times the mean of the line's spectrum; in noise its peak is about 7
SHORTEST, MEMORY = 4, 128  # in blocks


class Timing(NamedTuple):
    """Symbol k of a segment is at time k + `delay`, in symbols, which is given at the knots of k.

    `evidence` is above 1 for each segment whose line is clear of the noise. `present` is near 0 for
    each block that is silent, and otherwise near 1.
    """

    delay: Native
    evidence: Native
    present: Native


@compiled(grain=2048)
def _clock_line(span: Span, filtered: Array, line: Array, present: Array) -> None:
    """Store each block's Fourier coefficient of |y|² at the symbol rate, over its sum of |y|²."""
    size = 2 * BLOCK * OVERSAMPLING
    turns = np.arange(size) // 2 / OVERSAMPLING
    tables = np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns), np.ones(size)
    for group in span.groups():
        pieces = {k: filtered.load(group.first * size + k, 16, 16) for k in range(0, size, 16)}
        real, imag, energy = (
            channel_sum(sum(x * x * constants(table[k : k + 16]) for k, x in pieces.items()))  # type: ignore[arg-type]
            for table in tables
        )
        scale = 1 / (energy + SILENCE * BLOCK * OVERSAMPLING)
        group.store(line, join_channels([real * scale, imag * scale]))
        group.store(present, energy * scale)


@compiled(tiled=False)
def _turn(span: Span, line: Array, rates: Array, out: Array) -> None:
    for group in span.groups(16):
        cosine, sine = phasor(rates[span.row[0]] * (group.position(np.float32)[1] + 0.5))
        x, y = group.load(line, 2).split()
        group.store(out, join_channels([x * cosine + y * sine, y * cosine - x * sine]))


def clock_line(device: str, filtered: Native) -> tuple[Native, Native]:
    """Return the line's complex amplitude in each block, and whether the block is present."""
    xp, shape = array_module(device), (len(filtered), filtered.shape[1] // (BLOCK * OVERSAMPLING))
    line, present = xp.empty(shape, np.complex64), xp.empty(shape, np.float32)
    _clock_line.run(device, line.size, flat(filtered), flat(line), flat(present))
    return line, present


def find_timing(device: str, filtered: Native) -> Timing:
    """Find each segment's clock rate by a Fourier transform, and then follow the line's phase."""
    line, present = clock_line(device, filtered)
    xp, shape = array_module(device), line.shape
    size = 1 << (3 * shape[1]).bit_length()
    padded = xp.zeros((shape[0], size), np.complex64)
    padded[:, : shape[1]] = line
    reach = round(MOST_CLOCK_ERROR * BLOCK * size)
    spectrum = fourier(device, padded)
    power = abs(xp.concatenate([spectrum[:, -reach:], spectrum[:, : reach + 1]], axis=1)) ** 2
    strength = power.max(axis=1) / (power.mean(axis=1) + np.float32(1e-30))
    rate = ((power.argmax(axis=1) - reach) / size * (strength > CLOCK_FOUND / 2)).astype(np.float32)
    _turn.run(device, shape, flat(line), rate, flat(line))
    knots = xp.arange(shape[1] + 1, dtype=np.float32)
    phase = unwrapped(device, smoothed(device, line, present, SHORTEST, MEMORY))
    return Timing(delay_of(device, phase + rate[:, None] * knots), strength / CLOCK_FOUND, present)


def delay_of(device: str, phase: Native) -> Native:
    """Return the delay at the knots of the symbol number, with none in the middle of a segment.

    `phase` is that of the clock against the nominal one, at the knots of time.
    """
    xp = array_module(device)
    whole = xp.rint(phase[:, phase.shape[1] // 2, None])
    phase, knots = (whole - phase).astype(np.float32), xp.arange(phase.shape[1], dtype=np.float32)
    delay = phase
    for _ in range(2):
        delay = interpolated(device, phase, knots + delay / BLOCK)
    return delay


@compiled(grain=1 << 14, tiled=False)
def _sample(span: Span, filtered: Sampler, delay: Array, per_symbol: int, out: Array) -> None:
    size = BLOCK * per_symbol
    for group in span.groups(8):
        row, point = group.position(np.int32)
        start, end = (delay[row, group.column // size + k] for k in (0, 1))
        offset = start + (end - start) * ((point & size - 1).astype(np.float32) / size)
        time = point.astype(np.float32) * (OVERSAMPLING / per_symbol) + offset * OVERSAMPLING
        group.store(out, join_channels(list(filtered.at((row.astype(np.float32), time)))))


def resampled(device: str, filtered: Native, delay: Native, per_symbol: int = 1) -> Native:
    """Return the filtered signal at the symbols' times, or at `per_symbol` points in each."""
    rows, symbols = len(filtered), filtered.shape[1] // OVERSAMPLING
    pairs = filtered.view(np.float32).reshape(rows, -1, 2)
    texture = Texture(pairs, ndim=2, filter=("nearest", "catmull-rom"))
    out = array_module(device).empty((rows, symbols * per_symbol), np.complex64)
    _sample.run(device, out.shape, texture, delay, Static(per_symbol), flat(out))
    return out
