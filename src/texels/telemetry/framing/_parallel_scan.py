"""Following length fields on many threads at once, on the CPU or the GPU.

Each packet's position depends on the one before, so the threads speculate. The bytes are cut into
chunks. In each, a thread takes the first place at which several familiar packets follow one
another, and follows the lengths to the chunk's end. A chunk's guess is proved right when the chunk
before it, itself right, ends exactly there. A second pass records the packets of those chunks, so
the result is the same as that of one thread.
"""

from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, cast, either, loop, minimum, repeat, when, where
from texels.runtime import CPU, Native, array_module, compiled, move, prefaulted, to_host
from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._scan import PacketColumns, PacketReader

# A chunk holds about this many packets of the greatest length. The GPU needs many threads.
PACKETS_PER_CHUNK = {"cpu": 1024, "gpu": 32}


class Chunks(NamedTuple):
    """For each chunk, where its first packet starts, where its last ends, and how many it has."""

    entry: Native
    exit: Native
    packets: Native


@compiled(grain=4, threads=64)
def _speculate(span: Span, reader: PacketReader, start: Value, size: Value, chunks: Chunks) -> None:
    State = tuple[Value, Value, Value, Value]

    def is_no_entry(at: Value) -> Value:
        def next_packet(_: Value, at: Value) -> Value:
            length = either(at >= 0, lambda: reader.familiar_length(at), lambda: cast(0, np.int64))
            return where(
                at == reader.data.size, at, where(length > 0, reader.after(at, length), -1)
            )

        return either(
            reader.familiar_length(at) > 0,
            lambda: repeat(3, next_packet, at) < 0,
            lambda: cast(True, np.bool_),
        )

    def is_locked(state: State) -> Value:
        at, _, length, next_length = state
        return (at < stop) & reader.is_confirmed(at, length, next_length)

    def take(state: State) -> State:
        at, packets, length, next_length = state
        after = reader.after(at, length)
        reader.prefetch(at)
        following = reader.familiar_length(reader.after(after, next_length))
        return after, packets + 1, next_length, following

    def first_entry(first: Value) -> Value:
        return loop(
            lambda at: (at < stop) & (at > start) & is_no_entry(at), lambda at: at + 1, first
        )

    for group in span.groups():
        first = start + group.first * size
        stop = minimum(first + size, reader.data.size)
        entry = first_entry(first)
        length = reader.familiar_length(entry)
        state = (
            entry,
            cast(0, np.int64),
            length,
            reader.familiar_length(reader.after(entry, length)),
        )
        end, packets, *_ = loop(is_locked, take, state)
        for column, value in zip(chunks, (entry, end, packets), strict=True):
            group.store(column, value)


@compiled(grain=4, threads=64)
def _record(
    span: Span, reader: PacketReader, chunks: Chunks, ends: Array, origin: Value, out: PacketColumns
) -> None:
    for group in span.groups():
        count = group.load(chunks.packets)

        def take(k: Value, at: Value, first_row: Value = group.load(ends) - count) -> Value:  # noqa: B008
            header, length = reader.header_at(at)
            reader.prefetch(at)
            out.store(first_row + k, at + reader.lead - origin, length, header)
            return reader.after(at, length)

        with when(count > 0):
            repeat(count, take, group.load(chunks.entry))


class ParallelScan:
    """Scans the bytes of one file, which are on `device`."""

    def __init__(self, data: Native, device: str, lead: int, sync: bytes) -> None:
        self.data, self.device, self.lead = data, device, lead
        self.xp, self.sync = array_module(device), move(np.frombuffer(sync, np.uint8), device)

    def run(
        self, history: StreamHistory, start: int, limit: int, origin: int, spare_rows: int
    ) -> tuple[PacketColumns, int]:
        """Return the familiar packets from `start`, within about `limit` bytes, and their end.

        Offsets count from `origin`. The columns start with `spare_rows` for the caller to fill.
        """
        xp, device = self.xp, self.device
        reader = PacketReader(self.data, self.lead, self.sync, move(history.lengths, device), True)
        size = (history.length_range()[1] + self.lead) * PACKETS_PER_CHUNK[
            "cpu" if device == CPU else "gpu"
        ]
        size = min(size, max(1 << 18, 2 * (history.length_range()[1] + self.lead)))
        count = -(-min(limit, len(self.data) - start) // size)
        table = xp.empty((3, count + 1), np.int64)
        chunks = Chunks(*table)
        table[0, count] = -1
        _speculate.run(device, count, reader, start, size, chunks)
        ends = xp.cumsum(chunks.packets[:count]) + spare_rows
        last = (chunks.exit[:-1] != chunks.entry[1:]).argmax()
        proved, end, rows = to_host(xp.stack([last + 1, chunks.exit[last], ends[last]])).tolist()
        columns = PacketColumns(*map(prefaulted, PacketColumns.allocate(rows, xp)))
        _record.run(device, proved, reader, chunks, ends, origin, columns)
        return columns, end
