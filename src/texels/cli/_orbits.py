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
    PrecisionOption,
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    progress,
    timing,
)

if TYPE_CHECKING:
    from texels.orbits import Equilibrium, Field3D, Plasma, Result

app = typer.Typer(no_args_is_help=True, help="Trace particles in a tokamak or a stellarator.")

FileArgument = Annotated[
    Path,
    Argument(
        help="G-EQDSK, OMAS JSON, a table of R Z Br Bz Bt psi, VMEC, coils, mgrid, or 'solovev'."
    ),
]
CocosOption = Annotated[
    int | None, Option(help="The file's convention; by default it is inferred.")
]
OutputOption = Annotated[Path | None, Option("--output", "-o", help="Save the result as netCDF.")]
PlotOption = Annotated[Path | None, Option(help="Draw orbits and losses in this picture.")]
CurrentsOption = Annotated[
    str | None, Option(help="Of each coil group in a coils or mgrid file, such as 1e5,-2e4.")
]
GridOption = Annotated[
    str | None, Option(help="For coils or VMEC, the nodes along R, phi and Z, such as 96,60,96.")
]
BoxOption = Annotated[
    str | None, Option(help="For coils, the grid's ends along R and Z, such as 1,1.9,-0.7,0.7.")
]
SliceOption = Annotated[
    str | None, Option("--slice", help="The time of the slice of an OMAS file, such as 2.1s.")
]


def _numbers(flag: str, text: str | None, kind: type = float) -> Any:
    try:
        return None if text is None else tuple(map(kind, text.split(",")))
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"{flag} must be {what} with commas between, not {text!r}") from None


def _grid_options(currents: str | None, grid: str | None, box: str | None) -> dict[str, Any]:
    """Give the arguments of `Field3D.load`."""
    ends = _numbers("--box", box)
    if ends is not None and len(ends) != 4:
        raise ValueError(f"--box takes the least and the greatest R, and then Z; not {box!r}")
    options = {"currents": _numbers("--currents", currents), "shape": _numbers("--grid", grid, int)}
    return options | {"R": ends and ends[:2], "Z": ends and ends[2:]}


def _slice_time(text: str | None) -> float | None:
    from texels.io import TIME, parse_quantity

    return None if text is None else parse_quantity("--slice", text, TIME)


def _field(
    file: Path, cocos: int | None, time: float | None, grid: dict[str, Any], **sampling: Any
) -> "Equilibrium | Field3D":
    """Load either kind of field. `grid` has the options that only a 3D one takes."""
    from texels import orbits

    is_3d, is_built_in = orbits.holds_3d_field(file), str(file) == "solovev" and not file.exists()
    if time is not None and (is_3d or is_built_in):
        raise ValueError(f"--slice is for OMAS files, which {file} is not")
    if is_3d:
        if cocos is not None or set(sampling.values()) - {"cubic", "exact"}:
            raise ValueError("--cocos, --interpolation and --precision are not for a 3D field")
        return orbits.Field3D.load(file, **grid)
    if any(value is not None for value in grid.values()):
        raise ValueError("--currents, --grid and --box are for a coils, mgrid or VMEC file")
    if is_built_in:
        if cocos is not None:
            warnings.warn("--cocos is not used, since solovev is not a file", stacklevel=1)
        return orbits.Equilibrium.solovev(**sampling)
    return orbits.Equilibrium.load(file, cocos=cocos, time=time, **sampling)


def _shares(text: str | None) -> dict[Any, float] | None:
    """Read --ions, in which an ion is a name, or its mass and its charge with a colon between."""
    if text is None:
        return None
    try:
        pairs = [pair.split("=") for pair in text.split(",")]
        shares = {
            tuple(map(float, ion.split(":"))) if ":" in ion else ion.strip(): float(share)
            for ion, share in pairs
        }
    except ValueError:
        raise ValueError(f"--ions must be like D=0.88,C=0.02,184:40=1e-5; not {text!r}") from None
    if len(shares) < len(pairs):
        raise ValueError(f"--ions names an ion twice: {text}")
    return shares


def _rotation(text: str | None, plasma: "Plasma | None", load: Callable[..., "Plasma"]) -> Any:
    """Read --rotation, which is a number, the word "plasma", or a file of profiles."""
    from texels.io import parse_quantity

    if text is None:
        return None
    if text != "plasma" and not Path(text).exists():
        return parse_quantity("--rotation", text, {"rad/s": 1, "krad/s": 1e3})
    source = plasma if text == "plasma" else load(Path(text))
    if source is None or source.rotation is None:
        raise ValueError(f"--rotation {text} needs a file of profiles that has a rotation")
    return source.rotation


