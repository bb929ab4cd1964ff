"""Guiding centres and field lines, by Dormand and Prince's embedded pair of orders 5 and 4."""

import operator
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
    cast,
    choose,
    clip,
    cross,
    dot,
    either,
    loop,
    maximum,
    minimum,
    repeat,
    rsqrt,
    sqrt,
    vector,
    when,
    where,
)
from texels.orbits._events import RUNNING, TURN, Ledger, Status, lane_of, read_row, write_row
from texels.orbits.fields._spline import Field
from texels.runtime import compiled

LANES = 4
# The last row gives the step's end, so its slope is the first of the next step.
STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# A step that must be shorter than this share of the time to cross the grid is a breakdown.
SHORTEST = 1e-12


@dataclass(frozen=True)
class Control:
    """`clock` holds each particle's time as a sum of two parts, and `slot` its next saved point."""

    drifts: bool  # false for field lines
    end: Any
    interval: Any
    longest: Any
    tolerance: Any
    size: Any  # the length by which an error in position is divided
    clock: Any
    slot: Any


class Point(NamedTuple):
    """`y` is (R, phi, Z, v∥), and `slope` its rate of change."""

    y: Vector
    slope: Vector
    clearance: Value


class Journey(NamedTuple):
    point: Point
    time: Value
    spare: Value  # what rounding dropped from `time`
    due: Value
    dt: Value
    running: Value
    tries: Value
    steps: Value


def motion(field: Field, drifts: bool, rigidity: Value, moment: Value, y: Vector) -> Point:
    """Littlejohn's equations, with `rigidity` m / q, `moment` μ / m and B* = B + m v∥ curl b / q:

    dX/dt = (v∥ B* + μ b × ∇B / q) / b·B*        dv∥/dt = -μ B*·∇B / (m b·B*)
    """
    R, _, Z, along = y
    inverse = 1 / R
    local = field.at(R, inverse, Z, slopes=drifts)
    per_tesla = rsqrt(dot(local.B, local.B))
    b, zero = local.B * per_tesla, cast(0, R.dtype).spread(R.lanes)
    velocity, force = b * along, zero
    if drifts:
        by_R, by_Z = local.slopes
        gradient = vector(dot(b, by_R), zero, dot(b, by_Z))
        curl_B = vector(-by_Z[1], by_Z[0] - by_R[2], by_R[1] + local.B[1] * inverse)
        sideways = cross(b, gradient)
        effective = local.B + (curl_B + sideways) * (rigidity * along * per_tesla)
        parallel = dot(b, effective)
        weight = where(parallel > 0, 1 / parallel, float("nan"))
        velocity = (effective * along + sideways * (rigidity * moment)) * weight
        force = -moment * dot(effective, gradient) * weight
    return Point(y, vector(velocity[0], velocity[1] * inverse, velocity[2], force), local.clearance)


def _mix(weights: tuple[float, ...], slopes: list[Vector]) -> Vector:
    mixed: Vector = reduce(operator.add, (k * w for w, k in zip(weights, slopes, strict=True) if w))
    return mixed


def _next_due(control: Control, who: Value) -> Value:
    due: Value = minimum(control.slot[who] * control.interval, control.end)
    return due


@compiled(grain=LANES, threads=128, resident=3)
def follow(
    span: Span, field: Field, ledger: Ledger, control: Control, live: Array, budget: Value
) -> None:
    """Try up to `budget` steps for each particle that `live` lists."""
    for group in span.groups(LANES):
        who = live[group.index()]
        *y, moment, speed = read_row(ledger.state, who, 6)
        move = partial(motion, field, control.drifts, ledger.rigidity[who], moment)
        start = Journey(
            move(vector(*y)),
            control.clock[who, 0],
            control.clock[who, 1],
            due=_next_due(control, who),
            dt=ledger.dt[who],
            running=ledger.status[who] == RUNNING,
            tries=cast(0, np.int32),
            steps=cast(0, np.int32).spread(who.lanes),
        )
        end = loop(
            lambda now: (now.tries < budget) & any_of(now.running),
            partial(_try_step, group, field, ledger, control, who, move, speed),
            start,
        )
        write_row(ledger.state, (who,), end.point.y)
        write_row(control.clock, (who,), (end.time, end.spare))
        ledger.dt[who], ledger.steps[who] = end.dt, ledger.steps[who] + end.steps


