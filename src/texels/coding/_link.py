"""`Link`, the channel coding between transfer frames and a stream of bits."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from texels.coding._randomiser import pseudo_random_sequence
from texels.coding._reed_solomon import ReedSolomon
from texels.coding._rows import byte_rows
from texels.coding._synchroniser import (
    CERTAIN_ERRORS,
    MARKER,
    MARKER_BITS,
    REACH,
    Markers,
    Synchroniser,
)
from texels.compiler import Array, Span
from texels.runtime import CPU, AnyArray, Call, Native, array_module, compiled, move, to_host

MAX_FRAME_BYTES = 1 << 16


@dataclass(frozen=True, eq=False)
class DecodedFrames:
    """The good frames that `Link.decode` found, and where each was.

    Attributes:
        frames: The frames as uint8, one in each row.
        bit_offset: The bit of the input at which each frame's marker starts.
        inverted: Whether each frame arrived with all its bits inverted.
        corrected: The bytes that the Reed-Solomon code corrected in each frame.
        failed: The bit offsets of the frames that had too many errors, and are left out.

    >>> import texels as tx
    >>> link = tx.coding.Link(5)
    >>> found = link.decode(b"noise" + link.encode(b"hello").tobytes())
    >>> found.frames.shape, found.bit_offset.tolist()
    ((1, 5), [40])
    """

    frames: AnyArray
    bit_offset: np.ndarray
    inverted: np.ndarray
    corrected: np.ndarray
    failed: np.ndarray


@dataclass(frozen=True)
class Link:
    """How transfer frames of `frame_length` bytes are coded for the channel, by CCSDS 131.0-B.

    Each frame gains the parity of `reed_solomon`, if that is given, and is then `randomised`. A
    `marker` of four bytes goes before it, which makes a channel access data unit (CADU).

    >>> import texels as tx
    >>> link = tx.coding.Link(5, reed_solomon=tx.coding.ReedSolomon())
    >>> stream = link.encode(b"hello")
    >>> stream[6] ^= 0xFF
    >>> link.decode(~stream).frames.tobytes()
    b'hello'
    """

    frame_length: int
    convolutional: None = None
    reed_solomon: ReedSolomon | None = None
    randomised: bool = True
    differential: bool = False
    marker: bytes = MARKER

    def __post_init__(self) -> None:
        object.__setattr__(self, "frame_length", operator.index(self.frame_length))
        if not 1 <= self.frame_length <= MAX_FRAME_BYTES:
            raise ValueError(f"a frame has 1 to {MAX_FRAME_BYTES:,} bytes, not {self.frame_length}")
        if self.convolutional is not None or self.differential:
            raise ValueError("convolutional and differential coding are not supported")
        if not isinstance(self.reed_solomon, ReedSolomon | None):
            raise TypeError(f"reed_solomon must be a ReedSolomon, not {self.reed_solomon!r}")
        if not isinstance(self.marker, bytes) or 8 * len(self.marker) != MARKER_BITS:
            raise ValueError(f"marker must be four bytes, not {self.marker!r}")
        if self.reed_solomon:
            self.reed_solomon._symbols_in(self.frame_length, "a frame")

    @property
    def cadu_length(self) -> int:
        """The bytes of a marker, a frame and its parity."""
        parity = self.reed_solomon._parity_bytes if self.reed_solomon else 0
        return len(self.marker) + self.frame_length + parity

    def _sequence(self, device: str) -> Native:
        """Return the bytes that a frame and its parity are XORed with."""
        sequence = pseudo_random_sequence(self.cadu_length - len(self.marker))
        return move(sequence if self.randomised else np.zeros_like(sequence), device)

    def encode(self, frames: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the CADUs end to end as uint8, for frames that are in rows or end to end."""
        with Call(frames, device=device) as call:
            rows, length = byte_rows(call, frames, "frames"), self.frame_length
            if rows.size % length if rows.ndim == 1 else rows.shape[-1] != length:
                raise ValueError(f"frames has shape {rows.shape}, but a frame has {length} bytes")
            blocks = rows.reshape(-1, length)
            if self.reed_solomon:
                blocks = self.reed_solomon._encode(call.device, blocks)
            cadus = call.xp.empty((len(blocks), self.cadu_length), np.uint8)
            cadus[:, : len(self.marker)] = move(np.frombuffer(self.marker, np.uint8), call.device)
            cadus[:, len(self.marker) :] = blocks ^ self._sequence(call.device)
            return call.result(cadus.reshape(-1))

    def decode(self, data: AnyArray, *, device: str | None = None) -> DecodedFrames:
        """Find and correct the frames in a stream of bits, which are packed eight to a byte.

        Markers may be at any bit and in either polarity, and may have errors. A frame that the
        Reed-Solomon code cannot correct is never returned.
        """
        with Call(data, device=device) as call:
            stream = byte_rows(call, data, "data").reshape(-1)
            found = LinkDecoder(self).flush(stream, call.device)
            return replace(found, frames=call.result(found.frames))


