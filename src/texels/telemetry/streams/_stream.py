"""`PacketStream`, which turns a framer's results into indexes whose order has been checked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from texels.io import FormatError
from texels.runtime import AnyArray, array_module, move, placement_of
from texels.telemetry._report import Report, SourceFiles
from texels.telemetry.framing._framer import FramedPackets, FramerState, WrongFraming
from texels.telemetry.framing._index import Index
from texels.telemetry.ordering._merge import merged
from texels.telemetry.ordering._segments import Segments
from texels.telemetry.ordering._sequence import OpenGaps, SequenceChecker
from texels.telemetry.streams._framing import Framing


@dataclass
class StreamState:
    """All that is remembered of a stream. It can be copied and pickled."""

    framer: FramerState | None = None
    sequence: SequenceChecker = field(default_factory=SequenceChecker)
    segments: Segments = field(default_factory=Segments)
    packet_count: int = 0
    file_starts: list[int] = field(default_factory=list)


class PacketStream:
    """One stream from its start, or from a `state` that another has reached."""

    def __init__(self, framing: Framing, state: StreamState | None = None) -> None:
        self.framing, self.state = framing, state or StreamState()
        self.framer = framing.framer(self.state.framer)
        self.state.framer = self.framer.state

    def index(
        self, data: AnyArray, files: SourceFiles, pieces: Sequence[FramedPackets], is_last: bool
    ) -> tuple[Index, OpenGaps | None]:
        """Return one index for consecutive results of the framer, which consumed `data`.

        Its gaps are returned too, and are not in its report until they go to `report_gaps`.
        """
        state, index = self.state, _join(data, files, pieces)
        if is_last:
            index.report._findings += self.framer.finish()
        if self.framing.merge:
            index = merged(index)
        gaps = state.sequence.check(index)
        index = self.with_segments(index, is_last)
        index._first_packet = state.packet_count
        state.packet_count += len(index)
        return index, gaps

    def with_segments(self, index: Index, is_last: bool) -> Index:
        """Join the segments of an index, or mark them to be reported, as the options ask."""
        state = self.state
        if self.framing.segments == "join":
            return state.segments.join(index, state.sequence.is_shared, is_last)
        if self.framing.segments is None:
            index._segment_rows = state.segments.rows_of_segments(index)
        return index


@contextmanager
def naming_file(name: str) -> Iterator[None]:
    """Give a framer's refusal the name of the file that it was reading."""
    try:
        yield
    except WrongFraming as error:
        raise FormatError(f"{name}: {error}") from None


def _join(data: AnyArray, files: SourceFiles, pieces: Sequence[FramedPackets]) -> Index:
    first, last = pieces[0], pieces[-1]
    offset, length, header, origin = first.offset, first.length, first.header, first.origin
    if first.data is not None:
        data = first.data
    if len(pieces) > 1:
        starts = [piece.position - first.position for piece in pieces]
        if first.data is not None:
            starts = np.cumsum([0, *(len(piece.data) for piece in pieces[:-1])]).tolist()  # type: ignore[arg-type]
            data = np.concatenate([piece.data for piece in pieces])
            origin = np.concatenate([piece.origin for piece in pieces])
        device = max(placement_of(piece.offset).device for piece in pieces)  # type: ignore[union-attr]
        join = array_module(device).concatenate
        offset = join([move(p.offset, device) + at for p, at in zip(pieces, starts, strict=True)])
        length = join([move(piece.length, device) for piece in pieces])
        header = join([move(piece.header, device) for piece in pieces])
    ids = first.ids if len(pieces) == 1 else list({k for piece in pieces for k in piece.ids})
    index = Index(
        data,
        offset,
        length,
        Report(files, [group for piece in pieces for group in piece.findings]),
        header=header,
        identity=ids[0] if len(ids) == 1 else None,
        base=first.position,
        origin=origin,
    )
    index._end = last.position + last.consumed
    index._length_range = last.length_range
    return index
