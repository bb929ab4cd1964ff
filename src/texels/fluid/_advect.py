"""`advect`: the checked interface to carrying a field along a given velocity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Static
from texels.fluid._differentiable import departures, limited
from texels.fluid.operators._semi_lagrangian import (
    NodePaths,
    correct_and_limit,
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
)
from texels.texture import WIDEST_TEXEL, Framework, Texture, tracker_of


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

    torch and JAX can differentiate it, to the field, the velocity and `dt`.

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
    spacings = [spacing] if type(spacing) is float else np.ravel(spacing).tolist()
    options = scheme, order, limiter, address, as_number("fill", fill), components, precision
    if "raise" in address:
        raise ValueError("advect does not take address='raise': fluid comes from outside the grid")
    framework = tracker_of(field, velocity, None if type(dt) is float else dt)
    if framework is not None and any(framework.is_recorded(x) for x in (field, velocity, dt)):
        if out is not None or device is not None:
            raise ValueError("out and device cannot be used with tracked arrays")
        return _advect_tracked(framework, field, velocity, dt, spacings, *options)
    dt = checked_step(dt, order)
    steps = [Variable(dt / positive("spacing", h)) for h in spacings]
    return _advect(field, velocity, out, *options, device, *steps)


def _advect_tracked(
    framework: Framework,
    field: AnyArray,
    velocity: AnyArray,
    dt: AnyArray,
    spacings: list[float],
    scheme: str,
    order: int,
    limiter: bool,
    address: str | Sequence[str],
    fill: float,
    components: str,
    precision: str,
) -> AnyArray:
    chosen = _SCHEMES[one_of("scheme", scheme, _SCHEMES)]
    field, velocity = (framework.asarray(x, field, velocity, dt) for x in (field, velocity))
    _check_velocity_shape(tuple(velocity.shape))
    axes = _component_axes(tuple(field.shape), tuple(velocity.shape), components, len(spacings))
    step = checked_step(0.0 if framework.owns(dt) else dt, order)
    precise = np.result_type(framework.descriptor(velocity, "{}").dtype, np.float32)
    widths = np.array([positive("spacing", h) for h in spacings], precise)
    cells = (dt if framework.owns(dt) else step) / framework.asarray(widths, velocity)
    paths = partial(
        departures, framework, velocity, axes, order=order, address=_without_border(address)
    )
    texture_of = partial(Texture, ndim=len(axes), address=address, fill=fill)
    points = paths(cells)
    found = texture_of(field, filter=chosen.filter, precision=precision).sample(points)
    if chosen.corrects:
        found = found + 0.5 * (field - texture_of(found, precision=precision).sample(paths(-cells)))
    if limiter and chosen.overshoots:
        found = limited(framework, found, texture_of(field, filter="nearest").sample, points)
    return found


def _component_axes(
    field: tuple[int, ...], velocity: tuple[int, ...], components: str, spacings: int
) -> range:
    """Check the shapes, and give the component of the velocity that lies along each axis."""
    grid = velocity[:-1]
    if grid not in (field, field[:-1]):
        raise ValueError(
            f"field has shape {shape_text(field)} but velocity is on a {shape_text(grid)} grid"
        )
    if spacings not in (1, len(grid)):
        raise ValueError(f"spacing has {spacings} entries but there are {len(grid)} axes")
    is_reversed = one_of("components", components, ("axes", "xyz")) == "xyz"
    return range(len(grid))[:: -1 if is_reversed else 1]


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
    with Call(field, velocity, out, device=device) as call:
        values, speeds = call.view(field, "field"), checked_velocity(call, velocity)
        axes = _component_axes(values.shape, speeds.shape, components, len(dt_per_spacing))
        ndim = len(axes)
        values = speeds if velocity is field else call.read(values)
        interpolated: Any = None
        if order > 1:
            interpolated = Texture(speeds, ndim, address=_without_border(address))
        paths = NodePaths(
            speeds,
            Static(speeds.shape[-1]),
            tuple(map(Static, axes)),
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


def checked_step(dt: float, order: int) -> float:
    if not math.isfinite(dt := real_number("dt", dt)):
        raise ValueError(f"dt must be finite, not {dt}")
    if order not in (1, 2, 3):
        raise ValueError(f"order must be 1, 2 or 3, not {order!r}")
    return dt


def checked_velocity(call: Call, velocity: AnyArray) -> Native:
    """Check a velocity, and give it on the call's device as floats."""
    speeds = call.view(velocity, "velocity")
    _check_velocity_shape(speeds.shape)
    if speeds.dtype.kind == "c":
        raise TypeError("velocity must be real, not complex")
    return call.read(speeds, np.result_type(speeds.dtype, np.float32))


def _check_velocity_shape(shape: tuple[int, ...]) -> None:
    ndim = len(shape) - 1
    if ndim not in (2, 3) or not ndim <= shape[-1] <= ndim + 1:
        raise ValueError(
            f"velocity has shape {shape_text(shape)}, but needs a 2D or 3D grid and then a "
            "last axis of components, such as 64×64×2, 64×64×64×3 or 64×64×64×4"
        )


def _without_border(address: str | Sequence[str]) -> str | list[str]:
    """Give the velocity's address modes. The fill is the field's, so a border becomes a clamp."""
    if isinstance(address, str):
        return "clamp" if address == "border" else address
    return ["clamp" if mode == "border" else mode for mode in address]
