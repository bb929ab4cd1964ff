"""`Sampler`: a texture inside a kernel.

A point is first sampled the quick way, which reads rows of consecutive texels with wide loads. The
quick way answers NaN where it cannot be used. Only the points that come out NaN or infinite are
done again, the careful way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Complex,
    LaneGroup,
    Span,
    Static,
    Value,
    Vector,
    any_of,
    cast,
    clip,
    components_of,
    count,
    either,
    exposed,
    floor,
    from_half,
    isfinite,
    join_channels,
    join_lanes,
    maximum,
    minimum,
    on_gpu,
    require,
    scratch,
    when,
    where,
)
from texels.texture._axis import NAN, Axis
from texels.texture.filters._filter import TAPS, Blend
from texels.texture.filters._stencil import Stencil, stencil
from texels.texture.sampling._unit import Unit

Point = tuple[Value, ...]
Jet = tuple[Value, ...]
"""A value, and then its derivative along each axis if those were asked for."""

# Points that the CPU locates at once: one AVX2 register of float32.
LANES = 8
# A texel of up to this many numbers is one vector. A wider one is read in windows.
WIDEST_TEXEL = 16
# Rows are prefetched this many points ahead, if points are FAR bytes apart in a LARGE texture.
AHEAD, FAR, LARGE = 16, 1 << 19, 1 << 20


class Cell(NamedTuple):
    """A located point: its first texel's offset, and its fraction and rate on each axis."""

    offset: Value
    fractions: Point
    rates: Point


def contract(
    filters: Sequence[Any],
    taps: Callable[[int, Any], Sequence[Any]],
    read: Callable[[Any], Jet],
    at: Any,
    slopes: bool,
    axis: int = 0,
) -> Jet:
    """Filter along `axis` and those after it. `taps` gives the places along an axis from one."""
    if axis == len(filters):
        return read(at)
    jets = [contract(filters, taps, read, place, slopes, axis + 1) for place in taps(axis, at)]
    values, *inner = zip(*jets, strict=True)
    along = filters[axis]
    return along.value(values), *([along.slope(values)] if slopes else []), *map(along.value, inner)


