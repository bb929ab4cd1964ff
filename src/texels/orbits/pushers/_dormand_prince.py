"""The kernel for guiding centres and field lines: Dormand and Prince's pair of orders 5 and 4.

It is given the equations of motion as a function, and chooses each particle's step to meet the
tolerance.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    any_of,
    cast,
    choose,
    clip,
    dot,
    either,
    isfinite,
    loop,
    maximum,
    minimum,
    norm,
    on_gpu,
    repeat,
    rsqrt,
    sqrt,
    vector,
    when,
    where,
)
from texels.orbits._coordinates import TWO_PI
from texels.orbits._events import NEAR_WALL, RUNNING, EventFlags, PoincarePoint, Status
from texels.orbits._records import RecordArray
from texels.orbits._state import ParticleState
from texels.orbits.collisions._operator import CollisionOperator, Encounter
from texels.orbits.field3d._axis import MagneticAxis
from texels.orbits.fields._geometry import Geometry, Location, PoloidalPoint
from texels.orbits.pushers._forces import Forces, Inertia
from texels.orbits.pushers._lanes import ParticleLanes
from texels.runtime import Native, compiled

LANES = 4
# The Butcher tableau. Its last row gives the step's end, whose rate is the next step's first.
STAGE_WEIGHTS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR_WEIGHTS = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# The equations have broken down if a step must be under this fraction of the time to cross the grid.
MIN_STEP = 1e-12
# So they have if the motion reverses within a step that is under this fraction.
SINK_STEP = 1e-5
ROOT_ITERATIONS = 5
# On a GPU, a collision holds up a whole warp for a step or more. So a particle that is due waits
# until the number of attempts is a multiple of this, unless its collisions come about as often.
COLLISION_BEAT = 16


class CentreCoordinates(NamedTuple):
    """A guiding centre. A field line is one with v∥ = ±1, mu = 0 and speed 1.

    The first four are integrated. A collisionless step leaves the last two as they were.
    """

    R: Any
    phi: Any  # in [0, 2π)
    Z: Any
    v_parallel: Any
    mu: Any  # the magnetic moment over the mass, v⊥² / 2B
    speed: Any  # by which an error in v∥ is divided; at least 1 m/s

    def integrated(self) -> Vector:
        """Give the vector (R, phi, Z, v∥) that the equations of motion advance."""
        return vector(self.R, self.phi, self.Z, self.v_parallel)

    def moved_to(self, integrated: Vector) -> "CentreCoordinates":
        """Copy the coordinates, with new values of (R, phi, Z, v∥)."""
        R, phi, Z, v_parallel = integrated
        return self._replace(R=R, phi=phi, Z=Z, v_parallel=v_parallel)


class Motion(NamedTuple):
    """What the equations of motion give at a point."""

    rate: Vector  # d(R, phi, Z, v∥)/dt
    label: Value
    grad_label: Vector | None


Equations = Callable[[Forces, Location, Inertia, CentreCoordinates], Motion]


class CompensatedTime(NamedTuple):
    """A time as the sum of two floats, so that short steps add up exactly even in float32."""

    rounded: Any
    remainder: Any

    def plus(self, dt: Value) -> "CompensatedTime":
        """Add a step by Kahan's summation."""
        added = dt + self.remainder
        rounded = self.rounded + added
        return CompensatedTime(rounded, added - (rounded - self.rounded))

    def until(self, later: Value) -> Value:
        """Give how long it is until a time, in the type of that."""
        remaining: Value = (later - self.rounded.astype(later.dtype)) - self.remainder.astype(
            later.dtype
        )
        return remaining

    def has_reached(self, time: Value) -> Value:
        """Say whether a time in float64 has come, to within rounding."""
        return self.until(time) <= 1e-13 * time


class LastStage(NamedTuple):
    """What one launch leaves for the next, apart from the coordinates. `R_rate` is NaN at first.

    Evaluating the equations again could round differently, and the result would then depend on how
    many steps each launch happened to take.
    """

    R_rate: Any
    phi_rate: Any
    Z_rate: Any
    acceleration: Any
    clearance: Any
    label: Any


@dataclass(frozen=True)
class StepControl:
    """The limits on every step, and the arrays that keep each particle's time."""

    end: Any
    interval: Any  # between the points of a trajectory, or infinite
    max_dt: Any
    tolerance: Any
    length_scale: Any  # by which an error in position is divided
    collision_path: Any  # the longest path between collisions,
    max_collision_interval: Any  # and the longest time
    margin: Any  # a hybrid run's centres stop this far from the wall, times m v / q; or None
    axis: MagneticAxis | None  # about which field lines wind
    time: RecordArray[CompensatedTime]
    last_stage: RecordArray[LastStage]
    next_point: Native  # the index in the trajectory of the next point to save

    def next_output_time(self, particle: Value) -> Value:
        """Give the next time at which a step must end: to save a point, or to end the run."""
        return minimum(self.next_point[particle] * self.interval, self.end)


