"""Smoothing whose length adapts to the noise, and to how fast the signal changes.

Eight two-sided exponential windows run side by side. Each predicts every value from its neighbours
alone, and the windows are blended according to their recent errors: leave-one-out cross-validation.
A steady, weak signal so gets a long window, and a fade or phase noise gets a short one.
"""

import math
from functools import cache, partial

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Team,
    Value,
    cast,
    clip,
    fast_exp2,
    join_channels,
    minimum,
    repeat,
    shared,
)
from texels.modem.synchronisation._blocks import channel_sum, constants
from texels.runtime import Native, array_module, compiled, move

WINDOWS = 8
STORED = 4 * WINDOWS  # for each value: the real and imaginary sums, the weights and the errors
TINY = 1e-12  # keeps sums from becoming subnormal, which is slow
State = tuple[Value, ...]


def _carried(team: Team, totals: State, factor: Value, backwards: bool) -> State:
    """Return the state that a linear recurrence has when it reaches this thread's part of a row.

    Over a part, the recurrence multiplies its state by `factor` and adds `totals`.
    """
    size, rank = WINDOWS * (len(totals) + 1), team.rank
    parts = shared(np.float32, team.size * size)
    for j, value in enumerate((*totals, factor)):
        parts.store(rank * size + j * WINDOWS, value.spread(1, WINDOWS), WINDOWS)
    team.wait()

    def advance(k: Value, state: State) -> State:
        first = (team.size - 1 - k if backwards else k) * size
        *added, kept = (parts.load(first + j, WINDOWS, WINDOWS) for j in range(0, size, WINDOWS))
        return tuple(old * kept + new for old, new in zip(state, added, strict=True))

    zeros = (cast(0, np.float32).spread(1, WINDOWS),) * len(totals)
    return repeat(team.size - 1 - rank if backwards else rank, advance, zeros)


