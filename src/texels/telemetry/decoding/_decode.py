"""`decode` and `batches`, which turn bytes and a plan into tables."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from texels.io import PathLike
from texels.runtime import AnyArray, Call
from texels.telemetry._live import is_live
from texels.telemetry._sources import Source, inputs_of, load_source
from texels.telemetry.decoding._checksums import Check, checks_by_type
from texels.telemetry.decoding._decoder import Decoder
from texels.telemetry.decoding._remote import History, RemoteValues
from texels.telemetry.decoding._table import Packets
from texels.telemetry.definitions._model import Container, Reference
from texels.telemetry.definitions._plan import (
    FieldNames,
    Plan,
    as_plan,
    container_for_each_type,
    payload_container,
    select_columns,
)
from texels.telemetry.frames._format import FrameFormat
from texels.telemetry.framing._index import Index, index_from_rows
from texels.telemetry.streams._framing import Framing
from texels.telemetry.streams._indexing import index_batches, index_whole
from texels.telemetry.streams._stream import PacketStream


class DecodeJob:
    """A plan and the options for decoding by it, checked once for any number of batches.

    `types_seen` holds the packet types of the batches so far, if the plan names no APID.
    `latest` holds the values that the next batch may take from them.
    """

    def __init__(
        self, plan: Any, raw: bool, fields: FieldNames, check: Check, device: object
    ) -> None:
        self.plan, self.raw, self.device = as_plan(plan), raw, device
        self.checks = checks_by_type(check)
        self.latest: dict[Reference, History] = {}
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
            remote = RemoteValues(self.plan._remote if self.plan else (), self.latest)
            packets = Decoder(call, on_device, index, self.raw, wanted, self.checks, remote).decode(
                root
            )
        self.latest = remote.latest()
        return packets

    def skip(self, index: Index) -> None:
        """Learn from a batch only what later ones depend on."""
        if self.plan is not None and self.plan._any_apid is not None:
            self.types_seen.update(index._packet_types())
        if self.plan is not None and self.plan._remote:
            self.run(index._data, index)

    def _root_and_columns(
        self, index: Index
    ) -> tuple[Container, dict[str, Collection[str]] | None]:
        """Return the root container for a batch, and the columns to decode for each table."""
        if self.plan is None:
            template = payload_container(header=index._columns.header is not None)
        elif self.plan._any_apid is None:
            return self.plan._root, self._wanted
        else:
            template = self.plan._any_apid
            self.types_seen.update(index._packet_types())
            if len(self.types_seen) > 1:
                raise ValueError(
                    f"the stream has APIDs {', '.join(map(str, sorted(self.types_seen)))}: "
                    f"say which one {template.name} defines, as apid (--plan-apid)"
                )
        root = container_for_each_type(index._packet_types(), template)
        return root, select_columns(root.children or [replace(template, name="")], self.fields)


def _placed_like(packets: AnyArray, source: AnyArray) -> AnyArray:
    """Return reassembled packets as the source's kind of array, so that the columns are too."""
    if packets is source or isinstance(source, np.ndarray):
        return packets
    with Call(source) as call:
        return call.result(call.read(call.view(packets, "the packets")))


def decode(
    source: Source,
    plan: Plan | PathLike | None = None,
    *,
    raw: bool = False,
    fields: FieldNames = None,
    prefix: int = 0,
    sync: bytes | None = None,
    index: Any = None,
    check: Check = None,
    strict: bool = False,
    device: str | None = None,
    frames: FrameFormat | None = None,
    segments: str | None = None,
    merge: bool = False,
) -> Packets:
    """Decode every good packet into a table for its type, and account for the rest in `report`.

    Args:
        source: As for `index`, and so are `prefix`, `sync`, `frames` and `merge`.
        plan: With none, the tables hold each APID's headers and payloads.
        raw: Give raw values, and not engineering values.
        fields: The names to decode, or a mapping of packet type to names.
        index: The source's `Index`, or your own rows of (offset, length, type).
        check: "crc16" or "sum16" drops the packets whose last two bytes fail. A mapping gives one
            of those, or `None`, for each APID, and for the others under "default".
        strict: Raise `FormatError` for any finding, in place of a `TelemetryWarning`.
        segments: "join" makes one packet of each group of segments, and "keep" decodes each as it
            is. By default they are kept and reported, unless the plan tests their flags.

    >>> import texels as tx
    >>> plan = tx.telemetry.Plan({81: tx.Layout({"mode": "u4", "level": "i12"})})
    >>> packets = tx.telemetry.decode(bytes.fromhex("0051c0000001 2ffa"), plan)
    >>> packets["apid81"]["level"]
    array([-6], dtype=int16)
    """
    job, (data, files) = DecodeJob(plan, raw, fields, check, device), load_source(source)
    framing = Framing(prefix, sync, frames, segments, merge)
    if index is None:
        index = index_whole(data, files, framing)
    elif prefix or sync or frames or merge:
        raise ValueError(
            "an index says where the packets are: leave out prefix, sync, frames and merge"
        )
    elif isinstance(index, Index):
        if (size := index._end - index._position) != len(data):
            raise ValueError(f"the index is of {size:,} bytes, not of these {len(data):,}")
        index = PacketStream(framing).with_segments(index._copy(), is_last=True)
    elif segments == "join":
        raise ValueError("segments can be joined only in space packets, not by your own index")
    else:
        index = index_from_rows(data, files, index)
    if index._origin is not None:
        data = _placed_like(index._data, data)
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
    check: Check = None,
    strict: bool = False,
    device: str | None = None,
    frames: FrameFormat | None = None,
    segments: str | None = None,
    merge: bool = False,
    follow: bool = False,
) -> Iterator[Packets]:
    """Yield what `decode` gives, about `size` bytes at a time, in bounded memory.

    Packet indices, offsets and sequence counts run on from one batch to the next. A socket, a pipe
    or an address such as "tcp://host:port" gives its packets as they arrive. With `follow`, so does
    a file that is still being written; then the batches never end.

    >>> import texels as tx
    >>> [batch["apid81"].rows for batch in tx.telemetry.batches(bytes.fromhex("0051c00000002a"))]
    [1]
    """
    job = DecodeJob(plan, raw, fields, check, device)
    stream, inputs = PacketStream(Framing(prefix, sync, frames, segments, merge)), inputs_of(source)
    skips_empty = follow or any(map(is_live, inputs))
    for found in index_batches(inputs, size, stream, follow=follow):
        if len(found) or found.report or not skips_empty:
            packets = job.run(found._data, found)
            packets.report._warn_or_raise(strict)
            yield packets
