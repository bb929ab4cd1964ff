"""The headers of TM (CCSDS 132.0-B) and AOS (CCSDS 732.0-B) frames, read many at a time.

TM    version 0 (2 bits), spacecraft (10), virtual channel (3), control field flag (1),
      master channel count (8), virtual channel count (8), secondary header flag (1),
      synchronisation flag (1), 3 more bits, first header pointer (11)
AOS   version 1 (2 bits), spacecraft (8), virtual channel (6), virtual channel count (24),
      signalling (8); after any header check and insert zone, 5 spare bits and the pointer
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from texels.telemetry.frames._format import (
    CRC_BYTES,
    OCF_BYTES,
    POINTER_BYTES,
    PRIMARY_HEADER_BYTES,
    VIRTUAL_CHANNELS,
    FrameFormat,
)

TM, AOS = 0, 1
NO_PACKET_STARTS, ONLY_IDLE_DATA = 0x7FF, 0x7FE  # special values of the first header pointer
AOS_IDLE_CHANNEL = 63
PROTECTED_BYTES = [0, 1, 5, 6, 7]  # of an AOS header: three with data, and two with their check


class FrameHeaders(NamedTuple):
    """A row for each frame. Its packet zone is the bytes from `zone_start` to `zone_end`."""

    version: np.ndarray
    channel: np.ndarray  # the version, the spacecraft and the virtual channel, as one number
    counter: np.ndarray
    zone_start: np.ndarray
    zone_end: np.ndarray
    pointer: np.ndarray
    has_packets: np.ndarray  # false if a TM frame's flag says that it holds other data

    def take(self, rows: np.ndarray) -> "FrameHeaders":
        return FrameHeaders(*(column[rows] for column in self))

    @property
    def virtual_channel(self) -> np.ndarray:
        return np.asarray(self.channel & (VIRTUAL_CHANNELS - 1))

    @property
    def is_idle(self) -> np.ndarray:
        return np.asarray(
            (self.pointer == ONLY_IDLE_DATA) | (self.virtual_channel == AOS_IDLE_CHANNEL)
        )

    @property
    def is_valid(self) -> np.ndarray:
        size = self.zone_end - self.zone_start
        points_inside = (self.pointer < size) | (self.pointer == NO_PACKET_STARTS)
        return np.asarray((self.version <= AOS) & (self.is_idle | (points_inside & (size > 0))))


def split_channel(channel: int) -> tuple[int, int, int]:
    """Return the version, the spacecraft and the virtual channel."""
    return channel >> 16, channel >> 6 & 0x3FF, channel % VIRTUAL_CHANNELS


def read_headers(frames: np.ndarray, first_bytes: np.ndarray, format: FrameFormat) -> FrameHeaders:
    """Read the headers of rows of frames. `first_bytes` is a copy of the first eight of each."""
    identifier, counts, status, following = first_bytes.view(">u2").T.astype(np.int32, order="C")
    version, end = identifier >> 14, format.length - CRC_BYTES * format.crc
    secondary_header = (status >> 15) * ((following >> 8 & 63) + 1)
    tm = (
        (identifier >> 4) << 6 | identifier >> 1 & 7,
        counts & 255,
        PRIMARY_HEADER_BYTES + secondary_header,
        end - OCF_BYTES * (identifier & 1),
        status & 0x7FF,
        status & 0x4000 == 0,
    )
    if not version.any():
        return FrameHeaders(version, *tm)
    start = format._aos_zone_start
    aos = (
        version << 16 | identifier & 0x3FFF,
        counts << 8 | status >> 8,
        start,
        end - OCF_BYTES * format.ocf,
        frames[:, start - POINTER_BYTES : start].view(">u2")[:, 0] & 0x7FF,
        True,
    )
    is_tm = version == TM
    return FrameHeaders(version, *(np.where(is_tm, a, b) for a, b in zip(tm, aos, strict=True)))


@cache
def _header_code() -> tuple[np.ndarray, np.ndarray]:
    """Return the syndrome of each value of each protected byte, and the error for each syndrome.

    The AOS header check is a Reed-Solomon (10,6) code over GF(16), whose field polynomial is
    x⁴ + x + 1 and whose roots are α⁶ to α⁹. The error is -1 where over two symbols are wrong.
    """
    powers = [1]
    while len(powers) < 15:
        powers.append(powers[-1] << 1 ^ (0x13 if powers[-1] & 8 else 0))
    by_symbol = np.zeros((10, 16), np.int64)  # by degree, then value
    for degree, log in np.ndindex(10, 15):
        terms = (powers[(log + root * degree) % 15] << 4 * (root - 6) for root in range(6, 10))
        by_symbol[degree, powers[log]] = sum(terms)
    errors, values = np.full(1 << 16, -1), np.arange(16)
    for a, b in combinations(range(10), 2):
        errors[by_symbol[a, :, None] ^ by_symbol[b]] = values[:, None] << 4 * a | values << 4 * b
    by_byte = by_symbol[::-2, :, None] ^ by_symbol[-2::-2, None, :]
    return by_byte.reshape(5, 256), errors


def correct_aos_headers(first_bytes: np.ndarray) -> np.ndarray:
    """Correct headers in place by their check, and return the symbols corrected in each, or -1."""
    syndromes, errors = _header_code()
    protected = syndromes[np.arange(5), first_bytes[:, PROTECTED_BYTES]]
    error = errors[np.bitwise_xor.reduce(protected, axis=1)]
    patterns = (np.maximum(error, 0)[:, None] >> np.arange(32, -1, -8)).astype(np.uint8)
    first_bytes[:, PROTECTED_BYTES] ^= patterns
    symbols = np.count_nonzero(patterns >> 4, axis=1) + np.count_nonzero(patterns & 15, axis=1)
    return np.where(error < 0, -1, symbols)
