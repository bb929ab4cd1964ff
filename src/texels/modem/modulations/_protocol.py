"""What the receiver and the transmitter need of a modulation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from texels.modem.synchronisation._search import Spectra
from texels.modem.synchronisation._segments import Segments
from texels.runtime import Native


class Synchronised(NamedTuple):
    """The points of some segments, and how they were found.

    Attributes:
        points: The complex points, with timing and carrier removed.
        delay: At the knots, the time of symbol k less k.
        frequency: The carrier in each block, in cycles a symbol.
        evidence: For each segment, a column each for the band, the clock and the carrier. Each is
            above 1 if that stage found more than noise would give.
    """

    points: Native
    delay: Native
    frequency: Native
    evidence: Native


@dataclass(frozen=True)
class Modulation(ABC):
    """A modulation with its settings. Frequencies are in cycles a symbol."""

    rolloff: float
    carrier: float
    is_real: bool
    deviation: float | None

    bits_per_symbol: ClassVar[int]
    points_per_symbol: ClassVar[int] = 1
    symmetry: ClassVar[int]  # the turns of the points that look alike
    zero: ClassVar[float]  # where a 0 bit lies on its axis, for symbols of unit energy
    fewest_symbols: ClassVar[int]  # in a segment, for the estimators to work on a weak signal

    def __post_init__(self) -> None:
        if self.deviation is not None:
            raise ValueError("deviation is for fsk")

    @property
    def axes(self) -> int:
        """The bits in a point."""
        return self.bits_per_symbol // self.points_per_symbol

    @property
    def is_baseband(self) -> bool:
        """Whether the samples are real, and need no carrier."""
        return False

    @abstractmethod
    def synchronise(self, segments: Segments, spectra: Spectra) -> Synchronised:
        """Find the signal, filter it, and recover its timing and carrier."""

    def symbols_of(self, device: str, points: Native, llr: Native, first: int) -> Native:
        """Return the symbols for the joined points from number `first`, and put `llr` in order."""
        return points

    @abstractmethod
    def waveform(self, device: str, bits: Native, per_symbol: float) -> Native:
        """Return complex baseband samples, of mean power 1, for bits that fill whole symbols."""
