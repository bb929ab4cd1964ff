"""`FileReading`, which streams files through framing and decoding and keeps totals."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from texels.telemetry._live import BREAKS, is_live
from texels.telemetry._report import Finding, Report, summary
from texels.telemetry.decoding._decode import DecodeJob
from texels.telemetry.decoding._table import Packets
from texels.telemetry.frames._channels import VirtualChannel
from texels.telemetry.frames._transfer_frames import TransferFrameState
from texels.telemetry.framing._index import Index
from texels.telemetry.outputs._folder import (
    TYPES_PER_BATCH,
    WrittenTable,
    batch_size,
    new_folder,
    open_folder,
    parts_in,
)
from texels.telemetry.streams._framing import Framing
from texels.telemetry.streams._indexing import index_batches
from texels.telemetry.streams._stream import PacketStream

BATCH_BYTES = 8 << 20
FINDINGS_KEPT = 10


class FileReading:
    """One pass over some files, with a count of the findings by kind and the first few of them.

    Files that hold no packet at all are an error. `progress` is called after each batch, with the
    bytes and the packets that have been read. Setting `stop` ends a live source. If one
    breaks, what has arrived is finished, and `failure` holds the error.
    """

    def __init__(
        self,
        files: Sequence[str | Path],
        framing: Framing,
        progress: Callable[..., object],
        follow: bool = False,
    ) -> None:
        self.files, self.framing, self.progress = list(files), framing, progress
        self.counts: Counter[str] = Counter()
        self.first_findings: list[Finding] = []
        self.alarms: Counter[tuple[str, str, str]] = Counter()
        self.failure: Exception | None = None
        self.size, self.follow, self.stop = 0, follow, threading.Event()
        self.is_live, self._stream = follow or any(map(is_live, files)), PacketStream(framing)

    @property
    def channels(self) -> dict[tuple[int, int, int], VirtualChannel]:
        """The totals of any transfer frames, by version, spacecraft and virtual channel."""
        state = self._stream.framer.state
        return state.demultiplexer.channels if isinstance(state, TransferFrameState) else {}

    def indexes(self) -> Generator[Index, None, None]:
        """Yield the index of each batch."""
        for index in self._batches(BATCH_BYTES, 0):
            self.add_findings(index.report)
            yield index

    def decoded(
        self, job: DecodeJob, size: int = BATCH_BYTES, strict: bool = False
    ) -> Generator[Packets, None, None]:
        """Yield the tables of each batch. If `strict`, a finding raises `FormatError`."""
        for index in self._batches(size, size // TYPES_PER_BATCH):
            batch = job.run(index._data, index)
            if strict:
                batch.report._warn_or_raise(strict)
            self.add_findings(batch.report)
            self.alarms.update(batch.alarms)
            yield batch

    def write_tables(
        self,
        job: DecodeJob,
        output: Path,
        format: str,
        strict: bool,
        inputs: Sequence[Path],
        alarms: bool = False,
        part_seconds: float = math.inf,
    ) -> Iterator[WrittenTable]:
        """Decode into a file for each packet type, without overwriting any of `inputs`.

        After each `part_seconds` the files are finished and yielded, and numbered ones are begun.
        A live source goes on from the numbers that are already in the folder.
        """
        batches = self.decoded(job, batch_size(job.plan, format), strict)
        with new_folder(output), closing(batches):
            start = parts_in(output) if self.is_live else 0
            for part, first in enumerate(filter(lambda b: b or b.report, batches), start):
                deadline = time.monotonic() + part_seconds
                with open_folder(output, format, inputs, alarms, part) as folder:
                    folder.add(first)
                    for batch in batches:
                        folder.add(batch)
                        if time.monotonic() >= deadline:
                            break
                yield from folder.written.values()

    def _batches(self, size: int, size_per_type: int) -> Generator[Index, None, None]:
        packets = 0
        try:
            for index in index_batches(
                self.files, size, self._stream, size_per_type, self.follow, self.stop
            ):
                yield index
                self.size, packets = index._end, packets + len(index)
                self.progress(self.size, packets)
        except BREAKS as error:
            if not packets:
                raise
            self.failure = error
        self.require_packets(packets)

    def add_findings(self, report: Report) -> None:
        self.counts.update(report.counts)
        self.first_findings += islice(report, FINDINGS_KEPT - len(self.first_findings))

    def require_packets(self, count: int) -> None:
        if count:
            return
        if self.framing.frames and (present := self.framing.frames._unchosen(self.channels)):
            hint = f"its virtual channels are {present}"
        elif self.framing.frames:
            hint = f"check the options for frames ({self.summary() or 'all the frames are idle'})"
        elif self.framing.prefix or self.framing.sync:
            hint = "check --prefix and --sync"
        else:
            hint = "if other bytes lead each packet, give --prefix or --sync"
        raise ValueError(f"there are no space packets in {', '.join(map(str, self.files))}; {hint}")

    def summary(self) -> str:
        """Return the counts of findings as a phrase, which is empty if there are none."""
        return summary(self.counts)
