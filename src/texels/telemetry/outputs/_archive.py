"""Decoding each file of an archive separately, with the results of reading them in turn."""

import copy
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from texels.io import PathLike, atomic_output, outputs_together
from texels.runtime import uninterrupted
from texels.telemetry._report import FindingColumns, Report, SourceFiles
from texels.telemetry._sources import OverwriteGuard
from texels.telemetry.decoding._decode import DecodeJob
from texels.telemetry.decoding._remote import History
from texels.telemetry.definitions._model import Reference
from texels.telemetry.framing._index import Index
from texels.telemetry.outputs._folder import (
    REPORT_NAME,
    TYPES_PER_BATCH,
    FileStems,
    WrittenTable,
    batch_size,
    new_folder,
    open_folder,
    writer_for,
)
from texels.telemetry.streams._framing import Framing
from texels.telemetry.streams._indexing import index_file
from texels.telemetry.streams._stream import PacketStream, StreamState


class FileStart(NamedTuple):
    """What a reader of the whole archive knows on reaching file `number`."""

    number: int
    stream: StreamState
    types_seen: frozenset[int]
    latest: dict[Reference, History]


class DecodedFile(NamedTuple):
    """What one file gave. `position` is where it starts in the stream, in bytes."""

    position: int
    size: int
    packets: int
    tables: dict[str, WrittenTable]
    findings: list[FindingColumns]
    alarms: Counter[tuple[str, str, str]]


class Archive:
    """Files and how to decode them, in a form that can be sent to other processes.

    Each file's tables are written to a folder of their own under `staging`, and `publish` then
    moves them all into `output`.
    """

    def __init__(
        self,
        files: Sequence[PathLike],
        job: DecodeJob,
        framing: Framing,
        output: Path,
        format: str,
        strict: bool,
        alarms: bool = False,
    ) -> None:
        self.paths, self.names = [Path(file).absolute() for file in files], list(map(str, files))
        self.job, self.framing, self.strict, self.alarms = job, framing, strict, alarms
        self.output, self.format, self.batch_size = output, format, batch_size(job.plan, format)
        self.staging = output.absolute() / f".parts-{secrets.token_hex(4)}"
        for path in self.paths:
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise ValueError(f"{path} can be read only once, so it cannot be shared out")
            path.open("rb").close()
        OverwriteGuard(self.paths).check(output / REPORT_NAME)

    @contextmanager
    def staged(self) -> Iterator[None]:
        """Keep the staging folder for the block. It is hidden, so readers of a dataset skip it."""
        with new_folder(self.output):
            self.staging.mkdir()
            try:
                yield
            finally:
                # It is renamed first, so that a worker that is still writing cannot add to it.
                closed = self.staging.rename(self.staging.with_name(f"{self.staging.name}-done"))
                shutil.rmtree(closed, ignore_errors=True)

    def _indexes(self, number: int, stream: PacketStream) -> Iterator[Index]:
        # A packet that is reassembled can start in an earlier file.
        files = SourceFiles(self.names, stream.state.file_starts)
        files.starts.append(stream.framer.state.position)
        size = self.batch_size
        return index_file(self.paths[number], size, stream, files, size // TYPES_PER_BATCH)

    def _job_for(self, device: str | None, types_seen: frozenset[int]) -> DecodeJob:
        job = copy.copy(self.job)
        job.device, job.types_seen = device, set(types_seen)
        return job

    def file_starts(self) -> Iterator[FileStart]:
        """Frame the files in turn, and yield the state at the start of each.

        This pass is serial, because each header is weighed against those before it, but it is fast.
        """
        stream, job = PacketStream(self.framing), self._job_for(None, frozenset())
        for number in range(len(self.paths)):
            yield FileStart(
                number, copy.deepcopy(stream.state), frozenset(job.types_seen), job.latest
            )
            if number + 1 < len(self.paths):
                for index in self._indexes(number, stream):
                    job.skip(index)

    def decode_file(self, device: str, start: FileStart) -> DecodedFile:
        """Write one file's tables to its staging folder. Doing so again changes nothing."""
        staged = self.staging / str(start.number)
        try:
            # A cancelled task can run after the staging folder has gone, and must not recreate it.
            staged.mkdir(parents=False, exist_ok=True)
        except FileNotFoundError:
            raise OSError(
                f"a worker cannot see {self.staging.parent}: it must be on a shared disk"
            ) from None
        job, stream = (
            self._job_for(device, start.types_seen),
            PacketStream(self.framing, copy.deepcopy(start.stream)),
        )
        job.latest, position = start.latest, stream.framer.state.position
        findings, alarms = [], Counter[tuple[str, str, str]]()
        with open_folder(staged, self.format, (), self.alarms) as folder:
            for index in self._indexes(start.number, stream):
                batch = job.run(index._data, index)
                if self.strict:
                    batch.report._warn_or_raise(self.strict)
                folder.add(batch)
                findings += batch.report._findings
                alarms.update(batch.alarms)
        size = stream.framer.state.position - position
        packets = stream.state.packet_count - start.stream.packet_count
        return DecodedFile(position, size, packets, folder.written, findings, alarms)

    def report(self, decoded: Sequence[DecodedFile]) -> Report:
        """Return the findings of all the files as one report."""
        files = SourceFiles(self.names, [file.position for file in decoded])
        return Report(files, [group for file in decoded for group in file.findings])

    def publish(self, decoded: Sequence[DecodedFile]) -> dict[str, WrittenTable]:
        """Move each table's parts to its folder, in place of any from an earlier run."""
        stems, names = FileStems(), dict.fromkeys(name for file in decoded for name in file.tables)
        folders = {name: self.output / stems.claim(name) for name in names}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        stale: list[Path] = []
        with uninterrupted():
            with outputs_together():
                with atomic_output(self.output / REPORT_NAME) as report:
                    self._join_reports(len(decoded), report)
                for name, folder in folders.items():
                    stale += self._move_parts(name, decoded, folder)
            for path in stale:
                path.unlink()
        return {
            name: WrittenTable(
                folder, sum(f.tables[name].rows for f in decoded if name in f.tables)
            )
            for name, folder in folders.items()
        }

    def _join_reports(self, count: int, target: Path) -> None:
        with target.open("wb") as joined:
            for number in range(count):
                with (self.staging / str(number) / REPORT_NAME).open("rb") as file:
                    if number:
                        file.readline()  # the header
                    shutil.copyfileobj(file, joined)

    def _move_parts(self, name: str, decoded: Sequence[DecodedFile], folder: Path) -> set[Path]:
        """Move a table's parts beside their targets, and return the old parts that none replaces."""
        suffix = writer_for(self.format).suffix
        pattern = rf"part-\d{{6,}}{re.escape(suffix)}"
        stale = {path for path in folder.iterdir() if re.fullmatch(pattern, path.name)}
        for number, file in enumerate(decoded):
            if part := file.tables.get(name):
                target = folder / f"part-{number:06}{suffix}"
                with atomic_output(target) as temporary:
                    shutil.move(part.path, temporary)
                stale.discard(target)
        return stale
