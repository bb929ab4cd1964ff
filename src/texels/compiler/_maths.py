"""Functions of `Value`s, under NumPy's names."""

import operator
from functools import reduce

import numpy as np
from llvmlite import ir

from texels.compiler._emitter import builder, on_gpu
from texels.compiler._value import (
    BOOL,
    Number,
    Value,
    c_function,
    elementwise,
    intrinsic,
    libdevice,
    match,
    where,
)


def floor(x: Value) -> Value:
    return elementwise("floor", x)


def rint(x: Value) -> Value:
    return elementwise("rint", x)


def sqrt(x: Value) -> Value:
    return elementwise("sqrt", x)


def rsqrt(x: Value) -> Value:
    """Give 1 / sqrt(x)."""
    return libdevice("rsqrt", x) if on_gpu() else 1 / sqrt(x)


def exp(x: Value) -> Value:
    return elementwise("exp", x)


def log(x: Value) -> Value:
    return elementwise("log", x)


def sin(x: Value) -> Value:
    return elementwise("sin", x)


def cos(x: Value) -> Value:
    return elementwise("cos", x)


def arctan2(y: Number, x: Number) -> Value:
    return c_function("atan2", y, x)


def copysign(size: Number, sign: Number) -> Value:
    return elementwise("copysign", size, sign)


def fma(a: Number, b: Number, c: Number) -> Value:
    """Give a * b + c, rounded once wherever the processor can."""
    return elementwise("fma" if on_gpu() else "fmuladd", a, b, c)


def minimum(a: Number, b: Number) -> Value:
    """Give the smaller, or `b` if either is NaN, on every device."""
    x, y = match(a, b)
    return where(x < y, x, y)


def maximum(a: Number, b: Number) -> Value:
    """Give the larger, or `b` if either is NaN, on every device."""
    x, y = match(a, b)
    return where(x > y, x, y)


def clip(x: Number, low: Number, high: Number) -> Value:
    """Keep `x` within the bounds. NaN becomes `low`, so the result is safe to index with."""
    return minimum(maximum(x, low), high)


def isnan(x: Value) -> Value:
    return x != x


def isfinite(x: Value) -> Value:
    return abs(x) < float("inf")


def byteswap(x: Value) -> Value:
    return x if x.dtype.itemsize == 1 else intrinsic("bswap", x)


def bitwise_count(x: Value) -> Value:
    return intrinsic("ctpop", x)


def any_of(mask: Value) -> Value:
    """Whether the mask holds in any lane and channel."""
    if on_gpu() or mask.size == 1:
        return reduce(operator.or_, [mask.shuffle([k], 1) for k in range(mask.size)])
    bits = builder().bitcast(mask.code, ir.IntType(mask.size))
    return Value(builder().icmp_unsigned("!=", bits, bits.type(0)), BOOL)


def all_of(mask: Value) -> Value:
    return ~any_of(~mask)


def from_half(bits: Value) -> Value:
    """Give the float32 that these IEEE half-precision bits stand for.

    Moved into a float32's places, the exponent and fraction give a number 2**112 times too small,
    since the exponent's bias is 15 and not 127. Infinity and NaN have every exponent bit set.
    """
    word = bits.astype(np.uint32)
    magnitude = (word & 0x7FFF) << 13
    finite = (magnitude.view(np.float32) * 2.0**112).view(np.uint32)
    unsigned = where(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return (unsigned | (word & 0x8000) << 16).view(np.float32)