@compiled(grain=1 << 16, tiled=False)
def _cut_blocks(
    span: Span, data: Array, bits: Array, inverted: Array, sequence: Array, blocks: Array
) -> None:
    """Copy a block from each bit, and undo its inversion and randomisation."""
    bit, flip = bits[span.row[0]], -inverted[span.row[0]].astype(np.uint8)
    source, shift = data.shifted(bit >> 3), (bit & 7).astype(np.uint16)
    for group in span.groups(32):
        along = replace(group, first=group.column)
        high, low = along.load(source), along.load(source.shifted(shift != 0))
        aligned = ((high.astype(np.uint16) << 8 | low) >> (8 - shift)).astype(np.uint8)
        group.store(blocks, aligned ^ along.load(sequence) ^ flip)


class LinkDecoder:
    """Decodes one stream of bits that arrives in pieces. It can be pickled between them.

    It keeps the last few frames of each piece, since a marker is judged by those around it. Bit
    offsets count from the start of the stream.
    """

    def __init__(self, link: Link) -> None:
        self.link, self._period = link, 8 * link.cadu_length
        self._kept, self._kept_from = np.zeros(0, np.uint8), 0
        self._decided = 0  # the frames that start before this bit have been returned

    def feed(self, data: Native, device: str = CPU) -> DecodedFrames:
        """Return the frames on which later bits can have no bearing."""
        return self._decode(data, device, REACH + 1)

    def flush(self, data: Native, device: str = CPU) -> DecodedFrames:
        """Return all the frames that are whole. More bits may still follow."""
        return self._decode(data, device, 0)

    def _decode(self, data: Native, device: str, held_frames: int) -> DecodedFrames:
        xp, origin, period = array_module(device), self._kept_from, self._period
        if len(self._kept):
            data = xp.concatenate([move(self._kept, device), data])
        host = to_host(data)
        markers = Synchroniser(host, self.link.marker, period).markers()
        first, limit = self._decided - origin, 8 * len(host) - held_frames * period
        markers = markers.take((markers.bit >= first) & (markers.bit < limit))
        found = self._frames_at(markers, data, device)
        latest = max([first, *found.bit_offset[-1:] + period // 2, *found.failed[-1:] + 1])
        self._decided = origin + int(max(latest, 8 * len(host) - (REACH + 1) * period))
        dropped = max(len(host) - 2 * (REACH + 1) * self.link.cadu_length, 0)
        self._kept, self._kept_from = host[dropped:].copy(), origin + 8 * dropped
        return replace(found, bit_offset=found.bit_offset + origin, failed=found.failed + origin)

    def _frames_at(self, markers: Markers, data: Native, device: str) -> DecodedFrames:
        link, code = self.link, self.link.reed_solomon
        if code is None:
            markers = markers.take(markers.confirmed)
        shape = len(markers.bit), link.cadu_length - len(link.marker)
        blocks = array_module(device).empty(shape, np.uint8)
        places = move(markers.bit + MARKER_BITS, device), move(markers.inverted, device)
        _cut_blocks.run(device, shape, data, *places, link._sequence(device), blocks)
        if code is None:
            none = np.zeros(len(blocks), np.int32)
            return DecodedFrames(blocks, markers.bit, markers.inverted, none, markers.bit[:0])
        frames, corrected = code._decode(device, blocks)
        corrected = to_host(corrected)
        good = (corrected >= 0) & ~self._may_be_rotated(markers)
        failed = ~good & (markers.confirmed | (markers.errors <= CERTAIN_ERRORS))
        if not good.all():
            frames = frames[move(np.flatnonzero(good), device)]
        return DecodedFrames(
            frames, markers.bit[good], markers.inverted[good], corrected[good], markers.bit[failed]
        )

    def _may_be_rotated(self, markers: Markers) -> np.ndarray:
        """Return which unconfirmed frames overlap a confirmed one, at a whole number of bytes.

        The code is cyclic, so a block that is read a few bytes early or late can pass as a
        different codeword.
        """
        confirmed, suspect = markers.bit[markers.confirmed], np.zeros(len(markers.bit), bool)
        if 0 < len(confirmed) < len(markers.bit):
            after = np.searchsorted(confirmed, markers.bit)
            for neighbour in after - 1, after:
                distance = abs(confirmed.take(neighbour, mode="clip") - markers.bit)
                suspect |= (distance < self._period) & (distance % 8 == 0)
        return np.asarray(suspect & ~markers.confirmed)
