"""Pooling the work of neighbouring GPU threads, which run in step as a warp."""

from dataclasses import dataclass

import numpy as np

from texels.compiler._emitter import assembly
from texels.compiler._flow import loop
from texels.compiler._maths import bitwise_count
from texels.compiler._value import INT32, Value, cast, each_element, where


def _instruction(text: str, *arguments: Value) -> Value:
    constraints = "=r" + ",r" * len(arguments)
    return Value(
        assembly(text, constraints, INT32, *(a.code for a in arguments), in_order=True), np.uint32
    )


def _ballot(active: Value, vote: Value) -> Value:
    text = "{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, p, $2; }"
    return _instruction(text, vote.astype(np.uint32), active)


def _from_thread(active: Value, thread: Value, value: Value) -> Value:
    """Give what another thread holds, 32 bits at a time."""

    def shuffle(code: object) -> object:
        return _instruction(
            "shfl.sync.idx.b32 $0, $1, $2, 31, $3;", Value(code, np.uint32), thread, active
        ).code

    return each_element(shuffle, value.view(np.uint32)).view(value.dtype)


@dataclass(frozen=True)
class WarpSegment:
    """The consecutive threads of a warp that hold the same 32-bit key as this one."""

    active: Value  # a bit for each thread that is running this code
    thread: Value
    remaining: Value  # threads from this one to the segment's end
    is_first: Value  # this thread is the segment's first
    follows: Value  # the segment just before has the key just before
    is_followed: Value

    def total(self, value: Value) -> Value:
        """Give, in the first thread, the sum over the segment."""

        def widen(state: tuple[Value, Value]) -> tuple[Value, Value]:
            reach, summed = state
            further = _from_thread(self.active, self.thread + reach, summed)
            return 2 * reach, where(reach < self.remaining, summed + further, summed)

        start = cast(1, np.uint32), value
        return loop(lambda s: _ballot(self.active, s[0] < self.remaining) != 0, widen, start)[1]

    def of_next(self, value: Value) -> Value:
        """Give what the first thread of the following segment holds, or zero if none follows."""
        theirs = _from_thread(self.active, self.thread + self.remaining, value)
        return where(self.is_followed, theirs, 0)


def warp_segment(key: Value, step: int) -> WarpSegment:
    """Find this thread's segment. One key comes just before another if it is `step` less."""
    active, thread = _instruction("activemask.b32 $0;"), _lane_id()
    has_left_neighbour = (active << 1 >> thread) & 1 != 0
    previous = _from_thread(active, thread - 1, key)
    is_first = ~has_left_neighbour | (previous != key)
    follows = has_left_neighbour & (previous + step == key)
    # Bit k of `ends` is set if thread k is the last of its segment: the next one starts a segment
    # or is inactive, or there is no next one.
    ends = (_ballot(active, is_first) | ~active) >> 1 | 1 << 31
    # x ^ (x - 1) sets every bit up to and including the lowest set bit of x. So this counts the
    # threads from this one to the first end at or after it.
    remaining = bitwise_count((ends >> thread) ^ ((ends >> thread) - 1))
    # This tests bit `thread + remaining`. It takes two shifts, since one of 32 is undefined.
    is_followed = (_ballot(active, follows) >> 1 >> (thread + remaining - 1)) & 1 != 0
    return WarpSegment(active, thread, remaining, is_first, follows, is_followed)


def sum_over_threads(value: Value, threads: int) -> Value:
    """Sum over an aligned group of neighbouring threads, whose size is a power of two up to 32."""
    if threads == 1:
        return value
    thread = _lane_id()
    members = cast((1 << threads) - 1, np.uint32) << (thread & (32 - threads))
    for bit in range(threads.bit_length() - 1):
        value = value + _from_thread(members, thread ^ (1 << bit), value)
    return value


def _lane_id() -> Value:
    return _instruction("mov.u32 $0, %laneid;")
