"""Where a texture's samples lie: checking `origin`, `spacing`, `axes` and `period`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import positive, to_host

# Printed coordinates are a little uneven. For a filter or an address mode that is made for even
# axes, an axis counts as even if every node is within this share of a step of its ideal position.
NEARLY_EVEN = 1e-3
_EPSILON = float(np.finfo(float).eps)


class AxisGeometry(NamedTuple):
    """Where the samples of one axis lie.

    `nodes` is given only if they are unevenly spaced. With a period, it ends with the first node of
    the next period, and `repeats_end` says whether the values have a sample there too.
    """

    origin: float
    spacing: float
    nodes: np.ndarray | None = None
    period: float | None = None
    repeats_end: bool = False

    def coordinates(self, length: int) -> np.ndarray:
        if self.nodes is None:
            return self.origin + self.spacing * np.arange(length)
        return self.nodes[:length]

    @property
    def unevenness(self) -> float:
        """The farthest that a node is from its position on an even axis, in steps."""
        if self.nodes is None:
            return 0.0
        ideal = self.origin + self.spacing * np.arange(len(self.nodes))
        return float(np.abs(self.nodes - ideal).max() / abs(self.spacing))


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


def periods_of(period: Any, ndim: int) -> list[float | None]:
    """Give each axis's period or `None`, from one for all or one each."""
    is_each = isinstance(period, list | tuple) or getattr(period, "ndim", 0)
    given = list(period) if is_each else [period] * ndim
    if len(given) != ndim:
        raise ValueError(f"period has {len(given)} entries but there are {ndim} axes")
    return [None if each is None else positive("period", each) for each in given]


def listed_axes(axes: Any, ndim: int) -> Sequence[Any]:
    """Give an array of coordinates for each axis. That of a single axis may be given bare."""
    if ndim == 1 and len(axes) and np.ndim(next(iter(axes))) == 0:
        axes = [axes]
    if len(axes) != ndim:
        raise ValueError(f"axes has {len(axes)} arrays but the texture has {ndim} axes")
    return axes  # type: ignore[no-any-return]


def geometry_of(
    shape: Sequence[int],
    origin: Any,
    spacing: Any,
    axes: Any,
    periods: Sequence[float | None],
    prefers_even: Sequence[bool],
) -> tuple[AxisGeometry, ...]:
    """Check the geometry. Where `prefers_even` holds, a nearly even axis is made even."""
    if axes is not None:
        if origin is not None or spacing is not None:
            raise ValueError("give either axes, or origin and spacing, but not both")
        along = zip(listed_axes(axes, len(shape)), shape, periods, prefers_even, strict=True)
        return tuple(_axis_geometry(k, *each) for k, each in enumerate(along))
    origins = per_axis("origin", 0.0 if origin is None else origin, len(shape))
    spacings = per_axis("spacing", 1.0 if spacing is None else spacing, len(shape))
    if 0 in spacings:
        raise ValueError("spacing cannot be zero")
    return tuple(
        even if period is None else _axis_geometry(k, even.coordinates(n), n, period, True)
        for k, (even, n, period) in enumerate(
            zip(map(AxisGeometry, origins, spacings), shape, periods, strict=True)
        )
    )


def _axis_geometry(
    axis: int, given: Any, length: int, period: float | None, prefers_even: bool
) -> AxisGeometry:
    raw = to_host(given)
    nodes = _checked_nodes(axis, raw, length)
    size = np.abs(nodes).max() + (period or 0)
    rounding = 2 * size * (float(np.finfo(raw.dtype).eps) if raw.dtype.kind == "f" else _EPSILON)
    if period is not None:
        nodes = _one_period(axis, nodes, period, rounding)
    if len(nodes) == 1:
        return AxisGeometry(nodes[0], 1.0)
    step, repeats_end = (nodes[-1] - nodes[0]) / (len(nodes) - 1), len(nodes) == length
    found = AxisGeometry(nodes[0], step, nodes, period, period is not None and repeats_end)
    slack = max(rounding, NEARLY_EVEN * abs(step)) if prefers_even else _EPSILON * size
    return found._replace(nodes=None) if found.unevenness * abs(step) <= slack else found


def _checked_nodes(axis: int, raw: np.ndarray, length: int) -> np.ndarray:
    if raw.dtype.kind not in "iuf":
        raise TypeError(f"axis {axis} must hold real numbers or times, not {raw.dtype}")
    if raw.shape != (length,):
        raise ValueError(f"axis {axis} has coordinates of shape {raw.shape} for {length} samples")
    nodes = raw.astype(np.float64)
    if not np.isfinite(nodes).all():
        raise ValueError(f"axis {axis} has a coordinate that is not finite")
    wrong = np.flatnonzero(np.diff(nodes) * np.sign(nodes[-1] - nodes[0]) <= 0)
    if wrong.size:
        k = wrong[0]
        raise ValueError(
            f"axis {axis} must rise or fall strictly, but entries {k} and {k + 1} are "
            f"{nodes[k]:g} and {nodes[k + 1]:g}"
        )
    return nodes


def _one_period(axis: int, nodes: np.ndarray, period: float, rounding: float) -> np.ndarray:
    """Give the nodes of one period, and then the first node of the next."""
    extent = abs(nodes[-1] - nodes[0])
    slack = max(rounding, NEARLY_EVEN * abs(nodes[-1] - nodes[-2])) if len(nodes) > 1 else 0
    if extent > period + slack:
        raise ValueError(
            f"axis {axis} runs from {nodes[0]:g} to {nodes[-1]:g}, which is more than its period "
            f"of {period:g}"
        )
    distinct = nodes[:-1] if extent > period - slack else nodes
    return np.append(distinct, nodes[0] + math.copysign(period, nodes[-1] - nodes[0]))
