"""Semi-Lagrangian advection of fields on the staggered grid, by the flow's own velocity."""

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
    dt_per_spacing: tuple[Value, ...]
    ranges: tuple[DepartureRange, ...]

    def nodes(self, span: Span) -> Span:
        return self.layout.padded(span)

    def departure(self, group: LaneGroup) -> tuple[Value, ...]:
        cells, point = CellGroup(self.layout, group, group), []
        for k, index in enumerate(group.position(self.dt_per_spacing[0].dtype)):
            a, b, c, d = (cells.load(self.velocity, k, offset) for offset in self.face_offsets[k])
            x = (index + GHOST_LAYERS) - 0.25 * self.dt_per_spacing[k] * ((a + b) + (c + d))
            low, high, inverse_period = self.ranges[k]
            point.append(clip(x - (high - low) * floor((x - low) * inverse_period), low, high))
        return tuple(point)


class _Staggering(NamedTuple):
    """The members of `StaggeredPaths` that follow from where a component's nodes lie."""

    face_offsets: Packed
    ranges: Packed


def _staggering(grid: Grid, setup: Setup, face_axis: int | None) -> _Staggering:
    """Describe nodes on the faces across `face_axis`, or with `None`, at the cell centres."""
    offsets, ranges = [], []
    behind = 0 if face_axis is None else -grid.strides[face_axis]
    for k, (n, stride) in enumerate(zip(grid.shape, grid.strides, strict=True)):
        offsets.append((0, 0, 0, 0) if k == face_axis else (0, stride, behind, behind + stride))
        low = GHOST_LAYERS - 0.5 * (k != face_axis)
        ranges.append(DepartureRange(*map(grid.number, (low, low + n, setup.periodic[k] / n))))
    return _Staggering(pack(tuple(offsets)), pack(tuple(ranges)))


class Advection:
    """The advection of one field: the velocity itself, or a scalar.

    `forward` is a buffer like the field. `limiter_ghosts` is for a field whose ghosts lie beyond a
    side's value, so that the limiter would allow too much: it fills them with the value itself.
    """

    def __init__(
        self,
        grid: Grid,
        setup: Setup,
        velocity: GridField,
        field: GridField,
        forward: GridField,
        ghosts: GhostRules,
        limiter_ghosts: GhostRules | None = None,
    ) -> None:
        self._grid, self._velocity, self._field, self._forward = grid, velocity, field, forward
        self._ghosts, self._limiter_ghosts = ghosts, limiter_ghosts
        on_faces = field is velocity
        self._shape = grid.face_shape if on_faces else grid.shape
        self._staggerings = [
            _staggering(grid, setup, c if on_faces else None) for c in range(field.components)
        ]

    def linear(self, dt: float, out: GridField) -> None:
        """Write the field after one step, interpolated linearly at the departure points."""
        self._sample(self._field, self._paths(dt), out)

    def maccormack(self, dt: float, out: GridField) -> None:
        """Write the field after one step that is corrected by a step back again, and limited."""
        field, forward, paths = self._field, self._forward, self._paths(dt)
        self._sample(field, paths, forward)
        self._sample(forward, self._paths(-dt), out)
        if self._limiter_ghosts is not None:
            self._limiter_ghosts.fill(field)
        for c, texture in enumerate(field.textures):
            arguments = paths[c], forward.packed_components[c], True, out.packed_components[c]
            correct_and_limit.run(self._grid.device, self._shape, texture, *arguments)
        self._ghosts.fill(out)

    def _sample(self, source: GridField, paths: list[Packed], out: GridField) -> None:
        for arguments in zip(source.textures, paths, out.packed_components, strict=True):
            sample_departures.run(self._grid.device, self._shape, *arguments)
        self._ghosts.fill(out)

    def _paths(self, dt: float) -> list[Packed]:
        """Give the `StaggeredPaths` of each component, as arguments for kernels."""
        grid = self._grid
        dt_per_spacing = pack(tuple(grid.number(dt / h) for h in grid.spacing))
        # On the host the members are packed arguments, which become the annotated types in a kernel.
        make: Any = StaggeredPaths
        return [
            pack(make(grid.layout, self._velocity.packed, face_offsets, dt_per_spacing, ranges))
            for face_offsets, ranges in self._staggerings
        ]
