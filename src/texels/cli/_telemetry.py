"""The `texels telemetry` commands."""

import math
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import texels
from texels.cli._common import (
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    counted,
    timing,
    use_system_allocator_for_arrow,
)
from texels.cli._telemetry_sources import SourceOptions, with_source_options

if TYPE_CHECKING:
    from texels.telemetry import FileReading, Frames, Plan

app = typer.Typer(no_args_is_help=True, help="Survey, decode, split and plot CCSDS space packets.")

LIVE_PART_SECONDS = 600

FolderOption = Annotated[Path, typer.Option("--output", "-o", help="Folder for the results.")]
PLAN = typer.Option("--plan", help="XTCE, a ccsdspy CSV file, or a folder of either. Repeatable.")
PlanApidOption = Annotated[
    list[int] | None,
    typer.Option("--plan-apid", help="The APID that a CSV file defines. Repeatable."),
]
RootOption = Annotated[str | None, typer.Option(help="XTCE's root container, if that is in doubt.")]
RawOption = Annotated[bool, typer.Option("--raw", help="Give raw values, not engineering values.")]
CheckOption = Annotated[
    list[str] | None,
    typer.Option(
        help="Drop packets that fail crc16 or sum16. For one APID: 81=crc16 or 81=none. Repeatable."
    ),
]
StrictOption = Annotated[
    bool, typer.Option("--strict", help="Stop at any finding, and write no file.")
]


def _checks(options: list[str] | None) -> dict[int | str, str | None]:
    checks: dict[int | str, str | None] = {}
    for option in _split_names(options):
        apid, _, kind = option.lower().rpartition("=")
        try:
            key = int(apid, 16 if "x" in apid else 10) if apid else "default"
        except ValueError:
            raise ValueError(
                f"--check takes a checksum, or APID=CHECKSUM, not {option!r}"
            ) from None
        if key in checks:
            warnings.warn(
                f"--check is given twice for {apid or 'all APIDs'}, and only the last is used",
                stacklevel=1,
            )
        checks[key] = None if kind == "none" else kind
    return checks


def _print_table(rows: list[tuple[object, ...]]) -> None:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(*map(str.rjust, row, widths), sep="  ")


def _print_alarms(alarms: Mapping[tuple[str, str, str], int]) -> None:
    if alarms:
        print("Out of limits:")
        _print_table(
            [("table", "field", "level", "values"), *((*key, n) for key, n in alarms.items())]
        )


def _warn_of_findings(reading: "FileReading", details: str = "") -> None:
    if reading.counts:
        first = reading.first_findings[0]
        warnings.warn(f"{reading.summary()}. The first: {first}{details}", stacklevel=1)


def _decode_on_cluster(
    reading: "FileReading", plan: "Plan | None", **options: Any
) -> list[tuple[Path, int]]:
    """Decode on a cluster, and return each table's folder and number of rows."""
    framing = reading.framing
    if reading.is_live or framing.merge:
        raise ValueError(
            "--scheduler shares out whole files, so it cannot merge them or take a live source"
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", texels.telemetry.TelemetryWarning)
        dataset = texels.cluster.decode(
            reading.files,
            plan,
            prefix=framing.prefix,
            sync=framing.sync,
            frames=cast("Frames | None", framing.frames),
            segments=framing.segments,
            progress=reading.progress,
            **options,
        )
    reading.add_findings(dataset.report)
    reading.alarms.update(dataset.alarms)
    reading.require_packets(dataset.packets)
    return [(folder, dataset.rows[name]) for name, folder in dataset.folders.items()]


def _split_names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]


def _load_plan(paths: list[Path], apids: list[int] | None, root: str | None) -> "Plan":
    return texels.telemetry.Plan.load(paths, apid=apids or None, root=root)


@app.command()
@with_source_options
def info(source: SourceOptions) -> None:
    """Count the packets and the gaps of each APID and the frames of each channel, and list damage."""
    with source.reading("Reading") as reading:
        summaries = texels.telemetry.summarise_apids(reading.indexes())
    rows: list[tuple[object, ...]]
    if reading.channels:
        rows = [
            (
                "frames",
                "spacecraft",
                "virtual channel",
                "received",
                "idle",
                "lost",
                "corrected symbols",
            )
        ]
        for (version, spacecraft, number), c in sorted(reading.channels.items()):
            kind = "AOS" if version else "TM"
            rows.append((kind, str(spacecraft), number, c.frames, c.idle, c.lost, c.corrected))
        _print_table(rows)
        print()
    rows = [("APID", "packets", "bytes", "length", "gaps", "missing", "repeats", "out of order")]
    for apid, total in summaries.items():
        length = "-".join(map(str, sorted({total.min_length, total.max_length})))
        counts = total.gaps, total.missing, total.repeats, total.late
        rows.append((str(apid), total.packets, total.size, length, *counts))
    _print_table(rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows])
    packets = sum(summary.packets for summary in summaries.values())
    print(
        f"{counted(packets, 'packet')} in {reading.size:,} bytes; {reading.summary() or 'no findings'}"
    )
    for finding in reading.first_findings:
        print(f"  {finding}")
    if (more := reading.counts.total() - len(reading.first_findings)) > 0:
        print(f"  and {more:,} more; `texels telemetry decode` writes them all to report.csv")


