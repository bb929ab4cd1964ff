"""The diagnostics that kernels gather as they go, in arrays with a row for each particle."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Value, when
from texels.orbits._records import RecordArray


@dataclass(frozen=True)
class TrajectoryBuffer:
    """Each particle's coordinates at the multiples of the interval. Those not reached are NaN."""

    points: RecordArray[Any]

    @classmethod
    def initial(cls, coordinates: RecordArray[Any], length: int) -> TrajectoryBuffer:
        """Start from the coordinates at time 0. `length` is 1, or 0 if no trajectory is wanted."""
        return cls(RecordArray(coordinates.kind, coordinates.array[:, None][:, :length].copy()))

    def extended(self, length: int) -> TrajectoryBuffer:
        """Copy the buffer on the host, with space for `length` points of each particle."""
        old = self.points.array
        points = RecordArray.full(self.points.kind, (len(old), length), np.nan, old.dtype)
        points.array[:, : old.shape[1]] = old
        return TrajectoryBuffer(points)

    def filled_length(self) -> np.ndarray:
        """Count, on the host, the points that each particle has saved."""
        return np.asarray(np.isfinite(self.points.array[..., 0]).sum(axis=1))

    def save(self, particle: Value, index: Value, coordinates: Any) -> None:
        """Inside a kernel, store a particle's point number `index` if the buffer is that long."""
        with when(index < self.points.array.shape[1]):
            self.points[particle, index] = coordinates


class StepSum(NamedTuple):
    """A sum over some steps, and the number of those steps."""

    total: Any
    steps: Any


@dataclass(frozen=True)
class MomentumAverages:
    """The change in p_phi / q since the start, summed over an early and a late window of steps.

    The value at one instant of a full orbit wobbles within a gyration. The difference between the
    two means is free of that wobble.
    """

    early: RecordArray[StepSum]
    late: RecordArray[StepSum]

    @classmethod
    def initial(cls, n: int) -> MomentumAverages:
        """Start with both windows empty."""
        return cls(*(RecordArray.full(StepSum, (n,), 0, float) for _ in range(2)))

    def without_late_window(self) -> MomentumAverages:
        """Empty the late window, which is no longer at the end once a run is made longer."""
        return MomentumAverages(self.early, RecordArray(StepSum, np.zeros_like(self.late.array)))

    def add(self, particle: Value, amount: StepSum, is_early: Value, is_late: Value) -> None:
        """Inside a kernel, add some of a particle's steps to the windows in which they lie."""
        for window, within in (self.early, is_early), (self.late, is_late):
            with when(within):
                old = window[particle]
                window[particle] = StepSum(old.total + amount.total, old.steps + amount.steps)

    def change(self) -> np.ndarray:
        """Give the late mean less the early mean, which is NaN if either window is empty."""
        early, late = self.early.columns, self.late.columns
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(late.total / late.steps - early.total / early.steps)
