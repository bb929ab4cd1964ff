"""`texels telemetry`."""

import os
import warnings
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import texels
from texels.cli._common import (
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    counted,
    progress,
    timing,
)

app = typer.Typer(no_args_is_help=True, help="Survey, decode, split and plot CCSDS space packets.")

Files = Annotated[
    list[Path], typer.Argument(help="Files of packets, in order.", show_default=False)
]
Folder = Annotated[Path, typer.Option("--output", "-o", help="Folder for the results.")]
PLAN = typer.Option("--plan", help="XTCE, a ccsdspy CSV file, or a folder of those.")
Apids = Annotated[
    list[int] | None,
    typer.Option("--plan-apid", help="The APID that a CSV file defines. Repeatable."),
]
Root = Annotated[str | None, typer.Option(help="XTCE's root container, if that is in doubt.")]
Prefix = Annotated[int, typer.Option(help="Bytes to pass over before each packet.")]
Sync = Annotated[str | None, typer.Option(help="The marker before each packet, in hex: 1acffc1d.")]
Raw = Annotated[bool, typer.Option("--raw", help="Give raw values, not engineering values.")]
Check = Annotated[str | None, typer.Option(help="Drop packets that fail crc16 or sum16.")]
Strict = Annotated[bool, typer.Option("--strict", help="Stop at any finding, and write no file.")]

BATCH = 8 << 20
SHOWN = 10  # findings that `info` lists


class Reading:
    """The files, a batch at a time, with a progress bar and a running count of findings."""

    def __init__(self, files: list[Path], prefix: int, sync: str | None, size: int = BATCH) -> None:
        try:
            marker = None if sync is None else bytes.fromhex(sync.lower().removeprefix("0x"))
        except ValueError:
            raise ValueError(f"--sync must be hex digits, such as 1acffc1d, not {sync!r}") from None
        self.files, self.options = files, (size, prefix, marker)
        self.total = sum(file.stat().st_size for file in files)
        self.counts: Counter[str] = Counter()
        self.first: list[Any] = []

    def batches(
        self, title: str, job: Any = None, strict: bool = False
    ) -> Generator[Any, None, None]:
        """Each batch's `Index` or, given a job, its `Packets`."""
        from texels.telemetry.framing._index import indexes

        packets = 0
        with progress(title, self.total) as advance_to:
            for index in indexes(self.files, *self.options):
                batch = index if job is None else job.run(index._data, index)
                if strict:
                    batch.report._announce(strict)
                self._note(batch.report)
                yield batch
                packets += len(index)
                advance_to(index._base + len(index._data), counted(packets, "packet"))
        self._require(packets)

    def spread(self, plan: Any, **options: Any) -> dict[str, tuple[Path, int]]:
        """Decode on a cluster, for each table's folder and rows."""
        _, prefix, sync = self.options
        with progress("Decoding", self.total) as advance_to, warnings.catch_warnings():
            warnings.simplefilter("ignore", texels.telemetry.TelemetryWarning)
            dataset = texels.cluster.decode(
                self.files, plan, prefix=prefix, sync=sync, progress=advance_to, **options
            )
        self._note(dataset.report)
        self._require(dataset.packets)
        return {name: (folder, dataset.rows[name]) for name, folder in dataset.folders.items()}

    def _note(self, report: Any) -> None:
        self.counts.update(report.counts)
        self.first += islice(report, SHOWN - len(self.first))

    def _require(self, packets: int) -> None:
        if not packets:
            hint = "if other bytes lead each packet, give --prefix or --sync"
            raise ValueError(
                f"there are no space packets in {', '.join(map(str, self.files))}; "
                + ("check --prefix and --sync" if any(self.options[1:]) else hint)
            )

    def summary(self) -> str:
        from texels.telemetry._report import summary

        return summary(self.counts)

    def warn(self, details: str = "") -> None:
        if self.counts:
            warnings.warn(f"{self.summary()}. The first: {self.first[0]}{details}", stacklevel=1)


def _names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]


def _plan(path: Path, apids: list[int] | None, root: str | None) -> Any:
    from texels.telemetry import Plan

    return Plan.load(path, apid=apids or None, root=root)


@app.command()
def info(files: Files, prefix: Prefix = 0, sync: Sync = None) -> None:
    """Count the packets and the gaps of each APID, and list damage."""
    from texels.telemetry.outputs._survey import survey

    reading = Reading(files, prefix, sync)
    tallies = survey(reading.batches("Reading"))
    rows = [("APID", "packets", "bytes", "length", "gaps", "missing", "repeats")]
    for apid, t in tallies.items():
        length = f"{t.shortest}-{t.longest}" if t.shortest < t.longest else str(t.longest)
        counts = f"{t.gaps:,}", f"{t.missing:,}", f"{t.repeats:,}"
        rows.append((str(apid), f"{t.packets:,}", f"{t.size:,}", length, *counts))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(*map(str.rjust, row, widths), sep="  ")
    packets = sum(tally.packets for tally in tallies.values())
    print(
        f"{counted(packets, 'packet')} in {reading.total:,} bytes; {reading.summary() or 'no findings'}"
    )
    for finding in reading.first:
        print(f"  {finding}")
    if (more := reading.counts.total() - len(reading.first)) > 0:
        print(f"  and {more:,} more; `texels telemetry decode` writes them all to report.csv")