@compiled(team=True, threads=32, grain=2)
def _smooth(
    team: Team,
    values: Array,
    weights: Array,
    shortest: Value,
    memory: Value,
    work: Array,
    out: Array,
) -> None:
    """Smooth a row. On the GPU each thread takes a part, and is handed the states at its ends."""
    width, is_shared = values.shape[1], team.size > 1
    each = (width + team.size - 1) // team.size
    first, length = team.index * width + team.rank * each, clip(width - team.rank * each, 0, each)
    log_decay = -math.log2(math.e) / (shortest * constants(2 ** np.arange(WINDOWS)))
    log_retained = -math.log2(math.e) / memory
    decay, retained = fast_exp2(log_decay), fast_exp2(log_retained)
    zeros = cast(0, np.float32).spread(1, WINDOWS)

    def read(k: Value) -> State:
        weight, (x, y) = weights.load(first + k) + TINY, values.load(2 * (first + k), 2, 2).split()
        return x * weight + TINY**2, y * weight + TINY**2, weight

    def added(k: Value, sums: State) -> State:
        return tuple((total + new) * decay for total, new in zip(sums, read(k), strict=True))

    def load(k: Value, parts: int) -> State:
        at = (first + k) * STORED
        return tuple(work.load(at + j * WINDOWS, WINDOWS, WINDOWS) for j in range(parts))

    def store(k: Value, parts: State) -> None:
        for j, part in enumerate(parts):
            work.store((first + k) * STORED + j * WINDOWS, part, WINDOWS)

    def error(own: State, others: State) -> Value:
        inverses = 1 / own[2], 1 / others[2]
        dx, dy = (own[j] * inverses[0] - others[j] * inverses[1] for j in (0, 1))
        return (dx * dx + dy * dy) * own[2] + TINY**2

    def forward(k: Value, sums: State) -> State:
        store(k, sums)
        return added(k, sums)

    def backward(step: Value, state: State) -> State:
        (*sums, later, at_end), k = state, length - 1 - step
        x, y, weight = (a + b for a, b in zip(load(k, 3), sums, strict=True))
        own_error = error(read(k), others := (x, y, weight + TINY))
        store(k, (*others, later := later * retained + own_error))
        if is_shared:
            at_end += own_error * fast_exp2(log_retained * (step + 1))
        return *added(k, tuple(sums)), later, at_end

    def blend(k: Value, earlier: Value) -> Value:
        own, (x, y, weight, later) = read(k), load(k, 4)
        if is_shared:
            later += beyond * fast_exp2(log_retained * (length - k))
        errors = least = earlier + later
        while (half := least.channels // 2) > 0:
            least = minimum(least.channel(0, half), least.channel(half, half))
        share = fast_exp2((1 - errors * (1 / least)) * (2 * memory)) + TINY
        share = share / (channel_sum(share) * (weight + own[2]))
        parts = [channel_sum((x + own[0]) * share), channel_sum((y + own[1]) * share)]
        out.store(2 * (first + k), join_channels(parts), 2)
        return (earlier + error(own, (x, y, weight))) * retained

    before: State = (zeros,) * 3
    after, earlier = before, zeros
    if is_shared:
        factor = fast_exp2(log_decay * length)
        before = _carried(team, repeat(length, added, before), factor, False)
        reverse = repeat(length, lambda k, sums: added(length - 1 - k, sums), after)
        after = _carried(team, reverse, factor, True)
    repeat(length, forward, before)
    *_, at_start, at_end = repeat(length, backward, (*after, zeros, zeros))
    if is_shared:
        factor = fast_exp2(log_retained * length)
        (earlier,) = _carried(team, (at_end,), factor, False)
        (beyond,) = _carried(team, (at_start,), factor, True)
    repeat(length, blend, earlier)


def smoothed(
    device: str, values: Native, weights: Native, shortest: float, memory: float
) -> Native:
    """Smooth each row of real or complex values, which have float32 weights.

    The windows' time constants double from `shortest`. `memory` is that of their errors.
    """
    xp = array_module(device)
    given = xp.ascontiguousarray(values, np.complex64)
    out, work = xp.empty_like(given), xp.empty(given.size * STORED, np.float32)
    constants = np.float32(shortest), np.float32(memory)
    _smooth.run(device, len(given), given, xp.ascontiguousarray(weights), *constants, work, out)
    return out if values.dtype.kind == "c" else xp.ascontiguousarray(out.real)


@compiled(tiled=False)
def _correlate(span: Span, padded: Array, taps: Array, out: Array) -> None:
    for group in span.groups(32):
        first = span.row[0] * padded.shape[1] + group.column
        add = partial(_add_tap, padded.shifted(first), taps)
        group.store(out, repeat(taps.size, add, cast(0, np.float32).spread(group.lanes)))


def _add_tap(values: Array, taps: Array, k: Value, total: Value) -> Value:
    return total + values.load_lanes(k, total.lanes) * taps[k]


@cache
def _window(device: str, reach: int, power: int) -> Native:
    """Return a Gaussian that is cut at three deviations, times a power of the distance in those."""
    distance = np.linspace(-3, 3, 2 * reach + 1)
    window = np.exp(-(distance**2) / 2)
    return move(window / window.sum() * distance**power, device, np.float32)


def blurred(device: str, values: Native, reach: int, power: int = 0) -> Native:
    """Sum real rows in a Gaussian window, whose deviation is a third of `reach`.

    Each value is also weighted by a `power` of its distance. Beyond its ends, a row is zero. With
    no power, the weights add up to 1.
    """
    xp, (rows, length) = array_module(device), values.shape
    padded = xp.zeros((rows, length + 2 * reach + 32), np.float32)
    padded[:, reach : reach + length] = values
    out = xp.empty(values.shape, np.float32)
    _correlate.run(device, out.shape, padded, _window(device, reach, power), out)
    return out


def fitted_line(device: str, values: Native, weights: Native, reach: int) -> Native:
    """Return a weighted local linear regression, in the window of `blurred`."""
    w0, w1, w2 = (blurred(device, weights, reach, k) for k in range(3))
    weighted = weights * values
    v0, v1 = (blurred(device, weighted, reach, k) for k in range(2))
    mean, centre = v0 / w0, w1 / w0
    return mean - centre * (v1 / w0 - mean * centre) / (w2 / w0 - centre * centre + 0.01)