def _try_step(
    group: LaneGroup,
    field: Field,
    ledger: Ledger,
    control: Control,
    who: Value,
    move: Any,
    speed: Value,
    now: Journey,
) -> Journey:
    here = now.point
    # A step may not leap the wall, and is short beside it, where it is taken to be straight.
    room = maximum(0.7 * here.clearance, 0.5 * field.zones.cell)
    poloidal = sqrt(here.slope[0] ** 2 + here.slope[2] ** 2)
    dt = minimum(minimum(room / poloidal, 1 / abs(here.slope[1])), minimum(now.dt, control.longest))
    remaining = (now.due - now.time) - now.spare
    arrives = dt >= remaining
    dt = where(arrives, remaining, dt)

    slopes = [here.slope]
    for weights in STAGES:
        there = move(here.y + _mix(weights, slopes) * dt)
        slopes.append(there.slope)
    miss = _mix(ERROR, slopes) * dt
    distance = sqrt(miss[0] ** 2 + (here.y[0] * miss[1]) ** 2 + miss[2] ** 2)
    error = (distance / control.size + abs(miss[3]) / speed) / control.tolerance
    accepted = now.running & (error <= 1)
    eighth = sqrt(sqrt(rsqrt(error)))
    proposal = dt * clip(0.85 * eighth * sqrt(eighth), 0.2, 4)  # error ** (-3 / 16)
    proposal = where(accepted & arrives, now.dt, proposal)

    near = (there.y[0] - here.y[0]) ** 2 + (there.y[2] - here.y[2]) ** 2 >= here.clearance**2
    level = ledger.level[who]
    crossed = (here.y[2] < level) & (there.y[2] >= level)
    turned = (there.y[1] < 0) | (there.y[1] >= TURN)
    bounced = here.y[3] * there.y[3] < 0
    broken = now.running & ~accepted & ~(proposal * speed > SHORTEST * control.size)
    event = broken | (accepted & (near | crossed | turned | bounced | arrives))

    def record() -> tuple[Value, Value]:
        step = who, here, there, now.time, dt, now.due
        for item in group.items_where(event):
            lane = item.first - group.first
            flags = lane_of((broken, near, crossed, turned, bounced, arrives), lane)
            _record(field, ledger, control, *lane_of(step, lane), flags)
        return ledger.status[who], _next_due(control, who)

    def carry_on() -> tuple[Value, Value]:
        return where(now.running, RUNNING, int(Status.INVALID)).astype(np.int8), now.due

    status, due = either(any_of(event), record, carry_on, likely=False)
    moved = accepted & (status <= int(Status.CONFINED))
    added = dt + now.spare
    time = now.time + added
    clock = choose(arrives, (now.due, 0 * dt), (time, added - (time - now.time)))
    point, (time, spare) = choose(moved, (_wrapped(there), clock), (here, (now.time, now.spare)))
    dt = where(now.running, proposal, now.dt)
    return Journey(point, time, spare, due, dt, status == RUNNING, now.tries + 1, now.steps + moved)


def _wrapped(point: Point) -> Point:
    R, phi, Z, along = point.y
    phi = where(phi < 0, phi + TURN, where(phi >= TURN, phi - TURN, phi))
    return point._replace(y=vector(R, phi, Z, along))


def _where_equal(a: Point, b: Point, dt: Value, k: int, target: Value) -> tuple[Value, Vector]:
    """The share of the step at which component `k` meets the target, and the cubic's `y` there."""
    rise = b.y - a.y
    lead, lag = a.slope * dt - rise, b.slope * dt - rise

    def at(s: Value) -> Vector:
        return a.y + (rise + (lead * (1 - s) - lag * s) * (1 - s)) * s

    def improve(_: Value, s: Value) -> Value:
        return clip(s - (at(s)[k] - target) / rise[k], 0, 1)

    share = repeat(5, improve, cast(0, dt.dtype))
    return share, at(share)


def _record(
    field: Field,
    ledger: Ledger,
    control: Control,
    who: Value,
    here: Point,
    there: Point,
    time: Value,
    dt: Value,
    due: Value,
    flags: tuple[Value, ...],
) -> None:
    """Enter one particle's step, in which something happened."""
    broken, near, crossed, turned, bounced, arrives = flags
    constants = ledger.state[who, 4], ledger.state[who, 5]
    with when(broken):
        ledger.status[who] = int(Status.INVALID)
    with when(near & ~broken):
        share, side = field.zones.first_hit((here.y[0], here.y[2]), (there.y[0], there.y[2]))
        with when(side >= 0):
            impact = *(here.y + (there.y - here.y) * share), *constants
            ledger.end(who, side, field.zones.walls, impact, share * dt)
    with when(ledger.status[who] == RUNNING):
        with when(bounced):
            ledger.sense[who] = 0
        with when(crossed):
            share, y = _where_equal(here, there, dt, 2, ledger.level[who])
            ledger.cross_level(who, time + share * dt, y[1])
        with when(turned):
            forwards = there.y[1] > 0
            share, y = _where_equal(here, there, dt, 1, where(forwards, cast(TURN, dt.dtype), 0))
            ledger.pierce(who, forwards, y[0], y[2], time + share * dt)
        with when(arrives):
            slot = control.slot[who]
            ledger.save(who, slot, (*there.y, *constants))
            control.slot[who] = slot + 1
            with when(due >= control.end):
                ledger.status[who] = int(Status.CONFINED)
