"""`Filter`: how the texels around a point are weighted along one axis."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from texels.compiler import Value, cast, clip, either, floor, fma, maximum, minimum, where
from texels.runtime import Native
from texels.texture._axis import NAN, REPEATING, Axis
from texels.texture.filters._stencil import Stencil, times


class Ramp(NamedTuple):
    """Under `border`, the grid's share of a sample and its derivative. The fill has the rest."""

    height: Value
    slope: Value | None = None


class Location(NamedTuple):
    """A coordinate among the consecutive texels that a filter reads.

    `t` is the fraction of its cell, or NaN if the texels are not consecutive there.
    """

    first: Value
    t: Value
    rate: Value | None  # dt/dx
    ramp: Ramp | None = None
    cell: Value | None = None  # for a filter whose weights differ from cell to cell


@dataclass(frozen=True)
class Blend:
    """A filter at fraction `t`, ready for texels whose lanes are in `lane_order`."""

    filter: Filter
    t: Value
    lane_order: Sequence[int] | None = None

    def in_lane_order(self, factor: Value) -> Value:
        is_same = self.lane_order is None or factor.lanes == 1
        return factor if is_same else factor.pick(self.lane_order or ())

    def weights(self, order: int) -> list[Value]:
        return [self.in_lane_order(w) for w in self.filter.weights(self.t, order)]

    def apply(self, texels: Sequence[Value], order: int) -> Value:
        """Give the derivative of this order with respect to `t`; order 0 is the value."""
        return self.filter.blend(self, texels, order)


