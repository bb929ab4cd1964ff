"""The protocol that every way of cutting a stream into packets follows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from texels.runtime import Native
from texels.telemetry._report import FindingColumns

Reread = Callable[[], Iterator[np.ndarray]]
"""A function that yields the bytes of a file again from its start, in blocks."""


class WrongFraming(ValueError):
    """The bytes are not framed as the options say. The caller adds the name of the file."""


class FramedPackets(NamedTuple):
    """The packets in the bytes that one call of a framer consumed.

    The columns are on the device that found them.
    """

    position: int  # where those bytes start in the stream
    consumed: int
    offset: Native  # of each primary header, from `position` or in `data`
    length: Native
    header: Native  # the first 32 bits of each packet
    ids: Sequence[int]  # these include every value of the first 16 bits, if there are any
    findings: list[FindingColumns]
    length_range: tuple[int, int] | None = None  # bounds on the lengths, if they are known
    data: np.ndarray | None = None  # the packets, if they had to be reassembled
    origin: np.ndarray | None = None  # and then, where each one starts in the stream


@dataclass
class FramerState:
    """All that a framer remembers between calls. Each kind of framer adds its own fields.

    A state can be copied and pickled, so that another process can go on from the same point.
    """

    position: int = 0  # the bytes of the stream that have been consumed

    def advance(
        self,
        consumed: int,
        columns: tuple[Native, Native, Native],
        ids: Sequence[int],
        findings: list[FindingColumns],
        length_range: tuple[int, int] | None = None,
    ) -> FramedPackets:
        """Move past some bytes, and return the result for them."""
        self.position += consumed
        start = self.position - consumed
        return FramedPackets(start, consumed, *columns, ids, findings, length_range)


class Framer(Protocol):
    """Finds the packets of one stream, which may arrive in any number of buffers and files.

    A framer consumes a leading part of each buffer, and the caller starts the next buffer with the
    rest. Except with `drain`, the packets found do not depend on where the buffers are cut.
    """

    @property
    def lookahead(self) -> int:
        """The most bytes that `feed` or `drain` leaves unconsumed."""

    @property
    def state(self) -> FramerState:
        """The state after the latest call."""

    def start_file(self, head: np.ndarray, reread: Reread | None) -> None:
        """Look at the first bytes of a file. `reread` is `None` if it can be read only once."""

    def feed(self, data: np.ndarray) -> FramedPackets:
        """Frame as much of `data` as can be decided before the bytes after it are known."""

    def drain(self, data: np.ndarray) -> FramedPackets:
        """Frame all the packets that have arrived whole, on the evidence so far."""

    def flush(self, data: np.ndarray) -> FramedPackets:
        """Frame all of `data`, which ends a file."""

    def whole_file(self, data: Native, is_last: bool) -> list[FramedPackets]:
        """Do as `start_file` and `flush` do, for a whole file on either device."""

    def finish(self) -> list[FindingColumns]:
        """Return the findings for what the end of the stream leaves unfinished."""
