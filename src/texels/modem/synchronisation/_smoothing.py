"""Smoothing whose length adapts to the noise, and to how fast the signal changes.

Eight two-sided exponential windows run side by side. Each predicts every value from its neighbours
alone, and the windows are blended according to their recent errors: leave-one-out cross-validation.
A steady, weak signal so gets a long window, and a fade or phase noise gets a short one.
"""

from functools import partial

import numpy as np

from texels.compiler import Array, Span, Value, cast, fast_exp2, join_channels, minimum, repeat
from texels.modem.synchronisation._blocks import channel_sum, constants
from texels.runtime import Native, array_module, compiled, move

WINDOWS = 8
STORED = 4 * WINDOWS  # for each value: the real and imaginary sums, the weights and the errors
TINY = 1e-12  # keeps sums from becoming subnormal, which is slow
State = tuple[Value, ...]


def _smooth_row(
    row: Value,
    values: Array,
    weights: Array,
    shortest: Value,
    memory: Value,
    work: Array,
    out: Array,
) -> None:
    length, decay = values.shape[1], fast_exp2(-1.4427 / (shortest * constants(2 ** np.arange(8))))
    retained, zeros = 1 - 1 / memory, cast(0, np.float32).spread(1, WINDOWS)

    def read(k: Value) -> State:
        weight, (x, y) = weights[row, k] + TINY, values.load(2 * (row * length + k), 2, 2).split()
        return x * weight + TINY**2, y * weight + TINY**2, weight

    def load(k: Value) -> State:
        at = (row * length + k) * STORED
        return tuple(work.load(at + j * WINDOWS, WINDOWS, WINDOWS) for j in range(4))

    def store(k: Value, parts: State) -> None:
        for j, part in enumerate(parts):
            work.store((row * length + k) * STORED + j * WINDOWS, part, WINDOWS)

    def error(own: State, others: State) -> Value:
        dx, dy = (own[j] / own[2] - others[j] / others[2] for j in (0, 1))
        return (dx * dx + dy * dy) * own[2] + TINY**2

    def forward(k: Value, sums: State) -> State:
        store(k, sums)
        return tuple((total + new) * decay for total, new in zip(sums, read(k), strict=True))

    def backward(step: Value, state: State) -> State:
        (*sums, errors), k = state, length - 1 - step
        own, others = read(k), tuple(a + b for a, b in zip(load(k), sums, strict=False))
        errors = errors * retained + error(own, others)
        store(k, (*others, errors))
        return *((total + new) * decay for total, new in zip(sums, own, strict=True)), errors

    def blend(k: Value, earlier: Value) -> Value:
        own, (x, y, weight, later) = read(k), load(k)
        errors = least = earlier + later
        while least.channels > 1:
            least = minimum(
                *(least.channel(j, least.channels // 2) for j in (0, least.channels // 2))
            )
        share = fast_exp2((1 - errors / least) * (2 * memory)) + TINY
        share = share / (channel_sum(share) * (weight + own[2]))
        parts = [channel_sum((x + own[0]) * share), channel_sum((y + own[1]) * share)]
        out.store(2 * (row * length + k), join_channels(parts), 2)
        return (earlier + error(own, (x, y, weight))) * retained

    empty = zeros, zeros, zeros + TINY
    repeat(length, forward, empty)
    repeat(length, backward, (*empty, zeros))
    repeat(length, blend, zeros)


@compiled(grain=2, threads=32)
def _smooth(span: Span, *arguments: object) -> None:
    for group in span.groups():
        _smooth_row(group.first, *arguments)  # type: ignore[arg-type]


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


def correlated(device: str, values: Native, taps: np.ndarray) -> Native:
    """Correlate real rows with an odd number of taps. Beyond its ends, a row is zero."""
    xp, (rows, length), half = array_module(device), values.shape, len(taps) // 2
    padded = xp.zeros((rows, length + 2 * half + 32), np.float32)
    padded[:, half : half + length] = values
    out = xp.empty(values.shape, np.float32)
    _correlate.run(device, out.shape, padded, move(taps, device, np.float32), out)
    return out


def fitted_line(device: str, values: Native, weights: Native, width: float) -> Native:
    """Return a weighted local linear regression, in a Gaussian window of this deviation."""
    distance = np.arange(-round(3 * width), round(3 * width) + 1) / width
    window = np.exp(-(distance**2) / 2)
    w0, w1, w2 = (correlated(device, weights, window * distance**k) for k in range(3))
    v0, v1 = (correlated(device, weights * values, window * distance**k) for k in range(2))
    mean, centre = v0 / w0, w1 / w0
    return mean - centre * (v1 / w0 - mean * centre) / (w2 / w0 - centre * centre + 0.01)
