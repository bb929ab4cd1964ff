"""Resynchronisation: telling packets from damage where the next header is not a familiar one.

Space packets carry no marker, and one byte in eight can start a valid header, so one header proves
nothing. The model is that a real stream has three properties which damage seldom imitates:

1. Recurrence. It has few packet IDs, each keeps to a range of lengths, and most are unsegmented.
2. Continuity. Each APID's sequence count rises by one.
3. Adjacency. Each packet ends where the next one starts.

A *candidate* is any position that reads as a valid header, and its *chain* is the run of
candidates reached by following length fields from it. A candidate is *known* if its ID has been
seen, *familiar* if its length is also within the range seen for that ID, and *in sequence* if its
count is just after its APID's last.

How much evidence a candidate needs depends on where it is.

- In lock, where the previous packet ended, a candidate is presumed to be a packet (`decide`). The
  presumption fails if the stream resumes inside it, since then its length is false; or if its
  chain breaks and nothing else speaks for it; or if it is a false lock.
- Out of lock, a candidate is presumed to be noise (`search`). The stream resumes at the first
  *anchor*, a candidate that shows at least two of the three properties or has a long sync marker.
  Plausible candidates whose chain leads to the anchor are then accepted too.

A *false lock* arises in a long run of small bytes, such as fill or an array of small integers.
Nearly every position there is a candidate, so adjacency is no evidence, and continuity or a
familiar successor is required.

This is evidence and not proof: the manual lists the damage that it cannot see.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from texels.telemetry.framing._candidates import (
    CHAIN_LENGTH,
    MAX_COUNT_STEP,
    CandidateColumns,
    find_candidates,
    in_low_entropy_run,
)
from texels.telemetry.framing._history import StreamHistory
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    COUNT_MODULUS,
    HEADER_BYTES,
    LENGTH_BIAS,
    UNSEGMENTED,
    VALID_IDS,
)

FEW_IDS = 16  # up to this many are sought one at a time, before any search for candidates
SEARCH_BYTES = 1 << 18  # the bytes that one search for an anchor covers
LONG_CHAIN = 4 * CHAIN_LENGTH  # enough for an ID to recur among those of other APIDs
LONGEST_CHAIN = 16 * CHAIN_LENGTH
CONCLUSIVE_SYNC_BYTES = 4  # a marker this long does not occur by chance

_unpack_header = struct.Struct(">HHH").unpack_from


class Candidate(NamedTuple):
    """A possible packet. `start` and `end` include the marker and prefix; `length` does not."""

    start: int
    end: int
    packet_id: int
    unsegmented: bool
    sequence_count: int
    length: int

    def steps_from(self, sequence_count: int) -> int:
        """Return how far its sequence count is ahead of another, allowing for the wrap."""
        return (self.sequence_count - sequence_count) % COUNT_MODULUS

    def follows(self, other: "Candidate") -> bool:
        """Return whether it has the other's ID and the next sequence count."""
        return self.packet_id == other.packet_id and self.steps_from(other.sequence_count) == 1

    def has_same_header(self, other: "Candidate") -> bool:
        return self[2:] == other[2:]


class Decision(NamedTuple):
    """The packet at a position, if there is one; and where the stream resumes, if that is known."""

    packet: Candidate | None
    resume: int | None


