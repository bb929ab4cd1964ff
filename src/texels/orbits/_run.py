"""Starting a run and advancing it, with any pusher."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from texels.orbits._background import Background
from texels.orbits._coordinates import dot_products, norms
from texels.orbits._events import (
    RUNNING,
    BounceEvent,
    BoundaryEvent,
    Events,
    MidplaneEvent,
    PoincareEvent,
    PoincarePoint,
    Status,
)
from texels.orbits._particles import Particles, lorentz_factor
from texels.orbits._records import BATCH, in_batches, map_arrays
from texels.orbits._state import (
    InitialValues,
    Markers,
    OrbitRun,
    ParticleState,
    Settings,
    checked_duration,
    unfinished,
)
from texels.orbits.collisions._coefficients import PlasmaTable
from texels.orbits.collisions._operator import CollisionOperator, CollisionState, Tallies
from texels.orbits.diagnostics._accumulators import MomentumAverages, TrajectoryBuffer
from texels.orbits.fields._polygons import encloses, moved_inside
from texels.orbits.pushers import find_pusher
from texels.orbits.pushers._forces import Forces
from texels.orbits.pushers._protocol import InitialConditions, Integration, Problem, Stage
from texels.runtime import (
    CPU,
    Call,
    Native,
    check_fits,
    first_true,
    move,
    to_host,
    wait,
)

Progress = Callable[[float], object]

# In Larmor radii. The guiding centre that is estimated from a full orbit wobbles by less.
MIDPLANE_HYSTERESIS = 0.25
START_BATCH = BATCH
# A launch aims to last this long. Between launches, lost particles are dropped and Ctrl-C is seen.
LAUNCH_SECONDS = 0.1
MIN_LAUNCH_STEPS, MAX_LAUNCH_STEPS = 64, 2**20
# The host's peak for one particle, without its saved points. A GPU needs half of it.
BYTES_PER_PARTICLE = 900
# A particle that is outside the wall by less than this fraction of its radius is taken to be on it.
ON_WALL = 1e-6
# Likewise in the flux label, for the last closed surface, which a grid places only about this well.
ON_BOUNDARY = 4e-3


def check_memory(n: int, settings: Settings, duration: float, device: str) -> None:
    """Refuse a run of `n` particles that would not fit on the device or on the host."""
    pusher, points = find_pusher(settings.method), settings.trajectory_length(duration)
    numbers = (
        len(pusher.coordinates._fields) * points + len(PoincarePoint._fields) * settings.poincare
    )
    saved = settings.dtype.itemsize * numbers
    what = f"tracing {n:,} particles with {points + settings.poincare:,} saved points each"
    if device != CPU:
        check_fits(n * (BYTES_PER_PARTICLE / 2 + saved), device, what)
    check_fits(n * (BYTES_PER_PARTICLE + saved * pusher.trajectory_copies), CPU, what)


def start_run(background: Background, particles: Particles, settings: Settings) -> OrbitRun:
    """Make a run of no duration, and warn of invalid particles and of too long a step."""
    start = partial(_start_markers, background, particles, settings)
    n = len(particles)
    markers = in_batches(start, n, START_BATCH)
    run = OrbitRun(
        background, particles, settings, 0.0, markers, Tallies.empty(settings.collisions)
    )
    if message := find_pusher(settings.method).step_warning(run):
        warnings.warn(message, stacklevel=3)
    invalid = markers.state.status == Status.INVALID
    if (at := first_true(invalid)) is not None:
        warnings.warn(
            f"{invalid.sum():,} of {n:,} particles are invalid: they start off the grid, "
            f"outside the wall, or with a number that is not finite (the first is row {at[0]})",
            stacklevel=3,
        )
    return run


def _initial_conditions(
    background: Background, particles: Particles, settings: Settings, rows: slice
) -> InitialConditions:
    position, velocity = particles.position[rows], particles.velocity[rows]
    mass_per_charge, inside = particles.mass[rows] / particles.charge[rows], np.True_
    if settings.direction < 0:
        velocity, mass_per_charge = -velocity, -mass_per_charge
    if background.wall is not None:
        position, inside = _within_wall(background.wall, position)
    local, speed = background.at_cartesian(position), norms(velocity)
    if background.ends_at_boundary and (local.label >= 1).any():
        position = _within_boundary(background, position, local.label)
        local = background.at_cartesian(position)
    B, psi, label = local
    if settings.relativistic:
        mass_per_charge = mass_per_charge * lorentz_factor(speed**2)
    v_dot_B = dot_products(velocity, B)
    valid = np.isfinite(psi + v_dot_B + speed + mass_per_charge) & inside
    if background.ends_at_boundary:
        valid &= label <= 1 + ON_WALL
    status = np.where(valid, np.int8(Status.CONFINED), np.int8(Status.INVALID))
    motion = position, velocity, speed, mass_per_charge
    field = B, norms(B), v_dot_B, psi, label
    return InitialConditions(*motion, *field, status, particles.guiding_centre)


def _within_wall(wall: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, Any]:
    """Move the points that are on the wall to just inside it, and say which are then inside."""
    x, y, Z = position.T
    R = np.sqrt(x * x + y * y)
    inside = encloses(wall, R, Z)
    if not inside.all():
        rows, position = np.flatnonzero(~inside), position.copy()
        moved = moved_inside(wall, np.column_stack([R[rows], Z[rows]]), ON_WALL * wall[:, 0].max())
        on_wall = np.isfinite(moved[:, 0])
        rows, moved = rows[on_wall], moved[on_wall]
        position[rows, :2] *= (moved[:, 0] / R[rows])[:, None]
        position[rows, 2], inside[rows] = moved[:, 1], True
    return position, inside


def _within_boundary(background: Background, position: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Move the points that are on the last closed surface to just inside it, by Newton's method."""
    rows, position = np.flatnonzero((label >= 1) & (label < 1 + ON_BOUNDARY)), position.copy()
    x, step = position[rows], ON_WALL * background.data.R[-1]
    for _ in range(3):
        here, *beside = (background.at_cartesian(x + dx).label for dx in (0, *step * np.eye(3)))
        slope = (np.transpose(beside) - here[:, None]) / step
        x = x - slope * ((here - (1 - ON_WALL)) / dot_products(slope, slope))[:, None]
    position[rows] = np.where(np.isfinite(x), x, position[rows])
    return position


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _start_markers(
    background: Background, particles: Particles, settings: Settings, rows: slice
) -> Markers:
    """Make the arrays of these rows of the particles, at time 0."""
    given = _initial_conditions(background, particles, settings, rows)
    start = find_pusher(settings.method).start(background, settings, given)
    n, dtype = len(given.position), settings.dtype
    coordinates = start.coordinates.astype(dtype)
    larmor_radius = abs(given.mass_per_charge) * given.speed / given.field_strength
    midplane_height = background.data.midplane_height(given.psi)
    events = Events(
        BoundaryEvent.initial(coordinates),
        BounceEvent(np.nan_to_num(start.v_parallel_sign).astype(dtype)),
        MidplaneEvent.initial(midplane_height, MIDPLANE_HYSTERESIS * larmor_radius, dtype),
        PoincareEvent.initial(n, settings.poincare, dtype),
    )
    state = ParticleState(
        coordinates,
        start.status,
        steps=np.zeros(n, np.int64),
        dt=start.dt,
        mass_per_charge=start.mass_per_charge,
        events=events,
        trajectory=TrajectoryBuffer.initial(coordinates, settings.trajectory_length(0)),
    )
    if settings.relativistic and not background.conserves_energy:
        state = replace(state, inverse_gamma_squared=lorentz_factor(given.speed**2) ** -2)
    if settings.collisions is not None:
        constants = particles.mass[rows], particles.charge[rows], particles.weight[rows]
        identity = (rows.start or 0) + np.arange(n)
        state = replace(state, collisions=CollisionState.initial(identity, *constants))
    pitch = settings.direction * given.v_dot_B / (given.speed * given.field_strength)
    initial = InitialValues(pitch, given.field_strength, given.psi, start.toroidal_momentum)
    return Markers(state, np.zeros(n), initial, MomentumAverages.initial(n))