def _ripple(text: str, equilibrium: Any) -> "Field3D":
    from texels.orbits import Field3D

    coils, *sizes = _numbers("--ripple", text)
    if len(sizes) not in (1, 2) or not coils.is_integer():
        raise ValueError(f"--ripple must be like 18,0.003 or 18,0.003,2.42; not {text!r}")
    return Field3D.ripple(equilibrium, int(coils), *sizes)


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
def info(
    file: FileArgument,
    cocos: CocosOption = None,
    currents: CurrentsOption = None,
    grid: GridOption = None,
    time_slice: SliceOption = None,
    box: BoxOption = None,
) -> None:
    """Describe an equilibrium or a 3D field, and say what was inferred about it."""
    print(_field(file, cocos, _slice_time(time_slice), _grid_options(currents, grid, box)))


@app.command()
def trace(
    file: FileArgument,
    time: Annotated[
        str, Option(help="How long, such as 1ms or -5us; for field lines how far, such as 500m.")
    ],
    species: Annotated[str | None, Option(help="Such as alpha, deuteron or electron.")] = None,
    energy: Annotated[str | None, Option(help="Such as 3.5MeV.")] = None,
    number: Annotated[
        int | None,
        Option("--number", "-n", min=1, help="Particles; by default 1000, or 20 with --start."),
    ] = None,
    rho: Annotated[float | None, Option(help="Start on this surface, not as (1 - rho²)².")] = None,
    pitch: Annotated[float | None, Option(help="One v∥/v for all; by default isotropic.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the random ensemble and the collisions.")] = 0,
    particles: Annotated[
        Path | None, Option(help="A CSV or Parquet table, for no ensemble.")
    ] = None,
    method: Annotated[str, Option(help="full, guiding-centre, hybrid or field-line.")] = "full",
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
    plasma: Annotated[
        Path | None, Option(help="Collide with these profiles: GACODE, OMAS JSON or a table.")
    ] = None,
    ions: Annotated[
        str | None,
        Option(help="The ions' shares of the density, such as D=0.88,C=0.02,184:40=1e-5."),
    ] = None,
    fusion: Annotated[
        bool, Option("--fusion", help="Draw D-T alphas from --plasma, so that loads are in watts.")
    ] = False,
    stop_energy: Annotated[
        str | None, Option(help="End below this, such as 100keV; by default when thermal.")
    ] = None,
    acceleration: Annotated[float, Option(help="Multiplies the collision rate and the clock.")] = 1,
    bins: Annotated[
        str | None, Option(help="In rho, energy and pitch; 50,50,20 by default.")
    ] = None,
    rotation: Annotated[
        str | None, Option(help="dΦ/dpsi: rad/s, a file of profiles, or 'plasma' for that one's.")
    ] = None,
    perturbation: Annotated[
        Path | None, Option(help="A coils or mgrid file, whose field is added.")
    ] = None,
    ripple: Annotated[
        str | None, Option(help="Coils, amplitude and perhaps its radius, such as 18,0.003,2.42.")
    ] = None,
    currents: CurrentsOption = None,
    grid: GridOption = None,
    time_slice: SliceOption = None,
    guiding_centres: Annotated[
        bool, Option("--guiding-centres", help="The starting positions are guiding centres.")
    ] = False,
    start: Annotated[
        str | None, Option(help="Start evenly along R at Z = phi = 0, such as 1.6,1.75.")
    ] = None,
    box: BoxOption = None,
) -> None:
    """Follow an ensemble or a table of particles, and report losses. Ctrl-C keeps what is done."""
    import numpy as np

    from texels import orbits
    from texels.io import ENERGY, parse_quantity

    pusher = orbits.find_pusher(method)
    duration = parse_quantity("--time", time, pusher.clock.units)
    step = None if dt is None else parse_quantity("--dt", dt, pusher.clock.units)
    every = None if interval is None else parse_quantity("--interval", interval, pusher.clock.units)
    stop = None if stop_energy is None else parse_quantity("--stop-energy", stop_energy, ENERGY)
    _check_targets(output, plot, file, particles, wall, plasma, perturbation)
    if plasma is None and (fusion or ions or stop_energy or bins or acceleration != 1):
        raise ValueError("--fusion, --ions, --stop-energy, --bins and --acceleration need --plasma")
    if ripple is not None and perturbation is not None:
        raise ValueError("give --ripple or --perturbation, but not both")
    when, omas = _slice_time(time_slice), [file, plasma, (rotation and Path(rotation)) or None]
    if when is not None and not any(path and orbits.is_omas(path) for path in omas):
        raise ValueError("--slice is for OMAS files, but none is given")
    options = _grid_options(currents, grid, box)
    added = None if perturbation is None else orbits.Field3D.load(perturbation, **options)
    sampling = {"interpolation": interpolation, "precision": precision}
    eq = _field(
        file, cocos, when if orbits.is_omas(file) else None, {} if added else options, **sampling
    )

    def profiles(path: Path) -> "Plasma":
        return orbits.Plasma.load(
            path, eq, ions=_shares(ions), time=when if orbits.is_omas(path) else None
        )

    background = None if plasma is None else profiles(plasma)
    kind: dict[str, Any] = {"relativistic": relativistic, "guiding_centre": guiding_centres}
    if particles is not None:
        if fusion or any(option is not None for option in (energy, number, rho, pitch, start)):
            raise ValueError(
                "--energy, -n, --rho and --pitch make an ensemble, as do --fusion and --start: "
                "omit them with --particles"
            )
        if seed and plasma is None:
            warnings.warn("--seed is not used, since --particles makes no ensemble", stacklevel=1)
        markers = orbits.Particles.load(particles, eq, species=species, **kind)
    elif fusion and background is not None:
        if guiding_centres or any(x is not None for x in (species, energy, rho, pitch, start)):
            raise ValueError("--fusion chooses the particles: of their options, give only -n")
        markers = orbits.Particles.fusion_alphas(
            eq, background, number or 1000, seed=seed, relativistic=relativistic
        )
    elif (species and energy) or not pusher.has_inertia:
        kind["species"] = species or "proton"
        kind["energy"] = parse_quantity("--energy", energy or "1", ENERGY)
        kind["pitch"] = 1.0 if pitch is None and not pusher.has_inertia else pitch
        if start is None:
            markers = orbits.Particles.ensemble(eq, number or 1000, rho=rho, seed=seed, **kind)
        elif rho is None and kind["pitch"] is not None and len(_numbers("--start", start)) == 2:
            first, last = _numbers("--start", start)
            R = np.linspace(first, last, number or 20)
            markers = orbits.Particles.at(eq, R, 0.0, **kind)
        else:
            raise ValueError("--start takes two radii, and for particles --pitch, but no --rho")
    else:
        raise ValueError("give --species and --energy, or a table with --particles")
    run = partial(
        orbits.trace if scheduler is None else partial(texels.cluster.trace, scheduler=scheduler),
        eq,
        markers,
        duration,
        method,
        step,
        device,
        wall=wall or True,
        dtype=dtype,
        tolerance=tolerance,
        interval=every,
        poincare=poincare,
        plasma=background,
        stop_energy=stop,
        acceleration=acceleration,
        seed=0 if plasma is None else seed,
        rotation=_rotation(rotation, background, profiles),
        perturbation=added if ripple is None else _ripple(ripple, eq),
        bins=_numbers("--bins", bins, int),
    )
    _run_and_report(run, output, plot, show_timing, scheduler)


@app.command()
def resume(
    context: typer.Context,
    file: Annotated[Path, Argument(help="A result that trace saved.")],
    time: Annotated[
        str, Option(help="How much longer, beyond finishing an interrupted run.")
    ] = "0",
    output: OutputOption = None,
    plot: PlotOption = None,
    device: WorkDeviceOption = "cpu",
    show_timing: TimingOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Go on from a saved result."""
    from texels import orbits
    from texels.io import parse_quantity

    _check_targets(output, plot)
    saved = orbits.Result.load(file)
    duration = parse_quantity("--time", time, orbits.pusher_of(saved).clock.units)
    go_on: Callable[..., Result] = saved.resume
    if scheduler is not None:
        go_on = partial(texels.cluster.resume, saved, scheduler=scheduler)
        source = context.get_parameter_source("device")
        device = None if source and source.name == "DEFAULT" else device
    _run_and_report(partial(go_on, duration, device=device), output, plot, show_timing, scheduler)
