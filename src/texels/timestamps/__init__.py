"""Packed calendar times and CCSDS time codes. docs/timestamps.md is the manual."""

from texels.timestamps._calendar import DATE_HOUR, Calendar, from_fields
from texels.timestamps._ccsds import CDS, CUC
from texels.timestamps._counts import from_counts, to_counts

__all__ = ["CDS", "CUC", "DATE_HOUR", "Calendar", "from_counts", "from_fields", "to_counts"]
