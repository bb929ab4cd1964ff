"""The full orbit, by Boris's method as half a drift, a rotation, and half a drift.

Position and velocity then belong to one instant, and in a uniform field lie on the true circle.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    Vector,
    any_of,
    arctan2,
    cast,
    choose,
    cross,
    dot,
    either,
    isfinite,
    loop,
    minimum,
    norm,
    rsqrt,
    sqrt,
    vector,
    when,
    where,
)
from texels.orbits._events import RUNNING, TURN, Ledger, Status, lane_of, read_row, write_row
from texels.orbits.fields._spline import Field
from texels.runtime import compiled

LANES = 8


@dataclass(frozen=True)
class Schedule:
    """Each particle's steps. Step k runs from k dt, but the first and last may be short."""

    stop: Any
    next_dt: Any
    last_dt: Any
    stride: Any  # steps from one saved point to the next
    early: Any  # the toroidal momentum is averaged before this step,
    late: Any  # and from this one on
    momentum: Any  # over charge, at the start
    sums: Any  # of its change, and of steps: early and late


class Watch(NamedTuple):
    """What makes a step an event. It is read from the ledger, and again after each event."""

    running: Value
    sense: Value
    armed: Value
    height: Value


class Step(NamedTuple):
    """One step: `turn` is q B dt / 2m at its middle."""

    x0: Vector
    v0: Vector
    x1: Vector
    v1: Vector
    turn: Vector
    dt: Value
    number: Value


class Flight(NamedTuple):
    x: Vector
    v: Vector
    taken: Value
    limit: Value
    momentum_sum: Value
    watch: Watch


def boris_rotate(velocity: Vector, half_turn: Vector) -> Vector:
    """Turn `velocity` about the field, keeping its length. `half_turn` is q B dt / 2m."""
    halfway = velocity + cross(velocity, half_turn)
    return velocity + cross(halfway, half_turn) * (2 / (1 + dot(half_turn, half_turn)))


def _major_radius(x: Vector) -> Value:
    return sqrt(x[0] * x[0] + x[1] * x[1])


def _swirl(x: Vector, v: Vector) -> Value:
    """R v_phi."""
    swirl: Value = x[0] * v[1] - x[1] * v[0]
    return swirl


def _watch(ledger: Ledger, who: Value) -> Watch:
    armed = ledger.armed[who] != 0
    height = ledger.level[who] - where(armed, 0, ledger.band[who])
    return Watch(ledger.status[who] == RUNNING, ledger.sense[who], armed, height)


# On an H100, 4, 5 and 6 resident blocks gave 46, 41 and 27 billion steps a second.
@compiled(grain=LANES, threads=128, resident=4)
def push(
    span: Span, field: Field, ledger: Ledger, plan: Schedule, live: Array, budget: Value
) -> None:
    """Take up to `budget` steps for each particle that `live` lists."""
    for group in span.groups(LANES):
        who = live[group.index()]
        leg = partial(_leg, group, field, ledger, plan, who)
        loop(lambda left, w=who: (left > 0) & any_of(ledger.status[w] == RUNNING), leg, budget)  # type: ignore[misc]


