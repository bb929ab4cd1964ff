"""Reading and writing fields. Tables drive these, so a new layout compiles nothing."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from texels.bits._stream import Stream, funnel, in_order, leading, sign_extended, swapped
from texels.compiler import (
    Array,
    Span,
    Team,
    Value,
    cast,
    count,
    either,
    join_channels,
    maximum,
    minimum,
    on_gpu,
    shared,
    transpose,
    when,
    where,
)
from texels.runtime import compiled

# A tile is as much of a record as is staged at once, in 32-bit words.
TILE_WORDS = 64
# Records staged at once. On the CPU, enough that each column is written in long bursts. On the GPU,
# what fits in shared memory.
CPU_RECORDS, GPU_RECORDS = 256, 128
PREFETCH_BYTES = 4096
SIGNED, SWAPPED = 16, 32  # flags beside a column's bytes


class Coding(NamedTuple):
    """How to turn bits into a column's element."""

    bits: Value
    flags: Value

    def converted(self, number: Value) -> Value:
        bits = self.bits.astype(number.dtype)
        ordered = either(self.flags & SWAPPED != 0, lambda: swapped(number, bits), lambda: number)
        return sign_extended(ordered, (self.flags & SIGNED != 0).astype(number.dtype) << (bits - 1))

    def sizes(self, *sizes: int) -> Iterator[np.dtype]:
        """Switch over the element's type."""
        for size in sizes:
            with when(self.flags & 15 == size):
                yield np.dtype(f"u{size}")


