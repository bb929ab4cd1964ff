"""`advect`: the checked interface to advection."""

import math
from collections.abc import Sequence

import numpy as np

from texels.fluid import _advect_kernels as kernels
from texels.runtime import AnyArray, Call, Static, one_of, shape_text
from texels.texture import Texture


def advect(
    field: AnyArray,
    velocity: AnyArray,
    dt: float,
    scheme: str = "linear",
    out: AnyArray = None,
    *,
    address: str | Sequence[str] = "clamp",
    fill: float = 0.0,
    components: str = "axes",
    device: str | None = None,
) -> AnyArray:
    """Carry a field along a velocity for a time: `out[x] = field(x - dt * velocity[x])`.

    Args:
        field: Shaped like the grid, with or without a last axis of channels. It may be `velocity`.
        velocity: In cells per unit time, of shape (n0, n1, 2) or (n0, n1, n2, 3). One more channel
            is allowed, and ignored.
        address: What lies outside the grid, as for `Texture`; with `fill` for "border".
        components: "axes" if component `k` runs along array axis `k`. "xyz" if the first runs along
            the last axis, as CUDA programs store it.

    >>> import numpy as np, texels as tx
    >>> dye, wind = np.array([[0.0, 8.0, 0.0]]), np.full((1, 3, 2), [0.0, 0.25])
    >>> tx.fluid.advect(dye, wind, dt=1.0)
    array([[0., 6., 2.]])
    """
    one_of("scheme", scheme, ("linear",))
    if not math.isfinite(dt):
        raise ValueError(f"dt must be finite, not {dt}")
    with Call(field, velocity, out, device=device) as call:
        values, speeds = call.view(field, "field"), call.view(velocity, "velocity")
        grid = _grid_of(values.shape, speeds.shape)
        if speeds.dtype.kind == "c":
            raise TypeError("velocity must be real, not complex")
        values = call.read(values)
        real = np.result_type(speeds.dtype, np.float32)
        speeds = call.read(values if velocity is field else speeds, real)
        texture = Texture(values, len(grid), scheme, address, fill)
        order = tuple(map(Static, range(len(grid))))
        if one_of("components", components, ("axes", "xyz")) == "xyz":
            order = order[::-1]
        result = call.output(values.shape, texture.dtype, out)
        width, step = Static(speeds.shape[-1]), real.type(dt)
        kernels.carry.run(call.device, grid, texture, speeds, width, order, step, result.ravel())
        return call.result(result)


def _grid_of(field: tuple[int, ...], velocity: tuple[int, ...]) -> tuple[int, ...]:
    grid = velocity[:-1]
    if len(grid) not in (2, 3) or not len(grid) <= velocity[-1] <= len(grid) + 1:
        raise ValueError(
            f"velocity has shape {shape_text(velocity)}, but needs a 2D or 3D grid and then a last "
            "axis of components, such as 64×64×2, 64×64×64×3 or 64×64×64×4"
        )
    if grid not in (field, field[:-1]):
        raise ValueError(
            f"field has shape {shape_text(field)} but velocity is on a {shape_text(grid)} grid"
        )
    return grid
