"""`Index`, which says where each packet of a stream is."""

import copy
import operator
from functools import cached_property
from typing import Any

import numpy as np

from texels.bits import Field, read_fields, read_runs
from texels.io import FormatError
from texels.runtime import CPU, AnyArray, Call, Native, move, to_host
from texels.telemetry._report import Report, SourceFiles
from texels.telemetry._sources import mapped_file_size
from texels.telemetry.framing._primary_header import IDLE_APID, apid_of, sequence_count_of
from texels.telemetry.framing._scan import PacketColumns

MAX_ROW_BYTES = 2**31 - 1


def gather(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return runs of bytes, end to end."""
    joined: np.ndarray = read_runs(CPU, data, 8 * starts, sizes, Field("unsigned", 8))[1]
    return joined


class Index:
    """The packets of a stream, in order. `index` makes one.

    `offset`, `length`, `apid`, `sequence` and `file` have an entry for each packet. `offset` is
    that of its primary header, in bytes from the start of its file, and `length` includes that
    header. As an array it is rows of (offset, length, APID). `report` accounts for other bytes.

    >>> import texels as tx
    >>> found = tx.telemetry.index(bytes.fromhex("ff 0051c00000002a 0051c00100002b"))
    >>> found.offset.tolist(), found.sequence.tolist(), len(found.data)
    ([1, 8], [0, 1], 14)
    >>> found.apid.tolist(), found.length.tolist(), found.file.tolist()
    ([81, 81], [7, 7], [0, 0])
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
        origin: np.ndarray | None = None,
    ) -> None:
        self.report, self._data, self._types = report, data, types
        self._columns = PacketColumns(at, length, header)  # on the device that found the packets
        self._common_id = identity  # the first 16 bits of every header, if all are the same
        self._position, self._first_packet = base, first  # bytes and packets in earlier batches
        self._origin = origin  # each packet's place in the stream, if `data` is not the stream
        self._end = base + len(data)  # the bytes of the stream up to the end of this batch
        self._length_range: tuple[int, int] | None = None
        self._is_unsegmented = False  # whether all packets are known to be whole
        self._segment_rows: np.ndarray | None = None  # segments that `decode` must report
        self._selections: dict[str, Any] = {}

    @cached_property
    def _starts(self) -> np.ndarray:
        return to_host(self._columns.offset)

    @cached_property
    def length(self) -> np.ndarray:
        """The bytes of each packet, including its primary header."""
        return to_host(self._columns.length)

    @cached_property
    def _header(self) -> Native:
        return None if self._columns.header is None else to_host(self._columns.header)

    def _positions(self, rows: Any) -> np.ndarray:
        """Return where some packets start in the stream."""
        if self._origin is not None:
            return np.asarray(self._origin[rows])
        return np.asarray(
            self._starts[rows] + self._position if self._position else self._starts[rows]
        )

    def _report(
        self,
        kind: str,
        detail: str,
        rows: np.ndarray,
        values: Any = 0,
        report: Report | None = None,
    ) -> None:
        """Add a finding for each of these packets, to this index's report or to another."""
        if len(rows):
            columns = self._positions(rows), self.length[rows], self.apid[rows].astype(np.int64)
            (self.report if report is None else report)._add(kind, detail, *columns, values)

    def _with_packets(self, data: AnyArray, columns: PacketColumns, origin: np.ndarray) -> "Index":
        """Return an index of other packets for the same part of the stream, with the same report."""
        index = Index(data, *columns[:2], self.report, header=columns.header, origin=origin)
        index._common_id, index._end = self._common_id, self._end
        index._position, index._first_packet = self._position, self._first_packet
        return index

    def _take(self, rows: Any) -> "Index":
        columns = PacketColumns(self._starts[rows], self.length[rows], self._header[rows])
        index = self._with_packets(self._data, columns, self._positions(rows))
        if self._segment_rows is not None:
            index._segment_rows = np.flatnonzero(
                np.isin(np.arange(len(self))[rows], self._segment_rows)
            )
        return index

    def _copy(self) -> "Index":
        """Return the same index with a report of its own, to which findings can be added."""
        index = copy.copy(self)
        index.report = Report(self.report._files, self.report._findings)
        index._segment_rows = None
        return index

    @cached_property
    def data(self) -> np.ndarray:
        """The bytes of all the packets, end to end, as uint8."""
        self._check_source(slice(None))
        data, starts, lengths = to_host(self._data), self._starts, self.length
        is_compact = lengths.sum() == len(data) and (np.diff(starts) == lengths[:-1]).all()
        return data if is_compact else gather(data, starts, lengths)

    @cached_property
    def _located(self) -> tuple[np.ndarray, np.ndarray]:
        return self.report._files.locate(self._positions(slice(None)))

    @property
    def offset(self) -> np.ndarray:
        """The byte of its file at which each packet's primary header starts."""
        return self._located[1]

    @property
    def file(self) -> np.ndarray:
        """The number of each packet's file in the list that was given, from 0."""
        return self._located[0]

    @cached_property
    def apid(self) -> np.ndarray:
        """Each packet's application process identifier."""
        if self._header is None:
            return np.asarray(self._types)
        return np.asarray(apid_of(self._header))

    @cached_property
    def sequence(self) -> np.ndarray:
        """Each packet's sequence count."""
        return np.asarray(sequence_count_of(np.asarray(self._header)))

    def _is_idle(self, apids: np.ndarray) -> np.ndarray:
        """Return which APIDs are those of idle packets. A user's own index has no idle type."""
        return np.asarray((apids == IDLE_APID) & (self._header is not None))

    def _packet_types(self) -> list[int]:
        """Return the APIDs that occur, or the types in a user's own index, less that of idle packets."""
        has_headers = self._header is not None
        types = np.flatnonzero(np.bincount(self.apid)) if has_headers else np.unique(self.apid)
        return list(types[~self._is_idle(types)].tolist())

    def __len__(self) -> int:
        return len(self._columns.offset)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple):
            return np.asarray(self)[rows]
        return np.stack([self.offset[rows], self.length[rows], self.apid[rows]], axis=-1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} packets; {self.report}>"

    def _check_source(self, rows: np.ndarray | slice) -> None:
        """Refuse to read these packets from a mapped file that no longer holds them."""
        if (size := mapped_file_size(self._data)) is None or self._header is None or not len(self):
            return
        name, starts = self.report._files.names[0], self._starts[rows]
        if size < len(self._data):
            raise FormatError(
                f"{name} has been cut from {len(self._data):,} to {size:,} bytes since it was indexed"
            )
        headers = np.lib.stride_tricks.sliding_window_view(self._data, 4)[starts].view(">u4")[:, 0]
        if (changed := headers != self._header[rows]).any():
            where = f"{name}, byte {starts[changed.argmax()]}"
            raise FormatError(f"{where}: the file has changed since it was indexed")

    def packets(self, apid: int, *, device: str | None = None) -> AnyArray:
        """Return an APID's packets, headers included, as uint8 of shape (packets, length).

        >>> import texels as tx
        >>> tx.telemetry.index(bytes.fromhex("0051c00000002a 0052c00000002b")).packets(82).tolist()
        [[0, 82, 192, 0, 0, 0, 43]]
        """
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
        self._check_source(rows)
        with Call(self._data, device=device) as call:
            data = call.read(call.view(self._data, "the source"))
            starts = move(8 * self._starts[rows], call.device)
            packet_field = Field("bytes", 8 * longest, offset=0)
            return call.result(read_fields(call.device, data, starts, [packet_field])[0])


def index_from_rows(data: AnyArray, files: SourceFiles, table: Any) -> Index:
    """Check a user's own rows of (offset, length, type), and return them as an index."""
    rows = to_host(table)
    if rows.dtype.names:
        rows = np.stack([rows[name] for name in rows.dtype.names], axis=-1)
    rows = rows if rows.size else np.empty((0, 3), np.int64)
    if rows.ndim != 2 or rows.shape[1] != 3 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"index must be integer rows of (offset, length, type), not {rows.dtype} {rows.shape}"
        )
    at, length, types = np.array(rows.T, np.int64, order="C")
    bad = (at < 0) | (length < 0) | (length > MAX_ROW_BYTES) | (at > len(data) - length)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"index row {row}: {length[row]} bytes at offset {at[row]} are not a packet "
            f"within the {len(data):,} bytes of the source"
        )
    return Index(data, at, length.astype(np.int32), Report(files), types=types)
