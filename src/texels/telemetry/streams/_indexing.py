"""Running a framer over a source, whole or a batch at a time."""

import operator
import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import AnyArray, Call
from texels.telemetry._live import BREAKS, arrivals, is_address, is_live, open_feed
from texels.telemetry._report import Report, SourceFiles
from texels.telemetry._sources import (
    Source,
    inputs_of,
    load_source,
    name_of,
    open_stream,
    refill,
    rereader,
)
from texels.telemetry.frames._format import FrameFormat
from texels.telemetry.framing._framer import FramedPackets, Framer
from texels.telemetry.framing._index import Index
from texels.telemetry.ordering._sequence import OpenGaps, report_gaps
from texels.telemetry.streams._framing import Framing
from texels.telemetry.streams._stream import PacketStream, naming_file


class FramedBuffer(NamedTuple):
    """Bytes, and the packets in them. A live buffer must not wait for others to make up a batch."""

    data: np.ndarray
    framed: FramedPackets
    is_live: bool = False
    ends_stream: bool = False


def index(
    source: Source,
    *,
    prefix: int = 0,
    sync: bytes | None = None,
    frames: FrameFormat | None = None,
    segments: str = "keep",
    merge: bool = False,
) -> Index:
    """Find the CCSDS space packets in a file, a list of files, bytes or an array of uint8.

    Each packet follows the `sync` marker, if there is one, and then `prefix` bytes to skip.
    Damaged bytes are skipped too, and listed in the index's `report`. If the source holds transfer
    frames, describe them with `frames`. `segments="join"` makes one packet of each group of
    segments. `merge` puts passes that overlap in order, and keeps one copy of each packet.

    >>> import texels as tx
    >>> stream = b"".join(bytes([0, 81, 0xC0, n, 0, 189]) + bytes(190) for n in range(3))
    >>> found = tx.telemetry.index(stream)
    >>> found[:2].tolist(), found.packets(81).shape
    ([[0, 196, 81], [196, 196, 81]], (3, 196))
    """
    return index_whole(*load_source(source), Framing(prefix, sync, frames, segments, merge))


def index_whole(data: AnyArray, files: SourceFiles, framing: Framing | PacketStream) -> Index:
    """Return the index of `data`, which holds the bytes of `files` end to end."""
    stream = framing if isinstance(framing, PacketStream) else PacketStream(framing)
    with Call(data) as call:
        native, pieces = call.read(call.view(data, "the source")), []
        bounds = pairwise([*files.starts, len(native)])
        for name, (start, stop) in zip(files.names, bounds, strict=True):
            with naming_file(name):
                pieces += stream.framer.whole_file(native[start:stop], stop == len(native))
        found, gaps = stream.index(data, files, pieces, is_last=True)
    if gaps:
        report_gaps(gaps)
    return found


def index_batches(
    source: Source,
    size: int,
    stream: PacketStream,
    size_per_type: int = 0,
    follow: bool = False,
    stop: threading.Event | None = None,
) -> Iterator[Index]:
    """Yield an index for each batch of about `size` bytes. Together they equal the whole's.

    Decoding has a fixed cost for each packet type in each batch. So small files share a batch, and
    a batch grows to `size_per_type` bytes for each packet ID of the stream. With `follow`, the last
    file is read as it grows. A live source is read until it ends, or until `stop` is set, and
    gives an empty index now and then while nothing arrives.
    """
    if operator.index(size) < 1:
        raise ValueError(f"a batch must be at least 1 byte, not {size}")
    inputs, framer = inputs_of(source), stream.framer
    if stream.framing.merge:
        if follow or any(is_address(item) and item != "-" for item in inputs):
            raise ValueError("merging needs all the packets first, so it cannot take a live source")
        return _slices(index_whole(*load_source(inputs), stream), size)
    files = SourceFiles([name_of(item) for item in inputs], stream.state.file_starts)

    def buffers() -> Iterator[FramedBuffer]:
        for number, item in enumerate(inputs, 1):
            files.starts.append(framer.state.position)
            is_last = number == len(inputs)
            with naming_file(name_of(item)):
                if is_live(item) or (follow and is_last):
                    yield from _frame_live(item, size, framer, is_last, stop)
                else:
                    yield from _frame_file(item, size, framer, is_last)

    return _batches(buffers(), stream, files, size, size_per_type)


