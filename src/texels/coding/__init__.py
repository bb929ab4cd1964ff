"""Channel coding as CCSDS 131.0-B defines it. docs/coding.md is the manual."""

# The names that are not in `__all__` are for `telemetry` and `modem`, and are not promised to users.
from texels.coding._convolutional import RATES as RATES
from texels.coding._convolutional import Convolutional
from texels.coding._crc import crc
from texels.coding._crc import crc_of_runs as crc_of_runs
from texels.coding._deframing import DecodedFrames
from texels.coding._galois import CODEWORD as CODEWORD
from texels.coding._galois import PARITY as PARITY
from texels.coding._link import Link
from texels.coding._link import LinkDecoder as LinkDecoder
from texels.coding._randomiser import randomise
from texels.coding._reed_solomon import ReedSolomon
from texels.coding._soft_decoder import SoftDecoder as SoftDecoder
from texels.coding._synchroniser import MARKER as MARKER

__all__ = ["Convolutional", "DecodedFrames", "Link", "ReedSolomon", "crc", "randomise"]
