"""The grids and points that `texels sample` reads."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from texels.runtime import FormatError, is_npy, read_npy, read_table
from texels.texture._nodes import grid_from_table
from texels.texture._texture import Texture

Names = Sequence[str] | None
# A tokamak's field table goes by this file name, and has no header.
BFILE_COLUMNS = "R", "Z", "Br", "Bz", "Bt", "psi"


def read_grid(path: Path, ndim: int | None) -> tuple[np.ndarray, list[np.ndarray] | None, Names]:
    """The values, and from a table its axes and its columns' names."""
    if is_npy(path):
        return read_npy(path), None, None
    if ndim is None:
        path.stat()
        raise ValueError(f"say how many of the columns of {path} are coordinates, with --ndim")
    axes, values, names = grid_from_table(path, ndim)
    if names is None and path.stem.lower() == "bfile" and values.shape[2:] == (4,):
        names = BFILE_COLUMNS
    return values, axes, names


def column_names(texture: Texture, names: Names) -> list[str]:
    """For the coordinates and then the channels."""
    channels = texture.shape[-1] if len(texture.shape) > texture.ndim else 1
    if names is None:
        return [f"x{k}" for k in range(texture.ndim)] + [f"value{k}" for k in range(channels)]
    if len(names) != texture.ndim + channels:
        raise ValueError(f"{len(names)} names were given for {texture.ndim + channels} columns")
    return [name.strip() for name in names]


def read_points(path: Path, ndim: int, grid_names: Names) -> np.ndarray:
    """Columns are matched to the grid's axes by name, where both files name them."""
    want = [name.lower() for name in grid_names or ()][:ndim]
    if is_npy(path):
        rows = read_npy(path)
        if rows.dtype.kind not in "iuf" or not rows.ndim:
            raise FormatError(f"{path}: points must be an array of real numbers")
        rows = rows.reshape(-1, 1 if ndim == rows.ndim == 1 else rows.shape[-1])
    else:
        rows, names, _ = read_table(path, keep=lambda name: name.lower() in want)
        have = [name.lower() for name in names or ()]
        if want and set(want) <= set(have):
            return rows[:, [have.index(name) for name in want]]
    if rows.shape[1] != ndim:
        raise FormatError(
            f"{path}: points have {rows.shape[1]} columns but the grid has {ndim} axes"
        )
    return rows


def warn_outside(texture: Texture, points: np.ndarray, address: str) -> None:
    """Clamping is the default, and would otherwise hide a point given in the wrong units."""
    low, high = np.array([(nodes.min(), nodes.max()) for nodes in texture.axes]).T
    outside = ((points < low) | (points > high)).any(axis=1).sum()
    if outside and address == "clamp":
        message = (
            f"{outside} of {len(points)} points lie outside the grid, and get its edge's values"
        )
        warnings.warn(message, stacklevel=2)
