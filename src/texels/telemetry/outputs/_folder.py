"""Tables to Parquet, CSV and netCDF, a batch at a time, in a fixed amount of memory."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from texels.bits import Ragged
from texels.io import atomic_output, escape_formula
from texels.runtime import one_of
from texels.telemetry._report import Finding, Report
from texels.telemetry._sources import spared
from texels.telemetry.decoding._exports import Column, columns_of, to_arrow, variables_of
from texels.telemetry.decoding._table import Table
from texels.telemetry.definitions._model import Names
from texels.telemetry.definitions._plan import Plan

# Parquet keeps about 1 kB for each column of each row group until the file closes, so row groups
# must be large. This is the most that all of them hold, together, before the largest is written.
MOST_WAITING = 64 << 20
MOST_CSV_CELLS = 64  # an array with more elements goes in one cell


class Parquet:
    def __init__(self, path: Path) -> None:
        self.path, self.waiting = path, 0
        self.parts: list[Any] = []
        self.writer: Any = None

    def add(self, table: Table) -> None:
        self.parts.append(to_arrow(table))
        self.waiting += self.parts[-1].nbytes + 1024 * len(table)

    def flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.parts:
            schema = self.parts[0].schema
            labelled = [field.name for field in schema if pa.types.is_dictionary(field.type)]
            self.writer = self.writer or pq.ParquetWriter(
                self.path, schema, use_dictionary=labelled
            )
            self.writer.write_table(pa.concat_tables(self.parts))
            self.parts, self.waiting = [], 0

    def close(self) -> None:
        if self.writer:
            self.writer.close()


def _joined(column: Column, row: Any) -> str:
    if isinstance(row, Ragged) or (column.binary and row.ndim > 1):
        return "; ".join(_joined(column, inner) for inner in row)
    if column.binary:
        return "" if np.ma.is_masked(row) else f"0x{row.tobytes().hex()}"
    values = np.ma.compressed(row)
    if column.labels is not None:
        return " ".join((*column.labels, "")[code] for code in values)
    return " ".join(map(str, values if values.dtype.kind in "fM" else values.tolist()))


def _cells(column: Column) -> Iterator[tuple[str, Any]]:
    """Arrow arrays of one cell a row."""
    import pyarrow as pa

    values = column.values
    if isinstance(values, Ragged) or column.binary or not 0 < values[0].size <= MOST_CSV_CELLS:
        yield (
            column.name,
            pa.array([escape_formula(_joined(column, row)) for row in values], pa.string()),
        )
        return
    for index in np.ndindex(values.shape[1:]):
        part = values[(slice(None), *index)]
        data, mask = np.asarray(part), np.ma.getmaskarray(part)
        if column.labels is not None:
            labels = pa.array(map(escape_formula, column.labels), pa.string())
            cells = labels.take(pa.array(data, mask=mask | (data < 0)))
        elif data.dtype.kind in "TU":
            cells = pa.array(list(map(escape_formula, data.tolist())), pa.string(), mask=mask)
        else:
            cells = pa.array(
                data.astype(np.float32) if data.dtype == np.float16 else data, mask=mask
            )
        yield column.name + (f"[{','.join(map(str, index))}]" if index else ""), cells


class Csv:
    waiting = 0

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, table: Table) -> None:
        import pyarrow as pa
        import pyarrow.csv

        named = [pair for column in columns_of(table) for pair in _cells(column)]
        cells = pa.table([array for _, array in named], [escape_formula(name) for name, _ in named])
        with self.path.open("ab") as file:
            options = pyarrow.csv.WriteOptions(include_header=not file.tell())
            pyarrow.csv.write_csv(cells, file, options)

    def flush(self) -> None:
        pass

    close = flush


def _netcdf_name(name: str) -> str:
    return re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", name)


class Netcdf:
    """The file is open only while it is written, so that HDF5 keeps no cache for each column."""

    def __init__(self, path: Path) -> None:
        self.path, self.waiting, self.title = path, 0, ""
        self.parts: list[Any] = []

    def add(self, table: Table) -> None:
        self.title = table.name
        self.parts.append(variables_of(table))
        self.waiting += sum(variable.values.nbytes + 256 for variable in self.parts[-1].values())

    def flush(self) -> None:
        import h5netcdf

        if not self.parts:
            return
        parts, self.parts, self.waiting = self.parts, [], 0
        with h5netcdf.File(self.path, "a" if self.path.exists() else "w") as file:
            file.attrs["title"], names = self.title, Names()
            starts: dict[str, int] = {}
            for name, (dimensions, _, notes) in parts[0].items():
                values = np.concatenate([part[name].values for part in parts])
                axes, column = list(map(_netcdf_name, dimensions)), names.claim(_netcdf_name(name))
                values, notes = _storable(values, notes)
                if column not in file.variables:
                    _create(file, column, axes, values, notes)
                if axes[0] not in starts:
                    starts[axes[0]] = file.dimensions[axes[0]].size
                    file.resize_dimension(axes[0], starts[axes[0]] + len(values))
                if values.size:
                    file.variables[column][starts[axes[0]] :] = values

    def close(self) -> None:
        pass


def _storable(values: np.ndarray, notes: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    if values.dtype.kind == "M":
        timing = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
        return values.view(np.int64), notes | timing
    if values.dtype.kind == "b":
        return values.view(np.int8), notes | {"dtype": "bool"}
    if values.dtype.kind in "TU":
        texts = [text.replace("\0", "\\x00") for text in values.ravel().tolist()]
        return np.array(texts, object).reshape(values.shape), notes
    return values.astype(np.float32) if values.dtype == np.float16 else values, notes


def _create(
    file: Any, name: str, axes: list[str], values: np.ndarray, notes: dict[str, Any]
) -> None:
    import h5py

    for axis, length in zip(axes, (None, *values.shape[1:]), strict=True):
        if axis not in file.dimensions:
            file.dimensions[axis] = length
    dtype = h5py.string_dtype() if values.dtype == object else values.dtype
    row = values.itemsize * int(np.prod(values.shape[1:]))
    chunks = max(min(max(len(values), 256), (1 << 18) // max(row, 1)), 1), *values.shape[1:]
    variable = file.create_variable(
        name, tuple(axes), dtype, chunks=tuple(max(n, 1) for n in chunks)
    )
    variable.attrs.update(notes)


FORMATS: dict[str, tuple[str, type[Parquet | Csv | Netcdf]]] = {
    "parquet": (".parquet", Parquet),
    "csv": (".csv", Csv),
    "netcdf": (".nc", Netcdf),
}


def stems() -> Names:
    return Names({"report": 1}, fold_case=True)


def stem_for(table: str, taken: Names) -> str:
    return taken.claim(re.sub(r"[^\w.+-]|^\.", "_", table)[:100] or "_")


class Folder:
    """A file for each table, and report.csv. None takes its name until all are whole."""

    def __init__(self, path: Path, form: str, files: ExitStack, inputs: Sequence[Path]) -> None:
        self.inputs = inputs
        self.path, self.files, self.names = path, files, stems()
        self.suffix, self.writer = FORMATS[form]
        self.writers: dict[str, Parquet | Csv | Netcdf] = {}
        self.written: dict[str, tuple[Path, int]] = {}
        log = files.enter_context(atomic_output(spared(path / "report.csv", inputs)))
        self.log = csv.writer(files.enter_context(log.open("w", newline="", encoding="utf-8")))
        self.log.writerow(Finding._fields)

    def add(self, table: Table) -> None:
        if table.name not in self.writers:
            stem = stem_for(table.name, self.names)
            target = spared(self.path / f"{stem}{self.suffix}", self.inputs)
            self.writers[table.name] = self.writer(self.files.enter_context(atomic_output(target)))
            self.files.callback(self.writers[table.name].close)
            self.written[table.name] = target, 0
        self.writers[table.name].add(table)
        target, rows = self.written[table.name]
        self.written[table.name] = target, rows + table.rows
        while sum(writer.waiting for writer in self.writers.values()) > MOST_WAITING:
            max(self.writers.values(), key=lambda writer: writer.waiting).flush()

    def note(self, report: Report) -> None:
        self.log.writerows(
            f._replace(file=escape_formula(f.file), detail=escape_formula(f.detail)) for f in report
        )


def batch_size(plan: Plan | None, form: str) -> int:
    """The bytes of packets that make about 16 MB of columns. One bit can become eight bytes."""
    growth = 2.0
    for container in plan._containers() if plan else ():
        sizes = [
            (math.prod(p.field.shape), p.field.bits, 8 * bool(p.meaning) + max(p.field.bits / 4, 1))
            for p in container.parameters.values()
        ]
        given, made = (sum(size[0] * size[k] for size in sizes) for k in (1, 2))
        growth = max(growth, 8 * (made + 64) / max(given, 56))
    return int((16 << 20) / growth / (1 if form == "parquet" else 2))


@contextmanager
def writing(path: Path, form: str, inputs: Sequence[Path]) -> Iterator[Folder]:
    one_of("format", form, FORMATS)
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        folder = Folder(path, form, files, inputs)
        yield folder
        for writer in folder.writers.values():
            writer.flush()


def left_over(folder: Path, ours: Sequence[Path]) -> list[str]:
    """The names of other tables in a folder, which a reader of all of it would mix with ours."""
    suffixes = {suffix for suffix, _ in FORMATS.values()}
    known = {path.resolve() for path in (*ours, folder / "report.csv")}
    return sorted(
        path.name
        for path in folder.iterdir()
        if path.resolve() not in known and (path.suffix in suffixes or any(path.glob("part-*")))
    )