class _Stage(NamedTuple):
    """Coordinates at which the equations have been evaluated."""

    at: CentreCoordinates
    rate: Vector  # d(R, phi, Z, v∥)/dt
    clearance: Value
    label: Value | None  # None unless orbits end at the last closed surface


class DormandPrinceStep(NamedTuple):
    """The `Step` between two stages, along the cubic that has the value and the rate of each."""

    start: _Stage
    end: _Stage
    dt: Value
    time: Value  # at its start
    axis: MagneticAxis | None = None
    label_at: Any = None  # gives the flux label at some coordinates

    def poloidal_chord(self) -> tuple[PoloidalPoint, PoloidalPoint]:
        return (self.start.at.R, self.start.at.Z), (self.end.at.R, self.end.at.Z)

    def coordinates_on_chord(self, fraction: Value) -> CentreCoordinates:
        start, end = self.start.at.integrated(), self.end.at.integrated()
        return self.start.at.moved_to(start + (end - start) * fraction)

    def boundary_crossing(self) -> tuple[Value, CentreCoordinates]:
        """The method of false position keeps the crossing bracketed, even if the orbit grazes."""

        def narrow(_: Value, ends: Any) -> Any:
            s = _secant(*ends)
            point = s, self.label_at(self._hermite(s)) - 1
            return choose(point[1] > 0, (ends[0], point), (point, ends[1]))

        assert self.start.label is not None and self.end.label is not None
        zero = cast(0, self.dt.dtype)
        ends = (zero, self.start.label - 1), (zero + 1, self.end.label - 1)
        fraction = _secant(*repeat(ROOT_ITERATIONS, narrow, ends))
        return fraction, self._hermite(fraction)

    def midplane_crossing(self, height: Value) -> tuple[Value, Value]:
        if (axis := self.axis) is not None:
            time, at = self._solve(lambda at: axis.offset(at.R, at.phi, at.Z)[1], 0 * height)
        else:
            time, at = self._solve(lambda at: at.Z, height)
        return time, at.phi

    def poincare_crossing(self) -> tuple[Value, PoincarePoint]:
        forwards = self.end.at.phi > 0
        time, at = self._solve(lambda at: at.phi, where(forwards, cast(TWO_PI, self.dt.dtype), 0))
        return forwards, PoincarePoint(at.R, at.Z, time)

    def _solve(
        self, coordinate: Callable[[CentreCoordinates], Value], target: Value
    ) -> tuple[Value, CentreCoordinates]:
        """Find when and where a coordinate of the cubic meets a target, by the chord method."""
        rise = coordinate(self.end.at) - coordinate(self.start.at)

        def improve(_: Value, s: Value) -> Value:
            return clip(s - (coordinate(self._hermite(s)) - target) / rise, 0, 1)

        fraction = repeat(ROOT_ITERATIONS, improve, cast(0, self.dt.dtype))
        return self.time + fraction * self.dt, self._hermite(fraction)

    def _hermite(self, s: Value) -> CentreCoordinates:
        """Give the point of the cubic at a fraction of the step."""
        start = self.start.at.integrated()
        chord = self.end.at.integrated() - start
        start_excess, end_excess = (
            stage.rate * self.dt - chord for stage in (self.start, self.end)
        )
        bend = (start_excess * (1 - s) - end_excess * s) * (1 - s)
        return self.start.at.moved_to(start + (chord + bend) * s)


def _secant(first: tuple[Value, Value], second: tuple[Value, Value]) -> Value:
    """Give where, from 0 to 1, the line through two points (s, f) has f = 0."""
    (s0, f0), (s1, f1) = first, second
    return clip(s0 - f0 * (s1 - s0) / (f1 - f0), 0, 1)


class _LoopState(NamedTuple):
    """What one attempt at a step hands to the next."""

    stage: _Stage
    time: CompensatedTime
    output_time: Value
    dt: Value
    running: Value
    attempts: Value
    steps: Value
    due: Value | None  # the time of the next collision
    collided: Value  # the attempt before which the last one came


