"""Sampling under an affine map, whose coordinates are made inside the kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import Array, LaneGroup, Span, Value, fma
from texels.runtime import Variable, compiled
from texels.texture.sampling._kernels import store_samples
from texels.texture.sampling._sampler import Sampler


@dataclass(frozen=True)
class AffineMap:
    """The points of a launch over `launch_shape`: a matrix times the result's indices and 1."""

    rows: tuple[tuple[Value, ...], ...]
    folded: tuple[
        Value, ...
    ]  # the lengths of the axes that share the launch's first, but the first

    @classmethod
    def onto(cls, shape: Sequence[int], entries: Sequence[Variable]) -> AffineMap:
        """Take the matrix's entries in C order."""
        width: int = len(shape) + 1
        rows: Any = tuple(tuple(entries[k : k + width]) for k in range(0, len(entries), width))
        folded: Any = tuple(shape[1:-2])
        return cls(rows, folded)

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


@compiled(grain=16384, threads=128)
def sample_affine(span: Span, sampler: Sampler, affine: AffineMap, out: Array) -> None:
    # float32 holds an index well enough, but not a coordinate that is far from its origin.
    is_index = all(axis.uniform is None for axis in sampler.axes) and not sampler.is_nearest
    dtype = sampler.coordinate_type if is_index else np.dtype(np.float64)

    def point_of(group: LaneGroup) -> tuple[Value, ...]:
        return tuple(x.astype(dtype) for x in affine.of(group, len(sampler.axes)))

    store_samples(span, sampler, point_of, out)
