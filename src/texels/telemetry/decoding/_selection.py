"""`Selection`, a subset of an index's packets on the device that decodes them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from texels.runtime import Native, array_module, move, to_host
from texels.telemetry.framing._index import Index
from texels.telemetry.framing._primary_header import APID_BITS, apid_of

HEADER_BITS = 32  # the leading bits of each packet that an index from a framer holds
COMMON_BITS = 16  # the leading bits that it may know to be the same in all packets


class Selection:
    """The packets at `rows` of `all`. Each column is gathered when it is first needed.

    Some fields can be answered from the index, which is faster than reading the packets.
    """

    def __init__(self, all_packets: AllPackets, rows: Native | None, size: int) -> None:
        self.all, self.rows, self.size = all_packets, rows, size

    @cached_property
    def starts(self) -> Native:
        """The position of each packet in the data, in bits."""
        return self.byte_starts << 3

    @cached_property
    def byte_starts(self) -> Native:
        return self.all.byte_starts.take(self.rows)

    @cached_property
    def lengths(self) -> Native:
        """The length of each packet, in bytes."""
        return self.all.lengths.take(self.rows)

    @cached_property
    def headers(self) -> Native:
        return self.all.headers.take(self.rows)

    @cached_property
    def types(self) -> Native:
        """Each packet's APID, or its type in the user's own index."""
        return self.all.types.take(self.rows)

    @cached_property
    def min_length(self) -> int:
        return self._common_length() or int(self.lengths.min())

    @cached_property
    def max_length(self) -> int:
        return self._common_length() or int(self.lengths.max())

    def _common_length(self) -> int | None:
        """Return the packets' length if the framer knows that all have the same."""
        bounds = self.all.length_range
        return bounds[0] if bounds and bounds[0] == bounds[1] else None

    def indexed_field(self, offset: int, bits: int) -> Native | None:
        """Return an unsigned big-endian field of each packet if the index holds it, or `None`."""
        if not self.all.has_headers or offset + bits > HEADER_BITS:
            return None
        if (offset, bits) == APID_BITS:
            return self.types
        return self.headers >> (HEADER_BITS - offset - bits) & ((1 << bits) - 1)

    def constant_field(self, offset: int, bits: int) -> int | None:
        """Return an unsigned big-endian field if it is known to be the same in every packet."""
        if self.all.common_id is None or offset + bits > COMMON_BITS:
            return None
        return self.all.common_id >> (COMMON_BITS - offset - bits) & ((1 << bits) - 1)

    def constant_type(self) -> int | None:
        """Return the packets' type if it is known to be the same in all of them."""
        return self.constant_field(*APID_BITS)

    def where(self, mask: Native | bool) -> Selection:
        """Return the packets at which a mask is true. If that is all, it returns `self`."""
        if isinstance(mask, bool):
            return self if mask else self.take(self.all.xp.empty(0, np.int64))
        rows = self.all.xp.flatnonzero(mask)
        return self if len(rows) == self.size else self.take(rows)

    def take(self, rows: Native) -> Selection:
        return Selection(self.all, rows if self.rows is None else self.rows.take(rows), len(rows))

    def index_rows(self, among: Native | None = None) -> np.ndarray:
        """Return, on the host, the index's rows for these packets or for some `among` them."""
        if self.rows is None:
            return np.arange(self.size) if among is None else to_host(among)
        return to_host(self.rows) if among is None else to_host(self.rows)[to_host(among)]


class AllPackets(Selection):
    """Every packet of an index. Each column is moved to the device when it is first needed."""

    def __init__(self, index: Index, device: str) -> None:
        self.rows, self.size, self.common_id = None, len(index), index._common_id
        self.device, self.xp = device, array_module(device)
        self.has_headers = index._columns.header is not None
        # The index keeps this object, so a reference to the index would make a cycle.
        (self._starts, self._lengths, self._headers), self._types = index._columns, index._types
        self.length_range = index._length_range  # bounds, if the framer knows them

    @classmethod
    def of(cls, index: Index, device: str) -> AllPackets:
        """Return the one that the index keeps for a device, so that it is uploaded only once."""
        if device not in index._selections:
            index._selections[device] = cls(index, device)
        selection: AllPackets = index._selections[device]
        return selection

    @property
    def all(self) -> AllPackets:  # type: ignore[override]
        return self

    @cached_property
    def byte_starts(self) -> Native:
        return move(self._starts, self.device)

    @cached_property
    def lengths(self) -> Native:
        return move(self._lengths, self.device)

    @cached_property
    def headers(self) -> Native:
        return move(self._headers, self.device)

    @cached_property
    def types(self) -> Native:
        return apid_of(self.headers) if self.has_headers else move(self._types, self.device)
