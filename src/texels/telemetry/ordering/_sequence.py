"""Checking sequence counts for gaps, repeats and packets that are out of order.

A count has 14 bits. It is *unwrapped* to the value nearest the highest so far, so a step of less
than half its range is forwards, and any other is backwards. A step forwards of more than one is a
gap. A step backwards is a repeat if that count has been seen, and otherwise a late packet, which
shrinks the gap that it belongs in.

Telemetry and telecommands of each APID have a counter each, unless the stream shows that all its
telemetry shares one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, any_of, cast, count, maximum, when, where
from texels.runtime import CPU, Native, array_module, compiled, placement_of, to_host
from texels.telemetry.framing._index import Index
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    COUNTERS,
    IDLE_APID,
    UNSEGMENTED,
    VALID_IDS,
    counter_of,
)

HALF_RANGE = COUNT_MODULUS // 2
SHARED = COUNTERS  # the number of the counter that all telemetry may share
# An unwrapped count starts from its counter's number, in the high bits, and one turn of the count.
COUNTER_SHIFT = 44
FEW_PACKETS = 32  # up to this many are checked faster without a kernel


@compiled(grain=1 << 16)
def _find_any_break(span: Span, headers: Array, found: Array) -> None:
    """Set a flag if any header is not that before it with the next count."""
    for group in span.groups(16):
        header, following = group.load(headers), group.load(headers.shifted(1))
        expected = header & -COUNT_MODULUS | (header + 1) & (COUNT_MODULUS - 1)
        with when(any_of((following != expected) & group.is_live()), likely=False):
            found[0] = True


def _is_counted(header: Value) -> Value:
    return (header >> 16 < VALID_IDS) & (header >> 16 & APID_MASK != IDLE_APID)


@compiled(host_only=True, serial=True, grain=1 << 16)
def _vote(span: Span, headers: Array, latest: Array, votes: Array) -> None:
    """Count the changes of APID at which the count runs on only if it is shared, and the others.

    `latest` has one more than the last count of each APID. `votes` ends with the last header.
    """
    for row in count(span.first, span.first + span.length):
        header = headers[row].astype(np.int64)
        apid, previous = counter_of(header), votes[2]
        with when(_is_counted(header) & (apid <= APID_MASK)):
            number, own = header & (COUNT_MODULUS - 1), latest[apid]
            changes = (previous >= 0) & (counter_of(previous) != apid)
            runs_on = (number - previous) & (COUNT_MODULUS - 1) == 1
            is_shared = runs_on & ((own == 0) | (own & (COUNT_MODULUS - 1) != number))
            votes[0] += changes & is_shared
            votes[1] += changes & ~is_shared
            latest[apid], votes[2] = number + 1, header


@compiled(host_only=True, serial=True, grain=1 << 16)
def _unwrap(
    span: Span, headers: Array, is_shared: Value, counters: Array, found: Array, total: Array
) -> None:
    """Record (row, count, highest, previous) for each packet whose count is not the next.

    Each row of `counters` holds the first, the highest and the previous unwrapped count, or zeros.
    """
    for row in count(span.first, span.first + span.length):
        header = headers[row].astype(np.int64)
        with when(_is_counted(header), likely=True):
            own, number = counter_of(header), header & (COUNT_MODULUS - 1)
            counter = where(is_shared & (own <= APID_MASK), cast(SHARED, np.int64), own)
            with when(counters[counter, 0] == 0, likely=False):
                first = (counter << COUNTER_SHIFT) + COUNT_MODULUS + number
                counters[counter, 0], counters[counter, 1] = first, first - 1
            highest = counters[counter, 1]
            unwrapped = (
                highest + ((number - highest + HALF_RANGE) & (COUNT_MODULUS - 1)) - HALF_RANGE
            )
            with when(unwrapped != highest + 1, likely=False):
                for k, value in enumerate((row, unwrapped, highest, counters[counter, 2])):
                    found[total[0], k] = value
                total[0] += 1
            counters[counter, 1], counters[counter, 2] = maximum(highest, unwrapped), unwrapped


class OpenGaps(NamedTuple):
    """The gaps of one batch, as rows of its index and half-open ranges of unwrapped counts."""

    batch: Index
    rows: np.ndarray
    ranges: np.ndarray


def _no_ranges() -> np.ndarray:
    return np.zeros((0, 2), np.int64)


@dataclass
class SequenceChecker:
    """What is known of a stream's counters. It can be copied and pickled."""

    counters: dict[int, list[int]] = field(default_factory=dict)  # as in `_unwrap`
    latest: dict[int, int] = field(default_factory=dict)  # as in `_vote`
    votes: tuple[int, ...] = (0, 0, -1)
    gaps: np.ndarray = field(default_factory=_no_ranges)  # those that a late packet can still reach
    late: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def is_shared(self) -> bool:
        return self.votes[0] >= max(2, 2 * self.votes[1] + 1)

    def check(self, index: Index) -> OpenGaps | None:
        """Report a batch's repeats and late packets, and return its gaps for `report_gaps`."""
        if not len(index) or self._take_regular(index):
            return None
        headers, was_shared = index._header, self.is_shared
        self._count_votes(headers)
        if was_shared != self.is_shared:
            self.counters, self.gaps, self.late = {}, _no_ranges(), self.late[:0]
        table = np.zeros((COUNTERS + 1, 3), np.int64)
        if self.counters:
            table[list(self.counters)] = list(self.counters.values())
        found, total = np.empty((len(index), 4), np.int64), np.zeros(1, np.int64)
        _unwrap.run(CPU, len(index), headers, np.bool_(self.is_shared), table, found, total)
        used = np.flatnonzero(table[:, 0])
        self.counters = dict(zip(used.tolist(), table[used].tolist(), strict=True))
        return self._classify(index, found[: total[0]], table) if total[0] else None

    def _take_regular(self, index: Index) -> bool:
        """Advance over a batch of one packet ID if its counts simply run on, and say if they do."""
        headers = index._columns.header
        if index._common_id is None or self.votes[0] or self.votes[1]:
            return False
        first, size = int(headers[0]), len(headers)
        counter, number = counter_of(first), first % COUNT_MODULUS
        if counter >= IDLE_APID or len(self.counters) > (counter in self.counters):
            return False
        start = (counter << COUNTER_SHIFT) + COUNT_MODULUS + number
        lowest, highest, _ = self.counters.get(counter, (start, start - 1, 0))
        if (number - highest) % COUNT_MODULUS != 1 or not _runs_on(headers, first):
            return False
        last = (highest + size) % COUNT_MODULUS
        self.counters[counter], self.latest[counter] = (
            [lowest, highest + size, highest + size],
            last + 1,
        )
        self.votes = 0, 0, first - number + last
        index._is_unsegmented = first & UNSEGMENTED == UNSEGMENTED
        return True

    def _count_votes(self, headers: Native) -> None:
        latest, votes = np.zeros(APID_MASK + 1, np.int64), np.array(self.votes)
        latest[list(self.latest)] = list(self.latest.values())
        _vote.run(CPU, len(headers), headers, latest, votes)
        used, self.votes = np.flatnonzero(latest), tuple(votes.tolist())
        self.latest = dict(zip(used.tolist(), latest[used].tolist(), strict=True))

    def _classify(self, index: Index, found: np.ndarray, table: np.ndarray) -> OpenGaps | None:
        rows, unwrapped, highest, previous = found.T
        forwards = unwrapped > highest
        opened = OpenGaps(
            index, rows[forwards], np.column_stack([highest + 1, unwrapped])[forwards]
        )
        gaps = np.concatenate([self.gaps, opened.ranges])
        rows, unwrapped, previous = rows[~forwards], unwrapped[~forwards], previous[~forwards]
        in_gap = _is_within(unwrapped, gaps)
        unseen = np.flatnonzero(in_gap | (unwrapped < table[unwrapped >> COUNTER_SHIFT, 0]))
        distinct, first_copies = np.unique(unwrapped[unseen], return_index=True)
        is_new = np.zeros(len(rows), bool)
        is_new[unseen[first_copies]] = ~np.isin(distinct, self.late)
        for kind, detail, mask in (
            ("repeat", "sequence count {} comes twice", ~is_new),
            ("order", "sequence count {} is out of order", is_new & (unwrapped != previous + 1)),
        ):
            index._report(kind, detail, rows[mask], unwrapped[mask] % COUNT_MODULUS)
        index.report._recovered = index.apid[rows[is_new & in_gap]], unwrapped[is_new & in_gap]
        reach, late = table[:, 1] - HALF_RANGE, np.append(self.late, unwrapped[is_new])
        self.gaps = gaps[gaps[:, 1] > reach[gaps[:, 1] >> COUNTER_SHIFT]]
        self.late = late[late >= reach[late >> COUNTER_SHIFT]]
        return opened if len(opened.rows) else None


