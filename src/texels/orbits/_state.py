"""The state of a run: its inputs, its settings, and what is known of each particle."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.orbits._background import Background
from texels.orbits._events import Events, Status
from texels.orbits._particles import Particles
from texels.orbits._records import RecordArray
from texels.orbits.collisions._operator import CollisionSettings, CollisionState, Tallies
from texels.orbits.diagnostics._accumulators import MomentumAverages, TrajectoryBuffer
from texels.runtime import Native, real_number


@dataclass(frozen=True)
class Settings:
    """The checked options of `trace`. `method` is the name of a pusher.

    Within a run, time is that of the orbits and is never negative. The user's clock runs
    `acceleration` times as fast, and backwards if `direction` is -1.
    """

    method: str
    dt: float | None
    tolerance: float
    relativistic: bool
    dtype: np.dtype
    interval: float | None
    poincare: int
    direction: int = 1
    acceleration: float = 1.0
    collisions: CollisionSettings | None = None

    def clock_time(self, time: Any) -> Any:
        """Convert times within the run to the user's clock."""
        return time * (self.direction * self.acceleration) + 0.0

    def clock_duration(self, duration: float) -> float:
        """Convert a duration to the user's clock, without the error of dividing and multiplying."""
        exact = float(self.clock_time(duration))
        return exact if self.acceleration == 1 else float(f"{exact:.15g}")

    def trajectory_length(self, duration: float) -> int:
        """Count the points of a trajectory that is saved from time 0 to `duration`."""
        return int(floor_ratio(duration / self.interval)) + 1 if self.interval else 0


@dataclass(frozen=True)
class ParticleState:
    """What kernels read and write, as arrays with a row for each particle.

    The same class holds the arrays on the host, on a GPU, and inside a kernel. The pusher chooses
    the kind of `coordinates`. A lost particle keeps those of its last whole step.
    """

    coordinates: RecordArray[Any]
    status: Native  # a `Status`, or `RUNNING`
    steps: Native
    dt: Native  # the fixed step, or the next that an adaptive pusher will try
    mass_per_charge: Native  # times the Lorentz factor, if the run is relativistic
    events: Events
    trajectory: TrajectoryBuffer
    inverse_gamma_squared: Native = None  # see `Inertia`
    collisions: CollisionState | None = None


class InitialValues(NamedTuple):
    """What the diagnostics need to know of each particle's start."""

    pitch: np.ndarray
    field_strength: np.ndarray
    psi: np.ndarray
    toroidal_momentum: np.ndarray  # p_phi / q, in Wb/rad


class Markers(NamedTuple):
    """All the arrays of a run that have a row for each particle, on the host."""

    state: ParticleState
    time: np.ndarray  # when the particle was lost, or how far it has been followed
    initial: InitialValues
    momentum_averages: MomentumAverages


@dataclass(frozen=True)
class OrbitRun:
    """Everything that is needed to report on a trace, to save it, or to go on with it."""

    background: Background
    particles: Particles
    settings: Settings
    duration: float
    markers: Markers
    tallies: Tallies | None

    @property
    def unfinished(self) -> np.ndarray:
        """A mask of the particles that are confined but have not reached `duration`."""
        return unfinished(self.markers, self.duration)


def unfinished(markers: Markers, duration: float) -> np.ndarray:
    """Make a mask of the particles that are confined but have not reached `duration`."""
    return np.asarray((markers.state.status == Status.CONFINED) & (markers.time < duration))


def checked_duration(duration: float) -> float:
    """Check a duration, which is negative for a run that goes back in time."""
    if not math.isfinite(duration := real_number("duration", duration)):
        raise ValueError(f"duration must be finite, not {duration}")
    return duration


def floor_ratio(ratio: Any) -> Any:
    """Round a ratio of times down, unless only rounding error keeps it from being whole."""
    return np.where(_is_nearly_whole(ratio), np.rint(ratio), np.floor(ratio))


def ceil_ratio(ratio: Any) -> Any:
    """Round a ratio of times up, unless only rounding error keeps it from being whole."""
    return np.where(_is_nearly_whole(ratio), np.rint(ratio), np.ceil(ratio))


def _is_nearly_whole(ratio: Any) -> Any:
    return abs(ratio - np.rint(ratio)) <= 1e-9 + 1e-14 * ratio
