"""`GridMap`: the checked arguments of `Texture.resample`."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import Signature, to_host
from texels.texture._descriptor import MOST_AXES, Descriptor
from texels.texture._geometry import AxisGeometry
from texels.texture.sampling._bounds import OutsideError

MOST_STRETCH = 1 << 20  # texels that one step of the result may span, under antialiasing


class GridMap(NamedTuple):
    """From the indices of a result to a texture's coordinates. With no matrix, it is a resize."""

    descriptor: Descriptor
    shape: tuple[int, ...]
    matrix: tuple[tuple[float, ...], ...] | None
    antialias: bool

    @classmethod
    def checked(cls, d: Descriptor, shape: Any, matrix: Any, antialias: bool) -> GridMap:
        try:
            lengths = tuple(map(operator.index, shape if np.ndim(shape) else [shape]))
        except TypeError:
            raise TypeError(f"shape must hold whole numbers, not {shape!r}") from None
        if not 1 <= len(lengths) <= MOST_AXES or (matrix is None and len(lengths) != d.ndim):
            raise ValueError(
                f"shape {lengths} must have a length for each of the texture's {d.ndim} axes, "
                "without the channels"
            )
        if min(lengths) < 0:
            raise ValueError(f"shape {lengths} has a negative length")
        rows = None if matrix is None else _checked_matrix(to_host(matrix), d.ndim, len(lengths))
        found = cls(d, lengths, rows, bool(antialias))
        if rows is not None and "raise" in d.address and 0 not in lengths:
            found._check_bounds()
        return found

    def _signature(self) -> Signature:
        return self, 0, 0

    @property
    def is_separable(self) -> bool:
        """Whether each axis of the result runs along the same axis of the texture."""
        if self.matrix is None:
            return True
        crossed = (x for i, row in enumerate(self.matrix) for j, x in enumerate(row[:-1]) if i != j)
        return len(self.shape) == len(self.matrix) and not any(crossed)

    def coordinates(self, axis: int) -> np.ndarray:
        """Give the coordinates of a separable result along one axis."""
        steps = np.arange(self.shape[axis])
        if self.matrix is not None:
            return self.matrix[axis][-1] + self.matrix[axis][axis] * steps
        length, new = self.descriptor.shape[axis], len(steps)  # The outer edges of both agree.
        return coordinates_at(
            self.descriptor.geometry[axis], ((2 * steps + 1) * length - new) / (2 * new)
        )

    def stretch(self, axis: int) -> float:
        """Give the factor by which antialiasing widens the filter along an axis of the texture."""
        geometry = self.descriptor.geometry[axis]
        if not self.antialias:
            return 1.0
        if self.matrix is None:
            texels = self.descriptor.shape[axis] / self.shape[axis]
        else:
            texels = float(np.linalg.norm(self.matrix[axis][:-1]) / abs(geometry.spacing))
        if texels <= 1 + 1e-9:
            return 1.0
        if geometry.unevenness > 1e-3:
            raise ValueError(f"antialias=True needs evenly spaced axes, but axis {axis} is not")
        if texels > MOST_STRETCH:
            raise ValueError(
                f"a step of the result spans {texels:g} texels; antialiasing takes {MOST_STRETCH}"
            )
        return texels

    def _check_bounds(self) -> None:
        """Refuse a corner of the result that is off an axis with `address="raise"`."""
        d, matrix = self.descriptor, np.array(self.matrix)
        for axis in (k for k, name in enumerate(d.address) if name == "raise"):
            ends = d.geometry[axis].coordinates(d.shape[axis])[[0, -1]]
            slack = 1e-9 * np.abs(ends).max()
            for sign in -1, 1:
                corner = (sign * matrix[axis, :-1] > 0) * (np.array(self.shape) - 1)
                point = matrix[:, :-1] @ corner + matrix[:, -1]
                if not ends.min() - slack <= point[axis] <= ends.max() + slack:
                    name = f"the point of result{corner.tolist()}"
                    raise OutsideError(name, point.tolist(), axis, ends.tolist())


def check_matrix_shape(shape: tuple[int, ...], ndim: int, result_ndim: int) -> None:
    """Refuse a matrix of the wrong shape. It may have the last row of a homogeneous one."""
    if shape not in ((ndim, result_ndim + 1), (ndim + 1, result_ndim + 1)):
        raise ValueError(
            f"matrix has shape {shape}, but must be {ndim}×{result_ndim + 1}: a row for each of the "
            "texture's axes, and a column for each of the result's and then the offset"
        )


def _checked_matrix(
    matrix: np.ndarray, ndim: int, result_ndim: int
) -> tuple[tuple[float, ...], ...]:
    check_matrix_shape(matrix.shape, ndim, result_ndim)
    if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise ValueError("matrix must hold finite real numbers")
    if len(matrix) > ndim and matrix[-1].tolist() != [0] * result_ndim + [1]:
        raise ValueError(
            f"the last row of a homogeneous matrix must be 0, ..., 1; not {matrix[-1]}"
        )
    return tuple(map(tuple, matrix[:ndim].astype(float).tolist()))


def coordinates_at(geometry: AxisGeometry, indices: np.ndarray) -> np.ndarray:
    """Give the coordinates at fractional indices, which may be off the grid."""
    if (nodes := geometry.nodes) is None:
        return np.asarray(geometry.origin + geometry.spacing * indices)
    turns = indices // (len(nodes) - 1) if geometry.period else 0
    indices = indices - turns * (len(nodes) - 1)
    cell = np.clip(indices, 0, len(nodes) - 2).astype(int)
    inside = nodes[cell] + (indices - cell) * np.diff(nodes)[cell]
    return np.asarray(inside + turns * (nodes[-1] - nodes[0]))
