"""The kernels that follow length fields from packet to packet while the stream is in lock."""

from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Number,
    Span,
    Value,
    all_of,
    byteswap,
    cast,
    either,
    join_lanes,
    loop,
    minimum,
    on_gpu,
    repeat,
)
from texels.runtime import Native, compiled
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    LENGTH_BIAS,
    VALID_IDS,
)

# Each header's position depends on the one before, so the processor cannot prefetch by itself.
PREFETCH_BYTES = 2048
BLOCK = 8  # equal packets that are checked at once


class PacketColumns(NamedTuple):
    """A row for each packet."""

    offset: Native
    length: Native
    header: Native

    @classmethod
    def allocate(cls, rows: int, xp: Any = np) -> "PacketColumns":
        return cls(xp.empty(rows, np.int64), xp.empty(rows, np.int32), xp.empty(rows, np.uint32))

    def store(self, row: Number, offset: Number, length: Number, header: Number) -> None:
        self.offset[row], self.length[row], self.header[row] = offset, length, header


class PacketReader(NamedTuple):
    """Reads headers in a kernel. `lengths` is the table of a `StreamHistory`.

    `end_confirms` says that a packet which ends with the data needs no successor.
    """

    data: Native
    lead: Any
    sync: Native
    lengths: Native
    end_confirms: Any

    def _big_endian(self, at: Value, dtype: type[np.unsignedinteger]) -> Value:
        return byteswap(self.data.load(at, np.dtype(dtype).itemsize).view(dtype))

    def header_at(self, at: Value) -> tuple[Value, Value]:
        """Return the first 32 bits and the length of the packet whose leading bytes start here."""
        length = self._big_endian(at + self.lead + 4, np.uint16).astype(np.int64) + LENGTH_BIAS
        return self._big_endian(at + self.lead, np.uint32), length

    def after(self, at: Value, length: Value) -> Value:
        end: Value = at + self.lead + length
        return end

    def prefetch(self, at: Value) -> None:
        if not on_gpu():
            self.data.prefetch(at + PREFETCH_BYTES)

    def has_marker(self, at: Value) -> Value:
        def compare(k: Value, same: Value) -> Value:
            return same & (self.data[at + k] == self.sync[k])  # type: ignore[no-any-return]

        return repeat(self.sync.size, compare, cast(True, np.bool_))

    def familiar_length(self, at: Value) -> Value:
        """Return the length of the packet at this byte if it is familiar, or else 0.

        It is familiar if its ID has been seen, with lengths on both sides of its own or equal.
        """

        def check() -> Value:
            header, length = self.header_at(at)
            shortest, longest = self.lengths.load(
                2 * (header >> 16 & (VALID_IDS - 1)), 2, 2
            ).split()
            is_fill = header < COUNT_MODULUS  # the packet ID and the sequence flags are all zeros
            familiar = (header >> 16 < VALID_IDS) & (shortest <= length) & (length <= longest)
            familiar &= ~is_fill & (self.after(at, length) <= self.data.size) & self.has_marker(at)
            return either(familiar, lambda: length, lambda: 0, likely=True)  # type: ignore[return-value]

        inside = at + self.lead + HEADER_BYTES <= self.data.size
        return either(inside, check, lambda: cast(0, np.int64), likely=True)

    def is_confirmed(self, at: Value, length: Value, next_length: Value) -> Value:
        """Return whether a packet is familiar, and so is the one after it."""
        is_last = (self.after(at, length) == self.data.size) & self.end_confirms
        return (length > 0) & ((next_length > 0) | is_last)  # type: ignore[no-any-return]


