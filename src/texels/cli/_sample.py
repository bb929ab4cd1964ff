"""`texels sample`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import texels
from texels.cli._common import (
    FillOption,
    PrecisionOption,
    SchedulerOption,
    TimingOption,
    WorkDeviceOption,
    check_outputs,
    numbers,
    timing,
)

_EACH = "Give one for all axes, one for each with commas, or some by name, as in"


def sample(
    grid: Annotated[
        Path,
        typer.Argument(help="A text table of coordinates and values, a .npy array, or netCDF."),
    ],
    ndim: Annotated[
        int | None, typer.Option(help="The grid's axes: a table's first columns.")
    ] = None,
    variable: Annotated[
        list[str] | None, typer.Option(help="A netCDF variable. Repeat it for more.")
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(help="A point, such as 1.0,0.1 or 2026-01-31T12,45,10. Repeat it for more."),
    ] = None,
    points: Annotated[
        Path | None, typer.Option(help="A text table or .npy array, a point to a row.")
    ] = None,
    derivative: Annotated[
        int, typer.Option(min=0, max=2, help="1 gives the gradient, and 2 the Hessian.")
    ] = 0,
    resample: Annotated[
        str | None,
        typer.Option(metavar="SHAPE", help="Write a new grid of this shape, such as 600,800."),
    ] = None,
    matrix: Annotated[
        str | None,
        typer.Option(help="With --resample: the affine map to coordinates, row by row."),
    ] = None,
    antialias: Annotated[
        bool, typer.Option("--antialias", help="With --resample: smooth where it shrinks.")
    ] = False,
    dtype: Annotated[
        str | None, typer.Option(help="With --resample: the result's type, such as uint8.")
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
        str,
        typer.Option(
            help=f"nearest, linear, cubic, bspline, catmull-rom or keys. {_EACH} lat=cubic."
        ),
    ] = "linear",
    address: Annotated[
        str,
        typer.Option(
            help="Outside the grid: clamp, border, wrap, mirror, reflect, extrapolate or raise. "
            f"{_EACH} time=raise."
        ),
    ] = "clamp",
    period: Annotated[
        str, typer.Option(help=f"The distance after which an axis repeats. {_EACH} lon=360.")
    ] = "none",
    missing: Annotated[
        str, typer.Option(help="propagate, or skip to leave NaN samples out.")
    ] = "propagate",
    fill: FillOption = 0.0,
    precision: PrecisionOption = "exact",
    device: WorkDeviceOption = None,
    scheduler: SchedulerOption = None,
    show_timing: TimingOption = False,
) -> None:
    """Interpolate a grid at points and print or save the values, or resample it to a new grid."""
    import numpy as np

    from texels import texture as grids
    from texels.io import is_npy, is_stream, outputs_together, save_table, write_npy, write_table

    if resample is None and (matrix or antialias or dtype):
        raise ValueError("--matrix, --antialias and --dtype go with --resample")
    if resample is not None and (at or points or derivative or scheduler):
        raise ValueError("--resample takes no --at, --points, --derivative or --scheduler")
    if resample is not None and not (output and is_npy(output)):
        raise ValueError("--resample writes an array: name it with -o, ending in .npy")
    if not (at or points or resample) and (output or derivative or not plot):
        raise ValueError("say where to sample with --at or --points, or draw the grid with --plot")
    if output and output.suffix.lower() not in (".csv", ".npy") and not is_stream(output):
        raise ValueError(f"cannot write {output}: the output must be .csv or .npy")
    check_outputs(output, plot, grid, points)
    values, axes, header = grids.read_grid(grid, ndim, variable or ())
    if precision == "hardware" and values.dtype == np.float64:
        values = values.astype(np.float32)
    header = [name.strip() for name in names.split(",")] if names else header
    count = len(axes) if axes else values.ndim if ndim is None else ndim
    axis_names = (header or [f"x{k}" for k in range(values.ndim)])[:count]
    with timing(show_timing, scheduler):
        texture = texels.Texture(
            values,
            len(axes) if axes else ndim,
            _per_axis("--filter", filter, axis_names, "linear"),
            _per_axis("--address", address, axis_names, "clamp"),
            fill,
            axes=axes,
            precision=precision,
            device=device if scheduler is None else None,
            period=_periods(_per_axis("--period", period, axis_names, "none")),
            missing=missing,
        )
        labels = grids.column_names(texture, header, derivative)
        rows: list[Any] = [grids.parse_point(texture, point, "--at") for point in at or ()]
        positions = np.reshape(rows, (-1, texture.ndim))
        if points:
            positions = np.concatenate([positions, grids.read_points(points, texture, header)])
        if resample is not None:
            found = _resampled(texture, resample, matrix, antialias, dtype)
        elif scheduler is None:
            found = (texture.sample, texture.gradient, texture.hessian)[derivative](positions)
        else:
            from texels.interop import distributed

            found = distributed.sample(texture, positions, scheduler, device, derivative)
    grids.warn_outside(texture, positions)
    columns = grids.coordinate_columns(texture, positions)
    if resample is None:
        columns += list(found.reshape(len(positions), len(labels) - texture.ndim).T)
    with outputs_together():
        if plot:
            grids.plot_texture(texture, grids.column_names(texture, header), positions, plot)
        if output and is_npy(output):
            write_npy(output, found)
        elif output:
            save_table(output, labels, columns)
    if len(positions) and not output:
        write_table(sys.stdout, labels, columns)


def _per_axis(option: str, text: str, axes: Sequence[str], default: str) -> str | list[str]:
    """Read one setting, one for each axis, or some as `axis=setting`."""
    from texels.io import split_unit

    parts = [part.strip() for part in text.split(",")]
    if "=" not in text:
        return parts if len(parts) > 1 else parts[0]
    names, settings = [split_unit(axis)[0].lower() for axis in axes], [default] * len(axes)
    for name, _, setting in (part.partition("=") for part in parts):
        if name.strip().lower() not in names:
            raise ValueError(f"{option}: {name!r} is not among the axes: {', '.join(names)}")
        settings[names.index(name.strip().lower())] = setting.strip()
    return settings


def _periods(texts: str | list[str]) -> Any:
    from texels.io import DURATION, parse_quantity

    if isinstance(texts, list):
        return [_periods(text) for text in texts]
    return None if texts.lower() in ("", "none") else parse_quantity("--period", texts, DURATION)


def _resampled(
    texture: "texels.Texture", shape: str, matrix: str | None, antialias: bool, dtype: str | None
) -> Any:
    import numpy as np

    lengths = shape.replace("x", ",").split(",")
    if not all(length.strip().isdecimal() for length in lengths):
        raise ValueError(f"--resample takes whole numbers parted by commas, not {shape!r}")
    rows = None
    if matrix is not None:
        entries = numbers("--matrix", matrix, texture.ndim * (len(lengths) + 1))
        rows = np.reshape(entries, (texture.ndim, -1))
    return texture.resample([int(length) for length in lengths], rows, antialias, dtype)
