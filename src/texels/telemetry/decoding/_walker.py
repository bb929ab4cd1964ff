"""`Walker`, which finds where each entry of a definition lies, in many packets at once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from texels.bits import Field, element_starts, offsets_of, owners, read_fields, read_runs
from texels.runtime import Native, move
from texels.telemetry.decoding._raw import Location
from texels.telemetry.decoding._scope import MAX_BITS, InnerScope, Scope
from texels.telemetry.definitions._model import (
    BYTE,
    MAX_ELEMENTS,
    Container,
    Entry,
    EntryGroup,
    Parameter,
    RestOfPacket,
    Seek,
    SizeTagged,
    Terminated,
)


class Walker:
    """Steps through entries with a cursor for each row of a scope, and records their locations.

    It reads only the values that decide a size, a count or a condition. The cursor is at bit
    `base + offset`, where `base` is an array and `offset` a number, so a run of fixed fields
    costs no array work. `starts` is where the rows begin, and `origin` is the container start
    that a `Seek` counts from. For both, `None` means the start of each packet.
    """

    def __init__(self, scope: Scope, starts: Native = None, origin: Native = None) -> None:
        self.scope, self.xp = scope, scope.xp
        self._base, self._origin = starts, origin
        self._offset = self._max_offset = 0
        self._earlier_extent: Native = None  # the furthest bit that was reached from earlier bases

    @property
    def base(self) -> Native:
        return self.scope.packets.starts if self._base is None else self._base

    @property
    def origin(self) -> Native:
        return self.scope.packets.starts if self._origin is None else self._origin

    def cursor(self) -> Native:
        """Return the bit at which the next entry starts in each row."""
        return self.base + self._offset

    def extent(self) -> Native:
        """Return the furthest bit that the entries have reached in each row."""
        last = self.base + self._max_offset
        return last if self._earlier_extent is None else self.xp.maximum(last, self._earlier_extent)

    def fixed_size(self) -> int | None:
        """Return the bits that the entries take, or `None` if that depended on the packets."""
        return self._max_offset if self._base is None and self._earlier_extent is None else None

    def walk(self, entries: tuple[Entry, ...]) -> Walker:
        """Locate the entries, mark the rows that they overrun as short, and return `self`."""
        for entry in entries:
            if isinstance(entry, Parameter):
                self._parameter(entry)
            elif isinstance(entry, Seek):
                self._seek(entry)
            else:
                self._group(entry)
        return self._mark_overruns()

    def walk_container(self, container: Container) -> Walker:
        """Do as `walk` does. A container whose entries never move is walked only once."""
        if known := container.cache.get("walk"):
            self.scope.locations, self._offset, self._max_offset = known
            return self._mark_overruns()
        self.walk(container.entries)
        has_tags = any(p.text and p.text.tag_bits for p in container.parameters.values())
        if self.fixed_size() is not None and not has_tags:
            container.cache["walk"] = self.scope.locations, self._offset, self._max_offset
        return self

    def _mark_overruns(self) -> Walker:
        if self.fixed_size() is None or self._max_offset > 8 * self.scope.packets.min_length:
            self.scope.mark_short(self.extent() > self.scope.packet_end)
        return self

    def _rebase(self, base: Native) -> None:
        self._earlier_extent, self._base = self.extent(), base
        self._offset = self._max_offset = 0

    def _parameter(self, parameter: Parameter) -> None:
        locations = self.scope.locations
        if parameter.is_fixed:
            locations[parameter.name] = Location(parameter, self._base, self._offset, None)
            if parameter.text and parameter.text.tag_bits:
                for k in range(math.prod(parameter.field.shape)):
                    bits = parameter.field.bits
                    self._check_tag(self.cursor() + k * bits, parameter.text.tag_bits, bits)
            self._offset += parameter.bits or 0
            if self._offset > self._max_offset:
                self._max_offset = self._offset
            return
        if parameter.size is None:
            count, unit_bits = parameter.count, parameter.field.total_bits
        else:
            count, unit_bits = parameter.size, 1
        starts = self.cursor()
        counts = self._counts(count, starts, unit_bits)
        if parameter.text and parameter.text.tag_bits and parameter.size is not None:
            self._check_tag(starts, parameter.text.tag_bits, counts)
        if parameter.field.kind != "pad":
            locations[parameter.name] = Location(parameter, starts, 0, counts)
        self._rebase(starts + counts * unit_bits)

    def _counts(self, count: Any, starts: Native, unit_bits: int) -> Native:
        """Return the units in a value at each start. A row with a negative count is short."""
        if isinstance(count, RestOfPacket):
            counts = (self.scope.packet_end - count.trailing_bits - starts) // unit_bits
        elif isinstance(count, SizeTagged):
            tags = self._size_tags(starts, count.tag_bits)
            counts = self.xp.where(tags > count.max_bytes, -1, tags + count.tag_bits // 8)
        elif isinstance(count, Terminated):
            counts = self._bytes_to_terminator(count, starts)
        else:
            counts = self.scope.integers(count)
        self.scope.mark_short(counts < 0)
        return self.xp.maximum(counts, 0)

    def _check_tag(self, starts: Native, tag_bits: int, buffer_bits: Any) -> None:
        """Mark the rows whose size tag overflows its buffer, as bytes and as bits too."""
        tags, room = self._size_tags(starts, tag_bits), buffer_bits - tag_bits
        self.scope.mark_short((8 * tags > room) & ((tags > room) | (tags % 8 != 0)))

    def _size_tags(self, starts: Native, bits: int) -> Native:
        """Return the unsigned number at each start, or 0 where it would overrun the packet."""
        scope, field = self.scope, Field("unsigned", bits, offset=0)
        fits, tags = starts + bits <= scope.packet_end, self.xp.zeros(len(starts), np.int64)
        tags[fits] = read_fields(scope.device, scope.data, starts[fits], [field])[0]
        return tags

    def _bytes_to_terminator(self, count: Terminated, starts: Native) -> Native:
        """Return the bytes up to and including the first terminator after each start, or -1."""
        scope, xp, width = self.scope, self.xp, len(count.terminator)
        searched = xp.clip((scope.packet_end - starts) >> 3, 0, count.max_bytes) // width * width
        safe_starts = xp.where(searched, starts, 0)
        offsets, values = read_runs(scope.device, scope.data, safe_starts, searched, BYTE)
        terminator = move(np.frombuffer(count.terminator, np.uint8), scope.device)
        matches = xp.flatnonzero((values.reshape(-1, width) == terminator).all(axis=1)) * width
        matches = xp.concatenate([matches, offsets[-1:]])
        first_match = matches[xp.searchsorted(matches, offsets[:-1])] - offsets[:-1]
        return xp.where(first_match < searched, first_match + width, -1)

    def _seek(self, seek: Seek) -> None:
        if isinstance(seek.bits, int) and seek.bits >= 0 and seek.anchor != "end":
            if seek.anchor == "start":
                if self._base is not self._origin:
                    self._rebase(self._origin)
                self._offset = 0
            self._offset = min(self._offset + seek.bits, MAX_BITS)
            self._max_offset = max(self._max_offset, self._offset)
            return
        scope = self.scope
        anchors = {"start": self.origin, "here": self.cursor(), "end": scope.packet_end}
        target = anchors[seek.anchor] + scope.integers(seek.bits)
        scope.mark_short(target < scope.packet_start)
        self._rebase(self.xp.maximum(target, scope.packet_start))

    def _group(self, group: EntryGroup) -> None:
        xp, cursor = self.xp, self.cursor()
        counts = self._occurrences(group, cursor)
        owner, first_rows = owners(xp, counts), offsets_of(xp, counts)
        if group.count is None:
            inner = self._walk_inner(group, cursor[owner], owner)
            extent = inner.extent()
            cursor[owner] = extent if group.container else inner.cursor()
            self._earlier_extent = self.extent()
            self._earlier_extent[owner] = xp.maximum(self._earlier_extent[owner], extent)
        elif group.stride is not None:
            pitch = min(group.stride + group.gap, MAX_BITS)
            starts = element_starts(xp, cursor, first_rows, owner, pitch)
            inner = self._walk_inner(group, starts, owner)
            cursor += counts * pitch - (counts > 0) * group.gap
        else:
            starts = self._uneven_starts(group, cursor, counts, first_rows)
            inner = self._walk_inner(group, starts, owner)
        found = InnerScope(group, inner.scope, counts)
        self.scope.locations.update(dict.fromkeys(inner.scope.locations, found))
        self._rebase(cursor)

    def _occurrences(self, group: EntryGroup, cursor: Native) -> Native:
        """Return how often a group occurs in each row. It does not occur in a short row."""
        scope = self.scope
        counts = self._counts(1 if group.count is None else group.count, cursor, 1)
        if group.condition is not None:
            counts = counts * scope.evaluate(group.condition)
        if group.count is not None:
            min_pitch = max((group.stride or 0) + group.gap, 1)
            min_end = cursor + self.xp.minimum(counts, MAX_ELEMENTS) * min_pitch - group.gap
            scope.mark_short((min_end > scope.packet_end) | (counts > MAX_ELEMENTS))
        return counts if scope.short is None else counts * ~scope.short

    def _walk_inner(self, group: EntryGroup, starts: Native, owner: Native) -> Walker:
        """Walk occurrences of a group. A row that owns a short occurrence is short too."""
        outer = self.scope
        scope = Scope(outer.data, outer.packets, outer, owner)
        origin = starts if group.container else self.origin[owner]
        inner = Walker(scope, starts, origin).walk(group.entries)
        if scope.short is not None:
            short = self.xp.zeros(outer.size, np.bool_)
            short[owner[scope.short]] = True
            outer.mark_short(short)
        return inner

    def _uneven_starts(
        self, group: EntryGroup, cursor: Native, counts: Native, first_rows: Native
    ) -> Native:
        """Return the starts of occurrences that differ in size, and move `cursor` past the last.

        Each start depends on the one before, so step `k` walks occurrence `k` of every row.
        """
        xp, k = self.xp, 0
        starts, active = self.scope.packet_end[owners(xp, counts)], xp.flatnonzero(counts)
        while len(active):
            here = starts[first_rows[active] + k] = cursor[active] + group.gap * (k > 0)
            inner = self._walk_inner(group, here, active)
            cursor[active] = inner.extent() if group.container else inner.cursor()
            k += 1
            has_more, short = counts[active] > k, inner.scope.short
            active = active[has_more if short is None else has_more & ~short]
        return starts
