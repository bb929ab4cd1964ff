"""Two ways to read texels that fit the CPU's vector registers badly: triples, and bytes."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from texels.compiler import Array, Value, from_half, join_channels, join_lanes
from texels.texture.sampling._texels import TexelGrid


def _fields(grid: TexelGrid, width: int) -> dict[str, Any]:
    return {field.name: getattr(grid, field.name) for field in fields(TexelGrid)} | {"width": width}


@dataclass(frozen=True)
class PaddedTriples(TexelGrid):
    """A grid of three numbers a texel, read as four by repeating the last."""

    @classmethod
    def of(cls, grid: TexelGrid) -> "PaddedTriples":
        return cls(**_fields(grid, 4))

    def texels(self, values: Array, offset: Value, count: int = 1) -> Value:
        """Load a row of two or more. Its last texel is loaded from one number early, to stay in it."""
        parts = []
        for k in range(count):
            early = int(k == count - 1)
            loaded = values.shifted(3 * k - early).load(offset, 4)
            order = [lane + early + j for lane in range(0, loaded.size, 4) for j in (0, 1, 2, 2)]
            parts.append(loaded.shuffle(order, loaded.lanes))
        stored = join_channels(parts)
        return (from_half(stored) if self.is_half else stored).astype(self.dtype)


@dataclass(frozen=True)
class ByteChannel(TexelGrid):
    """One channel of a colour image, of which a row of two texels is loaded as a 64-bit word.

    Every channel loads the same words, so the compiler keeps one load for all of them.
    """

    channel: int
    channels: int

    @classmethod
    def all_of(cls, grid: TexelGrid) -> list["ByteChannel"]:
        return [cls(**_fields(grid, 1), channel=k, channels=grid.width) for k in range(grid.width)]

    def taps(self, offset: Value, axis: int, start: int) -> list[Any]:
        """Give the numbers of the two rows along the first axis, and a row's texels along the second."""
        if axis == 0:
            return [0, 1]
        # The second row's word starts early, since the image may end with that row.
        early = (8 - 2 * self.channels) * bool(start)
        row = self.rows(0, self.values)[bool(start)].shifted(-early)
        words = [row.shifted(offset.lane(k)).view(np.uint64).load(0) for k in range(offset.lanes)]
        halves = join_lanes(words).view(np.int32).split()
        places = (early + tap * self.channels + self.channel for tap in (0, 1))
        return [(halves[k // 4] >> 8 * (k % 4) & 0xFF).astype(self.dtype) for k in places]