@app.command()
@with_source_options
def decode(
    source: SourceOptions,
    output: FolderOption,
    plan: Annotated[list[Path] | None, PLAN] = None,
    format: Annotated[str, typer.Option("--format", help="parquet, csv or netcdf.")] = "parquet",
    field: Annotated[list[str] | None, typer.Option(help="Only these fields. Repeatable.")] = None,
    raw: RawOption = False,
    apid: PlanApidOption = None,
    root: RootOption = None,
    check: CheckOption = None,
    strict: StrictOption = False,
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
    alarms: Annotated[
        bool, typer.Option("--alarms", help="Add NAME_alarm after each field that has limits.")
    ] = False,
    rotate: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Finish the files this often, and go on in numbered ones. For a live source, 600.",
        ),
    ] = None,
) -> None:
    """Write a file for each packet type, and report.csv. With no plan: headers and payloads.

    With --scheduler, each packet type is a folder, with a part for each input file.
    """
    use_system_allocator_for_arrow()
    from texels.runtime import resolve
    from texels.telemetry import DecodeJob, OverwriteGuard, other_tables

    if plan is None and (apid or root):
        raise ValueError("--plan-apid and --root say how to read a plan: give --plan too")
    loaded_plan = None if plan is None else _load_plan(plan, apid, root)
    if rotate is not None and (scheduler is not None or not rotate > 0):
        raise ValueError(
            "--rotate takes a positive number of seconds, and cannot go with --scheduler"
        )
    fields, inputs, checks = (
        _split_names(field) or None,
        [*source.paths, *(plan or ())],
        _checks(check),
    )
    written: list[Path] = []
    tables: Iterable[tuple[Path, int]]
    with timing(show_timing, scheduler), source.reading("Decoding") as reading:
        if scheduler is None:
            job = DecodeJob(loaded_plan, raw, fields, checks, resolve(device or "cpu"))
            seconds = rotate or (LIVE_PART_SECONDS if reading.is_live else math.inf)
            tables = reading.write_tables(job, output, format, strict, inputs, alarms, seconds)
        else:
            OverwriteGuard(inputs).check(output / "report.csv")
            tables = _decode_on_cluster(
                reading,
                loaded_plan,
                output=output,
                format=format,
                raw=raw,
                fields=fields,
                check=checks,
                strict=strict,
                device=device,
                scheduler=scheduler,
                alarms=alarms,
            )
        for path, rows in tables:
            print(f"{path}: {counted(rows, 'packet')}", flush=True)
            written.append(path)
    _print_alarms(reading.alarms)
    if not written:
        raise ValueError(f"no packet was decoded: {reading.summary()}. See {output / 'report.csv'}")
    if not reading.is_live and (earlier := other_tables(output, written + inputs)):
        warnings.warn(
            f"{output} also holds tables that this run did not write: {', '.join(earlier)}",
            stacklevel=1,
        )
    report = output / ("report*.csv" if reading.is_live else "report.csv")
    _warn_of_findings(reading, f". All are in {report}")


@app.command()
@with_source_options
def split(
    source: SourceOptions,
    output: FolderOption,
    apid: Annotated[list[int] | None, typer.Option(help="Only this APID. Repeatable.")] = None,
) -> None:
    """Write the packets of each APID to a file of its own."""
    with source.reading("Splitting") as reading:
        written = texels.telemetry.split_by_apid(
            reading.indexes(), output, apid or (), source.paths
        )
    for path, count in written.items():
        print(f"{path}: {counted(count, 'packet')}")
    if not written:
        raise ValueError(f"there are no packets of APID {', '.join(map(str, apid or ()))}")
    _warn_of_findings(reading)


@app.command()
@with_source_options
def plot(
    source: SourceOptions,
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
    check: CheckOption = None,
) -> None:
    """Draw fields against time, with their limits."""
    from texels.telemetry import DecodeJob, TimeAxis, plot_fields

    check_outputs(None, output, *plan, *source.paths)
    loaded_plan, fields = _load_plan(plan, apid, root), _split_names(field)
    code = time_code or ("seconds" if epoch else None)
    axis = TimeAxis(_split_names([time] if time else None), code, epoch, scale)
    job = DecodeJob(
        loaded_plan, raw, fields + axis.fields_needed(loaded_plan), _checks(check), "cpu"
    )
    with source.reading("Reading") as reading:
        tables = (table for batch in reading.decoded(job) for table in batch.values())
        plot_fields(tables, fields, axis, output)
    print(output)
    _warn_of_findings(reading)
