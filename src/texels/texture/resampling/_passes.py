"""Running the passes of a separable resampling: their order, their kernels and their memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.runtime import CPU, Call, Native, flat, pack, thread_count
from texels.texture._storage import as_real
from texels.texture.resampling._separable import AxisTable, across_rows, along_rows
from texels.texture.resampling._weights import AxisWeights
from texels.texture.resampling._windows import WindowTable, by_windows

NARROW = 16  # Up to this many numbers after the axis, the lanes run along the axis itself.
# The CPU takes the first axis in bands, so that each thread's part of what lies between two passes
# is about this large, and stays in the cache.
BAND_BYTES = 1 << 21


class AxisPass:
    """The weights along one axis, in each of the forms that a kernel may want."""

    def __init__(self, weights: AxisWeights, dtype: np.dtype, device: str) -> None:
        self.results, self.table = (
            len(weights.indices),
            pack(AxisTable.on_device(weights, dtype, device)),
        )
        self.windows = cache(partial(WindowTable.of, weights)) if device == CPU else lambda *_: None
        self.band = cache(partial(_band, weights, dtype))


def _band(weights: AxisWeights, dtype: np.dtype, start: int, stop: int) -> tuple[slice, AxisPass]:
    """Give the texels that some consecutive results need, and the pass that makes them of those."""
    indices, factors, fill = (array[start:stop] for array in weights)
    used = indices[factors != 0] if factors.any() else indices
    low, high = used.min(), used.max()
    inside = AxisWeights(np.clip(indices, low, high) - low, factors, fill)
    return slice(low, high + 1), AxisPass(inside, dtype, CPU)


Passes = Mapping[int, AxisPass]


def run_passes(call: Call, texels: Native, passes: Passes, fill: np.ndarray, out: Native) -> None:
    """Apply a pass along each of some axes. `fill` has the type of the sums, in one or two parts."""

    def turn(axis: int) -> tuple[int, float]:
        """The pass along the last axis is the slowest, so it takes the array at its smallest."""
        growth = passes[axis].results / texels.shape[axis]
        return 0 if axis == max(passes) else -1 if growth <= 1 else 1, growth

    order, buffers = sorted(passes, key=turn), dict[int, Native]()
    for source, band, result in _bands(call.device, texels, passes, order, fill.nbytes, out):
        shape, numbers = list(source.shape), as_real(source)
        for axis in order:
            length, shape[axis] = shape[axis], band[axis].results
            size = math.prod(shape) * len(fill)
            if axis != order[-1] and (axis not in buffers or buffers[axis].size < size):
                buffers[axis] = call.scratch((size + size // 8,), fill.dtype)
            target = as_real(result) if axis == order[-1] else buffers[axis]
            sizes = math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :]) * len(fill)
            _run_pass(call.device, numbers, band[axis], sizes, fill, target)
            numbers = target


def _bands(
    device: str, texels: Native, passes: Passes, order: list[int], itemsize: int, out: Native
) -> Iterator[tuple[Native, Passes, Native]]:
    """Divide the work along the result's first axis."""
    shape, between = list(texels.shape), 0
    for axis in order[:-1]:
        shape[axis] = passes[axis].results
        between = max(between, math.prod(shape) * itemsize)
    count = between // (BAND_BYTES * thread_count()) if device == CPU else 0
    if count < 2:
        yield texels, passes, out
        return
    # Bands along a resampled axis overlap in the source, so they must not be thin.
    rows = max(-(-len(out) // count), 32 * -(-len(out) // len(texels)) if 0 in passes else 1)
    for start in range(0, len(out), rows):
        kept = slice(start, start + rows)
        needed, first = passes[0].band(start, start + rows) if 0 in passes else (kept, None)
        yield texels[needed], {**passes, 0: first} if first else passes, out[kept]


def _run_pass(
    device: str,
    source: Native,
    along: AxisPass,
    sizes: tuple[int, int, int],
    fill: np.ndarray,
    target: Native,
) -> None:
    """`sizes` are the numbers of rows before the axis, of texels along it and of numbers after it."""
    (outer, length, inner), out = sizes, flat(target)
    given: Any = flat(source), source.dtype == np.float16
    if inner > NARROW:
        rest = tuple(fill), (length, inner), Static(4 if inner >= 512 else 1), out
        across_rows.run(device, (outer, along.results, inner), *given, along.table, *rest)
    elif (windows := along.windows(length, inner, fill.dtype)) is not None:
        rows, groups = (length * inner, along.results * inner), windows.starts.size // windows.taps
        by_windows.run(device, (outer, groups), *given, windows, rows, out)
    else:
        rest = tuple(fill), length, Static(inner), out
        along_rows.run(device, (outer, along.results), *given, along.table, *rest)
