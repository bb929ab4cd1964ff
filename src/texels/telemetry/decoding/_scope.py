"""`Scope`: the parameters found so far in many packets, and the expressions that refer to them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import Native, move
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._engineering import engineering_values, operand
from texels.telemetry.decoding._raw import Location, read_raw
from texels.telemetry.decoding._remote import RemoteValues
from texels.telemetry.decoding._selection import Selection
from texels.telemetry.definitions._math import calculate
from texels.telemetry.definitions._model import (
    PACKET_TYPE,
    Combination,
    Condition,
    DynamicValue,
    EntryGroup,
    IntegerValue,
    MathOperation,
    Reference,
)

COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Sizes and offsets are clipped to this. It exceeds any packet, and its products fit in int64.
MAX_BITS = 1 << 35


class InnerScope(NamedTuple):
    """The occurrences of a group: `counts[i]` of them belong to row `i` of the outer scope."""

    group: EntryGroup
    scope: Scope
    counts: Native


class Scope:
    """A row for each occurrence of some entries, with the location of each parameter among them.

    The outermost scope has a row for each packet. That of a repeated or conditional group has a
    row for each occurrence, and `owner` gives the row of the `parent` scope that it belongs to.
    `short` marks the rows that do not fit in their packet, and is `None` while all fit.
    """

    def __init__(
        self,
        data: Native,
        packets: Selection,
        parent: Scope | None = None,
        owner: Native = None,
        remote: RemoteValues | None = None,
    ) -> None:
        self.remote: RemoteValues | None = parent.remote if parent else remote
        self.data, self.packets, self.parent, self.owner = data, packets, parent, owner
        self.device, self.xp = packets.all.device, packets.all.xp
        self.size = packets.size if parent is None else len(owner)
        self.short: Native | None = None
        self.locations: dict[str, Location | InnerScope] = {}

    @cached_property
    def packet_start(self) -> Native:
        """The first bit of each row's packet."""
        return self.parent.packet_start[self.owner] if self.parent else self.packets.starts

    @cached_property
    def packet_end(self) -> Native:
        """The bit just past each row's packet."""
        if self.parent:
            return self.parent.packet_end[self.owner]
        return self.packets.starts + (self.packets.lengths.astype(np.int64) << 3)

    def packet_rows(self, rows: Native) -> Native:
        """Return which packet of the selection each of these rows is in."""
        return self.parent.packet_rows(self.owner[rows]) if self.parent else rows

    def mark_short(self, mask: Native) -> None:
        if mask.any():
            self.short = mask if self.short is None else self.short | mask

    def integers(self, value: IntegerValue) -> Native:
        """Return a size, count or offset for each row. One where it is no integer is short."""
        xp = self.xp
        if isinstance(value, int):
            return xp.full(self.size, max(min(value, MAX_BITS), -MAX_BITS), np.int64)
        if isinstance(value, DynamicValue):
            source, present = self.fetch(value.source)
            with np.errstate(over="ignore", invalid="ignore"):  # Such a row is marked short.
                exact = source.astype(np.float64) * value.slope + value.intercept
            rounded = xp.rint(xp.clip(xp.nan_to_num(exact), -MAX_BITS, MAX_BITS))
            self.mark_short(~((abs(exact - rounded) < 1e-6) & present))
            return rounded.astype(np.int64)
        found = xp.full(self.size, -MAX_BITS, np.int64)
        for condition, number in reversed(value.cases):
            found = xp.where(xp.asarray(self.evaluate(condition)), min(number, MAX_BITS), found)
        return found

    def evaluate(self, condition: Condition) -> Native | bool:
        """Return where a condition holds: a mask, or one answer for all rows.

        A comparison with a value that is absent is false.
        """
        if isinstance(condition, Combination):
            holds = self._combine(condition)
            return holds ^ True if condition.negated else holds
        compare, right = COMPARE[condition.operator], condition.right
        if isinstance(right, Reference):
            (a, has_a), (b, has_b) = self.fetch(condition.left), self.fetch(right)
            return self.xp.asarray(compare(a, b)) & has_a & has_b
        if (constant := self.constant(condition.left)) is not None:
            return bool(compare(constant, right))
        mask, present = self.fetch(condition.left, lambda x: self._compare(compare, x, right))
        return mask if present is True else mask & present

    def _combine(self, condition: Combination) -> Native | bool:
        masks = []
        for part in condition.operands:
            mask = self.evaluate(part)
            if not isinstance(mask, bool):
                masks.append(mask)
            elif mask != condition.require_all:
                return mask
        join = operator.and_ if condition.require_all else operator.or_
        return reduce(join, masks) if masks else condition.require_all

    def _compare(self, compare: Callable[[Any, Any], Any], column: Any, constant: Any) -> Native:
        if isinstance(constant, bytes):
            column = [compare(row.tobytes(), constant) for row in on_host(column)]
            return move(np.array(column, np.bool_), self.device)
        if isinstance(constant, str):
            if column.dtype.kind not in "TU":  # No packet has held this remote value yet.
                return self.xp.zeros(len(column), np.bool_)
            return move(compare(column, constant), self.device)
        if column.dtype.kind in "iu" and isinstance(constant, int):
            bounds = np.iinfo(column.dtype)
            if not bounds.min <= constant <= bounds.max:
                return self.xp.full(len(column), compare(0, constant))
        return compare(column, constant)

    def _bit_range(self, reference: Reference) -> tuple[int, int] | None:
        """Return the offset and width of a raw unsigned big-endian number at a fixed offset."""
        location = self.locations.get(reference.name)
        if reference.calibrated or not isinstance(location, Location) or location.base is not None:
            return None
        parameter, field = location.parameter, location.parameter.field
        if reference.element is not None or reference.remote:
            return None
        is_unsigned = field.kind == "unsigned" and not field.shape and not parameter.codec
        is_big_endian = field.byte_order != "little" and parameter.bit_order == "msb"
        return (location.offset, field.bits) if is_unsigned and is_big_endian else None

    def constant(self, reference: Reference) -> int | None:
        """Return a parameter's value if the index knows it to be the same in every packet."""
        if reference.name == PACKET_TYPE:
            return self.packets.constant_type()
        bit_range = self._bit_range(reference)
        return self.packets.constant_field(*bit_range) if bit_range else None

    def fetch(
        self, reference: Reference, transform: Callable[[Any], Native] = lambda values: values
    ) -> tuple[Native, Native | bool]:
        """Return a parameter's latest value in each row, and where it is present.

        The values go through `transform` first. Rows where the parameter is absent get 0.
        """
        if reference.name == PACKET_TYPE:
            return transform(self.packets.types), True
        if reference.remote:
            return self._fetch_remote(reference, transform)
        if reference.alternatives:
            return self._fetch_first_present(reference, transform)
        bit_range = self._bit_range(reference)
        if bit_range and (indexed := self.packets.indexed_field(*bit_range)) is not None:
            return transform(indexed), True
        location = self.locations.get(reference.name)
        present: Native
        if location is None:
            assert self.parent is not None
            values, present = self.parent.fetch(reference, transform)
            return values[self.owner], present is True or present[self.owner]
        if isinstance(location, InnerScope):
            inner_present: Native
            values, inner_present = location.scope.fetch(reference, transform)
            present = location.counts > 0
            last = self.xp.cumsum(location.counts)[present] - 1
            values = self._scatter(values[last], present)
            if inner_present is True:
                return values, present
            return values, self._scatter(inner_present[last], present)
        if location.parameter.formula:
            return transform(self.derive(location.parameter.formula)), True
        if reference.element is None:
            present = self._fits(location)
        else:
            location, present = self._element(location, reference.element)
        raw = read_raw(self.data, self.packets, self._restrict(location, present))
        if not reference.calibrated:
            return self._scatter(transform(raw), present), present
        raw = self._scatter(raw, present)
        return transform(engineering_values(self, location.parameter, raw)), present

    def derive(self, formula: MathOperation) -> Native:
        """Return a formula's value in each row. It is NaN where an operand or a trigger is absent."""
        values = calculate(self.xp, formula, lambda step: operand(self, step))
        is_triggered = self.xp.full(self.size, not formula.triggers)
        for trigger in formula.triggers:
            is_triggered |= self.fetch(trigger)[1]
        return self.xp.where(is_triggered, values + self.xp.zeros(self.size), np.nan)

    def _fetch_remote(
        self, reference: Reference, transform: Callable[[Any], Native]
    ) -> tuple[Native, Native]:
        assert self.remote is not None
        rows = self.packets.index_rows(self.packet_rows(self.xp.arange(self.size)))
        values, present = self.remote.look_up(reference, rows)
        values = values if values.dtype.kind in "TU" else move(values, self.device)
        return transform(values), move(present, self.device)

    def _fetch_first_present(
        self, reference: Reference, transform: Callable[[Any], Native]
    ) -> tuple[Native, Native | bool]:
        values, present = self.fetch(replace(reference, alternatives=()), transform)
        for name in reference.alternatives:
            if present is True:
                break
            other, has_other = self.fetch(replace(reference, name=name, alternatives=()), transform)
            values, present = self.xp.where(present, values, other), present | has_other
        return values, present

    def _element(self, location: Location, element: int) -> tuple[Location, Native | bool]:
        """Return the location of one element of an array, and where there is such an element."""
        field = location.parameter.field
        one = replace(location.parameter, field=replace(field, shape=()), count=None)
        found = Location(one, location.base, location.offset + element * field.bits, None)
        fits = self._fits(found)
        return found, fits if location.counts is None else fits & (location.counts > element)

    def _fits(self, location: Location) -> Native | bool:
        """Return where a parameter ends within its packet: a mask, or `True` for all rows."""
        if location.base is None and location.end_offset() <= 8 * self.packets.min_length:
            return True
        fits = location.bases(self.packets) + location.end_offset() <= self.packet_end
        return True if fits.all() else fits

    def _restrict(self, location: Location, mask: Native | bool) -> Location:
        if mask is True:
            return location
        counts = None if location.counts is None else location.counts[mask]
        return location._replace(base=location.bases(self.packets)[mask], counts=counts)

    def _scatter(self, values: Native, present: Native | bool) -> Native:
        """Put values in the rows where `present` is true, and 0 in the others."""
        if present is True:
            return values
        if values.dtype.kind in "TU":
            scattered, present = np.zeros(self.size, values.dtype), on_host(present)
        else:
            scattered = self.xp.zeros(self.size, values.dtype)
        scattered[present] = values
        return scattered