def resumed_duration(run: OrbitRun, more: float) -> float:
    """Give the duration that a run will have when it has gone on for `more`, on the user's clock."""
    if (more := checked_duration(more)) * run.settings.direction < 0:
        way, sign = ("back", "positive") if more > 0 else ("forwards", "negative")
        raise ValueError(f"this run goes {way} in time, so duration cannot be {sign}: {more:g}")
    return run.duration + abs(more) / run.settings.acceleration


def extend(run: OrbitRun, duration: float) -> OrbitRun:
    """Give a run that is to reach `duration`. It has a new trajectory, and shares other arrays."""
    state, averages = run.markers.state, run.markers.momentum_averages
    trajectory = state.trajectory.extended(run.settings.trajectory_length(duration))
    markers = run.markers._replace(
        state=replace(state, trajectory=trajectory),
        momentum_averages=averages.without_late_window() if duration > run.duration else averages,
    )
    return replace(run, duration=duration, markers=markers)


def advance(run: OrbitRun, duration: float, device: str, progress: Progress | None) -> OrbitRun:
    """Give a new run that has reached `duration`, or as far as it got before Ctrl-C."""
    run = extend(run, duration)
    markers, tallies = push(run.background, run.settings, duration, run.markers, device, progress)
    run = replace(run, markers=markers, tallies=map_arrays(np.add, run.tallies, tallies))
    warn_if_unfinished(run, stacklevel=4)
    return run


