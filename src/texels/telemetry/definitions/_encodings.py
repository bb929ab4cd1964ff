"""Raw encodings that a `Field` cannot read by itself. Each is read as unsigned words first."""

import numpy as np

from texels.runtime import CPU, Native, array_module, placement_of


def _sign_extend(words: Native, bits: int) -> Native:
    """Read the low `bits` as two's complement, by flipping the sign bit and subtracting it."""
    sign = 1 << (bits - 1)
    return ((words & (2 * sign - 1)) ^ sign) - sign


def from_1750a(words: Native, bits: int) -> Native:
    """Convert MIL-STD-1750A floats of 32 or 48 bits to float64.

    From the top, a word has 24 bits of mantissa, 8 of exponent, and any further bits of mantissa.
    Both are two's complement, and the mantissa is a fraction from -1 to 1.
    """
    placement = placement_of(words)
    xp = array_module(placement.device if placement else CPU)
    wide, extra = words.astype(np.int64), bits - 32
    exponent = _sign_extend(wide >> extra, 8)
    mantissa = (_sign_extend(wide >> (extra + 8), 24) << extra) + (wide & ((1 << extra) - 1))
    return xp.ldexp(mantissa.astype(np.float64), (exponent - 23 - extra).astype(np.int32))


def from_unpacked_bcd(words: Native) -> Native:
    """Convert words that hold one decimal digit in each byte to integers."""
    return sum(((words >> 8 * k) & 15) * 10**k for k in range(words.dtype.itemsize))
