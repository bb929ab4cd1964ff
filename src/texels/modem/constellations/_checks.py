"""Checking what users give a constellation, and saying where it is wrong."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.bits import bytes_of
from texels.runtime import AnyArray, Call, Native, first_true, one_of, to_host

SINGLE: np.dtype = np.dtype(np.float32)
DOUBLE: np.dtype = np.dtype(np.float64)
COMPLEX: dict[np.dtype, np.dtype] = {
    SINGLE: np.dtype(np.complex64),
    DOUBLE: np.dtype(np.complex128),
}
BIT_ORDERS = "msb", "lsb"
# Below these, 1 / N0 times a squared distance leaves the range of the floats.
LEAST_VARIANCE = {SINGLE: 1e-30, DOUBLE: 1e-290}


def refuse(name: str, wrong: Native, values: Native, fault: str) -> None:
    """Raise for the first value that is wrong, if any is."""
    if (at := first_true(wrong)) is not None:
        place = f"[{', '.join(map(str, at))}]" if at else ""
        raise ValueError(f"{name}{place} is {values[at]}: {fault}")


def precision(dtype: DTypeLike, kind: str) -> np.dtype:
    """The floats of a `dtype` argument, which must be of this kind: "f" or "c"."""
    allowed = {(whole if kind == "c" else part): part for part, whole in COMPLEX.items()}
    if np.dtype(dtype) not in allowed:
        raise TypeError(f"dtype must be {' or '.join(map(str, allowed))}, not {np.dtype(dtype)}")
    return allowed[np.dtype(dtype)]


def read_digits(call: Call, given: AnyArray, name: str, limit: int) -> Native:
    """Whole numbers from 0 to `limit` - 1."""
    digits = call.view(given, name)
    if digits.dtype.kind == "c":
        raise TypeError(f"{name} must be whole numbers, not {digits.dtype}")
    digits = call.read(digits)
    if digits.dtype.kind == "f":
        refuse(name, digits != call.xp.floor(digits), digits, "not a whole number")
    if digits.size and (
        float(digits.max()) >= limit or (digits.dtype.kind in "if" and digits.min() < 0)
    ):
        wrong = (digits < 0) | (digits.astype(float) >= limit)
        refuse(name, wrong, digits, f"outside 0 to {limit - 1}")
    return digits if digits.dtype.kind in "iu" else call.read(digits, np.uint16)


def read_bytes(call: Call, data: AnyArray, bit_order: str) -> Native:
    one_of("bit_order", bit_order, BIT_ORDERS)
    if not isinstance(data, bytes | bytearray | memoryview):
        words = call.view(data, "data").dtype
        if words.kind != "u" and words != np.int8:
            raise TypeError(
                f"data must be bytes or unsigned words, not {words}. "
                "Use map for labels, and modulate_bits for single bits."
            )
    return bytes_of(call, data, bit_order)


def read_symbols(call: Call, given: AnyArray, dtype: DTypeLike | None = None) -> tuple[Any, Any]:
    """Complex symbols, and the floats to work in: their own, unless `dtype` says."""
    symbols = call.view(given, "symbols")
    single = symbols.dtype.char in "efF"
    floats = (SINGLE if single else DOUBLE) if dtype is None else precision(dtype, "f")
    return call.read(symbols, COMPLEX[floats]), floats


def read_variance(call: Call, given: AnyArray, shape: tuple[int, ...], floats: np.dtype) -> Any:
    """One number, or an array with one for each symbol."""
    variance = _real(call, given, "noise_variance")
    least, most = LEAST_VARIANCE[floats], float(np.finfo(floats).max)
    if variance.size and not least <= float(variance.min()) <= float(variance.max()) <= most:
        wide = to_host(variance).astype(float)
        refuse("noise_variance", ~((wide > 0) & (wide < math.inf)), wide, "not positive and finite")
        fault = f"outside {least:g} to {most:.1e}, the range for {floats}"
        refuse("noise_variance", (wide < least) | (wide > most), wide, fault)
    if not variance.ndim:
        return floats.type(float(variance))
    return _broadcast(call, variance, "noise_variance", shape, floats)


def read_prior(call: Call, given: AnyArray, shape: tuple[int, ...], floats: np.dtype) -> Native:
    return _broadcast(call, _real(call, given, "prior"), "prior", shape, floats)


def _real(call: Call, given: AnyArray, name: str) -> Native:
    values = call.view(given, name)
    if values.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {values.dtype}")
    return values


def _broadcast(
    call: Call, values: Native, name: str, shape: tuple[int, ...], floats: np.dtype
) -> Native:
    moved = call.read(values, floats)
    try:
        return call.read(call.xp.broadcast_to(moved, shape))
    except ValueError:
        raise ValueError(f"{name} of shape {values.shape} does not broadcast to {shape}") from None


def whole_symbols(length: int, bits: int, pad: bool) -> int:
    """The symbols that `length` bits need."""
    if length % bits and not pad:
        raise ValueError(
            f"{length:,} bits do not fill symbols of {bits} bits: {length % bits} are left over. "
            "Pass pad=True to fill the last with zeros."
        )
    return -(-length // bits)
