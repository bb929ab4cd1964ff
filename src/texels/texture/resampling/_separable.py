"""Resampling one axis at a time, which takes 4 + 4 texels for a bicubic result in place of 4 × 4."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Static,
    Value,
    any_of,
    cast,
    either,
    fma,
    from_half,
    join_channels,
    join_lanes,
    on_gpu,
    register_bytes,
    repeat,
    where,
)
from texels.runtime import compiled, constant
from texels.texture.resampling._weights import AxisWeights
from texels.texture.sampling._kernels import as_type

MOST_LANES = 16
MOST_UNROLLED_TAPS = 8


@dataclass(frozen=True)
class AxisTable:
    """`AxisWeights` on a device. The arrays are indexed [tap][result], with `pitch` results a tap."""

    indices: Array
    weights: Array
    fill: Array | None
    taps: Value | int
    pitch: Value | int

    @classmethod
    def on_device(cls, given: AxisWeights, dtype: np.dtype, device: str) -> AxisTable:
        results, taps = given.indices.shape
        real = np.finfo(np.result_type(dtype, np.float32)).dtype

        def table(array: np.ndarray, kind: Any) -> Any:
            padded = np.pad(array.reshape(results, -1).T, ((0, 0), (0, MOST_LANES)))
            return constant(padded.ravel(), device, kind)

        fill = table(given.fill, real) if given.fill.any() else None
        counts = Static(taps) if taps <= MOST_UNROLLED_TAPS else taps, results + MOST_LANES
        return cls(table(given.indices, np.int64), table(given.weights, real), fill, *counts)

    def has_zero_weight(self, result: Value) -> Value:
        """Whether a result may have a tap that must be left out, since its texel could be NaN."""
        if isinstance(self.taps, Value) or on_gpu():
            return cast(True, np.bool_)
        weights = [self.weights[result + tap * self.pitch] for tap in range(self.taps)]
        return any_of(join_channels(weights) == 0)

    def summer(
        self, first: Value, lanes: int, has_zeros: bool = True
    ) -> Callable[[Callable[[Value], Value], Value], Value]:
        """Load the entries of `lanes` results from `first`, and give the function that sums them.

        That takes a function for the texels at each lane's index, and the fill.
        """

        def entry(tap: Value | int) -> tuple[Value, Value]:
            start = first + tap * self.pitch
            indices = join_lanes([self.indices.load(start + k) for k in range(lanes)])
            return indices, self.weights.load_lanes(start, lanes)

        entries = [entry(tap) for tap in range(self.taps if isinstance(self.taps, int) else 1)]
        share = None if self.fill is None else self.fill.load_lanes(first, lanes)

        def total(read: Callable[[Value], Value], fill: Value) -> Value:
            def add(total: Value, indices: Value, weight: Value) -> Value:
                added = fma(weight, read(indices), total)
                return where(weight == 0, total, added) if has_zeros else added

            indices, weight = entries[0]
            if fill.dtype.kind != "f":  # The nearest integer is copied exactly.
                return read(indices) if share is None else where(share == 0, read(indices), fill)
            total = weight * read(indices)
            total = where(weight == 0, 0, total) if has_zeros else total
            if isinstance(self.taps, Value):
                total = repeat(self.taps - 1, lambda k, total: add(total, *entry(k + 1)), total)
            for indices, weight in entries[1:]:
                total = add(total, indices, weight)
            return total if share is None else where(share == 0, total, fma(share, fill, total))

        return total


def _widened(stored: Value, is_half: bool, dtype: np.dtype) -> Value:
    return (from_half(stored) if is_half else stored).astype(dtype)


@compiled(grain=65536, tiled=False)
def across_rows(
    span: Span,
    source: Array,
    is_half: bool,
    table: AxisTable,
    fill: tuple[Value, ...],
    sizes: tuple[Value, Value],
    registers: int,
    out: Array,
) -> None:
    """Run over (outer, results, inner), with the lanes along the inner axis."""
    (outer, result), (length, inner), dtype = span.row, sizes, fill[0].dtype

    def run(has_zeros: bool) -> None:
        total = table.summer(result, 1, has_zeros)
        for group in span.groups(registers * register_bytes() // max(dtype.itemsize, 4)):
            start = source.shifted(outer * length * inner + group.column - group.first)
            read = lambda i: _widened(group.load(start.shifted(i * inner)), is_half, dtype)  # noqa: B023, E731
            is_real = group.position(np.int32)[-1] & 1 == 0
            part = fill[0] if len(fill) == 1 else where(is_real, *fill)
            group.store(out, as_type(total(read, part), out.dtype))

    either(table.has_zero_weight(result), lambda: run(True), lambda: run(False))


@compiled(grain=16384, tiled=False)
def along_rows(
    span: Span,
    source: Array,
    is_half: bool,
    table: AxisTable,
    fill: tuple[Value, ...],
    length: Value,
    width: int,
    out: Array,
) -> None:
    """Run over (outer, results), with the lanes along the results. A texel has `width` numbers."""
    row, dtype = source.shifted(span.row[0] * length * width), fill[0].dtype
    fits = register_bytes() // (max(dtype.itemsize, 4) * width)
    lanes = 1 if on_gpu() or width & (width - 1) else max(fits, 1)

    def read(indices: Value) -> Value:
        texels = [row.load(indices.lane(k) * width, width, width) for k in range(lanes)]
        return _widened(join_lanes(texels), is_half, dtype)

    for group in span.groups(lanes):
        total = table.summer(group.column, lanes)(read, join_channels(fill * (width // len(fill))))
        group.store(out, as_type(total, out.dtype))