@compiled(grain=LANES, threads=128, resident=3)
def push_dormand_prince(
    span: Span,
    equations: Equations,
    forces: Forces,
    geometry: Geometry,
    collisions: CollisionOperator | None,
    state: ParticleState,
    control: StepControl,
    running: Array,
    max_steps: Value,
) -> None:
    """Try up to `max_steps` steps for each particle whose index is in `running`."""
    for group in span.groups(LANES):
        lanes = ParticleLanes(group, running)
        particle = lanes.particles()
        inertia = Inertia.of(state, particle)
        evaluate = partial(_evaluate, equations, forces, geometry, control, inertia)
        start = _LoopState(
            _first_stage(evaluate(state.coordinates[particle]), control.last_stage[particle]),
            control.time[particle],
            control.next_output_time(particle),
            dt=state.dt[particle],
            running=state.status[particle] == RUNNING,
            attempts=cast(0, np.int32),
            steps=cast(0, np.int32).spread(particle.lanes),
            due=None if state.collisions is None else state.collisions.due[particle],
            collided=cast(-2 * COLLISION_BEAT, np.int32).spread(particle.lanes),
        )
        collide = partial(_collide, forces, geometry, collisions, state, control)
        collide_if_due = partial(_collide_if_due, lanes, evaluate, collide, state)
        attempt = partial(
            _attempt_step, lanes, evaluate, forces, geometry, state, control, particle
        )
        end = loop(
            lambda now: (now.attempts < max_steps) & any_of(now.running),
            partial(_collide_and_step, collide_if_due, attempt),
            start,
        )
        particle = lanes.particles()
        state.coordinates[particle] = end.stage.at
        control.time[particle] = end.time
        _, rate, clearance, label = end.stage
        clearance = clearance.astype(end.dt.dtype)
        control.last_stage[particle] = LastStage._make(
            (*rate, clearance, clearance if label is None else label)
        )
        state.dt[particle] = end.dt
        state.steps[particle] = state.steps[particle] + end.steps


def _first_stage(evaluated: _Stage, last: LastStage) -> _Stage:
    label = None if evaluated.label is None else last.label
    clearance = last.clearance.astype(evaluated.clearance.dtype)
    kept = _Stage(evaluated.at, vector(*last[:4]), clearance, label)
    return choose(isfinite(last.R_rate), kept, evaluated)


def _locate(forces: Forces, geometry: Geometry, at: CentreCoordinates) -> Location:
    return geometry.locate(at.R, at.Z, None if forces.magnetic.is_axisymmetric else at.phi)


def _evaluate(
    equations: Equations,
    forces: Forces,
    geometry: Geometry,
    control: StepControl,
    inertia: Inertia,
    at: CentreCoordinates,
) -> _Stage:
    location = _locate(forces, geometry, at)
    rate, label, grad_label = equations(forces, location, inertia, at)
    clearance = location.clearance
    if forces.ends_at_boundary and control.margin is not None and grad_label is not None:
        depth = (1 - label) * rsqrt(dot(grad_label, grad_label))
        clearance = minimum(clearance, maximum(depth, 0).astype(np.float32))
    return _Stage(at, rate, clearance, label if forces.ends_at_boundary else None)


def _collide_and_step(
    collide_if_due: Callable[[_LoopState], _LoopState],
    attempt: Callable[[_LoopState], _LoopState],
    now: _LoopState,
) -> _LoopState:
    return attempt(now if now.due is None else collide_if_due(now))


def _collide_if_due(
    lanes: ParticleLanes,
    evaluate: Callable[[CentreCoordinates], _Stage],
    collide: Callable[[Value, CentreCoordinates], None],
    state: ParticleState,
    now: _LoopState,
) -> _LoopState:
    """Collide the particles whose time has come, and evaluate their equations again."""
    assert now.due is not None
    is_due = now.running & now.time.has_reached(now.due)
    if on_gpu():
        is_frequent = now.attempts - now.collided < 2 * COLLISION_BEAT
        is_due = is_due & (is_frequent | (now.attempts & (COLLISION_BEAT - 1) == 0))

    def with_collisions() -> _LoopState:
        assert state.collisions is not None
        for one, own in lanes.each(is_due, now.stage.at):
            collide(one, own)
        particles = lanes.particles()
        stage = evaluate(choose(is_due, state.coordinates[particles], now.stage.at))
        return now._replace(
            stage=choose(is_due, stage, now.stage),
            running=state.status[particles] == RUNNING,
            due=state.collisions.due[particles],
            collided=where(is_due, now.attempts, now.collided),
        )

    return either(any_of(is_due), with_collisions, lambda: now, likely=False)


