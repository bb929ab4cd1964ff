"""Semi-Lagrangian kernels, in which each node takes the value from where its fluid came."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    Vector,
    choose,
    dot,
    isnan,
    join_channels,
    maximum,
    minimum,
    repeat,
    where,
)
from texels.runtime import compiled
from texels.texture import Sampler, store_samples, value_of


def runge_kutta(
    order: int, x: Vector, speed: Vector, speed_at: Callable[[Vector], Vector], dt: Vector | Value
) -> Vector:
    """Take one step by Euler's, the midpoint or Ralston's third-order rule. `speed` is that at `x`."""
    if order == 1:
        return x + speed * dt
    second = speed_at(x + speed * dt * 0.5)
    if order == 2:
        return x + second * dt
    third = speed_at(x + second * dt * 0.75)
    return x + (speed * (2 / 9) + second * (3 / 9) + third * (4 / 9)) * dt


class Paths(Protocol):
    """The paths along which fluid comes to the nodes of a field in one step."""

    def nodes(self, span: Span) -> Span:
        """Give the span, with the flat indices that its nodes have in the fields."""

    def departure(self, group: LaneGroup) -> tuple[Value, ...]:
        """Give where the nodes' fluid was a step ago, as indices into the fields."""


@dataclass(frozen=True)
class NodePaths:
    """`Paths` through a velocity that has `width` numbers at each node of the field's own grid."""

    velocity: Array
    width: int
    components: tuple[int, ...]  # the number that lies along each axis
    dt_per_spacing: tuple[Value, ...]
    order: int
    interpolated: Sampler | None  # the velocity between the nodes, for orders above 1
    is_backward: bool = False  # Time runs the other way.

    def nodes(self, span: Span) -> Span:
        return span

    def departure(self, group: LaneGroup) -> tuple[Value, ...]:
        def along_axes(numbers: Vector | tuple[Value, ...]) -> Vector:
            return Vector(tuple(numbers[k] for k in self.components))

        def speed_at(x: Vector) -> Vector:
            assert self.interpolated is not None
            return along_axes(self.interpolated.at(x))

        group.prefetch_ahead(self.velocity, self.width)
        speed = along_axes(group.load(self.velocity, self.width).split())
        here = Vector(group.position(self.velocity.dtype))
        step = Vector(tuple(each.astype(self.velocity.dtype) for each in self.dt_per_spacing))
        step = step if self.is_backward else -step
        return runge_kutta(self.order, here, speed, speed_at, step).components


@compiled(
    grain=16384, threads=128, resident=lambda field, *_: 12 if field.needs_few_registers else None
)
def sample_departures(span: Span, field: Sampler, paths: Paths, out: Array) -> None:
    """Give each node the field's value at its departure point."""
    store_samples(paths.nodes(span), field, paths.departure, out)


@compiled()
def correct_and_limit(
    span: Span, field: Sampler, paths: Paths, forward: Array | None, limit: bool, out: Array
) -> None:
    """Apply MacCormack's correction, if `forward` is given, and then the limiter.

    `out` holds `forward` carried back again, which misses the field by twice the error of one step.
    """
    for group in paths.nodes(span).groups(field.lanes):
        value = group.load(out, field.width)
        if forward is not None:
            value = group.load(forward, field.width) + 0.5 * (
                group.load(field.values, field.width) - value
            )
        if limit:
            low, high = field.extremes(paths.departure(group))
            value = minimum(high, maximum(low, value))
        group.store(out, value)


@compiled(grain=256)
def move_points(
    span: Span,
    velocity: Sampler,
    points: Array,
    dt: Value,
    steps: Value,
    order: int,
    has_left: Array,
) -> None:
    """Move each point by `steps` Runge-Kutta steps. With too few channels, the first axis is time.

    A point that would leave a grid with `address="raise"` stays where it is, and is marked.
    """
    ndim = len(velocity.axes)
    clock = (1,) * (velocity.width < ndim)

    def speed_at(x: Vector) -> Vector:
        return Vector((*clock, *value_of(velocity.jet(x.components, 0)).split())[:ndim])

    def step(_: Value, state: tuple[Vector, Value]) -> tuple[Vector, Value]:
        x, is_out = state
        moved = runge_kutta(order, x, speed_at(x), speed_at, dt)
        if velocity.skips_missing:
            is_aground = isnan(dot(moved, moved))
            held = (where(is_aground, *pair) for pair in zip(x, moved, strict=True))
            moved = Vector((*(x[0] + dt for _ in clock), *list(held)[len(clock) :]))
        for outside in (velocity.outside(each.components) for each in (x, moved)):
            is_out = is_out if outside is None else is_out | outside
        return choose(is_out, x, moved), is_out

    for group in span.groups(8):
        start = Vector(group.load(points, ndim).split()), group.load(has_left) != 0
        end, is_out = repeat(steps, step, start)
        group.store(points, join_channels(end.components))
        group.store(has_left, is_out)
