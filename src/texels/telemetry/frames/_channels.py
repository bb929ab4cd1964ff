"""Virtual channels: their frame counts, and the packets that continue from frame to frame."""

from dataclasses import dataclass, field

import numpy as np

from texels.runtime import CPU
from texels.telemetry._report import FindingColumns, finding_columns
from texels.telemetry.frames import _extraction as extraction
from texels.telemetry.frames._extraction import Extracted, Partials, Zones, extract_packets
from texels.telemetry.frames._headers import (
    AOS,
    AOS_IDLE_CHANNEL,
    NO_PACKET_STARTS,
    FrameHeaders,
    split_channel,
)
from texels.telemetry.framing._primary_header import (
    APID_MASK,
    IDLE_APID,
    LENGTH_BIAS,
    MAX_PACKET_BYTES,
    group_rows,
)

LOSSES = {
    extraction.INTERRUPTED: ("cut", "a packet is cut off after {} bytes by the loss of a frame"),
    extraction.POINTER_DISAGREES: (
        "cut",
        "a packet's length disagrees with the first header pointer after {} bytes",
    ),
    extraction.NO_HEADER: ("stray", "{} bytes end a packet whose start was not received"),
    extraction.NOT_A_PACKET: ("stray", "{} bytes of a frame are not space packets"),
}


@dataclass
class VirtualChannel:
    """The totals of one virtual channel, and what its next frame continues."""

    frames: int = 0
    idle: int = 0
    lost: int = 0
    corrected: int = 0
    last_count: int = -1
    last_frame: bytes = b""
    is_interrupted: bool = False  # frames have been lost since the last one that held packets
    partial: bytes = b""
    headless: int = 0
    position: int = 0  # of the partial packet in the stream


@dataclass
class Demultiplexer:
    """Turns good frames into packets. `channels` is by version, spacecraft and virtual channel."""

    channels: dict[tuple[int, int, int], VirtualChannel] = field(default_factory=dict)

    def add(
        self,
        frames: np.ndarray,
        rows: np.ndarray,
        headers: FrameHeaders,
        position: np.ndarray,
        corrected: np.ndarray,
        wanted: np.ndarray,
    ) -> tuple[Extracted, list[FindingColumns]]:
        """Take these `rows` of frames. Packets are taken only from those that are `wanted`."""
        slot, after_loss = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        is_idle, present, findings = headers.is_idle, list[VirtualChannel](), []
        taken = wanted & ~is_idle
        for number, own in group_rows(headers.channel):
            key = version, _, virtual = split_channel(number)
            channel = self.channels.setdefault(key, VirtualChannel())
            slot[own], carries_data = len(present), channel.frames > channel.idle
            present.append(channel)
            channel.frames += len(own)
            channel.idle += int(np.count_nonzero(is_idle[own]))
            channel.corrected += int(corrected[own].sum())
            if virtual == AOS_IDLE_CHANNEL:
                continue
            modulus = 1 << (24 if version == AOS else 8)
            counts = headers.counter[own]
            first = counts[0] - 1 if channel.last_count < 0 else channel.last_count
            skipped = (np.diff(counts, prepend=first) - 1) % modulus
            repeated = _repeats(frames, rows[own], skipped == modulus - 1, channel.last_frame)
            channel.last_count, channel.last_frame = (
                int(counts[-1]),
                frames[rows[own[-1]]].tobytes(),
            )
            # A count that stands still is one that the spacecraft does not keep.
            broken = (skipped > 0) & (skipped < modulus - 1)
            taken[own[repeated]] = False
            if channel.is_interrupted or broken.any() or repeated.any():
                breaks = np.cumsum(broken) + channel.is_interrupted
                seen = np.append(0, breaks[taken[own]])
                after_loss[own[taken[own]]] = np.diff(seen) > 0
                channel.is_interrupted = bool(breaks[-1] > seen[-1])
                went_back = broken & (skipped >= 1 << 23)
                channel.lost += int(skipped[broken & ~went_back].sum())
                matters = wanted[own] & (carries_data | (np.cumsum(~is_idle[own]) > 0))
                for kind, detail, mask, value in (
                    ("lost", "the frame count skips {}", broken & ~went_back, skipped),
                    ("frame", "the frame count goes back to {}", went_back, counts),
                    ("frame", "frame {} comes twice, and is used once", repeated, counts),
                ):
                    at, detail = (
                        position[own[mask & matters]],
                        f"virtual channel {virtual}: {detail}",
                    )
                    size = frames.shape[1]
                    findings += finding_columns(kind, detail, at, size, -1, value[mask & matters])
        size = headers.zone_end - headers.zone_start
        first_header = np.where(headers.pointer == NO_PACKET_STARTS, size, headers.pointer)
        starts = (base + headers.zone_start for base in (rows * frames.strides[0], position))
        columns = next(starts), size, first_header, next(starts), slot, after_loss
        out = _extract(frames, Zones(*(column[taken] for column in columns)), present)
        return out, findings + _loss_findings(out.losses)

    def finish(self) -> list[FindingColumns]:
        """Report the packets that the end of the stream cuts off."""
        findings = []
        for channel in self.channels.values():
            size, at = len(channel.partial), channel.position
            apid = int.from_bytes(channel.partial[:2]) & APID_MASK if size > 1 else -1
            if any(channel.partial) and apid != IDLE_APID:
                detail = "a packet is cut off after {} bytes"
                findings += finding_columns("cut", detail, at, size, apid, size)
            if size := channel.headless:
                findings += finding_columns(*LOSSES[extraction.NO_HEADER], at, size, -1, size)
            channel.partial, channel.headless = b"", 0
        return findings


