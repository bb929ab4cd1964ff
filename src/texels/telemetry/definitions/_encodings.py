"""Raw encodings that a `Field` cannot read by itself. Each is read as unsigned words first."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from texels.bits import Field, bits_of, meaning
from texels.runtime import CPU, Native, array_module, placement_of
from texels.telemetry.definitions._model import RawCodec


def _module_of(words: Native) -> Any:
    placement = placement_of(words)
    return array_module(placement.device if placement else CPU)


def _sign_extend(words: Native, bits: int) -> Native:
    """Read the low `bits` as two's complement, by flipping the sign bit and subtracting it."""
    sign = 1 << (bits - 1)
    return ((words & (2 * sign - 1)) ^ sign) - sign


def _from_1750a(words: Native, bits: int) -> Native:
    """Convert MIL-STD-1750A floats of 32 or 48 bits to float64.

    From the top, a word has 24 bits of mantissa, 8 of exponent, and any further bits of mantissa.
    Both are two's complement, and the mantissa is a fraction from -1 to 1.
    """
    xp, wide, extra = _module_of(words), words.astype(np.int64), bits - 32
    exponent = _sign_extend(wide >> extra, 8)
    mantissa = (_sign_extend(wide >> (extra + 8), 24) << extra) + (wide & ((1 << extra) - 1))
    return xp.ldexp(mantissa.astype(np.float64), (exponent - 23 - extra).astype(np.int32))


def _require(fits: np.ndarray, values: np.ndarray, encoding: str) -> None:
    if not fits.all():
        raise ValueError(f"{values[~fits][0]} does not fit in {encoding}")


def _to_1750a(values: np.ndarray, bits: int) -> np.ndarray:
    extra, values = bits - 32, values.astype(np.float64)
    _require((values >= -(2.0**127)) & (values < 2.0**127 - 2.0**103), values, "MIL-STD-1750A")
    exponent = np.maximum(np.frexp(values)[1], -128).astype(np.int64)
    mantissa, one = (
        np.rint(np.ldexp(values, 23 + extra - exponent)).astype(np.int64),
        1 << 23 + extra,
    )
    # A normalised mantissa is from 1/2 to below 1, or from -1 to below -1/2.
    shift = (mantissa == one).astype(np.int64) - ((mantissa == -one // 2) & (exponent > -128))
    mantissa, exponent = np.ldexp(mantissa, -shift).astype(np.int64), exponent + shift
    top = (mantissa >> extra & 0xFFFFFF) << 8 | exponent & 255
    return np.asarray(top << extra | mantissa & ((1 << extra) - 1))


def _from_ibm(words: Native, bits: int) -> Native:
    """Convert IBM floats, which have a sign, a power of 16 in excess 64, and a fraction."""
    xp, width = _module_of(words), bits - 8
    top, fraction = (words >> width).astype(np.int32), words & ((1 << width) - 1)
    return xp.ldexp(fraction.astype(np.float64), 4 * ((top & 127) - 64) - width) * (
        1 - 2 * (top >> 7)
    )


def _to_ibm(values: np.ndarray, bits: int) -> np.ndarray:
    width, size = bits - 8, abs(values.astype(np.float64))
    _require(size < 16.0**63, values, "an IBM float")
    power = np.where(size > 0, np.maximum((np.frexp(size)[1] + 3) // 4, -64), -64)
    fraction = np.minimum(
        np.rint(np.ldexp(size, width - 4 * power)).astype(np.uint64), 2**width - 1
    )
    return np.asarray((np.signbit(values) * 128 + power + 64).astype(np.uint64) << width | fraction)


def _from_unpacked_bcd(words: Native) -> Native:
    """Convert words that hold one decimal digit in each byte to integers."""
    return sum(((words >> 8 * k) & 15) * 10**k for k in range(words.dtype.itemsize))


def _to_unpacked_bcd(values: np.ndarray) -> Native:
    _require((values >= 0) & (values < 10**8) & (values % 1 == 0), values, "BCD")
    return sum((values.astype(np.uint64) // 10**k % 10) << 8 * k for k in range(8))


def _reversed_bits(words: Native, bits: int) -> Native:
    return sum((words >> k & 1) << (bits - 1 - k) for k in range(bits))


def _from_reversed(words: Native, field: Field) -> Native:
    return meaning(field, _reversed_bits(words, field.bits))


def _to_reversed(values: np.ndarray, field: Field) -> Native:
    words = _reversed_bits(bits_of(field, values.astype(field.dtype)), field.bits)
    if field.kind != "float":
        unsigned = words.astype(replace(field, kind="unsigned").dtype)
        _require(_from_reversed(unsigned, field) == values, values, str(field))
    return words


UNPACKED_BCD = RawCodec(_from_unpacked_bcd, _to_unpacked_bcd)


def mil_std_1750a(bits: int) -> RawCodec:
    return RawCodec(partial(_from_1750a, bits=bits), partial(_to_1750a, bits=bits))


def ibm_float(bits: int) -> RawCodec:
    return RawCodec(partial(_from_ibm, bits=bits), partial(_to_ibm, bits=bits))


def least_significant_bit_first(field: Field) -> RawCodec:
    return RawCodec(partial(_from_reversed, field=field), partial(_to_reversed, field=field))
