"""Decoding each file of an archive apart from the others, as if all were read in turn."""

import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texels.io import atomic_output
from texels.runtime import CPU
from texels.telemetry._report import Files, Findings, Report
from texels.telemetry._sources import spared
from texels.telemetry.decoding._decode import Job
from texels.telemetry.definitions._plan import Fields, Plan
from texels.telemetry.framing._index import Index, indexes_of_file
from texels.telemetry.framing._scan import IDLE
from texels.telemetry.framing._space_packets import Framer
from texels.telemetry.outputs._folder import FORMATS, batch_size, stem_for, stems, writing


class Bookmark(NamedTuple):
    """What a reader knows as it reaches a file: the bytes, packets and headers before it."""

    number: int
    base: int
    first: int
    identities: np.ndarray
    shortest: np.ndarray
    longest: np.ndarray
    counts: np.ndarray


class Part(NamedTuple):
    """What one file gave: each table's file name and rows, and the findings."""

    base: int
    size: int
    packets: int
    tables: dict[str, tuple[str, int]]
    findings: list[Findings]


@dataclass(frozen=True)
class Archive:
    """Files, how to decode them, and the `staging` folder in which their parts wait."""

    names: Sequence[str]
    paths: Sequence[Path]
    staging: Path
    plan: Plan | None
    form: str
    raw: bool
    fields: Fields
    prefix: int
    sync: bytes | None
    check: str | None
    strict: bool

    def _indexes(self, framer: Framer, mark: Bookmark, size: int) -> Iterator[Index]:
        files = Files(self.names, [0] * mark.number + [mark.base])
        return indexes_of_file(self.paths[mark.number], size, framer, files, mark.first)

    def bookmarks(self) -> Iterator[Bookmark]:
        """Framing is serial, since a header is judged by those before it, but it is quick."""
        framer, base, first = Framer(self.prefix, self.sync), 0, 0
        shortest, longest, counts = vars(framer.known).values()
        size = batch_size(self.plan, self.form)
        for number in range(len(self.paths)):
            seen = np.flatnonzero(longest)
            mark = Bookmark(number, base, first, seen, shortest[seen], longest[seen], counts.copy())
            yield mark
            if number + 1 < len(self.paths):
                for index in self._indexes(framer, mark, size):
                    base, first = base + len(index._data), first + len(index)

    def decode(self, device: str, mark: Bookmark) -> Part:
        """Write one file's tables to its own folder. Doing so again changes nothing."""
        if not self.staging.is_dir():
            raise OSError(f"a worker cannot see {self.staging.parent}: it must be on a shared disk")
        framer = Framer(self.prefix, self.sync)
        shortest, longest, counts = vars(framer.known).values()
        shortest[mark.identities], longest[mark.identities] = mark.shortest, mark.longest
        counts[:] = mark.counts
        job = Job(self.plan, self.raw, self.fields, self.check, device)
        job.types = set((mark.identities & 2047).tolist()) - {IDLE}
        size, packets, findings = 0, 0, []
        with writing(self.staging / str(mark.number), self.form, ()) as folder:
            for index in self._indexes(framer, mark, batch_size(self.plan, self.form)):
                batch = job.run(index._data, index)
                if self.strict:
                    batch.report._announce(self.strict)
                folder.note(batch.report)
                for table in batch.values():
                    folder.add(table)
                size, packets = size + len(index._data), packets + len(index)
                findings += batch.report._parts
        tables = {name: (path.name, rows) for name, (path, rows) in folder.written.items()}
        return Part(mark.base, size, packets, tables, findings)

    def check_options(self) -> None:
        Job(self.plan, self.raw, self.fields, self.check, CPU)
        Framer(self.prefix, self.sync)
        for path in self.paths:
            path.open("rb").close()
            if not path.is_file():
                raise ValueError(f"{path} can be read only once, so it cannot be shared out")

    def report(self, parts: Sequence[Part]) -> Report:
        files = Files(self.names, [part.base for part in parts])
        return Report(files, [findings for part in parts for findings in part.findings])

    def publish(self, parts: Sequence[Part], output: Path) -> dict[str, Path]:
        """Move each table's parts to its folder, in place of any from an earlier run."""
        suffix, names = FORMATS[self.form][0], stems()
        tables = dict.fromkeys(name for part in parts for name in part.tables)
        folders = {name: output / stem_for(name, names) for name in tables}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        with (
            atomic_output(spared(output / "report.csv", self.paths)) as log,
            log.open("wb") as merged,
        ):
            for number in range(len(parts)):
                with (self.staging / str(number) / "report.csv").open("rb") as file:
                    if number:
                        file.readline()
                    shutil.copyfileobj(file, merged)
            for name, folder in folders.items():
                ours = rf"part-\d{{6,}}{re.escape(suffix)}"
                stale = {path for path in folder.iterdir() if re.fullmatch(ours, path.name)}
                for number, part in enumerate(parts):
                    if name in part.tables:
                        target = folder / f"part-{number:06}{suffix}"
                        (self.staging / str(number) / part.tables[name][0]).replace(target)
                        stale.discard(target)
                for path in stale:
                    path.unlink()
        return folders


@contextmanager
def staging_in(output: Path) -> Iterator[Path]:
    """A hidden folder, which readers of a dataset pass over."""
    staging = output.absolute() / f".parts-{secrets.token_hex(4)}"
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        # Renamed first, so that a worker that is still writing cannot add to it.
        shutil.rmtree(staging.rename(staging.with_name(f"{staging.name}-done")), ignore_errors=True)
