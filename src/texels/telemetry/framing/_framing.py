"""`Framing`, which checks the user's options and is the one place where framers are built."""

import operator

from texels.telemetry.framing._framer import Framer, FramerState
from texels.telemetry.framing._space_packets import SpacePacketFramer, SpacePacketState

MAX_LEAD_BYTES = 1 << 16


class Framing:
    """How packets lie in a stream: each follows the `sync` marker, if any, and `prefix` bytes."""

    def __init__(self, prefix: int = 0, sync: bytes | None = None) -> None:
        if not isinstance(sync, bytes | bytearray | None):
            raise TypeError(f"sync must be bytes, such as bytes.fromhex('1acffc1d'), not {sync!r}")
        self.prefix, self.sync = operator.index(prefix), bytes(sync or b"")
        if not 0 <= self.prefix <= MAX_LEAD_BYTES - len(self.sync):
            raise ValueError(f"prefix must be from 0 to {MAX_LEAD_BYTES:,} bytes, not {prefix}")

    def framer(self, state: FramerState | None = None) -> Framer:
        """Return a framer at the start of a stream, or one that takes over another's `state`."""
        assert isinstance(state, SpacePacketState | None)
        return SpacePacketFramer(self.prefix, self.sync, state or SpacePacketState())
