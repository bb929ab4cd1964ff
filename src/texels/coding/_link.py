"""`Link`, the channel coding between transfer frames and a stream of bits."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from texels.coding._convolutional import Convolutional
from texels.coding._deframing import DecodedFrames, frames_at, undo_nrzm
from texels.coding._randomiser import pseudo_random_sequence
from texels.coding._reed_solomon import ReedSolomon
from texels.coding._rows import byte_rows
from texels.coding._soft_decoder import SoftDecoder
from texels.coding._synchroniser import MARKER, MARKER_BITS, REACH, Synchroniser
from texels.runtime import CPU, AnyArray, Call, Native, array_module, move, to_host

MAX_FRAME_BYTES = 1 << 16


@dataclass(frozen=True)
class Link:
    """How transfer frames of `frame_length` bytes are coded for the channel, by CCSDS 131.0-B.

    Each frame gains the parity of `reed_solomon`, if that is given, and is then `randomised`. A
    `marker` of four bytes goes before it, which makes a channel access data unit (CADU). The stream
    of CADUs is then made `differential` (NRZ-M), and last goes through the `convolutional` code.

    >>> import texels as tx
    >>> link = tx.coding.Link(5, reed_solomon=tx.coding.ReedSolomon())
    >>> stream = link.encode(b"hello")
    >>> stream[6] ^= 0xFF
    >>> link.decode(~stream).frames.tobytes()
    b'hello'
    """

    frame_length: int
    convolutional: Convolutional | None = None
    reed_solomon: ReedSolomon | None = None
    randomised: bool = True
    differential: bool = False
    marker: bytes = MARKER

    def __post_init__(self) -> None:
        object.__setattr__(self, "frame_length", operator.index(self.frame_length))
        if not 1 <= self.frame_length <= MAX_FRAME_BYTES:
            raise ValueError(f"a frame has 1 to {MAX_FRAME_BYTES:,} bytes, not {self.frame_length}")
        if not isinstance(self.convolutional, Convolutional | None):
            raise TypeError(f"convolutional must be a Convolutional, not {self.convolutional!r}")
        if not isinstance(self.reed_solomon, ReedSolomon | None):
            raise TypeError(f"reed_solomon must be a ReedSolomon, not {self.reed_solomon!r}")
        if not isinstance(self.marker, bytes) or 8 * len(self.marker) != MARKER_BITS:
            raise ValueError(f"marker must be four bytes, not {self.marker!r}")
        if self.reed_solomon:
            self.reed_solomon._symbols_in(self.frame_length, "a frame")

    @property
    def cadu_length(self) -> int:
        """The bytes of a marker, a frame and its parity.

        >>> import texels as tx
        >>> tx.coding.Link(223, reed_solomon=tx.coding.ReedSolomon()).cadu_length
        259
        """
        parity = self.reed_solomon._parity_bytes if self.reed_solomon else 0
        return len(self.marker) + self.frame_length + parity

    @property
    def _coded_length(self) -> float:
        """The mean number of bits that are sent for a CADU."""
        steps, coded = self.convolutional._period if self.convolutional else (1, 1)
        return 8 * self.cadu_length * coded / steps

    def _sequence(self, device: str) -> Native:
        """Return the bytes that a frame and its parity are XORed with."""
        sequence = pseudo_random_sequence(self.cadu_length - len(self.marker))
        return move(sequence if self.randomised else np.zeros_like(sequence), device)

    def encode(self, frames: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the bits to send, packed eight to a byte, for frames in rows or end to end.

        With no convolutional or differential code, they are the CADUs. A punctured code's last byte
        is filled with zeros.

        >>> import texels as tx
        >>> tx.coding.Link(2, randomised=False).encode(b"hi").tobytes().hex()
        '1acffc1d6869'
        """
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
            if not (self.differential or self.convolutional):
                return call.result(cadus.reshape(-1))
            return call.result(call.xp.packbits(self._channel_bits(call.device, cadus)))

    def _channel_bits(self, device: str, cadus: Native) -> Native:
        """Return the bits, one to a byte, after NRZ-M and the convolutional code."""
        xp = array_module(device)
        bits = xp.unpackbits(cadus.reshape(-1))
        if self.differential:
            bits = xp.cumsum(bits, dtype=np.uint8) & 1
        return self.convolutional._encode(device, bits) if self.convolutional else bits

    def decode(self, data: AnyArray, *, device: str | None = None) -> DecodedFrames:
        """Find and correct the frames in a stream of hard or soft bits.

        Bytes, or uint8, are hard bits packed eight to a byte. Floats and signed integers are soft
        bits, of any scale, in which positive means 0. Markers may be at any bit and in either
        polarity, and may have errors. For soft bits or a convolutional code, it also finds the
        pairing of coded bits, QPSK's quarter turns, and swapped I and Q, afresh after any slip. A
        frame that the Reed-Solomon code cannot correct is never returned.

        >>> import numpy as np, texels as tx
        >>> link = tx.coding.Link(5, tx.coding.Convolutional())
        >>> soft = 1.0 - 2.0 * np.unpackbits(link.encode(b"hello"))
        >>> turned = (1j * soft.view(complex)).view(float)
        >>> link.decode(turned).frames.tobytes()
        b'hello'
        """
        with Call(data, device=device) as call:
            is_bytes = isinstance(data, bytes | bytearray | memoryview)
            if not is_bytes and (given := call.view(data, "data")).dtype.kind in "fi":
                soft = call.read(given, np.float32).reshape(-1)
                found = SoftDecoder(self).flush(soft, call.device)
            else:
                stream = byte_rows(call, data, "data").reshape(-1)
                if len(stream) >= 8 * self.cadu_length and int(stream.max()) == 1:
                    raise ValueError("data has one bit in each byte: pack it, with np.packbits")
                found = LinkDecoder(self).flush(stream, call.device)
            return replace(found, frames=call.result(found.frames))


class LinkDecoder:
    """Decodes one stream of bits that arrives in pieces. It can be pickled between them.

    It keeps the last few frames of each piece, since a marker is judged by those around it. Bit
    offsets count from the start of the stream.
    """

    def __init__(self, link: Link) -> None:
        self.link, self._period = link, 8 * link.cadu_length
        self.frame_bits = round(link._coded_length)
        self._soft = SoftDecoder(link) if link.convolutional else None
        self._level = 0  # the last bit received, for NRZ-M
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
        if self._soft:
            soft = 1 - 2 * xp.unpackbits(data).astype(np.float32)
            return (self._soft.feed if held_frames else self._soft.flush)(soft, device)
        if self.link.differential and len(data):
            data, self._level = undo_nrzm(data, self._level), int(data[-1]) & 1
        if len(self._kept):
            data = xp.concatenate([move(self._kept, device), data])
        host = to_host(data)
        synchroniser = Synchroniser(host, self.link.marker, period)
        markers = synchroniser.markers()
        first, limit = self._decided - origin, 8 * len(host) - held_frames * period
        markers = markers.take((markers.bit >= first) & (markers.bit < limit))
        found = frames_at(self.link, markers, synchroniser, data, device)
        latest = max([first, *found.bit_offset[-1:] + period // 2, *found.failed[-1:] + 1])
        self._decided = origin + int(max(latest, 8 * len(host) - (REACH + 1) * period))
        dropped = max(len(host) - 2 * (REACH + 1) * self.link.cadu_length, 0)
        self._kept, self._kept_from = host[dropped:].copy(), origin + 8 * dropped
        return replace(found, bit_offset=found.bit_offset + origin, failed=found.failed + origin)
