"""The primary header of a CCSDS space packet, which is three big-endian words of 16 bits.

    packet ID         version (3 bits, always 0), type (1), secondary header flag (1), APID (11)
    sequence control  sequence flags (2), sequence count (14)
    data length       the length of the whole packet in bytes, less 7

Here "packet ID" includes the version, and "header" as a number means the first two words.
"""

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
UNSEGMENTED = 0xC000  # the sequence flags of a packet that is not a segment


def apid_of(headers: Any) -> Any:
    """Return the APIDs of a NumPy or CuPy array of headers, as uint16."""
    return (headers >> 16).astype(np.uint16) & APID_MASK


def sequence_count_of(headers: Any) -> Any:
    """Return the sequence counts of a NumPy or CuPy array of headers, as uint16."""
    return headers.astype(np.uint16) % COUNT_MODULUS
