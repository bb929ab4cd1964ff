"""`Index`: where each packet is."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from texels.bits import Field, read_fields
from texels.runtime import CPU, AnyArray, Call, move, to_host
from texels.telemetry._report import Files, Report
from texels.telemetry._sources import Source, load, name_of, opened, parts_of, refill
from texels.telemetry.framing._scan import COUNTS
from texels.telemetry.framing._space_packets import LOOKAHEAD, Framer, Rows, report_sequence

MOST_PACKET_BYTES = 2**31 - 1


class Index:
    """The packets of a stream, in order. `index` makes one.

    `offset`, `length`, `apid`, `sequence` and `file` have an entry for each packet. `offset` is
    that of its primary header, in bytes from the start of its file, and `length` includes that
    header. As an array it is rows of (offset, length, APID). `report` accounts for other bytes.
    """

    def __init__(
        self,
        data: AnyArray,
        at: np.ndarray,
        length: np.ndarray,
        report: Report,
        *,
        header: np.ndarray | None = None,
        types: np.ndarray | None = None,
        identity: int | None = None,
        base: int = 0,
        first: int = 0,
    ) -> None:
        self.length, self.report = length, report
        self._data, self._at, self._header, self._types = data, at, header, types
        self._identity = identity  # the first 16 bits of every header, if they are all alike
        self._base, self._first = base, first  # the bytes and packets of earlier batches
        self._on_devices: dict[str, Any] = {}

    @cached_property
    def _located(self) -> tuple[np.ndarray, np.ndarray]:
        return self.report._files.locate(self._at + self._base if self._base else self._at)

    @property
    def offset(self) -> np.ndarray:
        return self._located[1]

    @property
    def file(self) -> np.ndarray:
        """The place of each packet's file in the list that was given."""
        return self._located[0]

    @cached_property
    def apid(self) -> np.ndarray:
        if self._header is None:
            return np.asarray(self._types)
        return np.asarray((self._header >> 16).astype(np.uint16) & 2047)

    @cached_property
    def sequence(self) -> np.ndarray:
        return np.asarray(self._header).astype(np.uint16) % COUNTS

    def __len__(self) -> int:
        return len(self._at)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple):
            return np.asarray(self)[rows]
        return np.stack([self.offset[rows], self.length[rows], self.apid[rows]], axis=-1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} packets; {self.report}>"

    def packets(self, apid: int, *, device: str | None = None) -> AnyArray:
        """The bytes of an APID's packets, headers included, as uint8 of shape (n, length)."""
        rows = np.flatnonzero(self.apid == operator.index(apid))
        if not len(rows):
            found = ", ".join(map(str, np.unique(self.apid))) or "none"
            raise ValueError(f"there are no packets of APID {apid}; the APIDs are {found}")
        shortest, longest = int(self.length[rows].min()), int(self.length[rows].max())
        if shortest != longest:
            raise ValueError(
                f"packets of APID {apid} are from {shortest} to {longest} bytes long, so they make "
                "no array; decode with no plan gives their payloads"
            )
        with Call(self._data, device=device) as call:
            data = call.read(call.view(self._data, "the source"))
            starts, whole = (
                move(8 * self._at[rows], call.device),
                Field("bytes", 8 * longest, offset=0),
            )
            return call.result(read_fields(call.device, data, starts, [whole])[0])


def index(source: Source, *, prefix: int = 0, sync: bytes | None = None) -> Index:
    """Find the CCSDS space packets in a file, a list of files, bytes or an array of uint8.

    Before each packet stand the `sync` marker, if any, and then `prefix` bytes to pass over.
    Damage is skipped, and is in the index's `report`.

    >>> import texels as tx
    >>> stream = b"".join(bytes([0, 81, 0xC0, n, 0, 189]) + bytes(190) for n in range(3))
    >>> found = tx.telemetry.index(stream)
    >>> found[:2].tolist(), found.packets(81).shape
    ([[0, 196, 81], [196, 196, 81]], (3, 196))
    """
    return frame(*load(source), Framer(prefix, sync))


def frame(data: AnyArray, files: Files, framer: Framer) -> Index:
    host, rows, report = move(to_host(data), CPU), Rows(), Report(files)
    for start, stop in zip(files.starts, [*files.starts[1:], len(host)], strict=True):
        before = rows.count
        framer.frame(host[start:stop], start, True, rows, report)
        if start:
            rows.found.offset[before : rows.count] += start
    return _index_of(data, framer, rows, report, 0, 0)


def _index_of(
    data: AnyArray, framer: Framer, rows: Rows, report: Report, base: int, first: int
) -> Index:
    report_sequence(rows, base, report)
    at, length, header, _ = rows.columns()
    identities = np.flatnonzero(framer.known.longest[: 1 << 13])
    identity = int(identities[0]) if len(identities) == 1 else None
    return Index(data, at, length, report, header=header, identity=identity, base=base, first=first)


def indexes(source: Source, size: int, prefix: int, sync: bytes | None) -> Iterator[Index]:
    """The index of each batch of about `size` bytes. Together they equal that of the whole."""
    if operator.index(size) < 1:
        raise ValueError(f"a batch must be at least 1 byte, not {size}")
    parts, framer = parts_of(source), Framer(prefix, sync)
    files, base, first = Files([name_of(part) for part in parts], []), 0, 0
    for part in parts:
        files.starts.append(base)
        for found in indexes_of_file(part, size, framer, files, first):
            yield found
            base, first = base + len(found._data), first + len(found)


def indexes_of_file(
    part: Any, size: int, framer: Framer, files: Files, first: int
) -> Iterator[Index]:
    """The batches of the file that starts last in `files`, after `first` earlier packets."""
    kept, final, base = np.empty(0, np.uint8), False, files.starts[-1]
    with opened(part) as stream:
        while not final:
            data, final = refill(stream, kept, size + LOOKAHEAD)
            rows, report = Rows(), Report(files)
            used = framer.frame(data, base, final, rows, report)
            yield _index_of(data[:used], framer, rows, report, base, first)
            kept, base, first = data[used:], base + used, first + rows.count


def own_index(data: AnyArray, files: Files, table: Any) -> Index:
    """An index from a user's rows of (offset, length, type)."""
    rows = to_host(table)
    if rows.dtype.names:
        rows = np.stack([rows[name] for name in rows.dtype.names], axis=-1)
    rows = rows if rows.size else np.empty((0, 3), np.int64)
    if rows.ndim != 2 or rows.shape[1] != 3 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"index must be integer rows of (offset, length, type), not {rows.dtype} {rows.shape}"
        )
    at, length, types = np.array(rows.T, np.int64, order="C")
    bad = (at < 0) | (length < 0) | (length > MOST_PACKET_BYTES) | (at > len(data) - length)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"index row {row}: {length[row]} bytes at offset {at[row]} are not a packet "
            f"within the {len(data):,} bytes of the source"
        )
    return Index(data, at, length.astype(np.int32), Report(files), types=types)
