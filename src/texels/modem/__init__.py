"""Constellations, mapping, hard and soft decisions, and error rates."""

from texels.modem._constellation import Constellation
from texels.modem._rates import ErrorRates
from texels.modem._simulate import simulate_ber
from texels.modem._standards import constellation, names, pam, psk, qam

__all__ = [
    "Constellation",
    "ErrorRates",
    "constellation",
    "names",
    "pam",
    "psk",
    "qam",
    "simulate_ber",
]