@compiled(team=True, grain=16)
def read_scalars(
    team: Team,
    data: Array,
    bit_order: str,
    starts: Array,
    in_bytes: bool,
    tiles: Array,
    table: Array,
    rows: Value,
    out: Array,
) -> None:
    """Stage a tile of many records as [word][record], so that a field is a shift of whole rows.

    A tile is (first bit, words, first field, last field). A field is (bit in the tile, bits,
    flags, bytes of the columns before it). Each column has room for `rows` elements.
    """
    stream = Stream(data, bit_order)
    records, together = (GPU_RECORDS, 4) if on_gpu() else (CPU_RECORDS, 32)
    pitch = records + (4 if on_gpu() else 16)  # keeps a record's words out of one bank or cache set
    stage = shared(np.uint32, (TILE_WORDS + 2) * pitch)
    first = team.index // tiles.shape[0] * records
    bit, words, first_field, last_field = tiles.load(
        4 * (team.index % tiles.shape[0]), 4, 4
    ).split()
    live = minimum(starts.size - first, records).astype(np.int32)

    def start_of(record: Value) -> Value:
        start = starts.shifted(first).load(minimum(record, live - 1))
        return (start << 3 if in_bytes else start) + bit

    if on_gpu():
        _stage_by_threads(team, stream, start_of, words, stage, pitch)
    else:
        _stage_by_lanes(stream, start_of, live, words, stage, pitch)
    team.wait()

    across = min(team.size, records // together)  # threads that share a field
    for field in count(first_field + team.rank // across, last_field, team.size // across):
        start, bits, flags, before = table.load(4 * field, 4, 4).split()
        coding, skip = Coding(bits, flags), (start & 31).astype(np.uint32)
        column, source = out.shifted(before * rows), stage.shifted((start >> 5) * pitch)
        records_of_thread = team.rank % across * together, live, across * together
        is_plain = (flags & (SIGNED | SWAPPED) == 0) & ((start & 31) + bits <= 32)
        with when(is_plain):
            for dtype in coding.sizes(1, 2, 4):
                for record in count(*records_of_thread):
                    word = source.load(record, together, 4)
                    number = leading(
                        word << skip if bit_order == "msb" else word >> skip, bits, bit_order
                    )
                    column.view(dtype).store(first + record, number, multiple=together)
        with when(~is_plain):
            for dtype in coding.sizes(1, 2, 4, 8):
                for record in count(*records_of_thread):
                    staged = [source.load(k * pitch + record, together, 4) for k in range(3)]
                    word = funnel(staged[0], staged[1], skip, bit_order)
                    if dtype.itemsize == 8:
                        halves = word, funnel(staged[1], staged[2], skip, bit_order)
                        word = _joined(*halves[:: 1 if bit_order == "msb" else -1])
                    number = coding.converted(leading(word, bits, bit_order))
                    column.view(dtype).store(first + record, number, multiple=together)


def _joined(high: Value, low: Value) -> Value:
    return high.astype(np.uint64) << 32 | low.astype(np.uint64)


def _stage_by_threads(
    team: Team, stream: Stream, start_of: Any, words: Value, stage: Array, pitch: int
) -> None:
    """Neighbouring threads read neighbouring words. Each has eight loads in flight."""
    word, step = team.rank % TILE_WORDS, team.size // TILE_WORDS
    with when(word < words):
        for first in count(team.rank // TILE_WORDS * 8, GPU_RECORDS, 8 * step):
            bits = [start_of(first + k) for k in range(8)]
            read = _guarded(stream, bits, words, partial(stream.word, after=word))
            stage.store(word * pitch + first, join_channels(read), multiple=4)


def _guarded(
    stream: Stream, bits: list[Value], words: Value, read: Callable[[Value, bool], Value]
) -> tuple[Value, ...]:
    """Give `read(bit, inside)` for each record. Only near the data's end is `inside` false."""
    inside = reduce(maximum, bits) <= 8 * (stream.data.size - 4 * words - 36)

    def each(inside: bool) -> tuple[Value, ...]:
        return tuple(read(bit, inside) for bit in bits)

    return either(inside, lambda: each(True), lambda: each(False), likely=True)


def _stage_by_lanes(
    stream: Stream, start_of: Any, live: Value, words: Value, stage: Array, pitch: int
) -> None:
    """Stage eight words of eight records at a time, transposed in registers."""
    for first in count(0, live, 8):
        bits = [start_of(first + k) for k in range(8)]
        is_inside = reduce(maximum, bits) <= 8 * (stream.data.size - 4 * words - 36)
        is_simple = is_inside & (reduce(operator.or_, bits) & 7 == 0)

        def put(word: Value, square: Sequence[Value], first: Value = first) -> None:
            for k, row in enumerate(transpose(square)):
                stage.store((word + k) * pitch + first, row)

        with when(is_simple, likely=True):  # Records that start on a byte need no shift.
            for word in count(0, words, 8):
                sources = [stream.data.shifted((bit >> 3) + 4 * word) for bit in bits]
                for source in sources:
                    source.prefetch(cast(PREFETCH_BYTES, np.int64))
                put(
                    word,
                    [in_order(s.load(0, 32).view(np.uint32), stream.bit_order) for s in sources],
                )
        with when(~is_simple):
            for word in count(0, words, 8):
                put(word, _guarded(stream, bits, words, partial(stream.eight_words, after=word)))


def _read_elements(
    span: Span, stream: Stream, bit: Value, step: Value, coding: Coding, out: Array
) -> None:
    """Write a span's items from elements `step` bits apart. `bit` is where column 0 would be."""

    def convert() -> None:
        for group in span.groups(8):
            position = bit + (group.column + (group.index() - group.first)) * step
            number = coding.converted(stream.number(position, coding.bits))
            for dtype in coding.sizes(1, 2, 4, 8):
                group.store(out.view(dtype), number)

    def copy() -> None:
        out.shifted(span.first).copy_from(
            stream.data.shifted((bit >> 3) + span.column), span.length
        )

    if on_gpu():
        return convert()
    return either((step == 8) & (coding.bits == 8) & (bit & 7 == 0), copy, convert)


@compiled(grain=16384)
def read_arrays(
    span: Span,
    stream: Stream,
    starts: Array,
    offset: Value,
    step: Value,
    coding: Coding,
    out: Array,
) -> None:
    """Read an array field. It runs over (records, elements)."""
    _read_elements(span, stream, starts.load(span.row[0]) + offset, step, coding, out)


@compiled(team=True, threads=128, grain=64)
def read_runs(
    team: Team, stream: Stream, starts: Array, offsets: Array, coding: Coding, out: Array
) -> None:
    """Each team reads one run."""
    first, last = offsets.load(team.index, 2).split()
    for span in team.spans(first, last - first):
        _read_elements(
            span, stream, starts.load(team.index), coding.bits.astype(np.int64), coding, out
        )


@compiled(serial=True)
def write_arrays(
    span: Span,
    numbers: Array,
    stride: Value,
    offset: Value,
    step: Value,
    coding: Coding,
    bit_order: str,
    out: Array,
) -> None:
    """Write a field, over (records, elements). Fields do not overlap, so it adds to zeroed words."""
    bits = coding.bits.astype(np.uint64)
    for group in span.groups():
        bit = span.row[0] * stride + offset + group.column * step
        number = group.load(numbers).astype(np.uint64)
        number = where(coding.flags & SWAPPED != 0, swapped(number, bits), number)
        halves = (number << (64 - bits) if bit_order == "msb" else number).view(np.uint32).split()
        zero = cast(0, np.uint32)
        pieces = [zero, *halves[:: -1 if bit_order == "msb" else 1], zero]
        skip = (bit & 31).astype(np.uint32)
        for k in range(3):
            word = where(
                skip == 0, pieces[k + 1], funnel(pieces[k], pieces[k + 1], -skip & 31, bit_order)
            )
            with when(word != 0):
                out.accumulate((bit >> 5) + k, in_order(word, bit_order))
