"""The writer of Parquet files."""

from pathlib import Path
from typing import Any, ClassVar

from texels.telemetry.decoding._exports import ExportTable, to_arrow

COLUMN_OVERHEAD = 1024  # the bytes that Arrow holds for a column of a batch, besides its values


class ParquetWriter:
    """A `TableWriter` that writes a row group at each flush."""

    suffix: ClassVar[str] = ".parquet"
    copies: ClassVar[int] = 1

    def __init__(self, path: Path) -> None:
        self.path, self.buffered_bytes = path, 0
        self._batches: list[Any] = []
        self._writer: Any = None

    def add(self, table: ExportTable) -> None:
        self._batches.append(to_arrow(table))
        self.buffered_bytes += self._batches[-1].nbytes + COLUMN_OVERHEAD * len(table.fields)

    def flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if not self._batches:
            return
        if self._writer is None:
            schema = self._batches[0].schema
            labelled = [field.name for field in schema if pa.types.is_dictionary(field.type)]
            self._writer = pq.ParquetWriter(self.path, schema, use_dictionary=labelled)
        self._writer.write_table(pa.concat_tables(self._batches))
        self._batches, self.buffered_bytes = [], 0

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
