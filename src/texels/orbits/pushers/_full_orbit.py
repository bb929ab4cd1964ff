"""The pusher for full orbits, which follows the Lorentz force through every gyration."""

from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from texels.orbits._background import Background
from texels.orbits._coordinates import cylindrical, norms, r_v_phi
from texels.orbits._events import Status
from texels.orbits._records import RecordArray, in_batches, map_arrays
from texels.orbits._state import Markers, OrbitRun, Settings, ceil_ratio, floor_ratio
from texels.orbits.pushers._boris import ParticleCoordinates, Schedule, push_boris
from texels.orbits.pushers._centres import Conversion, status_after_move
from texels.orbits.pushers._protocol import (
    SECONDS,
    InitialConditions,
    OneStage,
    Problem,
    PusherStart,
)
from texels.runtime import Native, to_host

STEPS_PER_GYRATION = 20
# The fraction of a run, at each end, over which toroidal momentum is averaged.
AVERAGING_WINDOW = 0.07
# Beyond this, a float64 cannot hold the number of a step exactly.
MAX_STEPS = 2**52
MAX_PREVIEW_STEPS = 500_000


class FullOrbitPusher(OneStage):
    """Solves dv/dt = q (E + v × B) / m in Cartesian coordinates, by Boris's method with a fixed step."""

    name = "full"
    coordinates = ParticleCoordinates
    clock = SECONDS
    has_inertia = True
    is_adaptive = False
    needs_smooth_field = False
    trajectory_copies = 2  # the old and the new, while a run is continued

    def start(
        self, background: Background, settings: Settings, particles: InitialConditions
    ) -> PusherStart:
        """A guiding centre whose particle is off the grid or beyond the wall is lost at once."""
        x, v, mass_per_charge = particles.position, particles.velocity, particles.mass_per_charge
        status, psi = particles.status, particles.psi
        if particles.are_centres:
            x, v = Conversion(background, mass_per_charge, settings.direction).particles(x, v)
            status = status_after_move(background, status, *cylindrical(x))
            psi = background.at_cartesian(x).psi
        dt = choose_step(
            background, settings, mass_per_charge, particles.field_strength, particles.speed
        )
        dt[status == Status.INVALID] = settings.interval or 1
        return PusherStart(
            RecordArray(ParticleCoordinates, np.hstack([x, v])),
            status,
            dt,
            mass_per_charge,
            v_parallel_sign=np.sign(particles.v_dot_B),
            toroidal_momentum=mass_per_charge * r_v_phi(x, v) + psi,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def step_warning(self, run: OrbitRun) -> str | None:
        if not run.settings.dt:
            return None
        state, strength = run.markers.state, run.markers.initial.field_strength
        period = _gyration_period(run.background, state.mass_per_charge, strength)
        valid = state.status != Status.INVALID
        dt = min(run.settings.dt, run.settings.interval or np.inf)
        if not (valid & (dt > period / 2)).any():
            return None
        return (
            f"dt is over half a gyration, which takes as little as {period[valid].min():.2g} s, "
            "so orbits and losses will be wrong. Leave dt out, or follow guiding centres"
        )

    def prepare(self, problem: Problem) -> "_FixedStepIntegration":
        return _FixedStepIntegration(problem)

    def to_cartesian(
        self, background: Background, coordinates: RecordArray[ParticleCoordinates], direction: int
    ) -> tuple[np.ndarray, np.ndarray]:
        position, velocity = np.split(coordinates.array, 2, axis=-1)
        return position, velocity if direction > 0 else -velocity

    def toroidal_momentum(
        self,
        background: Background,
        coordinates: RecordArray[ParticleCoordinates],
        mass_per_charge: np.ndarray,
    ) -> np.ndarray:
        """p_phi / q = (m / q) R v_phi + psi."""
        position, velocity = self.to_cartesian(background, coordinates, 1)
        psi = background.at_cartesian(position).psi
        return np.asarray(mass_per_charge * r_v_phi(position, velocity) + psi)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        speed = max(float(norms(run.particles.velocity[particle])), 1.0)
        return float(min(length / speed, MAX_PREVIEW_STEPS * run.markers.state.dt[particle]))


def choose_step(
    background: Background,
    settings: Settings,
    mass_per_charge: np.ndarray,
    field_strength: np.ndarray,
    speed: np.ndarray,
) -> np.ndarray:
    """By default, a step is a fraction of a gyration and crosses at most one cell."""
    if settings.dt:
        dt = np.full(len(speed), settings.dt)
    else:
        period = _gyration_period(background, mass_per_charge, field_strength)
        dt = np.minimum(background.data.flux.spacing.min() / speed, period / STEPS_PER_GYRATION)
    if settings.interval:
        dt = settings.interval / np.maximum(ceil_ratio(settings.interval / dt), 1)
    return dt


def _gyration_period(
    background: Background, mass_per_charge: np.ndarray, field_strength: np.ndarray
) -> np.ndarray:
    """Give the period of gyration in the strongest field that each particle is likely to meet."""
    data = background.data
    in_plasma = 0.0 if data.axis is None else data.field_extremes.strongest.max()
    return np.asarray(2 * np.pi * abs(mass_per_charge) / np.maximum(field_strength, in_plasma))


class _Steps(NamedTuple):
    """Each particle's first step, and the members of its `Schedule` that follow from the duration."""

    first: np.ndarray
    stop: np.ndarray
    next_dt: np.ndarray
    last_dt: np.ndarray
    save_every: np.ndarray
    early_stop: np.ndarray
    late_start: np.ndarray


def _lay_out_steps(problem: Problem, times: np.ndarray, rows: slice) -> _Steps:
    markers, end, interval = problem.markers, problem.duration, problem.settings.interval
    dt, time, active = markers.state.dt[rows], times[rows], problem.active[rows]
    if (steps := end / dt * active).max(initial=0) > MAX_STEPS:
        raise ValueError(f"{end:g} s would take {steps.max():.1e} steps, which is too many")
    first = np.where(active, floor_ratio(time / dt), markers.state.steps[rows]).astype(np.int64)
    stop = np.maximum(ceil_ratio(steps).astype(np.int64), first + 1)
    first_dt = np.where(stop == first + 1, end, (first + 1) * dt) - time
    save_every = np.rint(interval / dt) if interval else stop + 1
    window = np.ceil(AVERAGING_WINDOW * stop).astype(np.int64)
    return _Steps(
        first,
        stop,
        next_dt=np.where(abs(first_dt - dt) < 1e-6 * dt, dt, first_dt),
        last_dt=end - (stop - 1) * dt,
        save_every=np.clip(save_every, 1, stop + 1).astype(np.int64),
        early_stop=window,
        late_start=np.maximum(stop - window, window),
    )


def _undo_short_steps(problem: Problem) -> np.ndarray:
    """Take back the short step with which an earlier run ended, and give the particles' times.

    Collisions magnify the least difference between orbits, so a resumed run must take that step
    whole. Boris's method is reversible: the same kernel undoes it, on a copy of the state.
    """
    markers, state, upload = problem.markers, problem.state, problem.upload
    dt, n = markers.state.dt, len(markers.time)
    with np.errstate(invalid="ignore"):
        start = floor_ratio(markers.time / dt) * dt
        rows = np.flatnonzero(problem.active & (markers.time - start > 1e-6 * dt))
    if not len(rows):
        return markers.time
    assert state.collisions is not None
    zeros, ones, copy = np.zeros(n, np.int64), np.ones(n, np.int64), methodcaller("copy")
    trial = replace(
        state,
        coordinates=map_arrays(copy, state.coordinates),
        status=copy(state.status),
        events=map_arrays(copy, state.events),
        steps=upload(zeros),
        collisions=replace(state.collisions, due=state.collisions.due + np.inf),
    )
    schedule = Schedule(
        stop=ones,
        next_dt=start - markers.time,
        last_dt=dt,
        save_every=2 * ones,
        early_stop=zeros,
        late_start=ones,
        initial_momentum=markers.initial.toroidal_momentum,
        momentum_averages=markers.momentum_averages,
    )
    arguments = problem.forces, problem.geometry, problem.collisions, trial
    push_boris.run(
        problem.device, len(rows), *arguments, map_arrays(upload, schedule), upload(rows), 1
    )

    rows = rows[to_host(trial.status)[rows] == Status.CONFINED]
    undone, passes, reversed_passes = upload(rows), state.events.poincare, trial.events.poincare
    state.coordinates.array[undone] = trial.coordinates.array[undone]
    passes.turns[undone] = reversed_passes.turns[undone]
    passes.count[undone] = 2 * passes.count[undone] - reversed_passes.count[undone]
    times = markers.time.copy()
    times[rows] = start[rows]
    return times


class _FixedStepIntegration:
    """Lays out each particle's steps up to the end of the run, and launches the Boris kernel."""

    def __init__(self, problem: Problem) -> None:
        markers = problem.markers
        self._time = markers.time if problem.collisions is None else _undo_short_steps(problem)
        steps = in_batches(partial(_lay_out_steps, problem, self._time), len(self._time))._asdict()
        self._state = replace(problem.state, steps=problem.upload(steps.pop("first")))
        schedule = Schedule(
            **steps,
            initial_momentum=markers.initial.toroidal_momentum,
            momentum_averages=markers.momentum_averages,
        )
        self._problem, self._schedule = problem, map_arrays(problem.upload, schedule)

    def launch(self, running: Native, max_steps: int) -> None:
        problem = self._problem
        arguments = (
            problem.forces,
            problem.geometry,
            problem.collisions,
            self._state,
            self._schedule,
        )
        push_boris.run(problem.device, len(running), *arguments, running, max_steps)

    def fraction_done(self, running: Native) -> Native:
        return self._state.steps[running] / self._schedule.stop[running]

    def download(self) -> Markers:
        before = self._problem.markers
        # The kernel changes none of these, and the host keeps them in float64.
        state = replace(
            self._state,
            dt=before.state.dt,
            mass_per_charge=before.state.mass_per_charge,
            inverse_gamma_squared=before.state.inverse_gamma_squared,
        )
        state = map_arrays(to_host, state)
        return before._replace(
            state=state,
            time=np.maximum(state.steps * state.dt, self._time),
            momentum_averages=map_arrays(to_host, self._schedule.momentum_averages),
        )
