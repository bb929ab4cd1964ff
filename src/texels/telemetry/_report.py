"""`Report`, which accounts for everything in a stream that is not a good packet."""

import heapq
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.io import FormatError

KINDS = {
    "cut": "cut packet",
    "stray": "stretch of stray bytes",
    "gap": "sequence gap",
    "repeat": "repeated sequence count",
    "order": "packet out of order",
    "segment": "segment that is not joined",
    "version": "packet whose version is not 0",
    "lost": "gap in a frame count",
    "frame": "frame that is damaged or out of place",
    "short": "packet shorter than its definition",
    "long": "packet longer than its definition",
    "unknown": "packet with no definition",
    "checksum": "failed checksum",
    "label": "value with no label",
    "range": "value outside its calibration",
    "digit": "value that is not BCD",
}


class TelemetryWarning(UserWarning):
    """Some of a stream was lost, or does not fit its plan. The report has the details.

    >>> import warnings, texels as tx
    >>> with warnings.catch_warnings(action="ignore", category=tx.telemetry.TelemetryWarning):
    ...     tx.telemetry.decode(b"noise").report.counts
    {'stray': 1}
    """

    __module__ = "texels.telemetry"


class Finding(NamedTuple):
    """One fault in a stream, `length` bytes from `offset` of `file`. With no APID, `apid` is -1.

    `value` is the packets missing in a gap, the bytes that a definition takes, or a raw value.

    >>> import texels as tx
    >>> print(tx.telemetry.index(bytes.fromhex("0051c00000002a 0051c00300002a")).report["gap"][0])
    <bytes>, byte 7: APID 81: the sequence count skips 2
    """

    kind: str
    file: str
    offset: int
    length: int
    apid: int
    value: Any
    detail: str

    def __str__(self) -> str:
        apid = f"APID {self.apid}: " if self.apid >= 0 else ""
        return f"{self.file}, byte {self.offset}: {apid}{self.detail}"


class FindingColumns(NamedTuple):
    """Findings of one kind, in stream order. In `detail`, `{}` stands for the value."""

    kind: str
    detail: str
    position: np.ndarray  # byte offsets in the stream, which is the files laid end to end
    length: np.ndarray
    apid: np.ndarray
    value: np.ndarray


def finding_columns(
    kind: str, detail: str, position: Any, length: Any, apid: Any, value: Any
) -> list[FindingColumns]:
    """Broadcast the columns into a list of one `FindingColumns`, or of none if they are empty."""
    if not np.size(position):
        return []
    columns = np.broadcast_arrays(np.atleast_1d(position), length, apid, value)
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable")
        columns = tuple(column[order] for column in columns)
    return [FindingColumns(kind, detail, *columns)]


class SourceFiles(NamedTuple):
    """The names of a source's files, and the position in the stream at which each starts."""

    names: Sequence[str]
    starts: list[int]

    def locate(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of the file that holds each position, and the offset in it."""
        if len(self.starts) == 1:
            return np.broadcast_to(np.intp(0), position.shape), position
        file = np.searchsorted(self.starts, position, "right") - 1
        return file, position - np.array(self.starts)[file]


class Report:
    """The faults found in a stream, with their byte offsets. It is false if there are none.

    Iterate for each `Finding` in file order, or take those of one kind, as `report["gap"]`.
    The kinds are cut, stray, gap, repeat, order, segment, version, lost, frame, short, long,
    unknown, checksum, label, range and digit.

    >>> import texels as tx
    >>> report = tx.telemetry.index(bytes.fromhex("0051c00000002a ffff")).report
    >>> report.counts, report["stray"][0].offset
    ({'stray': 1}, 7)
    """

    def __init__(self, files: SourceFiles, parts: Sequence[FindingColumns] = ()) -> None:
        self._files, self._findings = files, list(parts)
        # The APIDs and counts of late packets that belong in gaps which were reported earlier.
        self._recovered: tuple[np.ndarray, np.ndarray] | None = None

    def _add(
        self, kind: str, detail: str, position: Any, length: Any, apid: Any, value: Any = 0
    ) -> None:
        """Add findings of one kind. The arguments after `detail` broadcast against each other."""
        self._findings += finding_columns(kind, detail, position, length, apid, value)

    @property
    def counts(self) -> dict[str, int]:
        """The number of findings of each kind that occurs."""
        counts: Counter[str] = Counter()
        for group in self._findings:
            counts[group.kind] += len(group.position)
        return {kind: counts[kind] for kind in KINDS if counts[kind]}

    def _findings_of(self, group: FindingColumns) -> Iterator[tuple[int, Finding]]:
        before, marked, after = group.detail.rpartition("{}")
        for start in range(0, len(group.position), 1024):
            position, *rest = (column[start : start + 1024] for column in group[2:])
            columns = (
                column.tolist() for column in (position, *self._files.locate(position), *rest)
            )
            for position_in_stream, file, offset, length, apid, value in zip(*columns, strict=True):
                detail, name = f"{before}{value if marked else ''}{after}", self._files.names[file]
                yield (
                    position_in_stream,
                    Finding(group.kind, name, offset, length, apid, value, detail),
                )

    def __iter__(self) -> Iterator[Finding]:
        merged = heapq.merge(*map(self._findings_of, self._findings), key=lambda pair: pair[0])
        return (finding for _, finding in merged)

    def __getitem__(self, kind: str) -> list[Finding]:
        if kind not in KINDS:
            raise KeyError(f"{kind!r} is not a kind of finding; they are {', '.join(KINDS)}")
        return list(Report(self._files, [group for group in self._findings if group.kind == kind]))

    def __len__(self) -> int:
        return sum(len(group.position) for group in self._findings)

    def _first(self) -> Finding:
        group = min(self._findings, key=lambda group: group.position[0])
        return next(self._findings_of(group))[1]

    def __repr__(self) -> str:
        return f"{summary(self.counts)}. The first: {self._first()}" if self else "no findings"

    def _warn_or_raise(self, strict: bool) -> None:
        """Warn of any findings, or if `strict` raise `FormatError`."""
        if self and strict:
            raise FormatError(f"{self._first()} (in all, {summary(self.counts)})")
        if self:
            warnings.warn(f"{self}. See .report", TelemetryWarning, stacklevel=3)


def summary(counts: dict[str, int]) -> str:
    """Return the counts of findings as a phrase, such as "2 × sequence gap"."""
    return ", ".join(f"{counts[kind]:,} × {name}" for kind, name in KINDS.items() if kind in counts)