@dataclass(frozen=True)
class Sampler:
    values: Array  # first, so that `Storage` can point a packed copy at other texels
    axes: tuple[Axis, ...]
    filter: str
    width: int  # the numbers that are read from a texel; a complex channel is two
    fill: tuple[Value, ...]  # in the result's type: one number, or the parts of a complex one
    coordinate: np.dtype  # the least precision for coordinates
    channel_axis: bool
    half: bool
    short: bool  # an axis has fewer texels than the filter reads
    windowed: bool  # a texel is wider than `width`
    unit: Unit | None = None

    @exposed
    def at(self, point: Any, channel: Value | None = None) -> Any:
        """The texture at a point: a number, or a `Vector` of its channels."""
        sampler = self.narrowed(channel)
        return sampler._dressed(sampler.jet(self._point(point), slopes=False)[0])

    @exposed
    def value_and_gradient(self, point: Any, channel: Value | None = None) -> tuple[Any, Any]:
        """Both from one reading of the texels. The gradient is indexed [channel][axis]."""
        sampler = self.narrowed(channel)
        value, *slopes = map(sampler._dressed, sampler.jet(self._point(point), slopes=True))
        if sampler.channel_axis:
            return value, Vector(tuple(map(Vector, zip(*slopes, strict=True))))
        return value, Vector(tuple(slopes))

    @exposed
    def gradient(self, point: Any, channel: Value | None = None) -> Any:
        return self.value_and_gradient(point, channel)[1]

    def _point(self, point: Any) -> Point:
        return components_of(point, len(self.axes), "a point of this texture")

    def narrowed(self, channel: Value | None) -> Sampler:
        if channel is None:
            if self.windowed:
                raise TypeError(
                    "too many channels for a vector: name one, as in t.at(point, channel)"
                )
            return self
        parts = len(self.fill)
        channels = self.axes[-1].stride // parts
        require((channel >= 0) & (channel < channels), "no such channel")
        window = self.window(clip(channel, 0, channels - 1) * parts)
        return replace(window, width=Static(parts), channel_axis=False, windowed=True, unit=None)

    def window(self, first: Value) -> Sampler:
        """The sampler of each texel's numbers from `first` on."""
        return replace(self, values=self.values.shifted(first))

    def _dressed(self, texel: Value) -> Any:
        numbers: tuple[Any, ...] = texel.split()
        if len(self.fill) == 2:
            numbers = tuple(map(Complex, numbers[::2], numbers[1::2]))
        return Vector(numbers) if self.channel_axis else numbers[0]

    @property
    def real(self) -> np.dtype:
        return self.fill[0].dtype

    @property
    def taps(self) -> int:
        return TAPS[self.filter]

    @property
    def fill_texel(self) -> Value:
        return join_channels(self.fill * (self.width // len(self.fill)))

    @property
    def lean(self) -> bool:
        """Whether the quick way fits in 40 GPU registers, which keeps more loads in flight."""
        return (
            self.taps <= 2
            and self.width * self.real.itemsize <= 16
            and self.coordinate == np.float32
        )

    @property
    def always_quick(self) -> bool:
        """A cubic texture holds no NaN, and extrapolating it reads no imagined texel."""
        return self.filter == "cubic" and all(axis.mode == "extrapolate" for axis in self.axes)

    def coordinates(self, point: Point) -> Point:
        """The point in the precision that locates it, with equal lanes."""
        precise = any(x.dtype.kind != "f" or x.dtype == np.float64 for x in point)
        lanes = max(x.lanes for x in point)
        return tuple(
            x.astype(np.float64 if precise else self.coordinate).spread(lanes) for x in point
        )

    def texels(self, values: Array, offset: Value, count: int = 1) -> Value:
        """`count` consecutive texels, side by side."""
        if self.windowed and count > 1:
            step = self.axes[-1].stride
            return join_channels(
                [self.texels(values.shifted(k * step), offset) for k in range(count)]
            )
        stored = values.load(
            offset, count * self.width, multiple=1 if self.windowed else self.width
        )
        return (from_half(stored) if self.half else stored).astype(self.real)

    def stride(self, axis: int) -> Any:
        """The last axis's is known when compiling, which saves a slow multiplication."""
        last = axis == len(self.axes) - 1 and not self.windowed
        return self.width if last else self.axes[axis].stride

    def locate(self, point: Point, slopes: bool = False) -> Cell:
        places = [
            a.place(self.filter, x) for a, x in zip(self.axes, self.coordinates(point), strict=True)
        ]
        offset: Any = sum(place.first * self.stride(k) for k, place in enumerate(places))
        rates = tuple(place.rate.astype(self.real) for place in places if slopes)
        return Cell(offset, tuple(place.t.astype(self.real) for place in places), rates)

    def rows(self, axis: int, values: Array) -> list[Array]:
        return [values.shifted(k * self.stride(axis)) for k in range(self.taps)]

    def _lane_order(self, lanes: int) -> list[int]:
        """An order for short rows that needs no slow shuffle across a register's halves."""
        each = 16 // (self.taps * self.width * self.real.itemsize)
        if lanes != 8 or not each:
            return list(range(lanes))
        return [
            half + start + k for start in range(0, 4, each) for half in (0, 4) for k in range(each)
        ]

    def quick(self, cell: Cell) -> Jet:
        if on_gpu():
            # A row's texels are used together, before other threads push them out of the cache.
            blends = [Blend(self.filter, t) for t in cell.fractions]
            read = lambda values: (self.texels(values, cell.offset),)  # noqa: E731
            value, *slopes = contract(blends, self.rows, read, self.values, bool(cell.rates))
        else:
            value, *slopes = self._by_rows(cell)
        # Adding 0 * value carries a NaN to the slopes that do not depend on it.
        return value, *(s * rate + 0 * value for s, rate in zip(slopes, cell.rates, strict=True))

    def _by_rows(self, cell: Cell) -> Jet:
        """Whole rows are blended first, while they fill vector registers, and split last."""
        order = self._lane_order(cell.offset.lanes)
        offset, back = cell.offset.pick(order), list(np.argsort(order))
        across = [Blend(self.filter, t, order) for t in cell.fractions[:-1]]
        read = lambda values: (self.texels(values, offset, self.taps),)  # noqa: E731
        rows = contract(across, self.rows, read, self.values, bool(cell.rates))
        along = Blend(self.filter, cell.fractions[-1])
        return self._along_rows(along, [row.pick(back) for row in rows], bool(cell.rates))

    def _along_rows(self, along: Blend | Stencil, rows: Sequence[Value], slopes: bool) -> Jet:
        starts = range(0, rows[0].channels, self.width)
        split = [[row.channel(start, self.width) for start in starts] for row in rows]
        return *map(along.value, split), *([along.slope(split[0])] if slopes else [])

    def stencils(self, point: Point, real: np.dtype) -> tuple[list[Stencil], Value]:
        """Each axis's stencil at one point, and whether the point names no place."""
        pairs = zip(self.axes, self.coordinates(point), strict=True)
        found = [stencil(axis, self.filter, x, real) for axis, x in pairs]
        return found, any_of(join_channels([s.lost for s in found]))

    def careful(self, point: Point, slopes: bool) -> Jet:
        """At one point."""
        stencils, lost = self.stencils(point, self.real)

        def taps(axis: int, offset: Value | None) -> list[Value | None]:
            """`None` stands for the fill."""
            along = stencils[axis]
            stored = [
                None if offset is None else offset + i * self.stride(axis) for i in along.indices
            ]
            return stored + [None] * (len(along.weights) - len(stored))

        def read(offset: Value | None) -> Jet:
            return (self.fill_texel if offset is None else self.texels(self.values, offset),)

        def read_row(offset: Value | None) -> Jet:
            return (join_channels([read(tap)[0] for tap in taps(len(stencils) - 1, offset)]),)

        origin = cast(0, self.axes[0].stride.dtype)
        if self.width > 1:
            jet = contract(stencils, taps, read, origin, slopes)
        else:  # one texel leaves a vector register nearly empty
            rows = contract(stencils[:-1], taps, read_row, origin, slopes)
            jet = self._along_rows(stencils[-1], rows, slopes)
        return tuple(where(lost, NAN, part) for part in jet)

    def nearest(self, point: Point, slopes: bool) -> Jet:
        taps, lost = zip(*map(Axis.nearest, self.axes, self.coordinates(point)), strict=True)
        offset: Any = sum(a.onto_grid(taps[k]) * self.stride(k) for k, a in enumerate(self.axes))
        value = self.texels(self.values, offset)
        slope = cast(0, self.real if self.real.kind == "f" else np.float32).spread(1, self.width)
        for axis, tap in zip(self.axes, taps, strict=True):
            if axis.mode == "border":
                value = where(axis.holds(tap), value, self.fill_texel)
        for nowhere in lost:
            value = where(nowhere, NAN if self.real.kind == "f" else self.fill_texel, value)
            slope = where(nowhere, NAN, slope)
        return value, *[slope] * (len(point) * slopes)

    def extremes(self, point: Point) -> tuple[Value, Value]:
        """The least and the greatest of the texels at the corners of a point's cell."""
        corners: list[tuple[Any, Any]] = [(0, True)]
        for k, (axis, x) in enumerate(zip(self.axes, self.coordinates(point), strict=True)):
            cell = axis.whole(floor(axis.within_reach(axis.index_of(x)[0], 2)))
            taps = [
                (axis.onto_grid(tap), axis.holds(tap) | (axis.mode != "border"))
                for tap in (cell, cell + 1)
            ]
            corners = [
                (at + i * self.stride(k), held & ok) for at, ok in corners for i, held in taps
            ]
        texels = [where(ok, self.texels(self.values, at), self.fill_texel) for at, ok in corners]
        return reduce(minimum, texels), reduce(maximum, texels)

    def _first_try(self, point: Point, slopes: bool) -> Jet:
        if self.unit is not None and not slopes:
            indices = [
                a.index_of(x)[0] for a, x in zip(self.axes, self.coordinates(point), strict=True)
            ]
            return (self.unit.sample(self.filter, indices, self.fill_texel),)
        if self.short:
            nothing = cast(NAN, self.real).spread(max(x.lanes for x in point), self.width)
            return (nothing,) * (1 + len(point) * slopes)
        return self.quick(self.locate(point, slopes))

    def jet(self, point: Point, slopes: bool) -> Jet:
        """The texture at a point with any lanes."""
        if self.filter == "nearest":
            return self.nearest(point, slopes)
        jet = self._first_try(point, slopes)
        if self.always_quick:
            return jet
        return either(
            any_of(~isfinite(jet[0])), lambda: self._mended(point, jet), lambda: jet, likely=False
        )

    def _mended(self, point: Point, jet: Jet) -> Jet:
        lanes, slopes = jet[0].lanes, len(jet) > 1
        if lanes == 1:
            return self.careful(point, slopes)
        notes = [scratch(self.real, part.size) for part in jet]
        for note, part in zip(notes, jet, strict=True):
            note.store(0, part)
        for lane in count(0, lanes):
            with when(any_of(~isfinite(notes[0].load(lane * self.width, self.width)))):
                again = self.careful(tuple(x.lane(lane) for x in point), slopes)
                for note, part in zip(notes, again, strict=True):
                    note.store(lane * self.width, part)
        return tuple(note.load_lanes(0, lanes, self.width) for note in notes)

    @property
    def lanes(self) -> int:
        """Points to blend at once: as many as keep their rows in registers."""
        row = self.taps * self.width * max(self.real.itemsize, 4)
        return 1 if row & (row - 1) else LANES if row <= 16 else max(1, 64 // row)

    def stream(
        self, span: Span, point_of: Callable[[LaneGroup], Point], slopes: bool = False
    ) -> Iterator[tuple[LaneGroup, Jet]]:
        """A loop over a span's items and the texture at their points: the fastest way through many.

        An item may come a second time, with a better answer, so the loop should only store.
        """
        if self.filter == "nearest" or self.short or self.unit is not None:
            for group in span.groups(self.lanes):
                yield group, self.jet(point_of(group), slopes)
            return
        # A texel of 3 numbers fits no register, and is best left to itself.
        together = LANES if self.width in (1, 2, 4) else 1
        located = span.in_two_passes(lambda g: self.locate(point_of(g), slopes), LANES, together)
        for group, recall in located:
            self._prefetch(recall(AHEAD, group.lanes).offset)
            lanes = min(self.lanes, group.lanes)
            parts = [self.quick(recall(k, lanes)) for k in range(0, group.lanes, lanes)]
            jet = tuple(map(join_lanes, zip(*parts, strict=True)))
            yield group, jet
            if not self.always_quick:
                for item in group.items_where(~isfinite(jet[0])):
                    yield item, self.careful(point_of(item), slopes)

    def _prefetch(self, offsets: Value) -> None:
        """Send early for the rows of points that lie far apart. The CPU foresees the others."""
        if offsets.lanes == 1:
            return
        apart = abs(offsets.lane(1) - offsets.lane(0)) > FAR // self.values.dtype.itemsize
        with when(apart & (self.values.size > LARGE // self.values.dtype.itemsize)):
            rows = [self.values]
            for axis in range(len(self.axes) - 1):
                rows = [row for start in rows for row in self.rows(axis, start)]
            for k in range(offsets.lanes):
                for row in rows:
                    row.prefetch(offsets.lane(k))
