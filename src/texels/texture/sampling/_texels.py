"""`TexelGrid`: a texture's memory, axes and filters inside a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from texels.compiler import Array, Static, Value, any_of, cast, from_half, join_channels
from texels.texture._axis import Axis
from texels.texture.filters import Filter, Location, Ramp, Stencil
from texels.texture.sampling._jets import looped_axes

Point = tuple[Value, ...]

WIDEST_TEXEL = 16
"""A texel of up to this many numbers is one vector. A wider one is read in windows."""


class Cell(NamedTuple):
    """A located point: the offset of its first texel, and its location along each axis."""

    offset: Value
    locations: tuple[Location, ...]

    @property
    def coverage(self) -> Value | None:
        """The grid's share of the sample under `border`. It is NaN if a coordinate is not finite."""
        heights: list[Any] = [at.ramp.height for at in self.locations if at.ramp is not None]
        return math.prod(heights[1:], start=heights[0]) if heights else None


@dataclass(frozen=True)
class TexelGrid:
    values: Array  # It comes first, so that a packed copy can be pointed at other texels.
    axes: tuple[Axis, ...]
    filters: tuple[Filter, ...]
    width: int  # the numbers that are read from a texel; a complex channel is two
    fill: tuple[Value, ...]  # in the result's type: one number, or the parts of a complex one
    coordinate_type: np.dtype  # the least precision for coordinates
    is_half: bool
    has_short_axis: bool  # An axis has fewer texels than its filter reads.
    windowed: bool  # A texel is wider than `width`.
    alignment: int  # Every read starts at a multiple of this many numbers.
    skips_missing: bool
    transform: Callable[[Value], Value] | None  # It is applied to each texel that is read.

    @property
    def dtype(self) -> np.dtype:
        """The type of a sample, or of each part of a complex one."""
        return self.fill[0].dtype

    @property
    def fill_texel(self) -> Value:
        return self._transformed(join_channels(self.fill * (self.width // len(self.fill))))

    def _transformed(self, texels: Value) -> Value:
        return texels if self.transform is None else self.transform(texels)

    @property
    def is_nearest(self) -> bool:
        """Whether a sample is one texel, which keeps an integer type."""
        return all(filter.taps == 1 for filter in self.filters)

    @property
    def may_hold_nan(self) -> bool:
        return self.is_half or self.values.dtype.kind == "f" or self.skips_missing

    @property
    def is_colour_image(self) -> bool:
        """Whether it has two linear axes, and three or four bytes a texel."""
        is_bilinear = [filter.taps for filter in self.filters] == [2, 2]
        is_plain = not (self.windowed or self.skips_missing)
        return self.values.dtype == np.uint8 and self.width in (3, 4) and is_bilinear and is_plain

    @property
    def is_in_triples(self) -> bool:
        """Whether a texel is three numbers, and a row of taps has at least four."""
        is_plain = not (self.windowed or self.skips_missing)
        return self.width == 3 and self.filters[-1].taps > 1 and is_plain

    @property
    def looped(self) -> int:
        return looped_axes([filter.taps for filter in self.filters])

    @property
    def texel_numbers(self) -> Value:
        return self.axes[-1].stride

    def shifted(self, numbers: Value | int) -> Self:
        """Give the grid that starts this many numbers further on: another window, plane or item."""
        return replace(self, values=self.values.shifted(numbers))

    def in_windows(self, width: int, alignment: int) -> Self:
        """Give the grid of the first `width` numbers of each texel."""
        return replace(self, width=Static(width), windowed=True, alignment=Static(alignment))

    def coordinates(self, point: Point) -> Point:
        """Give the point in the precision that locates it, with equal lanes."""
        precise = any(x.dtype.kind != "f" or x.dtype == np.float64 for x in point)
        dtype, lanes = np.float64 if precise else self.coordinate_type, max(x.lanes for x in point)
        return tuple(x.astype(dtype).spread(lanes) for x in point)

    def stride(self, axis: int) -> Any:
        """The last axis's stride is known when compiling, which saves a slow multiplication."""
        is_last = axis == len(self.axes) - 1 and not self.windowed
        return self.width if is_last else self.axes[axis].stride

    def rows(self, axis: int, values: Array) -> list[Array]:
        """Give the memory from each of a filter's consecutive taps along an axis."""
        return [values.shifted(k * self.stride(axis)) for k in range(self.filters[axis].taps)]

    def texels(self, values: Array, offset: Value, count: int = 1) -> Value:
        """Load `count` consecutive texels, side by side."""
        if self.windowed and count > 1:
            starts = (values.shifted(k * self.texel_numbers) for k in range(count))
            return join_channels([self.texels(start, offset) for start in starts])
        stored = values.load(offset, count * self.width, multiple=self.alignment)
        return self._transformed((from_half(stored) if self.is_half else stored).astype(self.dtype))

    def filters_at(self, cell: Cell) -> list[tuple[Filter, Location]]:
        """Give each axis's filter as it is at a located point, and the location."""
        pairs = zip(self.filters, cell.locations, strict=True)
        return [(filter.in_cell(at.cell), at) for filter, at in pairs]

    def locate(self, point: Point, order: int, dtype: np.dtype | None = None) -> Cell:
        """Locate a point, keeping only what derivatives up to `order` need, as `dtype`."""
        point, dtype = self.coordinates(point), dtype or self.dtype
        found = [
            f.locate(axis, x) for f, axis, x in zip(self.filters, self.axes, point, strict=True)
        ]
        offset: Any = sum(at.first * self.stride(k) for k, at in enumerate(found))
        ramps = [at.ramp for at in found]
        if (coverage := Cell(offset, tuple(found)).coverage) is not None:
            ramps = ramps if order else [Ramp(coverage), *[None] * (len(ramps) - 1)]
            k, ramp = next((k, ramp) for k, ramp in enumerate(ramps) if ramp is not None)
            ramps[k] = ramp._replace(height=sum((0 * x for x in point), ramp.height))

        def converted(value: Value | None) -> Any:
            return None if value is None else cast(value, dtype)

        locations = (
            at._replace(
                first=None,  # type: ignore[arg-type]
                t=converted(at.t),
                rate=converted(at.rate if order else None),
                ramp=ramp and Ramp(*map(converted, ramp)),
            )
            for at, ramp in zip(found, ramps, strict=True)
        )
        return Cell(offset, tuple(locations))

    def stencils(self, point: Point, dtype: np.dtype, order: int) -> tuple[list[Stencil], Value]:
        """Give each axis's stencil at one point, and whether the point is undefined."""
        along = zip(self.filters, self.axes, self.coordinates(point), strict=True)
        found = [filter.stencil(axis, x, dtype, order) for filter, axis, x in along]
        return found, any_of(join_channels([stencil.undefined for stencil in found]))

    def stencil_taps(
        self, stencils: list[Stencil], axis: int, offset: Value | None
    ) -> list[Value | None]:
        """Give the offset of each of a stencil's taps from `offset`. `None` stands for the fill."""
        indices, count = stencils[axis].indices, len(stencils[axis].weights[0])
        stored = [] if offset is None else [offset + i * self.stride(axis) for i in indices]
        return [*stored, *[None] * (count - len(stored))]
