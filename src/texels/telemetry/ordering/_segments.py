"""Segmented packets: recognising them, and joining each group into one packet.

Many missions leave the sequence flags at 0, which means "continuation". So an APID counts as
unsegmented until it shows a first or a last segment.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texels.runtime import to_host
from texels.telemetry.framing._index import Index, gather
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    IDLE_APID,
    LENGTH_BIAS,
    UNSEGMENTED,
    VALID_IDS,
    counter_of,
    group_rows,
)
from texels.telemetry.framing._scan import PacketColumns

CONTINUATION, FIRST, LAST, WHOLE = range(4)
MAX_JOINED_BYTES = 1 << 28


class OpenGroup(NamedTuple):
    """The first segments of a group whose last has not arrived. `parts` is their joined bytes."""

    position: int
    parts: tuple[bytes, ...]
    segments: int
    last_count: int
    last_number: int  # its last segment's place in the stream, among all packets


@dataclass
class Segments:
    """What is known of a stream's segments, by counter. It can be copied and pickled."""

    segmented: set[int] = field(default_factory=set)
    open_groups: dict[int, OpenGroup] = field(default_factory=dict)
    packets_seen: int = 0

    def _flags(self, index: Index) -> np.ndarray | None:
        """Return what each packet is, or `None` if all are whole."""
        if index._is_unsegmented or index._columns.header is None or not len(index):
            return None
        if (index._columns.header & UNSEGMENTED).min() == UNSEGMENTED:
            index._is_unsegmented = True
            return None
        header = index._header
        flags: np.ndarray = (header >> 14 & 3).astype(np.uint8)
        flags[(index.apid == IDLE_APID) | (header >> 16 >= VALID_IDS)] = WHOLE
        rows = np.flatnonzero(flags != WHOLE)
        for counter, own in group_rows(counter_of(header[rows])):
            if counter not in self.segmented:
                has_shown = np.logical_or.accumulate(flags[rows[own]] != CONTINUATION)
                flags[rows[own[~has_shown]]] = WHOLE
                self.segmented.update([counter] * bool(has_shown[-1]))
        return flags

    def rows_of_segments(self, index: Index) -> np.ndarray | None:
        """Return the rows of the packets that are segments, if there are any."""
        flags = self._flags(index)
        return None if flags is None or (flags == WHOLE).all() else np.flatnonzero(flags != WHOLE)

    def join(self, index: Index, count_is_shared: bool, ends_stream: bool) -> Index:
        """Return an index in which each whole group is one packet, placed where it ends."""
        flags, first_number = self._flags(index), self.packets_seen
        self.packets_seen += len(index)
        if flags is not None or (self.open_groups and len(index)):
            flags = np.full(len(index), WHOLE, np.uint8) if flags is None else flags
            index = _Joining(self, index, flags, first_number, count_is_shared).result()
        while ends_stream and self.open_groups:
            _report_open(index, *self.open_groups.popitem())
        return index


INCOMPLETE = "a group of segments is incomplete, with {} received"


def _report_open(index: Index, counter: int, group: OpenGroup) -> None:
    size, apid = sum(map(len, group.parts)), counter & APID_MASK
    index.report._add("segment", INCOMPLETE, group.position, size, apid, group.segments)