def warn_if_unfinished(run: OrbitRun, stacklevel: int) -> None:
    """Warn if Ctrl-C stopped the run before every particle was done."""
    if count := run.unfinished.sum():
        message = f"interrupted, with {count:,} particles unfinished; resume goes on"
        warnings.warn(message, stacklevel=stacklevel)


def push(
    background: Background,
    settings: Settings,
    duration: float,
    markers: Markers,
    device: str,
    progress: Progress | None,
) -> tuple[Markers, Tallies | None]:
    """Advance markers to `duration`, and give them with what their collisions have added.

    Of the given arrays, only the trajectory may be written to.
    """
    with Call(device=device):
        collisions = _collision_operator(background, settings, device)
        integrate = partial(
            _integrate, background, settings, duration, collisions, device, progress
        )
        pusher = find_pusher(settings.method)
        markers = pusher.advance(background, settings, duration, markers, integrate)
        return markers, None if collisions is None else map_arrays(to_host, collisions.tallies)


def _collision_operator(
    background: Background, settings: Settings, device: str
) -> CollisionOperator | None:
    options, tallies = settings.collisions, Tallies.empty(settings.collisions)
    if options is None or tallies is None or background.plasma is None:
        return None
    return CollisionOperator(
        PlasmaTable.build(background.plasma._profiles, device),
        map_arrays(partial(move, device=device), tallies),
        seed=np.uint64(options.seed),
        acceleration=np.float32(settings.acceleration),
        stop_energy=options.stop_energy,
        max_energy=np.float32(options.max_energy),
    )


def _integrate(
    background: Background,
    settings: Settings,
    duration: float,
    collisions: CollisionOperator | None,
    device: str,
    progress: Progress | None,
    stage: Stage,
    markers: Markers,
) -> Markers:
    """Advance the particles of one stage of a pusher."""
    active, trajectory = unfinished(markers, duration) & stage.rows, markers.state.trajectory

    def upload(array: np.ndarray, floats: Any = settings.dtype) -> Native:
        kind = floats if array.dtype.kind == "f" else array.dtype
        must_copy = device == CPU and array is not trajectory.points.array
        return move(np.array(array, kind) if must_copy else array, device, kind)

    def report(fraction: float) -> None:
        if progress is not None:
            progress(float(np.interp(fraction, (0, 1), stage.progress)))

    status = np.where(active, np.int8(RUNNING), markers.state.status)
    state = replace(
        map_arrays(upload, replace(markers.state, status=status, collisions=None)),
        collisions=map_arrays(partial(upload, floats=np.float64), markers.state.collisions),
    )
    problem = Problem(
        background=background,
        forces=Forces.build(background, settings),
        geometry=background.geometry(settings.dtype, device),
        collisions=collisions,
        settings=settings,
        duration=duration,
        markers=markers,
        active=active,
        state=state,
        device=device,
        upload=upload,
    )
    integration = stage.prepare(problem)
    _launch_until_done(integration, problem, np.flatnonzero(active), progress and report)
    if stage.progress[0] and not active.any():
        report(1)
    pushed = integration.download()

    status = pushed.state.status
    reached = np.clip(pushed.time + pushed.state.events.boundary.delay, 0, duration)
    reached = np.where(status == Status.CONFINED, duration, reached)
    status[status == RUNNING] = Status.CONFINED
    return pushed._replace(time=np.where(active, reached, markers.time))


def _launch_until_done(
    integration: Integration, problem: Problem, active: np.ndarray, progress: Progress | None
) -> None:
    """Launch the kernel on the particles that are still running, until none is or until Ctrl-C."""
    running, steps = move(active, problem.device), MIN_LAUNCH_STEPS
    try:
        while len(running):
            began = time.perf_counter()
            integration.launch(running, steps)
            wait(problem.device)
            growth = min(2, LAUNCH_SECONDS / max(time.perf_counter() - began, 1e-9))
            steps = int(min(max(steps * growth, MIN_LAUNCH_STEPS), MAX_LAUNCH_STEPS))
            running = running[problem.state.status[running] == RUNNING]
            if progress is not None:
                progress(1 - float((1 - integration.fraction_done(running)).sum()) / len(active))
    except KeyboardInterrupt:
        wait(problem.device)
