"""`decode` and `batches`, which turn bytes and a plan into tables."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from texels.io import PathLike
from texels.runtime import AnyArray, Call, one_of
from texels.telemetry._sources import Source, load_source
from texels.telemetry.decoding._checksums import CHECKSUMS
from texels.telemetry.decoding._decoder import Decoder
from texels.telemetry.decoding._table import Packets
from texels.telemetry.definitions._model import Container
from texels.telemetry.definitions._plan import (
    FieldNames,
    Plan,
    as_plan,
    container_for_each_type,
    payload_container,
    select_columns,
)
from texels.telemetry.framing._framing import Framing
from texels.telemetry.framing._index import Index, index_from_rows
from texels.telemetry.framing._indexing import index_batches, index_whole


class DecodeJob:
    """A plan and the options for decoding by it, checked once for any number of batches.

    `types_seen` holds the packet types of the batches so far, if the plan names no APID.
    """

    def __init__(
        self, plan: Any, raw: bool, fields: FieldNames, check: str | None, device: object
    ) -> None:
        self.plan, self.raw, self.device = as_plan(plan), raw, device
        self.check = None if check is None else one_of("check", check, CHECKSUMS)
        self.fields = list(fields) if isinstance(fields, Iterator) else fields
        self.types_seen: set[int] = set()
        self._wanted = None
        if self.plan is not None and self.plan._any_apid is None:
            self._wanted = select_columns(self.plan._containers(), self.fields)

    def run(self, data: AnyArray, index: Index) -> Packets:
        """Decode the packets of `data` that `index` lists."""
        root, wanted = self._root_and_columns(index)
        with Call(data, device=self.device) as call:
            on_device = call.read(call.view(data, "the source"))
            return Decoder(call, on_device, index, self.raw, wanted, self.check).decode(root)

    def note_types(self, index: Index) -> None:
        """Add a batch's packet types to `types_seen`, if the plan names no APID."""
        if self.plan is not None and self.plan._any_apid is not None:
            self.types_seen.update(index._packet_types())

    def _root_and_columns(
        self, index: Index
    ) -> tuple[Container, dict[str, Collection[str]] | None]:
        """Return the root container for a batch, and the columns to decode for each table."""
        if self.plan is None:
            template = payload_container(header=index._header is not None)
        elif self.plan._any_apid is None:
            return self.plan._root, self._wanted
        else:
            template = self.plan._any_apid
            self.note_types(index)
            if len(self.types_seen) > 1:
                raise ValueError(
                    f"the stream has APIDs {', '.join(map(str, sorted(self.types_seen)))}: "
                    f"say which one {template.name} defines, as apid (--plan-apid)"
                )
        root = container_for_each_type(index._packet_types(), template)
        return root, select_columns(root.children or [replace(template, name="")], self.fields)


def decode(
    source: Source,
    plan: Plan | PathLike | None = None,
    *,
    raw: bool = False,
    fields: FieldNames = None,
    prefix: int = 0,
    sync: bytes | None = None,
    index: Any = None,
    check: str | None = None,
    strict: bool = False,
    device: str | None = None,
) -> Packets:
    """Decode every good packet into a table for its type, and account for the rest in `report`.

    `source`, `prefix` and `sync` are as for `index`. With no plan, the tables hold each APID's
    headers and payloads. Values are in engineering units unless `raw`. `fields` is the names to
    decode, or a mapping of packet type to names. `index` is the source's `Index`, or your own rows
    of (offset, length, type). `check`, "crc16" or "sum16", drops the packets whose last two bytes
    fail. Any finding gives a `TelemetryWarning`, or with `strict` a `FormatError`.

    >>> import texels as tx
    >>> plan = tx.telemetry.Plan({81: tx.Layout({"mode": "u4", "level": "i12"})})
    >>> packets = tx.telemetry.decode(bytes.fromhex("0051c0000001 2ffa"), plan)
    >>> packets["apid81"]["level"]
    array([-6], dtype=int16)
    """
    job, (data, files) = DecodeJob(plan, raw, fields, check, device), load_source(source)
    if index is None:
        index = index_whole(data, files, Framing(prefix, sync))
    elif prefix or sync:
        raise ValueError("an index says where the packets are: leave prefix and sync out")
    elif not isinstance(index, Index):
        index = index_from_rows(data, files, index)
    elif len(index._data) != len(data):
        raise ValueError(f"the index is of {len(index._data):,} bytes, not of these {len(data):,}")
    packets = job.run(data, index)
    packets.report._warn_or_raise(strict)
    return packets


def batches(
    source: Source,
    plan: Plan | PathLike | None = None,
    *,
    size: int = 16 << 20,
    raw: bool = False,
    fields: FieldNames = None,
    prefix: int = 0,
    sync: bytes | None = None,
    check: str | None = None,
    strict: bool = False,
    device: str | None = None,
) -> Iterator[Packets]:
    """Yield what `decode` gives, about `size` bytes at a time, in bounded memory.

    Packet indices, offsets and sequence counts run on from one batch to the next.

    >>> import texels as tx
    >>> [batch["apid81"].rows for batch in tx.telemetry.batches(bytes.fromhex("0051c00000002a"))]
    [1]
    """
    job = DecodeJob(plan, raw, fields, check, device)
    for found in index_batches(source, size, Framing(prefix, sync)):
        packets = job.run(found._data, found)
        packets.report._warn_or_raise(strict)
        yield packets
