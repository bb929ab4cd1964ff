"""`decode` and `batches`: from bytes and a plan to tables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from texels.io import PathLike
from texels.runtime import AnyArray, Call, one_of
from texels.telemetry._sources import Source, load
from texels.telemetry.decoding._decoder import Decoder
from texels.telemetry.decoding._table import Packets
from texels.telemetry.definitions._model import Container
from texels.telemetry.definitions._plan import Fields, Plan, choose, for_each_type, payloads
from texels.telemetry.framing._index import Index, frame, indexes, own_index
from texels.telemetry.framing._scan import CHECKS, IDLE
from texels.telemetry.framing._space_packets import Framer


class Job:
    """A plan with the options for decoding by it, checked once for any number of batches."""

    def __init__(
        self, plan: Any, raw: bool, fields: Fields, check: str | None, device: object
    ) -> None:
        self.plan = plan_of(plan)
        self.raw, self.device = raw, device
        self.check = None if check is None else one_of("check", check, CHECKS)
        self.fields = list(fields) if isinstance(fields, Iterator) else fields
        self.general = self.plan is None or self.plan._unbound is not None
        self.wanted = None if self.general else choose(self.plan._containers(), self.fields)  # type: ignore[union-attr]
        self.types: set[int] = set()

    def _root(self, index: Index) -> Container:
        if self.plan is not None and not self.general:
            return self.plan._root
        framed = index._header is not None
        found = np.flatnonzero(np.bincount(index.apid)) if framed else np.unique(index.apid)
        types = [n for n in found.tolist() if n != IDLE or not framed]
        self.types.update(types)
        model = payloads(framed) if self.plan is None else self.plan._unbound
        assert model is not None
        if self.plan is not None and len(self.types) > 1:
            raise ValueError(
                f"the stream has APIDs {', '.join(map(str, sorted(self.types)))}: "
                f"say which one {model.name} defines, as apid (--plan-apid)"
            )
        root = for_each_type(types, model)
        self.wanted = choose(root.children or [replace(model, name="")], self.fields)
        return root

    def run(self, data: AnyArray, index: Index) -> Packets:
        root = self._root(index)
        with Call(data, device=self.device) as call:
            on_device = call.read(call.view(data, "the source"))
            decoder = Decoder(call, on_device, index, self.raw, self.wanted, self.check)
            decoder.run(root)
        return Packets(decoder.tables, decoder.report)


def plan_of(given: Any) -> Plan | None:
    if isinstance(given, Plan | None):
        return given
    return (
        Plan.load(given) if isinstance(given, str) or hasattr(given, "__fspath__") else Plan(given)
    )


def decode(
    source: Source,
    plan: Plan | PathLike | None = None,
    *,
    raw: bool = False,
    fields: Fields = None,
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
    job, (data, files) = Job(plan, raw, fields, check, device), load(source)
    if index is None:
        index = frame(data, files, Framer(prefix, sync))
    elif prefix or sync:
        raise ValueError("an index says where the packets are: leave prefix and sync out")
    elif not isinstance(index, Index):
        index = own_index(data, files, index)
    elif len(index._data) != len(data):
        raise ValueError(f"the index is of {len(index._data):,} bytes, not of these {len(data):,}")
    packets = job.run(data, index)
    packets.report._announce(strict)
    return packets


def batches(
    source: Source,
    plan: Plan | PathLike | None = None,
    *,
    size: int = 16 << 20,
    raw: bool = False,
    fields: Fields = None,
    prefix: int = 0,
    sync: bytes | None = None,
    check: str | None = None,
    strict: bool = False,
    device: str | None = None,
) -> Iterator[Packets]:
    """`decode`, for about `size` bytes at a time, so that the source need not fit in memory.

    Packet indices, offsets and sequence counts run on from one batch to the next.

    >>> import texels as tx
    >>> [batch["apid81"].rows for batch in tx.telemetry.batches(bytes.fromhex("0051c00000002a"))]
    [1]
    """
    job = Job(plan, raw, fields, check, device)
    for found in indexes(source, size, prefix, sync):
        packets = job.run(found._data, found)
        packets.report._announce(strict)
        yield packets
