"""The `texels telemetry` commands."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from texels.cli._repeats import WarnOfRepeats

if TYPE_CHECKING:
    from texels.telemetry import FileReading, Plan

app = typer.Typer(no_args_is_help=True, help="Survey, decode, split and plot CCSDS space packets.")

FilesArgument = Annotated[
    list[Path], typer.Argument(help="Files of packets, in order.", show_default=False)
]
FolderOption = Annotated[Path, typer.Option("--output", "-o", help="Folder for the results.")]
PLAN = typer.Option("--plan", help="XTCE, a ccsdspy CSV file, or a folder of those. Repeatable.")
PlanApidOption = Annotated[
    list[int] | None,
    typer.Option("--plan-apid", help="The APID that a CSV file defines. Repeatable."),
]
RootOption = Annotated[str | None, typer.Option(help="XTCE's root container, if that is in doubt.")]
PrefixOption = Annotated[int, typer.Option(help="Bytes to pass over before each packet.")]
SyncOption = Annotated[
    str | None, typer.Option(help="The marker before each packet, in hex: 1acffc1d.")
]
RawOption = Annotated[bool, typer.Option("--raw", help="Give raw values, not engineering values.")]
CheckOption = Annotated[str | None, typer.Option(help="Drop packets that fail crc16 or sum16.")]
StrictOption = Annotated[
    bool, typer.Option("--strict", help="Stop at any finding, and write no file.")
]


@contextmanager
def _reading(
    title: str, files: list[Path], prefix: int, sync: str | None
) -> Iterator["FileReading"]:
    """Give a pass over the files, with a progress bar."""
    from texels.io import is_plain_file
    from texels.telemetry import FileReading, Framing

    try:
        marker = None if sync is None else bytes.fromhex(sync.lower().removeprefix("0x"))
    except ValueError:
        raise ValueError(f"--sync must be hex digits, such as 1acffc1d, not {sync!r}") from None
    framing = Framing(prefix, marker)
    total: Any = sum(file.stat().st_size for file in files)
    if not all(map(is_plain_file, files)):
        total = None  # The bar then shows only that work goes on.
    with progress(title, total) as advance_to:

        def show(size: int, packets: int | None = None) -> None:
            advance_to(size, "" if packets is None else counted(packets, "packet"))

        yield FileReading(files, framing, show)


def _warn_of_findings(reading: "FileReading", details: str = "") -> None:
    if reading.counts:
        first = reading.first_findings[0]
        warnings.warn(f"{reading.summary()}. The first: {first}{details}", stacklevel=1)


def _decode_on_cluster(
    reading: "FileReading", plan: "Plan | None", **options: Any
) -> dict[str, tuple[Path, int]]:
    """Decode on a cluster, and return each table's folder and number of rows."""
    framing = reading.framing
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", texels.telemetry.TelemetryWarning)
        dataset = texels.cluster.decode(
            reading.files,
            plan,
            prefix=framing.prefix,
            sync=framing.sync,
            progress=reading.progress,
            **options,
        )
    reading.add_findings(dataset.report)
    reading.require_packets(dataset.packets)
    return {name: (folder, dataset.rows[name]) for name, folder in dataset.folders.items()}


def _split_names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]


def _load_plan(paths: list[Path], apids: list[int] | None, root: str | None) -> "Plan":
    return texels.telemetry.Plan.load(paths, apid=apids or None, root=root)


@app.command(cls=WarnOfRepeats)
def info(files: FilesArgument, prefix: PrefixOption = 0, sync: SyncOption = None) -> None:
    """Count the packets and the gaps of each APID, and list damage."""
    with _reading("Reading", files, prefix, sync) as reading:
        summaries = texels.telemetry.summarise_apids(reading.indexes())
    rows = [("APID", "packets", "bytes", "length", "gaps", "missing", "repeats")]
    for apid, total in summaries.items():
        length = "-".join(map(str, sorted({total.min_length, total.max_length})))
        counts = f"{total.gaps:,}", f"{total.missing:,}", f"{total.repeats:,}"
        rows.append((str(apid), f"{total.packets:,}", f"{total.size:,}", length, *counts))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(*map(str.rjust, row, widths), sep="  ")
    packets = sum(summary.packets for summary in summaries.values())
    print(
        f"{counted(packets, 'packet')} in {reading.size:,} bytes; {reading.summary() or 'no findings'}"
    )
    for finding in reading.first_findings:
        print(f"  {finding}")
    if (more := reading.counts.total() - len(reading.first_findings)) > 0:
        print(f"  and {more:,} more; `texels telemetry decode` writes them all to report.csv")


