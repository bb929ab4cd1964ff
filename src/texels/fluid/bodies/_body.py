"""`SampledBody`: a `Body` after it has been checked, and where its motion puts it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import to_host

# A body's distance is known out to this many of the widest cells, and is constant beyond.
REACH = 3.0
WRAPPED = 3.1416  # Angles that wrap stay below this, even in float32.


@dataclass(frozen=True, eq=False)
class Harmonic:
    """The function offset + rate × t + amplitude × sin(2π frequency t + phase), which can be saved."""

    offset: Any = 0.0
    rate: Any = 0.0
    amplitude: Any = 0.0
    frequency: Any = 0.0
    phase: Any = 0.0

    def __call__(self, t: float) -> Any:
        angle = np.multiply(self.frequency, 2 * math.pi * t) + self.phase
        return np.multiply(self.rate, t) + self.offset + np.sin(angle) * self.amplitude

    @property
    def is_constant(self) -> bool:
        return not np.any(self.rate) and not np.any(np.multiply(self.amplitude, self.frequency))


class SampledShape(NamedTuple):
    """A signed distance on a grid of its own, with sample `i` at `origin + i * spacing`."""

    distance: np.ndarray
    origin: np.ndarray
    spacing: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        return np.asarray(self.origin + (np.array(self.distance.shape) - 1) / 2 * self.spacing)

    def centroid(self) -> np.ndarray:
        """Give the centre of the solid's volume."""
        solid = np.clip(0.5 - self.distance / self.spacing.max(), 0, 1)
        axes = range(solid.ndim)
        profiles = [solid.sum(tuple(j for j in axes if j != k), np.float64) for k in axes]
        indices = [np.average(np.arange(len(each)), weights=each) for each in profiles]
        return np.asarray(self.origin + indices * self.spacing)


class Pose(NamedTuple):
    """Where a body is at some time, and how it is moving."""

    centre: np.ndarray
    rotation: np.ndarray  # a matrix
    velocity: np.ndarray  # of the centre
    spin: np.ndarray  # the matrix that gives a point's extra velocity from its arm


@dataclass(frozen=True, eq=False)
class SampledBody:
    """A body with its shape at rest. `position` and `angle` are functions of time."""

    name: str
    shape: SampledShape
    centre: np.ndarray
    position: Callable[[float], Any]
    angle: Callable[[float], Any]
    scalars: dict[str, float]

    @cached_property
    def moves(self) -> bool:
        return not all(
            isinstance(f, Harmonic) and f.is_constant for f in (self.position, self.angle)
        )

    @cached_property
    def radius(self) -> float:
        """The distance from the centre to the furthest point of the surface."""
        distance, origin, spacing = self.shape
        surface = origin + np.argwhere(np.abs(distance) <= spacing.max()) * spacing
        return float(np.linalg.norm(surface - self.centre, axis=1).max(initial=0))

    def coordinates(self, t: float) -> np.ndarray:
        """Give the displacement and then the angle, or the rotation vector, at a time."""
        ndim = len(self.centre)
        position = self._numbers("position", self.position(t), ndim, t)
        return np.array(position + self._numbers("angle", self.angle(t), 2 * ndim - 3, t))

    def _numbers(self, what: str, given: Any, length: int, t: float) -> list[float]:
        numbers: list[float]
        try:
            is_plain = isinstance(given, tuple | list | float)
            numbers = np.ravel(np.asarray(given if is_plain else to_host(given), float)).tolist()
        except (TypeError, ValueError):
            numbers = []
        if numbers == [0]:
            return numbers * length
        if len(numbers) != length or not all(map(math.isfinite, numbers)):
            wanted = "one finite number" if length == 1 else f"{length} finite components"
            raise ValueError(
                f"the {what} of {self.name} at t = {t:g} must be {wanted}, not {given!r}"
            )
        return numbers

    def change(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Subtract coordinates. An angle may wrap at half a turn, as those of `arctan2` and SciPy do."""
        ndim, change = len(self.centre), end - start
        turn = math.hypot(*end[ndim:])
        if math.hypot(*change[ndim:]) > math.pi and max(turn, math.hypot(*start[ndim:])) < WRAPPED:
            change[ndim:] -= end[ndim:] * (2 * math.pi / max(turn, 1e-300))
        return np.asarray(change)

    def travel(self, change: np.ndarray) -> float:
        """Bound how far any point of the surface moves with this change of the coordinates."""
        ndim = len(self.centre)
        return math.hypot(*change[:ndim]) + self.radius * math.hypot(*change[ndim:])

    def pose(self, t: float, interval: float) -> Pose:
        """Give the pose at `t`. Rates are second-order differences back to `t - 2 * interval`."""
        ndim, now = len(self.centre), self.coordinates(t)
        rates = np.zeros_like(now)
        if self.moves:
            near, far = (-self.change(now, self.coordinates(t - k * interval)) for k in (1, 2))
            rates = (2 * near - far / 2) / interval
        rotation, spin = _rotation(now[ndim:], rates[ndim:])
        return Pose(self.centre + now[:ndim], rotation, rates[:ndim], spin)


def _cross_matrix(v: np.ndarray) -> np.ndarray:
    """Give the matrix that takes the cross product with `v`."""
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def _rotation(angle: np.ndarray, rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the matrices of a rotation and of its angular velocity, by Rodrigues' formula in 3D."""
    if len(angle) == 1:
        cos, sin = math.cos(angle[0]), math.sin(angle[0])
        return np.array([[cos, -sin], [sin, cos]]), np.array([[0, -rate[0]], [rate[0], 0]])
    turn = math.hypot(*angle)
    if not turn:
        return np.eye(3), _cross_matrix(rate)
    axis, versine = _cross_matrix(angle / turn), 2 * math.sin(turn / 2) ** 2
    rotation = np.eye(3) + math.sin(turn) * axis + versine * axis @ axis
    jacobian = np.eye(3) + versine / turn * axis + (1 - math.sin(turn) / turn) * axis @ axis
    return rotation, _cross_matrix(jacobian @ rate)
