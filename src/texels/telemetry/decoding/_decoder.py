"""Sorting an index's packets among a plan's containers, and reading each one's columns."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from texels.bits import Ragged, offsets_of, over_nine, read_fields
from texels.runtime import HOST, Call, Native, to_host
from texels.telemetry._report import Report
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._engineering import Place, engineering, finish, read_place
from texels.telemetry.decoding._selection import Selection, Whole
from texels.telemetry.decoding._table import Table
from texels.telemetry.decoding._walker import Nested, Scope
from texels.telemetry.definitions._model import (
    Calibration,
    Container,
    Enumeration,
    Instant,
    Parameter,
    Spline,
)
from texels.telemetry.framing._index import Index
from texels.telemetry.framing._scan import IDLE, passes

Columns = dict[str, tuple[Any, Any]]  # raw and engineering values, by name


class Decoder:
    """Decodes one index. `wanted` gives the columns of each table, or is `None` for all."""

    def __init__(
        self,
        call: Call,
        data: Native,
        index: Index,
        raw: bool,
        wanted: dict[str, Collection[str]] | None,
        check: str | None,
    ) -> None:
        self.call, self.xp, self.data, self.index = call, call.xp, data, index
        self.raw, self.wanted, self.check = raw, wanted, check
        self.report = Report(index.report._files, index.report._parts)
        self.tables: dict[str, Table] = {}
        self.too_short: list[np.ndarray] = []  # packets that ended before they could be sorted
        if call.device not in index._on_devices:
            columns = index._at, index.length, index._header, index._types
            index._on_devices[call.device] = Whole(call.device, *columns, index._identity)
        self.whole: Whole = index._on_devices[call.device]

    def run(self, root: Container) -> None:
        if not self.whole.size or (left := self._sort(root, self.whole, top=True)) is False:
            return
        rows = self.whole.where(left).host_rows()
        rows = rows[self.index.apid[rows] != IDLE] if self.whole.framed else rows
        short = np.isin(rows, np.concatenate([rows[:0], *self.too_short]))
        self._note("short", "the packet is too short to match any definition", rows[short])
        self._note("unknown", "no definition matches the packet", rows[~short])

    def _note(self, kind: str, detail: str, rows: np.ndarray, values: Any = 0) -> None:
        index = self.index
        if len(rows):
            at, apids = index._at[rows] + index._base, index.apid[rows].astype(np.int64)
            self.report._add(kind, detail, at, index.length[rows], apids, values)

    def _sort(self, container: Container, packets: Selection, top: bool = False) -> Native | bool:
        """Decode what the container or its heirs describe, and give a mask of the packets left."""
        scope = Scope(self.data, packets).walk(container.entries)
        left: Native | bool = True
        for child in container.children:
            mask = True if child.condition is None else scope.holds(child.condition)
            if mask is False or left is False:
                continue
            mask = left if mask is True else mask if left is True else mask & left
            if (chosen := packets.where(mask)).size:
                left = self._without(left, mask, chosen is packets, self._sort(child, chosen))
        if left is False:
            return False
        if container.abstract:
            if scope.short is not None and not container.trial:
                self.too_short.append(packets.where(scope.short).host_rows())
            return left
        spare: Native | bool = False
        if top and container.children:  # a root that only sorts packets, though not marked abstract
            spare = left & (scope.furthest() + 7 < scope.end)
            left = left & ~spare
        if (mine := packets.where(left)).size:
            self._keep(container, scope if mine is packets else self._again(container, mine))
        return spare

    def _without(self, left: Any, offered: Any, everything: bool, refused: Any) -> Native | bool:
        if everything:
            return refused
        remaining = ~offered if left is True else left & ~offered
        if refused is not False:
            remaining[offered] = refused
        return remaining

    def _again(self, container: Container, packets: Selection) -> Scope:
        return Scope(self.data, packets).walk(container.entries)

    def _keep(self, container: Container, scope: Scope) -> None:
        packets, name, lost = scope.packets, container.name, scope.short
        if lost is not None:
            detail = f"the packet is too short for {name}, which takes {{}} bytes"
            needed = self._sizes(scope, lost)
            rows = packets.where(lost).host_rows()
            fits = needed <= self.index.length[rows]
            self._note("short", detail, rows[~fits], needed[~fits])
            self._note("short", f"a size or count in {name} does not fit the packet", rows[fits])
        if self.check:
            failed = ~passes(
                self.call.device, self.check, self.data, packets.starts, packets.lengths
            )
            failed = failed if lost is None else failed & ~lost
            self._note("checksum", f"{self.check} fails", packets.where(failed).host_rows())
            lost = failed if lost is None else failed | lost
        if lost is not None and (good := packets.where(~lost)) is not packets:
            if not good.size:
                return
            scope = self._again(container, good)
        if not container.partial:
            self._note_long(name, scope)
        wanted = container.parameters if self.wanted is None else self.wanted.get(name)
        if wanted is not None:
            columns = self._read(scope, wanted)
            self.tables[name] = Table(container, columns, self.raw, self.index, scope.packets)

    def _sizes(self, scope: Scope, mask: Native) -> np.ndarray:
        return to_host((scope.furthest() - scope.begin + 7)[mask] >> 3)

    def _note_long(self, name: str, scope: Scope) -> None:
        packets, fixed, trailer = scope.packets, scope.fixed_size(), 2 * bool(self.check)
        if fixed is not None and packets.extremes[1] <= (fixed + 7) // 8 + trailer:
            return
        long = scope.furthest() + (7 + 8 * trailer) < scope.end
        if long.any():
            detail = f"the packet is longer than {name}, which takes {{}} bytes"
            self._note("long", detail, packets.where(long).host_rows(), self._sizes(scope, long))

    def _read(self, scope: Scope, wanted: Collection[str]) -> Columns:
        """Fields that share a base are read together, in one pass over the packets."""
        stretches: dict[tuple[int, str], list[Place]] = defaultdict(list)
        groups: dict[int, Nested] = {}
        columns: Columns = {}
        at_home = self.call.result(empty := self.data[:0]) is empty  # results need no handing over
        for name, place in scope.places.items():
            if name not in wanted:
                continue
            if isinstance(place, Nested):
                groups[id(place)] = place
                continue
            if place.parameter.digit_bits:
                self._note_digits(scope, place)
            if place.counts is None:
                stretches[id(place.base), place.parameter.bit_order].append(place)
            else:
                columns[name] = self._both(scope, place.parameter, read_place(scope, place))
        for (_, order), places in stretches.items():
            fields = [place.parameter.at(place.at) for place in places]
            found = read_fields(scope.device, self.data, places[0].starts(scope), fields, order)
            for (parameter, _, _, _), column in zip(places, found, strict=True):
                if at_home and not (parameter.meaning or parameter.text or parameter.convert):
                    columns[parameter.name] = column, column
                    continue
                columns[parameter.name] = self._both(scope, parameter, finish(parameter, column))
        for nested in groups.values():
            for name, (raw, value) in self._read(nested.scope, wanted).items():
                outer = self._by_owner(nested, raw)
                columns[name] = outer, outer if value is raw else self._by_owner(nested, value)
        return columns

    def _both(self, scope: Scope, parameter: Parameter, raw: Any) -> tuple[Any, Any]:
        given, meaning = raw if parameter.text else self._deliver(raw), parameter.meaning
        if self.raw or meaning is None:
            return given, given
        value = engineering(scope, parameter, raw)
        numbers, result = (x.values if isinstance(x, Ragged) else x for x in (raw, value))
        if isinstance(meaning, Enumeration):
            self._note_values("label", "has no label", scope, parameter, raw, result < 0)
            return given, on_host(value)
        if isinstance(meaning, Instant):
            self._note_values("range", "is no time", scope, parameter, raw, result == -(2**63))
            return given, self._deliver(value, "datetime64[ns]")
        if isinstance(meaning, Calibration):
            curves = meaning.default, *(curve for _, curve in meaning.contexts)
            if any(isinstance(curve, Spline) for curve in curves):
                outside = (result != result) & (numbers == numbers)
                self._note_values("range", "is beyond its spline", scope, parameter, raw, outside)
        return given, self._deliver(value)

    def _note_digits(self, scope: Scope, place: Place) -> None:
        parameter = place.parameter
        plain = replace(parameter, field=replace(parameter.field, kind="unsigned"), convert=None)
        raw = read_place(scope, place._replace(parameter=plain))
        words = raw.values if isinstance(raw, Ragged) else raw
        wrong = over_nine(words, parameter.digit_bits)
        self._note_values("digit", "has a BCD digit over 9", scope, parameter, raw, wrong)

    def _note_values(
        self, kind: str, fault: str, scope: Scope, parameter: Parameter, raw: Any, mask: Native
    ) -> None:
        if not mask.any():
            return
        raw, at = on_host(raw), np.flatnonzero(to_host(mask))
        if isinstance(raw, Ragged):
            rows, values = np.searchsorted(raw.offsets, at, "right") - 1, raw.values[at]
        else:
            rows, values = at // (raw.size // len(raw)), raw.reshape(-1)[at]
        packets = scope.packets.host_rows(scope.packet_rows(self.xp.asarray(rows)))
        self._note(kind, f"{parameter.name} = {{}} {fault}", packets, values)

    def _deliver(self, column: Any, host_type: str | None = None) -> Any:
        if isinstance(column, Ragged):
            return Ragged(self.call.result(column.offsets), self._deliver(column.values, host_type))
        result = self.call.result(column)
        return result.view(host_type) if host_type and self.call.placement == HOST else result

    def _by_owner(self, nested: Nested, column: Any) -> Any:
        """From a row for each of a group's occurrences to a row for each owner."""
        group, counts, xp = nested.group, nested.counts, self.xp
        if group.count is None and group.condition is None:
            return column
        ends = offsets_of(xp, counts)
        if group.count is None:
            column, present = on_host(column), to_host(counts) > 0
            if isinstance(column, Ragged):
                return Ragged(column.offsets[to_host(ends)], column.values)
            spread = np.ma.MaskedArray(
                np.zeros((len(present), *column.shape[1:]), column.dtype), True
            )
            spread[present] = column
            return spread
        if isinstance(group.count, int) and not isinstance(column, Ragged):
            return column.reshape(len(counts), group.count, *column.shape[1:])
        return Ragged(self.call.result(ends), column)
