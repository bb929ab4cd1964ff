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
from texels.modem.constellations._hard import LANES, nearest, point
from texels.modem.constellations._lookup import Tables
from texels.runtime import compiled

RUN = 128  # symbols in an item
TALLIES = 256  # rows of counts, so that few threads add to the same one

Counts = tuple[Value, ...]


def _noise_power(chance: Value, fading: bool) -> Value:
    """The |n|² / N0 that is exceeded with this chance.

    A receiver that knows the fade h decides on x + n / h. That noise is circular too, and its power
    is a ratio of two exponential variables, which exceeds t with chance 1 / (1 + t).
    """
    return maximum((1 - chance) / chance if fading else -fast_log(chance), 0)


@compiled(grain=64)
def count_errors(
    span: Span,
    tables: Tables,
    variance: Value,
    fading: bool,
    seed: Value,
    stream: Value,
    first: Value,
    tallies: Array,
) -> None:
    """Add up wrong bits, wrong symbols, and the squares of each symbol's wrong bits."""
    bits = sum(len(part.places) for part in tables.parts)
    for group in span.groups(LANES):
        item = first + group.first + group.lane_numbers()
        place = item.astype(np.uint32), (item >> 32).astype(np.uint32)

        def send(k: Value, counts: Counts, place: Counts = place) -> Counts:
            high, low, angle, payload = philox((*place, k, stream), seed)
            sent = payload >> 32 - bits
            size = sqrt(variance * _noise_power(uniform(high, low), fading))
            (x, y), (cosine, sine) = point(tables.points, sent).split(), on_circle(angle)
            wrong = bitwise_count(sent ^ nearest(tables, fma(size, cosine, x), fma(size, sine, y)))
            more = wrong, (wrong != 0).astype(np.uint32), wrong * wrong
            return tuple(a + b for a, b in zip(counts, more, strict=True))

        none = cast(0, np.uint32).spread(group.lanes)
        counts: Counts = repeat(cast(RUN, np.uint32), send, (none,) * 3)
        for k, count in enumerate(counts):
            live = where(group.is_live(), count, 0)
            total = sum((live.lane(lane) for lane in range(1, group.lanes)), live.lane(0))
            with when(total != 0):
                tallies.atomic_add((group.first & TALLIES - 1) * 3 + k, total)
