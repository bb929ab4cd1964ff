"""The writer of Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from texels.telemetry.decoding._exports import ExportTable, to_arrow
from texels.telemetry.outputs._staged import StagedFile

COLUMN_OVERHEAD = 1024  # the bytes that Arrow holds for a column of a batch, besides its values
SINK_BYTES = 1 << 20


class _Sink:
    """A file object for Arrow's writer, which gathers small writes and holds no file open.

    It writes to the file only inside `writing`. Arrow adds a footer when an unfinished writer is
    collected, and that must not bring back a temporary file that has been removed.
    """

    closed = False

    def __init__(self, file: StagedFile) -> None:
        self._file, self._pending, self._is_writing = file, bytearray(), False

    def write(self, data: bytes) -> None:
        if self._is_writing and len(self._pending) + len(data) >= SINK_BYTES:
            self._append_pending(data)
        else:
            self._pending += data

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._is_writing = True
        try:
            yield
            self._append_pending(b"")
        finally:
            self._is_writing = False

    def _append_pending(self, more: bytes) -> None:
        pending, self._pending = self._pending, bytearray()
        self._file.append(memoryview(pending), more)


class ParquetWriter:
    """A `TableWriter` that writes a row group at each flush."""

    suffix: ClassVar[str] = ".parquet"
    copies: ClassVar[int] = 1

    def __init__(self, file: StagedFile) -> None:
        self.buffered_bytes, self._sink = 0, _Sink(file)
        self._batches: list[Any] = []
        self._writer: Any = None

    def add(self, table: ExportTable) -> None:
        batch = to_arrow(table)
        self._batches.append(batch)
        self.buffered_bytes += batch.get_total_buffer_size() + COLUMN_OVERHEAD * len(table.fields)

    def flush(self) -> None:
        with self._sink.writing():
            self._write_row_group()

    def close(self) -> None:
        with self._sink.writing():
            self._write_row_group()
            self._writer.close()

    def _write_row_group(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if not self._batches:
            return
        if self._writer is None:
            schema = self._batches[0].schema
            labelled = [field.name for field in schema if pa.types.is_dictionary(field.type)]
            self._writer = pq.ParquetWriter(self._sink, schema, use_dictionary=labelled)
        self._writer.write_table(pa.concat_tables(self._batches))
        self._batches, self.buffered_bytes = [], 0
