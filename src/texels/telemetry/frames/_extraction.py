"""The kernel that reassembles packets from the packet zones of frames."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, byteswap, cast, count, either, loop, when
from texels.runtime import Native, compiled
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    HEADER_BYTES,
    IDLE_APID,
    LENGTH_BIAS,
    MAX_PACKET_BYTES,
    VALID_IDS,
)

ENCAPSULATION_FILL = 0xE0  # an idle encapsulation packet of one byte
# Why bytes were lost.
INTERRUPTED, POINTER_DISAGREES, NO_HEADER, NOT_A_PACKET = range(4)
NO_APID = -1


@dataclass(frozen=True)
class Zones:
    """A row for each frame that holds packets. `start` is its packet zone's byte in the data."""

    start: Native
    size: Native
    first_header: Native  # from `start`; it equals `size` if no packet starts in the frame
    position: Native  # of the zone in the stream
    slot: Native  # the row of `Partials` for its virtual channel
    after_loss: Native


@dataclass(frozen=True)
class Partials:
    """For each virtual channel, the packet that continues in its next frame.

    Its first `size` bytes are in `memory` from `start`. If its header was lost, they are only
    counted, in `headless`.
    """

    memory: Native
    start: Native
    size: Native
    headless: Native
    position: Native


@dataclass(frozen=True)
class Extracted:
    """The packets end to end with a row for each, and rows of (reason, position, bytes, APID)."""

    data: Native
    offset: Native
    length: Native
    header: Native
    position: Native
    losses: Native
    totals: Native  # of bytes, packets and losses


def _word(memory: Array, at: int, dtype: type[np.unsignedinteger] = np.uint16) -> Value:
    return byteswap(memory.load(at, np.dtype(dtype).itemsize).view(dtype))


def _stated_length(packet: Array) -> Value:
    return _word(packet, 4).astype(np.int64) + LENGTH_BIAS


def _is_zero(memory: Array, size: Value) -> Value:
    def is_zero_at(k: Value) -> Value:
        return either(k < size, lambda: memory[k] == 0, lambda: cast(False, np.bool_))

    is_zero: Value = loop(is_zero_at, lambda k: k + 1, cast(0, np.int64)) == size
    return is_zero


class _Channel(NamedTuple):
    """The operations on one virtual channel's partial packet, inside the kernel."""

    partials: Partials
    slot: Value
    out: Extracted

    @property
    def memory(self) -> Array:
        memory: Array = self.partials.memory.shifted(self.partials.start[self.slot])
        return memory

    def lose(self, reason: int, position: Value, size: Value, apid: Value | int) -> None:
        for k, value in enumerate((reason, position, size, apid)):
            self.out.losses[self.out.totals[2], k] = value
        self.out.totals[2] += 1

    def emit(self, packet: Array, length: Value, position: Value) -> None:
        """Append a whole packet, unless it is idle or its header is all zeros."""
        out, header = self.out, _word(packet, 0, np.uint32)
        is_fill = (header == 0) & (length == LENGTH_BIAS)
        with when(~is_fill & (header >> 16 & APID_MASK != IDLE_APID), likely=True):
            at, row = out.totals[0], out.totals[1]
            out.data.shifted(at).copy_from(packet, length)
            out.offset[row], out.length[row], out.header[row] = at, length, header
            out.position[row] = position
            out.totals[0], out.totals[1] = at + length, row + 1

    def abandon(self, reason: int) -> None:
        """Drop the partial packet, and report it unless it is idle or fill."""
        partials, slot = self.partials, self.slot
        size, position = partials.size[slot], partials.position[slot]
        with when(partials.headless[slot] > 0):
            self.lose(NO_HEADER, position, partials.headless[slot], NO_APID)
        with when(~_is_zero(self.memory, size)):
            apid: Any = either(
                size > 1,
                lambda: _word(self.memory, 0).astype(np.int64) & APID_MASK,
                lambda: NO_APID,
            )
            with when(apid != IDLE_APID):
                self.lose(reason, position, size, apid)
        partials.size[slot], partials.headless[slot] = 0, 0

    def extend(self, zone: Array, size: Value, ends_here: Value) -> None:
        """Add the bytes before a frame's first header to the partial packet."""
        partials, slot, memory = self.partials, self.slot, self.memory
        memory.shifted(partials.size[slot]).copy_from(zone, size)
        total = partials.size[slot] + size
        partials.size[slot] = total
        length = either(total >= HEADER_BYTES, lambda: _stated_length(memory), lambda: total + 1)
        with when((total >= length) | ends_here):
            fits = either(
                total >= length,
                lambda: _is_zero(memory.shifted(length), total - length),
                lambda: cast(False, np.bool_),
            )
            with when(fits):
                self.emit(memory, length, partials.position[slot])
                partials.size[slot] = 0
            self.abandon(POINTER_DISAGREES)

    def skip(self, zone: Array, size: Value, position: Value, ends_here: Value) -> None:
        """Count the bytes before a frame's first header, when their packet's start was lost."""
        partials, slot = self.partials, self.slot
        with when(~_is_zero(zone, size)):
            with when(partials.headless[slot] == 0):
                partials.position[slot] = position
            partials.headless[slot] += size
        with when(ends_here & (partials.headless[slot] > 0)):
            self.abandon(NO_HEADER)

    def take_packets(self, zone: Array, first: Value, size: Value, position: Value) -> None:
        """Take the packets that start in a frame. The last may become the partial packet."""

        def take(at: Value) -> Value:
            packet, left = zone.shifted(at), size - at

            def whole() -> Value:
                self.emit(packet, length, position + at)
                end: Value = at + length
                return end

            def partial() -> Value:
                self.memory.copy_from(packet, left)
                self.partials.size[self.slot] = left
                self.partials.position[self.slot] = position + at
                return size

            def unknown() -> Value:
                with when(packet[0] != ENCAPSULATION_FILL):
                    self.lose(NOT_A_PACKET, position + at, left, NO_APID)
                return either(packet[0] == ENCAPSULATION_FILL, lambda: at + 1, lambda: size)

            length: Any = either(
                left >= HEADER_BYTES, lambda: _stated_length(packet), lambda: MAX_PACKET_BYTES
            )
            is_packet = packet[0] < VALID_IDS >> 8
            return either(is_packet, lambda: either(length <= left, whole, partial), unknown, True)

        loop(lambda at: at < size, take, first)


@compiled(host_only=True, serial=True, grain=1024)
def extract_packets(
    span: Span, data: Array, zones: Zones, partials: Partials, out: Extracted
) -> None:
    """Append each packet when its last byte arrives. An item is a frame."""

    def take(frame: Value) -> None:
        channel, zone = _Channel(partials, zones.slot[frame], out), data.shifted(zones.start[frame])
        size, first = (
            column[frame].astype(np.int64) for column in (zones.size, zones.first_header)
        )
        position = zones.position[frame]
        with when(zones.after_loss[frame], likely=False):
            channel.abandon(INTERRUPTED)
        either(
            partials.size[channel.slot] > 0,
            lambda: channel.extend(zone, first, first < size),
            lambda: channel.skip(zone, first, position, first < size),
        )
        channel.take_packets(zone, first, size, position)

    for frame in count(span.first, span.first + span.length):
        take(frame)
