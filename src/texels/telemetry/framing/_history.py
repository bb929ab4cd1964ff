"""`StreamHistory`, the record of the packets that a stream has had so far."""

from typing import Any

import numpy as np

from texels.telemetry.framing._primary_header import APID_MASK, VALID_IDS

_NO_COUNTS = np.full(APID_MASK + 1, -1, np.int16)


class StreamHistory:
    """The range of lengths of each packet ID, and the latest sequence count of each APID.

    The lengths are 0 for an ID that has not been seen, and the count is -1 for such an APID.
    `ranges` holds the same as the table `lengths`, for the IDs that have been seen.
    """

    def __init__(self) -> None:
        self.ranges: dict[int, tuple[int, int]] = {}
        self.lengths = np.zeros((VALID_IDS, 2), np.int32)
        self.min_length, self.max_length = self.lengths[:, 0], self.lengths[:, 1]
        self.last_count = _NO_COUNTS.copy()

    def add(self, packet_id: int, length: int) -> None:
        """Widen an ID's range of lengths to include this one."""
        low, high = self.ranges.get(packet_id, (length, length))
        self.lengths[packet_id] = self.ranges[packet_id] = min(low, length), max(high, length)

    def length_range(self) -> tuple[int, int]:
        """Return the least and the greatest length of any packet so far."""
        lows, highs = zip(*self.ranges.values(), strict=True) if self.ranges else ((0,), (0,))
        return min(lows), max(highs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the IDs that have been seen, since the full table takes 64 kB."""
        return _restore, (self.ranges, self.last_count)


def _restore(ranges: dict[int, tuple[int, int]], counts: np.ndarray) -> StreamHistory:
    history = StreamHistory()
    for packet_id, lengths in ranges.items():
        history.lengths[packet_id] = history.ranges[packet_id] = lengths
    history.last_count[:] = counts
    return history
