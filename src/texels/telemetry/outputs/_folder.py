"""`TableFolder`: a file for each table and report.csv, written a batch at a time."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from texels.io import escape_formula, outputs_together
from texels.runtime import one_of
from texels.telemetry._report import Finding
from texels.telemetry._sources import OverwriteGuard
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.definitions._model import UniqueNames
from texels.telemetry.definitions._plan import Plan
from texels.telemetry.outputs._csv import CsvWriter
from texels.telemetry.outputs._netcdf import NetcdfWriter
from texels.telemetry.outputs._parquet import ParquetWriter
from texels.telemetry.outputs._staged import StagedFile
from texels.telemetry.outputs._writer import TableWriter

REPORT_NAME = "report.csv"
WRITERS: dict[str, type[TableWriter]] = {
    "parquet": ParquetWriter,
    "csv": CsvWriter,
    "netcdf": NetcdfWriter,
}
# Parquet keeps about 1 kB for each column of each row group until the file closes, so row groups
# must be large. When all the writers together hold more than this, the fullest are flushed.
MAX_BUFFERED_BYTES = 64 << 20
BATCH_COLUMN_BYTES = 16 << 20
# Each table of a batch costs about 0.5 ms, so a stream of more packet IDs than this gets batches
# that are larger in proportion.
TYPES_PER_BATCH = 256


class WrittenTable(NamedTuple):
    """The file or folder that holds a table, and the table's number of rows."""

    path: Path
    rows: int


def writer_for(format: str) -> type[TableWriter]:
    return WRITERS[one_of("format", format, WRITERS)]


class FileStems:
    """Turns table names into file names that are safe, and differ even if case is ignored."""

    def __init__(self) -> None:
        self._taken = UniqueNames({Path(REPORT_NAME).stem: 1}, fold_case=True)

    def claim(self, table_name: str) -> str:
        return self._taken.claim(re.sub(r"[^\w.+-]|^\.", "_", table_name)[:100] or "_")


class TableFolder:
    """The files of one run of `decode`. `open_folder` makes one."""

    def __init__(
        self, path: Path, writer: type[TableWriter], inputs: Sequence[Path], alarms: bool, part: int
    ) -> None:
        self._alarms, self._part = alarms, f".{part:06}" if part else ""
        self.path, self.written = path, dict[str, WrittenTable]()
        self._writer_type, self._guard = writer, OverwriteGuard(inputs)
        self._stems, self._writers, self._buffered_bytes = FileStems(), dict[str, TableWriter](), 0
        self._report = StagedFile(
            self._guard.check(path / REPORT_NAME.replace(".", f"{self._part}."))
        )
        self._add_to_report([Finding._fields])

    def add(self, batch: Packets) -> None:
        """Append a batch's findings to the report, and its rows to their tables."""
        self._add_to_report(
            f._replace(file=escape_formula(f.file), detail=escape_formula(f.detail))
            for f in batch.report
        )
        for table in batch.values():
            self._add_table(table)

    def _add_to_report(self, rows: Iterable[Sequence[object]]) -> None:
        report = self._report
        with (
            report.naming_errors(),
            report.temporary.open("a", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file).writerows(rows)

    def _add_table(self, table: Table) -> None:
        if table.name not in self._writers:
            target = (
                self.path / f"{self._stems.claim(table.name)}{self._part}{self._writer_type.suffix}"
            )
            self._writers[table.name] = self._writer_type(StagedFile(self._guard.check(target)))
            self.written[table.name] = WrittenTable(target, 0)
        writer, (target, rows) = self._writers[table.name], self.written[table.name]
        self._buffered_bytes -= writer.buffered_bytes
        writer.add(table._export(self._alarms))
        self._buffered_bytes += writer.buffered_bytes
        self.written[table.name] = WrittenTable(target, rows + table.rows)
        if self._buffered_bytes > MAX_BUFFERED_BYTES:
            self._flush_fullest()

    def _flush_fullest(self) -> None:
        """Flush the fullest writers until there is an eighth of the buffer to spare."""
        for writer in sorted(self._writers.values(), key=lambda writer: -writer.buffered_bytes):
            if self._buffered_bytes <= MAX_BUFFERED_BYTES * 7 // 8:
                break
            self._buffered_bytes -= writer.buffered_bytes
            writer.flush()

    def _close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()


@contextmanager
def open_folder(
    path: Path, format: str, inputs: Sequence[Path], alarms: bool = False, part: int = 0
) -> Iterator[TableFolder]:
    """Add batches to an existing folder. No file takes its name until all have been closed.

    With `alarms` the tables gain their columns of levels. Any `part` but 0 is put in each name.
    """
    with outputs_together():
        folder = TableFolder(path, writer_for(format), inputs, alarms, part)
        yield folder
        folder._close()


def parts_in(folder: Path) -> int:
    """Return one more than the highest number of a part that has been written to a folder."""
    numbers = (re.fullmatch(r"report(?:\.(\d+))?\.csv", path.name) for path in folder.iterdir())
    return max((int(found[1] or 0) + 1 for found in numbers if found), default=0)


@contextmanager
def new_folder(path: Path) -> Iterator[None]:
    """Make a folder if there is none, and remove what was made if it is still empty afterwards."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def batch_size(plan: Plan | None, format: str) -> int:
    """Return the bytes of packets that make about `BATCH_COLUMN_BYTES` of columns.

    It depends on the plan, because a calibrated field of one bit becomes eight bytes.
    """
    expansion = 2.0
    for container in plan._containers() if plan else ():
        packet_bits, row_bytes = 0, 64.0  # the row starts with the packet's index, file and offset
        for parameter in container.parameters.values():
            elements, bits = math.prod(parameter.field.shape), parameter.field.bits
            packet_bits += elements * bits
            row_bytes += elements * (max(bits / 4, 1) + (8 if parameter.conversion else 0))
        expansion = max(expansion, 8 * row_bytes / max(packet_bits, 56))
    return int(BATCH_COLUMN_BYTES / expansion / writer_for(format).copies)


def other_tables(folder: Path, ours: Sequence[Path]) -> list[str]:
    """Return the names of the tables in a folder that are not `ours`, such as an earlier run's."""
    suffixes = {writer.suffix for writer in WRITERS.values()}
    known = {*ours, *folder.glob("report.[0-9]*.csv"), folder / REPORT_NAME}
    tables = (
        p for p in set(folder.iterdir()) - known if p.suffix in suffixes or any(p.glob("part-*"))
    )
    if not (others := list(tables)):
        return []
    resolved = {path.resolve() for path in known}
    return sorted(path.name for path in others if path.resolve() not in resolved)
