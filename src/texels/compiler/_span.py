"""The work that one call of a kernel's body is given: the outer loop, which differs by device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir

from texels.compiler._emitter import builder, call, on_gpu
from texels.compiler._flow import count, either, when
from texels.compiler._maths import any_of, maximum, minimum
from texels.compiler._memory import Array, scratch
from texels.compiler._tree import flatten, unflatten
from texels.compiler._value import INT32, Number, Value, cast, join_lanes, where

T = TypeVar("T")

# Items that finish one pass before the next starts. Their results stay in the first-level cache.
BLOCK = 256
CACHE_LINE = 64
# Items ahead that the GPU prefetches. It takes 7% off coherent sampling on an H100; 2**18 takes 2%.
GPU_AHEAD = 3 << 14


@dataclass(frozen=True)
class LaneGroup:
    """Consecutive items, one a lane, from flat index `first`. Only `live` of the lanes are real.

    In a launch over a shape, the items lie along the last axis from `column`, and `row` holds their
    other indices.
    """

    first: Value
    live: Value
    lanes: int
    row: tuple[Value, ...]
    column: Value

    def lane_numbers(self, dtype: Any = np.int64) -> Value:
        return join_lanes([cast(k, dtype) for k in range(self.lanes)])

    def is_live(self) -> Value:
        return self.lane_numbers(np.int32) < self.live.astype(np.int32)

    def index(self) -> Value:
        """Give each lane's flat index. Dead lanes repeat the last live one, so it is safe to read at."""
        return self.first + minimum(self.lane_numbers(), self.live - 1)

    def position(self, dtype: Any) -> tuple[Value, ...]:
        """Give each lane's index along every axis."""
        along = self.column.astype(dtype) + self.lane_numbers(dtype)
        return *(i.astype(dtype) for i in self.row), along

    def load(self, array: Array, channels: int = 1) -> Value:
        """Load each item's row of an array with `channels` elements an item. Dead lanes read zeros."""
        offset = self.first * channels
        if self.lanes == 1:
            return array.load(offset, channels, multiple=channels)
        source = array.shifted(offset)

        def padded_copy() -> Value:
            padded = scratch(array.dtype, self.lanes * channels)
            padded.store(0, cast(0, array.dtype).spread(self.lanes, channels))
            padded.copy_from(source, self.live * channels)
            return padded.load_lanes(0, self.lanes, channels)

        whole = partial(source.load_lanes, 0, self.lanes, channels)
        return either(self.live == self.lanes, whole, padded_copy, likely=True)

    def prefetch_ahead(self, array: Array, channels: int) -> None:
        """On the GPU, prefetch the row that a later thread will `load`."""
        if on_gpu():
            with when(self.first & 3 == 0):  # one request brings the neighbours' rows too
                array.prefetch(minimum((self.first + GPU_AHEAD) * channels, array.size - 1))

    def prefetch_next_block(self, array: Array, channels: int) -> None:
        """On the CPU, prefetch this group's rows in the next block.

        Two passes use memory in bursts, which the CPU does not foresee across the other pass.
        """
        if not on_gpu():
            start = (self.first + BLOCK) * channels
            for k in range(0, self.lanes * channels, CACHE_LINE // array.dtype.itemsize):
                array.prefetch(start + k)

    def store(self, array: Array, value: Value) -> None:
        """Write each live item's channels as its row."""
        offset, whole = self.first * value.channels, value.spread(self.lanes, value.channels)
        if self.lanes == 1:
            return array.store(offset, whole, multiple=value.channels)

        if whole.size & (whole.size - 1):
            # LLVM splits a vector of this size into scalars if it is used in another basic block.
            padded, is_full = scratch(array.dtype, whole.size), self.live == self.lanes
            target = where(is_full, array.shifted(offset).location, padded.location)
            Array(target, (), array.dtype).store(0, whole)
            with when(~is_full, likely=False):
                array.shifted(offset).copy_from(padded, self.live * value.channels)
            return None

        def store_live_lanes() -> None:
            padded = scratch(array.dtype, whole.size)
            padded.store(0, whole)
            array.shifted(offset).copy_from(padded, self.live * value.channels)

        full = self.live == self.lanes
        return either(full, lambda: array.store(offset, whole), store_live_lanes, likely=True)

    def items_where(self, mask: Value) -> Iterator[LaneGroup]:
        """Loop over the live items for which a rare mask holds in any channel."""
        with when(any_of(mask), likely=False):
            if self.lanes == 1:
                yield self
                return
            flags = scratch(np.bool_, mask.size)
            flags.store(0, mask)
            for lane in count(0, self.live):
                with when(any_of(flags.load(lane * mask.channels, mask.channels))):
                    one = cast(1, np.int64)
                    yield LaneGroup(self.first + lane, one, 1, self.row, self.column + lane)


@dataclass(frozen=True)
class Span:
    """Consecutive items in one row: many on the CPU, one on the GPU."""

    first: Value
    length: Value
    row: tuple[Value, ...]
    column: Value

    def groups(self, lanes: int = 1) -> Iterator[LaneGroup]:
        """Loop over the items, `lanes` at a time on the CPU."""
        if on_gpu():
            yield LaneGroup(self.first, self.length, 1, self.row, self.column)
            return
        for k in count(0, self.length, lanes):
            live = minimum(self.length - k, lanes)
            yield LaneGroup(self.first + k, live, lanes, self.row, self.column + k)

    def blocks(self, length: Number) -> Iterator[Span]:
        """Loop over pieces of at most `length` items."""
        if on_gpu():
            yield self
            return
        for k in count(0, self.length, length):
            yield Span(self.first + k, minimum(self.length - k, length), self.row, self.column + k)

    def prepared_blocks(
        self, prepare: Callable[[LaneGroup], T], lanes: int
    ) -> Iterator[PreparedBlock[T]]:
        """Loop over blocks of items, each after `prepare` has run on all of it, `lanes` at a time.

        On the CPU the loads of a second pass then wait on no arithmetic, so many are in flight at
        once. On the GPU a block is the thread's one item.
        """
        if on_gpu():
            prepared = prepare(next(self.groups()))
            yield PreparedBlock(self, lambda position, lanes: prepared)
            return
        for block in self.blocks(BLOCK):
            for group in block.groups(lanes):
                leaves, structure = flatten(prepare(group))
                buffers = [scratch(leaf.dtype, 2 * BLOCK) for leaf in leaves]
                for buffer, leaf in zip(buffers, leaves, strict=True):
                    buffer.store(group.first - block.first, leaf.spread(lanes))
            yield PreparedBlock(block, partial(_reload, structure, buffers))

    def in_two_passes(
        self, prepare: Callable[[LaneGroup], T], lanes: int, then_lanes: int
    ) -> Iterator[tuple[LaneGroup, Callable[[int, int], T]]]:
        """Loop once over the groups of every prepared block."""
        for block in self.prepared_blocks(prepare, lanes):
            yield from block.groups(then_lanes)


@dataclass(frozen=True)
class PreparedBlock(Generic[T]):
    """At most `BLOCK` items, with what a first pass found for each."""

    span: Span
    reload: Callable[[Value, int], T]

    def groups(self, lanes: int) -> Iterator[tuple[LaneGroup, Callable[[int, int], T]]]:
        """Loop over the groups, each with a function `prepared(skip, lanes)`.

        That gives the first pass's results for `lanes` items, from `skip` past the group's first.
        They are undefined past the last group that the first pass made.
        """
        for group in self.span.groups(lanes):
            position = self.position(group)
            yield group, lambda skip, lanes: self.reload(position + skip, lanes)  # noqa: B023

    def position(self, group: LaneGroup) -> Value:
        return group.first - self.span.first

    def buffer(self, dtype: np.dtype) -> Array:
        """Give uninitialised memory with an element at the `position` of each item."""
        return scratch(dtype, 1 if on_gpu() else BLOCK)


def _reload(structure: Hashable, buffers: list[Array], position: Value, lanes: int) -> Any:
    def read(buffer: Array) -> Value:
        if buffer.dtype.kind == "f" and lanes > 2:
            return buffer.load_lanes(position, lanes)
        # Offsets go to scalar registers, and a few fractions are broadcast straight from memory.
        return join_lanes([buffer.load(position + k) for k in range(lanes)])

    return unflatten(structure, map(read, buffers))


@dataclass(frozen=True)
class Team:
    """The threads that do item `index` together: a block on the GPU, one thread on the CPU."""

    index: Value
    rank: Value
    size: int

    def share(self, items: Number) -> Iterator[Value]:
        """Loop over this thread's part of `range(items)`."""
        return count(self.rank, items, self.size)

    def spans(self, first: Value, length: Value) -> Iterator[Span]:
        """Loop over this thread's part of a row of items from flat index `first`."""
        if not on_gpu():
            yield Span(first, length, (), cast(0, np.int64))
            return
        for k in self.share(length):
            yield Span(first + k, cast(1, np.int64), (), k)

    def wait(self) -> None:
        """Go on when the whole team is here, and sees what each has written."""
        if on_gpu():
            call("llvm.nvvm.barrier0", ir.VoidType())
            builder().module.globals["llvm.nvvm.barrier0"].attributes.add("convergent")


def _register(name: str) -> Value:
    return Value(call(f"llvm.nvvm.read.ptx.sreg.{name}", INT32), np.uint32)


def gpu_index(name: str, first_block: Value) -> Value:
    """Give this thread's index along CUDA's axis "x", "y" or "z"."""
    block = first_block.astype(np.uint32) + _register(f"ctaid.{name}")
    size, rank = _register(f"ntid.{name}"), _register(f"tid.{name}")
    return block.astype(np.int64) * size.astype(np.int64) + rank.astype(np.int64)


def gpu_team(size: int) -> Team:
    return Team(_register("ctaid.x").astype(np.int64), _register("tid.x").astype(np.int32), size)


def cpu_teams(start: Value, stop: Value) -> Iterator[Team]:
    for index in count(start, stop):
        yield Team(index, cast(0, np.int32), 1)


def gpu_span(shape: tuple[Value, ...], first_blocks: tuple[Value, ...]) -> Iterator[Span]:
    """Run the loop's body for this thread's item, if it has one."""
    position = list(map(gpu_index, "zyx"[-len(shape) :], first_blocks))
    flat, inside = position[0], position[0] < shape[0]
    for i, length in zip(position[1:], shape[1:], strict=True):
        flat, inside = flat * length + i, inside & (i < length)
    with when(inside):
        yield Span(flat, cast(1, np.int64), tuple(position[:-1]), position[-1])


def cpu_spans(shape: tuple[Value, ...], start: Value, stop: Value) -> Iterator[Span]:
    """Loop over the rows that hold the items from `start` to `stop`."""
    if len(shape) == 1:
        yield Span(start, stop - start, (), start)
        return
    width = shape[-1]
    for line in count(start // width, (stop + width - 1) // width):
        first = maximum(line * width, start)
        row = (line,) if len(shape) == 2 else (line // shape[1], line % shape[1])
        yield Span(first, minimum((line + 1) * width, stop) - first, row, first - line * width)
