"""The commands of `texels fluid`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import texels
from texels.cli._common import (
    AddressOption,
    DeviceOption,
    FillOption,
    PrecisionOption,
    TimingOption,
    modes,
    numbers,
    progress,
    timing,
)

DEFAULT_FRAMES = 60

app = typer.Typer(no_args_is_help=True, help="Fluid flow on grids.")


@app.command()
def advect(
    velocity: Annotated[Path, typer.Argument(help="A .npy array: the grid, then the components.")],
    dt: Annotated[float, typer.Option(help="The time step.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
    steps: Annotated[int, typer.Option(min=1, help="How many steps to take.")] = 1,
    field: Annotated[
        Path | None,
        typer.Option("--carry", help="Carry this .npy array, and keep the velocity steady."),
    ] = None,
    scheme: Annotated[str, typer.Option(help="linear, cubic or maccormack.")] = "linear",
    order: Annotated[int, typer.Option(min=1, max=3, help="The order of the trace back.")] = 1,
    limiter: Annotated[bool, typer.Option("--limiter", help="Make no new extremes.")] = False,
    spacing: Annotated[str, typer.Option(help="Between nodes: one number, or one an axis.")] = "1",
    precision: PrecisionOption = "exact",
    address: AddressOption = "clamp",
    fill: FillOption = 0.0,
    components: Annotated[
        str, typer.Option(help="axes, or xyz if x runs along the last axis.")
    ] = "axes",
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Advect a velocity field by itself, or carry another field along it."""
    from texels.io import check_writable, read_npy, write_npy
    from texels.runtime import Call, to_host, wait

    if check_writable(output).suffix.lower() != ".npy":
        raise ValueError(f"cannot write {output}: the output must be .npy")
    with (
        timing(show_timing),
        Call(device=device) as call,
        progress("Advecting", steps) as advance_to,
    ):
        flow = call.read(call.view(read_npy(velocity), "velocity"))
        carried = call.read(call.view(read_npy(field), "field")) if field else flow
        reusable = None
        for step in range(steps):
            moved = texels.fluid.advect(
                carried,
                flow if field else carried,
                dt,
                scheme,
                out=reusable,
                order=order,
                limiter=limiter,
                spacing=numbers("--spacing", spacing, flow.ndim - 1)
                if "," in spacing
                else numbers("--spacing", spacing, 1)[0],
                precision=precision,
                address=modes(address),
                fill=fill,
                components=components,
            )
            carried, reusable = moved, carried if step else None
            wait(call.device)
            advance_to(step + 1)
        result = to_host(carried)
    write_npy(output, result)


SceneArgument = Annotated[
    str,
    typer.Argument(
        help="smoke, cavity, cylinder, foil, taylor-green, a TOML file, or a saved .nc to resume."
    ),
]


@app.command()
def scene(
    name: Annotated[str, typer.Argument(help="smoke, cavity, cylinder, foil or taylor-green.")],
) -> None:
    """Print a built-in scene's TOML, to start your own from."""
    print(texels.fluid.scene_text(name), end="")


@app.command()
def run(
    scene: SceneArgument,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            help="A .nc, .vtk, .png, .gif, or .csv of forces; repeat it for more. "
            "{frame} in a name makes a series.",
        ),
    ] = None,
    until: Annotated[
        float | None, typer.Option(help="The time to stop at, in place of the scene's.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="The cells, such as 256,256, in place of the scene's.")
    ] = None,
    frames: Annotated[
        int, typer.Option(min=1, max=10_000, help="In a GIF or a series.")
    ] = DEFAULT_FRAMES,
    show: Annotated[
        str | None, typer.Option(help="What to draw: a scalar, vorticity, speed or pressure.")
    ] = None,
    device: DeviceOption = "cpu",
    show_timing: TimingOption = False,
) -> None:
    """Solve a flow. With no output named, it writes SCENE.nc and SCENE.png. Ctrl-C saves what is done."""
    from texels.io import uncompressed_name
    from texels.runtime import uninterrupted

    stem = uncompressed_name(scene).stem
    outputs = outputs or [Path(stem + suffix) for suffix in (".nc", ".png")]
    files = texels.fluid.FlowOutputs(outputs)
    if frames != DEFAULT_FRAMES and not files.has_frames:
        warnings.warn("--frames is not used, since no output is a GIF or a series", stacklevel=1)
    if show and not files.has_pictures:
        warnings.warn("--show is not used, since no output is a picture", stacklevel=1)
    if shape and not all(n.strip().isdecimal() for n in shape.split(",")):
        raise ValueError(f"--shape takes whole numbers parted by commas, not {shape!r}")
    with timing(show_timing):
        flow, end, quantity = texels.fluid.load_scene(
            scene, device, [int(n) for n in shape.split(",")] if shape else None
        )
        end = end if until is None else until
        if end is None or not flow.time <= end < float("inf"):
            raise ValueError(f"give a time to stop at, from {flow.time:g} on, with --until")
        start = flow.time

        def state() -> str:
            return f"t = {flow.time:.4g}, CFL {flow.courant:.2f}, divergence {flow.divergence:.1e}"

        try:
            with progress("Solving", end - start) as advance_to:
                files.run(
                    flow,
                    end,
                    frames,
                    show or quantity,
                    lambda _: advance_to(flow.time - start, state()),
                )
        except KeyboardInterrupt:
            saved = [path for path in outputs if path.suffix.lower() == ".nc" and path.exists()]
            if not saved:
                saved = [outputs[0].with_name(f"{stem}-interrupted.nc")]
                with uninterrupted():
                    flow.save(saved[0])
            print(f"Stopped at {state()}. Resume from {saved[0]}, with --until {end!r}.")
            raise
    print(f"{flow.steps} steps to {state()}. Wrote {', '.join(map(str, outputs))}.")
    for k, loads in enumerate(zip(flow.obstacle_forces, flow.obstacle_torques, strict=True)):
        for name, load in zip(("Force", "Torque"), loads, strict=True):
            print(f"{name} on obstacle {k}: {', '.join(f'{part:.6g}' for part in load.ravel())}")
