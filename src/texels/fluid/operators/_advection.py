"""Semi-Lagrangian advection of the velocity by itself, on the staggered grid."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from texels.compiler import Array, LaneGroup, Span, Value, clip, floor
from texels.fluid._grid import GHOST_LAYERS, CellGroup, Grid, GridField, GridLayout
from texels.fluid._setup import Setup
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._semi_lagrangian import correct_and_limit, sample_departures
from texels.runtime import Packed, pack


class DepartureRange(NamedTuple):
    """The indices along an axis that a departure point may have."""

    low: Value
    high: Value
    inverse_period: Value  # zero if the axis is not periodic


@dataclass(frozen=True)
class StaggeredPaths:
    """Straight `Paths` back from the nodes of one component. Each speed is the mean of four faces."""

    layout: GridLayout
    velocity: Array
    face_offsets: tuple[tuple[Value, ...], ...]  # of those four, for each component of the velocity
    ranges: tuple[DepartureRange, ...]
    dt: Array
    direction: Value  # 1, or -1 for a step back in time

    def nodes(self, span: Span) -> Span:
        return self.layout.padded(span)

    def departure(self, group: LaneGroup) -> tuple[Value, ...]:
        cells, point = CellGroup(self.layout, group, group), []
        dt = self.direction * self.dt[0]
        for k, index in enumerate(group.position(dt.dtype)):
            a, b, c, d = (cells.load(self.velocity, k, offset) for offset in self.face_offsets[k])
            x = (index + GHOST_LAYERS) - 0.25 * dt * self.layout.inverse_spacing[k] * (
                (a + b) + (c + d)
            )
            low, high, inverse_period = self.ranges[k]
            point.append(clip(x - (high - low) * floor((x - low) * inverse_period), low, high))
        return tuple(point)


def _paths(grid: Grid, setup: Setup, velocity: GridField, c: int, direction: int) -> Packed:
    """Give the `StaggeredPaths` of component `c`, as an argument for kernels."""
    offsets, ranges, behind = [], [], -grid.strides[c]
    for k, (n, stride) in enumerate(zip(grid.shape, grid.strides, strict=True)):
        offsets.append((0, 0, 0, 0) if k == c else (0, stride, behind, behind + stride))
        low = GHOST_LAYERS - 0.5 * (k != c)
        ranges.append(DepartureRange(*map(grid.number, (low, low + n, setup.periodic[k] / n))))
    # On the host the members are packed arguments, which become the annotated types in a kernel.
    make: Any = StaggeredPaths
    time = grid.packed_dt, grid.number(direction)
    return pack(make(grid.layout, velocity.packed, tuple(offsets), tuple(ranges), *time))


class Advection:
    """The advection of the velocity. `forward` is a buffer like it."""

    def __init__(
        self, grid: Grid, setup: Setup, velocity: GridField, forward: GridField, ghosts: GhostRules
    ) -> None:
        self._grid, self._velocity, self._forward, self._ghosts = grid, velocity, forward, ghosts
        self._paths, self._reversed_paths = (
            [_paths(grid, setup, velocity, c, direction) for c in range(grid.ndim)]
            for direction in (1, -1)
        )

    def linear(self, out: GridField) -> None:
        """Write the velocity after one step, interpolated linearly at the departure points."""
        self._sample(self._velocity, self._paths, out)

    def maccormack(self, out: GridField) -> None:
        """Write the velocity after one step that is corrected by a step back again, and limited."""
        grid, forward, paths = self._grid, self._forward, self._paths
        self._sample(self._velocity, paths, forward)
        self._sample(forward, self._reversed_paths, out)
        for c, texture in enumerate(self._velocity.textures):
            arguments = paths[c], forward.packed_components[c], True, out.packed_components[c]
            correct_and_limit.run(grid.device, grid.face_shape, texture, *arguments)
        self._ghosts.fill(out)

    def _sample(self, source: GridField, paths: list[Packed], out: GridField) -> None:
        for arguments in zip(source.textures, paths, out.packed_components, strict=True):
            sample_departures.run(self._grid.device, self._grid.face_shape, *arguments)
        self._ghosts.fill(out)
