"""Dividing a run's particles among other processes, and gathering them again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from texels.orbits._background import Background
from texels.orbits._records import assign_rows, map_arrays
from texels.orbits._result import Result
from texels.orbits._run import check_memory, extend, push, resumed_duration, warn_if_unfinished
from texels.orbits._state import Markers, Settings
from texels.orbits.collisions._operator import Tallies
from texels.runtime import CPU


class SharedInputs(NamedTuple):
    """What all the particles of a run have in common. Each worker is sent it once."""

    background: Background
    settings: Settings
    duration: float


class PartitionedRun:
    """A run whose particles are advanced elsewhere, some rows at a time.

    It goes on from `start` for `duration` more. A worker calls
    `advance_rows(shared, device, take_rows(rows))`, and what that gives goes to `put_rows`.
    """

    def __init__(self, start: Result, duration: float) -> None:
        run = start._run
        duration = resumed_duration(run, duration)
        check_memory(len(start), run.settings, duration, CPU)
        self.shared = SharedInputs(run.background, run.settings, duration)
        self._run = extend(replace(run, markers=map_arrays(np.copy, run.markers)), duration)
        # Workers lengthen the trajectories, so that what is sent to them is small.
        state = replace(self._run.markers.state, trajectory=run.markers.state.trajectory)
        self._start = self._run.markers._replace(state=state)

    def take_rows(self, rows: slice) -> Markers:
        """Copy the starting state of some particles, to be sent to a worker."""
        return map_arrays(lambda array: np.ascontiguousarray(array[rows]), self._start)

    @staticmethod
    def advance_rows(
        shared: SharedInputs, device: str, markers: Markers
    ) -> tuple[Markers, Tallies | None]:
        """On a worker, advance some particles to the end of the run."""
        background, settings, duration = shared
        check_memory(len(markers.time), settings, duration, device)
        trajectory = markers.state.trajectory.extended(settings.trajectory_length(duration))
        markers = markers._replace(state=replace(markers.state, trajectory=trajectory))
        return push(background, settings, duration, markers, device, None)

    def put_rows(self, rows: slice, advanced: tuple[Markers, Tallies | None]) -> None:
        """Store the particles that have come back from a worker."""
        markers, tallies = advanced
        assign_rows(self._run.markers, rows, markers)
        self._run = replace(self._run, tallies=map_arrays(np.add, self._run.tallies, tallies))

    def result(self) -> Result:
        """Give the result so far, with a warning if some particles have not come back."""
        warn_if_unfinished(self._run, stacklevel=4)
        return Result(self._run)
