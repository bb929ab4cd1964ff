"""The writer of CSV files."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from texels.bits import Ragged
from texels.io import escape_formula
from texels.telemetry.decoding._exports import ExportColumn, ExportTable
from texels.telemetry.outputs._staged import StagedFile

MAX_ARRAY_COLUMNS = 64  # an array with more elements goes in one cell


class CsvWriter:
    """A `TableWriter` that writes each batch at once."""

    suffix: ClassVar[str] = ".csv"
    copies: ClassVar[int] = 2

    def __init__(self, file: StagedFile) -> None:
        self._file, self.buffered_bytes = file, 0

    def add(self, table: ExportTable) -> None:
        import pyarrow as pa
        import pyarrow.csv

        named = [pair for column in table.columns for pair in _cells(column)]
        cells = pa.table([array for _, array in named], [escape_formula(name) for name, _ in named])
        with self._file.naming_errors(), self._file.temporary.open("ab") as file:
            options = pyarrow.csv.WriteOptions(include_header=not file.tell())
            pyarrow.csv.write_csv(cells, file, options)

    def flush(self) -> None:
        """Do nothing, since no rows are kept in memory."""

    def close(self) -> None:
        """Do nothing, since the file is open only while a batch is written."""


def _as_one_cell(column: ExportColumn, row: Any) -> str:
    """Return a row of an array or binary column as text."""
    if isinstance(row, Ragged) or (column.binary and row.ndim > 1):
        return "; ".join(_as_one_cell(column, inner) for inner in row)
    if column.binary:
        return "" if np.ma.is_masked(row) else f"0x{row.tobytes().hex()}"
    values = np.ma.compressed(row)
    if column.labels is not None:
        return " ".join((*column.labels, "")[code] for code in values)
    return " ".join(map(str, values if values.dtype.kind in "fM" else values.tolist()))


def _has_few_elements(values: np.ndarray) -> bool:
    return 0 < math.prod(values.shape[1:]) <= MAX_ARRAY_COLUMNS


def _cells(column: ExportColumn) -> Iterator[tuple[str, Any]]:
    """Yield the CSV columns for a table's column, as headings and Arrow arrays."""
    import pyarrow as pa

    values = column.values
    if isinstance(values, Ragged) or column.binary or not _has_few_elements(values):
        yield (
            column.name,
            pa.array([escape_formula(_as_one_cell(column, row)) for row in values], pa.string()),
        )
        return
    for index in np.ndindex(values.shape[1:]):
        elements = values[(slice(None), *index)]
        data, mask = np.asarray(elements), np.ma.getmaskarray(elements)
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
