"""Starting a run and advancing it, with any pusher."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from texels.orbits._coordinates import dot_products, norms
from texels.orbits._equilibrium import Equilibrium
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
from texels.orbits._records import map_arrays
from texels.orbits._state import (
    InitialValues,
    Markers,
    OrbitRun,
    ParticleState,
    Settings,
    unfinished,
)
from texels.orbits.diagnostics._accumulators import MomentumAverages, TrajectoryBuffer
from texels.orbits.fields._polygons import encloses
from texels.orbits.pushers import find_pusher
from texels.orbits.pushers._protocol import InitialConditions, Integration, Problem
from texels.runtime import CPU, Call, Native, check_fits, first_true, move, run_chunks, wait

Progress = Callable[[float], object]

# In Larmor radii. The guiding centre that is estimated from a full orbit wobbles by less.
MIDPLANE_HYSTERESIS = 0.25
# The particles that are started together: few enough for the cache, and so many that NumPy mostly
# runs without the GIL.
START_BATCH = 1 << 15
# A launch aims to last this long. Between launches, lost particles are dropped and Ctrl-C is seen.
LAUNCH_SECONDS = 0.1
MIN_LAUNCH_STEPS, MAX_LAUNCH_STEPS = 64, 2**20
# The host's peak for one particle, without its saved points. A GPU needs half of it.
BYTES_PER_PARTICLE = 900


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


def start_run(
    equilibrium: Equilibrium, particles: Particles, wall: np.ndarray | None, settings: Settings
) -> OrbitRun:
    """Make a run of no duration, and warn of invalid particles and of too long a step."""
    start = partial(_start_markers, equilibrium, particles, wall, settings)
    n, markers = len(particles), start(slice(START_BATCH))
    if n > START_BATCH:
        first = markers
        markers = map_arrays(lambda array: np.empty((n, *array.shape[1:]), array.dtype), first)
        assign_rows(markers, slice(START_BATCH), first)

        def start_later_batches(begin: int, end: int) -> None:
            for k in range(begin + 1, end + 1):
                rows = slice(k * START_BATCH, (k + 1) * START_BATCH)
                assign_rows(markers, rows, start(rows))

        run_chunks(start_later_batches, (n - 1) // START_BATCH, grain=1)
    run = OrbitRun(equilibrium, particles, wall, settings, 0.0, markers)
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


def assign_rows(markers: Markers, rows: slice, source: Markers) -> None:
    """Overwrite some rows of every array in `markers`."""
    map_arrays(lambda target, values: np.copyto(target[rows], values), markers, source)


def _initial_conditions(
    equilibrium: Equilibrium,
    particles: Particles,
    wall: np.ndarray | None,
    relativistic: bool,
    rows: slice,
) -> InitialConditions:
    position, velocity = particles.position[rows], particles.velocity[rows]
    (B, psi), speed = equilibrium._at_cartesian(position), norms(velocity)
    mass_per_charge = particles.mass[rows] / particles.charge[rows]
    if relativistic:
        mass_per_charge = mass_per_charge * lorentz_factor(speed**2)
    v_dot_B = dot_products(velocity, B)
    valid = np.isfinite(psi + v_dot_B + speed + mass_per_charge)
    if wall is not None:
        x, y, z = position.T
        valid &= encloses(wall, np.hypot(x, y), z)
    status = np.where(valid, Status.CONFINED, Status.INVALID).astype(np.int8)
    return InitialConditions(
        position, velocity, speed, mass_per_charge, B, norms(B), v_dot_B, psi, status
    )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _start_markers(
    equilibrium: Equilibrium,
    particles: Particles,
    wall: np.ndarray | None,
    settings: Settings,
    rows: slice,
) -> Markers:
    """Make the arrays of these rows of the particles, at time 0."""
    given = _initial_conditions(equilibrium, particles, wall, settings.relativistic, rows)
    start = find_pusher(settings.method).start(equilibrium, wall, settings, given)
    n, dtype = len(given.position), settings.dtype
    coordinates = start.coordinates.astype(dtype)
    larmor_radius = abs(given.mass_per_charge) * given.speed / given.field_strength
    midplane_height = equilibrium._data.midplane_height(given.psi)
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
    pitch = given.v_dot_B / (given.speed * given.field_strength)
    initial = InitialValues(pitch, given.field_strength, given.psi, start.toroidal_momentum)
    return Markers(state, np.zeros(n), initial, MomentumAverages.initial(n))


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
    markers = push(run.equilibrium, run.wall, run.settings, duration, run.markers, device, progress)
    run = replace(run, markers=markers)
    warn_if_unfinished(run, stacklevel=4)
    return run


def warn_if_unfinished(run: OrbitRun, stacklevel: int) -> None:
    """Warn if Ctrl-C stopped the run before every particle was done."""
    if count := run.unfinished.sum():
        message = f"interrupted, with {count:,} particles unfinished; resume goes on"
        warnings.warn(message, stacklevel=stacklevel)


def push(
    equilibrium: Equilibrium,
    wall: np.ndarray | None,
    settings: Settings,
    duration: float,
    markers: Markers,
    device: str,
    progress: Progress | None,
) -> Markers:
    """Advance markers to `duration`. Of the given arrays, only the trajectory may be written to."""
    active, dtype = unfinished(markers, duration), settings.dtype
    trajectory = markers.state.trajectory.points.array

    def upload(array: np.ndarray) -> Native:
        kind = dtype if array.dtype.kind == "f" else array.dtype
        must_copy = device == CPU and array is not trajectory
        return move(np.array(array, kind) if must_copy else array, device, kind)

    with Call(device=device):
        status = np.where(active, np.int8(RUNNING), markers.state.status)
        problem = Problem(
            field=equilibrium._kernel_field(dtype),
            geometry=equilibrium._geometry(wall, dtype, device),
            grid_width=float(np.ptp(equilibrium._data.R)),
            settings=settings,
            duration=duration,
            markers=markers,
            state=map_arrays(upload, replace(markers.state, status=status)),
            device=device,
            upload=upload,
        )
        integration = find_pusher(settings.method).prepare(problem)
        _launch_until_done(integration, problem, np.flatnonzero(active), progress)
        pushed = integration.download()

    status = pushed.state.status
    reached = np.minimum(pushed.time + pushed.state.events.boundary.delay, duration)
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
