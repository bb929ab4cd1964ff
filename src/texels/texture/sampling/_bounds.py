"""`address="raise"`: finding the first point that is outside the grid."""

from collections.abc import Callable, Sequence

import numpy as np

from texels.compiler import Array, Span, Value
from texels.runtime import Native, array_module, compiled, flat, to_host
from texels.texture.sampling._sampler import Sampler


class OutsideError(ValueError):
    """A point is outside the grid. The message can be written again with other coordinates."""

    def __init__(self, name: str, point: Sequence[float], axis: int, ends: Sequence[float]) -> None:
        super().__init__(name, point, axis, ends)

    def __str__(self) -> str:
        return self.message(lambda _, x: f"{x:.10g}")

    def message(self, label: Callable[[int, float], str]) -> str:
        name, point, axis, (first, last) = self.args
        return (
            f"{name} = ({', '.join(label(*pair) for pair in enumerate(point))}) is outside the "
            f"grid, whose axis {axis} runs from {label(axis, first)} to {label(axis, last)}"
        )


@compiled(grain=65536)
def _find_outside(span: Span, sampler: Sampler, points: Array, total: Value, found: Array) -> None:
    """Raise `found` to the number of points from the first one outside to the end."""
    for group in span.groups(sampler.locating_lanes):
        outside = sampler.outside(group.load(points, len(sampler.axes)).split())
        assert outside is not None
        for item in group.items_where(outside):
            found.record_largest(0, (total - item.first).astype(np.float64))


def first_outside(device: str, sampler: object, points: Native, ndim: int) -> int | None:
    """Give the flat index of the first point that is off an axis with `address="raise"`."""
    total, found = points.size // ndim, array_module(device).zeros(1)
    _find_outside.run(device, total, sampler, flat(points), total, found)
    from_end = int(to_host(found)[0])
    return total - from_end if from_end else None
