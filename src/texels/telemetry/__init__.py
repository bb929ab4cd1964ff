"""Decode CCSDS space packets by a mission's own definition. docs/telemetry.md is the manual."""

from texels.telemetry._report import Finding, Report, TelemetryWarning
from texels.telemetry.decoding._decode import batches, decode
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.definitions._plan import PacketType, Plan
from texels.telemetry.framing._index import Index, index

__all__ = [
    "Finding",
    "Index",
    "PacketType",
    "Packets",
    "Plan",
    "Report",
    "Table",
    "TelemetryWarning",
    "batches",
    "decode",
    "index",
]