@app.command()
def decode(
    files: Files,
    output: Folder,
    plan: Annotated[Path | None, PLAN] = None,
    form: Annotated[str, typer.Option("--format", help="parquet, csv or netcdf.")] = "parquet",
    field: Annotated[list[str] | None, typer.Option(help="Only these fields. Repeatable.")] = None,
    raw: Raw = False,
    apid: Apids = None,
    root: Root = None,
    prefix: Prefix = 0,
    sync: Sync = None,
    check: Check = None,
    strict: Strict = False,
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
) -> None:
    """Write a file for each packet type, and report.csv. With no plan: headers and payloads.

    With --scheduler, each packet type is a folder, with a part for each input file.
    """
    # Arrow's own allocator holds on to what it has freed, which doubles the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from texels.runtime import resolve
    from texels.telemetry._sources import spared
    from texels.telemetry.decoding._decode import Job
    from texels.telemetry.outputs._folder import batch_size, left_over, writing

    if plan is None and (apid or root):
        raise ValueError("--plan-apid and --root say how to read a plan: give --plan too")
    chosen = None if plan is None else _plan(plan, apid, root)
    fields, inputs = _names(field) or None, [*files, *([plan] if plan else [])]
    reading = Reading(files, prefix, sync, batch_size(chosen, form))
    with timing(show_timing, scheduler):
        if scheduler is None:
            job = Job(chosen, raw, fields, check, resolve(device or "cpu"))
            batches = reading.batches("Decoding", job, strict)
            with writing(output, form, inputs) as folder, closing(batches):
                for packets in batches:
                    folder.note(packets.report)
                    for table in packets.values():
                        folder.add(table)
            written = folder.written
        else:
            spared(output / "report.csv", inputs)
            written = reading.spread(
                chosen,
                output=output,
                format=form,
                raw=raw,
                fields=fields,
                check=check,
                strict=strict,
                device=device,
                scheduler=scheduler,
            )
    for path, rows in written.values():
        print(f"{path}: {counted(rows, 'packet')}")
    if not written:
        raise ValueError(f"no packet was decoded: {reading.summary()}. See {output / 'report.csv'}")
    if earlier := left_over(output, [path for path, _ in written.values()] + inputs):
        warnings.warn(
            f"{output} also holds tables that this run did not write: {', '.join(earlier)}",
            stacklevel=1,
        )
    reading.warn(f". All are in {output / 'report.csv'}")


@app.command()
def split(
    files: Files,
    output: Folder,
    apid: Annotated[list[int] | None, typer.Option(help="Only this APID. Repeatable.")] = None,
    prefix: Prefix = 0,
    sync: Sync = None,
) -> None:
    """Write the packets of each APID to a file of its own."""
    from texels.telemetry.outputs import _survey

    reading = Reading(files, prefix, sync)
    written = _survey.split(reading.batches("Splitting"), output, apid or (), files)
    for path, count in written.items():
        print(f"{path}: {counted(count, 'packet')}")
    if not written:
        raise ValueError(f"there are no packets of APID {', '.join(map(str, apid or ()))}")
    reading.warn()


@app.command()
def plot(
    files: Files,
    plan: Annotated[Path, PLAN],
    field: Annotated[list[str], typer.Option(help="A field to plot. Repeatable.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture.")] = Path(
        "telemetry.png"
    ),
    time: Annotated[
        str | None,
        typer.Option(
            "--time-field",
            help="The time's fields, with commas. By default an XTCE time, or else packet order.",
        ),
    ] = None,
    time_code: Annotated[
        str | None, typer.Option(help="What they are: cds, seconds or calendar.")
    ] = None,
    epoch: Annotated[str | None, typer.Option(help="A date, ccsds, gps, j2000 or unix.")] = None,
    scale: Annotated[str | None, typer.Option(help="The clock: utc, tai or gps.")] = None,
    raw: Raw = False,
    apid: Apids = None,
    root: Root = None,
    prefix: Prefix = 0,
    sync: Sync = None,
    check: Check = None,
) -> None:
    """Draw fields against time."""
    from texels.telemetry.decoding._decode import Job
    from texels.telemetry.outputs import _plot

    check_outputs(None, output, plan, *files)
    chosen, fields = _plan(plan, apid, root), _names(field)
    code = time_code or ("seconds" if epoch else None)
    axis = _plot.TimeAxis(_names([time] if time else None), code, epoch, scale)
    job, reading = (
        Job(chosen, raw, fields + axis.names(chosen), check, "cpu"),
        Reading(files, prefix, sync),
    )
    tables = (table for packets in reading.batches("Reading", job) for table in packets.values())
    _plot.plot(tables, fields, axis, output)
    print(output)
    reading.warn()
