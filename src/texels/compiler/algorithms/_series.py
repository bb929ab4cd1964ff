"""`exp2`, `log` and the unit circle as polynomials, which fill a vector register at a time.

The C library's functions take one lane after another. These are good to three units in the last
place, over a narrower domain.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from texels.compiler._emitter import on_gpu
from texels.compiler._maths import fma, maximum
from texels.compiler._value import Value, cast, elementwise, where


@cache
def _exp2_series(bits: int) -> list[float]:
    """Give a polynomial for 2**x from -1/2 to 1/2. In float32, Chebyshev's nodes save a term on Taylor's."""
    if bits == 64:
        return [math.log(2) ** k / math.factorial(k) for k in range(13)]
    nodes = np.polynomial.chebyshev.chebpts1(6) / 2
    return list(map(float, np.linalg.solve(np.vander(nodes, increasing=True), 2**nodes)))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = cast(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def fast_exp2(x: Value) -> Value:
    """Give 2**x, where that does not overflow. It may stop falling at the least normal numbers."""
    if on_gpu():
        return elementwise("exp2", x)
    kind, words = np.finfo(x.dtype.name), f"i{x.dtype.itemsize}"
    x = maximum(kind.minexp + 1, x)
    # Adding this leaves a whole number, whose low bits are the biased exponent.
    rounder = 1.5 * 2.0**kind.nmant + (kind.maxexp - 1)
    rounded = x + rounder
    power = (rounded.view(words) << kind.nmant).view(x.dtype)
    return polynomial(x - (rounded - rounder), _exp2_series(kind.bits)) * power


def fast_log(x: Value) -> Value:
    """Give ln x, for positive normal numbers.

    Subtracting the bits of √½ splits x into 2**twos times a number m between √½ and √2. Then
    ln m = 2 artanh((m - 1) / (m + 1)), whose series converges quickly.
    """
    kind, words = np.finfo(x.dtype.name), f"i{x.dtype.itemsize}"
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(words))
    twos = (x.view(words) - root_half) >> kind.nmant
    near_one = (x.view(words) - (twos << kind.nmant)).view(x.dtype)
    ratio = (near_one - 1) / (near_one + 1)
    series = [2 / (2 * k + 1) for k in range(5 if kind.bits == 32 else 10)]
    rest = ratio * polynomial(ratio * ratio, series)
    return fma(twos.astype(np.int32).astype(x.dtype), math.log(2), rest)


def on_circle(word: Value) -> tuple[Value, Value]:
    """Give a float32 point on the unit circle. Uniform uint32 words give uniform angles.

    The low 30 bits are an angle within 45° of the x axis, and the top two choose the quadrant.
    """
    angle = (word << 2).view(np.int32).astype(np.float32) * (math.pi / 2**33)
    square, terms = angle * angle, [(-1) ** (k // 2) / math.factorial(k) for k in range(10)]
    along, across = polynomial(square, terms[::2]), angle * polynomial(square, terms[1::2])
    swap, sign = (word & 1 << 30) != 0, word & 1 << 31
    x, y = where(swap, across, along), where(swap, along, across)
    return (x.view(np.uint32) ^ sign).view(np.float32), (y.view(np.uint32) ^ sign).view(np.float32)
