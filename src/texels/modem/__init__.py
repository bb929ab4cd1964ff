"""Constellations, mapping, hard and soft decisions, and error rates."""

from texels.modem.constellations._constellation import Constellation
from texels.modem.constellations._standards import constellation, names, pam, psk, qam
from texels.modem.simulation._rates import ErrorRates
from texels.modem.simulation._simulate import simulate_ber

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
