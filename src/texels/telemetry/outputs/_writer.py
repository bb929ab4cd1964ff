"""The protocol that the writer of each file format follows."""

from typing import ClassVar, Protocol

from texels.telemetry.decoding._exports import ExportTable
from texels.telemetry.outputs._staged import StagedFile


class TableWriter(Protocol):
    """Appends the batches of one table to one file, which it keeps open only during a call."""

    suffix: ClassVar[str]
    copies: ClassVar[int]  # how many copies of a batch's columns exist while it is being written
    buffered_bytes: int

    def __init__(self, file: StagedFile) -> None: ...

    def add(self, table: ExportTable) -> None:
        """Append a batch of rows, which may stay in memory until `flush`."""

    def flush(self) -> None:
        """Write the rows that are in memory."""

    def close(self) -> None:
        """Write the rows that are in memory, and finish the file."""
