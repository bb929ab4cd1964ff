"""Matching the named columns of points, and the coordinates of new values, to a grid's axes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

_SYNONYMS = {
    **{"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"},
    **{"date": "time", "datetime": "time"},
}


def usual_name(name: str) -> str:
    return _SYNONYMS.get(name.lower(), name.lower())


def find_column(axis: str, heads: Sequence[str]) -> int | None:
    """Give the column that has an axis's name, or else that name in another case or form."""
    for spelling in str, str.lower, usual_name:
        if spelling(axis) in (spelt := list(map(spelling, heads))):
            return spelt.index(spelling(axis))
    return None


def settled_columns(
    axes: Sequence[str], heads: Sequence[str], columns: Sequence[int | None]
) -> list[int]:
    """Give the column for each axis. If an axis has no column of its name, all are taken in order."""
    if None not in columns and len(set(columns)) == len(columns):
        return [column for column in columns if column is not None]
    if any(column not in (None, k) for k, column in enumerate(columns)):
        raise ValueError(
            f"the columns {', '.join(heads)} match the grid's {', '.join(axes)} "
            "neither by name nor in order"
        )
    if len(heads) == len(axes) > 1:
        message = f"the columns {', '.join(heads)} are taken to be the grid's {', '.join(axes)}"
        warnings.warn(message, stacklevel=2)
    return list(range(len(heads)))


def in_order_of_axes(points: Any, axes: Sequence[str]) -> Any:
    """Give a DataFrame or records with a column for each axis, and any other points as they are."""
    fields = getattr(getattr(points, "dtype", None), "names", None)
    heads = list(fields or getattr(points, "columns", ()))
    if not heads or not all(isinstance(head, str) for head in heads):
        return points
    columns = settled_columns(axes, heads, [find_column(axis, heads) for axis in axes])
    return points[[heads[k] for k in columns]]


def warn_if_tuple_is_ambiguous(points: tuple[Any, ...], ndim: int) -> None:
    if len(points) == ndim > 1 and all(isinstance(p, np.ndarray) and p.ndim for p in points):
        warnings.warn(
            "each array of this tuple is taken to hold whole points, since the texture has no axis "
            "of times. For an array along each axis, give np.stack(arrays, axis=-1).",
            stacklevel=4,
        )


def updated_values(array: Any, names: Sequence[str], axes: Sequence[np.ndarray]) -> Any:
    """Give a DataArray's values for a texture that was made from another."""
    if not set(names) <= set(array.dims):
        warnings.warn(f"the dimensions {array.dims} are taken to be {tuple(names)}", stacklevel=3)
        return array.data
    array = array.transpose(*names, ...)
    for name, nodes in zip(names, axes, strict=True):
        given = array[name].values
        is_number = given.dtype.kind in "iuf" and nodes.dtype.kind == "f"
        if given.shape == nodes.shape and not (
            np.allclose(given, nodes, 0, 1e-4 * np.ptp(nodes))
            if is_number
            else (given == nodes).all()
        ):
            warnings.warn(
                f"the texture keeps its own {name}, which the new values' differs from. To change "
                "the coordinates, make a new texture.",
                stacklevel=3,
            )
    return array.data
