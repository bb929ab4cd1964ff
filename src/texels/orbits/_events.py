"""Events along an orbit: the wall, the grid's edge, a bounce, the midplane and the plane phi = 0.

Events are rare. After each step a pusher makes cheap tests in all its lanes, which give
`EventFlags`. Only for a flagged particle does it call `Events.handle`, which locates each event
within the step and records it. An event sees the step through the `Step` protocol, so it does not
depend on the pusher's coordinates.

Each class here holds arrays with a row for each particle.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from texels.compiler import Value, when, where
from texels.orbits._records import RecordArray
from texels.orbits.fields._geometry import Geometry, PoloidalPoint
from texels.runtime import Native


class Status(IntEnum):
    """How a particle's orbit ended. An invalid particle counts as neither lost nor confined.

    `LEFT_GRID` means that it left the region where the field is known, which in VMEC is the plasma.
    `THERMALISED` means that collisions slowed it to `stop_energy`.

    >>> import texels as tx
    >>> tx.orbits.Status(1).name
    'HIT_WALL'
    """

    CONFINED = 0
    HIT_WALL = 1
    LEFT_GRID = 2
    INVALID = 3
    THERMALISED = 4


RUNNING = -1
"""The status of a particle while kernels are advancing it. No result holds it."""
NEAR_WALL = -2
"""The status of a guiding centre that is to go on as a full orbit. No result holds it."""


class MidplaneCrossing(NamedTuple):
    """An upward crossing of the midplane, at the toroidal angle 2π `turns` + `phi`."""

    time: Any
    turns: Any
    phi: Any


class PoincarePoint(NamedTuple):
    """Where and when an orbit passed through the half-plane phi = 0."""

    R: Any
    Z: Any
    time: Any


class Step(Protocol):
    """One step of one particle, within which events can be located."""

    @property
    def dt(self) -> Value:
        """The length of the step in time."""

    def poloidal_chord(self) -> tuple[PoloidalPoint, PoloidalPoint]:
        """Give (R, Z) at the start and at the end of the step."""

    def coordinates_on_chord(self, fraction: Value) -> Any:
        """Give the pusher's coordinates at this fraction of the way along the poloidal chord."""

    def boundary_crossing(self) -> tuple[Value, Any]:
        """Give the fraction of the step at which the flux label reached 1, and the coordinates."""

    def midplane_crossing(self, height: Value) -> tuple[Value, Value]:
        """Give the time and phi at which the guiding centre rose through Z = `height`."""

    def poincare_crossing(self) -> tuple[Value, PoincarePoint]:
        """Give whether phi was increasing as it passed through zero, and the point at which it did."""


class EventFlags(NamedTuple):
    """Which events a step may hold."""

    failed: Value  # the equations of motion broke down
    near_boundary: Value  # the step is long enough to reach the wall or the grid's edge
    bounced: Value  # v∥ changed sign
    crossed_midplane: Value
    crossed_poincare_plane: Value
    left_plasma: Value | None  # None unless orbits end at the last closed surface


@dataclass(frozen=True)
class BoundaryEvent:
    """The end of an orbit on the wall, or on the grid's edge."""

    coordinates: RecordArray[Any]  # at the impact
    delay: Native  # the time from the particle's last whole step to the impact
    side: Native  # the index in `Geometry.sides` of what was hit, or -1

    @classmethod
    def initial(cls, coordinates: RecordArray[Any]) -> BoundaryEvent:
        """Start with the particles' own coordinates, which is right for one that is lost at once."""
        n, dtype = len(coordinates.array), coordinates.array.dtype
        return cls(coordinates.astype(dtype), np.zeros(n, dtype), np.full(n, -1, np.int32))

    def handle(self, geometry: Geometry, status: Native, particle: Value, step: Step) -> None:
        """End the orbit if the step's chord meets a side."""
        fraction, side = geometry.first_hit(*step.poloidal_chord())
        with when(side >= 0):
            on_wall = side < geometry.wall_sides
            status[particle] = where(on_wall, int(Status.HIT_WALL), int(Status.LEFT_GRID))
            self.side[particle] = side
            self.coordinates[particle] = step.coordinates_on_chord(fraction)
            self.delay[particle] = fraction * step.dt

    def leave_plasma(self, status: Native, particle: Value, step: Step) -> None:
        """End the orbit on the last closed surface."""
        fraction, self.coordinates[particle] = step.boundary_crossing()
        status[particle] = int(Status.LEFT_GRID)
        self.delay[particle] = fraction * step.dt