def _collide(
    forces: Forces,
    geometry: Geometry,
    collisions: CollisionOperator | None,
    state: ParticleState,
    control: StepControl,
    particle: Value,
    at: CentreCoordinates,
) -> None:
    """Change one guiding centre's v∥ and mu as those of its particle would, at a random gyrophase."""
    assert collisions is not None and state.collisions is not None
    location = _locate(forces, geometry, at)
    B, _, label = forces.magnetic.at(location)
    strength = norm(B)
    speed = sqrt(at.v_parallel**2 + 2 * at.mu * strength)
    pitch = clip(at.v_parallel / speed, -1, 1)
    gamma = Inertia.of(state, particle).inverse_gamma_squared
    encounter = Encounter(label, location.in_core, speed, pitch, gamma)
    longest = minimum(control.collision_path / maximum(speed, 1), control.max_collision_interval)
    along, (first, second) = collisions.collide(
        state.collisions, state.status, particle, encounter, longest
    )
    sine = sqrt(1 - pitch * pitch)
    v_parallel = along * pitch + first * sine
    across_squared = (along * sine - first * pitch) ** 2 + second**2
    state.coordinates[particle] = at._replace(
        v_parallel=v_parallel,
        mu=across_squared / (2 * strength),
        speed=maximum(sqrt(v_parallel**2 + across_squared), 1),
    )


def _weighted_sum(weights: tuple[float, ...], rates: list[Vector]) -> Vector:
    total: Vector = reduce(operator.add, (k * w for w, k in zip(weights, rates, strict=True) if w))
    return total


def _runge_kutta(
    evaluate: Callable[[CentreCoordinates], _Stage], control: StepControl, start: _Stage, dt: Value
) -> tuple[_Stage, Value]:
    """Give the end of a step, and its estimated error as a multiple of the tolerance."""
    rates = [start.rate]
    for weights in STAGE_WEIGHTS:
        end = evaluate(
            start.at.moved_to(start.at.integrated() + _weighted_sum(weights, rates) * dt)
        )
        rates.append(end.rate)
    in_R, in_phi, in_Z, in_v_parallel = _weighted_sum(ERROR_WEIGHTS, rates) * dt
    distance = sqrt(in_R**2 + (start.at.R * in_phi) ** 2 + in_Z**2)
    error = distance / control.length_scale + abs(in_v_parallel) / start.at.speed
    return end, error / control.tolerance


def _geometric_step_limit(geometry: Geometry, start: _Stage, margin: Value | None) -> Value:
    """Give the longest step that cannot leap the wall, and turns at most a radian in phi.

    Beside the wall a step is short, because the wall test takes it to be straight.
    """
    R_rate, phi_rate, Z_rate, _ = start.rate
    clearance = start.clearance if margin is None else start.clearance - 0.7 * margin
    distance = maximum(0.7 * clearance, 0.5 * geometry.spacing)
    return minimum(distance / sqrt(R_rate**2 + Z_rate**2), 1 / abs(phi_rate))


def _step_factor(error: Value) -> Value:
    """Give what to multiply the step by: 0.85 error^(-3/16), held between 0.2 and 4."""
    eighth_root = sqrt(sqrt(rsqrt(error)))  # error^(-1/8): square roots are cheaper than a power
    return clip(0.85 * eighth_root * sqrt(eighth_root), 0.2, 4)


