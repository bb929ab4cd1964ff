"""`Framer`: cutting bytes into packets, and accounting for the bytes between them."""

import operator

import numpy as np

from texels.runtime import CPU, pack
from texels.telemetry._report import Report
from texels.telemetry.framing._resync import LONGEST_PACKET, REACH, Header, Judge
from texels.telemetry.framing._scan import COUNTS, HEADER_BYTES, IDLE, Found, Known, follow

# Bytes that must lie beyond a packet before it is judged, unless the file ends sooner.
LOOKAHEAD = 1 << 20
MOST_LEAD = 1 << 16


class Rows:
    """Room for the packets found, which grows to what the rest of the data seem to need."""

    def __init__(self) -> None:
        self.count, self.found = 0, self._empty(4096)

    @staticmethod
    def _empty(size: int) -> Found:
        return Found(*(np.empty(size, kind) for kind in (np.int64, np.int32, np.uint32, np.uint16)))

    def columns(self) -> list[np.ndarray]:
        return [column[: self.count] for column in vars(self.found).values()]

    def make_room(self, bytes_left: int) -> None:
        if self.count == len(self.found.offset):
            old, mean = self.columns(), self.found.length[-4096:].mean()
            self.found = self._empty(
                self.count + max(int(1.1 * bytes_left / mean), self.count // 2)
            )
            for column, filled in zip(self.columns(), old, strict=True):
                column[:] = filled


class Framer:
    """Follows one stream through any number of files and batches.

    Each packet is led by the `sync` marker, if any, and then by `prefix` bytes.
    """

    def __init__(self, prefix: int, sync: bytes | None) -> None:
        if not isinstance(sync, bytes | bytearray | None):
            raise TypeError(f"sync must be bytes, such as bytes.fromhex('1acffc1d'), not {sync!r}")
        self.sync = bytes(sync or b"")
        self.lead = len(self.sync) + operator.index(prefix)
        if prefix < 0 or self.lead > MOST_LEAD:
            raise ValueError(f"prefix must be from 0 to {MOST_LEAD:,} bytes, not {prefix}")
        shortest, longest = np.zeros((2, 1 << 16), np.int32)
        self.known = Known(shortest, longest, np.full(2048, -1, np.int32))
        self._constants = [pack(np.frombuffer(self.sync, np.uint8)), pack(self.known)]
        self._lost: tuple[int, Header | None] | None = None  # since where, and what stood there
        self._searching = False

    def frame(self, data: np.ndarray, base: int, final: bool, rows: Rows, report: Report) -> int:
        """Add the packets of `data`, which starts at byte `base`, and give the bytes dealt with.

        Offsets count from the start of `data`. Unless it is `final`, a tail is left for next time.
        """
        judge = Judge(data, self.lead, self.sync, self.known)
        at, stop = 0, len(data) if final else len(data) - LOOKAHEAD
        while at < stop:
            if self._searching:
                resumed = judge.search(at, at + REACH)
                self._searching = resumed is None
                at = at + REACH - LONGEST_PACKET if resumed is None else resumed
                continue
            header, resumed = judge.verdict(at)
            if header is None:
                self._lose(judge, at, base, report)
                self._searching = resumed is None
                at = at + 1 if resumed is None else resumed
            else:
                self._recover(base + at, report)
                at = self._follow(data, header, stop, rows)
        if final:
            self._recover(base + len(data), report)
            self._searching = False
        return min(at, len(data))

    def _follow(self, data: np.ndarray, header: Header, stop: int, rows: Rows) -> int:
        known, identity = self.known, header.identity
        known.shortest[identity] = min(known.shortest[identity] or header.length, header.length)
        known.longest[identity] = max(known.longest[identity], header.length)
        rows.make_room(stop - header.start)
        cursor = np.array([header.start, rows.count])
        follow.run(CPU, 1, data, stop, self.lead, *self._constants, rows.found, cursor)
        at, rows.count = cursor.tolist()
        return int(at)

    def _lose(self, judge: Judge, at: int, base: int, report: Report) -> None:
        header, stump = judge.header(at), judge.data[at + self.lead :][:HEADER_BYTES].tobytes()
        if header is None and 2 <= len(stump) < HEADER_BYTES:
            header = Header(at, at, int.from_bytes(stump[:2]), False, 0, LONGEST_PACKET)
        real = header is not None and (
            judge.seen(header) or (header.end > judge.size and judge.likely(header))
        )
        if real:
            self._recover(base + at, report)
        if self._lost is None:
            self._lost = base + at, header if real else None

    def _recover(self, at: int, report: Report) -> None:
        if self._lost is None:
            return
        (since, header), self._lost = self._lost, None
        size = at - since
        if header is not None and size < self.lead + header.length:
            detail = "a packet is cut off after {} bytes"
            report._add("cut", detail, since, size, header.identity & 2047, size)
        else:
            report._add("stray", "{} bytes are not part of any packet", since, size, -1, size)


def report_sequence(rows: Rows, base: int, report: Report) -> None:
    """Note each count that does not follow its APID's last. Idle packets need not count."""
    offset, length, header, step = rows.columns()
    odd = np.flatnonzero(step != 1)
    odd = odd[(header[odd] >> 16) & 2047 != IDLE]
    for kind, detail, at in (
        ("gap", "the sequence count skips {}", odd[step[odd] > 0]),
        ("repeat", "sequence count {} comes twice", odd[step[odd] == 0]),
    ):
        value = step[at] - 1 if kind == "gap" else header[at] % COUNTS
        apid = ((header[at] >> 16) & 2047).astype(np.int64)
        report._add(kind, detail, offset[at] + base, length[at], apid, value.astype(np.int64))
