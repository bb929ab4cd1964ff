"""`Decoder`, which assigns each packet of an index to a container of a plan, and checks its size."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from texels.runtime import Call, Native, to_host
from texels.telemetry._report import Report
from texels.telemetry.decoding._checksums import CHECKSUM_BYTES, checksums_match, uses_checksum
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._reader import ColumnReader
from texels.telemetry.decoding._remote import RemoteValues
from texels.telemetry.decoding._scope import Scope
from texels.telemetry.decoding._selection import AllPackets, Selection
from texels.telemetry.decoding._switch import Switch, find_switch
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.decoding._walker import Walker
from texels.telemetry.definitions._model import Container
from texels.telemetry.framing._index import Index

MAX_WALKS = 200  # of one batch, to settle the values that packets take from one another
SEGMENT_DETAIL = "the packet is one segment of a group; set segments (--segments) to join or keep"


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
        checks: dict[Any, str | None],
        remote: RemoteValues,
    ) -> None:
        self.call, self.device, self.data, self.index = call, call.device, data, index
        self.raw, self.wanted, self.checks, self.remote = raw, wanted, checks, remote
        self.is_recording = False  # whether this walk only records the remote values
        self.lineage: list[Container] = []  # from the root to the container that is being tried
        self.report = Report(index.report._files, index.report._findings)
        self.tables: dict[str, Table] = {}
        self.too_short: list[np.ndarray] = []  # rows of packets that an abstract container overran

    def decode(self, root: Container) -> Packets:
        packets = AllPackets.of(self.index, self.device)
        if packets.size and self.remote.wanted:
            self._settle_remote_values(root, packets)
        if packets.size and (unmatched := self._classify_from_root(root, packets)) is not False:
            rows = packets.where(unmatched).index_rows()
            rows = rows[~self.index._is_idle(self.index.apid[rows])]
            short = np.isin(rows, np.concatenate([rows[:0], *self.too_short]))
            self._report("short", "the packet is too short to match any definition", rows[short])
            self._report("unknown", "no definition matches the packet", rows[~short])
        return Packets(self.tables, self.report)

    def _classify_from_root(self, root: Container, packets: Selection) -> Native | bool:
        """Do as `_classify` does, but go straight to the container if the packet ID decides it."""
        if packets.all.common_id is None:
            return self._classify(root, packets)
        routes = root.cache.setdefault("routes", {})
        if packets.all.common_id not in routes:
            routes[packets.all.common_id] = self._route(root, packets)
        if (route := routes[packets.all.common_id]) is None:
            return self._classify(root, packets)
        self.lineage = route
        self._make_table(route[-1], self._walk(route[-1], packets))
        return False

    def _route(self, container: Container, packets: Selection) -> list[Container] | None:
        """Return the lineage of the container that every packet of this ID has, if there is one."""
        if container.unusable or not container.children:
            return None if container.abstract else [container]
        scope = self._walk(container, packets).scope
        for child in container.children:
            holds = True if child.condition is None else scope.evaluate(child.condition)
            if holds is not False:
                below = self._route(child, packets) if holds is True else None
                return below and [container, *below]
        return None

    def _settle_remote_values(self, root: Container, packets: Selection) -> None:
        self.is_recording = True
        for _ in range(MAX_WALKS):
            self._classify(root, packets)
            if self.remote.settle():
                self.is_recording, self.too_short = False, []
                return
        names = ", ".join(sorted({reference.name for reference in self.remote.wanted}))
        raise ValueError(
            f"through {names}, the layouts of over {MAX_WALKS} packets each depend on the one "
            "before; decode them by `batches` of a smaller size"
        )

    def _record_remote_values(self, container: Container, scope: Scope) -> None:
        for reference in self.remote.wanted:
            names = [p.name for p in container.parameters.values() if p.path == reference.name]
            if names := [name for name in reversed(names) if name in scope.locations]:
                own = replace(reference, name=names[0], alternatives=tuple(names[1:]), remote=False)
                values, present = scope.fetch(own)
                rows = slice(None) if present is True else to_host(present)
                self.remote.record(
                    reference, scope.packets.index_rows()[rows], on_host(values)[rows]
                )

    def _report(self, kind: str, detail: str, rows: np.ndarray, values: Any = 0) -> None:
        """Add a finding for each of these rows of the index."""
        if not self.is_recording:
            self.index._report(kind, detail, rows, values, self.report)

    def _walk(self, container: Container, packets: Selection) -> Walker:
        return Walker(Scope(self.data, packets, remote=self.remote)).walk_container(container)

    def _classify(self, container: Container, packets: Selection) -> Native | bool:
        """Decode the packets that match a container or its descendants, and mask the rest."""
        if container.unusable:
            detail = f"its definition, {container.name}, cannot be used"
            self._report("unknown", detail, packets.index_rows())
            return False
        self.lineage.append(container)
        unmatched = self._match(container, packets)
        self.lineage.pop()
        return unmatched

    def _match(self, container: Container, packets: Selection) -> Native | bool:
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
            unmatched = remaining & (_padded_extent(container, walker) + 7 < scope.packet_end)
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
        if (segments := self.index._segment_rows) is not None and not any(
            ancestor.tests_sequence_flags for ancestor in self.lineage
        ):
            self._report("segment", SEGMENT_DETAIL, np.intersect1d(segments, packets.index_rows()))
        rejected = self._reject(name, walker)
        if rejected is not None and (good := packets.where(~rejected)) is not packets:
            if not good.size:
                return
            walker = self._walk(container, good)
        if self.is_recording:
            self._record_remote_values(container, walker.scope)
            return
        if not container.partial:
            self._report_long(container, walker)
        wanted = container.parameters if self.wanted is None else self.wanted.get(name)
        if wanted is not None:
            reader = ColumnReader(self.call, self.data, self.raw, container.limits, self._report)
            columns = reader.read_container(container, walker.scope, wanted)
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
        rejected = short
        for kind, uses in self._checksums(packets):
            chosen = packets.where(uses if short is None else uses & ~short)
            failed = self.call.xp.zeros(packets.size, np.bool_)
            failed[uses if short is None else uses & ~short] = ~checksums_match(
                self.device, kind, self.data, chosen.byte_starts, chosen.lengths
            )
            self._report("checksum", f"{kind} fails", packets.where(failed).index_rows())
            rejected = failed if rejected is None else failed | rejected
        return rejected

    def _checksums(self, packets: Selection) -> Iterator[tuple[str, Native]]:
        """Yield each kind of checksum, with a mask of the packets that end with it."""
        for kind in filter(None, dict.fromkeys(self.checks.values())):
            yield kind, uses_checksum(self.call.xp, self.checks, kind, packets.types)

    def _report_long(self, container: Container, walker: Walker) -> None:
        """Report the packets that have a whole byte more than their entries and checksum take."""
        packets, bits = walker.scope.packets, walker.fixed_size()
        if bits is not None and packets.max_length <= (bits + 7) // 8:
            return
        trailer = sum(uses * (8 * CHECKSUM_BYTES) for _, uses in self._checksums(packets))
        long = _padded_extent(container, walker) + 7 + trailer < walker.scope.packet_end
        if long.any():
            detail = f"the packet is longer than {container.name}, which takes {{}} bytes"
            rows = packets.where(long).index_rows()
            self._report("long", detail, rows, _bytes_needed(walker, long))


def _padded_extent(container: Container, walker: Walker) -> Native:
    """Return the bit at which each packet should end, allowing for the container's stated size."""
    if not container.stated_bits:
        return walker.extent()
    return walker.xp.maximum(walker.extent(), walker.scope.packet_start + container.stated_bits)


def _both(a: Native | bool, b: Native | bool) -> Native:
    """Return the AND of two masks, neither of which is `False`."""
    return b if a is True else a if b is True else a & b


def _bytes_needed(walker: Walker, mask: Native) -> np.ndarray:
    """Return the bytes that the entries take in each masked packet."""
    return to_host((walker.extent() - walker.scope.packet_start + 7)[mask] >> 3)
