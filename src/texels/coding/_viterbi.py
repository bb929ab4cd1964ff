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


def _branch_costs(g1: Value, g2: Value) -> list[list[Value]]:
    """Return the cost of each pair of outputs."""
    costs = [[clip(sign * llr, 0, LARGEST_COST) for sign in (-1, 1)] for llr in (g1, g2)]
    return [[a + b for b in costs[1]] for a in costs[0]]


def _two_steps(metrics: Array, survivors: Array, branches: list, lanes: int) -> list[Value]:
    """Add, compare and select twice. Return two words for each step, with a bit for each state.

    Four neighbouring states lead to four others in two steps, so they stay in registers between.
    Costs are never negative, so their bits compare as integers, which is quicker.
    """
    words = [cast(0, np.uint32)] * 6
    for four in reversed(range(STATES // 4)):
        costs = {s: metrics.load_lanes(s * lanes, lanes) for s in range(4 * four, 4 * four + 4)}
        for step, branch in enumerate(branches):
            states = sorted({s // 2 + newest for s in costs for newest in (0, 32)}, reverse=True)
            before, costs = costs, {}
            for state in states:
                even, odd = (
                    before[r % STATES] + branch[(r & G1).bit_count() % 2][(r & G2).bit_count() % 2]
                    for r in (2 * state, 2 * state + 1)
                )
                even, odd = even.view(np.int32), odd.view(np.int32)
                costs[state] = minimum(odd, even).view(np.float32)
                k = 2 + state // 16 if step else state // 32
                words[k] = words[k] << 1 | (odd - even).view(np.uint32) >> 31
        for state, cost in costs.items():
            survivors.store(state * lanes, cost)
    return [words[0], words[1], words[2] | words[3] << 16, words[4] | words[5] << 16]


def _reader(
    group: LaneGroup, llr: Array, row: Value, first: Value, width: int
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

    def branch(step: Value) -> list[list[Value]]:
        early = where(step < margin, bias, 0)
        outputs = 2 * step, 2 * step + 1
        return _branch_costs(
            *(read(schedule.offsets.load(k)) * schedule.signs.load(k) + early for k in outputs)
        )

    def back(state: Value, step: Value) -> Value:
        low, high = (decisions.load_lanes((2 * step + k) * stride, lanes) for k in (0, 1))
        return (state << 1 & STATES - 1) | (where(state < 32, low, high) >> (state & 31) & 1)

    def trace_byte(k: Value, state: Value) -> Value:
        byte, at = cast(0, np.uint32), BLOCK_STEPS // 8 - 1 - k
        for bit in range(8):
            byte, state = byte | state >> 5 << bit, back(state, margin + 8 * at + 7 - bit)
        data.store(block * (BLOCK_STEPS // 8) + at, byte)
        return state

    buffers = [scratch(np.float32, STATES * lanes) for _ in range(2)]
    for state in range(STATES):
        buffers[0].store(state * lanes, cast(0, np.float32).spread(lanes))
    for four_steps in count(0, steps, 4):
        for half in 0, 1:
            step = four_steps + 2 * half
            branches = [branch(step), branch(step + 1)]
            for k, word in enumerate(_two_steps(buffers[half], buffers[1 - half], branches, lanes)):
                decisions.store((2 * step + k) * stride, word)
    metrics = [buffers[0].load_lanes(state * lanes, lanes) for state in range(STATES)]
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
