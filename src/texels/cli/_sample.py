"""`texels sample`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import texels
from texels.cli._common import (
    AddressOption,
    FillOption,
    PrecisionOption,
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    modes,
    numbers,
    timing,
)


def sample(
    grid: Annotated[
        Path, typer.Argument(help="A text table of coordinates and values, or a .npy array.")
    ],
    ndim: Annotated[
        int | None, typer.Option(help="The grid's axes: a table's first columns.")
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(help="A point, such as 1.0,0.1. Repeat it for more.")
    ] = None,
    points: Annotated[
        Path | None, typer.Option(help="A text table or .npy array, a point to a row.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write .csv or .npy here.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the grid and the points in this picture.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(help="Names for all the columns, such as R,Z,psi.")
    ] = None,
    filter: Annotated[
        str, typer.Option(help="nearest, linear, cubic, bspline, catmull-rom or keys.")
    ] = "linear",
    address: AddressOption = "clamp",
    fill: FillOption = 0.0,
    precision: PrecisionOption = "exact",
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
) -> None:
    """Interpolate a grid at points, and print or save the values as CSV."""
    import numpy as np

    from texels.io import is_npy, is_stream, outputs_together, save_table, write_npy, write_table
    from texels.texture import column_names, plot_texture, read_grid, read_points, warn_outside

    if not (at or points or plot):
        raise ValueError("say where to sample with --at or --points, or draw the grid with --plot")
    if output and output.suffix.lower() not in (".csv", ".npy") and not is_stream(output):
        raise ValueError(f"cannot write {output}: the output must be .csv or .npy")
    check_outputs(output, plot, grid, points)
    values, axes, header = read_grid(grid, ndim)
    if precision == "hardware" and values.dtype == np.float64:
        values = values.astype(np.float32)
    with timing(show_timing, scheduler):
        count = len(axes) if axes else ndim
        texture = texels.Texture(
            values,
            count,
            filter,
            modes(address),
            fill,
            axes=axes,
            precision=precision,
            device=device if scheduler is None else None,
        )
        header = [name.strip() for name in names.split(",")] if names else header
        labels = column_names(texture, header)
        rows: list[Any] = [numbers("--at", point, texture.ndim) for point in at or ()]
        positions = np.reshape(rows, (-1, texture.ndim))
        if points:
            positions = np.concatenate([positions, read_points(points, texture.ndim, header)])
        if scheduler is None:
            found = texture.sample(positions)
        else:
            from texels.interop import distributed

            found = distributed.sample(texture, positions, scheduler, device)
    warn_outside(texture, positions, address)
    columns = [*positions.T, *found.reshape(len(positions), len(labels) - texture.ndim).T]
    with outputs_together():
        if plot:
            plot_texture(texture, labels, positions, plot)
        if output and is_npy(output):
            write_npy(output, found)
        elif output:
            save_table(output, labels, columns)
    if len(positions) and not output:
        write_table(sys.stdout, labels, columns)
