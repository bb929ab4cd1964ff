"""The GPU's texture unit, and a model that gives the same answers on the CPU.

The unit rounds a coordinate to 1/256 of a texel, and each corner's weight to a whole 256th.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    Value,
    cast,
    clip,
    floor,
    fma,
    join_channels,
    on_gpu,
    texture_fetch,
    where,
)
from texels.texture._axis import NAN, REPEATING, Axis
from texels.texture.filters import Filter, lerp

STEPS = 256
# Texels by which a cubic's coefficients are continued past a clamp or border edge. What they still
# lack of their limit is 4e-4 of a step between samples, well under the unit's own rounding.
MARGIN = 6


@dataclass(frozen=True)
class TextureUnit:
    """`handle` is the CUDA texture object, and `values` what the model reads in its place."""

    handle: Value
    values: Array
    axes: tuple[Axis, ...]
    margins: tuple[int, ...]

    def sample(self, filters: Sequence[Filter], indices: Sequence[Value], fill: Value) -> Value:
        """Give the texture at fractional indices, or NaN where the unit cannot say."""
        near = [_nearby(a, i + m) for a, i, m in zip(self.axes, indices, self.margins, strict=True)]
        value = self._filtered(filters, [x for x, _ in near], (), fill)
        for _, known in near:
            value = where(known, value, NAN)
        return value

    def _filtered(
        self,
        filters: Sequence[Filter],
        point: Sequence[Value],
        chosen: tuple[Value, ...],
        fill: Value,
    ) -> Value:
        """Apply four positive weights along an axis as two linear fetches, each between a pair."""
        if len(chosen) == len(point):
            return self._linear(chosen, fill)
        filter, x = filters[len(chosen)], point[len(chosen)]
        if filter.taps == 2:
            return self._filtered(filters, point, (*chosen, x), fill)
        cell = floor(x)
        a, b, c, d = filter.weights(x - cell, 0)
        fetches = cell - 1 + b / (a + b), cell + 1 + d / (c + d)
        low, high = (self._filtered(filters, point, (*chosen, at), fill) for at in fetches)
        return lerp(low, high, (c + d).astype(np.float32))

    def _linear(self, point: Sequence[Value], fill: Value) -> Value:
        pairs = zip(self.axes, point, strict=True)
        point = [clip(x, 0, axis.length - 1) if axis.mode == "clamp" else x for axis, x in pairs]
        cells = [floor(x) for x in point]
        steps = [floor((x - cell) * STEPS + 0.5) for x, cell in zip(point, cells, strict=True)]
        cells, steps = ([x.astype(np.float32) for x in each] for each in (cells, steps))
        if not on_gpu():
            return self._model(cells, steps, fill)
        centres = [
            cell + (0.5 + step * (1 / STEPS)) for cell, step in zip(cells, steps, strict=True)
        ]
        if any(axis.mode in REPEATING for axis in self.axes):
            centres = [x / axis.length for x, axis in zip(centres, self.axes, strict=True)]
        return join_channels(texture_fetch(self.handle, tuple(reversed(centres)), fill.channels))

    def _model(self, cells: Sequence[Value], steps: Sequence[Value], fill: Value) -> Value:
        # A fraction that rounds up to a whole step belongs to the next cell.
        firsts = [(c + (s == STEPS)).astype(np.int32) for c, s in zip(cells, steps, strict=True)]
        fractions = [where(s == STEPS, 0, s) for s in steps]
        shares = _corner_weights(*[cast(0, np.float32)] * (3 - len(cells)), *fractions)
        total: Any = 0
        for corner in itertools.product((0, 1), repeat=len(cells)):
            taps = [(axis, i + k) for axis, i, k in zip(self.axes, firsts, corner, strict=True)]
            offset = sum(axis.onto_grid(tap) * axis.stride for axis, tap in taps)
            texel = self.values.load(offset, fill.channels)
            for axis, tap in taps:
                texel = where(axis.holds(tap), texel, fill) if axis.mode == "border" else texel
            total += shares[(0, 0, *corner)[-3:]] * texel.astype(np.float64)
        return cast(total * (1 / STEPS), np.float32)


def _nearby(axis: Axis, index: Value) -> tuple[Value, Value]:
    """Give an equivalent index near the grid, and whether it is one."""
    if axis.mode not in REPEATING:
        return clip(index, -3, axis.length + 2), index == index
    period = axis.period.astype(index.dtype)
    folded = fma(-floor(index / period + 0.5), period, index)
    known = abs(folded) <= period
    return where(known, folded, 0), known


def _corner_weights(z: Value, y: Value, x: Value) -> dict[tuple[int, ...], Value]:
    """Give each (z, y, x) corner's weight. Fractions and weights are in 256ths."""

    def share(whole: Value, fraction: Value) -> Value:
        return floor(whole * fraction * (1 / STEPS) + 0.5)

    shares: dict[tuple[int, ...], Value] = {}
    for layer, weight in enumerate((STEPS - z, z)):
        right = share(weight, x)
        left = weight - right
        shares[layer, 1, 1], shares[layer, 0, 0] = share(right, y), share(left, STEPS - y)
        shares[layer, 0, 1] = right - shares[layer, 1, 1]
        shares[layer, 1, 0] = left - shares[layer, 0, 0]
    return shares
