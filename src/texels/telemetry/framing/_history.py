"""`StreamHistory`, the record of the packets that a stream has had so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.runtime import Native
from texels.telemetry.framing._primary_header import APID_MASK, VALID_IDS


@dataclass(frozen=True)
class StreamHistory:
    """The range of lengths of each packet ID, and the latest sequence count of each APID.

    The lengths are 0 for an ID that has not been seen, and the count is -1 for such an APID. The
    tables of lengths cover all 16-bit values, so that a kernel can index them with any two bytes.
    """

    min_length: Native
    max_length: Native
    last_count: Native

    @classmethod
    def empty(cls) -> "StreamHistory":
        min_length, max_length = np.zeros((2, 1 << 16), np.int32)
        return cls(min_length, max_length, np.full(APID_MASK + 1, -1, np.int32))

    def add(self, packet_id: int, length: int) -> None:
        """Widen an ID's range of lengths to include this one."""
        self.min_length[packet_id] = min(self.min_length[packet_id] or length, length)
        self.max_length[packet_id] = max(self.max_length[packet_id], length)

    def known_ids(self) -> np.ndarray:
        return np.flatnonzero(self.max_length[:VALID_IDS])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the IDs that have been seen, since the full tables take 512 kB."""
        ids = self.known_ids()
        return _restore, (ids, self.min_length[ids], self.max_length[ids], self.last_count)


def _restore(ids: Native, min_length: Native, max_length: Native, counts: Native) -> StreamHistory:
    history = StreamHistory.empty()
    history.min_length[ids], history.max_length[ids] = min_length, max_length
    history.last_count[:] = counts
    return history