def _attempt_step(
    lanes: ParticleLanes,
    evaluate: Callable[[CentreCoordinates], _Stage],
    forces: Forces,
    geometry: Geometry,
    state: ParticleState,
    control: StepControl,
    particle: Value,
    now: _LoopState,
) -> _LoopState:
    """Try one step in every lane, keep it where it meets the tolerance, and handle its events."""
    start, margin = now.stage, None
    if control.margin is not None:
        margin = control.margin * abs(state.mass_per_charge[particle]) * start.at.speed
    dt = minimum(_geometric_step_limit(geometry, start, margin), minimum(now.dt, control.max_dt))
    # A step is cut short to end at the next output or collision, whichever is sooner.
    stop, until_stop = CompensatedTime(now.output_time, 0 * dt), now.time.until(now.output_time)
    reaches_stop = reaches_output = dt >= until_stop
    if now.due is not None:
        rounded, until_due = now.due.astype(dt.dtype), now.time.until(now.due).astype(dt.dtype)
        collision = CompensatedTime(
            rounded, (now.due - rounded.astype(np.float64)).astype(dt.dtype)
        )
        is_sooner = until_due < until_stop
        stop, until_stop = choose(is_sooner, (collision, until_due), (stop, until_stop))
        reaches_stop, reaches_output = dt >= until_stop, reaches_output & ~is_sooner
    dt = where(reaches_stop, until_stop, dt)

    end, error = _runge_kutta(evaluate, control, start, dt)
    stepping = now.running if now.due is None else now.running & ~now.time.has_reached(now.due)
    accepted = stepping & (error <= 1)
    next_dt = where(accepted & reaches_stop, now.dt, dt * _step_factor(error))

    a, b, height = start.at, end.at, state.events.midplane.height[particle]
    crossed_midplane = (height > a.Z) & (height <= b.Z)
    if control.axis is not None:
        before, after = (control.axis.offset(at.R, at.phi, at.Z)[1] < 0 for at in (a, b))
        crossed_midplane = before ^ after
    failed = ~(next_dt * a.speed > MIN_STEP * control.length_scale)
    if not forces.magnetic.is_axisymmetric:
        # Beside a coil, interpolation can leave a sink. A line that ran into it would never leave.
        reverses = dot(start.rate * vector(1, a.R**2, 1, 0), end.rate) < 0
        failed = failed | (reverses & (dt * a.speed < SINK_STEP * control.length_scale))
    flags = EventFlags(
        failed=stepping & ~accepted & failed,
        near_boundary=start.clearance**2 <= (b.R - a.R) ** 2 + (b.Z - a.Z) ** 2,
        bounced=a.v_parallel * b.v_parallel < 0,
        crossed_midplane=crossed_midplane,
        crossed_poincare_plane=(b.phi < 0) | (b.phi >= TWO_PI),
        left_plasma=None if end.label is None else end.label > 1,
    )
    near_wall = None if margin is None else end.clearance < margin
    tests = (test for test in (*flags, near_wall) if test is not None)
    flagged = flags.failed | (accepted & reduce(operator.or_, tests, reaches_output))

    def handle_events() -> tuple[Value, Value]:
        step = DormandPrinceStep(start, end, dt, now.time.rounded)
        found = step, flags, reaches_output, now.output_time, near_wall
        for one, own in lanes.each(flagged, found):
            _handle_events(forces, geometry, state, control, one, *own)
        particles = lanes.particles()
        return state.status[particles], control.next_output_time(particles)

    def no_events() -> tuple[Value, Value]:
        return where(now.running, RUNNING, int(Status.INVALID)).astype(np.int8), now.output_time

    status, output_time = either(any_of(flagged), handle_events, no_events, likely=False)
    moved = accepted & (status <= int(Status.CONFINED))  # that is, running or just finished
    time = choose(reaches_stop, stop, now.time.plus(dt))
    return _LoopState(
        choose(moved, _with_phi_wrapped(end), start),
        choose(moved, time, now.time),
        output_time,
        dt=where(stepping, next_dt, now.dt),
        running=status == RUNNING,
        attempts=now.attempts + 1,
        steps=now.steps + moved,
        due=now.due,
        collided=now.collided,
    )


def _with_phi_wrapped(stage: _Stage) -> _Stage:
    phi = stage.at.phi
    phi = where(phi < 0, phi + TWO_PI, where(phi >= TWO_PI, phi - TWO_PI, phi))
    return stage._replace(at=stage.at._replace(phi=phi))


def _handle_events(
    forces: Forces,
    geometry: Geometry,
    state: ParticleState,
    control: StepControl,
    particle: Value,
    step: DormandPrinceStep,
    flags: EventFlags,
    reaches_output: Value,
    output_time: Value,
    near_wall: Value | None,
) -> None:
    """Handle one particle's flagged step, and save its end if that is at an output time."""
    step = step._replace(
        label_at=lambda at: forces.magnetic.at(_locate(forces, geometry, at)).label
    )
    if control.axis is not None:
        at, armed = step.end.at, state.events.midplane.armed
        is_outboard = control.axis.offset(at.R, at.phi, at.Z)[0] > 0
        counts = flags.crossed_midplane & is_outboard & (armed[particle] != 0)
        with when(flags.crossed_midplane):
            armed[particle] = ~is_outboard
        step, flags = step._replace(axis=control.axis), flags._replace(crossed_midplane=counts)
    state.events.handle(geometry, state.status, particle, step, flags)
    with when(reaches_output & (state.status[particle] == RUNNING)):
        index = control.next_point[particle]
        state.trajectory.save(particle, index, step.end.at)
        control.next_point[particle] = index + 1
        with when(output_time >= control.end):
            state.status[particle] = int(Status.CONFINED)
    if near_wall is not None:
        with when(near_wall & (state.status[particle] == RUNNING)):
            state.status[particle] = NEAR_WALL
