"""`Sampler`: a texture inside a kernel.

A point takes the fast path of `_interior.py` first. Only the points that it cannot serve take the
fallback, which knows every edge and takes one point at a time.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from texels.compiler import (
    Complex,
    LaneGroup,
    Span,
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
    isfinite,
    join_channels,
    join_lanes,
    map_leaves,
    maximum,
    minimum,
    register_bytes,
    require,
    scratch,
    when,
    where,
)
from texels.texture._axis import NAN, Axis
from texels.texture.filters import Stencil
from texels.texture.sampling._interior import (
    along_rows,
    by_rows,
    interior,
    needs_fallback,
    per_coordinate,
)
from texels.texture.sampling._jets import Jet, contract, orders_up_to, tensor_entries, value_of
from texels.texture.sampling._skipping import renormalised
from texels.texture.sampling._texels import Cell, Point, TexelGrid
from texels.texture.sampling._unit import TextureUnit

Prepared = Callable[[int, int], Cell]
# Rows are prefetched this many points ahead, if points are FAR bytes apart in a LARGE texture.
AHEAD, FAR, LARGE = 16, 1 << 19, 1 << 20


@dataclass(frozen=True)
class Sampler(TexelGrid):
    has_channel_axis: bool
    shape: tuple[Value, ...]  # of the values that the texture was made from
    unit: TextureUnit | None = None

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @exposed
    def at(self, point: Any, channel: Value | None = None) -> Any:
        """Give the texture at a point: a number, or a `Vector` of its channels."""
        return self._tensors(point, channel, 0)[0]

    @exposed
    def value_and_gradient(self, point: Any, channel: Value | None = None) -> tuple[Any, ...]:
        """Give both from one reading of the texels. The gradient is indexed [channel][axis]."""
        return self._tensors(point, channel, 1)

    @exposed
    def gradient(self, point: Any, channel: Value | None = None) -> Any:
        return self._tensors(point, channel, 1)[1]

    @exposed
    def hessian(self, point: Any, channel: Value | None = None) -> Any:
        """Give the second derivatives, indexed [channel][axis][axis]."""
        return self._tensors(point, channel, 2)[2]

    def _tensors(self, point: Any, channel: Value | None, order: int) -> tuple[Any, ...]:
        """Give the value and the derivatives of each order up to this one, as nested vectors."""
        sampler, ndim = self._of_channel(channel), len(self.axes)
        jet = sampler.jet(self._point(point), order)
        channels = {orders: sampler._channels(texel) for orders, texel in jet.items()}

        def tensor(k: int) -> Any:
            found = zip(*(channels[orders] for orders in tensor_entries(ndim, k)), strict=True)
            nested = [_nested(entries, ndim, k) for entries in found]
            return Vector(tuple(nested)) if sampler.has_channel_axis else nested[0]

        return tuple(map(tensor, range(order + 1)))

    def _point(self, point: Any) -> Point:
        """Check a point. One that `address="raise"` refuses is NaN where a kernel cannot raise."""
        given = components_of(point, len(self.axes), "a point of this texture")
        if (outside := self.outside(given)) is None:
            return given
        require(~outside, "a point is outside the grid of a texture with address='raise'")
        return tuple(where(outside, NAN, x) for x in self.coordinates(given))

    def outside(self, point: Point) -> Value | None:
        """Whether a point is off an axis that has `address="raise"`, if any has."""
        masks = [
            axis.is_outside(x if x.dtype.kind == "f" else x.astype(np.float64))
            for axis, x in zip(self.axes, point, strict=True)
            if axis.bounds is not None
        ]
        return reduce(operator.or_, masks) if masks else None

    def _of_channel(self, channel: Value | None) -> Sampler:
        if channel is None:
            if self.windowed:
                raise TypeError(
                    "too many channels for a vector: name one, as in t.at(point, channel)"
                )
            return self
        if channel.lanes > 1 or channel.dtype.kind not in "iu":
            raise TypeError("the channel must be an integer that is the same for every item")
        parts = len(self.fill)
        channels = self.texel_numbers // parts
        require((channel >= 0) & (channel < channels), "no such channel")
        window = self.in_windows(parts, 1).shifted(clip(channel, 0, channels - 1) * parts)
        return replace(window, has_channel_axis=False, unit=None)

    def _channels(self, texel: Value) -> tuple[Any, ...]:
        numbers = texel.split()
        return tuple(map(Complex, numbers[::2], numbers[1::2])) if len(self.fill) == 2 else numbers

    @property
    def needs_few_registers(self) -> bool:
        """Whether the fast path fits in 40 GPU registers, which keeps more loads in flight."""
        return (
            len(self.axes) <= 3
            and all(filter.taps <= 2 for filter in self.filters)
            and self.width * self.dtype.itemsize <= 16
            and self.coordinate_type == np.float32
        )

    @property
    def is_always_interior(self) -> bool:
        return all(
            f.is_always_interior(a.mode) for f, a in zip(self.filters, self.axes, strict=True)
        )

    def uses_cells(self, order: int) -> bool:
        """Whether sampling takes the fast path, which starts from `locate`."""
        return not (self.is_nearest or self.has_short_axis or (self.unit is not None and not order))

    @property
    def locating_lanes(self) -> int:
        """The points that the CPU locates at once: one register of float32."""
        return register_bytes() // 4

    @property
    def group_lanes(self) -> int:
        """The points that finish together. A wide texel fills registers by itself."""
        is_narrow = self.width in (1, 2, 4) or self.is_in_triples
        return self.locating_lanes if is_narrow and not self.windowed else 1

    @property
    def lanes(self) -> int:
        """The points to blend at once: as many as keep their rows in registers."""
        if self.is_colour_image:
            return self.locating_lanes
        width = 4 if self.is_in_triples else self.width
        row = self.filters[-1].taps * width * max(self.dtype.itemsize, 4)
        if row & (row - 1):
            return 1
        return self.locating_lanes if row <= 16 else max(1, 2 * register_bytes() // row)

    def jet(self, point: Point, order: int) -> Jet:
        """Give every derivative up to `order` at a point with any lanes."""
        if self.is_nearest:
            return self._nearest(point, order)
        if self.uses_cells(order):
            cell = self.locate(point, order)
            return self.finish(lambda *_: cell, cell.offset.lanes, lambda: point, order, whole=True)
        if self.unit is None or order:
            unknown = cast(NAN, self.dtype).spread(max(x.lanes for x in point), self.width)
            jet = dict.fromkeys(orders_up_to(len(point), order), unknown)
        else:
            pairs = zip(self.axes, self.coordinates(point), strict=True)
            indices = [axis.index_of(x)[0] for axis, x in pairs]
            jet = {(0,) * len(point): self.unit.sample(self.filters, indices, self.fill_texel)}
        return self._corrected(jet, lambda value: ~isfinite(value), lambda: point, order)

    def finish(
        self,
        prepared: Prepared,
        lanes: int,
        point: Callable[[], Point],
        order: int,
        whole: bool = False,
    ) -> Jet:
        """Give the jet at `lanes` points that have been located. `whole` blends them in one part."""
        step = lanes if whole else min(self.lanes, lanes)
        jet = self._interior(prepared, lanes, step, order)
        if self.is_always_interior:
            return jet
        fallback_lanes = partial(self._fallback_lanes, prepared, step)
        return self._corrected(jet, fallback_lanes, point, order)

    def _interior(self, prepared: Prepared, lanes: int, step: int, order: int) -> Jet:
        parts = [interior(self, prepared(k, step), order) for k in range(0, lanes, step)]
        return {orders: join_lanes([part[orders] for part in parts]) for orders in parts[0]}

    def _fallback_lanes(self, prepared: Prepared, step: int, value: Value) -> Value:
        return join_lanes(
            [
                needs_fallback(self, prepared(k, step), value.pick(range(k, k + step)))
                for k in range(0, value.lanes, step)
            ]
        )

    def _corrected(
        self,
        jet: Jet,
        fallback_lanes: Callable[[Value], Value],
        point: Callable[[], Point],
        order: int,
    ) -> Jet:
        """Replace the results of the lanes that need the fallback."""
        lanes = value_of(jet).lanes

        def carried(jet: Jet) -> dict[Any, Any]:
            """LLVM would split a vector of triples into scalars to carry it past a branch."""
            is_awkward = lanes > 1 and self.width == 3
            return {orders: d.split() if is_awkward else (d,) for orders, d in jet.items()}

        def joined(parts: dict[Any, Any]) -> Jet:
            return {orders: join_channels(d) for orders, d in parts.items()}

        def correct(jet: Jet) -> Jet:
            mask, at = fallback_lanes(value_of(jet)), point()
            if lanes == 1:
                return either(any_of(mask), lambda: self.fallback(at, order), lambda: jet)
            flags = scratch(np.bool_, mask.size)
            flags.store(0, mask)
            buffers = {orders: scratch(self.dtype, d.size) for orders, d in jet.items()}
            for orders, buffer in buffers.items():
                buffer.store(0, jet[orders])
            for lane in count(0, where(any_of(mask), lanes, 0)):
                with when(any_of(flags.load(lane * self.width, self.width))):
                    again = self.fallback(tuple(x.lane(lane) for x in at), order)
                    for orders, buffer in buffers.items():
                        buffer.store(lane * self.width, again[orders])
            return {o: buffer.load_lanes(0, lanes, self.width) for o, buffer in buffers.items()}

        parts = carried(jet)
        may_be_wrong = any_of(reduce(operator.or_, [~isfinite(x) for x in parts[min(parts)]]))
        corrected = lambda: carried(correct(joined(parts)))  # noqa: E731
        return joined(either(may_be_wrong, corrected, lambda: parts, likely=False))

    def fallback(self, point: Point, order: int) -> Jet:
        """Give the jet at any one point."""
        stencils, undefined = self.stencils(point, self.dtype, order)
        if self.skips_missing:
            jet = renormalised(self, lambda each, k: each._filtered(stencils, k), order, 0)
        else:
            jet = self._filtered(stencils, order)
        return map_leaves(lambda d: where(undefined, NAN, d), jet)

    def _filtered(self, stencils: list[Stencil], order: int) -> Jet:
        def taps(axis: int, offset: Value | None) -> list[Value | None]:
            return self.stencil_taps(stencils, axis, offset)

        def read(offset: Value | None) -> Value:
            return self.fill_texel if offset is None else self.texels(self.values, offset)

        def read_row(offset: Value | None) -> Value:
            return join_channels([read(tap) for tap in taps(len(stencils) - 1, offset)])

        origin = cast(0, self.axes[0].stride.dtype)
        if self.width > 1:
            return contract(stencils, taps, read, origin, order, self.looped)
        # One texel would leave a vector register nearly empty.
        rows = contract(stencils[:-1], taps, read_row, origin, order, self.looped)
        return along_rows(stencils[-1], rows, 1, order)

    def _nearest(self, point: Point, order: int) -> Jet:
        taps, undefined = zip(*map(Axis.nearest, self.axes, self.coordinates(point)), strict=True)
        offset: Any = sum(a.onto_grid(taps[k]) * self.stride(k) for k, a in enumerate(self.axes))
        value, is_float = self.texels(self.values, offset), self.dtype.kind == "f"
        zero = cast(0, self.dtype if is_float else np.float32).spread(1, self.width)
        for axis, tap in zip(self.axes, taps, strict=True):
            if axis.mode == "border":
                value = where(axis.holds(tap), value, self.fill_texel)
        for mask in undefined:
            value = where(mask, NAN if is_float else self.fill_texel, value)
            zero = where(mask, NAN, zero)
        return {o: zero if any(o) else value for o in orders_up_to(len(point), order)}

    def extremes(self, point: Point) -> tuple[Value, Value]:
        """Give the least and the greatest of the texels at the corners of a point's cell."""
        corners: list[tuple[Any, Any]] = [(0, True)]
        for k, (axis, x) in enumerate(zip(self.axes, self.coordinates(point), strict=True)):
            cell = axis.to_integer(floor(axis.within_reach(axis.index_of(x)[0], 2)))
            taps = [
                (axis.onto_grid(tap), axis.holds(tap) | (axis.mode != "border"))
                for tap in (cell, cell + 1)
            ]
            corners = [
                (at + i * self.stride(k), held & ok) for at, ok in corners for i, held in taps
            ]
        texels = [where(ok, self.texels(self.values, at), self.fill_texel) for at, ok in corners]
        return reduce(minimum, texels), reduce(maximum, texels)

    def stream(
        self,
        span: Span,
        point_of: Callable[[LaneGroup], Point],
        order: int = 0,
        ahead: Value | None = None,
    ) -> Iterator[tuple[LaneGroup, Jet]]:
        """Loop over a span's items and the jets at their points, the fastest way through many.

        An item may come a second time, with a better answer, so the loop should only store. If
        later items will read the texels that lie `ahead` numbers further on, those are prefetched.
        """
        if not self.uses_cells(order):
            for group in span.groups(self.lanes):
                yield group, self.jet(point_of(group), order)
            return
        located = span.in_two_passes(
            lambda group: self.locate(point_of(group), order), self.locating_lanes, self.group_lanes
        )
        for group, prepared in located:
            if ahead is None:
                self.prefetch(prepared, group.lanes)
            else:
                self.values.shifted(ahead).prefetch(prepared(0, group.lanes).offset)
            step = min(self.lanes, group.lanes)
            jet = self._interior(prepared, group.lanes, step, order)
            # With integer texels, only the point can make a sample NaN, so one channel tells.
            value = value_of(jet) if self.may_hold_nan else value_of(jet).channel(0)
            may_be_wrong = any_of(~isfinite(value))
            yield group, jet
            if not self.is_always_interior:
                with when(may_be_wrong, likely=False):
                    if value.channels == 3:  # Kept until here, it would be split into scalars.
                        value = value_of(self._interior(prepared, group.lanes, step, 0))
                    for item in group.items_where(self._fallback_lanes(prepared, step, value)):
                        yield item, self.fallback(point_of(item), order)

    def prefetch(self, prepared: Prepared, lanes: int) -> None:
        """Prefetch the rows of later points that lie far apart. The CPU foresees the others."""
        if lanes == 1 or self.looped:
            return
        offsets, itemsize = prepared(AHEAD, lanes).offset, self.values.dtype.itemsize
        apart = abs(offsets.lane(1) - offsets.lane(0)) > FAR // itemsize
        with when(apart & (self.values.size > LARGE // itemsize)):
            rows = [self.values]
            for axis in range(len(self.axes) - 1):
                rows = [row for start in rows for row in self.rows(axis, start)]
            for k in range(lanes):
                for row in rows:
                    row.prefetch(offsets.lane(k))


def _nested(entries: Sequence[Any], side: int, depth: int) -> Any:
    """Make vectors of vectors, `depth` deep, from a tensor's entries in C order."""
    for _ in range(depth):
        entries = [Vector(tuple(entries[k : k + side])) for k in range(0, len(entries), side)]
    return entries[0]


def derivatives(sampler: Sampler, point: Point, order: int) -> Jet:
    """Give every derivative up to `order` of an extrapolated cubic spline, with no test for NaN."""
    if not sampler.is_always_interior:
        raise TypeError("derivatives needs filter='cubic' and address='extrapolate'")
    cell = sampler.locate(point, order)
    return per_coordinate(cell, by_rows(sampler, cell, order))
