"""The grids and points that `texels sample` reads."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from texels.io import FormatError, is_npy, read_npy, read_table, split_unit, uncompressed_name
from texels.texture._texture import Texture
from texels.texture.files._grids import grid_from_table

Names = Sequence[str] | None
# A tokamak's field table goes by this file name, and has no header.
BFILE_COLUMNS = "R", "Z", "Br", "Bz", "Bt", "psi"


def read_grid(path: Path, ndim: int | None) -> tuple[np.ndarray, list[np.ndarray] | None, Names]:
    """Read the values, and from a table also its axes and its columns' names."""
    if is_npy(path):
        return read_npy(path), None, None
    if ndim is None:
        path.stat()
        raise ValueError(f"say how many of the columns of {path} are coordinates, with --ndim")
    axes, values, names = grid_from_table(path, ndim)
    if (
        names is None
        and uncompressed_name(path).stem.lower() == "bfile"
        and values.shape[2:] == (4,)
    ):
        names = BFILE_COLUMNS
    return values, axes, names


def column_names(texture: Texture, names: Names) -> list[str]:
    """Name the columns of the coordinates, and then those of the channels."""
    channels = texture.shape[-1] if len(texture.shape) > texture.ndim else 1
    if names is None:
        return [f"x{k}" for k in range(texture.ndim)] + [f"value{k}" for k in range(channels)]
    if len(names) != texture.ndim + channels:
        raise ValueError(f"{len(names)} names were given for {texture.ndim + channels} columns")
    return list(names)


def _name_and_unit(head: str) -> tuple[str, str]:
    name, unit = split_unit(head)
    return name.lower(), unit


def read_points(path: Path, ndim: int, grid_names: Names) -> np.ndarray:
    """Read points. Their columns are matched to the grid's axes by name, where both files name them."""
    if is_npy(path):
        rows = read_npy(path)
        if rows.dtype.kind not in "iuf" or not rows.ndim:
            raise FormatError(f"{path}: points must be an array of real numbers")
        rows = rows.reshape(-1, 1 if ndim == rows.ndim == 1 else rows.shape[-1])
    else:
        axes = list(grid_names or ())[:ndim]
        wanted = [_name_and_unit(axis)[0] for axis in axes]
        rows, heads, _ = read_table(path, keep=lambda head: _name_and_unit(head)[0] in wanted)
        if axes and heads:
            rows = rows[:, _matched(path, axes, heads)]
    if rows.shape[1] != ndim:
        raise FormatError(
            f"{path}: points have {rows.shape[1]} columns but the grid has {ndim} axes"
        )
    return rows


def _matched(path: Path, axes: Sequence[str], heads: Sequence[str]) -> list[int]:
    """Give the column for each axis. If an axis has no column of its name, all are taken in order."""
    lowered, names = [head.lower() for head in heads], [_name_and_unit(head)[0] for head in heads]
    columns: list[int | None] = []
    for axis in axes:
        name, unit = _name_and_unit(axis)
        same = axis.lower() in lowered
        column = (
            lowered.index(axis.lower()) if same else names.index(name) if name in names else None
        )
        theirs = "" if column is None else _name_and_unit(heads[column])[1]
        if unit and theirs and unit != theirs:
            raise FormatError(f"{path}: {name} is in {theirs}, but the grid's is in {unit}")
        if theirs not in ("", "m") and not unit:
            warnings.warn(
                f"{path}: the grid's {axis} has no unit, so {theirs} is not converted", stacklevel=1
            )
        columns.append(column)
    if None not in columns:
        return [column for column in columns if column is not None]
    if any(column not in (None, k) for k, column in enumerate(columns)):
        raise FormatError(
            f"{path}: the columns {', '.join(heads)} match the grid's {', '.join(axes)} "
            "neither by name nor in order"
        )
    return list(range(len(heads)))


def warn_outside(texture: Texture, points: np.ndarray, address: str) -> None:
    """Warn of clamped points, since the default mode would hide a point in the wrong units."""
    low, high = np.array([(nodes.min(), nodes.max()) for nodes in texture.axes]).T
    outside = ((points < low) | (points > high)).any(axis=1).sum()
    if outside and address == "clamp":
        message = (
            f"{outside} of {len(points)} points lie outside the grid, and get its edge's values"
        )
        warnings.warn(message, stacklevel=2)
