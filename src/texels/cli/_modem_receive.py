"""The `texels modem receive` and `texels modem profile` commands."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import texels
from texels.cli._common import (
    DeviceOption,
    TimingOption,
    check_outputs,
    counted,
    progress,
    timing,
    use_system_allocator_for_arrow,
)

if TYPE_CHECKING:
    from texels.telemetry import Frames, Plan

FRAMES_FILE = "frames.bin"


def _for_signal(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="The signal, in place of the profile's")


def _for_tables(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Tables")


def receive(
    source: Annotated[
        Path, typer.Argument(help="WAV, Ogg, SigMF, .npy, raw samples or soft symbols.")
    ],
    profile: Annotated[
        str | None, typer.Option(help="meteor-lrpt, by701, trisat, ccsds, or a TOML file.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A file for the frames, or for float32 LLRs if there is no link. With --plan, a folder.",
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the pass in this file.")] = None,
    modulation: Annotated[str | None, _for_signal("bpsk, qpsk, oqpsk or fsk.")] = None,
    symbol_rate: Annotated[float | None, _for_signal("In baud.")] = None,
    sample_rate: Annotated[float | None, _for_signal("In Hz. By default, the file's own.")] = None,
    rolloff: Annotated[float | None, _for_signal("Of the root raised cosine pulse.")] = None,
    carrier: Annotated[
        float | None, _for_signal("Where to expect it in the recording, in Hz.")
    ] = None,
    deviation: Annotated[float | None, _for_signal("Of FSK, in Hz.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="cf32, cf64, ci16, ci8, cu8, f32, i16, soft-i8, soft-u8 or soft-f32. Else by suffix.",
        ),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(help="The array of a .npz file, or the recording of a SigMF archive."),
    ] = None,
    plan: Annotated[
        list[Path] | None,
        _for_tables("--plan", help="Decode the packets by XTCE or a ccsdspy CSV file. Repeatable."),
    ] = None,
    apid: Annotated[
        list[int] | None, _for_tables("--plan-apid", help="The APID that a CSV file defines.")
    ] = None,
    root: Annotated[str | None, _for_tables(help="XTCE's root container, if in doubt.")] = None,
    table_format: Annotated[
        str | None, _for_tables(help="parquet (default), csv or netcdf.")
    ] = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Turn a recording of a satellite's pass into frames, or with --plan into tables."""
    from texels.runtime import one_of

    settings, frame_options = texels.modem.read_profile(profile) if profile else ({}, {})
    given = {"modulation": modulation, "symbol_rate": symbol_rate, "sample_rate": sample_rate}
    given |= {"rolloff": rolloff, "carrier": carrier, "deviation": deviation}
    settings |= {name: value for name, value in given.items() if value is not None}
    for name in "modulation", "symbol_rate":
        if name not in settings:
            raise ValueError(f"give --{name.replace('_', '-')}, or a --profile that has it")
    inputs = [
        source,
        *(plan or ()),
        *([Path(profile)] if profile and Path(profile).is_file() else ()),
    ]
    if not plan and (apid or root or table_format):
        raise ValueError("--plan-apid, --root and --table-format are for tables: give --plan too")
    if plan and (output is None or "link" not in settings):
        raise ValueError("--plan needs --output, and a --profile that has a link")
    if texels.modem.soft_format(source, format) and (rolloff, carrier, deviation) != (
        None,
        None,
        None,
    ):
        raise ValueError("--rolloff, --carrier and --deviation do not apply to soft symbols")
    if settings["modulation"] == "fsk" and rolloff is not None:
        warnings.warn("--rolloff is not used, since FSK's filters suit any pulse", stacklevel=1)
    if frame_options.get("crc") and not plan:
        warnings.warn("the frames' CRC is checked only with --plan", stacklevel=1)
    with ExitStack() as stack:
        stack.enter_context(timing(show_timing))
        if plan and output:
            one_of("--table-format", table_format or "parquet", ("parquet", "csv", "netcdf"))
            frames = texels.telemetry.Frames(settings["link"].frame_length, **frame_options)
            loaded = texels.telemetry.Plan.load(plan, apid=apid or None, root=root)
            stack.enter_context(texels.telemetry.new_folder(output))
        target = output / FRAMES_FILE if plan and output else output
        check_outputs(target, plot, *inputs)
        with progress("Receiving", 1) as advance_to:
            reception = texels.modem.receive(
                source,
                **settings,
                format=format,
                key=key,
                output=target,
                keep_symbols=False,
                progress=advance_to,
                device=device,
            )
        if plot:
            reception.plot(plot)
        if reception.problem:
            raise ValueError(str(reception))
        print(reception, flush=True)
        if plan and target:
            _write_tables(target, frames, loaded, table_format or "parquet", inputs)


def _write_tables(
    path: Path, frames: "Frames", plan: "Plan", format: str, inputs: list[Path]
) -> None:
    """Decode a file of frames into tables in its own folder."""
    use_system_allocator_for_arrow()
    from texels.telemetry import DecodeJob, FileReading, Framing

    job, report = DecodeJob(plan, False, None, {}, "cpu"), path.parent / "report.csv"
    with progress("Decoding", path.stat().st_size) as advance_to:
        reading = FileReading([path], Framing(frames=frames), lambda size, _: advance_to(size))
        tables = list(reading.write_tables(job, path.parent, format, False, [*inputs, path]))
    for table, rows in tables:
        print(f"{table}: {counted(rows, 'packet')}")
    if not tables:
        raise ValueError(f"no packet was decoded: {reading.summary()}. See {report}")
    if reading.counts:
        warnings.warn(f"{reading.summary()}. All are in {report}", stacklevel=1)


def profile(
    name: Annotated[str, typer.Argument(help="meteor-lrpt, by701, trisat or ccsds.")],
) -> None:
    """Print a built-in profile, as a start for one of your own."""
    print(texels.modem.profile_text(name), end="")
