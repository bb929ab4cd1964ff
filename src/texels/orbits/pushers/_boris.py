"""The kernel for full orbits: Boris's method, as half a drift, a rotation, and half a drift.

In that form the position and the velocity belong to one instant, and in a uniform field they lie on
the true circle.

The kernel works in segments. A segment is a run of equal steps that stays in registers, and ends
when some lane is lost or reaches a step at which something must be written to memory.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    any_of,
    arctan2,
    cast,
    clip,
    copysign,
    cross,
    dot,
    either,
    floor,
    isfinite,
    loop,
    maximum,
    minimum,
    norm,
    sqrt,
    vector,
    when,
    where,
)
from texels.orbits._coordinates import TWO_PI
from texels.orbits._events import RUNNING, EventFlags, PoincarePoint, Status
from texels.orbits._state import ParticleState
from texels.orbits.collisions._operator import CollisionOperator, Encounter
from texels.orbits.diagnostics._accumulators import MomentumAverages, StepSum
from texels.orbits.fields._geometry import Geometry, PoloidalPoint
from texels.orbits.pushers._forces import Forces, Inertia
from texels.orbits.pushers._lanes import ParticleLanes
from texels.runtime import Native, compiled

LANES = 8
# A particle collides at least once in this many steps, which is some 13 gyrations.
STEPS_PER_COLLISION = 256


class ParticleCoordinates(NamedTuple):
    """A particle's Cartesian position and velocity."""

    x: Value
    y: Value
    z: Value
    vx: Value
    vy: Value
    vz: Value


@dataclass(frozen=True)
class Schedule:
    """Each particle's steps. Step k starts at k dt, but the first and the last may be short."""

    stop: Native  # the number of steps from time 0 to the end
    next_dt: Native
    last_dt: Native
    save_every: Native  # the steps from one point of the trajectory to the next
    early_stop: Native  # the toroidal momentum is averaged before this step,
    late_start: Native  # and from this one on
    initial_momentum: Native  # p_phi / q
    momentum_averages: MomentumAverages


def boris_rotate(velocity: Vector, half_turn: Vector) -> Vector:
    """Turn `velocity` about the field, keeping its length. `half_turn` is q B dt / 2m."""
    halfway = velocity + cross(velocity, half_turn)
    return velocity + cross(halfway, half_turn) * (2 / (1 + dot(half_turn, half_turn)))


def _major_radius(x: Vector) -> Value:
    return sqrt(x[0] * x[0] + x[1] * x[1])


def _r_v_phi(x: Vector, v: Vector) -> Value:
    """Give R v_phi, which is the z component of x × v."""
    moment: Value = x[0] * v[1] - x[1] * v[0]
    return moment


