"""Finding where every entry lies, in many packets at once. Only what decides that is read."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from texels.bits import element_starts, offsets_of, owners, read_runs
from texels.runtime import Native, move
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._engineering import Place, engineering, read_place, unsigned_at
from texels.telemetry.decoding._selection import Selection
from texels.telemetry.definitions._model import (
    BYTE,
    MOST_ELEMENTS,
    TYPE,
    Amount,
    Combination,
    Condition,
    Entry,
    Group,
    Linear,
    Parameter,
    Reference,
    Rest,
    Seek,
    Tagged,
    Until,
)

COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BEYOND = 1 << 35  # more bits than any packet has, and safe to multiply by a field's size

Test = Callable[[Any], Native]


class Nested(NamedTuple):
    """A group's occurrences, `counts` of them in each of the outer scope's."""

    group: Group
    scope: Scope
    counts: Native


class Scope:
    """The occurrences of some entries: one in each packet, or those of a group, `owner`'s each.

    The next entry is at bit `base + at`. `at` is a plain number, so that a run of fixed fields
    costs no array work. `short` marks the occurrences that do not fit in their packet.
    """

    def __init__(
        self,
        data: Native,
        packets: Selection,
        starts: Native | None = None,
        parent: Scope | None = None,
        owner: Native | None = None,
    ) -> None:
        self.data, self.packets, self.parent, self.owner = data, packets, parent, owner
        self.device, self.xp = packets.whole.device, packets.whole.xp
        self.size = packets.size if starts is None else len(starts)
        self._base, self.at, self.high = starts, 0, 0  # no base is the packets' own starts
        self._origin = starts
        self.reach: Native | None = None  # the furthest bit under earlier bases
        self.short: Native | None = None
        self.places: dict[str, Place | Nested] = {}

    @property
    def base(self) -> Native:
        return self.packets.starts if self._base is None else self._base

    @property
    def origin(self) -> Native:
        return self.packets.starts if self._origin is None else self._origin

    @cached_property
    def begin(self) -> Native:
        return self.parent.begin[self.owner] if self.parent else self.packets.starts

    @cached_property
    def end(self) -> Native:
        if self.parent:
            return self.parent.end[self.owner]
        return self.packets.starts + (self.packets.lengths.astype(np.int64) << 3)

    def fixed_size(self) -> int | None:
        """The bits that the entries take, if no packet's own values had a say."""
        return self.high if self._base is None and self.reach is None else None

    def furthest(self) -> Native:
        last = self.base + self.high
        return last if self.reach is None else self.xp.maximum(last, self.reach)

    def _fail(self, mask: Native) -> None:
        if mask.any():
            self.short = mask if self.short is None else self.short | mask

    def _move(self, base: Native | None) -> None:
        self.reach, self._base, self.at, self.high = self.furthest(), base, 0, 0

    def _advance(self, bits: int) -> None:
        self.at = min(self.at + bits, BEYOND)
        self.high = max(self.high, self.at)

    def walk(self, entries: tuple[Entry, ...]) -> Scope:
        for entry in entries:
            if isinstance(entry, Parameter):
                self._parameter(entry)
            elif isinstance(entry, Seek):
                self._seek(entry)
            else:
                self._group(entry)
        if self.fixed_size() is None or self.high > 8 * self.packets.extremes[0]:
            self._fail(self.furthest() > self.end)
        return self

    def _parameter(self, parameter: Parameter) -> None:
        if parameter.plain:
            self.places[parameter.name] = Place(parameter, self._base, self.at, None)
            self.at += parameter.bits or 0
            self.high = self.at if self.at > self.high else self.high
            return
        unit = 1 if parameter.size is not None else parameter.field.total_bits
        starts = self.base + self.at
        counts = self._count(
            parameter.count if parameter.size is None else parameter.size, starts, unit
        )
        if parameter.field.kind != "pad":
            self.places[parameter.name] = Place(parameter, starts, 0, counts)
        self._move(starts + counts * unit)

    def _count(self, count: Any, starts: Native, unit: int) -> Native:
        xp = self.xp
        if isinstance(count, Rest):
            counts = (self.end - count.footer - starts) // unit
        elif isinstance(count, Tagged):
            tags = unsigned_at(self, starts, count.tag_bits)
            counts = tags.astype(np.int64) + count.tag_bits // 8
        elif isinstance(count, Until):
            counts = self._until(count, starts)
        else:
            counts = self.amount(count)
        self._fail(counts < 0)
        return xp.maximum(counts, 0)

    def _until(self, until: Until, starts: Native) -> Native:
        xp, width = self.xp, len(until.terminator)
        room = xp.clip((self.end - starts) >> 3, 0, until.most) // width * width
        offsets, values = read_runs(self.device, self.data, xp.where(room, starts, 0), room, BYTE)
        terminator = move(np.frombuffer(until.terminator, np.uint8), self.device)
        hits = xp.flatnonzero((values.reshape(-1, width) == terminator).all(axis=1)) * width
        hits = xp.concatenate([hits, offsets[-1:]])
        found = hits[xp.searchsorted(hits, offsets[:-1])] - offsets[:-1]
        return xp.minimum(xp.minimum(found, room) + width, until.most)

    def _seek(self, seek: Seek) -> None:
        if isinstance(seek.bits, int) and seek.bits >= 0 and seek.anchor != "end":
            if seek.anchor == "start":
                if self._base is not self._origin:
                    self._move(self._origin)
                self.at = 0
            return self._advance(seek.bits)
        anchors = {"start": self.origin, "here": self.base + self.at, "end": self.end}
        target = anchors[seek.anchor] + self.amount(seek.bits)
        self._fail(target < self.begin)
        self._move(self.xp.maximum(target, self.begin))

    def _inner(self, group: Group, starts: Native, owner: Native) -> Scope:
        scope = Scope(self.data, self.packets, starts, self, owner)
        if not group.container:
            scope._origin = self.origin[owner]
        scope.walk(group.entries)
        if scope.short is not None:
            failed = self.xp.zeros(self.size, np.bool_)
            failed[owner[scope.short]] = True
            self._fail(failed)
        return scope

    def _group(self, group: Group) -> None:
        xp, cursor = self.xp, self.base + self.at
        counts = self._count(1 if group.count is None else group.count, cursor, 1)
        if group.condition is not None:
            counts = counts * self.holds(group.condition)
        if group.count is not None:
            least = xp.minimum(counts, MOST_ELEMENTS) * max((group.stride or 0) + group.gap, 1)
            self._fail((cursor + least - group.gap > self.end) | (counts > MOST_ELEMENTS))
        if self.short is not None:
            counts = counts * ~self.short
        owner, firsts = owners(xp, counts), offsets_of(xp, counts)
        if group.count is None:
            inner = self._inner(group, cursor[owner], owner)
            furthest = inner.furthest()
            cursor[owner] = furthest if group.container else inner.base + inner.at
            self.reach = self.furthest()
            self.reach[owner] = xp.maximum(self.reach[owner], furthest)
        elif group.stride is not None:
            pitch = min(group.stride + group.gap, BEYOND)
            starts = element_starts(xp, cursor, firsts, owner, pitch)
            inner = self._inner(group, starts, owner)
            cursor += counts * pitch - (counts > 0) * group.gap
        else:
            inner = self._inner(group, self._one_by_one(group, cursor, counts, firsts), owner)
        self.places.update(dict.fromkeys(inner.places, Nested(group, inner, counts)))
        self._move(cursor)

    def _one_by_one(self, group: Group, cursor: Native, counts: Native, firsts: Native) -> Native:
        """The starts of occurrences that differ in size. It leaves `cursor` after the last."""
        xp, turn = self.xp, 0
        starts, active = self.end[owners(xp, counts)], xp.flatnonzero(counts)
        while len(active):
            here = starts[firsts[active] + turn] = cursor[active] + group.gap * (turn > 0)
            inner = self._inner(group, here, active)
            cursor[active] = inner.furthest() if group.container else inner.base + inner.at
            turn += 1
            going = counts[active] > turn
            active = active[going if inner.short is None else going & ~inner.short]
        return starts

    def amount(self, amount: Amount) -> Native:
        """An int64 for each occurrence. One that is no whole number marks it short."""
        xp = self.xp
        if isinstance(amount, int):
            return xp.full(self.size, max(min(amount, BEYOND), -BEYOND), np.int64)
        if isinstance(amount, Linear):
            values, _ = self.fetch(amount.source)
            exact = values.astype(np.float64) * amount.slope + amount.intercept
            whole = xp.rint(xp.clip(xp.nan_to_num(exact), -BEYOND, BEYOND))
            self._fail(~(abs(exact - whole) < 1e-6))
            return whole.astype(np.int64)
        found = xp.full(self.size, -BEYOND, np.int64)
        for condition, number in reversed(amount.cases):
            found = xp.where(self.holds(condition), min(number, BEYOND), found)
        return found

    def holds(self, condition: Condition) -> Native | bool:
        """A mask, or one answer for all. A comparison with a value that is absent is false."""
        if isinstance(condition, Combination):
            masks = []
            for part in condition.parts:
                mask = self.holds(part)
                if not isinstance(mask, bool):
                    masks.append(mask)
                elif mask != condition.every:
                    return mask
            join = operator.and_ if condition.every else operator.or_
            return reduce(join, masks) if masks else condition.every
        compare, right = COMPARE[condition.symbol], condition.right
        if isinstance(right, Reference):
            (a, has_a), (b, has_b) = self.fetch(condition.left), self.fetch(right)
            return compare(a, b) & has_a & has_b
        if (known := self._same_in_all(condition.left)) is not None:
            return bool(compare(known, right))
        mask, present = self.fetch(condition.left, lambda x: self._compare(compare, x, right))
        return mask if present is True else mask & present

    def _compare(self, compare: Callable[[Any, Any], Any], column: Any, constant: Any) -> Native:
        if isinstance(constant, bytes):
            column = [compare(row.tobytes(), constant) for row in on_host(column)]
            return move(np.array(column, np.bool_), self.device)
        if isinstance(constant, str):
            return move(compare(column, constant), self.device)
        if column.dtype.kind in "iu" and isinstance(constant, int):
            bounds = np.iinfo(column.dtype)
            if not bounds.min <= constant <= bounds.max:
                return self.xp.full(len(column), compare(0, constant))
        return compare(column, constant)

    def _header_bits(self, reference: Reference) -> tuple[int, int] | None:
        """Where a plain number lies in the first 32 bits of each packet, which the index has."""
        place = self.places.get(reference.name)
        if self.parent or not self.packets.whole.framed or reference.calibrated:
            return None
        if reference.name == TYPE:
            return 5, 11
        if not isinstance(place, Place) or place.base is not None or place.parameter.convert:
            return None
        field = place.parameter.field
        simple = field.kind == "unsigned" and field.byte_order != "little" and not field.shape
        inside = place.at + field.bits <= 32 and place.parameter.bit_order == "msb"
        return (place.at, field.bits) if simple and inside else None

    def _same_in_all(self, reference: Reference) -> int | None:
        identity, bits = self.packets.whole.identity, self._header_bits(reference)
        if identity is None or bits is None or sum(bits) > 16:
            return None
        return identity >> (16 - sum(bits)) & (1 << bits[1]) - 1

    def fetch(self, reference: Reference, test: Test = lambda x: x) -> tuple[Native, Native | bool]:
        """A value for each occurrence, put through `test`, and where it is present. Absent is 0."""
        bits, place = self._header_bits(reference), self.places.get(reference.name)
        if reference.name == TYPE or bits == (5, 11):
            return test(self.packets.types), True
        if bits is not None:
            return test(self.packets.headers >> (32 - sum(bits)) & (1 << bits[1]) - 1), True
        if place is None:
            assert self.parent is not None
            values, present = self.parent.fetch(reference, test)
            return values[self.owner], present is True or present[self.owner]  # type: ignore[index]
        if isinstance(place, Nested):
            values, inside = place.scope.fetch(reference, test)
            present = place.counts > 0
            last = self.xp.cumsum(place.counts)[present] - 1
            values = self._scatter(values[last], present)
            return values, present if inside is True else self._scatter(inside[last], present)  # type: ignore[index]
        present = self._inside(place)
        raw = read_place(self, place if present is True else self._only(place, present))
        if not reference.calibrated:
            return self._scatter(test(raw), present), present
        return test(engineering(self, place.parameter, self._scatter(raw, present))), present

    def _inside(self, place: Place) -> Native | bool:
        if place.base is None and place.stop() <= 8 * self.packets.extremes[0]:
            return True
        inside = place.starts(self) + place.stop() <= self.end
        return True if inside.all() else inside

    def _only(self, place: Place, mask: Native) -> Place:
        counts = None if place.counts is None else place.counts[mask]
        return place._replace(base=place.starts(self)[mask], counts=counts)

    def _scatter(self, values: Native, present: Native | bool) -> Native:
        if present is True:
            return values
        spread = self.xp.zeros(self.size, values.dtype)
        spread[present] = values
        return spread

    def packet_rows(self, occurrences: Native) -> Native:
        """Which of the selection's packets each of these occurrences is in."""
        return self.parent.packet_rows(self.owner[occurrences]) if self.parent else occurrences  # type: ignore[index]