def _repeats(
    frames: np.ndarray, rows: np.ndarray, same_count: np.ndarray, last: bytes
) -> np.ndarray:
    """Return which of a channel's frames are copies of the one before."""
    repeated = np.zeros(len(rows), bool)
    if same_count.any():
        later = np.flatnonzero(same_count[1:]) + 1
        repeated[later] = (frames[rows[later]] == frames[rows[later - 1]]).all(axis=1)
        repeated[0] = frames[rows[0]].tobytes() == last
    return repeated


def _extract(frames: np.ndarray, zones: Zones, channels: list[VirtualChannel]) -> Extracted:
    """Run the kernel, with each channel's partial packet taken from its state and put back."""
    sizes = np.array([len(channel.partial) for channel in channels], np.int64)
    arriving = sizes + np.bincount(zones.slot, minlength=len(channels)) * frames.shape[1]
    room = np.minimum(arriving, MAX_PACKET_BYTES + frames.shape[1])
    memory, starts = np.empty(room.sum(), np.uint8), np.cumsum(room) - room
    for channel, start in zip(channels, starts.tolist(), strict=True):
        memory[start : start + len(channel.partial)] = np.frombuffer(channel.partial, np.uint8)
    headless = np.array([channel.headless for channel in channels], np.int64)
    positions = np.array([channel.position for channel in channels], np.int64)
    # These are bounds. Memory that is never written is never really allocated.
    size, frame_count = int(arriving.sum()), len(zones.slot)
    rows = (
        np.empty(size // LENGTH_BIAS, kind) for kind in (np.int64, np.int32, np.uint32, np.int64)
    )
    losses, totals = np.empty((3 * frame_count, 4), np.int64), np.zeros(3, np.int64)
    out = Extracted(np.empty(size, np.uint8), *rows, losses, totals)  # type: ignore[call-arg]
    partials = Partials(memory, starts, sizes, headless, positions)
    extract_packets.run(CPU, frame_count, frames[:1].reshape(-1), zones, partials, out)
    for k, channel in enumerate(channels):
        channel.partial = memory[starts[k] : starts[k] + sizes[k]].tobytes()
        channel.headless, channel.position = int(headless[k]), int(positions[k])
    columns = (column[: totals[1]] for column in (out.offset, out.length, out.header, out.position))
    return Extracted(out.data[: totals[0]], *columns, losses[: totals[2]], totals)  # type: ignore[call-arg]


def _loss_findings(losses: np.ndarray) -> list[FindingColumns]:
    findings = []
    for reason, rows in group_rows(losses[:, 0]):
        _, position, size, apid = losses[rows].T
        findings += finding_columns(*LOSSES[reason], position, size, apid, size)
    return findings
