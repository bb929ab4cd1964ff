"""The framer for packets that are carried in transfer frames."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texels.coding import MARKER, Link, LinkDecoder, crc_of_runs
from texels.runtime import CPU, Native, to_host
from texels.telemetry._report import FindingColumns, finding_columns
from texels.telemetry.frames._alignment import REACH, Aligner
from texels.telemetry.frames._channels import Demultiplexer
from texels.telemetry.frames._format import FrameFormat
from texels.telemetry.frames._headers import TM, correct_aos_headers, read_headers
from texels.telemetry.frames._recognition import describe_frames
from texels.telemetry.framing._framer import FramedPackets, FramerState, WrongFraming

FRAMES_JUDGED = 8  # the fewest from which it can be told that the options are wrong


@dataclass
class TransferFrameState(FramerState):
    """The virtual channels, and for CADUs the decoder of the present file."""

    demultiplexer: Demultiplexer = field(default_factory=Demultiplexer)
    identifier: int | None = None  # the version and the spacecraft of bare frames
    link_decoder: LinkDecoder | None = None
    file_start: int = 0
    accounted_bits: int = 0  # of the present file, which are in a CADU or have been reported


class Received(NamedTuple):
    """Rows of frames, with the position of each in the stream, and the bytes that they took."""

    frames: np.ndarray
    position: np.ndarray
    corrected: np.ndarray
    consumed: int
    findings: list[FindingColumns]


class TransferFrameFramer:
    """A `Framer` that copies packets out of frames. A packet may continue in the next file."""

    def __init__(self, format: FrameFormat, prefix: int, state: TransferFrameState) -> None:
        self.format, self.prefix, self.state = format, prefix, state
        self.lookahead = REACH * (prefix + format.length)

    def feed(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, at_once=False, ends_file=False)

    def drain(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, at_once=True, ends_file=False)

    def flush(self, data: np.ndarray) -> FramedPackets:
        return self._frame(data, at_once=True, ends_file=True)

    def whole_file(self, data: Native, is_last: bool) -> list[FramedPackets]:
        return [self.flush(to_host(data))]

    def start_file(self, head: np.ndarray, reread: object) -> None:
        """Do nothing, since frames are judged as they come."""

    def finish(self) -> list[FindingColumns]:
        findings = self.state.demultiplexer.finish()
        if present := self.format._unchosen(self.state.demultiplexer.channels):
            detail = f"no frame has a chosen virtual channel; they have {present}"
            findings += finding_columns("frame", detail, self.state.position - 1, 0, -1, 0)
        return findings

    def _frame(self, data: np.ndarray, at_once: bool, ends_file: bool) -> FramedPackets:
        state, link = self.state, self.format.link
        received = (
            self._decode(link, data, at_once, ends_file)
            if link
            else self._cut(data, at_once, ends_file)
        )
        frames, position, corrected, consumed, findings = received
        rows, first_bytes = (
            np.arange(len(frames)),
            frames[:, :8].view(np.uint64).copy().view(np.uint8),
        )
        rejected = np.zeros(len(frames), bool)

        def reject(mask: np.ndarray, detail: str) -> None:
            at = position[mask & ~rejected]
            findings.extend(finding_columns("frame", detail, at, self.format.length, -1, 0))
            rejected[mask] = True

        if self.format.fhec:
            if not state.demultiplexer.channels:
                self._check_options(data, rows[:0], first_bytes[:, 0] >> 6)
            symbols = correct_aos_headers(first_bytes)
            reject(symbols < 0, "a frame's header has more errors than its check can correct")
            if (symbols > 0).any():
                frames, corrected = frames.copy(), corrected + np.maximum(symbols, 0)
                frames[:, :8] = first_bytes
        if self.format.crc:
            # The CRC of a frame that ends with its own CRC is 0.
            runs = rows * frames.strides[0], np.full(len(rows), self.format.length)
            reject(
                crc_of_runs(CPU, "crc16", frames[:1].reshape(-1), *runs) != 0,
                "a frame fails its CRC",
            )
        headers, chosen = (
            read_headers(frames, first_bytes, self.format),
            self.format.virtual_channels,
        )
        if not state.demultiplexer.channels:
            self._check_options(data, headers.channel[~rejected], headers.version[~rejected])
        wanted = (
            np.isin(headers.virtual_channel, list(chosen)) if chosen else np.ones(len(rows), bool)
        )
        reject(wanted & ~headers.has_packets & ~headers.is_idle, "a frame holds no packets")
        reject(wanted & ~headers.is_valid, "a frame's version or first header pointer is not valid")
        columns = rows, position, corrected, wanted
        if rejected.any():
            headers, columns = headers.take(~rejected), tuple(c[~rejected] for c in columns)  # type: ignore[assignment]
        out, losses = state.demultiplexer.add(frames, columns[0], headers, *columns[1:])
        least, most = (
            (int(out.header.min()) >> 16, int(out.header.max()) >> 16)
            if len(out.header)
            else (0, 0)
        )
        ids = [least] if least == most else np.flatnonzero(np.bincount(out.header >> 16)).tolist()
        return state.advance(
            consumed,
            (out.offset, out.length, out.header),
            ids if len(out.header) else [],
            findings + losses,
        )._replace(data=out.data, origin=out.position)

    def _check_options(self, data: np.ndarray, channels: np.ndarray, versions: np.ndarray) -> None:
        """Refuse options that the first frames of the stream contradict."""
        format, spacecraft = self.format, channels[:256] >> 6
        if len(versions) and (versions == TM).mean() > 0.9 and (format.insert_zone or format.fhec):
            raise WrongFraming("these are TM frames, which have no insert zone or header check")
        if format.link is None and len(spacecraft) >= FRAMES_JUDGED:
            if np.unique(spacecraft, return_counts=True)[1].max() > len(spacecraft) // 4:
                return
            hint = describe_frames(data) or "their headers differ from one to the next"
            if not hint.endswith(f" {format.length}"):
                raise WrongFraming(f"the frames do not have {format.length} bytes: {hint}")

    def _cut(self, data: np.ndarray, at_once: bool, ends_file: bool) -> Received:
        """Take the frames that lie end to end, each after the prefix."""
        state, stride, first = self.state, self.prefix + self.format.length, 0
        aligner = Aligner(data, self.prefix, self.format.length)
        if state.identifier is None:
            first, state.identifier = aligner.first_frame() or (0, None)
        runs, skipped, consumed = aligner.align(first, state.identifier, at_once, ends_file)
        if ends_file and consumed < len(data):
            skipped, consumed = [*skipped, (consumed, len(data) - consumed, True)], len(data)
        places, sizes, is_cut = np.array(skipped, np.int64).reshape(-1, 3).T
        findings = []
        for kind, detail, mask in (
            ("frame", "a frame is cut off after {} bytes", is_cut == 1),
            ("stray", "{} bytes are in no frame", is_cut == 0),
        ):
            at = state.position + places[mask]
            findings += finding_columns(kind, detail, at, sizes[mask], -1, sizes[mask])
        parts = [data[at : at + count * stride] for at, count in runs if count] or [data[:0]]
        rows = (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(-1, stride)
        starts = [at + stride * np.arange(count) for at, count in runs or [(0, 0)]]
        position = state.position + self.prefix + np.concatenate(starts)
        corrected = np.zeros(len(rows), np.int32)
        return Received(rows[:, self.prefix :], position, corrected, consumed, findings)

    def _decode(self, link: Link, data: np.ndarray, at_once: bool, ends_file: bool) -> Received:
        """Take the frames out of CADUs, and report the bytes that are in none."""
        state = self.state
        if state.link_decoder is None:
            state.link_decoder = LinkDecoder(link)
            state.file_start, state.accounted_bits = state.position, 0
        found = state.link_decoder.flush(data) if at_once else state.link_decoder.feed(data)
        start, starts = state.file_start, np.union1d(found.bit_offset, found.failed)
        frame_bits = state.link_decoder.frame_bits
        ends = np.append(state.accounted_bits, starts + frame_bits)
        state.accounted_bits = int(ends[-1])
        if ends_file:
            starts = np.append(starts, 8 * (state.position + len(data) - start))
            state.link_decoder = None
        sizes = (starts - ends[: len(starts)]) // 8
        stray, sizes = start + ends[: len(starts)][sizes > 0] // 8, sizes[sizes > 0]
        findings = finding_columns("stray", "{} bytes are in no frame", stray, sizes, -1, sizes)
        detail = "a frame has more errors than its Reed-Solomon code can correct"
        findings += finding_columns(
            "frame", detail, start + found.failed // 8, frame_bits // 8, -1, 0
        )
        position = start + found.bit_offset // 8 + len(MARKER)
        return Received(found.frames, position, found.corrected, len(data), findings)