@app.command(cls=WarnOfRepeats)
def decode(
    files: FilesArgument,
    output: FolderOption,
    plan: Annotated[list[Path] | None, PLAN] = None,
    format: Annotated[str, typer.Option("--format", help="parquet, csv or netcdf.")] = "parquet",
    field: Annotated[list[str] | None, typer.Option(help="Only these fields. Repeatable.")] = None,
    raw: RawOption = False,
    apid: PlanApidOption = None,
    root: RootOption = None,
    prefix: PrefixOption = 0,
    sync: SyncOption = None,
    check: CheckOption = None,
    strict: StrictOption = False,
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
    from texels.telemetry import DecodeJob, OverwriteGuard, other_tables

    if plan is None and (apid or root):
        raise ValueError("--plan-apid and --root say how to read a plan: give --plan too")
    loaded_plan = None if plan is None else _load_plan(plan, apid, root)
    fields, inputs = _split_names(field) or None, [*files, *(plan or ())]
    written: Mapping[str, tuple[Path, int]]
    with timing(show_timing, scheduler), _reading("Decoding", files, prefix, sync) as reading:
        if scheduler is None:
            job = DecodeJob(loaded_plan, raw, fields, check, resolve(device or "cpu"))
            written = reading.write_tables(job, output, format, strict, inputs)
        else:
            OverwriteGuard(inputs).check(output / "report.csv")
            written = _decode_on_cluster(
                reading,
                loaded_plan,
                output=output,
                format=format,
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
    if earlier := other_tables(output, [path for path, _ in written.values()] + inputs):
        warnings.warn(
            f"{output} also holds tables that this run did not write: {', '.join(earlier)}",
            stacklevel=1,
        )
    _warn_of_findings(reading, f". All are in {output / 'report.csv'}")


@app.command(cls=WarnOfRepeats)
def split(
    files: FilesArgument,
    output: FolderOption,
    apid: Annotated[list[int] | None, typer.Option(help="Only this APID. Repeatable.")] = None,
    prefix: PrefixOption = 0,
    sync: SyncOption = None,
) -> None:
    """Write the packets of each APID to a file of its own."""
    with _reading("Splitting", files, prefix, sync) as reading:
        written = texels.telemetry.split_by_apid(reading.indexes(), output, apid or (), files)
    for path, count in written.items():
        print(f"{path}: {counted(count, 'packet')}")
    if not written:
        raise ValueError(f"there are no packets of APID {', '.join(map(str, apid or ()))}")
    _warn_of_findings(reading)


@app.command(cls=WarnOfRepeats)
def plot(
    files: FilesArgument,
    plan: Annotated[list[Path], PLAN],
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
    raw: RawOption = False,
    apid: PlanApidOption = None,
    root: RootOption = None,
    prefix: PrefixOption = 0,
    sync: SyncOption = None,
    check: CheckOption = None,
) -> None:
    """Draw fields against time."""
    from texels.telemetry import DecodeJob, TimeAxis, plot_fields

    check_outputs(None, output, *plan, *files)
    loaded_plan, fields = _load_plan(plan, apid, root), _split_names(field)
    code = time_code or ("seconds" if epoch else None)
    axis = TimeAxis(_split_names([time] if time else None), code, epoch, scale)
    job = DecodeJob(loaded_plan, raw, fields + axis.fields_needed(loaded_plan), check, "cpu")
    with _reading("Reading", files, prefix, sync) as reading:
        tables = (table for batch in reading.decoded(job) for table in batch.values())
        plot_fields(tables, fields, axis, output)
    print(output)
    _warn_of_findings(reading)