def _follow_equal(
    reader: PacketReader, at: Value, row: Value, stop: Value, out: PacketColumns
) -> tuple[Value, Value]:
    """Record blocks of packets that have the ID and the length of the one at byte `at`.

    Their places are then known in advance, so their headers can be read together. The two packets
    after the last block are of the same kind too, so the caller goes on as if it had not moved.
    """
    header, length = reader.header_at(at)
    stride, end = reader.lead + length, minimum(stop, reader.data.size)
    mask = np.uint64(0xFFFF_0000_FFFF_0000)
    wanted = (
        header.astype(np.uint64) << 32 | (length - LENGTH_BIAS).astype(np.uint64) << 16
    ) & mask
    steps = join_lanes([stride * k for k in range(BLOCK)])

    def words_from(at: Value) -> Value:
        return byteswap(reader.data.load(at + reader.lead + steps, 8).view(np.uint64))

    def are_equal(at: Value, row: Value, blocks: int) -> Value:
        fits = (at + blocks * BLOCK * stride < end) & (row + blocks * BLOCK < out.offset.size)
        last = at + (blocks - 1) * BLOCK * stride
        return either(
            fits, lambda: all_of(words_from(last) & mask == wanted), lambda: cast(False, np.bool_)
        )

    def take(state: tuple[Value, Value]) -> tuple[Value, Value]:
        at, row = state
        reader.prefetch(at + steps)
        out.offset.store(row, at + reader.lead + steps)
        out.length.store(row, length.spread(BLOCK))
        out.header.store(row, words_from(at) >> 32)
        return at + BLOCK * stride, row + BLOCK

    # Packets of ID 0 are left out, since they may be fill.
    is_promising = (reader.header_at(at + stride)[0] >> 16 == header >> 16) & (header >> 16 != 0)
    return either(
        either(is_promising, lambda: are_equal(at, row, 1), lambda: cast(False, np.bool_)),
        lambda: loop(lambda state: are_equal(*state, 2), take, (at, row)),
        lambda: (at, row),
    )


@compiled(host_only=True)
def follow_lengths(
    _: Span, reader: PacketReader, stop: Value, counts: Array, out: PacketColumns, cursor: Array
) -> None:
    """Record the packet at byte `cursor[0]` as row `cursor[1]`, and the confirmed ones after it.

    It also stops at byte `stop`, and when `out` is full. `cursor` is left at the first packet and
    row that were not recorded, and `counts` has the latest sequence count of each APID.
    """
    State = tuple[Value, Value, Value, Value]

    def take(state: State) -> State:
        at, row, length, next_length = state
        reader.prefetch(at)
        header, after = reader.header_at(at)[0], reader.after(at, length)
        out.store(row, at + reader.lead, length, header)
        counts[header >> 16 & APID_MASK] = header & (COUNT_MODULUS - 1)
        return after, row + 1, next_length, reader.familiar_length(reader.after(after, next_length))

    def is_locked(state: State) -> Value:
        at, row, length, next_length = state
        has_room: Value = (at < stop) & (row < out.offset.size)
        return has_room & reader.is_confirmed(at, length, next_length)

    def step(state: State) -> State:
        at, row, length, next_length = state = take(state)
        may_repeat = (length == next_length) & (length > 0) & (reader.sync.size == 0)
        return either(
            may_repeat,
            lambda: (*_follow_equal(reader, at, row, stop, out), length, length),
            lambda: state,
        )

    at = cursor[0]
    length = reader.header_at(at)[1]
    first = at, cursor[1], length, reader.familiar_length(reader.after(at, length))
    cursor[0], cursor[1], *_rest = loop(is_locked, step, take(first))


@compiled(host_only=True)
def follow_any_lengths(_: Span, reader: PacketReader, out: PacketColumns, cursor: Array) -> None:
    """Record every whole packet that has the marker, whatever its header holds."""

    def fits(state: tuple[Value, Value]) -> Value:
        def is_whole() -> Value:
            return (reader.after(at, reader.header_at(at)[1]) <= size) & reader.has_marker(at)  # type: ignore[no-any-return]

        at, size = state[0], reader.data.size
        return either(
            at + reader.lead + HEADER_BYTES <= size, is_whole, lambda: cast(False, np.bool_)
        )

    def take(state: tuple[Value, Value]) -> tuple[Value, Value]:
        (at, row), (header, length) = state, reader.header_at(state[0])
        out.store(row, at + reader.lead, length, header)
        return reader.after(at, length), row + 1

    cursor[0], cursor[1] = loop(fits, take, (cursor[0], cursor[1]))
