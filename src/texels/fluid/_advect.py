"""`advect` and `move_tracers`: the checked interface to carrying things along a given velocity."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Static
from texels.fluid.operators._semi_lagrangian import (
    NodePaths,
    correct_and_limit,
    move_points,
    sample_departures,
)
from texels.runtime import (
    AnyArray,
    Call,
    Native,
    Variable,
    as_number,
    copy_into,
    eager,
    flat,
    one_of,
    planned,
    positive,
    real_number,
    shape_text,
    wait,
)
from texels.texture import WIDEST_TEXEL, Texture

# Tracer steps in one launch, which bounds the wait for Ctrl-C.
STEPS_PER_LAUNCH = 256


class _Scheme(NamedTuple):
    filter: str
    corrects: bool  # It carries the result back again, to estimate the error and remove it.
    overshoots: bool  # It can make a new extreme.


_SCHEMES = {
    "linear": _Scheme("linear", corrects=False, overshoots=False),
    "cubic": _Scheme("cubic", corrects=False, overshoots=True),
    "maccormack": _Scheme("linear", corrects=True, overshoots=True),
}


@eager
def advect(
    field: AnyArray,
    velocity: AnyArray,
    dt: float,
    scheme: str = "linear",
    out: AnyArray = None,
    *,
    order: int = 1,
    limiter: bool = False,
    spacing: float | Sequence[float] = 1.0,
    address: str | Sequence[str] = "clamp",
    fill: float = 0.0,
    components: str = "axes",
    precision: str = "exact",
    device: str | None = None,
) -> AnyArray:
    """Carry a field along a velocity for a time: `out[x] = field(x - dt * velocity[x])`.

    Args:
        field: Shaped like the grid, with or without a last axis of channels. It may be `velocity`.
        velocity: Of shape (n0, n1, 2) or (n0, n1, n2, 3). One more channel is allowed, and ignored.
        scheme: "linear"; "cubic", the interpolating spline; or "maccormack".
        order: Of the trace back along the velocity: 1, 2 or 3.
        limiter: Keep each value within those around its departure point, so that no extreme is new.
        spacing: Between nodes along each array axis, in the velocity's unit of length.
        address: What lies outside the grid, as for `Texture`; with `fill` for "border".
        components: "axes" if component `k` runs along array axis `k`. "xyz" if the first runs along
            the last axis, as CUDA programs store it.
        precision: "hardware" reads the field through the GPU's texture unit.

    >>> import numpy as np, texels as tx
    >>> dye, wind = np.array([[0.0, 8.0, 0.0]]), np.full((1, 3, 2), [0.0, 0.25])
    >>> tx.fluid.advect(dye, wind, dt=1.0)
    array([[0., 6., 2.]])
    """
    dt, fill = _checked_step(dt, order), as_number("fill", fill)
    spacings = [spacing] if type(spacing) is float else np.ravel(spacing).tolist()
    steps = [Variable(dt / positive("spacing", h)) for h in spacings]
    options = scheme, order, limiter, address, fill, components, precision, device
    return _advect(field, velocity, out, *options, *steps)


@planned
def _advect(
    field: AnyArray,
    velocity: AnyArray,
    out: AnyArray,
    scheme: str,
    order: int,
    limiter: bool,
    address: str | Sequence[str],
    fill: float,
    components: str,
    precision: str,
    device: str | None,
    *dt_per_spacing: Variable,
) -> AnyArray:
    chosen = _SCHEMES[one_of("scheme", scheme, _SCHEMES)]
    is_reversed = one_of("components", components, ("axes", "xyz")) == "xyz"
    with Call(field, velocity, out, device=device) as call:
        values, speeds = call.view(field, "field"), _checked_velocity(call, velocity)
        grid, ndim = speeds.shape[:-1], speeds.ndim - 1
        if grid not in (values.shape, values.shape[:-1]):
            raise ValueError(
                f"field has shape {shape_text(values.shape)} but velocity is on a {shape_text(grid)} grid"
            )
        if len(dt_per_spacing) not in (1, ndim):
            raise ValueError(f"spacing has {len(dt_per_spacing)} entries but there are {ndim} axes")
        values = speeds if velocity is field else call.read(values)
        interpolated: Any = None
        if order > 1:
            interpolated = Texture(speeds, ndim, address=_without_border(address))
        paths = NodePaths(
            speeds,
            Static(speeds.shape[-1]),
            tuple(map(Static, range(ndim)))[:: -1 if is_reversed else 1],
            (dt_per_spacing * ndim)[:ndim],
            Static(order),
            interpolated,
        )
        result = call.output(values.shape, np.result_type(values.dtype, np.float32), out)
        texture_of = partial(Texture, ndim=ndim, address=address, fill=fill)
        limit = bool(limiter and chosen.overshoots)
        _advect_channels(call, values, paths, chosen, limit, texture_of, precision, result)
        return call.result(result, may_round=True)


def _advect_channels(
    call: Call,
    values: Native,
    paths: NodePaths,
    scheme: _Scheme,
    limit: bool,
    texture_of: Callable[..., Texture],
    precision: str,
    out: Native,
) -> None:
    """Advect a field into `out`."""
    grid = values.shape[: len(paths.components)]

    def sample(source: Native, along: NodePaths, target: Native) -> None:
        texture = texture_of(source, filter=scheme.filter, precision=precision)
        sample_departures.run(call.device, grid, texture, along, flat(target))

    if not (scheme.corrects or limit):
        return sample(values, paths, out)
    max_channels = WIDEST_TEXEL // 2
    if math.prod(values.shape[len(grid) :]) > max_channels:
        for first in range(0, values.shape[-1], max_channels):
            channels = call.read(values[..., first : first + max_channels])
            moved = call.xp.empty(channels.shape, out.dtype)
            _advect_channels(call, channels, paths, scheme, limit, texture_of, precision, moved)
            copy_into(out[..., first : first + max_channels], moved)
        return None
    values, forward = call.read(values, out.dtype), None
    if scheme.corrects:
        forward = call.scratch(out.shape, out.dtype)
        sample(values, paths, forward)
        sample(forward, replace(paths, is_backward=True), out)
    else:
        sample(values, paths, out)
    arguments = texture_of(values), paths, None if forward is None else flat(forward), limit
    return correct_and_limit.run(call.device, grid, *arguments, flat(out))


@eager
def move_tracers(
    points: AnyArray,
    velocity: AnyArray,
    dt: float,
    steps: int = 1,
    *,
    order: int = 3,
    origin: float | Sequence[float] = 0.0,
    spacing: float | Sequence[float] = 1.0,
    address: str | Sequence[str] = "clamp",
    device: str | None = None,
) -> AnyArray:
    """Give where points (..., ndim) are after `steps` steps of `dt` through a steady velocity.

    The velocity is as for `advect`, and is interpolated linearly. Node `i` is at
    `origin + i * spacing`. On a wrapped axis, positions run on past the grid.

    >>> import numpy as np, texels as tx
    >>> tx.fluid.move_tracers([[1.0, 1.0]], np.full((4, 4, 2), [0.5, 0.0]), dt=1.0, steps=3)
    array([[2.5, 1. ]])
    """
    dt = _checked_step(dt, order)
    if operator.index(steps) < 0:
        raise ValueError(f"steps cannot be negative: {steps}")
    with Call(points, velocity, device=device) as call:
        given, speeds = call.view(points, "points"), _checked_velocity(call, velocity)
        ndim = speeds.ndim - 1
        if given.shape[-1:] != (ndim,) or given.dtype.kind == "c":
            raise ValueError(
                f"points must be real, with a last axis of {ndim}; not {given.dtype} {given.shape}"
            )
        texture = Texture(speeds, ndim, address=address, origin=origin, spacing=spacing)
        moved = call.read(given, np.result_type(given.dtype, speeds.dtype)).copy()
        for done in range(0, steps, STEPS_PER_LAUNCH):
            if done:
                wait(call.device)
            batch = moved.dtype.type(dt), min(STEPS_PER_LAUNCH, int(steps) - done), Static(order)
            move_points.run(
                call.device, moved.size // ndim, texture, flat(moved), *batch, flat(moved)
            )
        return call.result(moved, may_round=True)


def _checked_step(dt: float, order: int) -> float:
    if not math.isfinite(dt := real_number("dt", dt)):
        raise ValueError(f"dt must be finite, not {dt}")
    if order not in (1, 2, 3):
        raise ValueError(f"order must be 1, 2 or 3, not {order!r}")
    return dt


def _checked_velocity(call: Call, velocity: AnyArray) -> Native:
    """Check a velocity, and give it on the call's device as floats."""
    speeds = call.view(velocity, "velocity")
    ndim = speeds.ndim - 1
    if ndim not in (2, 3) or not ndim <= speeds.shape[-1] <= ndim + 1:
        raise ValueError(
            f"velocity has shape {shape_text(speeds.shape)}, but needs a 2D or 3D grid and then a "
            "last axis of components, such as 64×64×2, 64×64×64×3 or 64×64×64×4"
        )
    if speeds.dtype.kind == "c":
        raise TypeError("velocity must be real, not complex")
    return call.read(speeds, np.result_type(speeds.dtype, np.float32))


def _without_border(address: str | Sequence[str]) -> str | list[str]:
    """Give the velocity's address modes. The fill is the field's, so a border becomes a clamp."""
    if isinstance(address, str):
        return "clamp" if address == "border" else address
    return ["clamp" if mode == "border" else mode for mode in address]
