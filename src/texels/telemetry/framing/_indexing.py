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


def index_batches(source: Source, size: int, framing: Framing) -> Iterator[Index]:
    """Yield an index for each batch of about `size` bytes. Together they equal the whole's."""
    if operator.index(size) < 1:
        raise ValueError(f"a batch must be at least 1 byte, not {size}")
    inputs, framer = inputs_of(source), framing.framer()
    files = SourceFiles([name_of(item) for item in inputs], [])
    for item in inputs:
        files.starts.append(framer.state.position)
        yield from index_file(item, size, framer, files)


def index_file(item: Any, size: int, framer: Framer, files: SourceFiles) -> Iterator[Index]:
    """Yield an index for each batch of one file, which is the last to have a start in `files`."""
    remainder, ended = np.empty(0, np.uint8), False
    with open_stream(item) as stream:
        while not ended:
            data, ended = refill(stream, remainder, size + framer.lookahead)
            framed = framer.flush(data) if ended else framer.feed(data)
            yield _join(data[: framed.consumed], files, [framed])
            remainder = data[framed.consumed :]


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
