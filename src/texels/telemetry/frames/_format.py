"""`FrameFormat`, the managed parameters of a physical channel, which its frames do not signal."""

import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from texels.coding import Link

PRIMARY_HEADER_BYTES = 6
CRC_BYTES, OCF_BYTES, FHEC_BYTES, POINTER_BYTES = 2, 4, 2, 2
MAX_FRAME_BYTES = 1 << 16
VIRTUAL_CHANNELS = 64


@dataclass(frozen=True)
class FrameFormat:
    """The fields of `Frames`, which documents them, with their checks."""

    length: int = 0
    insert_zone: int = 0
    crc: bool = False
    ocf: bool = False
    fhec: bool = False
    link: Link | None = None
    virtual_channels: Collection[int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.link, Link | None):
            raise TypeError(f"link must be a texels.coding.Link, not {self.link!r}")
        length = operator.index(self.length or (self.link.frame_length if self.link else 0))
        object.__setattr__(self, "length", length)
        if self.link and length != self.link.frame_length:
            raise ValueError(f"the link's frames have {self.link.frame_length} bytes, not {length}")
        if operator.index(self.insert_zone) < 0:
            raise ValueError(f"insert_zone cannot be negative: {self.insert_zone}")
        least = self._aos_zone_start + OCF_BYTES * self.ocf + CRC_BYTES * self.crc + 1
        if not least <= length <= MAX_FRAME_BYTES:
            raise ValueError(
                f"the length of these frames must be {least} to {MAX_FRAME_BYTES:,} bytes, not {length}"
            )
        if self.virtual_channels is not None:
            chosen = tuple(map(operator.index, self.virtual_channels))
            if not chosen or not all(0 <= number < VIRTUAL_CHANNELS for number in chosen):
                raise ValueError(f"virtual channels are numbered from 0 to 63, not {chosen}")
            object.__setattr__(self, "virtual_channels", chosen)

    def _unchosen(self, channels: Iterable[tuple[int, int, int]]) -> str:
        """List the virtual channels that were met, unless one of them is chosen or all are taken."""
        present = {virtual for _, _, virtual in channels}
        if self.virtual_channels is None or present.intersection(self.virtual_channels):
            return ""
        return ", ".join(map(str, sorted(present)))

    @property
    def _aos_zone_start(self) -> int:
        """The byte of an AOS frame at which its packet zone starts."""
        return PRIMARY_HEADER_BYTES + FHEC_BYTES * self.fhec + self.insert_zone + POINTER_BYTES