class BorisStep(NamedTuple):
    """The `Step` from (x0, v0) to (x1, v1). `half_turn` is q B dt / 2m at its middle."""

    x0: Vector
    v0: Vector
    x1: Vector
    v1: Vector
    half_turn: Vector
    dt: Value
    time: Value  # at its start
    label_at: Callable[[Vector], Value]

    def poloidal_chord(self) -> tuple[PoloidalPoint, PoloidalPoint]:
        return (_major_radius(self.x0), self.x0[2]), (_major_radius(self.x1), self.x1[2])

    def coordinates_on_chord(self, fraction: Value) -> ParticleCoordinates:
        """The point is moved along R onto the chord, and the velocity keeps its length."""
        (R0, _), (R1, _) = self.poloidal_chord()
        x, v = self.x0 + (self.x1 - self.x0) * fraction, self.v0 + (self.v1 - self.v0) * fraction
        stretch = (R0 + (R1 - R0) * fraction) / _major_radius(x)
        velocity = v * ((norm(self.v0) + (norm(self.v1) - norm(self.v0)) * fraction) / norm(v))
        return ParticleCoordinates(x[0] * stretch, x[1] * stretch, x[2], *velocity)

    def boundary_crossing(self) -> tuple[Value, ParticleCoordinates]:
        """The label is tested in the middle of a step, so it may have passed 1 just before this."""
        start, end = self.label_at(self.x0), self.label_at(self.x1)
        fraction = clip((1 - start) / (end - start), -0.5, 0.5)
        return fraction, self.coordinates_on_chord(fraction)

    def midplane_crossing(self, height: Value) -> tuple[Value, Value]:
        """A step is short beside a poloidal period, so the crossing is taken to be at its start."""
        x, turn = self.x0, self.half_turn
        to_centre = cross(self.v0, turn) * (0.5 * self.dt / dot(turn, turn))
        phi = arctan2(x[1], x[0]) + where(x[1] < 0, cast(TWO_PI, self.dt.dtype), 0)
        return self.time, phi + _r_v_phi(x, to_centre) / _major_radius(x) ** 2

    def crosses_poincare_plane(self) -> Value:
        """Say whether the step passes through the plane y = 0 where x > 0, which is phi = 0."""
        (x0, y0, _), (x1, y1, _) = self.x0, self.x1
        crosses: Value = ((y0 < 0) ^ (y1 < 0)) & (x0 + (x1 - x0) * (y0 / (y0 - y1)) > 0)
        return crosses

    def poincare_crossing(self) -> tuple[Value, PoincarePoint]:
        fraction = self.x0[1] / (self.x0[1] - self.x1[1])
        R, _, Z = self.x0 + (self.x1 - self.x0) * fraction
        return self.x0[1] < 0, PoincarePoint(R, Z, self.time + fraction * self.dt)


class _Triggers(NamedTuple):
    """What the tests for events compare with. It is read again after each event."""

    running: Value
    v_parallel_sign: Value
    armed: Value
    midplane_threshold: Value


def _read_triggers(state: ParticleState, particle: Value) -> _Triggers:
    armed, threshold = state.events.midplane.threshold(particle)
    sign = state.events.bounce.v_parallel_sign[particle]
    return _Triggers(state.status[particle] == RUNNING, sign, armed, threshold)


class _SegmentConstants(NamedTuple):
    """What stays the same through a segment."""

    half_dt: Value
    turn_per_tesla: Value  # q dt / 2m
    inertia: Inertia
    initial_momentum: Value
    half_step_length: Value  # in float32, as the clearance is


class _SegmentState(NamedTuple):
    """What one step of a segment hands to the next."""

    x: Vector
    v: Vector
    steps: Value
    max_steps: Value
    momentum_sum: Value
    triggers: _Triggers


# On an H100, 4, 5 and 6 resident blocks gave 46, 41 and 27 billion steps a second.
@compiled(grain=LANES, threads=128, resident=4)
def push_boris(
    span: Span,
    forces: Forces,
    geometry: Geometry,
    collisions: CollisionOperator | None,
    state: ParticleState,
    schedule: Schedule,
    running: Array,
    max_steps: Value,
) -> None:
    """Take up to `max_steps` steps for each particle whose index is in `running`."""
    for group in span.groups(LANES):
        lanes = ParticleLanes(group, running)
        loop(
            partial(_can_go_on, lanes, state),
            partial(_push_segment, lanes, forces, geometry, collisions, state, schedule),
            max_steps,
        )


def _can_go_on(lanes: ParticleLanes, state: ParticleState, steps_left: Value) -> Value:
    return (steps_left > 0) & any_of(state.status[lanes.particles()] == RUNNING)


