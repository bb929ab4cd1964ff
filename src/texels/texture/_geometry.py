"""Where a texture's samples lie: checking `origin`, `spacing` and `axes`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import to_host
from texels.texture._axis import REPEATING

# Printed coordinates are a little uneven. Where only an even axis will do, an axis counts as even
# if every node is within this share of a step of its ideal position.
NEARLY_EVEN = 1e-3


class AxisGeometry(NamedTuple):
    """Where the samples of one axis lie. `nodes` is given only if they are unevenly spaced."""

    origin: float
    spacing: float
    nodes: np.ndarray | None = None

    def coordinates(self, length: int) -> np.ndarray:
        return self.origin + self.spacing * np.arange(length) if self.nodes is None else self.nodes


def per_axis(name: str, given: Any, ndim: int) -> list[float]:
    """Give one finite number for each axis, from one for all or one each."""
    if type(given) is float and math.isfinite(given):
        return [given] * ndim
    try:
        numbers = to_host(given).astype(float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, or one for each axis; not {given!r}") from None
    if numbers.shape not in ((), (ndim,)):
        raise ValueError(f"{name} has {numbers.size} entries but there are {ndim} axes")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite, not {given!r}")
    return [float(number) for number in np.broadcast_to(numbers, ndim)]


def geometry_of(
    shape: Sequence[int],
    origin: Any,
    spacing: Any,
    axes: Any,
    modes: Sequence[str],
    needs_even: Sequence[str | None],
) -> tuple[AxisGeometry, ...]:
    """Check the geometry. For each axis, `needs_even` names what, if anything, needs it even."""
    if axes is None:
        origins = per_axis("origin", 0.0 if origin is None else origin, len(shape))
        spacings = per_axis("spacing", 1.0 if spacing is None else spacing, len(shape))
        if 0 in spacings:
            raise ValueError("spacing cannot be zero")
        return tuple(map(AxisGeometry, origins, spacings))
    if origin is not None or spacing is not None:
        raise ValueError("give either axes, or origin and spacing, but not both")
    if len(shape) == 1 and len(axes) and np.ndim(axes[0]) == 0:
        axes = [axes]
    if len(axes) != len(shape):
        raise ValueError(f"axes has {len(axes)} arrays but the texture has {len(shape)} axes")
    reasons = [
        reason or (f"address='{mode}'" if mode in REPEATING else None)
        for reason, mode in zip(needs_even, modes, strict=True)
    ]
    return tuple(map(_axis_geometry, range(len(shape)), axes, shape, reasons))


def _axis_geometry(axis: int, given: Any, length: int, needs_even: str | None) -> AxisGeometry:
    raw = to_host(given)
    if raw.dtype.kind not in "iuf":
        raise TypeError(f"axis {axis} must hold real numbers, not {raw.dtype}")
    if raw.shape != (length,):
        raise ValueError(f"axis {axis} has coordinates of shape {raw.shape} for {length} samples")
    nodes = raw.astype(np.float64)
    if not np.isfinite(nodes).all():
        raise ValueError(f"axis {axis} has a coordinate that is not finite")
    if length == 1:
        return AxisGeometry(nodes[0], 1.0)
    wrong = np.flatnonzero(np.diff(nodes) * np.sign(nodes[-1] - nodes[0]) <= 0)
    if wrong.size:
        k = wrong[0]
        raise ValueError(
            f"axis {axis} must rise or fall strictly, but entries {k} and {k + 1} are "
            f"{nodes[k]:g} and {nodes[k + 1]:g}"
        )
    even = AxisGeometry(nodes[0], (nodes[-1] - nodes[0]) / (length - 1))
    off = np.abs(nodes - even.coordinates(length)).max()
    rounding = np.finfo(raw.dtype if raw.dtype.kind == "f" else float).eps * np.abs(nodes).max()
    if needs_even is None:
        exact = off <= np.finfo(float).eps * np.abs(nodes).max()
        return even if exact else even._replace(nodes=nodes)
    if off > max(2 * rounding, NEARLY_EVEN * abs(even.spacing)):
        raise ValueError(
            f"{needs_even} needs evenly spaced axes, but a node of axis {axis} is "
            f"{off / abs(even.spacing):.2g} of a step off. Uneven axes take the exact 'nearest' "
            "and 'linear' filters, with 'clamp', 'border' or 'extrapolate'."
        )
    return even
