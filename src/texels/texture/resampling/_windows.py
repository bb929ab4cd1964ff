"""A CPU pass along rows that enlarges them, by permuting one vector of the source for each tap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import Array, CpuBackend, Span, Static, Value, fma, from_half, minimum, where
from texels.runtime import CPU, compiled, constant
from texels.texture.resampling._weights import AxisWeights
from texels.texture.sampling._kernels import as_type

MOST_TAPS = 4


@dataclass(frozen=True)
class WindowTable:
    """The sources of a row of results, in groups of `lanes` numbers. The last group ends the row.

    Each tap of a group reads `lanes` numbers from its start, and each lane picks one by its offset.
    """

    starts: Array  # indexed [group][tap]
    offsets: Array  # indexed [group][tap][32-bit word]
    weights: Array  # indexed [group][tap][lane]
    taps: int
    lanes: int

    @classmethod
    def of(cls, given: AxisWeights, length: int, width: int, dtype: np.dtype) -> WindowTable | None:
        """Make the table for rows of `length` texels of `width` numbers, if every window fits."""
        (results, taps), lanes = given.indices.shape, CpuBackend().register_bytes // dtype.itemsize
        is_short = min(length, results) * width < lanes
        if dtype.kind != "f" or given.fill.any() or taps > MOST_TAPS or is_short:
            return None
        firsts = np.minimum(np.arange(0, results * width, lanes), results * width - lanes)
        result, channel = np.divmod(firsts[:, None] + np.arange(lanes), width)
        sources = (given.indices[result] * width + channel[..., None]).transpose(0, 2, 1)
        starts = np.minimum(sources.min(axis=2, keepdims=True), length * width - lanes)
        if (sources - starts).max() >= lanes:
            return None
        words = dtype.itemsize // 4  # LLVM finds a permutation reliably only among 32-bit words.
        offsets = (sources - starts)[..., None] * words + np.arange(words)
        tables: tuple[Any, Any, Any] = (
            constant(starts.ravel(), CPU, np.int64),
            constant(offsets.ravel(), CPU, np.uint8),
            constant(given.weights[result].transpose(0, 2, 1).ravel(), CPU, dtype),
        )
        return cls(*tables, Static(taps), Static(lanes))


@compiled(grain=4096, host_only=True)
def by_windows(
    span: Span,
    source: Array,
    is_half: bool,
    table: WindowTable,
    sizes: tuple[Value, Value],
    out: Array,
) -> None:
    """Run over (rows, groups). `sizes` are the numbers in a row of the source and of the result."""
    (row,), lanes, dtype = span.row, table.lanes, table.weights.dtype
    words = lanes * dtype.itemsize // 4
    for group in span.groups():
        total: Any = 0
        for tap in range(table.taps):
            entry = group.column * table.taps + tap
            stored = source.load_lanes(row * sizes[0] + table.starts[entry], lanes)
            window = (from_half(stored) if is_half else stored).astype(dtype)
            offsets = table.offsets.load_lanes(entry * words, words).astype(np.int32)
            picked = window.view(np.float32).shuffle(range(words), words).permute(offsets)
            texels = picked.shuffle(range(words), lanes).view(dtype)
            weight = table.weights.load_lanes(entry * lanes, lanes)
            total = where(weight == 0, total, fma(weight, texels, total))
        first = minimum(group.column * lanes, sizes[1] - lanes)
        out.store(row * sizes[1] + first, as_type(total, out.dtype))
