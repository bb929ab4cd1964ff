"""`Signal`, the checked description of a transmission."""

import math
from dataclasses import dataclass

from texels.modem.modulations import MODULATIONS, Modulation
from texels.modem.synchronisation._timing import MOST_CLOCK_ERROR
from texels.runtime import one_of, positive, real_number

MOST_PER_SYMBOL = 4096


@dataclass(frozen=True)
class Signal:
    """A modulation and its rates. Frequencies are in the unit of the rates, which is usually Hz."""

    name: str
    symbol_rate: float
    sample_rate: float
    rolloff: float
    carrier: float
    deviation: float | None
    is_real: bool

    def __post_init__(self) -> None:
        one_of("modulation", self.name, MODULATIONS)
        per_symbol = positive("sample_rate", self.sample_rate) / positive(
            "symbol_rate", self.symbol_rate
        )
        if not 2 * (1 - MOST_CLOCK_ERROR) <= per_symbol <= MOST_PER_SYMBOL:
            raise ValueError(
                f"a sample rate of {self.sample_rate:,.10g} gives {per_symbol:.4g} samples a symbol at "
                f"a symbol rate of {self.symbol_rate:,.10g}, but 2 to {MOST_PER_SYMBOL:,} are needed"
            )
        if not 0 < real_number("rolloff", self.rolloff) <= 1:
            raise ValueError(f"rolloff must be above 0 and at most 1, not {self.rolloff}")
        if not abs(real_number("carrier", self.carrier)) <= self.sample_rate / 2:
            raise ValueError(
                f"carrier must be within ±{self.sample_rate / 2:,.10g}, not {self.carrier:,.10g}. "
                "It is the signal's frequency in the recording, not on the air"
            )
        if self.deviation is not None:
            width = 2 * positive("deviation", self.deviation) + self.symbol_rate
            if width > self.sample_rate and not math.isclose(width, self.sample_rate):
                raise ValueError(f"this deviation needs a sample rate of at least {width:,.10g}")
        self.modulation  # noqa: B018  It checks the rest.

    @property
    def per_symbol(self) -> float:
        return self.sample_rate / self.symbol_rate

    @property
    def modulation(self) -> Modulation:
        deviation = self.deviation and self.deviation / self.symbol_rate
        carrier = self.carrier / self.symbol_rate
        return MODULATIONS[self.name](self.rolloff, carrier, self.is_real, deviation)
