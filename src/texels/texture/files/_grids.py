"""Grids from things that carry their own coordinates: text tables and xarray."""

import math
import sys
import warnings
from typing import Any

import numpy as np

from texels.io import FormatError, PathLike, read_table
from texels.runtime import shape_text
from texels.texture._descriptor import MOST_AXES
from texels.texture._times import is_time


def is_xarray(values: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(values, xarray.DataArray)


def grid_from_xarray(array: Any, ndim: int | None) -> tuple[Any, list[np.ndarray]]:
    """Give the values, and the coordinates of the first `ndim` dimensions."""
    bare = [name for name in array.dims[:ndim] if name not in array.coords]
    if unused := [str(name) for name, c in array.coords.items() if set(c.dims) & set(bare)]:
        warnings.warn(
            f"the coordinates {', '.join(unused)} are not used, so points are indices along "
            f"{', '.join(map(str, bare))}. A texture takes one coordinate for each dimension, "
            "of the same name: see DataArray.swap_dims.",
            stacklevel=3,
        )
    axes = [array[name].values for name in array.dims[:ndim]]
    for name, nodes in zip(array.dims, axes, strict=False):
        if nodes.dtype.kind not in "iuf" and not is_time(nodes):
            raise TypeError(
                f"coordinate '{name}' holds {nodes.dtype}, not numbers or times. Convert it, or if it "
                f"names channels, make it the last dimension and pass ndim={array.ndim - 1}."
            )
    return array.data, axes


def grid_from_table(
    path: PathLike, ndim: int, **options: Any
) -> tuple[list[np.ndarray], np.ndarray, tuple[str, ...] | None]:
    """Read the ascending axes, the values with a last axis of columns, and all the columns' names.

    `options` are those of `read_table`.
    """
    if ndim not in range(1, MOST_AXES + 1):
        raise ValueError(f"ndim must be from 1 to {MOST_AXES}, not {ndim!r}")
    rows, names, lines = read_table(path, **options)
    if rows.shape[1] <= ndim:
        raise FormatError(
            f"{path}: {rows.shape[1]} columns leave no values after {ndim} coordinates"
        )
    positions = rows[:, :ndim]
    if not np.isfinite(positions).all():
        line = lines[np.argmin(np.isfinite(positions).all(axis=1))]
        raise FormatError(f"{path}, line {line}: a coordinate is not finite")
    axes, indices = zip(*map(_distinct, positions.T), strict=True)
    shape = tuple(map(len, axes))

    def node(flat: int) -> str:
        at = np.unravel_index(flat, shape)
        return "(" + ", ".join(f"{axis[i]:.10g}" for axis, i in zip(axes, at, strict=True)) + ")"

    if math.prod(shape) >= 2**62:
        raise FormatError(
            f"{path}: the first {ndim} columns span a {shape_text(shape)} grid, but there are "
            f"{len(rows)} rows"
        )
    flat = np.asarray(np.ravel_multi_index(indices, shape))
    order = np.argsort(flat, kind="stable")
    repeats = np.flatnonzero(np.diff(flat[order]) == 0)
    if repeats.size:
        first, second = order[repeats[0] : repeats[0] + 2]
        raise FormatError(
            f"{path}, line {lines[second]}: node {node(flat[first])} is repeated from line "
            f"{lines[first]}. Are there {ndim} coordinate columns?"
        )
    if len(rows) < math.prod(shape):
        gap = int(np.argmax(np.append(flat[order], -1) != np.arange(len(rows) + 1)))
        raise FormatError(
            f"{path}: node {node(gap)} is missing; the first {ndim} columns span a "
            f"{shape_text(shape)} grid, but there are {len(rows)} rows"
        )
    return list(axes), rows[order, ndim:].reshape(*shape, -1), names


def _distinct(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a column's nodes, and each row's. Spellings that differ by rounding alone are one node."""
    values, inverse = np.unique(column, return_inverse=True)
    is_new = np.diff(values, prepend=-np.inf) > 4 * np.finfo(float).eps * np.abs(values)
    return values[is_new], (np.cumsum(is_new) - 1)[inverse]
