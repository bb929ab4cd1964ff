"""A wall that the user gives, as corners or as a table of them."""

import os
import warnings
from typing import Any

import numpy as np

from texels.io import LENGTH, FormatError, PathLike, read_bytes, read_table
from texels.orbits.fields._polygons import valid_polygon
from texels.orbits.files._columns import Columns, match_columns
from texels.orbits.files._formats import refuse_known_format
from texels.runtime import to_host

COLUMNS: Columns = {"R": (["r"], LENGTH), "Z": (["z"], LENGTH)}
_NOT_A_POLYGON = "the wall must have three or more finite corners that enclose an area"


def as_wall(given: Any) -> np.ndarray:
    """Make a polygon from corners of shape (n, 2), or from the path of a table of R and Z."""
    if isinstance(given, str | os.PathLike):
        return _read_wall(given)
    corners = to_host(given)
    if corners.dtype.kind == "c":
        raise TypeError("the wall's corners must be real, not complex")
    if corners.ndim != 2 or corners.shape[1] != 2:
        raise ValueError(f"wall must have shape (corners, 2), as R and Z; not {corners.shape}")
    if (wall := valid_polygon(corners.astype(float))) is None:
        raise ValueError(_NOT_A_POLYGON)
    return wall


def wall_beyond_grid(distance: float) -> str:
    """Word the warning of a wall that the grid does not cover."""
    return f"the wall extends {distance:.2g} m beyond the grid, at whose edge orbits end"


def _read_wall(path: PathLike) -> np.ndarray:
    refuse_known_format(path, contents := read_bytes(path), "a table of a wall's R and Z")
    values, headers, _ = read_table(path, contents=contents)
    messages: list[str] = []
    columns = match_columns(path, "a wall", headers, values.shape[1], COLUMNS, messages.append)
    for message in messages:
        warnings.warn(f"{path}: {message}", stacklevel=5)
    wall = valid_polygon(np.column_stack([values[:, k] * size for k, size in columns]))
    if wall is None:
        raise FormatError(f"{path}: {_NOT_A_POLYGON}")
    return wall
