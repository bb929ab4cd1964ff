"""A constellation as kernels see it: the small tables that stand in for a search."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.modem.constellations._separable import Axis, bits_of, find_product, share_of_label
from texels.runtime import move


@dataclass(frozen=True)
class Ruler:
    """Evenly spaced levels: `x * scale + bias` counts them from the lowest.

    Max-log LLRs are straight lines between half steps. Each row of `lines` holds `width` slopes,
    then as many offsets, for one half step.
    """

    scale: Any
    bias: Any
    lines: Any
    width: int


@dataclass(frozen=True)
class Part:
    """Bits that are decided together: those of one axis, or else all.

    A row of `weights` is (2x, -|x|²) for a candidate x, so its product with (y, 1) is |y|² - |y-x|².
    `edges` lie half way between an axis's levels.
    """

    components: tuple[int, ...]
    places: tuple[int, ...]
    weights: Any
    edges: Any = None
    ruler: Ruler | None = None


@dataclass(frozen=True)
class Tables:
    """`labels` is indexed by the ranks of a product's levels, after a symbol has been `turn`ed."""

    points: Any
    parts: tuple[Part, ...]
    turn: Any = None
    labels: Any = None


def build_tables(points: np.ndarray, dtype: np.dtype, device: str) -> Tables:
    """The tables for work in floats of `dtype`."""
    width, pairs = (len(points) - 1).bit_length(), points.view(float).reshape(-1, 2)
    stored, product = move(pairs, device, dtype), find_product(points, dtype)
    if product is None:
        weights = move(_weights(pairs), device, dtype)
        return Tables(stored, (Part(_fixed(0, 1), _fixed(*range(width)), weights),))
    widest = max(len(axis.places) for axis in product.axes)
    row = 1 << (widest - 1).bit_length()
    shares = [share_of_label(axis, width)[np.argsort(axis.levels)] for axis in product.axes]
    turn = dtype.type(product.turn.real), dtype.type(product.turn.imag)
    return Tables(
        stored,
        tuple(_part(axis, row, dtype, device) for axis in product.axes),
        None if product.turn == 1 else turn,
        move(reduce(np.add.outer, shares).ravel(), device, np.int32),
    )


def _fixed(*numbers: int) -> tuple[int, ...]:
    return tuple(map(Static, numbers))


def _weights(candidates: np.ndarray) -> np.ndarray:
    return np.column_stack([2 * candidates, -np.square(candidates).sum(axis=1)])


def _part(axis: Axis, width: int, dtype: np.dtype, device: str) -> Part:
    rising, ruler = np.sort(axis.levels), None
    if axis.even:
        scale = (len(rising) - 1) / (rising[-1] - rising[0])
        lines = move(_lines(axis, width), device, dtype)
        ruler = Ruler(dtype.type(scale), dtype.type(-rising[0] * scale), lines, Static(width))
    weights, edges = _weights(axis.levels[:, None]), _halfway(rising)
    return Part(
        _fixed(axis.component),
        _fixed(*axis.places),
        move(weights, device, dtype),
        move(edges, device, dtype),
        ruler,
    )


def _halfway(rising: np.ndarray) -> np.ndarray:
    middles: np.ndarray = (rising[1:] + rising[:-1]) / 2
    return middles


def _lines(axis: Axis, width: int) -> np.ndarray:
    """With a and b the nearest levels whose bit is 0 and 1: N0 × LLR = 2(a - b)x + b² - a²."""
    levels = axis.levels
    middles = _halfway(np.linspace(levels.min(), levels.max(), 2 * len(levels) - 1))
    lines = np.zeros((len(middles), 2, width))
    for k, bit in enumerate(bits_of(np.arange(len(levels)), len(axis.places)).T):
        sides = np.sort(levels[bit == 0]), np.sort(levels[bit == 1])
        a, b = (side[np.searchsorted(_halfway(side), middles)] for side in sides)
        lines[:, 0, k], lines[:, 1, k] = 2 * (a - b), (b - a) * (b + a)
    return lines