def _leg(
    group: LaneGroup, field: Field, ledger: Ledger, plan: Schedule, who: Value, left: Value
) -> Value:
    """Equal steps, until some lane is lost or has books to keep. Gives the budget that is left."""
    watch, first, stop = _watch(ledger, who), ledger.steps[who], plan.stop[who]
    dt, stride, usual = plan.next_dt[who], plan.stride[who], ledger.dt[who]
    early, late = plan.early[who], plan.late[who]
    due = where(dt == usual, minimum((first // stride + 1) * stride, stop), first + 1)
    for mark in early, late, stop - 1:
        due = where(mark > first, minimum(mark, due), due)
    steps = where(watch.running, due - first, left)
    limit = reduce(minimum, [steps.lane(k) for k in range(steps.lanes)], left).astype(np.int32)

    state = read_row(ledger.state, who, 6)
    x, v = Vector(state[:3]), Vector(state[3:])
    dt = where(watch.running, dt, 0)
    zero = cast(0, dt.dtype).spread(dt.lanes)
    start = Flight(x, v, cast(0, np.int32), limit, zero, watch)
    rigidity = ledger.rigidity[who]
    reach = (0.5 * dt * norm(v)).astype(np.float32)
    constants = 0.5 * dt, 0.5 * dt / rigidity, rigidity, plan.momentum[who], reach
    end = loop(
        lambda now: now.taken < now.limit,
        partial(_step, group, field, ledger, who, *constants),
        start,
    )

    # The field is met midway, where R v_phi is the mean of its values before and after.
    total = end.momentum_sum + 0.5 * rigidity * (_swirl(end.x, end.v) - _swirl(x, v))
    for item in group.items_where(end.watch.running):
        lane = item.first - group.first
        found = who, first, total, (*end.x, *end.v)
        _keep_books(ledger, plan, end.taken, *lane_of(found, lane))
    return left - end.taken


def _step(
    group: LaneGroup,
    field: Field,
    ledger: Ledger,
    who: Value,
    half_dt: Value,
    kick: Value,
    rigidity: Value,
    momentum: Value,
    reach: Value,
    now: Flight,
) -> Flight:
    x, y, z = middle = now.x + now.v * half_dt
    inverse = rsqrt(x * x + y * y)
    local = field.at((x * x + y * y) * inverse, inverse, z)
    (BR, Bphi, BZ), scale = local.B, kick * inverse
    turn = vector((BR * x - Bphi * y) * scale, (BR * y + Bphi * x) * scale, BZ * kick)
    velocity = boris_rotate(now.v, turn)
    position = middle + velocity * half_dt

    watch = now.watch
    near = local.clearance <= reach
    bounced = dot(now.v, turn) * (kick * watch.sense) < 0
    # The guiding centre is at x + (v × turn) dt / (2 |turn|²).
    above = (now.x[2] - watch.height) * dot(turn, turn) + cross(now.v, turn)[2] * half_dt >= 0
    crossed = ~(above ^ watch.armed)
    turned = (now.x[1] < 0) ^ (position[1] < 0)
    event = watch.running & (near | bounced | crossed | turned)

    def record() -> tuple[Watch, Value]:
        step = Step(now.x, now.v, position, velocity, turn, 2 * half_dt, now.taken)
        for item in group.items_where(event):
            lane = item.first - group.first
            _record(field, ledger, *lane_of((who, step, near, bounced, crossed), lane))
        after = _watch(ledger, who)
        return after, where(any_of(after.running ^ watch.running), 0, now.limit)

    watch_after, limit = either(any_of(event), record, lambda: (watch, now.limit), likely=False)
    total = now.momentum_sum + (rigidity * _swirl(middle, now.v) + (local.psi - momentum))
    return Flight(position, velocity, now.taken + 1, limit, total, watch_after)


def _record(
    field: Field,
    ledger: Ledger,
    who: Value,
    step: Step,
    near: Value,
    bounced: Value,
    crossed: Value,
) -> None:
    """Enter one particle's step, in which something happened."""
    x0, v0, x1, _, turn, dt, taken = step
    number = ledger.steps[who] + taken
    time = number.astype(dt.dtype) * ledger.dt[who]
    with when(near):
        _meet_wall(field, ledger, who, step._replace(number=number))
    with when(ledger.status[who] == RUNNING):
        with when(bounced):
            ledger.sense[who] = 0
        with when(crossed):
            armed = ledger.armed[who] != 0
            ledger.armed[who] = ~armed
            with when(armed):
                offset = cross(v0, turn) * (0.5 * dt / dot(turn, turn))
                phi = arctan2(x0[1], x0[0]) + where(x0[1] < 0, cast(TURN, dt.dtype), 0)
                ledger.cross_level(who, time, phi + _swirl(x0, offset) / _major_radius(x0) ** 2)
        share = x0[1] / (x0[1] - x1[1])
        R, _, Z = x0 + (x1 - x0) * share
        with when(((x0[1] < 0) ^ (x1[1] < 0)) & (R > 0)):
            ledger.pierce(who, x0[1] < 0, R, Z, time + share * dt)


def _meet_wall(field: Field, ledger: Ledger, who: Value, step: Step) -> None:
    x0, v0, x1, v1, _, dt, number = step
    R0, R1 = _major_radius(x0), _major_radius(x1)
    share, side = field.zones.first_hit((R0, x0[2]), (R1, x1[2]))
    with when(side >= 0):
        x, v = x0 + (x1 - x0) * share, v0 + (v1 - v0) * share
        outwards = (R0 + (R1 - R0) * share) / _major_radius(x)
        impact = x[0] * outwards, x[1] * outwards, x[2], *(v * (norm(v0) / norm(v)))
        ledger.end(who, side, field.zones.walls, impact, share * dt)
    with when(~isfinite(R1 + x1[2])):
        ledger.status[who] = int(Status.INVALID)
    with when(ledger.status[who] != RUNNING):
        write_row(ledger.state, (who,), (*x0, *v0))
        ledger.steps[who] = number


def _keep_books(
    ledger: Ledger,
    plan: Schedule,
    taken: Value,
    who: Value,
    first: Value,
    total: Value,
    state: tuple[Value, ...],
) -> None:
    """Enter the end of one particle's leg."""
    steps, stop, stride = first + taken, plan.stop[who], plan.stride[who]
    write_row(ledger.state, (who,), state)
    ledger.steps[who] = steps
    plan.next_dt[who] = choose(steps == stop - 1, plan.last_dt[who], ledger.dt[who])
    for window, within in enumerate((first < plan.early[who], first >= plan.late[who])):
        with when(within):
            for k, amount in enumerate((total, taken)):
                plan.sums[who, window, k] = plan.sums[who, window, k] + amount
    with when(steps % stride == 0):
        ledger.save(who, steps // stride, state)
    with when(steps == stop):
        ledger.status[who] = int(Status.CONFINED)
