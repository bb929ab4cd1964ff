"""`texels fluid`."""

from pathlib import Path
from typing import Annotated

import typer

import texels
from texels.cli._common import (
    AddressOption,
    DeviceOption,
    FillOption,
    TimingOption,
    modes,
    progress,
    timing,
)

app = typer.Typer(no_args_is_help=True, help="Fluid flow on grids.")


@app.command()
def advect(
    velocity: Annotated[Path, typer.Argument(help="A .npy array: the grid, then the components.")],
    dt: Annotated[float, typer.Option(help="The time step.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
    steps: Annotated[int, typer.Option(min=1, help="How many steps to take.")] = 1,
    field: Annotated[
        Path | None, typer.Option(help="Carry this .npy array, and keep the velocity steady.")
    ] = None,
    address: AddressOption = "clamp",
    fill: FillOption = 0.0,
    components: Annotated[
        str, typer.Option(help="axes, or xyz if x runs along the last axis.")
    ] = "axes",
    device: DeviceOption = "cpu",
    report: TimingOption = False,
) -> None:
    """Advect a velocity field by itself, or carry another field along it."""
    from texels.runtime import Call, check_writable, is_npy, read_npy, to_host, wait, write_npy

    if not is_npy(check_writable(output)):
        raise ValueError(f"cannot write {output}: the output must be .npy")
    with timing(report), Call(device=device) as call, progress("advecting", steps) as advance_to:
        flow = call.read(call.view(read_npy(velocity), "velocity"))
        carried = call.read(call.view(read_npy(field), "field")) if field else flow
        spare = None
        for step in range(steps):
            moved = texels.fluid.advect(
                carried,
                flow if field else carried,
                dt,
                out=spare,
                address=modes(address),
                fill=fill,
                components=components,
            )
            carried, spare = moved, carried if step else None
            wait(call.device)
            advance_to(step + 1)
        result = to_host(carried)
    write_npy(output, result)
