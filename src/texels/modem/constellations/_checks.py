"""Checks of the arguments to a constellation's methods, with errors that name the element."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.bits import bytes_of
from texels.runtime import AnyArray, Call, Native, first_true, one_of

SINGLE: np.dtype = np.dtype(np.float32)
DOUBLE: np.dtype = np.dtype(np.float64)
COMPLEX: dict[np.dtype, np.dtype] = {
    SINGLE: np.dtype(np.complex64),
    DOUBLE: np.dtype(np.complex128),
}
BIT_ORDERS = "msb", "lsb"
# Below these, 1 / N0 times a squared distance leaves the range of the floats.
MIN_VARIANCE = {SINGLE: 1e-30, DOUBLE: 1e-290}


def refuse_first(name: str, wrong: Native, values: Native, problem: str) -> None:
    """Raise `ValueError` for the first of the values at which `wrong` is true, if any."""
    if (at := first_true(wrong)) is not None:
        position = f"[{', '.join(map(str, at))}]" if at else ""
        raise ValueError(f"{name}{position} is {values[at]}: {problem}")


def precision(dtype: DTypeLike, kind: str) -> np.dtype:
    """Return the float type of a `dtype` argument, which must be of `kind` "f" or "c"."""
    allowed = {
        (complex_type if kind == "c" else float_type): float_type
        for float_type, complex_type in COMPLEX.items()
    }
    if np.dtype(dtype) not in allowed:
        raise TypeError(f"dtype must be {' or '.join(map(str, allowed))}, not {np.dtype(dtype)}")
    return allowed[np.dtype(dtype)]


def read_digits(call: Call, given: AnyArray, name: str, limit: int) -> Native:
    """Return the argument on the call's device, as integers from 0 to `limit` - 1."""
    digits = call.view(given, name)
    if digits.dtype.kind == "c":
        raise TypeError(f"{name} must be whole numbers, not {digits.dtype}")
    digits = call.read(digits)
    if digits.dtype.kind == "f":
        refuse_first(name, digits != call.xp.floor(digits), digits, "not a whole number")
    if digits.size and (
        float(digits.max()) >= limit or (digits.dtype.kind in "if" and digits.min() < 0)
    ):
        wrong = (digits < 0) | (digits.astype(float) >= limit)
        refuse_first(name, wrong, digits, f"outside 0 to {limit - 1}")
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
    """Return complex symbols, and the float type to work in: `dtype`, or else their own."""
    symbols = call.view(given, "symbols")
    single = symbols.dtype.char in "efF"
    float_type = (SINGLE if single else DOUBLE) if dtype is None else precision(dtype, "f")
    return call.read(symbols, COMPLEX[float_type]), float_type


def read_variance(
    call: Call, given: AnyArray, shape: tuple[int, ...], float_type: np.dtype
) -> tuple[Any, bool]:
    """Return N0, as one number or one for each symbol, and whether any is infinite."""
    variance, has_erasures = _real(call, given, "noise_variance"), False
    low, high = MIN_VARIANCE[float_type], float(np.finfo(float_type).max)
    if variance.size and not low <= float(variance.min()) <= float(variance.max()) <= high:
        wide = variance.astype(float)
        refuse_first("noise_variance", ~(wide > 0), wide, "not positive")
        problem = f"outside {low:g} to {high:.1e}, the range for {float_type}"
        outside = (wide < low) | ((wide > high) & (wide < math.inf))
        refuse_first("noise_variance", outside, wide, problem)
        has_erasures = True
    if not variance.ndim:
        return float_type.type(float(variance)), has_erasures
    return _broadcast(call, variance, "noise_variance", shape, float_type), has_erasures


def read_prior(call: Call, given: AnyArray, shape: tuple[int, ...], float_type: np.dtype) -> Native:
    return _broadcast(call, _real(call, given, "prior"), "prior", shape, float_type)


def _real(call: Call, given: AnyArray, name: str) -> Native:
    values = call.view(given, name)
    if values.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {values.dtype}")
    return values


def _broadcast(
    call: Call, values: Native, name: str, shape: tuple[int, ...], float_type: np.dtype
) -> Native:
    moved = call.read(values, float_type)
    try:
        return call.read(call.xp.broadcast_to(moved, shape))
    except ValueError:
        raise ValueError(f"{name} of shape {values.shape} does not broadcast to {shape}") from None


def symbol_count(length: int, bits: int, pad: bool) -> int:
    """Return the number of symbols that `length` bits need."""
    if length % bits and not pad:
        raise ValueError(
            f"{length:,} bits do not fill symbols of {bits} bits: {length % bits} are left over. "
            "Pass pad=True to fill the last with zeros."
        )
    return -(-length // bits)
