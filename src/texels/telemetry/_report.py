"""`Report`: everything in a stream that is not a good packet."""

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
    "short": "packet shorter than its definition",
    "long": "packet longer than its definition",
    "unknown": "packet with no definition",
    "checksum": "failed checksum",
    "label": "value with no label",
    "range": "value outside its calibration",
    "digit": "value that is not BCD",
}


class TelemetryWarning(UserWarning):
    """Some of a stream was lost, or does not fit its plan. The report has the details."""

    __module__ = "texels.telemetry"


class Finding(NamedTuple):
    """One fault. `offset` and `length` are bytes of `file`; `apid` is -1 where there is none.

    `value` is the packets missing in a gap, the bytes that a definition takes, or a raw value.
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


class Findings(NamedTuple):
    """Faults of one kind, in columns. In `detail`, `{}` stands for the value."""

    kind: str
    detail: str
    at: np.ndarray  # offsets in the files laid end to end
    length: np.ndarray
    apid: np.ndarray
    value: np.ndarray


class Files(NamedTuple):
    """The names of a source's files, and where each starts when they are laid end to end."""

    names: Sequence[str]
    starts: list[int]

    def locate(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The file that each byte is in, and its offset there."""
        if len(self.starts) == 1:
            return np.broadcast_to(np.intp(0), at.shape), at
        file = np.searchsorted(self.starts, at, "right") - 1
        return file, at - np.array(self.starts)[file]


class Report:
    """What was lost or odd, with byte offsets. It is empty, and false, for a clean stream.

    Iterate for each `Finding` in file order, or take those of one kind, as `report["gap"]`.
    The kinds are cut, stray, gap, repeat, short, long, unknown, checksum, label, range and digit.

    >>> import texels as tx
    >>> report = tx.telemetry.index(bytes.fromhex("0051c00000002a ffff")).report
    >>> report.counts, report["stray"][0].offset
    ({'stray': 1}, 7)
    """

    def __init__(self, files: Files, parts: Sequence[Findings] = ()) -> None:
        self._files, self._parts = files, list(parts)

    def _add(self, kind: str, detail: str, at: Any, length: Any, apid: Any, value: Any = 0) -> None:
        columns = np.broadcast_arrays(np.atleast_1d(at), length, apid, value)
        if len(columns[0]):
            self._parts.append(Findings(kind, detail, *columns))

    @property
    def counts(self) -> dict[str, int]:
        """The number of findings of each kind that occurs."""
        counts: Counter[str] = Counter()
        for part in self._parts:
            counts[part.kind] += len(part.at)
        return {kind: counts[kind] for kind in KINDS if counts[kind]}

    def _each(self, part: Findings) -> Iterator[tuple[int, Finding]]:
        before, marked, after = part.detail.rpartition("{}")
        for start in range(0, len(part.at), 1024):
            at, *rest = (column[start : start + 1024] for column in part[2:])
            columns = (column.tolist() for column in (at, *self._files.locate(at), *rest))
            for place, file, offset, length, apid, value in zip(*columns, strict=True):
                detail, name = f"{before}{value if marked else ''}{after}", self._files.names[file]
                yield place, Finding(part.kind, name, offset, length, apid, value, detail)

    def __iter__(self) -> Iterator[Finding]:
        merged = heapq.merge(*map(self._each, self._parts), key=lambda pair: pair[0])
        return (finding for _, finding in merged)

    def __getitem__(self, kind: str) -> list[Finding]:
        if kind not in KINDS:
            raise KeyError(f"{kind!r} is not a kind of finding; they are {', '.join(KINDS)}")
        return list(Report(self._files, [part for part in self._parts if part.kind == kind]))

    def __len__(self) -> int:
        return sum(len(part.at) for part in self._parts)

    def _first(self) -> Finding:
        part = min(self._parts, key=lambda part: part.at[0])
        return next(self._each(part))[1]

    def __repr__(self) -> str:
        return f"{summary(self.counts)}. The first: {self._first()}" if self else "no findings"

    def _announce(self, strict: bool) -> None:
        if self and strict:
            raise FormatError(f"{self._first()} (in all, {summary(self.counts)})")
        if self:
            warnings.warn(f"{self}. See .report", TelemetryWarning, stacklevel=3)


def summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[kind]:,} × {name}" for kind, name in KINDS.items() if kind in counts)
