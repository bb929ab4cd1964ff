"""The staggered grid in memory.

Every field has two layers of ghost cells on each side, so all share one indexing, and a neighbour is
a fixed distance away. Component `k` of the velocity at a cell's index lies on its low face along `k`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from texels.compiler import Array, LaneGroup, Span, Static, Value, where
from texels.fluid._setup import Setup
from texels.runtime import Native, Packed, array_module, flat, pack
from texels.texture import Texture

GHOSTS = 2
# Each field is followed by at least this many elements, so that a row's dead lanes can be read, and
# starts at a multiple of it, so that a texture can use it in place.
SLACK = 16


@dataclass(frozen=True)
class Mesh:
    """The grid inside a kernel."""

    strides: tuple[Any, ...]
    corner: Value  # the flat index of the first real cell
    volume: Value  # the elements of one field
    density: tuple[Value, ...]  # 1 / spacing

    @property
    def axes(self) -> range:
        return range(len(self.strides))

    def padded(self, span: Span) -> Span:
        rows = sum(i * stride for i, stride in zip(span.row, self.strides, strict=False))
        return replace(span, first=self.corner + rows + span.column)

    def cells(self, span: Span) -> Iterator[Cells]:
        padded = self.padded(span)
        for group in padded.groups(32 // self.density[0].dtype.itemsize):
            yield Cells(
                self, group, replace(group, first=group.first + (span.first - padded.first))
            )


@dataclass(frozen=True)
class Cells:
    """A group of cells. `bare` is the same group in an array with no ghosts."""

    mesh: Mesh
    group: LaneGroup
    bare: LaneGroup

    def get(self, fields: Array, index: Any = 0, step: Any = 0) -> Value:
        """A field at these cells, or at those `step` elements on."""
        return fields.shifted(index * self.mesh.volume + step).load_lanes(
            self.group.first, self.group.lanes
        )

    def put(self, fields: Array, index: Any, value: Value) -> None:
        self.group.store(fields.shifted(index * self.mesh.volume), value)

    def record_largest(self, gauges: Array, index: int, value: Value) -> None:
        gauges.record_largest(index, where(self.group.is_live(), abs(value), 0))


class Fields:
    """Some fields in one allocation."""

    def __init__(self, grid: Grid, count: int) -> None:
        memory = grid.xp.zeros((count, grid.volume), grid.dtype)
        self.array: Native = memory[:, : math.prod(grid.padded)].reshape(count, *grid.padded)
        self.inner: Native = self.array[(slice(None), *grid.interior)]
        self.packed: Packed = flat(memory)
        self.each = [flat(field) for field in self.array]
        self.samplers = [pack(Texture(field), grid.device) for field in self.array]


class Grid:
    def __init__(self, setup: Setup, device: str) -> None:
        self.device, self.xp, self.dtype = device, array_module(device), setup.dtype
        self.shape, self.spacing = setup.domain.shape, setup.domain.spacing
        self.ndim, self.real = len(self.shape), setup.dtype.type
        self.padded = tuple(n + 2 * GHOSTS for n in self.shape)
        self.interior = tuple(slice(GHOSTS, GHOSTS + n) for n in self.shape)
        self.strides = [math.prod(self.padded[k + 1 :]) for k in range(self.ndim)]
        self.volume = (math.prod(self.padded) // SLACK + 2) * SLACK
        # The faces to compute. Those on a high side are set by its rule, unless it is open.
        self.faces = tuple(
            n + (high == "outflow") for n, (_, high) in zip(self.shape, setup.sides, strict=True)
        )
        sizes: Any = GHOSTS * sum(self.strides), self.volume
        density = tuple(self.real(1 / h) for h in self.spacing)
        self.mesh = pack(Mesh((*self.strides[:-1], Static(1)), sizes[0], sizes[1], density))

    def shifted(self, axis: int, by: int) -> tuple[slice, ...]:
        """The interior, moved along an axis."""
        return tuple(
            slice(s.start + by * (k == axis), s.stop + by * (k == axis))
            for k, s in enumerate(self.interior)
        )

    def own_faces(self, axis: int) -> tuple[slice, ...]:
        """The faces across an axis, those on both its sides included."""
        return tuple(slice(s.start, s.stop + (k == axis)) for k, s in enumerate(self.interior))
