"""A wall that the user gives, as corners or as a table of them."""

import os
from typing import Any

import numpy as np

from texels.io import LENGTH, FormatError, PathLike, Units, find_columns, read_table
from texels.orbits.fields._polygons import valid_polygon
from texels.runtime import to_host

COLUMNS: dict[str, tuple[list[str], Units | None]] = {"R": (["r"], LENGTH), "Z": (["z"], LENGTH)}


def as_wall(given: Any) -> np.ndarray:
    """Make a polygon from corners of shape (n, 2), or from the path of a table of R and Z."""
    if isinstance(given, str | os.PathLike):
        corners = _read_corners(given)
    else:
        corners = to_host(given).astype(float)
        if corners.ndim != 2 or corners.shape[1] != 2:
            raise ValueError(f"wall must have shape (corners, 2), as R and Z; not {corners.shape}")
    wall = valid_polygon(corners)
    if wall is None:
        raise ValueError("the wall must have three or more finite corners that enclose an area")
    return wall


def _read_corners(path: PathLike) -> np.ndarray:
    values, headers, _ = read_table(path)
    found = find_columns(path, headers or (), COLUMNS)
    if len(found) == len(COLUMNS):
        return np.column_stack(
            [values[:, position] * scale for position, scale in (found["R"], found["Z"])]
        )
    if values.shape[1] != 2:
        raise FormatError(f"{path}: a wall has two columns, R and Z, not {values.shape[1]}")
    return values
