"""`exp`, `log` and the unit circle as polynomials, which fill a vector register at a time.

The C library's functions take one lane after another. These are good to three units in the last
place, over a narrower domain.
"""

import math
from collections.abc import Sequence

import numpy as np

from texels.runtime._emitter import on_gpu
from texels.runtime._maths import exp, fma, maximum, minimum
from texels.runtime._value import Value, cast, where

# ln 2 in two parts. The first is so short that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = cast(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def fast_exp(x: Value) -> Value:
    """e**x, for results that are normal numbers. Beyond those it may stay at their ends."""
    if on_gpu():
        return exp(x)
    kind, words = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    reach = (kind.maxexp - 3) * math.log(2)
    x = minimum(reach, maximum(-reach, x))
    # Adding this leaves a whole number, whose low bits are the biased exponent.
    rounder = 1.5 * 2.0**kind.nmant + (kind.maxexp - 1)
    rounded = fma(x, 1 / math.log(2), rounder)
    twos = rounded - rounder
    rest = fma(twos, -LN2_LOW, fma(twos, -LN2_HIGH, x))
    series = [1 / math.factorial(k) for k in range(7 if kind.bits == 32 else 13)]
    return _polynomial(rest, series) * (rounded.view(words) << kind.nmant).view(x.dtype)


def fast_log(x: Value) -> Value:
    """ln x, for positive normal numbers."""
    kind, words = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(words))
    twos = (x.view(words) - root_half) >> kind.nmant
    near_one = (x.view(words) - (twos << kind.nmant)).view(x.dtype)
    ratio = (near_one - 1) / (near_one + 1)
    series = [2 / (2 * k + 1) for k in range(5 if kind.bits == 32 else 10)]
    rest = ratio * _polynomial(ratio * ratio, series)
    return fma(twos.astype(np.int32).astype(x.dtype), math.log(2), rest)


def on_circle(word: Value) -> tuple[Value, Value]:
    """A float32 point on the unit circle. Uniform uint32 words give uniform angles."""
    angle = (word << 2).view(np.int32).astype(np.float32) * (math.pi / 2**33)
    square, terms = angle * angle, [(-1) ** (k // 2) / math.factorial(k) for k in range(10)]
    along, across = _polynomial(square, terms[::2]), angle * _polynomial(square, terms[1::2])
    swap, sign = (word & 1 << 30) != 0, word & 1 << 31
    x, y = where(swap, across, along), where(swap, along, across)
    return (x.view(np.uint32) ^ sign).view(np.float32), (y.view(np.uint32) ^ sign).view(np.float32)