def _segment_length(state: ParticleState, schedule: Schedule, particle: Value) -> Value:
    """Count the steps until the particle saves a point, collides, or changes its step or window."""
    first, stop, every = (
        state.steps[particle],
        schedule.stop[particle],
        schedule.save_every[particle],
    )
    is_whole_step = schedule.next_dt[particle] == state.dt[particle]
    last = where(is_whole_step, minimum((first // every + 1) * every, stop), first + 1)
    for mark in schedule.early_stop[particle], schedule.late_start[particle], stop - 1:
        last = where(mark > first, minimum(mark, last), last)
    if state.collisions is not None:
        last = minimum(last, maximum(_next_collision(state, particle), first + 1))
    length: Value = last - first
    return length


def _next_collision(state: ParticleState, particle: Value) -> Value:
    """Give the number of the step before which a particle next collides."""
    assert state.collisions is not None
    steps = state.collisions.due[particle] / state.dt[particle].astype(np.float64)
    return floor(minimum(steps, 2.0**60) + 0.5).astype(np.int64)


def _is_due(state: ParticleState, particle: Value) -> Value:
    is_running = state.status[particle] == RUNNING
    due: Value = is_running & (_next_collision(state, particle) <= state.steps[particle])
    return due


def _to_cartesian(cylindrical: Vector, x: Vector, inverse_R: Value) -> Vector:
    """Turn (R, phi, Z) components at the point x, where cos phi is x / R and sin phi is y / R."""
    radial, toroidal, vertical = cylindrical
    return vector(
        (radial * x[0] - toroidal * x[1]) * inverse_R,
        (radial * x[1] + toroidal * x[0]) * inverse_R,
        vertical,
    )


def _collide(
    forces: Forces,
    geometry: Geometry,
    collisions: CollisionOperator,
    state: ParticleState,
    particle: Value,
    _: Value,
) -> Value:
    """Collide one particle, and say whether it is due to collide again before its next step."""
    assert state.collisions is not None
    at = state.coordinates[particle]
    x, v = vector(at.x, at.y, at.z), vector(at.vx, at.vy, at.vz)
    location = geometry.locate_cartesian(x, not forces.magnetic.is_axisymmetric)
    B, _, label = forces.magnetic.at(location)
    speed = norm(v)
    tx, ty, tz = v * (1 / maximum(speed, 1e-20))
    tz = where(speed > 0, tz, 1)
    tangent = vector(tx, ty, tz)
    b = _to_cartesian(B, x, location.inverse_R) * (1 / norm(B))
    pitch = dot(tangent, b)
    gamma = Inertia.of(state, particle).inverse_gamma_squared
    encounter = Encounter(label, location.in_core, speed, pitch, gamma)
    longest = STEPS_PER_COLLISION * state.dt[particle]
    along, (first, second) = collisions.collide(
        state.collisions, state.status, particle, encounter, longest
    )
    # This reflection takes the z axis to the tangent, and so x and y to directions across it.
    sign = copysign(1, tz)
    mirror = vector(tx, ty, tz + sign)

    def reflected(u: Vector) -> Vector:
        return u - mirror * (dot(mirror, u) / (1 + abs(tz)))

    # The kick's azimuth counts from the field, so its effect on the pitch is the same at any
    # gyrophase. Otherwise the least change of a step would give a different orbit.
    bx, by, _ = reflected(b)
    size = sqrt(bx * bx + by * by)
    cosine, sine = where(size > 1e-6, bx / size, 1), where(size > 1e-6, by / size, 0)
    second = second * sign  # The reflection's handedness goes with that sign.
    across = first * cosine - second * sine, first * sine + second * cosine
    velocity = reflected(vector(*across, -sign * along))
    state.coordinates[particle] = ParticleCoordinates(*x, *velocity)
    return _is_due(state, particle)


def _push_segment(
    lanes: ParticleLanes,
    forces: Forces,
    geometry: Geometry,
    collisions: CollisionOperator | None,
    state: ParticleState,
    schedule: Schedule,
    steps_left: Value,
) -> Value:
    """Take one segment of steps in every lane, and give the number that the launch has left."""
    if collisions is not None:
        for one, _ in lanes.each(_is_due(state, lanes.particles()), ()):
            collide = partial(_collide, forces, geometry, collisions, state, one)
            loop(lambda is_due: is_due, collide, _is_due(state, one))
    particle = lanes.particles()
    triggers, first = _read_triggers(state, particle), state.steps[particle]
    lengths = where(triggers.running, _segment_length(state, schedule, particle), steps_left)
    length = reduce(minimum, [lengths.lane(k) for k in range(lengths.lanes)], steps_left)
    if collisions is not None:
        length = where(any_of(triggers.running), length, 0)

    at = state.coordinates[particle]
    x, v = vector(at.x, at.y, at.z), vector(at.vx, at.vy, at.vz)
    dt = where(triggers.running, schedule.next_dt[particle], 0)
    inertia = Inertia.of(state, particle)
    mass_per_charge = inertia.mass_per_charge
    constants = _SegmentConstants(
        half_dt=0.5 * dt,
        turn_per_tesla=0.5 * dt / mass_per_charge,
        inertia=inertia,
        initial_momentum=schedule.initial_momentum[particle],
        half_step_length=inertia.scaled(0.5 * dt * norm(v), dot(v, v)).astype(np.float32),
    )
    zero = cast(0, dt.dtype).spread(dt.lanes)
    end = loop(
        lambda now: now.steps < now.max_steps,
        partial(_push_step, lanes, forces, geometry, state, constants),
        _SegmentState(x, v, cast(0, np.int32), length.astype(np.int32), zero, triggers),
    )

    # The sum took R v_phi before each rotation, but psi is met midway through it. The mean of the
    # values before and after belongs there, and the differences telescope to this one term.
    total = end.momentum_sum + 0.5 * mass_per_charge * (_r_v_phi(end.x, end.v) - _r_v_phi(x, v))
    segment = first, StepSum(total, end.steps), ParticleCoordinates(*end.x, *end.v)
    for particle, own in lanes.each(end.triggers.running, segment):
        _finish_segment(state, schedule, particle, *own)
    return steps_left - end.steps


def _push_step(
    lanes: ParticleLanes,
    forces: Forces,
    geometry: Geometry,
    state: ParticleState,
    constants: _SegmentConstants,
    now: _SegmentState,
) -> _SegmentState:
    """Take one step in every lane, and handle any events in it."""
    half_dt, turn_per_tesla = constants.half_dt, constants.turn_per_tesla
    inertia, field = constants.inertia, forces.magnetic
    x, y, _ = middle = now.x + now.v * inertia.scaled(half_dt, dot(now.v, now.v))
    location = geometry.locate_cartesian(middle, not field.is_axisymmetric)
    (BR, Bphi, BZ), psi, label = field.at(location)
    velocity, half_step_length = now.v, constants.half_step_length
    if forces.electric is not None:
        E = forces.electric.at(label, field.grad_label(location))
        half_kick = _to_cartesian(E, middle, location.inverse_R) * turn_per_tesla
        velocity = velocity + half_kick
    per_tesla = inertia.scaled(turn_per_tesla, dot(velocity, velocity))
    scale = per_tesla * location.inverse_R  # cos phi is x / R, and sin phi is y / R
    turn = vector((BR * x - Bphi * y) * scale, (BR * y + Bphi * x) * scale, BZ * per_tesla)
    velocity = boris_rotate(velocity, turn)
    if forces.electric is not None:
        velocity = velocity + half_kick
        squared = maximum(dot(velocity, velocity), dot(now.v, now.v))
        half_step_length = inertia.scaled(half_dt * sqrt(squared), squared).astype(np.float32)
    position = middle + velocity * inertia.scaled(half_dt, dot(velocity, velocity))

    triggers = now.triggers
    near = location.clearance <= half_step_length
    left_plasma = label > 1 if forces.ends_at_boundary else None
    bounced = dot(now.v, turn) * (turn_per_tesla * triggers.v_parallel_sign) < 0
    # The guiding centre is at x + (v × turn) dt / (2 |turn|²). This avoids the division.
    height = now.x[2] - triggers.midplane_threshold
    above = height * dot(turn, turn) + cross(now.v, turn)[2] * half_dt >= 0
    passed_threshold = ~(above ^ triggers.armed)  # above it while armed, or below it while not
    changed_side = (now.x[1] < 0) ^ (position[1] < 0)
    flagged = triggers.running & (near | bounced | passed_threshold | changed_side)
    if left_plasma is not None:
        flagged = flagged | (triggers.running & left_plasma)

    def handle_events() -> tuple[_Triggers, Value]:
        motion = now.x, now.v, position, velocity, turn, 2 * half_dt
        tests = near, bounced, passed_threshold, left_plasma
        for particle, own in lanes.each(flagged, (motion, *tests)):
            _handle_events(forces, geometry, state, now.steps, particle, *own)
        after = _read_triggers(state, lanes.particles())
        return after, where(any_of(after.running ^ triggers.running), 0, now.max_steps)

    next_triggers, max_steps = either(
        any_of(flagged), handle_events, lambda: (triggers, now.max_steps), likely=False
    )
    change = inertia.mass_per_charge * _r_v_phi(middle, now.v) + (psi - constants.initial_momentum)
    return _SegmentState(
        position, velocity, now.steps + 1, max_steps, now.momentum_sum + change, next_triggers
    )


def _handle_events(
    forces: Forces,
    geometry: Geometry,
    state: ParticleState,
    steps_in_segment: Value,
    particle: Value,
    motion: tuple[Vector, Vector, Vector, Vector, Vector, Value],
    near: Value,
    bounced: Value,
    passed_threshold: Value,
    left_plasma: Value | None,
) -> None:
    """Handle one particle's flagged step, and store its state if the step ends its orbit."""
    steps, dt, midplane = (
        state.steps[particle] + steps_in_segment,
        state.dt[particle],
        state.events.midplane,
    )

    def label_at(x: Vector) -> Value:
        label: Value = forces.magnetic.at(geometry.locate_cartesian(x, needs_phi=True)).label
        return label

    step = BorisStep(*motion, steps.astype(dt.dtype) * dt, label_at)
    armed = midplane.armed[particle] != 0
    flags = EventFlags(
        failed=near & ~isfinite(dot(step.x1, step.x1)),
        near_boundary=near,
        bounced=bounced,
        crossed_midplane=passed_threshold & armed,
        crossed_poincare_plane=step.crosses_poincare_plane(),
        left_plasma=left_plasma,
    )
    state.events.handle(geometry, state.status, particle, step, flags)
    running = state.status[particle] == RUNNING
    with when(running & passed_threshold):
        midplane.armed[particle] = ~armed
    with when(~running):
        state.coordinates[particle] = ParticleCoordinates(*step.x0, *step.v0)
        state.steps[particle] = steps


def _finish_segment(
    state: ParticleState,
    schedule: Schedule,
    particle: Value,
    first: Value,
    momentum: StepSum,
    coordinates: ParticleCoordinates,
) -> None:
    """Store one particle after a segment that began at step `first`, and update its diagnostics."""
    steps, stop, every = (
        first + momentum.steps,
        schedule.stop[particle],
        schedule.save_every[particle],
    )
    state.coordinates[particle] = coordinates
    state.steps[particle] = steps
    is_last = steps == stop - 1
    schedule.next_dt[particle] = where(is_last, schedule.last_dt[particle], state.dt[particle])
    is_early, is_late = (
        first < schedule.early_stop[particle],
        first >= schedule.late_start[particle],
    )
    schedule.momentum_averages.add(particle, momentum, is_early, is_late)
    with when(steps % every == 0):
        state.trajectory.save(particle, steps // every, coordinates)
    with when(steps == stop):
        state.status[particle] = int(Status.CONFINED)
