"""`move_tracers`: the checked interface to carrying points along a given velocity."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.fluid._advect import checked_step, checked_velocity
from texels.fluid.operators._semi_lagrangian import move_points
from texels.runtime import AnyArray, Call, Native, eager, first_true, flat, to_host, wait
from texels.texture import Texture, duration_in_seconds, first_axis_coordinates, texture_call

# Tracer steps in one launch, which bounds the wait for Ctrl-C.
STEPS_PER_LAUNCH = 256


@eager
def move_tracers(
    points: AnyArray,
    velocity: AnyArray | Texture,
    dt: Any,
    steps: int = 1,
    *,
    order: int = 3,
    origin: float | Sequence[float] = 0.0,
    spacing: float | Sequence[float] = 1.0,
    address: str | Sequence[str] = "clamp",
    device: str | None = None,
    time: Any = None,
) -> AnyArray:
    """Give where points (..., ndim) are after `steps` Runge-Kutta steps of `dt` through a velocity.

    On a wrapped axis, positions run on past the grid.

    Args:
        velocity: An array as for `advect`, which is interpolated linearly, with node `i` at
            `origin + i * spacing`. Or a `Texture` whose channels are the components, in units of
            its axes for each unit of time. If it has one more axis than channels, the first is time.
            Under `missing="skip"`, a tracer stops where there is no velocity, as on a coast.
        dt: A number, or a duration, which counts in seconds.
        time: When the points start, one time for all or one each; by default at the first node.
            Or the points may hold it as their first component, which is then advanced too.

    >>> import numpy as np, texels as tx
    >>> tx.fluid.move_tracers([[1.0, 1.0]], np.full((4, 4, 2), [0.5, 0.0]), dt=1.0, steps=3)
    array([[2.5, 1. ]])
    """
    dt = checked_step(duration_in_seconds("dt", dt), order)
    if operator.index(steps) < 0:
        raise ValueError(f"steps cannot be negative: {steps}")
    is_texture = isinstance(velocity, Texture)
    if is_texture and (np.any(origin) or np.any(np.not_equal(spacing, 1)) or address != "clamp"):
        raise ValueError("a Texture has its own origin, spacing and address: give them to it")
    with (
        texture_call(velocity, points, device=device)
        if is_texture
        else Call(points, velocity, device=device) as call
    ):
        given, texture = call.view(points, "points"), velocity
        if not is_texture:
            speeds = checked_velocity(call, velocity)
            texture = Texture(
                speeds, speeds.ndim - 1, address=address, origin=origin, spacing=spacing
            )
        moved = _starts(call, given, texture, time)
        has_left = call.xp.zeros(moved.shape[:-1], np.uint8)
        for done in range(0, steps, STEPS_PER_LAUNCH):
            if done:
                wait(call.device)
            batch = moved.dtype.type(dt), min(STEPS_PER_LAUNCH, int(steps) - done), Static(order)
            move_points.run(
                call.device, has_left.size, texture, flat(moved), *batch, flat(has_left)
            )
        if is_texture or "raise" in address:
            _check_inside(has_left, moved)
        return call.result(call.read(moved[..., -given.shape[-1] :]), may_round=True)


def _starts(call: Call, points: Native, velocity: Texture, time: Any) -> Native:
    """Give a copy of the points, with their time first if the velocity has an axis of time."""
    ndim, channels = velocity.ndim, velocity.shape[velocity.ndim :]
    if len(channels) != 1 or abs(channels[0] - ndim) > 1 or velocity.dtype.kind != "f":
        raise ValueError(
            f"the velocity must have a channel of floats for each axis of space; not {velocity!r}"
        )
    space = min(ndim, channels[0])
    if points.shape[-1:] not in ((space,), (ndim,)) or points.dtype.kind == "c":
        raise ValueError(
            f"points must be real, with a last axis of {space}; not {points.dtype} {points.shape}"
        )
    dtype = np.result_type(
        points.dtype, velocity.dtype, np.float32 if space == ndim else np.float64
    )
    if points.shape[-1] == ndim:
        if time is not None:
            cause = "the velocity has no axis of time" if space == ndim else "the points hold it"
            raise ValueError(f"time cannot be given, since {cause}")
        return call.read(points, dtype).copy()
    times = np.asarray(first_axis_coordinates(velocity, time), float)
    if times.shape not in ((), points.shape[:-1]):
        raise ValueError(f"time has shape {times.shape}, but points have {points.shape}")
    starts = call.xp.empty((*points.shape[:-1], ndim), dtype)
    starts[..., 0], starts[..., 1:] = call.read(times), call.read(points)
    return starts


def _check_inside(has_left: Native, moved: Native) -> None:
    if (at := first_true(has_left)) is not None:
        place = ", ".join(f"{x:.6g}" for x in to_host(moved[at]))
        raise ValueError(
            f"points{list(at) or ''} leaves the grid, which has address='raise', from ({place})"
        )
