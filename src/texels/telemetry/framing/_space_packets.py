"""The framer for space packets that lie end to end, each perhaps after a marker and a prefix."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texels.runtime import CPU, Native, move, placement_of, thread_count, to_host
from texels.telemetry._report import FindingColumns, finding_columns
from texels.telemetry.framing._framer import FramedPackets, FramerState, Reread, WrongFraming
from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._parallel_scan import ParallelScan
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    HEADER_BYTES,
    LENGTH_BIAS,
    MAX_PACKET_BYTES,
    VALID_IDS,
    apid_of,
    sequence_count_of,
)
from texels.telemetry.framing._resync import SEARCH_BYTES, Candidate, Resynchroniser
from texels.telemetry.framing._scan import (
    PacketColumns,
    PacketReader,
    follow_any_lengths,
    follow_lengths,
)

INITIAL_ROWS = 4096
HEADERS_SAMPLED = 32  # to see whether a file's version bits mean anything
# The parallel scan reads each header twice, so it needs several threads and enough bytes to gain.
PARALLEL_THREADS, PARALLEL_BYTES = 4, 4 << 20
LEARNING_BYTES = 1 << 16  # that one thread frames first, to learn the stream's IDs and lengths


class SyncLoss(NamedTuple):
    """Where in the stream the framer lost lock, and the header there if it seemed to be one."""

    position: int
    header: Candidate | None


@dataclass
class SpacePacketState(FramerState):
    """The stream's history, the open stretch of lost bytes, and whether its end is still sought.

    `trusts_lengths` is set for a file whose length fields are all that can be relied on.
    """

    history: StreamHistory = field(default_factory=StreamHistory)
    loss: SyncLoss | None = None
    searching: bool = False
    trusts_lengths: bool = False
    is_at_file_start: bool = True


class SpacePacketFramer:
    """A `Framer` that follows length fields, and resynchronises after damage.

    A kernel takes runs of familiar packets. Every other position goes to a `Resynchroniser`.
    `describe_frames` says what a file holds if that is transfer frames, which are refused.
    """

    lookahead = 1 << 20  # the resynchroniser weighs a packet by the bytes after it

    def __init__(
        self,
        prefix: int,
        sync: bytes,
        state: SpacePacketState,
        describe_frames: Callable[[np.ndarray], str | None],
    ) -> None:
        self.sync, self.lead, self.state = sync, len(sync) + prefix, state
        self._describe_frames = describe_frames

    def start_file(self, head: np.ndarray, reread: Reread | None) -> None:
        """Trust the lengths if most versions are not 0, and yet the lengths end with the file."""
        self.state.is_at_file_start, self.state.trusts_lengths = True, False
        at, versions, memory = self.lead, list[bool](), head.data
        while len(versions) < HEADERS_SAMPLED and at + HEADER_BYTES <= len(head):
            versions.append(memory[at] >= VALID_IDS >> 8)
            at += (memory[at + 4] << 8 | memory[at + 5]) + LENGTH_BIAS + self.lead
        if reread is None or len(versions) < 3 or 2 * sum(versions) <= len(versions):
            return
        rest = head[:0]
        for block in reread():
            rest = np.concatenate([rest, block])
            rest = rest[self._follow_any(rest)[1] :]
            if len(rest) > self.lookahead:
                return
        self.state.trusts_lengths = not len(rest)

    def feed(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, len(data) - self.lookahead, ends_file=False)

    def drain(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, len(data), ends_file=False)

    def flush(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, len(data), ends_file=True)

    def finish(self) -> list[FindingColumns]:
        """Return nothing, since no packet continues past the end of a file."""
        return []

    def whole_file(self, data: Native, is_last: bool) -> list[FramedPackets]:
        """Frame a file. Where that is quicker, runs of familiar packets are scanned in parallel."""
        device = CPU if isinstance(data, np.ndarray) else placement_of(data).device  # type: ignore[union-attr]
        if len(data) < PARALLEL_BYTES or (device == CPU and thread_count() < PARALLEL_THREADS):
            host = to_host(data)
            self.start_file(host, lambda: iter([host]))
            return [self.flush(host)]
        state, scan = self.state, ParallelScan(data, device, self.lead, self.sync)
        pieces, at, window, limit = list[FramedPackets](), 0, LEARNING_BYTES, len(data)
        while at < len(data):
            host = to_host(data[at : at + window + self.lookahead])
            if not pieces:
                self.start_file(host, lambda: iter([to_host(data)]))
            if at + len(host) == len(data):
                return [*pieces, self.flush(host)]
            pieces.append(piece := self.feed(host))
            start = at + piece.consumed
            if state.searching or state.loss or state.trusts_lengths or start >= len(data):
                at, window = start, 2 * window
                continue
            columns, end = scan.run(state.history, start, limit, at, len(piece.offset))
            for column, first_rows in zip(columns, piece[2:5], strict=True):
                column[: len(first_rows)] = move(first_rows, device)
            if end < len(data) or not is_last:
                headers = to_host(columns.header)
                state.history.last_count[apid_of(headers)] = sequence_count_of(headers)
            state.position += end - start
            pieces[-1] = piece._replace(consumed=end - at, **columns._asdict())
            # Speculation beyond a break is wasted, so try little more than has just succeeded.
            window = LEARNING_BYTES if end - start >= PARALLEL_BYTES // 2 else 2 * window
            at, limit = end, max(8 * (end - start), PARALLEL_BYTES)
        return pieces

    def _frame(self, data: np.ndarray, stop: int, ends_file: bool) -> FramedPackets:
        """Frame the packets that start before `stop`."""
        if self.state.trusts_lengths:
            return self._frame_by_lengths(data, ends_file)
        state, rows, findings = self.state, _PacketRows(len(data)), list[FindingColumns]()
        resync = Resynchroniser(data, self.lead, self.sync, state.history)
        at, settled = 0, len(data) if ends_file else len(data) - self.lookahead
        while at < stop:
            if state.searching:
                resume = resync.search(at, at + SEARCH_BYTES)
                if resume == len(data) and not ends_file:
                    break
                state.searching = resume is None
                at = at + SEARCH_BYTES - MAX_PACKET_BYTES if resume is None else resume
                continue
            if at >= settled and resync.must_wait(at):
                break
            packet, resume = resync.decide(at)
            if packet is None:
                self._refuse_frames(data)
                findings += self._lose_lock(resync, at)
                state.searching = resume is None or (resume == len(data) and not ends_file)
                at = at + 1 if resume is None or state.searching else resume
            else:
                findings += self._end_loss(at)
                at = self._follow(data, packet, stop, rows)
        if ends_file:
            findings += self._end_loss(len(data))
            state.searching = False
        state.is_at_file_start &= not at
        ids, lengths = list(state.history.ranges), state.history.length_range()
        return state.advance(min(at, len(data)), rows.filled(), ids, findings, lengths)

    def _refuse_frames(self, data: np.ndarray) -> None:
        """At the first damage in the first buffer of a file, see whether it holds frames."""
        is_first, self.state.is_at_file_start = self.state.is_at_file_start, False
        if is_first and not self.lead and (description := self._describe_frames(data)):
            raise WrongFraming(description)

    def _reader(self, data: np.ndarray, end_confirms: bool) -> PacketReader:
        sync, lengths = np.frombuffer(self.sync, np.uint8), self.state.history.lengths
        return PacketReader(data, self.lead, sync, lengths, np.bool_(end_confirms))

    def _follow(self, data: np.ndarray, first: Candidate, stop: int, rows: "_PacketRows") -> int:
        """Record `first` and the familiar packets after it, and return where they end."""
        history = self.state.history
        history.add(first.packet_id, first.length)
        rows.grow_if_full(stop - first.start)
        if first.end + HEADER_BYTES > len(data):  # Nothing follows, so a launch would be wasted.
            header = int.from_bytes(data.data[first.start + self.lead :][:4])
            rows.columns.store(rows.count, first.start + self.lead, first.length, header)
            history.last_count[first.packet_id & APID_MASK] = first.sequence_count
            rows.count += 1
            return first.end
        cursor, reader = np.array([first.start, rows.count]), self._reader(data, stop == len(data))
        follow_lengths.run(CPU, 1, reader, stop, history.last_count, rows.columns, cursor)
        at, rows.count = cursor.tolist()
        return int(at)

    def _follow_any(self, data: np.ndarray) -> tuple[PacketColumns, int]:
        """Return all the whole packets by their lengths alone, and where they end."""
        columns, cursor = PacketColumns.allocate(len(data) // LENGTH_BIAS), np.zeros(2, np.int64)
        follow_any_lengths.run(CPU, 1, self._reader(data, True), columns, cursor)
        return PacketColumns(*(column[: cursor[1]] for column in columns)), int(cursor[0])

    def _frame_by_lengths(self, data: np.ndarray, ends_file: bool) -> FramedPackets:
        (offset, length, header), end = self._follow_any(data)
        if ends_file and end < len(data):
            raise WrongFraming("the file changed while it was being read")
        odd, detail = header >> 16 >= VALID_IDS, "the version is {}, but the lengths fit the file"
        where = (
            self.state.position + offset[odd],
            length[odd],
            apid_of(header[odd]).astype(np.int64),
        )
        findings = finding_columns("version", detail, *where, header[odd] >> 29)
        ids = np.unique(header >> 16).tolist()
        return self.state.advance(end, (offset, length, header), ids, findings)

    def _lose_lock(self, resync: Resynchroniser, at: int) -> list[FindingColumns]:
        """Start or extend a stretch of lost bytes. Each cut packet starts a new stretch."""
        header = resync.candidate_at(at)
        partial = resync.data[at + self.lead :][:HEADER_BYTES].tobytes()
        if header is None and 2 <= len(partial) < HEADER_BYTES:
            header = Candidate(at, at, int.from_bytes(partial[:2]), False, 0, MAX_PACKET_BYTES)
        is_cut_packet = header is not None and (
            resync.has_known_id(header)
            or (header.end > resync.size and resync.is_plausible(header))
        )
        findings = self._end_loss(at) if is_cut_packet else []
        if self.state.loss is None:
            self.state.loss = SyncLoss(self.state.position + at, header if is_cut_packet else None)
        return findings

    def _end_loss(self, at: int) -> list[FindingColumns]:
        """End any open stretch of lost bytes at this offset, and return the finding for it."""
        if self.state.loss is None:
            return []
        (start, header), self.state.loss = self.state.loss, None
        size = self.state.position + at - start
        if header is not None and size < self.lead + header.length:
            detail, apid = "a packet is cut off after {} bytes", header.packet_id & APID_MASK
            return finding_columns("cut", detail, start, size, apid, size)
        detail = "{} bytes are not part of any packet"
        return finding_columns("stray", detail, start, size, -1, size)


class _PacketRows:
    """Growable columns for the packets found in one buffer of `size` bytes."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.columns = PacketColumns.allocate(min(size // LENGTH_BIAS, INITIAL_ROWS))

    def filled(self) -> PacketColumns:
        return PacketColumns(*[column[: self.count] for column in self.columns])

    def grow_if_full(self, bytes_left: int) -> None:
        """Make room for the packets that the remaining bytes hold, at the recent mean length."""
        if self.count < len(self.columns.offset):
            return
        old, mean_length = self.columns, self.columns.length[-INITIAL_ROWS:].mean()
        more = max(int(1.1 * bytes_left / mean_length), self.count // 2)
        self.columns = PacketColumns.allocate(self.count + more)
        for column, earlier in zip(self.columns, old, strict=True):
            column[: self.count] = earlier
