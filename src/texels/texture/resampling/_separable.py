"""Resampling one axis at a time, which takes 4 + 4 texels for a bicubic result in place of 4 × 4."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Static,
    Value,
    fma,
    from_half,
    join_channels,
    join_lanes,
    on_gpu,
    register_bytes,
    repeat,
    where,
)
from texels.runtime import Call, Native, compiled, constant, flat
from texels.texture._storage import as_real
from texels.texture.resampling._weights import AxisWeights
from texels.texture.sampling._kernels import as_type

MOST_LANES = 16
MOST_UNROLLED_TAPS = 8
NARROW = 16  # Up to this many numbers after the axis, the lanes run along the axis itself.


@dataclass(frozen=True)
class AxisTable:
    """`AxisWeights` on a device. The arrays are indexed [tap][result], with `pitch` results a tap."""

    indices: Array
    weights: Array
    fill: Array | None
    taps: Value | int
    pitch: Value | int
    results: Value | int

    @classmethod
    def on_device(cls, given: AxisWeights, dtype: np.dtype, device: str) -> AxisTable:
        results, taps = given.indices.shape
        real = np.finfo(np.result_type(dtype, np.float32)).dtype

        def table(array: np.ndarray, kind: Any) -> Any:
            padded = np.pad(array.reshape(results, -1).T, ((0, 0), (0, MOST_LANES)))
            return constant(padded.ravel(), device, kind)

        fill = table(given.fill, real) if given.fill.any() else None
        counts = Static(taps) if taps <= MOST_UNROLLED_TAPS else taps, results + MOST_LANES, results
        return cls(table(given.indices, np.int64), table(given.weights, real), fill, *counts)

    def total(self, first: Value, lanes: int, read: Callable[[Value], Value], fill: Value) -> Value:
        """Give `lanes` results from `first`. `read` gives the texels at each lane's index."""

        def texels(start: Value) -> Value:
            return read(join_lanes([self.indices.load(start + k) for k in range(lanes)]))

        def add(tap: Value | int, total: Value) -> Value:
            weight = self.weights.load_lanes(start := first + tap * self.pitch, lanes)
            return where(weight == 0, total, fma(weight, texels(start), total))

        share = None if self.fill is None else self.fill.load_lanes(first, lanes)
        if fill.dtype.kind != "f":  # The nearest integer is copied exactly.
            return texels(first) if share is None else where(share == 0, texels(first), fill)
        weight = self.weights.load_lanes(first, lanes)
        total = where(weight == 0, 0, weight * texels(first))
        if isinstance(self.taps, Value):
            total = repeat(self.taps - 1, lambda tap, total: add(tap + 1, total), total)
        for tap in range(1, self.taps if isinstance(self.taps, int) else 0):
            total = add(tap, total)
        return total if share is None else where(share == 0, total, fma(share, fill, total))


def _widened(stored: Value, is_half: bool, dtype: np.dtype) -> Value:
    return (from_half(stored) if is_half else stored).astype(dtype)


@compiled(grain=65536, tiled=False)
def _across_rows(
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
    for group in span.groups(registers * register_bytes() // max(dtype.itemsize, 4)):
        start = source.shifted(outer * length * inner + group.column - group.first)
        read = lambda i: _widened(group.load(start.shifted(i * inner)), is_half, dtype)  # noqa: B023, E731
        is_real = group.position(np.int32)[-1] & 1 == 0
        part = fill[0] if len(fill) == 1 else where(is_real, *fill)
        group.store(out, as_type(table.total(result, 1, read, part), out.dtype))


@compiled(grain=16384, tiled=False)
def _along_rows(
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
        total = table.total(group.column, lanes, read, join_channels(fill * (width // len(fill))))
        group.store(out, as_type(total, out.dtype))


def run_passes(
    call: Call, texels: Native, tables: Mapping[int, AxisTable], fill: np.ndarray, out: Native
) -> None:
    """Apply a table along each of some axes. `fill` has the type of the sums, in one or two parts."""
    source, last = as_real(texels), max(tables)
    shape = list(texels.shape)

    def turn(axis: int) -> tuple[int, float]:
        """The pass along the last axis is the slowest, so it takes the array at its smallest."""
        growth = int(tables[axis].results) / shape[axis]  # type: ignore[arg-type]
        return 0 if axis == last else -1 if growth <= 1 else 1, growth

    order, parts = sorted(tables, key=turn), tuple(fill)
    for axis in order:
        table, length = tables[axis], shape[axis]
        shape[axis] = int(table.results)  # type: ignore[arg-type]
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]) * len(parts)
        size = (outer * shape[axis] * inner,)
        target = as_real(out) if axis == order[-1] else call.scratch(size, fill.dtype)
        given = flat(source), source.dtype == np.float16, table, parts
        if inner <= NARROW:
            _along_rows.run(
                call.device, (outer, shape[axis]), *given, length, Static(inner), flat(target)
            )
        else:
            sizes = (length, inner), Static(4 if inner >= 512 else 1)
            _across_rows.run(call.device, (outer, shape[axis], inner), *given, *sizes, flat(target))
        source = target
