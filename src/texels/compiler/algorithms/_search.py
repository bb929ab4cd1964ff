"""Searching a sorted array inside a kernel."""

import numpy as np

from texels.compiler._flow import loop
from texels.compiler._memory import Array
from texels.compiler._value import Value, cast, where


def last_not_above(ascending: Array, length: Value, x: Value, start: Value | None = None) -> Value:
    """Find the last of `length` entries from `start` that is at most `x`, or else the first of them.

    It bisects in the same number of steps for every lane.
    """

    def halve(state: tuple[Value, Value]) -> tuple[Value, Value]:
        first, width = state
        half = width >> 1
        return where(ascending[first + half] <= x, first + half, first), width - half

    first = cast(0, np.int64) if start is None else start
    return loop(lambda state: state[1] > 1, halve, (first.spread(x.lanes), length))[0]
