"""The kernel that follows length fields from packet to packet while the stream is in lock."""

from dataclasses import dataclass

import numpy as np

from texels.compiler import Array, Span, Value, byteswap, cast, either, loop, repeat
from texels.runtime import Native, compiled
from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    LENGTH_BIAS,
)

# Each header's position depends on the one before, so the processor cannot prefetch by itself.
PREFETCH_BYTES = 2048


@dataclass(frozen=True)
class PacketColumns:
    """A row for each packet. `count_step` is how far its APID's sequence count advanced."""

    offset: Native
    length: Native
    header: Native
    count_step: Native


def _big_endian(data: Array, at: Value, dtype: type[np.unsignedinteger]) -> Value:
    return byteswap(data.load(at, np.dtype(dtype).itemsize).view(dtype))


@compiled(host_only=True)
def follow_lengths(
    _: Span,
    data: Array,
    stop: Value,
    lead: Value,
    sync: Array,
    history: StreamHistory,
    packets: PacketColumns,
    cursor: Array,
) -> None:
    """Record the packet at byte `cursor[0]` as row `cursor[1]`, and those after it.

    It goes on while both the next packet and the one after that are familiar: their IDs have been
    seen, with lengths on both sides of theirs or equal. It also stops at byte `stop`, and when
    `packets` is full. `cursor` is left at the first packet and row that were not recorded.
    """

    def length_at(at: Value) -> Value:
        return _big_endian(data, at + lead + 4, np.uint16).astype(np.int64) + LENGTH_BIAS

    def familiar_length(at: Value) -> Value:
        """Return the length of the packet at this byte if it is familiar, or else 0."""

        def check() -> Value:
            header, length = _big_endian(data, at + lead, np.uint32), length_at(at)
            packet_id = header >> 16
            familiar = (history.min_length[packet_id] <= length) & (
                length <= history.max_length[packet_id]
            )
            is_fill = header < COUNT_MODULUS  # the packet ID and the sequence flags are all zeros
            familiar &= ~is_fill & (at + lead + length <= data.size)
            familiar = repeat(sync.size, lambda k, same: same & (data[at + k] == sync[k]), familiar)
            return either(familiar, lambda: length, lambda: 0, likely=True)  # type: ignore[return-value]

        inside = at + lead + HEADER_BYTES <= data.size
        return either(inside, check, lambda: cast(0, np.int64), likely=True)

    State = tuple[Value, Value, Value, Value]

    def take(state: State) -> State:
        at, row, length, next_length = state
        data.prefetch(at + PREFETCH_BYTES)
        header = _big_endian(data, at + lead, np.uint32)
        apid, count = (header >> 16) & APID_MASK, (header & (COUNT_MODULUS - 1)).astype(np.int32)
        last = history.last_count[apid]
        packets.offset[row], packets.length[row], packets.header[row] = at + lead, length, header
        packets.count_step[row] = either(
            last < 0, lambda: 1, lambda: (count - last) & (COUNT_MODULUS - 1), False
        )
        history.last_count[apid] = count
        after = at + lead + length
        return after, row + 1, next_length, familiar_length(after + lead + next_length)

    def is_locked(state: State) -> Value:
        at, row, length, next_length = state
        has_room: Value = (at < stop) & (row < packets.offset.size)
        return has_room & (length > 0) & (next_length > 0)

    at = cursor[0]
    first = at, cursor[1], length_at(at), familiar_length(at + lead + length_at(at))
    cursor[0], cursor[1], *_rest = loop(is_locked, take, take(first))
