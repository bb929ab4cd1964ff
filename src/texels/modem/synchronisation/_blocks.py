"""Kernels on blocks of 16 symbols, which is the spacing of every track of timing and phase.

Arrays have a row for each segment of the recording. Phases are in turns. A track has a *knot* at
each end of each block, and is linear between them.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Static,
    Value,
    cast,
    clip,
    fma,
    join_channels,
    minimum,
    rint,
    where,
)
from texels.runtime import Native, array_module, compiled, flat, fourier, move

BLOCK = 16
SILENCE = 1e-4  # of a segment's mean power, under which a block counts as empty


def phasor(turns: Value) -> tuple[Value, Value]:
    """Return the cosine and sine, to 1e-5, by doubling the angle of a Taylor series."""
    half = (turns - rint(turns)) * math.pi
    square, terms = half * half, [(-1) ** (k // 2) / math.factorial(k) for k in range(11)]
    cosine, sine = (
        reduce(lambda total, term: fma(total, square, term), series[-2::-1], series[-1])
        for series in (terms[::2], terms[1::2])
    )
    sine *= half
    return cosine * cosine - sine * sine, 2 * sine * cosine


def constants(numbers: Iterable[float]) -> Value:
    return join_channels([cast(number, np.float32) for number in numbers])


def channel_sum(value: Value, keep: int = 1) -> Value:
    """Add the upper half of the channels to the lower, until `keep` are left."""
    while value.channels > keep:
        half = value.channels // 2
        value = value.channel(0, half) + value.channel(half, half)
    return value


def load_block(array: Array, block: Value) -> tuple[Value, Value]:
    """Return the real and the imaginary parts of a block, as channels."""
    pairs = array.load(2 * BLOCK * block, 2 * BLOCK, multiple=2 * BLOCK)
    return pairs.shuffle(range(0, 2 * BLOCK, 2), 1), pairs.shuffle(range(1, 2 * BLOCK, 2), 1)


def _store_block(array: Array, block: Value, real: Value, imag: Value) -> None:
    order = [k // 2 + k % 2 * BLOCK for k in range(2 * BLOCK)]
    array.store(2 * BLOCK * block, join_channels([real, imag]).shuffle(order, 1), 2 * BLOCK)


@compiled(grain=4096, tiled=False)
def _derotate(span: Span, points: Array, phase: Array, summed: bool, out: Array) -> None:
    for group in span.groups():
        start, end = (phase[span.row[0], group.column + k] for k in (0, 1))
        slope = (end - start).astype(np.float32) / BLOCK
        first = (start - rint(start)).astype(np.float32)
        cosine, sine = phasor(first + slope * constants(range(BLOCK)))
        x, y = load_block(points, group.first)
        x, y = x * cosine + y * sine, y * cosine - x * sine
        if summed:
            group.store(out, join_channels([channel_sum(x), channel_sum(y)]))
        else:
            _store_block(out, group.first, x, y)


def derotated(device: str, points: Native, phase: Native, summed: bool = False) -> Native:
    """Remove a phase that is given as float64 knots. With `summed`, return each block's sum."""
    shape = len(points), points.shape[1] // BLOCK
    out = array_module(device).empty(shape if summed else points.shape, np.complex64)
    _derotate.run(device, shape, flat(points), phase, summed, flat(out))
    return out


@compiled(grain=4096)
def _raise(span: Span, points: Array, order: int, out: Array) -> None:
    for group in span.groups():
        x, y = load_block(points, group.first)
        power = x * x + y * y
        scale = 1 / (channel_sum(power) / BLOCK + 10 * SILENCE)
        x, y = (x * x - y * y) * scale, 2 * x * y * scale
        if order == 4:
            scale = 1 / (power * scale + 0.25)
            x, y = (y * y - x * x) * scale, -2 * x * y * scale
        _store_block(out, group.first, x, y)


def without_modulation(device: str, points: Native, order: int) -> Native:
    """Multiply each point's angle by `order`, 2 or 4, and square its size relative to its block's.

    That leaves a spectral line at `order` times the carrier. Its phase is 0 for points on the real
    axis (order 2) or on the diagonals (order 4).
    """
    out = array_module(device).empty_like(points)
    _raise.run(device, points.size // BLOCK, flat(points), Static(order), flat(out))
    return out


def unwrapped(device: str, phasors: Native) -> Native:
    """Return knots of continuous phase, for phasors at the centres of the blocks."""
    xp = array_module(device)
    turns = xp.arctan2(phasors.imag, phasors.real) * np.float32(0.5 / math.pi)
    turns[:, 1:] -= xp.cumsum(xp.rint(turns[:, 1:] - turns[:, :-1]), axis=1)
    return knots_of(device, turns)


def knots_of(device: str, centres: Native) -> Native:
    """Return the knots of a track that is given at the centres of the blocks."""
    padded = array_module(device).concatenate([centres[:, :1], centres, centres[:, -1:]], axis=1)
    return (padded[:, 1:] + padded[:, :-1]) * np.float32(0.5)


@compiled(grain=1 << 14, tiled=False)
def _interpolate(span: Span, track: Array, places: Array, out: Array) -> None:
    row, last = span.row[0], track.shape[1] - 1
    for group in span.groups():
        place = clip(places[minimum(row, places.shape[0] - 1), group.column], 0, last)
        below = minimum(place.astype(np.int64), last - 1)
        low, high = track[row, below], track[row, below + 1]
        group.store(out, low + (high - low) * (place - below))


def interpolated(device: str, track: Native, places: Native) -> Native:
    """Return each row of a track at its own fractional indices, or at one row of them for all.

    The track's ends are held.
    """
    out = array_module(device).empty((len(track), places.shape[1]), track.dtype)
    _interpolate.run(device, out.shape, track, places, out)
    return out


@compiled(grain=1 << 14, threads=128, tiled=False)
def _cut_windows(
    span: Span,
    series: Array,
    starts: Array,
    length: Value,
    first: Value,
    hop: Value,
    taper: Array,
    out: Array,
) -> None:
    row, window = span.row
    source, offset = series.shifted(2 * starts[row]), first + window * hop
    for group in span.groups(16):
        at = offset + group.column
        is_inside = (at >= 0) & (at + group.lanes <= length)
        pairs = replace(group, first=where(is_inside, at, 0)).load(source, 2)
        group.store(out, pairs * where(is_inside, taper.load_lanes(group.column, group.lanes), 0))


def spectrogram(
    device: str, series: Native, starts: Native, length: int, places: range, taper: np.ndarray
) -> Native:
    """Return the spectra of windows at some places, in the rows of `length` that begin at `starts`.

    A row is zero beyond its ends. A window that crosses one must do so at a multiple of 16.
    """
    out = array_module(device).empty((len(starts), len(places), len(taper)), np.complex64)
    layout = starts, length, places.start, places.step, move(taper, device, np.float32)
    _cut_windows.run(device, out.shape, flat(series), *layout, flat(out))
    return fourier(device, out)
