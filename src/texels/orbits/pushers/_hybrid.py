"""The pusher that follows a guiding centre until it nears the wall, and the full orbit from then.

Both kernels work on the same arrays. A row of coordinates has one more column than either reads,
which says whose coordinates the others are.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from texels.orbits._background import Background
from texels.orbits._coordinates import cartesian, cylindrical, norms
from texels.orbits._events import NEAR_WALL, Status
from texels.orbits._records import RecordArray
from texels.orbits._state import Markers, OrbitRun, Settings, floor_ratio, unfinished
from texels.orbits.fields._evaluation import FLOAT64
from texels.orbits.fields._polygons import points_along
from texels.orbits.pushers._adaptive import AdaptiveIntegration
from texels.orbits.pushers._centres import Conversion, status_after_move
from texels.orbits.pushers._dormand_prince import CentreCoordinates
from texels.orbits.pushers._full_orbit import FullOrbitPusher, choose_step
from texels.orbits.pushers._guiding_centre import GuidingCentrePusher, guiding_centre_equations
from texels.orbits.pushers._protocol import (
    SECONDS,
    InitialConditions,
    Integrate,
    Problem,
    PusherStart,
    Stage,
)
from texels.runtime import CPU

# The full orbit takes over this many Larmor radii from the wall, at pitch 0 in the weakest field.
MARGIN_RADII = 1.5
CENTRES, FULL = GuidingCentrePusher(), FullOrbitPusher()


class HybridCoordinates(NamedTuple):
    """`ParticleCoordinates` if `is_full` is 1, and `CentreCoordinates` if it is 0."""

    first: Any
    second: Any
    third: Any
    fourth: Any
    fifth: Any
    sixth: Any
    is_full: Any


class HybridPusher:
    """Has the speed of guiding centres in the core, and the losses of full orbits."""

    name = "hybrid"
    coordinates = HybridCoordinates
    clock = SECONDS
    has_inertia = True
    is_adaptive = True
    needs_smooth_field = True
    trajectory_copies = 10

    def start(
        self, background: Background, settings: Settings, particles: InitialConditions
    ) -> PusherStart:
        """A particle that starts near the wall is a full orbit from the first, with its own phase."""
        centres, full = (each.start(background, settings, particles) for each in (CENTRES, FULL))
        at = centres.coordinates.columns
        margin = _margin(background) * abs(particles.mass_per_charge) * at.speed
        clearance = background.geometry(FLOAT64, CPU).clearance_on_host(at.R, at.Z)
        if background.ends_at_boundary:
            clearance = np.fmin(clearance, _depth(background, at))
        is_full = (centres.status != Status.CONFINED) | (clearance < margin)
        rows = np.where(is_full[:, None], full.coordinates.array, centres.coordinates.array)
        return PusherStart(
            RecordArray(HybridCoordinates, np.column_stack([rows, is_full])),
            *(np.where(is_full, a, b) for a, b in zip(full[1:], centres[1:], strict=True)),
        )

    def step_warning(self, run: OrbitRun) -> str | None:
        return FULL.step_warning(run)

    def advance(
        self,
        background: Background,
        settings: Settings,
        duration: float,
        markers: Markers,
        integrate: Integrate,
    ) -> Markers:
        """Take all the guiding centres as far as they go, and then all the full orbits."""

        def prepare_centres(problem: Problem) -> AdaptiveIntegration:
            problem = problem._replace(settings=replace(settings, dt=None))
            return AdaptiveIntegration(problem, guiding_centre_equations, _margin(background))

        is_full = markers.state.coordinates.columns.is_full == 1
        stage = Stage(prepare_centres, ~is_full, (0.0, 0.5))
        markers = _tagged(integrate(stage, _read_as(CENTRES.coordinates, markers)), 0)
        was_interrupted = (unfinished(markers, duration) & ~is_full).any()
        markers = _switched(background, settings, markers)
        if was_interrupted:
            return markers
        before, is_full = markers, markers.state.coordinates.columns.is_full == 1
        stage = Stage(FULL.prepare, is_full, (0.5, 1.0))
        markers = _tagged(integrate(stage, _read_as(FULL.coordinates, markers)), 1)
        # The Boris kernel numbers its steps from time 0, although it took only the later ones.
        skipped = floor_ratio(before.time / before.state.dt) - before.state.steps
        skipped = np.where(is_full & unfinished(before, duration), skipped, 0).astype(np.int64)
        return markers._replace(state=replace(markers.state, steps=markers.state.steps - skipped))

    def to_cartesian(
        self, background: Background, coordinates: RecordArray[Any], direction: int
    ) -> tuple[np.ndarray, np.ndarray]:
        position, velocity = _by_kind(
            coordinates, lambda pusher, at: pusher.to_cartesian(background, at, direction)
        )
        return position, velocity

    def toroidal_momentum(
        self, background: Background, coordinates: RecordArray[Any], mass_per_charge: np.ndarray
    ) -> np.ndarray:
        def momentum(pusher: Any, at: RecordArray[Any]) -> list[np.ndarray]:
            return [pusher.toroidal_momentum(background, at, mass_per_charge)[:, None]]

        return _by_kind(coordinates, momentum)[0][:, 0]

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        return min(each.preview_duration(run, particle, length) for each in (CENTRES, FULL))


@np.errstate(all="ignore")
def _by_kind(coordinates: RecordArray[Any], function: Callable[..., Any]) -> list[np.ndarray]:
    """Apply a function of either pusher's coordinates, and take each row from the right one."""
    full, centres = (
        function(pusher, RecordArray(pusher.coordinates, coordinates.array[..., :-1]))
        for pusher in (FULL, CENTRES)
    )
    is_full = coordinates.array[..., -1:] == 1
    return [np.where(is_full, a, b) for a, b in zip(full, centres, strict=True)]


