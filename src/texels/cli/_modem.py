"""The `texels modem` commands."""

import math
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import texels
from texels.cli import _modem_receive
from texels.cli._common import (
    INTERRUPTED,
    DeviceOption,
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    progress,
    timing,
)
from texels.cli._repeats import WarnOfRepeats

app = typer.Typer(
    no_args_is_help=True,
    help="Receive a satellite's pass; map bytes to symbols and back; simulate error rates.",
)
app.command()(_modem_receive.receive)
app.command()(_modem_receive.profile)

ConstellationOption = Annotated[
    str,
    typer.Option(
        "--constellation",
        "-c",
        help="A standard one, as nr_16qam, wifi_64qam or dvbs2_16apsk_2_3; a Gray one, as qpsk, "
        "8psk, 4pam or 256qam; or a file of points: I and Q, a level, or magnitude and phase.",
    ),
]
BitOrderOption = Annotated[
    str, typer.Option(help="The end of each byte to start from: msb or lsb.")
]
PlotOption = Annotated[Path | None, typer.Option(help="Draw a picture in this file.")]
MAX_STEPS = 1000


def _warn_if_misnamed(output: Path | None, holds: str) -> None:
    suffix = output.suffix.lower() if output else ""
    misleading = ".csv", ".txt", ".parquet", ".nc", ".png", ".jpg", ".pdf", ".svg", ".wav"
    compressed = ".gz", ".bz2", ".zst"
    if suffix in misleading + compressed and not (holds == "CSV" and suffix in (".csv", ".txt")):
        warnings.warn(f"{output} will hold {holds}, whatever its suffix says", stacklevel=1)


def _constellation_file(name_or_path: str) -> Path | None:
    return Path(name_or_path) if Path(name_or_path).is_file() else None


@app.command("map", cls=WarnOfRepeats)
def map_file(
    source: Annotated[Path, typer.Argument(help="Any file of bytes.")],
    name_or_path: ConstellationOption,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="SigMF (.sigmf-meta), .npy, .cf64, or else raw cf32."),
    ],
    bit_order: BitOrderOption = "msb",
    pad: Annotated[bool, typer.Option("--pad", help="Fill the last symbol with zeros.")] = False,
    sample_rate: Annotated[float | None, typer.Option(help="Symbols a second, for SigMF.")] = None,
    plot: PlotOption = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Turn a file's bytes into symbols, one complex sample each."""
    check_outputs(output, plot, source, _constellation_file(name_or_path))
    _warn_if_misnamed(output, "raw cf32")
    constellation = texels.modem.load_constellation(name_or_path)
    with timing(show_timing):
        length = texels.modem.map_file(
            source, constellation, output, bit_order, pad, sample_rate, device
        )
    print(f"{length:,} symbols of {constellation.name} in {output}")
    if plot:
        texels.modem.plot_symbols(constellation, constellation.points[:0], constellation.name, plot)


