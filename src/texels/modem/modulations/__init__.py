"""The modulations that `transmit` and `receive` know, each behind the `Modulation` protocol."""

from texels.modem.modulations._fsk import Fsk
from texels.modem.modulations._oqpsk import Oqpsk
from texels.modem.modulations._protocol import Modulation as Modulation
from texels.modem.modulations._protocol import Synchronised as Synchronised
from texels.modem.modulations._psk import Bpsk, Qpsk

MODULATIONS: dict[str, type[Modulation]] = {"bpsk": Bpsk, "qpsk": Qpsk, "oqpsk": Oqpsk, "fsk": Fsk}
