"""`Decoder`, which assigns each packet of an index to a container of a plan, and checks its size."""

from collections.abc import Collection
from typing import Any

import numpy as np

from texels.runtime import Call, Native, to_host
from texels.telemetry._report import Report
from texels.telemetry.decoding._checksums import checksums_match
from texels.telemetry.decoding._reader import ColumnReader
from texels.telemetry.decoding._scope import Scope
from texels.telemetry.decoding._selection import AllPackets, Selection
from texels.telemetry.decoding._switch import Switch, find_switch
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.decoding._walker import Walker
from texels.telemetry.definitions._model import Container
from texels.telemetry.framing._index import Index

CHECKSUM_BYTES = 2


class Decoder:
    """Decodes one index. `wanted` names the columns of each table, or is `None` for all.

    A mask here is an array over a selection's packets, or a bool that stands for all of them.
    """

    def __init__(
        self,
        call: Call,
        data: Native,
        index: Index,
        raw: bool,
        wanted: dict[str, Collection[str]] | None,
        check: str | None,
    ) -> None:
        self.call, self.device, self.data, self.index = call, call.device, data, index
        self.raw, self.wanted, self.check = raw, wanted, check
        self.report = Report(index.report._files, index.report._findings)
        self.tables: dict[str, Table] = {}
        self.too_short: list[np.ndarray] = []  # rows of packets that an abstract container overran

    def decode(self, root: Container) -> Packets:
        packets = AllPackets.of(self.index, self.device)
        if packets.size and (unmatched := self._classify(root, packets)) is not False:
            rows = packets.where(unmatched).index_rows()
            rows = rows[~self.index._is_idle(self.index.apid[rows])]
            short = np.isin(rows, np.concatenate([rows[:0], *self.too_short]))
            self._report("short", "the packet is too short to match any definition", rows[short])
            self._report("unknown", "no definition matches the packet", rows[~short])
        return Packets(self.tables, self.report)

    def _report(self, kind: str, detail: str, rows: np.ndarray, values: Any = 0) -> None:
        """Add a finding for each of these rows of the index."""
        index = self.index
        if len(rows):
            position, apid = index._starts[rows] + index._position, index.apid[rows]
            self.report._add(
                kind, detail, position, index.length[rows], apid.astype(np.int64), values
            )

    def _walk(self, container: Container, packets: Selection) -> Walker:
        return Walker(Scope(self.data, packets)).walk(container.entries)

    def _classify(self, container: Container, packets: Selection) -> Native | bool:
        """Decode the packets that match a container or its descendants, and mask the rest."""
        walker = self._walk(container, packets)
        scope = walker.scope
        if (remaining := self._offer_to_children(container, scope)) is False:
            return False
        if container.abstract:
            if scope.short is not None and not container.tentative:
                self.too_short.append(packets.where(scope.short).index_rows())
            return remaining
        unmatched: Native | bool = False
        if container.exact:
            unmatched = remaining & (walker.extent() + 7 < scope.packet_end)
            remaining = remaining & ~unmatched
        if (own := packets.where(remaining)).size:
            self._make_table(container, walker if own is packets else self._walk(container, own))
        return unmatched

    def _offer_to_children(self, container: Container, scope: Scope) -> Native | bool:
        """Give each packet to the first child that takes it, and return a mask of the rest."""
        if switch := find_switch(container, scope):
            return self._offer_by_switch(container, scope, switch)
        packets, remaining = scope.packets, True
        for child in container.children:
            offered = True if child.condition is None else scope.evaluate(child.condition)
            if offered is False or remaining is False:
                continue
            offered = _both(offered, remaining)
            if not (chosen := packets.where(offered)).size:
                continue
            declined = self._classify(child, chosen)
            if chosen is packets:
                remaining = declined
                continue
            remaining = _both(remaining, ~offered)
            if declined is not False:
                remaining[offered] = declined
        return remaining

    def _offer_by_switch(self, container: Container, scope: Scope, switch: Switch) -> Native:
        """Do as `_offer_to_children` does, with work for each child only on its own packets."""
        xp, packets = scope.xp, scope.packets
        remaining = xp.ones(packets.size, np.bool_)
        for child, rows, is_decided in switch.cases(scope):
            rows = xp.flatnonzero(remaining) if rows is None else rows[remaining[rows]]
            if len(rows) and not is_decided and child.condition is not None:
                holds = self._walk(container, packets.take(rows)).scope.evaluate(child.condition)
                rows = rows[xp.ones(len(rows), np.bool_) & holds]
            if len(rows):
                remaining[rows] = self._classify(child, packets.take(rows))
        return remaining

    def _make_table(self, container: Container, walker: Walker) -> None:
        """Report the packets that do not fit a container, and read the others into its table."""
        packets, name = walker.scope.packets, container.name
        rejected = self._reject(name, walker)
        if rejected is not None and (good := packets.where(~rejected)) is not packets:
            if not good.size:
                return
            walker = self._walk(container, good)
        if not container.partial:
            self._report_long(name, walker)
        wanted = container.parameters if self.wanted is None else self.wanted.get(name)
        if wanted is not None:
            reader = ColumnReader(self.call, self.data, self.raw, self._report)
            columns = reader.read(walker.scope, wanted)
            self.tables[name] = Table(
                container, columns, self.raw, self.index, walker.scope.packets
            )

    def _reject(self, name: str, walker: Walker) -> Native | None:
        """Report the packets that are short or fail their checksum, and return any mask of them."""
        packets, short = walker.scope.packets, walker.scope.short
        if short is not None:
            needed, rows = _bytes_needed(walker, short), packets.where(short).index_rows()
            fits = needed <= self.index.length[rows]
            detail = f"the packet is too short for {name}, which takes {{}} bytes"
            self._report("short", detail, rows[~fits], needed[~fits])
            self._report("short", f"a size or count in {name} does not fit the packet", rows[fits])
        if not self.check:
            return short
        failed = ~checksums_match(
            self.device, self.check, self.data, packets.starts, packets.lengths
        )
        failed = failed if short is None else failed & ~short
        self._report("checksum", f"{self.check} fails", packets.where(failed).index_rows())
        return failed if short is None else failed | short

    def _report_long(self, name: str, walker: Walker) -> None:
        """Report the packets that have a whole byte more than their entries and checksum take."""
        packets, bits = walker.scope.packets, walker.fixed_size()
        trailer = CHECKSUM_BYTES if self.check else 0
        if bits is not None and packets.max_length <= (bits + 7) // 8 + trailer:
            return
        long = walker.extent() + (7 + 8 * trailer) < walker.scope.packet_end
        if long.any():
            detail = f"the packet is longer than {name}, which takes {{}} bytes"
            rows = packets.where(long).index_rows()
            self._report("long", detail, rows, _bytes_needed(walker, long))


def _both(a: Native | bool, b: Native | bool) -> Native:
    """Return the AND of two masks, neither of which is `False`."""
    return b if a is True else a if b is True else a & b


def _bytes_needed(walker: Walker, mask: Native) -> np.ndarray:
    """Return the bytes that the entries take in each masked packet."""
    return to_host((walker.extent() - walker.scope.packet_start + 7)[mask] >> 3)
