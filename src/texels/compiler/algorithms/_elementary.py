"""`exp`, `log`, `sin` and `cos` over their whole domains, a vector register at a time.

A lane outside a polynomial's domain takes the C library's function, as every lane on a GPU does.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np

from texels.compiler._emitter import on_gpu
from texels.compiler._flow import either
from texels.compiler._maths import all_of, rint
from texels.compiler._value import Value, elementwise, where
from texels.compiler.algorithms._series import fast_log, polynomial

_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747229615390820314")
_LN_2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680009493393621970")


def _where_served(name: str, x: Value, is_served: Value, fast: Callable[[], Value]) -> Value:
    if on_gpu() or x.lanes == 1:
        return elementwise(name, x)
    found = fast()
    mixed = lambda: where(is_served, found, elementwise(name, x))  # noqa: E731
    return either(all_of(is_served), lambda: found, mixed, likely=True)


@cache
def _parts(constant: Fraction, bits: int) -> list[float]:
    """Split a constant into four floats of few bits, whose products with small integers are exact."""
    parts = []
    for _ in range(4):
        fraction, exponent = math.frexp(constant)
        parts.append(math.ldexp(round(fraction * 2**bits), exponent - bits))
        constant -= Fraction(parts[-1])
    return parts


def _reduced(x: Value, step: Fraction) -> tuple[Value, Value]:
    """Give the nearest whole number of steps, which must be under 4,096, and what is left of `x`."""
    steps = rint(x * float(1 / step))
    for part in _parts(step, np.finfo(x.dtype.name).nmant - 11):
        x = x - steps * part
    return steps, x


def _taylor_terms(x: Value, single: int, double: int) -> list[float]:
    return [1 / math.factorial(k) for k in range(single if x.dtype == np.float32 else double)]


def exp(x: Value) -> Value:
    kind = np.finfo(x.dtype.name)
    is_served = abs(x) < 0.69 * (kind.maxexp - 3)

    def fast() -> Value:
        twos, rest = _reduced(where(is_served, x, 0), _LN_2)
        exponent = (twos.astype(np.int32) + (kind.maxexp - 1)).astype(f"i{x.dtype.itemsize}")
        return polynomial(rest, _taylor_terms(x, 8, 14)) * (exponent << kind.nmant).view(x.dtype)

    return _where_served("exp", x, is_served, fast)


def log(x: Value) -> Value:
    is_normal = (x >= np.finfo(x.dtype.name).smallest_normal) & (x < math.inf)
    return _where_served("log", x, is_normal, lambda: fast_log(x))


def _sine(name: str, x: Value, quarter_turns: int) -> Value:
    is_served = abs(x) < 6000

    def fast() -> Value:
        steps, angle = _reduced(where(is_served, x, 0), _HALF_PI)
        quadrant, square = steps.astype(np.int32) + quarter_turns, angle * angle
        terms = [(-1) ** (k // 2) * term for k, term in enumerate(_taylor_terms(x, 10, 18))]
        sine, cosine = angle * polynomial(square, terms[1::2]), polynomial(square, terms[::2])
        found = where(quadrant & 1 == 0, sine, cosine)
        return where(quadrant & 2 == 0, found, -found)

    return _where_served(name, x, is_served, fast)


def sin(x: Value) -> Value:
    return _sine("sin", x, 0)


def cos(x: Value) -> Value:
    return _sine("cos", x, 1)