@dataclass(frozen=True)
class BounceEvent:
    """A change in the sign of v∥, which shows that a particle is trapped."""

    v_parallel_sign: Native  # the sign at the start, or 0 once it has changed

    def handle(self, particle: Value) -> None:
        """Mark the particle as having bounced."""
        self.v_parallel_sign[particle] = 0


@dataclass(frozen=True)
class PoincareEvent:
    """A pass through the half-plane phi = 0, in either direction."""

    turns: Native  # passes with phi increasing, less those with phi decreasing
    count: Native  # passes in either direction
    points: RecordArray[PoincarePoint]  # the first few of them, padded with NaN

    @classmethod
    def initial(cls, n: int, capacity: int, dtype: np.dtype) -> PoincareEvent:
        """Make space for `capacity` points of each of `n` particles."""
        points = RecordArray.full(PoincarePoint, (n, capacity), np.nan, dtype)
        return cls(np.zeros(n, np.int64), np.zeros(n, np.int64), points)

    def handle(self, particle: Value, step: Step) -> None:
        """Count the pass, and keep its point if there is still space."""
        forwards, point = step.poincare_crossing()
        self.turns[particle] = self.turns[particle] + where(forwards, 1, -1)
        count = self.count[particle]
        with when(count < self.points.array.shape[1]):
            self.points[particle, count] = point
        self.count[particle] = count + 1


@dataclass(frozen=True)
class MidplaneEvent:
    """An upward crossing of the midplane by the guiding centre, which times the poloidal period.

    The guiding centre that is estimated from a full orbit wobbles, and could cross many times in
    one pass. Its crossing therefore counts only when `armed`, which it becomes by going
    `hysteresis` below the midplane.

    A field line in a `Field3D` is timed instead as it passes outboard of the magnetic axis, and is
    armed by passing inboard of it.
    """

    height: Native  # Z of the weakest field on the flux surface where the particle started
    hysteresis: Native
    armed: Native
    count: Native
    first: RecordArray[MidplaneCrossing]
    latest: RecordArray[MidplaneCrossing]  # zero until there have been two crossings

    @classmethod
    def initial(cls, height: np.ndarray, hysteresis: np.ndarray, dtype: np.dtype) -> MidplaneEvent:
        """Start with no crossings, and with no particle armed."""
        n = len(height)
        return cls(
            height.astype(dtype),
            hysteresis.astype(dtype),
            armed=np.zeros(n, np.int8),
            count=np.zeros(n, np.int64),
            first=RecordArray.full(MidplaneCrossing, (n,), 0, dtype),
            latest=RecordArray.full(MidplaneCrossing, (n,), 0, dtype),
        )

    def threshold(self, particle: Value) -> tuple[Value, Value]:
        """Give whether the particle is armed, and the height at which that next changes."""
        armed = self.armed[particle] != 0
        return armed, self.height[particle] - where(armed, 0, self.hysteresis[particle])

    def handle(self, particle: Value, step: Step, turns: Value) -> None:
        """Record a crossing that came after `turns` whole turns in phi."""
        time, phi = step.midplane_crossing(self.height[particle])
        crossing, count = MidplaneCrossing(time, turns, phi), self.count[particle]
        with when(count == 0):
            self.first[particle] = crossing
        with when(count != 0):
            self.latest[particle] = crossing
        self.count[particle] = count + 1


@dataclass(frozen=True)
class Events:
    """What has been recorded of every kind of event."""

    boundary: BoundaryEvent
    bounce: BounceEvent
    midplane: MidplaneEvent
    poincare: PoincareEvent

    def handle(
        self, geometry: Geometry, status: Native, particle: Value, step: Step, flags: EventFlags
    ) -> None:
        """Record the events in one particle's step. A step that ends the orbit holds no others."""
        with when(flags.failed):
            status[particle] = int(Status.INVALID)
        with when(flags.near_boundary & ~flags.failed):
            self.boundary.handle(geometry, status, particle, step)
        if flags.left_plasma is not None:
            with when(flags.left_plasma & (status[particle] == RUNNING)):
                self.boundary.leave_plasma(status, particle, step)
        with when(status[particle] == RUNNING):
            with when(flags.bounced):
                self.bounce.handle(particle)
            with when(flags.crossed_midplane):
                self.midplane.handle(particle, step, self.poincare.turns[particle])
            with when(flags.crossed_poincare_plane):
                self.poincare.handle(particle, step)