def _margin(background: Background) -> float:
    """Give the distance from the wall at which to switch, over m v / q."""
    outline = background.edge if background.wall is None else background.wall
    R, Z = points_along(outline, 0.01 * background.edge[2, 0])[0].T
    if background.data.axis is None:  # a stellarator's field is not known, or is wild, out there
        return float(MARGIN_RADII * R.max() / abs(background.data.F[-1]))
    strength = norms(background.at(R, 0 * R, Z).B)
    weakest = np.fmin.reduce(strength, initial=norms(background.at(*_on_axis(background)).B)[0])
    return float(MARGIN_RADII / weakest)


def _depth(background: Background, at: CentreCoordinates) -> np.ndarray:
    """Estimate the distance inside the last closed surface, from the flux label and its slope."""
    points, step = cartesian(at.R, at.phi, at.Z), 1e-4 * np.ptp(background.data.R)
    label = background.at_cartesian(points).label
    rises = [background.at_cartesian(points + move).label - label for move in step * np.eye(3)]
    return np.asarray((1 - label) * step / norms(np.column_stack(rises)))


def _on_axis(background: Background) -> np.ndarray:
    R, Z = np.asarray(background.data.axis)
    return np.array([[R], [0.0], [Z]])


def _read_as(kind: Any, markers: Markers) -> Markers:
    """Give the same arrays, with their coordinates named as another kind."""
    state, events = markers.state, markers.state.events
    boundary = replace(events.boundary, coordinates=replace(events.boundary.coordinates, kind=kind))
    state = replace(
        state,
        coordinates=replace(state.coordinates, kind=kind),
        events=replace(events, boundary=boundary),
        trajectory=replace(state.trajectory, points=replace(state.trajectory.points, kind=kind)),
    )
    return markers._replace(state=state)


def _tagged(markers: Markers, is_full: int) -> Markers:
    """Mark the points of the trajectory that a kernel has just saved."""
    points = markers.state.trajectory.points.array
    points[np.isfinite(points[..., 0]) & np.isnan(points[..., -1]), -1] = is_full
    return _read_as(HybridCoordinates, markers)


@np.errstate(all="ignore")
def _switched(background: Background, settings: Settings, markers: Markers) -> Markers:
    """Turn the centres that have neared the wall into particles, at gyrophase 0."""
    state = markers.state
    rows = np.flatnonzero(state.status == NEAR_WALL)
    at = RecordArray(CENTRES.coordinates, state.coordinates.array[rows, :-1].astype(float))
    mass_per_charge = state.mass_per_charge[rows]
    conversion = Conversion(background, mass_per_charge, settings.direction)
    x, v = conversion.particles(*CENTRES.to_cartesian(background, at, 1))
    converted = np.column_stack([x, v, np.ones(len(rows))])
    state.coordinates.array[rows] = state.events.boundary.coordinates.array[rows] = converted
    confined = np.full(len(rows), Status.CONFINED, np.int8)
    state.status[rows] = status_after_move(background, confined, *cylindrical(x))
    dt, strength = state.dt.astype(float), norms(background.at_cartesian(x).B)
    dt[rows] = choose_step(background, settings, mass_per_charge, np.nan_to_num(strength), norms(v))
    return markers._replace(state=replace(state, dt=dt))
