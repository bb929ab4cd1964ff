"""Sampling under an affine map, whose coordinates are made inside the kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.compiler import Array, LaneGroup, Span, Value, clip, fma, minimum, on_gpu, rint
from texels.runtime import Variable, compiled
from texels.texture.sampling._kernels import store_samples
from texels.texture.sampling._sampler import Sampler

# A whole plane of a rotated volume reads more than the CPU's cache holds, and a tile of it does not.
# With prefetching this many steps ahead, in planes and rows together, a rotation
# takes 0.6 of the time on Zen 4.
TILE_PLANES, TILE_ROWS, PREFETCH_STEPS = 32, 8, 4


@dataclass(frozen=True)
class AffineMap:
    """The points of a launch over `launch_shape`: a matrix times the result's indices and 1."""

    rows: tuple[tuple[Value, ...], ...]
    shape: tuple[Value, ...]  # of the launch
    folded: tuple[Value, ...]  # the axes that share the launch's first, except the first of them

    @classmethod
    def onto(cls, shape: Sequence[int], entries: Sequence[Variable]) -> AffineMap:
        """Take the matrix's entries in C order."""
        width: int = len(shape) + 1
        rows: Any = tuple(tuple(entries[k : k + width]) for k in range(0, len(entries), width))
        lengths: Any = launch_shape(shape), tuple(shape[1:-2])
        return cls(rows, *lengths)

    def of(self, group: LaneGroup, ndim: int) -> tuple[Value, ...]:
        indices = list(group.row)
        for length in reversed(self.folded):
            indices[:1] = indices[0] // length, indices[0] % length
        steps = [*(i.astype(np.float64) for i in indices), group.position(np.float64)[-1]]
        # Each product is rounded by itself, as SciPy's are, since that decides points on an edge.
        return tuple(
            sum((fma(i, factor, 0.0) for i, factor in zip(steps, row, strict=False)), row[-1])
            for row in self.rows
        )


def launch_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Give a shape of at most three axes with the same items."""
    return tuple(shape) if len(shape) <= 3 else (math.prod(shape[:-2]), *shape[-2:])


def _in_tile_order(span: Span, shape: tuple[Value, ...]) -> Span:
    """Give the row that comes at this one's place, when a volume's rows are taken tile by tile."""
    (planes, rows, length), (plane, row) = shape, span.row
    first_plane = plane - plane % TILE_PLANES
    depth, place = minimum(planes - first_plane, TILE_PLANES), (plane - first_plane) * rows + row
    first_row = place // (depth * TILE_ROWS) * TILE_ROWS
    height, place = minimum(rows - first_row, TILE_ROWS), place - first_row * depth
    plane, row = first_plane + place // height, first_row + place % height
    return replace(span, first=(plane * rows + row) * length + span.column, row=(plane, row))


def _offset_ahead(sampler: Sampler, affine: AffineMap) -> Value | None:
    """Give the distance in memory from a result's texels to those of a row that comes soon after."""
    if any(axis.nodes is not None for axis in sampler.axes):
        return None
    offset: Any = 0
    for k, (axis, (*outer, along_row, _)) in enumerate(zip(sampler.axes, affine.rows, strict=True)):
        texels = PREFETCH_STEPS / len(outer) * sum(outer) * axis.index_of(along_row)[1]
        offset += rint(clip(texels, -(2**20), 2**20)).astype(np.int64) * sampler.stride(k)
    return offset  # type: ignore[no-any-return]


@compiled(grain=16384, threads=128)
def sample_affine(span: Span, sampler: Sampler, affine: AffineMap, out: Array) -> None:
    ndim, ahead = len(affine.rows[0]) - 1, None
    if ndim in (2, 3) and not on_gpu():
        span = _in_tile_order(span, affine.shape) if ndim == 3 else span
        ahead = _offset_ahead(sampler, affine)
    # float32 holds an index well enough, but not a coordinate that is far from its origin.
    is_index = all(axis.uniform is None for axis in sampler.axes) and not sampler.is_nearest
    dtype = sampler.coordinate_type if is_index else np.dtype(np.float64)

    def point_of(group: LaneGroup) -> tuple[Value, ...]:
        return tuple(x.astype(dtype) for x in affine.of(group, len(sampler.axes)))

    store_samples(span, sampler, point_of, out, ahead=ahead)
