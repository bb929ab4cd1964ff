"""`Framing`, which checks the user's options and is the one place where framers are built."""

import operator

from texels.runtime import one_of
from texels.telemetry.frames._format import FrameFormat
from texels.telemetry.frames._recognition import describe_frames
from texels.telemetry.frames._transfer_frames import TransferFrameFramer, TransferFrameState
from texels.telemetry.framing._framer import Framer, FramerState
from texels.telemetry.framing._space_packets import SpacePacketFramer, SpacePacketState

MAX_LEAD_BYTES = 1 << 16


class Framing:
    """How packets lie in a stream, and what is done about their order.

    Each packet, or each frame of `frames`, follows the `sync` marker, if any, and `prefix` bytes.
    `segments` is "join", "keep", or `None` to keep them and report them.
    """

    def __init__(
        self,
        prefix: int = 0,
        sync: bytes | None = None,
        frames: FrameFormat | None = None,
        segments: str | None = "keep",
        merge: bool = False,
    ) -> None:
        if not isinstance(sync, bytes | bytearray | None):
            raise TypeError(f"sync must be bytes, such as bytes.fromhex('1acffc1d'), not {sync!r}")
        self.prefix, self.sync = operator.index(prefix), bytes(sync or b"")
        if not 0 <= self.prefix <= MAX_LEAD_BYTES - len(self.sync):
            raise ValueError(f"prefix must be from 0 to {MAX_LEAD_BYTES:,} bytes, not {prefix}")
        if not isinstance(frames, FrameFormat | None):
            raise TypeError(f"frames must be a texels.telemetry.Frames, not {frames!r}")
        if frames and (self.sync or (self.prefix and frames.link)):
            raise ValueError(
                "frames that follow a marker are found by a Link (--cadu), with no sync or prefix"
            )
        self.frames, self.merge = frames, bool(merge)
        self.segments = None if segments is None else one_of("segments", segments, ("join", "keep"))

    def framer(self, state: FramerState | None = None) -> Framer:
        """Return a framer at the start of a stream, or one that takes over another's `state`."""
        if self.frames:
            assert isinstance(state, TransferFrameState | None)
            return TransferFrameFramer(self.frames, self.prefix, state or TransferFrameState())
        assert isinstance(state, SpacePacketState | None)
        return SpacePacketFramer(
            self.prefix, self.sync, state or SpacePacketState(), describe_frames
        )
