"""`texels modem`."""

import math
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import texels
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

app = typer.Typer(no_args_is_help=True, help="Map bytes to symbols and back; simulate error rates.")

Table = Annotated[
    str,
    typer.Option(
        "--constellation",
        "-c",
        help="A standard one, as nr_16qam, wifi_64qam or dvbs2_16apsk_2_3; a Gray one, as qpsk, "
        "8psk, 4pam or 256qam; or a file with a row of I and Q for each label.",
    ),
]
BitOrder = Annotated[str, typer.Option(help="The end of each byte to start from: msb or lsb.")]
Plot = Annotated[Path | None, typer.Option(help="Draw a picture in this file.")]
MOST_STEPS = 1000


def _warn_if_misnamed(output: Path | None, holds: str) -> None:
    suffix = output.suffix.lower() if output else ""
    misleading = ".csv", ".txt", ".parquet", ".nc", ".png", ".jpg", ".pdf", ".svg"
    if suffix in misleading and not (holds == "CSV" and suffix in (".csv", ".txt")):
        warnings.warn(f"{output} will hold {holds}, whatever its suffix says", stacklevel=1)


def _table_file(constellation: str) -> Path | None:
    return Path(constellation) if Path(constellation).is_file() else None


@app.command("map")
def map_file(
    source: Annotated[Path, typer.Argument(help="Any file of bytes.")],
    constellation: Table,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="SigMF (.sigmf-meta), .npy, .cf64, or else raw cf32."),
    ],
    bit_order: BitOrder = "msb",
    pad: Annotated[bool, typer.Option("--pad", help="Fill the last symbol with zeros.")] = False,
    sample_rate: Annotated[float | None, typer.Option(help="Symbols a second, for SigMF.")] = None,
    plot: Plot = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Turn a file's bytes into symbols, one complex sample each."""
    from texels.modem import _plots
    from texels.modem.recordings import _recording as _recordings
    from texels.modem.recordings import _streams

    check_outputs(output, plot, source, _table_file(constellation))
    _warn_if_misnamed(output, "raw cf32")
    table = _recordings.load_constellation(constellation)
    size, bits = source.stat().st_size, table.bits_per_symbol
    if not size or not source.is_file():
        raise ValueError(f"{source} is empty, or not an ordinary file")
    if 8 * size % bits and not pad:
        raise ValueError(
            f"{source}: {size:,} bytes do not fill symbols of {bits} bits; "
            "pass --pad to fill the last with zeros"
        )
    length, dtype = -(-8 * size // bits), "c16" if output.suffix.lower() == ".cf64" else "c8"
    description = f"{size} bytes as {table.name} symbols, {bit_order} first"
    with timing(show_timing):
        pieces = _streams.modulated(source, table, bit_order, dtype, device)
        _recordings.write_recording(output, pieces, length, description, sample_rate)
    print(f"{length:,} symbols of {table.name} in {output}")
    if plot:
        _plots.plot_symbols(table, table.points[:0], table.name, plot)


@app.command()
def demap(
    source: Annotated[Path, typer.Argument(help="SigMF, .npy, .npz or raw complex samples.")],
    constellation: Table,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="For the bytes, or float32 LLRs: raw, or .npy."),
    ] = None,
    llr: Annotated[str | None, typer.Option(help="Write soft bits: exact or maxlog.")] = None,
    noise_variance: Annotated[
        float | None, typer.Option(help="For --llr: N0 = E|n|², after any --normalise.")
    ] = None,
    positive: Annotated[int, typer.Option(help="The bit that a positive LLR stands for.")] = 0,
    bit_order: BitOrder = "msb",
    pad: Annotated[bool, typer.Option("--pad", help="Keep a last byte that is not full.")] = False,
    normalise: Annotated[
        bool, typer.Option("--normalise", help="Scale the symbols to the table's mean energy.")
    ] = False,
    raw: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="Of raw samples: cf32, cf64, ci16, ci8 or cu8. Else by suffix, or cf32.",
        ),
    ] = None,
    key: Annotated[str | None, typer.Option(help="The array to read from a .npz file.")] = None,
    plot: Plot = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Turn synchronised symbols, one sample each, into bytes or soft bits, and report their EVM.

    It recovers no timing or carrier and does not equalise, so a raw capture, such as an OFDM
    recording, must go through a receiver first.
    """
    from texels.modem import _plots
    from texels.modem.recordings import _recording as _recordings
    from texels.modem.recordings import _streams

    check_outputs(output, plot, source, _table_file(constellation))
    if (llr is None) != (noise_variance is None) or (llr and not output):
        raise ValueError("soft bits need all of --llr, --noise-variance and --output")
    if llr and bit_order != "msb":
        raise ValueError("--bit-order is for bytes; LLRs start from each label's highest bit")
    _warn_if_misnamed(output if llr else None, "raw float32")
    table = _recordings.load_constellation(constellation)
    recording = _recordings.open_recording(source, raw, key)
    receiver, bits = _streams.Receiver(recording, table, device), table.bits_per_symbol
    with timing(show_timing):
        symbols = receiver.symbols(receiver.normalising_gain() if normalise else 1)
        if output and llr:
            soft = (
                table.llr(piece, noise_variance, llr, positive=positive, device=device)
                for piece in symbols
            )
            _recordings.write_array(output, soft, "<f4", (recording.length, bits))
        elif output:
            size, spare = divmod(recording.length * bits, 8)
            hard = (table.demodulate(p, bit_order, trim=not pad, device=device) for p in symbols)
            _recordings.write_array(output, hard, "|u1", (size + bool(spare and pad),))
            if spare and not pad:
                warnings.warn(
                    f"{spare} bits do not fill a last byte; --pad keeps them", stacklevel=1
                )
        else:
            for _ in symbols:
                pass
    decibels = 20 * math.log10(receiver.evm) if receiver.evm else -math.inf
    evm = f"EVM {receiver.evm:.2%} ({decibels:.1f} dB)"
    print(f"{recording.length:,} symbols of {table.name}; {evm} from the nearest points")
    if plot:
        _plots.plot_symbols(table, receiver.shown, f"{table.name}: {evm}", plot)


def _decibels(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        first, last, step = map(float, text.split(":"))
        steps = math.floor((last - first) / step + 1e-9)
        if 0 <= steps <= MOST_STEPS:
            return [round(first + k * step, 9) for k in range(steps + 1)]
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(
        f"--ebn0 is a list, as 0,3,6, or first:last:step with at most {MOST_STEPS} steps; "
        f"not {text!r}"
    )


@app.command()
def ber(
    constellation: Table,
    ebn0: Annotated[str, typer.Option(help="Eb/N0 in dB: 0,3,6 or first:last:step.")] = "0:10:2",
    channel: Annotated[str, typer.Option(help="awgn or rayleigh.")] = "awgn",
    errors: Annotated[int, typer.Option(help="Stop at this many wrong bits.")] = 200,
    max_bits: Annotated[float, typer.Option(help="Or at this many bits sent.")] = 1e9,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="Of the labels and the noise.")] = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file.")] = None,
    plot: Plot = None,
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
) -> None:
    """Simulate bit and symbol error rates, with confidence intervals, beside theory.

    Ctrl-C keeps the points that are done.
    """
    from texels.io import save_table
    from texels.modem import simulate_ber
    from texels.modem.recordings import _recording as _recordings
    from texels.modem.simulation._simulate import Interrupted

    check_outputs(output, plot, _table_file(constellation))
    _warn_if_misnamed(output, "CSV")
    table, decibels = _recordings.load_constellation(constellation), _decibels(ebn0)
    run = (
        simulate_ber
        if scheduler is None
        else partial(texels.cluster.simulate_ber, scheduler=scheduler)
    )
    stopped = False
    try:
        with timing(show_timing, scheduler), progress("Simulating", len(decibels)) as advance_to:
            rates = run(
                table,
                decibels,
                seed,
                channel=channel,
                errors=errors,
                max_bits=max_bits,
                confidence=confidence,
                progress=advance_to,
                device=device,
            )
    except Interrupted as early:
        rates, stopped = early.rates, True
    print(rates)
    if output:
        columns = rates.columns()
        save_table(output, list(columns), list(columns.values()))
    if plot:
        rates.plot(plot)
    if stopped:
        raise typer.Exit(INTERRUPTED)
