"""Telling packets from damage, where the next header is not one that the stream has shown before.

Space packets carry no marker, and one byte in eight can start a header. The evidence is that
identities and lengths recur, that sequence counts rise by one, and that each packet ends where
another starts.
"""

import struct
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from texels.telemetry.framing._candidates import HOPS, NEAR, Sifted, in_murk, sift
from texels.telemetry.framing._scan import COUNTS, HEADER_BYTES, Known

LONGEST_PACKET = 65542
REACH = 1 << 18  # bytes searched at once for the stream

_read_header = struct.Struct(">HHH").unpack_from


class Header(NamedTuple):
    """A possible packet. `start` and `end` take in the bytes that lead it."""

    start: int
    end: int
    identity: int
    whole: bool  # its flags say that it is not a segment, as nearly all real ones do
    sequence: int
    length: int

    def steps_from(self, sequence: int) -> int:
        return (self.sequence - sequence) % COUNTS

    def follows(self, other: "Header") -> bool:
        return self.identity == other.identity and self.steps_from(other.sequence) == 1


class Judge:
    """Answers questions about one stretch of bytes."""

    def __init__(self, data: np.ndarray, lead: int, sync: bytes, known: Known) -> None:
        self.data, self.bytes, self.size = data, data.data, len(data)
        self.lead, self.sync, self.known = lead, sync, known

    def header(self, at: int) -> Header | None:
        """What stands here, if it can be a header. Zeros cannot: they are fill."""
        if at + self.lead + HEADER_BYTES > self.size:
            return None
        identity, sequence, length = _read_header(self.bytes, at + self.lead)
        if identity >> 13 or not (identity or sequence >> 14):
            return None
        if self.sync and self.bytes[at : at + len(self.sync)] != self.sync:
            return None
        end = at + self.lead + length + 7
        return Header(at, end, identity, sequence >> 14 == 3, sequence % COUNTS, length + 7)

    def chain(self, at: int) -> Iterator[Header]:
        while header := self.header(at):
            yield header
            at = header.end

    def seen(self, header: Header) -> bool:
        return bool(self.known.longest[header.identity])

    def usual(self, header: Header) -> bool:
        known, identity = self.known, header.identity
        return bool(known.shortest[identity] <= header.length <= known.longest[identity])

    def continues(self, header: Header) -> bool:
        last = int(self.known.last[header.identity & 2047])
        return self.seen(header) and 0 < header.steps_from(last) <= NEAR

    def likely(self, header: Header) -> bool:
        """Whether the header alone is more likely real than not, where a packet is due."""
        return header.whole or self.seen(header) or bool(self.sync)

    def met(self, header: Header) -> bool:
        """Whether the data end just after the packet, or a familiar header stands there."""
        after = self.header(header.end)
        if after is None:
            return header.end == self.size
        return self.usual(after) or self.continues(after) or after.follows(header)

    def leads_on(self, header: Header) -> bool:
        """Whether the headers after this one reach familiar ground, or just keep coming."""
        hops = list(islice(self.chain(header.start), HOPS))
        # A payload of slowly changing samples gives the same false header again and again.
        unlike = {hop.start if hop.whole else (hop.identity, hop.sequence) for hop in hops}
        return len(unlike) == HOPS or any(map(self.met, hops))

    def evident(self, header: Header) -> bool:
        """Whether this is surely a packet, even in the midst of garbage."""
        usual, continues = self.usual(header), self.continues(header)
        stands_still = header.whole and header.sequence == self.known.last[header.identity & 2047]
        if len(self.sync) >= 4 or (usual and (continues or stands_still)):
            return True
        if (usual or continues or self.sync) and self.met(header):
            return True
        onward = list(islice(self.chain(header.end), HOPS))
        again = [later for later in onward if later.identity == header.identity]
        if not again or not (again[0].follows(header) or again[0][2:] == header[2:]):
            return False
        # Small integers, with their zero bytes, spell segments and APID 0 all the time.
        common = not (self.sync or (header.whole and header.identity))
        if common and not (any(map(self.usual, onward)) or self.counts_on(header)):
            return False
        if header.whole and again[0].length == header.length and again[0].follows(header):
            return True
        # A counter or a ramp in a payload can pass for two headers, but seldom leads further.
        lasts = len(onward) == HOPS or onward[-1].end + self.lead + HEADER_BYTES > self.size
        return (header.whole or again[0].follows(header)) and (
            lasts or any(map(self.usual, onward))
        )

    def mirage(self, header: Header) -> bool:
        """Whether it lies among bytes that all read as headers, with nothing to set it apart."""
        if header.whole or self.sync or header.end == self.size or self.continues(header):
            return False
        if not in_murk(self.data, np.array([header.start + self.lead]))[0]:
            return False
        after = self.header(header.end)
        if after and (after.whole or self.usual(after)):
            return False
        return not self.counts_on(header)

    def counts_on(self, header: Header) -> bool:
        """Whether the next few packets of its identity count up by one."""
        onward = list(islice(self.chain(header.start), 4 * HOPS))
        again = [later for later in onward if later.identity == header.identity][:5]
        enough = len(again) >= (2 if onward[-1].end == self.size else 4)
        return enough and all(b.follows(a) for a, b in pairwise(again))

    def sifted(self, start: int, stop: int) -> Iterator[Sifted]:
        """Ever longer stretches, since the stream most often resumes soon."""
        stop, width = min(stop, self.size - self.lead - HEADER_BYTES + 1), 1024
        while start < stop:
            yield sift(self.data, start, min(start + width, stop), self.lead, self.sync, self.known)
            start, width = start + width, 2 * width

    def promising(self, found: Sifted) -> Iterator[Header]:
        return filter(None, map(self.header, found.starts[found.promising].tolist()))

    def candidates(self, start: int, stop: int) -> Iterator[Header]:
        """In order, the headers that may be evident."""
        for found in self.sifted(start, stop):
            yield from self.promising(found)

    def search(self, start: int, stop: int) -> int | None:
        """Where the stream resumes: at the first evident packet, or at likely ones just before."""
        start_of: dict[int | None, int] = {}  # by their ends
        anchor = self.size if stop >= self.size else None
        for found in self.sifted(start, stop):
            ends, starts = found.ends[found.likely].tolist(), found.starts[found.likely].tolist()
            start_of.update(zip(ends, starts, strict=True))
            if header := next(filter(self.evident, self.promising(found)), None):
                anchor = header.start
                break
        while anchor in start_of:
            anchor = start_of[anchor]
        return anchor

    def swallowed(self, outer: Header) -> int | None:
        """Where the stream runs on inside a packet, if it does, which shows its length to be false.

        Packets that are carried as another's payload do not count, since nothing misses them.
        """
        met, onward = self.met(outer), list(islice(self.chain(outer.start), 4 * HOPS))
        next_of = {header.identity: header for header in reversed(onward)}
        for header in self.candidates(outer.start + 1, outer.end):
            later = next_of.get(header.identity)
            comes_anyway = later and not 0 < later.steps_from(header.sequence) <= COUNTS // 2
            if comes_anyway and not (later == outer and header.follows(outer)):
                continue
            if not (self.seen(header) or later) or not self.evident(header):
                continue
            inside = list(takewhile(lambda h: h.start < outer.end, self.chain(header.start)))
            end, last = inside[-1].end, {h.identity: h for h in inside}
            beyond = islice(self.chain(end), HOPS) if end >= outer.end else ()
            missed = any(h.follows(last[h.identity]) for h in beyond if h.identity in last)
            due = self.continues(header) and (end >= outer.end or not met)
            if missed or due or (end > outer.end and not met and self.seen(header)):
                return self.search(outer.start + 1, header.start + 1)
        return None

    def interrupts(self, at: int | None, outer: Header) -> bool:
        """Whether a packet found inside another has an identity that occurs elsewhere too."""
        while at is not None and at < outer.end and (header := self.header(at)):
            onward = (h for h in islice(self.chain(header.end), 16 * HOPS) if h.start >= outer.end)
            if self.seen(header) or any(h.identity == header.identity for h in onward if h.whole):
                return True
            at = self.search(at + 1, outer.end + REACH)
        return False

    def verdict(self, at: int) -> tuple[Header | None, int | None]:
        """Where a packet is due: the packet, or else where the stream resumes, if that is known."""
        header = self.header(at)
        if header is None or self.mirage(header):
            return None, None
        if header.end <= self.size and self.leads_on(header):
            resumed = self.swallowed(header)
            return (header if resumed is None else None), resumed
        resumed = self.search(at + 1, header.end + REACH)
        if resumed is not None and resumed < header.end and self.continues(header):
            resumed = resumed if self.interrupts(resumed, header) else None
        if header.end > self.size or (resumed is not None and resumed < header.end):
            return None, resumed
        if self.seen(header):
            after = self.header(header.end)
            cut_next = after is not None and after.identity == header.identity
            real = self.usual(header) or cut_next or self.continues(header)
        else:
            onward = islice(self.chain(header.end if resumed is None else resumed), 4 * HOPS)
            again = (h for h in onward if h.identity == header.identity)
            real = self.likely(header) or any(
                h.whole or h.sequence != header.sequence for h in again
            )
        return (header if real else None), resumed