class _Joining:
    """One batch, with its packets in order of counter and cut into groups."""

    def __init__(
        self, state: Segments, index: Index, flags: np.ndarray, first_number: int, is_shared: bool
    ) -> None:
        self.state, self.index, self.data = state, index, to_host(index._data)
        self.first_number, self.is_shared = first_number, is_shared
        counters = counter_of(index._header).astype(np.uint16)
        self.rows = rows = np.argsort(counters, kind="stable")
        self.counters, self.flags = counters[rows], flags[rows]
        self.counts = index.sequence[rows].astype(np.int64)
        self.is_new_counter = np.diff(self.counters.astype(np.int64), prepend=-1, append=-1) != 0
        continues = ~self.is_new_counter[:-1] & (self.flags & FIRST == 0)
        continues[1:] &= (self.flags[:-1] & LAST == 0) & self._follows(
            np.diff(self.counts), np.diff(rows)
        )
        self.firsts = np.flatnonzero(~continues)
        self.lasts = np.append(self.firsts[1:], len(rows)) - 1
        # A segment after the first gives all but its primary header.
        skipped = HEADER_BYTES * (self.flags & FIRST == 0)
        self.starts, self.sizes = index._starts[rows] + skipped, index.length[rows] - skipped

    def _follows(self, count_step: np.ndarray | int, packet_step: np.ndarray | int) -> np.ndarray:
        step = np.mod(count_step, COUNT_MODULUS)
        return np.asarray((step == 1) | (self.is_shared & (step == packet_step)))

    def _resumed(self) -> dict[int, OpenGroup]:
        """Return the open groups that this batch continues, and report those that it breaks."""
        resumed = {}
        for counter in list(self.state.open_groups):
            k = int(np.searchsorted(self.counters, counter))
            if k < len(self.rows) and self.counters[k] == counter:
                group, number = (
                    self.state.open_groups.pop(counter),
                    self.first_number + self.rows[k],
                )
                steps = self.counts[k] - group.last_count, number - group.last_number
                if not self.flags[k] & FIRST and self._follows(*steps):
                    resumed[int(np.searchsorted(self.firsts, k))] = group
                else:
                    _report_open(self.index, counter, group)
        return resumed

    def result(self) -> Index:
        index, firsts, lasts, resumed = self.index, self.firsts, self.lasts, self._resumed()
        has_start, has_end = self.flags[firsts] & FIRST != 0, self.flags[lasts] & LAST != 0
        position, segments = index._positions(self.rows[firsts]), lasts - firsts + 1
        sizes = np.add.reduceat(self.sizes.astype(np.int64), firsts)
        for k, group in resumed.items():
            has_start[k], position[k] = True, group.position
            segments[k] += group.segments
            sizes[k] += sum(map(len, group.parts))
        has_start &= sizes <= MAX_JOINED_BYTES
        is_open = has_start & ~has_end & self.is_new_counter[lasts + 1]
        for k in np.flatnonzero(is_open).tolist():
            own, last = slice(firsts[k], lasts[k] + 1), lasts[k]
            part = gather(self.data, self.starts[own], self.sizes[own]).tobytes()
            parts = (*resumed[k].parts, part) if k in resumed else (part,)
            number = self.first_number + self.rows[last]
            self.state.open_groups[int(self.counters[last])] = OpenGroup(
                int(position[k]), parts, int(segments[k]), int(self.counts[last]), int(number)
            )
        lost = ~(has_start & has_end) & ~is_open
        apids = index.apid[self.rows[firsts[lost]]].astype(np.int64)
        index.report._add("segment", INCOMPLETE, position[lost], sizes[lost], apids, segments[lost])
        whole = np.flatnonzero(has_start & has_end)
        whole = whole[np.argsort(self.rows[lasts[whole]])]
        data, offsets = self._joined_bytes(whole, resumed), np.cumsum(sizes[whole]) - sizes[whole]
        is_joined = segments[whole] > 1
        stated = np.minimum(sizes[whole][is_joined] - LENGTH_BIAS, 0xFFFF)
        at = offsets[is_joined]
        data[at + 2], data[at + 4], data[at + 5] = (
            data[at + 2] | WHOLE << 6,
            stated >> 8,
            stated & 255,
        )
        headers = data[offsets[:, None] + np.arange(4)].view(">u4")[:, 0].astype(np.uint32)
        columns = PacketColumns(offsets, sizes[whole].astype(np.int32), headers)
        return index._with_packets(data, columns, position[whole])

    def _joined_bytes(self, groups: np.ndarray, resumed: dict[int, OpenGroup]) -> np.ndarray:
        counts = self.lasts[groups] - self.firsts[groups] + 1
        before = np.cumsum(counts) - counts
        members = np.repeat(self.firsts[groups] - before, counts) + np.arange(counts.sum())
        data = gather(self.data, self.starts[members], self.sizes[members])
        places = np.flatnonzero(np.isin(groups, list(resumed)))
        if not len(places):
            return data
        head, *tails = np.split(data, np.append(0, np.cumsum(self.sizes[members]))[before[places]])
        pieces = [head]
        for group, tail in zip(groups[places].tolist(), tails, strict=True):
            pieces += [*(np.frombuffer(part, np.uint8) for part in resumed[group].parts), tail]
        return np.concatenate(pieces)
