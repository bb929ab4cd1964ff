"""Decode CCSDS space packets by a mission's own definition. docs/telemetry.md is the manual."""

# The names that are not in `__all__` are for `cli` and `interop`, and are not promised to users.
from texels.telemetry._frames import Frames
from texels.telemetry._live import is_address as is_address
from texels.telemetry._live import is_live as is_live
from texels.telemetry._report import Finding, Report, TelemetryWarning
from texels.telemetry._sources import OverwriteGuard as OverwriteGuard
from texels.telemetry.decoding._decode import DecodeJob as DecodeJob
from texels.telemetry.decoding._decode import batches, decode
from texels.telemetry.decoding._table import Packets, Table
from texels.telemetry.definitions._plan import FieldNames as FieldNames
from texels.telemetry.definitions._plan import PacketType, Plan
from texels.telemetry.encoding._encode import encode
from texels.telemetry.framing._index import Index
from texels.telemetry.outputs._archive import Archive as Archive
from texels.telemetry.outputs._folder import new_folder as new_folder
from texels.telemetry.outputs._folder import other_tables as other_tables
from texels.telemetry.outputs._plot import TimeAxis as TimeAxis
from texels.telemetry.outputs._plot import plot_fields as plot_fields
from texels.telemetry.outputs._reading import FileReading as FileReading
from texels.telemetry.outputs._survey import split_by_apid as split_by_apid
from texels.telemetry.outputs._survey import summarise_apids as summarise_apids
from texels.telemetry.streams._framing import Framing as Framing
from texels.telemetry.streams._indexing import index

__all__ = [
    "Finding",
    "Frames",
    "Index",
    "PacketType",
    "Packets",
    "Plan",
    "Report",
    "Table",
    "TelemetryWarning",
    "batches",
    "decode",
    "encode",
    "index",
]
