"""The commands of `texels orbits`."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import texels
from texels.cli._common import (
    INTERRUPTED,
    DeviceOption,
    PrecisionOption,
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    progress,
    timing,
)

if TYPE_CHECKING:
    from texels.orbits import Equilibrium, Result

app = typer.Typer(no_args_is_help=True, help="Trace particles in a tokamak, without collisions.")

FileArgument = Annotated[
    Path, Argument(help="A G-EQDSK file, a table of R Z Br Bz Bt psi, or 'solovev'.")
]
CocosOption = Annotated[
    int | None, Option(help="The file's convention; by default it is inferred.")
]
OutputOption = Annotated[Path | None, Option("--output", "-o", help="Save the result as netCDF.")]
PlotOption = Annotated[Path | None, Option(help="Draw orbits and losses in this picture.")]


def _equilibrium(file: Path, cocos: int | None, **sampling: Any) -> "Equilibrium":
    from texels.orbits import Equilibrium

    if str(file) == "solovev" and not file.exists():
        if cocos is not None:
            warnings.warn("--cocos is not used, since solovev is not a file", stacklevel=1)
        return Equilibrium.solovev(**sampling)
    return Equilibrium.load(file, cocos=cocos, **sampling)


def _check_targets(output: Path | None, plot: Path | None, *inputs: Path | None) -> None:
    from texels.runtime import one_of

    check_outputs(output, plot, *inputs)
    if output:
        one_of("the result's suffix", output.suffix.lower(), (".nc", ".nc4", ".cdf", ".h5"))


def _run_and_report(
    run: Callable[..., "Result"],
    output: Path | None,
    plot: Path | None,
    show_timing: bool,
    scheduler: str | None = None,
) -> None:
    """Call `run(progress=...)`, and write and print its result.

    Ctrl-C stops the tracing. From the end of that until the files are whole, it is held back.
    """
    from texels.io import outputs_together
    from texels.runtime import uninterrupted

    with ExitStack() as finishing:
        with timing(show_timing, scheduler), progress("Tracing", 1.0) as advance_to:

            def on_progress(fraction: float) -> None:
                advance_to(fraction)
                if fraction == 1:
                    finishing.enter_context(uninterrupted())

            result = run(progress=on_progress)
            finishing.enter_context(uninterrupted())
        summary = str(result)
        try:
            with outputs_together():
                if output:
                    result.save(output)
                if plot:
                    result.plot(plot)
        finally:
            print(summary)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)


@app.command()
def info(file: FileArgument, cocos: CocosOption = None) -> None:
    """Describe an equilibrium, and say what was inferred about its conventions."""
    print(_equilibrium(file, cocos))


@app.command()
def trace(
    file: FileArgument,
    time: Annotated[
        str, Option(help="How long, such as 1ms; for field lines how far, such as 500m.")
    ],
    species: Annotated[str | None, Option(help="Such as alpha, deuteron or electron.")] = None,
    energy: Annotated[str | None, Option(help="Such as 3.5MeV.")] = None,
    number: Annotated[
        int | None, Option("--number", "-n", min=1, help="Particles; 1000 by default.")
    ] = None,
    rho: Annotated[float | None, Option(help="Start on this surface, not as (1 - rho²)².")] = None,
    pitch: Annotated[float | None, Option(help="One v∥/v for all; by default isotropic.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the random ensemble.")] = 0,
    particles: Annotated[
        Path | None, Option(help="A CSV or Parquet table, for no ensemble.")
    ] = None,
    method: Annotated[str, Option(help="full, guiding-centre or field-line.")] = "full",
    dt: Annotated[str | None, Option(help="The step, such as 1ns; by default a safe one.")] = None,
    tolerance: Annotated[float | None, Option(help="Of a guiding centre's step.")] = None,
    relativistic: Annotated[
        bool, Option("--relativistic", help="Use relativistic mechanics.")
    ] = False,
    dtype: Annotated[str, Option(help="float64 or float32.")] = "float64",
    wall: Annotated[
        Path | None, Option(help="A table of R and Z, in place of the limiter.")
    ] = None,
    interval: Annotated[str | None, Option(help="Save trajectories this often.")] = None,
    poincare: Annotated[int, Option(help="Keep this many passes through phi = 0.")] = 0,
    interpolation: Annotated[str, Option(help="cubic or linear.")] = "cubic",
    precision: PrecisionOption = "exact",
    cocos: CocosOption = None,
    output: OutputOption = None,
    plot: PlotOption = None,
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
) -> None:
    """Follow an ensemble or a table of particles, and report losses. Ctrl-C keeps what is done."""
    from texels import orbits
    from texels.io import ENERGY, parse_quantity

    pusher = orbits.find_pusher(method)
    duration = parse_quantity("--time", time, pusher.clock.units)
    step = None if dt is None else parse_quantity("--dt", dt, pusher.clock.units)
    every = None if interval is None else parse_quantity("--interval", interval, pusher.clock.units)
    _check_targets(output, plot, file, particles, wall)
    eq = _equilibrium(file, cocos, interpolation=interpolation, precision=precision)
    if particles is not None:
        if any(option is not None for option in (energy, number, rho, pitch)):
            raise ValueError(
                "--energy, -n, --rho and --pitch make an ensemble: omit them with --particles"
            )
        if seed:
            warnings.warn("--seed is not used, since --particles makes no ensemble", stacklevel=1)
        start = orbits.Particles.load(particles, eq, species=species, relativistic=relativistic)
    elif (species and energy) or not pusher.has_inertia:
        start = orbits.Particles.ensemble(
            eq,
            number or 1000,
            species=species or "proton",
            energy=parse_quantity("--energy", energy or "1", ENERGY),
            rho=rho,
            pitch=1.0 if pitch is None and not pusher.has_inertia else pitch,
            seed=seed,
            relativistic=relativistic,
        )
    else:
        raise ValueError("give --species and --energy, or a table with --particles")
    run = partial(
        orbits.trace if scheduler is None else partial(texels.cluster.trace, scheduler=scheduler),
        eq,
        start,
        duration,
        method,
        step,
        device,
        wall=wall or True,
        dtype=dtype,
        tolerance=tolerance,
        interval=every,
        poincare=poincare,
    )
    _run_and_report(run, output, plot, show_timing, scheduler)


@app.command()
def resume(
    file: Annotated[Path, Argument(help="A result that trace saved.")],
    time: Annotated[
        str, Option(help="How much longer, beyond finishing an interrupted run.")
    ] = "0",
    output: OutputOption = None,
    plot: PlotOption = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Go on from a saved result, in this process."""
    from texels import orbits
    from texels.io import parse_quantity

    _check_targets(output, plot)
    saved = orbits.Result.load(file)
    duration = parse_quantity("--time", time, orbits.pusher_of(saved).clock.units)
    _run_and_report(partial(saved.resume, duration, device=device), output, plot, show_timing)
