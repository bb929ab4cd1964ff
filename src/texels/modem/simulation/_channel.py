"""The kernel that draws labels, adds noise, decides and counts errors, all in registers."""

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    bitwise_count,
    cast,
    fast_log,
    fma,
    maximum,
    on_circle,
    philox,
    repeat,
    sqrt,
    uniform,
    when,
    where,
)
from texels.modem.constellations._hard import LANES, load_point, nearest
from texels.modem.constellations._lookup import LookupTables
from texels.runtime import compiled

BLOCK_SYMBOLS = 128  # the symbols that one item of the kernel sends
COUNTER_ROWS = 256  # copies of the counts, so that few threads add to the same one

Counts = tuple[Value, ...]


def _noise_power(probability: Value, fading: bool) -> Value:
    """Return the value of |n|² / N0 that the noise exceeds with this probability.

    A receiver that knows the fade h decides on x + n / h. That noise is circular too, and its power
    is a ratio of two exponential variables, which exceeds t with probability 1 / (1 + t).
    """
    return maximum((1 - probability) / probability if fading else -fast_log(probability), 0)


@compiled(grain=64)
def count_errors(
    span: Span,
    tables: LookupTables,
    variance: Value,
    fading: bool,
    seed: Value,
    stream: Value,
    first: Value,
    counters: Array,
) -> None:
    """Add up the bit errors, the symbol errors, and the square of each symbol's bit errors.

    Item `i` sends block `first + i`. Each symbol's label and noise come from one Philox draw, whose
    counter is its block, its position in the block, and `stream`.
    """
    bits = tables.bits_per_symbol
    for group in span.groups(LANES):
        block = first + group.first + group.lane_numbers()
        counter = block.astype(np.uint32), (block >> 32).astype(np.uint32)

        def send(k: Value, counts: Counts, counter: Counts = counter) -> Counts:
            high, low, angle, payload = philox((*counter, k, stream), seed)
            sent = payload >> 32 - bits
            magnitude = sqrt(variance * _noise_power(uniform(high, low), fading))
            (x, y), (cosine, sine) = load_point(tables.points, sent).split(), on_circle(angle)
            wrong = bitwise_count(
                sent ^ nearest(tables, fma(magnitude, cosine, x), fma(magnitude, sine, y))
            )
            increments = wrong, (wrong != 0).astype(np.uint32), wrong * wrong
            return tuple(a + b for a, b in zip(counts, increments, strict=True))

        zeros = cast(0, np.uint32).spread(group.lanes)
        counts: Counts = repeat(cast(BLOCK_SYMBOLS, np.uint32), send, (zeros,) * 3)
        for k, count in enumerate(counts):
            live = where(group.is_live(), count, 0)
            total = sum((live.lane(lane) for lane in range(1, group.lanes)), live.lane(0))
            with when(total != 0):
                counters.atomic_add((group.first & COUNTER_ROWS - 1) * 3 + k, total)
