"""Decode CCSDS space packets by a mission's own definition. docs/telemetry.md is the manual."""

from texels.telemetry._decode import batches, decode
from texels.telemetry._index import Index, index
from texels.telemetry._plan import PacketType, Plan
from texels.telemetry._report import Finding, Report, TelemetryWarning
from texels.telemetry._tables import Packets, Table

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
