"""The framer for space packets that lie end to end, each perhaps after a marker and a prefix."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texels.runtime import CPU, pack
from texels.telemetry._report import FindingColumns, finding_columns
from texels.telemetry.framing._framer import FramedPackets, FramerState
from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    IDLE_APID,
    MAX_PACKET_BYTES,
    apid_of,
)
from texels.telemetry.framing._resync import SEARCH_BYTES, Candidate, Resynchroniser
from texels.telemetry.framing._scan import PacketColumns, follow_lengths

INITIAL_ROWS = 4096


class SyncLoss(NamedTuple):
    """Where in the stream the framer lost lock, and the header there if it seemed to be one."""

    position: int
    header: Candidate | None


@dataclass
class SpacePacketState(FramerState):
    """The stream's history, the open stretch of lost bytes, and whether its end is still sought."""

    history: StreamHistory = field(default_factory=StreamHistory.empty)
    loss: SyncLoss | None = None
    searching: bool = False


class SpacePacketFramer:
    """A `Framer` that follows length fields, and resynchronises after damage.

    A kernel takes runs of familiar packets. Every other position goes to a `Resynchroniser`.
    """

    lookahead = 1 << 20  # the resynchroniser weighs a packet by the bytes after it

    def __init__(self, prefix: int, sync: bytes, state: SpacePacketState) -> None:
        self.sync, self.lead, self.state = sync, len(sync) + prefix, state
        self._kernel_arguments = pack(np.frombuffer(sync, np.uint8)), pack(state.history)

    def feed(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, ends_file=False)

    def flush(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, ends_file=True)

    def _frame(self, data: np.ndarray, ends_file: bool) -> FramedPackets:
        state, rows, findings = self.state, _PacketRows(), list[FindingColumns]()
        resync = Resynchroniser(data, self.lead, self.sync, state.history)
        at, stop = 0, len(data) if ends_file else len(data) - self.lookahead
        while at < stop:
            if state.searching:
                resume = resync.search(at, at + SEARCH_BYTES)
                state.searching = resume is None
                at = at + SEARCH_BYTES - MAX_PACKET_BYTES if resume is None else resume
                continue
            packet, resume = resync.decide(at)
            if packet is None:
                findings += self._lose_lock(resync, at)
                state.searching = resume is None
                at = at + 1 if resume is None else resume
            else:
                findings += self._end_loss(at)
                at = self._follow(data, packet, stop, rows)
        if ends_file:
            findings += self._end_loss(len(data))
            state.searching = False
        return self._advance(min(at, len(data)), rows.filled(), findings)

    def _follow(self, data: np.ndarray, first: Candidate, stop: int, rows: "_PacketRows") -> int:
        """Record `first` and the familiar packets after it, and return where they end."""
        self.state.history.add(first.packet_id, first.length)
        rows.grow_if_full(stop - first.start)
        cursor = np.array([first.start, rows.count])
        follow_lengths.run(
            CPU, 1, data, stop, self.lead, *self._kernel_arguments, rows.columns, cursor
        )
        at, rows.count = cursor.tolist()
        return int(at)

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

    def _advance(
        self, consumed: int, packets: PacketColumns, findings: list[FindingColumns]
    ) -> FramedPackets:
        state, ids = self.state, self.state.history.known_ids()
        framed = FramedPackets(
            position=state.position,
            consumed=consumed,
            first_packet=state.packet_count,
            offset=packets.offset,
            length=packets.length,
            header=packets.header,
            common_id=int(ids[0]) if len(ids) == 1 else None,
            id_count=len(ids),
            findings=findings + _sequence_findings(packets, state.position),
        )
        state.position += consumed
        state.packet_count += len(packets.offset)
        return framed


class _PacketRows:
    """Growable columns for the packets found in one buffer."""

    def __init__(self) -> None:
        self.count, self.columns = 0, self._allocate(INITIAL_ROWS)

    @staticmethod
    def _allocate(rows: int) -> PacketColumns:
        dtypes = np.int64, np.int32, np.uint32, np.uint16
        return PacketColumns(*(np.empty(rows, dtype) for dtype in dtypes))

    def filled(self) -> PacketColumns:
        return PacketColumns(*(column[: self.count] for column in vars(self.columns).values()))

    def grow_if_full(self, bytes_left: int) -> None:
        """Make room for the packets that the remaining bytes hold, at the recent mean length."""
        if self.count < len(self.columns.offset):
            return
        old, mean_length = self.columns, self.columns.length[-INITIAL_ROWS:].mean()
        more = max(int(1.1 * bytes_left / mean_length), self.count // 2)
        self.columns = self._allocate(self.count + more)
        for name, column in vars(self.columns).items():
            column[: self.count] = getattr(old, name)


def _sequence_findings(packets: PacketColumns, position: int) -> list[FindingColumns]:
    """Report each sequence count that does not follow its APID's last, except in idle packets."""
    step, findings = packets.count_step, []
    irregular = np.flatnonzero(step != 1)
    if not len(irregular):
        return []
    irregular = irregular[apid_of(packets.header[irregular]) != IDLE_APID]
    gaps, repeats = irregular[step[irregular] > 0], irregular[step[irregular] == 0]
    for kind, detail, rows, value in (
        ("gap", "the sequence count skips {}", gaps, step[gaps] - 1),
        (
            "repeat",
            "sequence count {} comes twice",
            repeats,
            packets.header[repeats] % COUNT_MODULUS,
        ),
    ):
        apid, start = (
            apid_of(packets.header[rows]).astype(np.int64),
            packets.offset[rows] + position,
        )
        findings += finding_columns(
            kind, detail, start, packets.length[rows], apid, value.astype(np.int64)
        )
    return findings
