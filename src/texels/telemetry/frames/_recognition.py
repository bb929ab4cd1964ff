"""Recognising transfer frames in bytes that were given as something else."""

import numpy as np

from texels.coding import MARKER
from texels.telemetry.frames._format import MAX_FRAME_BYTES, FrameFormat
from texels.telemetry.frames._headers import AOS, read_headers
from texels.telemetry.framing._primary_header import HEADER_BYTES, LENGTH_BIAS, VALID_IDS

MIN_FRAMES, FRAMES_TESTED = 3, 32
MIN_FRAME_BYTES = 16
LENGTHS_TESTED = 64


def describe_frames(data: np.ndarray) -> str | None:
    """Return what kind of frames the data start with, and how to read them, if they seem to."""
    if len(data) < MIN_FRAMES * MIN_FRAME_BYTES:
        return None
    if length := _cadu_length(data[: FRAMES_TESTED * 2048].tobytes()):
        return (
            f"these look like frames of {length:,} bytes with their sync marker (CADUs); "
            "give their coding, as frames=Frames(link=Link(...)) or --frames LENGTH --cadu"
        )
    longest = min(MAX_FRAME_BYTES, len(data) // MIN_FRAMES)
    lengths = MIN_FRAME_BYTES + np.flatnonzero(data[MIN_FRAME_BYTES : longest + 1] == data[0])
    for k in range(1, MIN_FRAMES):  # The version and the spacecraft are the same in every frame.
        lengths = lengths[(data[k * lengths] == data[0]) & (data[k * lengths + 1] ^ data[1] < 64)]
    for length in lengths[:LENGTHS_TESTED].tolist():
        if counts_like_frames(data[: min(len(data) // length, FRAMES_TESTED) * length], length):
            return (
                f"these look like {'AOS' if data[0] >> 6 == AOS else 'TM'} transfer frames of "
                f"{length} bytes; give frames=Frames({length}) or --frames {length}"
            )
    return None


def _cadu_length(head: bytes) -> int | None:
    """Return the distance between regular markers, unless a packet fills what is between them."""
    for marker in MARKER, bytes(255 - byte for byte in MARKER):
        first = head.find(marker)
        length = head.find(marker, first + 1) - first
        if length >= MIN_FRAME_BYTES and head.startswith(marker, first + 2 * length):
            unit = head[first : first + length]
            if not any(_is_one_packet(unit[lead:]) for lead in range(len(marker), 64)):
                return length
    return None


def _is_one_packet(unit: bytes) -> bool:
    length = int.from_bytes(unit[4:HEADER_BYTES]) + LENGTH_BIAS
    return int.from_bytes(unit[:2]) < VALID_IDS and length == len(unit)


def counts_like_frames(data: np.ndarray, length: int) -> bool:
    """Return whether most rows have the next count of their virtual channel."""
    frames = data.reshape(-1, length)
    headers = read_headers(frames, frames[:, :8].copy(), FrameFormat(length))
    if data[0] >> 6 != AOS:
        # A TM frame of packets has both bits of its segment length identifier set.
        is_tm = headers.is_valid & (frames[:, 4] & 0x58 == 0x18) & (headers.version != AOS)
        if is_tm.mean() < 0.75 or _is_one_packet(frames[0].tobytes()):
            return False
    order = np.argsort(headers.channel, kind="stable")
    same_channel = np.diff(headers.channel[order]) == 0
    follows = (np.diff(headers.counter[order]) % 256 == 1) & same_channel
    return bool(follows.sum() >= max(0.6 * same_channel.sum(), len(frames) / 4, MIN_FRAMES - 1))
