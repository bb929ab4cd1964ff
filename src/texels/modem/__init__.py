"""A receiver and a transmitter, constellations, hard and soft decisions, and error rates."""

# The names that are not in `__all__` are for `cli` and `interop`, and are not promised to users.
from texels.modem._plots import plot_symbols as plot_symbols
from texels.modem.constellations._constellation import Constellation
from texels.modem.constellations._files import load_constellation as load_constellation
from texels.modem.constellations._standards import constellation, names, pam, psk, qam
from texels.modem.receiver._profiles import profile
from texels.modem.receiver._profiles import profile_text as profile_text
from texels.modem.receiver._profiles import read_profile as read_profile
from texels.modem.receiver._receive import receive
from texels.modem.receiver._reception import Reception
from texels.modem.receiver._sources import soft_format as soft_format
from texels.modem.receiver._transmit import transmit
from texels.modem.recordings._demapping import Demapper as Demapper
from texels.modem.recordings._mapping import map_file as map_file
from texels.modem.recordings._recording import Recording
from texels.modem.simulation._rates import ErrorRates
from texels.modem.simulation._simulate import SweepInterrupted as SweepInterrupted
from texels.modem.simulation._simulate import TrialBatch as TrialBatch
from texels.modem.simulation._simulate import count_batch as count_batch
from texels.modem.simulation._simulate import simulate_ber
from texels.modem.simulation._simulate import sweep_ebn0 as sweep_ebn0

__all__ = [
    "Constellation",
    "ErrorRates",
    "Reception",
    "Recording",
    "constellation",
    "names",
    "pam",
    "profile",
    "psk",
    "qam",
    "receive",
    "simulate_ber",
    "transmit",
]
