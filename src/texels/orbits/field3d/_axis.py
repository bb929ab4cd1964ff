"""The magnetic axis of a three-dimensional field, about which field lines wind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from texels.compiler import Value
from texels.orbits._coordinates import TWO_PI
from texels.orbits.field3d._grid import GridData
from texels.texture import Texture

SEEDS, STEPS, NEWTON_ITERATIONS = 20, 48, 10

Field = Callable[[np.ndarray, Any, np.ndarray], np.ndarray]
"""Gives (BR, Bphi, BZ) at R, phi and Z, or NaN where it is unknown."""


@np.errstate(all="ignore")
def find_axis(grid: GridData, field: Field) -> np.ndarray | None:
    """Give rows of (R, Z) at even steps of phi over a period, or `None` if there is no axis.

    The axis is an elliptic fixed point of the map that follows field lines for one period. Newton's
    method starts from many places, and the fixed point that most of them reach is taken.
    """
    R, Z = (np.linspace(x[0], x[-1], SEEDS + 2)[1:-1] for x in (grid.R, grid.Z))
    points = np.stack(np.meshgrid(R, Z), axis=-1).reshape(-1, 2)
    cell, identity = grid.spacing[0], np.eye(2)
    offsets = 1e-3 * cell * np.array([[0, 0], [1, 0], [0, 1]])
    for _ in range(NEWTON_ITERATIONS):
        ends = _follow(field, grid.period, points[:, None] + offsets)[-1]
        jacobian = (ends[:, 1:] - ends[:, :1]).swapaxes(1, 2) / (1e-3 * cell)
        determinant = np.linalg.det(jacobian - identity)
        kept = abs(determinant) > 1e-6
        miss = (points - ends[:, 0])[kept]
        move = np.linalg.solve(jacobian[kept] - identity, miss[..., None])[..., 0]
        points = points[kept] + np.clip(move, -8 * cell, 8 * cell)
        # The map keeps area, so this determinant is 2 less its trace.
        is_axis = (abs(move).max(axis=1) < 1e-3 * cell) & (abs(determinant[kept] - 2) < 2.01)
    if not is_axis.any():
        return None
    found = points[is_axis]
    neighbours = (abs(found[:, None] - found).max(axis=2) < 0.1 * cell).sum(axis=1)
    return _follow(field, grid.period, found[neighbours.argmax()])[:-1]


def _follow(field: Field, period: float, points: np.ndarray) -> np.ndarray:
    """Give (R, Z) of field lines at each step of a period, by the classical Runge-Kutta method."""

    def slope(points: np.ndarray, phi: float) -> np.ndarray:
        B = field(points[..., 0], phi, points[..., 1])
        return np.asarray(B[..., ::2] * points[..., :1] / B[..., 1:2])

    path, h = [points], period / STEPS
    for phi in h * np.arange(STEPS):
        k1 = slope(points, phi)
        k2 = slope(points + h / 2 * k1, phi + h / 2)
        k3 = slope(points + h / 2 * k2, phi + h / 2)
        k4 = slope(points + h * k3, phi + h)
        path.append(points := points + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.array(path)


@dataclass(frozen=True)
class MagneticAxis:
    """The axis as an argument for kernels."""

    curve: Any

    @classmethod
    def build(cls, path: np.ndarray, periods: int, dtype: np.dtype) -> Self:
        """Make it from what `find_axis` gives."""
        spacing = TWO_PI / periods / len(path)
        return cls(Texture(path.astype(dtype), 1, "linear", "wrap", spacing=spacing))

    def offset(self, R: Value, phi: Value, Z: Value) -> tuple[Value, Value]:
        """Inside a kernel, give R and Z less those of the axis."""
        axis_R, axis_Z = self.curve.at((phi,))
        return R - axis_R, Z - axis_Z
