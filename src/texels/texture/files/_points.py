"""The grids and points that `texels sample` reads."""

import itertools
import math
import re
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from texels.io import FormatError, is_npy, read_npy, read_table, split_unit, uncompressed_name
from texels.texture._names import find_column, settled_columns, usual_name
from texels.texture._texture import Texture
from texels.texture._times import seconds_since
from texels.texture.files._dates import date_axes, with_seconds
from texels.texture.files._grids import grid_from_table
from texels.texture.files._netcdf import grid_from_netcdf, is_netcdf

Names = Sequence[str] | None
# A tokamak's field table goes by this file name, and has no header.
BFILE_COLUMNS = "R", "Z", "Br", "Bz", "Bt", "psi"
_DEGREES = re.compile(r"^(°|degrees?)(_?(north|east|N|E))?$")


def read_grid(
    path: Path, ndim: int | None, variables: Sequence[str] = ()
) -> tuple[np.ndarray, list[np.ndarray] | None, Names]:
    """Read the values, and from a table or netCDF also the axes and the names of axes and channels."""
    if is_netcdf(path) or (variables and not is_npy(path)):
        return grid_from_netcdf(path, variables, ndim)
    if is_npy(path):
        if variables:
            raise ValueError(f"--variable is for netCDF, but {path} holds one array")
        return read_npy(path), None, None
    if ndim is None:
        path.stat()
        raise ValueError(
            f"say how many of the columns of {path} are coordinates, with --ndim. "
            "If it is netCDF, give --variable"
        )
    axes, values, names = grid_from_table(path, ndim)
    if (
        names is None
        and uncompressed_name(path).stem.lower() == "bfile"
        and values.shape[2:] == (4,)
    ):
        names = BFILE_COLUMNS
    return values, axes, names


def column_names(texture: Texture, names: Names, order: int = 0) -> list[str]:
    """Name the columns of the coordinates, and then those of the channels or their derivatives."""
    ndim, channels = texture.ndim, math.prod(texture.shape[texture.ndim :])
    if names is None:
        names = [f"x{k}" for k in range(ndim)] + [f"value{k}" for k in range(channels)]
    if len(names) != ndim + channels:
        raise ValueError(f"{len(names)} names were given for {ndim + channels} columns")
    if not order:
        return list(names)
    bare = [split_unit(name)[0] for name in names]
    terms = itertools.product(bare[ndim:], *[bare[:ndim]] * order)
    mark = "d" if order == 1 else f"d{order}"
    return [*names[:ndim], *(f"{mark}{value}/d{' d'.join(axes)}" for value, *axes in terms)]


def _name_and_unit(head: str) -> tuple[str, str]:
    name, unit = split_unit(head)
    return name.lower(), unit


def read_points(path: Path, texture: Texture, grid_names: Names) -> np.ndarray:
    """Read points. Their columns are matched to the grid's axes by name, where both files name them."""
    ndim, dates = texture.ndim, {} if is_npy(path) else date_axes(texture)
    if is_npy(path):
        rows = read_npy(path)
        if rows.dtype.kind not in "iuf" or not rows.ndim:
            raise FormatError(f"{path}: points must be an array of real numbers")
        rows = rows.reshape(-1, 1 if ndim == rows.ndim == 1 else rows.shape[-1])
    else:
        axes = list(grid_names or ())[:ndim]
        wanted = [usual_name(split_unit(axis)[0]) for axis in axes]
        rows, heads, _ = read_table(
            path,
            edit=partial(with_seconds, epoch=dates[min(dates)], name=str(path)) if dates else str,
            keep=lambda head: usual_name(split_unit(head)[0]) in wanted,
        )
        if axes and heads:
            rows = rows[:, _matched(path, axes, heads)]
    if rows.shape[1] != ndim:
        raise FormatError(
            f"{path}: points have {rows.shape[1]} columns but the grid has {ndim} axes"
        )
    for k, epoch in dates.items():  # Every date was counted from the first such axis's start.
        rows[:, k] -= seconds_since(dates[min(dates)], epoch, "the axes")
    return rows


def _matched(path: Path, axes: Sequence[str], heads: Sequence[str]) -> list[int]:
    """Give the column for each axis, and check its unit."""
    lowered, names = [head.lower() for head in heads], [_name_and_unit(head)[0] for head in heads]
    columns: list[int | None] = []
    for axis in axes:
        name, unit = _name_and_unit(axis)
        same = axis.lower() in lowered
        column = lowered.index(axis.lower()) if same else find_column(name, names)
        theirs = "" if column is None else _name_and_unit(heads[column])[1]
        unit, theirs = (_DEGREES.sub("deg", each) for each in (unit, theirs))
        if unit and theirs and unit != theirs:
            raise FormatError(f"{path}: {name} is in {theirs}, but the grid's is in {unit}")
        if theirs not in ("", "m") and not unit:
            warnings.warn(
                f"{path}: the grid's {axis} has no unit, so {theirs} is not converted", stacklevel=1
            )
        columns.append(column)
    try:
        return settled_columns(axes, heads, columns)
    except ValueError as error:
        raise FormatError(f"{path}: {error}") from None


def warn_outside(texture: Texture, points: np.ndarray) -> None:
    """Warn of clamped points, since the default mode would hide a point in the wrong units."""
    d = texture._descriptor
    low, high = np.array([(nodes.min(), nodes.max()) for nodes in d.axes()]).T
    is_clamped = np.array(d.address) == "clamp"
    if outside := (((points < low) | (points > high)) & is_clamped).any(axis=1).sum():
        message = (
            f"{outside} of {len(points)} points lie outside the grid, and get its edge's values"
        )
        warnings.warn(message, stacklevel=2)