@app.command(cls=WarnOfRepeats)
def demap(
    source: Annotated[Path, typer.Argument(help="SigMF, WAV, .npy, .npz or raw samples.")],
    name_or_path: ConstellationOption,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="For the bytes, or float32 LLRs: raw, or .npy."),
    ] = None,
    llr: Annotated[str | None, typer.Option(help="Write soft bits: exact or maxlog.")] = None,
    noise_variance: Annotated[
        float | None,
        typer.Option(help="For --llr: N0 = E|n|², after any --normalise. Else estimated."),
    ] = None,
    positive: Annotated[int, typer.Option(help="The bit that a positive LLR stands for.")] = 0,
    bit_order: BitOrderOption = "msb",
    pad: Annotated[bool, typer.Option("--pad", help="Keep a last byte that is not full.")] = False,
    normalise: Annotated[
        bool, typer.Option("--normalise", help="Scale the symbols to the table's mean energy.")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="Of raw samples: cf32, cf64, ci16, ci8, cu8, or real f32 or i16. Else by suffix, or cf32.",
        ),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(help="The array of a .npz file, or the recording of a SigMF archive."),
    ] = None,
    plot: PlotOption = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Turn synchronised symbols, one sample each, into bytes or soft bits, and report their EVM.

    It recovers no timing or carrier and does not equalise, so a raw capture must go through a
    receiver first, such as `texels modem receive`.
    """
    check_outputs(output, plot, source, _constellation_file(name_or_path))
    if (llr is None and noise_variance is not None) or (llr and not output):
        raise ValueError("soft bits need both --llr and --output")
    if positive and not llr:
        warnings.warn("--positive has no effect without --llr", stacklevel=1)
    if llr and bit_order != "msb":
        raise ValueError("--bit-order is for bytes; LLRs start from each label's highest bit")
    _warn_if_misnamed(output if llr else None, "raw float32")
    constellation = texels.modem.load_constellation(name_or_path)
    recording = texels.modem.Recording(source, format=format, key=key)
    with timing(show_timing):
        demapper = texels.modem.Demapper(recording, constellation, normalise, device)
        if output is None:
            demapper.measure()
        elif llr is not None:
            demapper.write_llrs(output, noise_variance, llr, positive)
        else:
            demapper.write_bytes(output, bit_order, pad)
    decibels = 20 * math.log10(demapper.evm) if demapper.evm else -math.inf
    evm = f"EVM {demapper.evm:.2%} ({decibels:.1f} dB)"
    print(f"{len(recording):,} symbols of {constellation.name}; {evm} from the nearest points")
    if demapper.esn0_db is not None:
        print(
            f"The soft bits are scaled by an estimated Es/N0, of {demapper.esn0_db:.1f} dB overall"
        )
    if plot:
        texels.modem.plot_symbols(
            constellation, demapper.plotted, f"{constellation.name}: {evm}", plot
        )


def _decibels(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        first, last, step = map(float, text.split(":"))
        steps = math.floor((last - first) / step + 1e-9)
        if 0 <= steps <= MAX_STEPS:
            return [round(first + k * step, 9) for k in range(steps + 1)]
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(
        f"--ebn0 is a list, as 0,3,6, or first:last:step with at most {MAX_STEPS} steps; "
        f"not {text!r}"
    )


def _code(rate_or_profile: str) -> Any:
    if re.fullmatch(r"\d/\d", rate_or_profile):
        return texels.coding.Convolutional(rate=rate_or_profile)
    if (link := texels.modem.profile(rate_or_profile).get("link")) is None:
        raise ValueError(f"{rate_or_profile} has no link")
    return link


@app.command(cls=WarnOfRepeats)
def ber(
    name_or_path: ConstellationOption,
    ebn0: Annotated[str, typer.Option(help="Eb/N0 in dB: 0,3,6 or first:last:step.")] = "0:10:2",
    channel: Annotated[str, typer.Option(help="awgn or rayleigh.")] = "awgn",
    errors: Annotated[int, typer.Option(help="Stop at this many wrong bits.")] = 200,
    max_bits: Annotated[float, typer.Option(help="Or at this many bits sent.")] = 1e9,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="Of the labels and the noise.")] = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file.")] = None,
    plot: PlotOption = None,
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
    code: Annotated[
        str | None,
        typer.Option(help="The convolutional code's rate, as 1/2; or a profile, for its link."),
    ] = None,
) -> None:
    """Simulate bit and symbol error rates, with confidence intervals, beside theory.

    Ctrl-C keeps the points that are done.
    """
    from texels.io import save_table

    check_outputs(output, plot, _constellation_file(name_or_path))
    _warn_if_misnamed(output, "CSV")
    constellation, decibels = texels.modem.load_constellation(name_or_path), _decibels(ebn0)
    if code is not None and scheduler is not None:
        raise ValueError("--code cannot go with --scheduler")
    run = (
        partial(texels.modem.simulate_ber, code=None if code is None else _code(code))
        if scheduler is None
        else partial(texels.cluster.simulate_ber, scheduler=scheduler)
    )
    stopped = False
    try:
        with timing(show_timing, scheduler), progress("Simulating", len(decibels)) as advance_to:
            rates = run(
                constellation,
                decibels,
                seed,
                channel=channel,
                errors=errors,
                max_bits=max_bits,
                confidence=confidence,
                progress=advance_to,
                device=device,
            )
    except texels.modem.SweepInterrupted as interruption:
        rates, stopped = interruption.rates, True
    print(rates)
    if output:
        columns = rates.columns()
        save_table(output, list(columns), list(columns.values()))
    if plot:
        rates.plot(plot)
    if stopped:
        raise typer.Exit(INTERRUPTED)
