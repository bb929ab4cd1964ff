"""The protocol that the writer of each file format follows."""

from pathlib import Path
from typing import ClassVar, Protocol

from texels.telemetry.decoding._exports import ExportTable


class TableWriter(Protocol):
    """Appends the batches of one table to one file."""

    suffix: ClassVar[str]
    copies: ClassVar[int]  # how many copies of a batch's columns exist while it is being written
    buffered_bytes: int

    def __init__(self, path: Path) -> None: ...

    def add(self, table: ExportTable) -> None:
        """Append a batch of rows, which may stay in memory until `flush`."""

    def flush(self) -> None:
        """Write the rows that are in memory."""

    def close(self) -> None:
        """Finish the file with the rows that have been flushed."""
