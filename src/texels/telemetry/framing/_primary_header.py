"""The primary header of a CCSDS space packet, which is three big-endian words of 16 bits.

    packet ID         version (3 bits, always 0), type (1), secondary header flag (1), APID (11)
    sequence control  sequence flags (2), sequence count (14)
    data length       the length of the whole packet in bytes, less 7

Here "packet ID" includes the version, and "header" as a number means the first two words.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

HEADER_BYTES = 6
LENGTH_BIAS = 7
MAX_PACKET_BYTES = 0xFFFF + LENGTH_BIAS
VALID_IDS = 1 << 13  # the packet IDs below this have version 0
APID_MASK = 0x7FF
APID_BITS = 5, 11  # the APID's offset in the header, and its width
IDLE_APID = 2047
COUNT_MODULUS = 1 << 14
COUNTERS = 2 * (APID_MASK + 1)  # one for the telemetry of each APID, and one for its telecommands
FLAGS_BITS = 16, 2  # the offset and the width of the sequence flags
UNSEGMENTED = 0xC000  # the sequence flags of a packet that is not a segment


def apid_of(headers: Any) -> Any:
    """Return the APIDs of a NumPy or CuPy array of headers, as uint16."""
    return (headers >> 16).astype(np.uint16) & APID_MASK


def sequence_count_of(headers: Any) -> Any:
    """Return the sequence counts of a NumPy or CuPy array of headers, as uint16."""
    return headers.astype(np.uint16) % COUNT_MODULUS


def counter_of(headers: Any) -> Any:
    """Return the number of each header's sequence counter: its APID, plus 2048 for a telecommand."""
    return headers >> 16 & APID_MASK | headers >> 17 & (APID_MASK + 1)


def group_rows(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each value that occurs, in ascending order, with its rows in ascending order."""
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[rows[0]]), rows
