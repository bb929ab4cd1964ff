"""The protocol that every way of cutting a stream into packets follows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from texels.telemetry._report import FindingColumns


@dataclass
class FramerState:
    """All that a framer remembers between calls. Each kind of framer adds its own fields.

    A state can be copied and pickled, so that another process can go on from the same point.
    """

    position: int = 0  # the bytes of the stream that have been consumed
    packet_count: int = 0


class FramedPackets(NamedTuple):
    """The packets in the bytes that one call of a framer consumed."""

    position: int  # where those bytes start in the stream
    consumed: int
    first_packet: int  # the number of packets before them
    offset: np.ndarray  # of each primary header, from `position`
    length: np.ndarray
    header: np.ndarray  # the first 32 bits of each packet
    common_id: int | None  # the first 16 bits, if every packet so far has had the same
    id_count: int  # how many different values of the first 16 bits there have been so far
    findings: list[FindingColumns]


class Framer(Protocol):
    """Finds the packets of one stream, which may arrive in any number of buffers and files.

    A framer copies no bytes. It consumes a leading part of each buffer, and the caller starts the
    next buffer with the rest. The packets found do not depend on where the buffers are cut.
    """

    @property
    def lookahead(self) -> int:
        """The most bytes that `feed` leaves unconsumed."""

    @property
    def state(self) -> FramerState:
        """The state after the latest call."""

    def feed(self, data: np.ndarray) -> FramedPackets:
        """Frame as much of `data` as can be decided before the bytes after it are known."""

    def flush(self, data: np.ndarray) -> FramedPackets:
        """Frame all of `data`, which ends a file. No packet continues into the next file."""
