"""The Viterbi decoder of the k = 7 code, which works on overlapping blocks of a stream.

Each lane, or GPU thread, decodes one block. It starts `margin` steps early with all states equally
likely, and traces back from `margin` steps beyond the end. A state is the last six bits, with the
newest as its highest.

A branch costs the magnitude of each soft bit that it contradicts. The best path's cost then stays
small, so float32 needs no scaling or normalisation, and sums are the same on every device.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    all_of,
    cast,
    clip,
    count,
    minimum,
    on_gpu,
    register_bytes,
    repeat,
    scratch,
    transpose,
    when,
    where,
)
from texels.runtime import CPU, Native, array_module, compiled

G1, G2 = 0o171, 0o133
STATES = 64
BLOCK_STEPS = 840  # whole bytes, and whole periods of every puncturing pattern
MOST_STEPS = 1280  # of a block with its margins
MOST_SOFT_BITS = 2048  # that those steps read
LARGEST_COST = 1e30
TIE_BREAK = 1e-30  # in favour of an encoder that starts from state 0
GPU_BLOCKS = 1 << 17  # in one launch, whose decisions take 1 GB


class Schedule(NamedTuple):
    """Where each step of a block finds the outputs of G1 and G2, as arrays of steps × 2.

    A block reads `width` soft bits, from `lead` before its own first. `offsets` count from there.
    `signs` are -1 for an inverted bit, and 0 for a punctured one.
    """

    offsets: Native
    signs: Native
    lead: int
    width: int
    margin: int


def _add_compare_select(
    metrics: tuple[Value, ...], g1: Value, g2: Value
) -> tuple[tuple[Value, ...], list[Value]]:
    """Return the next path metrics, and two words with a bit for each state's predecessor."""
    costs = [[clip(sign * llr, 0, LARGEST_COST) for sign in (-1, 1)] for llr in (g1, g2)]
    branch = [[a + b for b in costs[1]] for a in costs[0]]
    survivors, words = list(metrics), [cast(0, np.uint32)] * 2
    for pair in reversed(range(STATES // 2)):
        for newest in 0, 1:
            state = pair + newest * STATES // 2
            even, odd = (
                metrics[r % STATES] + branch[(r & G1).bit_count() % 2][(r & G2).bit_count() % 2]
                for r in (2 * state, 2 * state + 1)
            )
            survivors[state] = minimum(odd, even)
            words[newest] = words[newest] << 1 | (odd - even).view(np.uint32) >> 31
    return tuple(survivors), words


def _reader(
    group: LaneGroup, llr: Array, row: Value, first: Value, width: Value
) -> Callable[[Value], Value]:
    """Return a function for each lane's soft bit at an offset from `first`, or 0 outside its row.

    The CPU first transposes the lanes' blocks, so that one load serves them all.
    """
    length, lanes = llr.shape[1], group.lanes

    def checked(offset: Value) -> Value:
        at = first + offset
        return where((at >= 0) & (at < length), llr.load(row * length + clip(at, 0, length - 1)), 0)

    if on_gpu():
        return checked
    staged, starts = scratch(np.float32, MOST_SOFT_BITS * lanes), row * length + first
    for k in count(0, width, lanes):
        is_inside = all_of((first + k >= 0) & (first + k + lanes <= length))
        with when(is_inside, likely=True):
            square = transpose([llr.load(starts.lane(j) + k, lanes) for j in range(lanes)])
            for j, soft_bits in enumerate(square):
                staged.store((k + j) * lanes, soft_bits)
        with when(~is_inside):
            for offset in count(k, k + lanes):
                staged.store(offset * lanes, checked(offset))
    return lambda offset: staged.load_lanes(offset * lanes, lanes)


def _decode_group(
    group: LaneGroup,
    llr: Array,
    rows: Array,
    starts: Array,
    schedule: Schedule,
    history: Array,
    data: Array,
    costs: Array,
) -> None:
    """Decode the block at each start into a row of packed bits, and store its best path's cost."""
    steps, margin = schedule.offsets.shape[0], schedule.margin
    lanes, block = group.lanes, group.index()  # Dead lanes repeat the last block.
    start = starts.load(block)
    read = _reader(group, llr, rows.load(block), start - schedule.lead, schedule.width)
    if on_gpu():
        decisions, stride = history.shifted(group.first), starts.size
    else:
        decisions, stride = scratch(np.uint32, 2 * MOST_STEPS * lanes), lanes
    bias = where(start == 0, np.float32(TIE_BREAK), 0)

    def forward(step: Value, metrics: tuple[Value, ...]) -> tuple[Value, ...]:
        g1, g2 = (
            read(schedule.offsets.load(k)) * schedule.signs.load(k) + where(step < margin, bias, 0)
            for k in (2 * step, 2 * step + 1)
        )
        metrics, words = _add_compare_select(metrics, g1, g2)
        for k, word in enumerate(words):
            decisions.store((2 * step + k) * stride, word)
        return metrics

    def back(state: Value, step: Value) -> Value:
        low, high = (decisions.load_lanes((2 * step + k) * stride, lanes) for k in (0, 1))
        return (state << 1 & STATES - 1) | (where(state < 32, low, high) >> (state & 31) & 1)

    def trace_byte(k: Value, state: Value) -> Value:
        byte, at = cast(0, np.uint32), BLOCK_STEPS // 8 - 1 - k
        for bit in range(8):
            byte, state = byte | state >> 5 << bit, back(state, margin + 8 * at + 7 - bit)
        data.store(block * (BLOCK_STEPS // 8) + at, byte)
        return state

    metrics = repeat(steps, forward, (cast(0, np.float32).spread(lanes),) * STATES)
    least, best = reduce(minimum, metrics), cast(0, np.uint32).spread(lanes)
    for state in reversed(range(STATES)):
        best = where(metrics[state] == least, state, best)
    group.store(costs, least)
    last = repeat(margin, lambda k, state: back(state, steps - 1 - k), best)
    repeat(BLOCK_STEPS // 8, trace_byte, last)


@compiled(grain=16, threads=64)
def _decode_blocks(span: Span, *arguments: Any) -> None:
    for group in span.groups(register_bytes() // 4):
        _decode_group(group, *arguments)


def viterbi(
    device: str, llr: Native, rows: Native, starts: Native, schedule: Schedule
) -> tuple[Native, Native]:
    """Return the packed bits and the cost of the blocks at these starts, in these rows of `llr`."""
    xp, blocks = array_module(device), len(starts)
    data, costs = xp.empty((blocks, BLOCK_STEPS // 8), np.uint8), xp.empty(blocks, np.float32)
    batch = max(blocks, 1) if device == CPU else GPU_BLOCKS
    words = 0 if device == CPU else 2 * len(schedule.offsets) * min(batch, blocks)
    history = xp.empty(words, np.uint32)
    for first in range(0, blocks, batch):
        part = slice(first, first + batch)
        places = rows[part], starts[part]
        _decode_blocks.run(
            device, len(places[0]), llr, *places, schedule, history, data[part], costs[part]
        )
    return data, costs
