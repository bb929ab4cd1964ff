"""`advect` for torch and JAX, made of samples and arithmetic that they can differentiate."""

import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from texels.fluid.operators._semi_lagrangian import runge_kutta
from texels.runtime import AnyArray
from texels.texture import Framework, Texture


def departures(
    framework: Framework,
    velocity: AnyArray,
    components: Sequence[int],
    cells: AnyArray,
    order: int,
    address: str | Sequence[str],
) -> AnyArray:
    """Give where each node's fluid was, as indices. `cells` is the step over each axis's spacing."""
    speeds: Any = framework.xp.stack([velocity[..., k] for k in components], -1)
    indices = np.moveaxis(np.indices(speeds.shape[:-1], np.float32), 0, -1)
    nodes = framework.asarray(indices, velocity)

    def speed_at(x: Any) -> Any:
        return Texture(speeds, len(components), address=address).sample(x)

    return runge_kutta(order, nodes, speeds, speed_at, -cells)


def limited(
    framework: Framework, found: AnyArray, nearest: Callable[[AnyArray], AnyArray], points: AnyArray
) -> AnyArray:
    """Keep each value between the least and the greatest at the corners of its point's cell."""
    xp, corners = framework.xp, itertools.product((0.0, 1.0), repeat=points.shape[-1])
    cell = xp.floor(framework.detached(points))
    texels = [nearest(cell + framework.asarray(np.float32(step), cell)) for step in corners]
    return xp.minimum(reduce(xp.maximum, texels), xp.maximum(reduce(xp.minimum, texels), found))