class Resynchroniser:
    """Applies the module's model to one buffer. `lead` is the bytes before each header."""

    def __init__(self, data: np.ndarray, lead: int, sync: bytes, history: StreamHistory) -> None:
        self.data, self.bytes, self.size = data, data.data, len(data)
        self.lead, self.sync, self.history = lead, sync, history

    # Candidates, and the evidence in one header or two.

    def candidate_at(self, at: int) -> Candidate | None:
        """Return the candidate at an offset, if any. An ID and flags of all zeros are fill."""
        if at + self.lead + HEADER_BYTES > self.size:
            return None
        packet_id, control, data_length = _unpack_header(self.bytes, at + self.lead)
        if packet_id >= VALID_IDS:
            return None
        if packet_id == 0 and control < COUNT_MODULUS and not self._continues_apid_0(at):
            return None
        if self.sync and self.bytes[at : at + len(self.sync)] != self.sync:
            return None
        length, count = data_length + LENGTH_BIAS, control % COUNT_MODULUS
        return Candidate(
            at, at + self.lead + length, packet_id, control >= UNSEGMENTED, count, length
        )

    def _continues_apid_0(self, at: int) -> bool:
        """Return whether a header with no ID and no flags is a segment of APID 0, and not fill.

        It is if it has the next count of that APID, or if the next header has the count after it.
        """
        _, count, data_length = _unpack_header(self.bytes, at + self.lead)
        if not (count or data_length):
            return False
        if (
            self.history.last_count[0] >= 0
            and (count - self.history.last_count[0]) % COUNT_MODULUS == 1
        ):
            return True
        after = at + 2 * self.lead + data_length + LENGTH_BIAS
        if after + HEADER_BYTES > self.size:
            return False
        packet_id, control, _ = _unpack_header(self.bytes, after)
        return bool(packet_id == 0 and (control - count) % COUNT_MODULUS == 1)

    def _chain(self, at: int, limit: int | None = None) -> Iterator[Candidate]:
        """Yield the chain that starts at an offset, up to `limit` candidates."""
        taken = 0
        while taken != limit and (candidate := self.candidate_at(at)):
            yield candidate
            at, taken = candidate.end, taken + 1

    def has_known_id(self, candidate: Candidate) -> bool:
        return candidate.packet_id in self.history.ranges

    def is_plausible(self, candidate: Candidate) -> bool:
        """Return whether the header alone is more likely real than not, where a packet is due."""
        return candidate.unsegmented or self.has_known_id(candidate) or bool(self.sync)

    def _is_familiar(self, candidate: Candidate) -> bool:
        shortest, longest = self.history.ranges.get(candidate.packet_id, (0, 0))
        return shortest <= candidate.length <= longest

    def _count_step(self, candidate: Candidate) -> int | None:
        """Return how far its count is ahead of its APID's last, or `None` for a new APID."""
        last = int(self.history.last_count[candidate.packet_id & APID_MASK])
        return None if last < 0 else candidate.steps_from(last)

    def _in_sequence(self, candidate: Candidate) -> bool:
        step = self._count_step(candidate) or 0
        return self.has_known_id(candidate) and 0 < step <= MAX_COUNT_STEP

    def _end_is_confirmed(self, candidate: Candidate) -> bool:
        """Return whether the data end with the candidate, or an expected header follows it."""
        after = self.candidate_at(candidate.end)
        if after is None:
            return candidate.end == self.size
        return self._is_familiar(after) or self._in_sequence(after) or after.follows(candidate)

    def _starts_counting_run(self, candidate: Candidate) -> bool:
        """Return whether the next few candidates of its ID along its chain count up by one."""
        chain = list(self._chain(candidate.start, LONG_CHAIN))
        same_id = [link for link in chain if link.packet_id == candidate.packet_id][:5]
        enough = len(same_id) >= (2 if chain[-1].end == self.size else 4)
        return enough and all(b.follows(a) for a, b in pairwise(same_id))

    # Out of lock.

    def search(self, start: int, stop: int) -> int | None:
        """Return where the stream resumes between two offsets, or `None` if it does not.

        That is at the first anchor, or at the first plausible candidate whose chain leads to it.
        The end of the data serves as an anchor too.
        """
        start_by_end: dict[int | None, int] = {}
        resume = self.size if stop >= self.size else None
        for window in self._windows(start, stop):
            ends, starts = window.ends[window.plausible], window.starts[window.plausible]
            start_by_end.update(zip(ends.tolist(), starts.tolist(), strict=True))
            if anchor := next(filter(self._is_anchor, self._possible_anchors(window)), None):
                resume = anchor.start
                break
        while resume in start_by_end:
            resume = start_by_end[resume]
        return resume

    def _windows(self, start: int, stop: int) -> Iterator[CandidateColumns]:
        """Yield the candidates in windows that double, since the stream usually resumes soon."""
        stop, width = min(stop, self.size - self.lead - HEADER_BYTES + 1), 1024
        while start < stop:
            end = min(start + width, stop)
            yield find_candidates(self.data, start, end, self.lead, self.sync, self.history)
            start, width = end, 2 * width

    def _possible_anchors(self, window: CandidateColumns) -> Iterator[Candidate]:
        return filter(None, map(self.candidate_at, window.starts[window.may_be_anchor].tolist()))

    def _is_anchor(self, candidate: Candidate) -> bool:
        """Return whether a candidate is surely a packet, even in the middle of noise."""
        if len(self.sync) >= CONCLUSIVE_SYNC_BYTES:
            return True
        familiar, in_sequence = self._is_familiar(candidate), self._in_sequence(candidate)
        repeats_count = candidate.unsegmented and self._count_step(candidate) == 0
        if familiar and (in_sequence or repeats_count):
            return True
        if (familiar or in_sequence or self.sync) and self._end_is_confirmed(candidate):
            return True
        return self._is_anchor_by_its_chain(candidate)

    def _is_anchor_by_its_chain(self, candidate: Candidate) -> bool:
        """Return whether its ID recurs along its chain as a real packet's would."""
        chain = list(self._chain(candidate.end, CHAIN_LENGTH))
        recurrence = next((link for link in chain if link.packet_id == candidate.packet_id), None)
        if recurrence is None:
            return False
        counts_on = recurrence.follows(candidate)
        if not (counts_on or (candidate.unsegmented and recurrence.has_same_header(candidate))):
            return False
        if any(map(self._is_familiar, chain)):
            return True
        # Arrays of small integers have many zero bytes, which read as segments or as APID 0.
        distinctive = self.sync or (candidate.unsegmented and candidate.packet_id)
        if not (distinctive or self._starts_counting_run(candidate)):
            return False
        if counts_on and candidate.unsegmented and recurrence.length == candidate.length:
            return True
        # A counter or a ramp in a payload can pass for two headers, but its chain soon breaks.
        return len(chain) == CHAIN_LENGTH or chain[-1].end + self.lead + HEADER_BYTES > self.size

    # In lock.

    def decide(self, at: int) -> Decision:
        """Decide whether there is a packet at an offset where one is due."""
        candidate = self.candidate_at(at)
        if candidate is None or self._is_false_lock(candidate):
            return Decision(None, None)
        # If it is the whole stream, only another header of its own ID could dispute its length.
        is_all = candidate.end == self.size and not self.history.ranges
        if is_all and candidate.packet_id.to_bytes(2) not in bytes(
            self.bytes[at + self.lead + 1 :]
        ):
            return Decision(candidate, None)
        if candidate.end <= self.size and self._chain_holds(candidate):
            resume = self._resumption_inside(candidate)
            return Decision(candidate if resume is None else None, resume)
        resume = self.search(at + 1, candidate.end + SEARCH_BYTES)
        if resume is not None and resume < candidate.end:
            if not self._in_sequence(candidate) or self._is_interrupted(candidate, resume):
                return Decision(None, resume)
            resume = None
        accepted = candidate.end <= self.size and self._stands_alone(candidate, resume)
        return Decision(candidate if accepted else None, resume)

    def must_wait(self, at: int) -> bool:
        """Return whether, in a live stream, bytes yet to come could make this a packet."""
        if at + self.lead + HEADER_BYTES > self.size:
            return True
        if (candidate := self.candidate_at(at)) is None:
            return False
        is_expected = self._is_familiar(candidate) or self._in_sequence(candidate)
        if candidate.end > self.size and is_expected:
            return True
        if candidate.end <= self.size and (is_expected or self.decide(at).packet):
            return False
        resumed = self.candidate_at(self.search(at + 1, self.size) or self.size)
        return resumed is None or (self.is_plausible(candidate) and not self.has_known_id(resumed))

    def _is_false_lock(self, candidate: Candidate) -> bool:
        """Return whether it lies in a low-entropy run with nothing to set it apart."""
        if candidate.unsegmented or self.sync or candidate.end == self.size:
            return False
        if self._in_sequence(candidate):
            return False
        if not in_low_entropy_run(self.data, np.array([candidate.start + self.lead]))[0]:
            return False
        after = self.candidate_at(candidate.end)
        if after and (after.unsegmented or self._is_familiar(after)):
            return False
        return not self._starts_counting_run(candidate)

    def _chain_holds(self, candidate: Candidate) -> bool:
        """Return whether its chain reaches an expected header, or goes on without breaking."""
        chain = list(self._chain(candidate.start, CHAIN_LENGTH))
        # A payload of slowly changing samples gives the same false header again and again.
        distinct = {c.start if c.unsegmented else (c.packet_id, c.sequence_count) for c in chain}
        return len(distinct) == CHAIN_LENGTH or any(map(self._end_is_confirmed, chain))

    def _resumption_inside(self, outer: Candidate) -> int | None:
        """Return where the stream resumes inside a candidate, which shows its length to be false.

        Packets that are carried as its payload do not count, since the stream does not miss them.
        """
        end_confirmed = self._end_is_confirmed(outer)
        chain = list(self._chain(outer.start, LONG_CHAIN))
        next_with_id = {link.packet_id: link for link in reversed(chain)}
        if len(next_with_id) + len(self.history.ranges) <= FEW_IDS:
            inside = self.bytes[outer.start + self.lead + 1 : outer.end + self.lead + 1].tobytes()
            if not any(k.to_bytes(2) in inside for k in (*next_with_id, *self.history.ranges)):
                return None
        for window in self._windows(outer.start + 1, outer.end):
            for inner in self._possible_anchors(window):
                later = next_with_id.get(inner.packet_id)
                if later is None:
                    expected = self.has_known_id(inner)
                else:
                    precedes = 0 < later.steps_from(inner.sequence_count) <= COUNT_MODULUS // 2
                    expected = precedes or (later == outer and inner.follows(outer))
                if (
                    expected
                    and self._is_anchor(inner)
                    and self._is_missed(inner, outer, end_confirmed)
                ):
                    return self.search(outer.start + 1, inner.start + 1)
        return None

    def _is_missed(self, inner: Candidate, outer: Candidate, end_confirmed: bool) -> bool:
        """Return whether an anchor inside `outer` belongs to the stream, and not to a payload."""
        inside = list(takewhile(lambda link: link.start < outer.end, self._chain(inner.start)))
        end, last_with_id = inside[-1].end, {link.packet_id: link for link in inside}
        if end < outer.end:
            return self._in_sequence(inner) and not end_confirmed
        return (
            self._in_sequence(inner)
            or (end > outer.end and not end_confirmed and self.has_known_id(inner))
            or any(
                link.packet_id in last_with_id and link.follows(last_with_id[link.packet_id])
                for link in self._chain(end, CHAIN_LENGTH)
            )
        )

    def _is_interrupted(self, outer: Candidate, at: int | None) -> bool:
        """Return whether a packet found inside `outer`, from `at` on, has an ID seen outside it."""
        while at is not None and at < outer.end and (inner := self.candidate_at(at)):
            if self.has_known_id(inner) or any(
                link.start >= outer.end and link.unsegmented and link.packet_id == inner.packet_id
                for link in self._chain(inner.end, LONGEST_CHAIN)
            ):
                return True
            at = self.search(at + 1, outer.end + SEARCH_BYTES)
        return False

    def _stands_alone(self, candidate: Candidate, resume: int | None) -> bool:
        """Return whether a candidate is a packet although damage follows it."""
        if self.has_known_id(candidate):
            after = self.candidate_at(candidate.end)
            same_id_follows = after is not None and after.packet_id == candidate.packet_id
            return self._is_familiar(candidate) or self._in_sequence(candidate) or same_id_follows
        return self.is_plausible(candidate) or any(
            link.packet_id == candidate.packet_id
            and (link.unsegmented or link.sequence_count != candidate.sequence_count)
            for link in self._chain(candidate.end if resume is None else resume, LONG_CHAIN)
        )