@dataclass(frozen=True)
class Filter(ABC):
    """The weights of a filter, what it makes of each address mode, and its prefilter.

    An instance is part of a kernel's arguments, so a kernel is compiled for each filter.
    """

    name: ClassVar[str]
    taps: ClassVar[int]
    """The number of texels that it reads."""
    reach: ClassVar[int]
    """The distance past an end of the grid from which it sees nothing of the grid."""
    has_negative_weights: ClassVar[bool] = False
    has_prefilter: ClassVar[bool] = False
    needs_even_axis: ClassVar[bool] = True
    bounded_mode: ClassVar[str] = "clamp"
    """The address mode that shapes the edge cells under `address="raise"`."""

    @abstractmethod
    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        """Give each tap's weight at fraction `t` of a cell, or its derivative of this order."""

    def blend(self, at: Blend, texels: Sequence[Value], order: int) -> Value:
        """Weight the texels. Summing their differences keeps a constant exactly constant."""
        w, (a, b, c, d) = at.weights(order), texels
        start = w[0] * (a - b) if order else fma(w[0], a - b, b)
        return fma(w[2], c - b, fma(w[3], d - b, start))

    def on_nodes(self, nodes: np.ndarray, mode: str) -> Filter:
        """Give the filter for an axis with these uneven nodes."""
        return self

    def on_device(self, device: str) -> Filter:
        """Give the filter as a kernel's argument, with any tables on the device."""
        return self

    def in_cell(self, cell: Value | None) -> Filter:
        """Give the filter whose `weights` are those of a located cell."""
        return self

    def check(self, mode: str, fill: complex) -> None:  # noqa: B027
        """Refuse an address mode or a fill that the filter cannot take."""

    def is_always_interior(self, mode: str) -> bool:
        """Whether `locate` serves every coordinate, and every texel is finite."""
        return False

    def locate(self, axis: Axis, x: Value) -> Location:
        """Find the texels under a coordinate. The axis must have at least `taps` of them."""
        index, rate = axis.folded_index_of(x)
        first, t = self.interior_cell(axis, index)
        ramp = None
        if axis.mode == "border":
            is_near = (index > -self.reach) & (index < axis.last(index.dtype) + self.reach)
            ramp = Ramp(is_near.astype(index.dtype))
        return Location(first, where((t >= 0) & (t < 1), t, NAN), rate, ramp)

    def interior_cell(self, axis: Axis, index: Value) -> tuple[Value, Value]:
        """Give the first tap of the nearest cell whose taps are all stored, and `t` in that cell."""
        before = self.taps // 2 - 1
        cell = floor(clip(index, before, cast(axis.length - (before + 2), index.dtype)))
        return cell.astype(axis.length.dtype) - before, index - cell

    def stencil(self, axis: Axis, x: Value, dtype: np.dtype, order: int) -> Stencil:
        """Give the stencil at any one coordinate, with weights of `dtype` up to this order."""
        given, rate = axis.index_of(x, snap=True)
        index, cell = self.stencil_cell(axis, given)
        t, extends = (index - cell).astype(dtype), axis.mode == "extrapolate"
        weights = tuple(self.weights(t, k) for k in range(max(order, extends) + 1))
        first = axis.to_integer(cell) - (self.taps // 2 - 1)
        stencil = self.fold(axis, first, weights, index != index)
        values, *derivatives = stencil.weights
        if extends:  # Beyond the filter's reach, the texture is a straight line.
            excess = where(given == index, 0, given - index).astype(dtype)
            values = tuple(
                w + times(excess, dw) for w, dw in zip(values, derivatives[0], strict=True)
            )
        scaled = [
            tuple(w * rate.astype(dtype) ** k for w in derivative)
            for k, derivative in enumerate(derivatives[:order], 1)
        ]
        return stencil._replace(weights=(values, *scaled))

    def stencil_cell(self, axis: Axis, index: Value) -> tuple[Value, Value]:
        """Give an equivalent index that fits an integer, and the cell that it is sampled in."""
        index = axis.within_reach(index, self.reach + 1)
        return index, floor(index)

    def fold(
        self, axis: Axis, first: Value, weights: tuple[tuple[Value, ...], ...], undefined: Value
    ) -> Stencil:
        """Move the weights of the taps from `first` on, some perhaps off the grid, to stored texels."""
        taps, dtype = tuple(first + k for k in range(self.taps)), weights[0][0].dtype
        if axis.mode in REPEATING:
            return Stencil(tuple(map(axis.onto_grid, taps)), weights, undefined)

        def inside() -> Stencil:
            no_fill = (cast(0, dtype),) * (axis.mode == "border")
            return Stencil(taps, tuple(w + no_fill for w in weights), undefined)

        def at_an_edge() -> Stencil:
            start = clip(first, 0, maximum(axis.length - self.taps, 0))
            columns = list(
                zip(*(self._shares(axis, tap, start, dtype) for tap in taps), strict=True)
            )
            moved: Any = tuple(
                tuple(
                    sum(w * share for w, share in zip(row, column, strict=True))
                    for column in columns
                )
                for row in weights
            )
            indices = tuple(minimum(start + k, axis.length - 1) for k in range(self.taps))
            return Stencil(indices, moved, undefined)

        return either(axis.holds(taps[0]) & axis.holds(taps[-1]), inside, at_an_edge)

    def _shares(self, axis: Axis, tap: Value, start: Value, dtype: np.dtype) -> list[Value]:
        """Give the texel at `tap` as shares of the stored ones from `start` on, and of the fill."""
        end = axis.onto_grid(tap)
        beside = axis.onto_grid(where(tap < 0, end + 1, end - 1))
        other = self.share_beyond(axis.mode, abs(tap - end), dtype)
        slots = [start + k for k in range(self.taps)]
        if axis.mode == "border":
            return [*(where(end == slot, 1 - other, 0) for slot in slots), other]
        return [
            where(end == slot, 1 - other, 0) + where(beside == slot, other, 0) for slot in slots
        ]

    def share_beyond(self, mode: str, distance: Value, dtype: np.dtype) -> Value:
        """Give the part of a texel `distance` past the grid's end that is not the end texel's.

        Under `border` that part is the fill's. Otherwise it is that of the texel beside the end.
        """
        if mode == "border":
            return (distance != 0).astype(dtype)
        return -distance.astype(dtype) if mode == "extrapolate" else cast(0, dtype)

    def stored_length(self, length: int, mode: str) -> int:
        """Give the number of texels that `prefilter` makes of this many samples."""
        return length

    def prefilter(self, device: str, samples: Native, axis: int, mode: str, fill: Native) -> Native:
        """Turn samples of real numbers into the texels that the weights apply to, along one axis."""
        return samples

    def prefilter_adjoint(
        self, device: str, grid: Native, axis: int, mode: str, length: int
    ) -> Native:
        """Apply the transpose of `prefilter` with no fill, to `length` samples. It may reuse `grid`."""
        return grid