def index_file(
    item: Any, size: int, stream: PacketStream, files: SourceFiles, size_per_type: int = 0
) -> Iterator[Index]:
    """Do as `index_batches` does for one file, which is the last to have a start in `files`."""
    buffers = _frame_file(item, size, stream.framer, len(files.starts) == len(files.names))
    with naming_file(files.names[len(files.starts) - 1]):
        yield from _batches(buffers, stream, files, size, size_per_type)


def _frame_file(item: Any, size: int, framer: Framer, is_last: bool) -> Iterator[FramedBuffer]:
    remainder, ended, is_first = np.empty(0, np.uint8), False, True
    with open_stream(item) as stream:
        reread = rereader(item, stream)
        while not ended:
            data, ended = refill(stream, remainder, size + framer.lookahead)
            if is_first:
                framer.start_file(data, reread)
            framed, is_first = framer.flush(data) if ended else framer.feed(data), False
            yield FramedBuffer(data[: framed.consumed], framed, False, ended and is_last)
            remainder = data[framed.consumed :]


def _frame_live(
    item: Any, size: int, framer: Framer, is_last: bool, stop: threading.Event | None
) -> Iterator[FramedBuffer]:
    remainder = np.empty(0, np.uint8)
    framer.start_file(remainder, None)
    with open_feed(item, follow=True) as feed:
        yield FramedBuffer(remainder, framer.drain(remainder), True)  # Earlier files must not wait.
        try:
            for arrived in arrivals(feed, size, stop):
                data = np.concatenate([remainder, np.frombuffer(arrived, np.uint8)])
                framed = framer.drain(data)
                yield FramedBuffer(data[: framed.consumed], framed, True)
                remainder = data[framed.consumed :]
        except BREAKS as error:
            yield FramedBuffer(remainder, framer.flush(remainder), True, True)
            if isinstance(error, OSError):
                error.filename = name_of(item)
            raise
    yield FramedBuffer(remainder, framer.flush(remainder), True, is_last)


def _groups(
    buffers: Iterator[FramedBuffer], size: int, size_per_type: int
) -> Iterator[list[FramedBuffer]]:
    """Gather consecutive buffers until there are enough bytes for a batch."""
    waiting: list[FramedBuffer] = []
    for buffer in buffers:
        data, framed = buffer[:2]
        wanted, end = max(size, size_per_type * len(framed.ids)), framed.position + framed.consumed
        if waiting and end - waiting[0].framed.position > wanted + size // 2:
            yield waiting
            waiting = []
        if len(data) < size // 2:
            # These are views of far larger arrays, which should not stay in memory while they wait.
            columns = {
                name: getattr(framed, name).copy() for name in ("offset", "length", "header")
            }
            buffer = buffer._replace(data=data.copy(), framed=framed._replace(**columns))
        waiting.append(buffer)
        if buffer.is_live or end - waiting[0].framed.position >= wanted:
            yield waiting
            waiting = []
    if waiting:
        yield waiting


def _batches(
    buffers: Iterator[FramedBuffer],
    stream: PacketStream,
    files: SourceFiles,
    size: int,
    size_per_type: int,
) -> Iterator[Index]:
    """Yield the indexes. Unless it is live, one with gaps waits for the next, which may fill them."""
    held: tuple[Index, OpenGaps] | None = None
    for group in _groups(buffers, size, size_per_type):
        arrays, pieces, *_ = zip(*group, strict=True)
        data, last = arrays[0] if len(arrays) == 1 else np.concatenate(arrays), group[-1]
        found, gaps = stream.index(data, files, pieces, last.ends_stream)
        if held:
            report_gaps(held[1], found)
            yield held[0]
        held = (found, gaps) if gaps and not last.is_live else None
        if gaps and not held:
            report_gaps(gaps)
        if not held:
            yield found
    if held:
        report_gaps(held[1])
        yield held[0]


def _slices(whole: Index, size: int) -> Iterator[Index]:
    """Cut an index into batches. The first has all its findings."""
    cuts = np.flatnonzero(np.diff(np.cumsum(whole.length) // size)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(whole)]):
        part = whole._take(slice(start, stop))
        part._first_packet = start
        part.report = Report(whole.report._files) if start else whole.report
        yield part
