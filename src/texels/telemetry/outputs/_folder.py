"""`TableFolder`: a file for each table and report.csv, written a batch at a time."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from texels.io import atomic_output, escape_formula
from texels.runtime import one_of
from texels.telemetry._report import Finding, Report
from texels.telemetry._sources import refuse_overwrite
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.definitions._model import UniqueNames
from texels.telemetry.definitions._plan import Plan
from texels.telemetry.outputs._csv import CsvWriter
from texels.telemetry.outputs._netcdf import NetcdfWriter
from texels.telemetry.outputs._parquet import ParquetWriter
from texels.telemetry.outputs._writer import TableWriter

REPORT_NAME = "report.csv"
WRITERS: dict[str, type[TableWriter]] = {
    "parquet": ParquetWriter,
    "csv": CsvWriter,
    "netcdf": NetcdfWriter,
}
# Parquet keeps about 1 kB for each column of each row group until the file closes, so row groups
# must be large. When all the writers together hold more than this, the fullest one is flushed.
MAX_BUFFERED_BYTES = 64 << 20
BATCH_COLUMN_BYTES = 16 << 20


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
        self, path: Path, writer: type[TableWriter], cleanup: ExitStack, inputs: Sequence[Path]
    ) -> None:
        self.path, self.written = path, dict[str, WrittenTable]()
        self._writer_type, self._cleanup, self._inputs = writer, cleanup, inputs
        self._stems, self._writers = FileStems(), dict[str, TableWriter]()
        report = self._temporary_for(path / REPORT_NAME).open("w", newline="", encoding="utf-8")
        self._report = csv.writer(cleanup.enter_context(report))
        self._report.writerow(Finding._fields)

    def _temporary_for(self, target: Path) -> Path:
        return self._cleanup.enter_context(atomic_output(refuse_overwrite(target, self._inputs)))

    def add(self, batch: Packets) -> None:
        """Append a batch's findings to the report, and its rows to their tables."""
        self._add_findings(batch.report)
        for table in batch.values():
            self._add_table(table)

    def _add_findings(self, report: Report) -> None:
        self._report.writerows(
            f._replace(file=escape_formula(f.file), detail=escape_formula(f.detail)) for f in report
        )

    def _add_table(self, table: Table) -> None:
        if table.name not in self._writers:
            target = self.path / f"{self._stems.claim(table.name)}{self._writer_type.suffix}"
            self._writers[table.name] = self._writer_type(self._temporary_for(target))
            self._cleanup.callback(self._writers[table.name].close)
            self.written[table.name] = WrittenTable(target, 0)
        self._writers[table.name].add(table._export())
        target, rows = self.written[table.name]
        self.written[table.name] = WrittenTable(target, rows + table.rows)
        writers = self._writers.values()
        while sum(writer.buffered_bytes for writer in writers) > MAX_BUFFERED_BYTES:
            max(writers, key=lambda writer: writer.buffered_bytes).flush()

    def _flush(self) -> None:
        for writer in self._writers.values():
            writer.flush()


@contextmanager
def open_folder(path: Path, format: str, inputs: Sequence[Path]) -> Iterator[TableFolder]:
    """Add batches to an existing folder. Its files get their names if the block succeeds."""
    with ExitStack() as cleanup:
        folder = TableFolder(path, writer_for(format), cleanup, inputs)
        yield folder
        folder._flush()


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
    known = {path.resolve() for path in (*ours, folder / REPORT_NAME)}
    return sorted(
        path.name
        for path in folder.iterdir()
        if path.resolve() not in known and (path.suffix in suffixes or any(path.glob("part-*")))
    )
