"""Pooling the work of neighbouring GPU threads, which run in step as a warp."""

from dataclasses import dataclass

import numpy as np

from texels.compiler._emitter import assembly
from texels.compiler._flow import loop
from texels.compiler._maths import bitwise_count
from texels.compiler._value import INT32, Value, cast, each_element, where


def _ask(text: str, *arguments: Value) -> Value:
    constraints = "=r" + ",r" * len(arguments)
    return Value(
        assembly(text, constraints, INT32, *(a.code for a in arguments), in_order=True), np.uint32
    )


def _ballot(present: Value, vote: Value) -> Value:
    text = "{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, p, $2; }"
    return _ask(text, vote.astype(np.uint32), present)


def _from_thread(present: Value, thread: Value, value: Value) -> Value:
    """Another thread's 32-bit numbers."""

    def shuffle(code: object) -> object:
        return _ask(
            "shfl.sync.idx.b32 $0, $1, $2, 31, $3;", Value(code, np.uint32), thread, present
        ).code

    return each_element(shuffle, value.view(np.uint32)).view(value.dtype)


@dataclass(frozen=True)
class Run:
    """The consecutive threads of a warp that hold the same 32-bit key as this one."""

    present: Value  # a bit for each thread that is here
    thread: Value
    remaining: Value  # threads from this one to the run's end
    leads: Value  # this thread is the run's first
    follows: Value  # the run just before has the key before
    is_followed: Value

    def total(self, value: Value) -> Value:
        """In the first thread, the sum over the run."""

        def widen(state: tuple[Value, Value]) -> tuple[Value, Value]:
            reach, summed = state
            further = _from_thread(self.present, self.thread + reach, summed)
            return 2 * reach, where(reach < self.remaining, summed + further, summed)

        start = cast(1, np.uint32), value
        return loop(lambda s: _ballot(self.present, s[0] < self.remaining) != 0, widen, start)[1]

    def of_next(self, value: Value) -> Value:
        """What the first thread of the following run holds, or zero if none follows."""
        theirs = _from_thread(self.present, self.thread + self.remaining, value)
        return where(self.is_followed, theirs, 0)


def warp_segment(key: Value, step: int) -> Run:
    """One key is before another if it is `step` less."""
    present, thread = _ask("activemask.b32 $0;"), _ask("mov.u32 $0, %laneid;")
    beside = (present << 1 >> thread) & 1 != 0
    previous = _from_thread(present, thread - 1, key)
    leads, follows = ~beside | (previous != key), beside & (previous + step == key)
    later = (_ballot(present, leads) | ~present) >> 1 | 1 << 31
    remaining = bitwise_count((later >> thread) ^ ((later >> thread) - 1))
    is_followed = (_ballot(present, follows) >> 1 >> (thread + remaining - 1)) & 1 != 0
    return Run(present, thread, remaining, leads, follows, is_followed)
