"""Running a framer over a source, whole or a batch at a time."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from texels.runtime import CPU, AnyArray, move, to_host
from texels.telemetry._report import Report, SourceFiles
from texels.telemetry._sources import Source, inputs_of, load_source, name_of, open_stream, refill
from texels.telemetry.framing._framer import FramedPackets, Framer
from texels.telemetry.framing._framing import Framing
from texels.telemetry.framing._index import Index

FramedBuffer = tuple[np.ndarray, FramedPackets]  # bytes, and the packets in them


def index(source: Source, *, prefix: int = 0, sync: bytes | None = None) -> Index:
    """Find the CCSDS space packets in a file, a list of files, bytes or an array of uint8.

    Each packet follows the `sync` marker, if there is one, and then `prefix` bytes to skip.
    Damaged bytes are skipped too, and listed in the index's `report`.

    >>> import texels as tx
    >>> stream = b"".join(bytes([0, 81, 0xC0, n, 0, 189]) + bytes(190) for n in range(3))
    >>> found = tx.telemetry.index(stream)
    >>> found[:2].tolist(), found.packets(81).shape
    ([[0, 196, 81], [196, 196, 81]], (3, 196))
    """
    return index_whole(*load_source(source), Framing(prefix, sync))


def index_whole(data: AnyArray, files: SourceFiles, framing: Framing) -> Index:
    """Return the index of `data`, which holds the bytes of `files` end to end."""
    host, framer = move(to_host(data), CPU), framing.framer()
    bounds = pairwise([*files.starts, len(host)])
    return _join(data, files, [framer.flush(host[start:stop]) for start, stop in bounds])


def index_batches(
    source: Source, size: int, framing: Framing, size_per_type: int = 0
) -> Iterator[Index]:
    """Yield an index for each batch of about `size` bytes. Together they equal the whole's.

    Decoding has a fixed cost for each packet type in each batch. So small files share a batch, and
    a batch grows to `size_per_type` bytes for each packet ID of the stream.
    """
    if operator.index(size) < 1:
        raise ValueError(f"a batch must be at least 1 byte, not {size}")
    inputs, framer = inputs_of(source), framing.framer()
    files = SourceFiles([name_of(item) for item in inputs], [])

    def buffers() -> Iterator[FramedBuffer]:
        for item in inputs:
            files.starts.append(framer.state.position)
            yield from _frame_file(item, size, framer)

    return _batches(buffers(), files, size, size_per_type)


def index_file(
    item: Any, size: int, framer: Framer, files: SourceFiles, size_per_type: int = 0
) -> Iterator[Index]:
    """Do as `index_batches` does for one file, which is the last to have a start in `files`."""
    return _batches(_frame_file(item, size, framer), files, size, size_per_type)


def _frame_file(item: Any, size: int, framer: Framer) -> Iterator[FramedBuffer]:
    remainder, ended = np.empty(0, np.uint8), False
    with open_stream(item) as stream:
        while not ended:
            data, ended = refill(stream, remainder, size + framer.lookahead)
            framed = framer.flush(data) if ended else framer.feed(data)
            yield data[: framed.consumed], framed
            remainder = data[framed.consumed :]


def _batches(
    buffers: Iterator[FramedBuffer], files: SourceFiles, size: int, size_per_type: int
) -> Iterator[Index]:
    """Join consecutive buffers until there are enough bytes for a batch."""
    waiting: list[FramedBuffer] = []

    def take_waiting() -> Index:
        arrays, pieces = zip(*waiting, strict=True)
        waiting.clear()
        return _join(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), files, pieces)

    for data, framed in buffers:
        wanted, end = max(size, size_per_type * framed.id_count), framed.position + framed.consumed
        if waiting and end - waiting[0][1].position > wanted + size // 2:
            yield take_waiting()
        if len(data) < size // 2:
            # These are views of far larger arrays, which should not stay in memory while they wait.
            columns = {
                name: getattr(framed, name).copy() for name in ("offset", "length", "header")
            }
            data, framed = data.copy(), framed._replace(**columns)
        waiting.append((data, framed))
        if end - waiting[0][1].position >= wanted:
            yield take_waiting()
    if waiting:
        yield take_waiting()


def _join(data: AnyArray, files: SourceFiles, pieces: Sequence[FramedPackets]) -> Index:
    """Return one index for consecutive results of a framer, which consumed `data`."""
    first = pieces[0]
    offset, length, header = first.offset, first.length, first.header
    if len(pieces) > 1:
        offset = np.concatenate([p.offset + (p.position - first.position) for p in pieces])
        length = np.concatenate([piece.length for piece in pieces])
        header = np.concatenate([piece.header for piece in pieces])
    return Index(
        data,
        offset,
        length,
        Report(files, [group for piece in pieces for group in piece.findings]),
        header=header,
        identity=pieces[-1].common_id,
        base=first.position,
        first=first.first_packet,
    )
