"""The small tables from which kernels decide on a constellation, in place of a full search."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.modem.constellations._separable import (
    PamAxis,
    bits_of,
    find_separable_form,
    label_contributions,
)
from texels.runtime import move


@dataclass(frozen=True)
class UniformLevels:
    """Evenly spaced levels, where `x * scale + bias` is the rank of level x, from 0.

    Max-log LLRs are linear in x over each half step between levels. Each row of `lines` holds
    `width` slopes and then `width` intercepts, for one half step.
    """

    scale: Any
    bias: Any
    lines: Any
    width: int


@dataclass(frozen=True)
class Subconstellation:
    """Bits that are decided together: those of one axis if it is separable, or else all.

    A row of `weights` is (2x, -|x|²) for a candidate point x, so its dot product with (y, 1) is
    |y|² - |y - x|². An axis's decision `thresholds` lie half way between its levels.
    """

    components: tuple[int, ...]
    bit_positions: tuple[int, ...]
    weights: Any
    thresholds: Any = None
    uniform_levels: UniformLevels | None = None


@dataclass(frozen=True)
class LookupTables:
    """A constellation as a kernel's argument.

    A separable one has `labels`, indexed by the rank of the nearest level on each axis, and may
    have a `rotation` (cosine, sine) to apply to symbols first.
    """

    points: Any
    subconstellations: tuple[Subconstellation, ...]
    rotation: Any = None
    labels: Any = None

    @property
    def bits_per_symbol(self) -> int:
        return sum(len(part.bit_positions) for part in self.subconstellations)


def build_tables(points: np.ndarray, dtype: np.dtype, device: str) -> LookupTables:
    """Return the tables on a device, for arithmetic in `dtype`."""
    width, pairs = (len(points) - 1).bit_length(), points.view(float).reshape(-1, 2)
    stored, separable = move(pairs, device, dtype), find_separable_form(points, dtype)
    if separable is None:
        weights = move(_weights(pairs), device, dtype)
        return LookupTables(
            stored, (Subconstellation(_static(0, 1), _static(*range(width)), weights),)
        )
    widest = max(len(axis.bit_positions) for axis in separable.axes)
    row = 1 << (widest - 1).bit_length()
    contributions = [
        label_contributions(axis, width)[np.argsort(axis.levels)] for axis in separable.axes
    ]
    rotation = dtype.type(separable.rotation.real), dtype.type(separable.rotation.imag)
    return LookupTables(
        stored,
        tuple(_axis_tables(axis, row, dtype, device) for axis in separable.axes),
        None if separable.rotation == 1 else rotation,
        move(reduce(np.add.outer, contributions).ravel(), device, np.int32),
    )


def _static(*numbers: int) -> tuple[int, ...]:
    return tuple(map(Static, numbers))


def _weights(candidates: np.ndarray) -> np.ndarray:
    return np.column_stack([2 * candidates, -np.square(candidates).sum(axis=1)])


def _axis_tables(axis: PamAxis, width: int, dtype: np.dtype, device: str) -> Subconstellation:
    ascending, uniform_levels = np.sort(axis.levels), None
    if axis.is_uniform:
        scale = (len(ascending) - 1) / (ascending[-1] - ascending[0])
        lines = move(_maxlog_lines(axis, width), device, dtype)
        uniform_levels = UniformLevels(
            dtype.type(scale), dtype.type(-ascending[0] * scale), lines, Static(width)
        )
    weights, thresholds = _weights(axis.levels[:, None]), _midpoints(ascending)
    return Subconstellation(
        _static(axis.component),
        _static(*axis.bit_positions),
        move(weights, device, dtype),
        move(thresholds, device, dtype),
        uniform_levels,
    )


def _midpoints(ascending: np.ndarray) -> np.ndarray:
    midpoints: np.ndarray = (ascending[1:] + ascending[:-1]) / 2
    return midpoints


def _maxlog_lines(axis: PamAxis, width: int) -> np.ndarray:
    """Return the slope and intercept of each bit's max-log LLR over each half step.

    With a and b the nearest levels whose bit is 0 and 1, N0 × LLR = 2(a - b)x + b² - a².
    """
    levels = axis.levels
    midpoints = _midpoints(np.linspace(levels.min(), levels.max(), 2 * len(levels) - 1))
    lines = np.zeros((len(midpoints), 2, width))
    for k, bit in enumerate(bits_of(np.arange(len(levels)), len(axis.bit_positions)).T):
        sides = np.sort(levels[bit == 0]), np.sort(levels[bit == 1])
        a, b = (side[np.searchsorted(_midpoints(side), midpoints)] for side in sides)
        lines[:, 0, k], lines[:, 1, k] = 2 * (a - b), (b - a) * (b + a)
    return lines