def _runs_on(headers: Native, first: int) -> bool:
    if len(headers) <= FEW_PACKETS:
        fixed = first & -COUNT_MODULUS
        return all(h == fixed | (first + k) % COUNT_MODULUS for k, h in enumerate(headers.tolist()))
    device = placement_of(headers).device  # type: ignore[union-attr]
    found = array_module(device).zeros(1, np.bool_)
    _find_any_break.run(device, len(headers) - 1, headers, found)
    return not to_host(found)[0]


def _is_within(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return which values lie in any of some half-open ranges, which do not overlap."""
    if not len(values):
        return np.zeros(0, bool)
    return np.asarray(np.searchsorted(np.sort(ranges, axis=None), values, "right") % 2 == 1)


def report_gaps(gaps: OpenGaps, following: Index | None = None) -> None:
    """Report what is still missing from a batch's gaps, after its late packets and the next one's."""
    missing = gaps.ranges[:, 1] - gaps.ranges[:, 0]
    for batch in gaps.batch, following:
        if batch is not None and batch.report._recovered is not None:
            apids, counts = batch.report._recovered
            missing -= np.diff(np.searchsorted(np.sort(counts), gaps.ranges))[:, 0]
            unused = ~_is_within(counts, gaps.ranges)
            batch.report._recovered = apids[unused], counts[unused]
    rows, missing = gaps.rows[missing > 0], missing[missing > 0]
    gaps.batch._report("gap", "the sequence count skips {}", rows, missing)
