"""Packed calendar times and CCSDS time codes. docs/timestamps.md is the manual."""

# The names that are not in `__all__` are for `telemetry` and `cli`, and are not promised to users.
from texels.timestamps._calendar import DATE_HOUR, Calendar, from_fields
from texels.timestamps._ccsds import CDS, CUC
from texels.timestamps._civil import NAT as NAT
from texels.timestamps._counts import Clock as Clock
from texels.timestamps._counts import advance as advance
from texels.timestamps._counts import clock_of as clock_of
from texels.timestamps._counts import from_counts, to_counts
from texels.timestamps._counts import start_at as start_at
from texels.timestamps._parse import parse_time as parse_time

__all__ = ["CDS", "CUC", "DATE_HOUR", "Calendar", "from_counts", "from_fields", "to_counts"]
