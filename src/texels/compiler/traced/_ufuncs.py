"""NumPy's elementwise functions of traced numbers, with NumPy's types and results."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from texels.compiler import _maths as maths
from texels.compiler._flow import require
from texels.compiler._value import BOOL, Value, c_function, cast, elementwise, where
from texels.compiler.algorithms import _elementary as elementary
from texels.compiler.traced._numbers import (
    FUNCTIONS,
    Scalar,
    common_type_of,
    each,
    scalars_of,
    traced,
)

Formula = Callable[..., Value]


def elementwise_function(function: Any, on_scalars: Callable[..., Scalar]) -> None:
    FUNCTIONS[function] = lambda *inputs: traced(each(on_scalars, *map(scalars_of, inputs)))


def _promoted(ufunc: np.ufunc, formula: Formula, *scalars: Scalar) -> Scalar:
    """Apply a formula in the type that NumPy computes in, or float32 where that is float16."""
    common, is_weak = common_type_of(*scalars)
    dtype = ufunc.resolve_dtypes((*[common] * ufunc.nin, None))[0]
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    values = [scalar.promoted(dtype) for scalar in scalars]
    if dtype == BOOL and ufunc not in (np.invert, np.bitwise_xor):  # True + True is True.
        return Scalar(formula(*(value.astype(np.uint8) for value in values)).astype(BOOL))
    result = formula(*values)
    return Scalar(result, is_weak and result.dtype != BOOL)


def _compared(compare: Callable[[Any, Any], Any], a: Scalar, b: Scalar) -> Scalar:
    """Compare integers exactly, whatever their types."""
    if "f" in (a.dtype.kind, b.dtype.kind):
        dtype = common_type_of(a, b)[0]
        return Scalar(compare(a.promoted(dtype), b.promoted(dtype)))
    if (dtype := np.result_type(a.dtype, b.dtype)).kind != "f":
        return Scalar(compare(a.value.astype(dtype), b.value.astype(dtype)))
    as_unsigned = compare(a.value.astype(np.uint64), b.value.astype(np.uint64))
    signed, outcome = (a, compare(-1, 0)) if a.dtype.kind == "i" else (b, compare(0, -1))
    return Scalar(where(signed.value < 0, cast(outcome, BOOL), as_unsigned))


def _divided(divide: Formula, a: Value, b: Value) -> Value:
    """The processor traps on an integer division by 0, and on the least integer over -1."""
    if a.dtype.kind == "f":
        return where(b == 0, a / b, a // b) if divide is operator.floordiv else a % b
    require(b != 0, "an integer is divided by zero")
    is_minus_one = (b < 0) & (b + 1 == 0)
    found = divide(a, where((b == 0) | is_minus_one, 1, b))
    return where(is_minus_one, -found, found)


def _shifted(shift: Formula, a: Value, bits: Value) -> Value:
    width = 8 * a.dtype.itemsize
    emptied = a >> width - 1 >> 1 if shift is operator.rshift else 0
    return where((bits >= 0) & (bits < width), shift(a, bits & width - 1), emptied)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    known = exponent.constant

    def formula(x: Value, y: Value) -> Value:
        if known is not None and known in range(65):
            squares = [x]
            while len(squares) < int(known).bit_length():
                squares.append(squares[-1] * squares[-1])
            factors = (square for k, square in enumerate(squares) if int(known) >> k & 1)
            return reduce(operator.mul, factors, cast(1, x.dtype))
        if x.dtype.kind != "f":
            raise TypeError("an integer's exponent must be a constant from 0 to 64: use a float")
        return maths.sqrt(x) if known == 0.5 else c_function("pow", x, y)

    return _promoted(np.power, formula, base, exponent)


def _rounded(name: str, x: Value) -> Value:
    return elementwise(name, x) if x.dtype.kind == "f" else x


def converted(x: Scalar, dtype: np.dtype) -> Scalar:
    """Convert as `astype` does, but refuse a float that the integer type cannot hold."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return Scalar(x.value.astype(Scalar(dtype.type(0)).dtype))
    whole, limits = elementwise("trunc", x.value), np.iinfo(dtype)
    fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
    require(fits, f"a float that is NaN or too large is converted to {dtype}")
    return Scalar(where(fits, whole, 0).astype(dtype))


def _chosen(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    dtype, is_weak = common_type_of(a, b)
    return Scalar(where(condition.value, a.promoted(dtype), b.promoted(dtype)), is_weak)


def _logical(formula: Formula, *scalars: Scalar) -> Scalar:
    return Scalar(formula(*(scalar.value.astype(BOOL) for scalar in scalars)))


_C_NAMES = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
} | {name: name for name in "tan sinh cosh tanh exp2 expm1 log2 log10 log1p cbrt hypot".split()}  # noqa: SIM905

_FORMULAS: dict[Any, Formula] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: partial(_divided, operator.floordiv),
    np.remainder: partial(_divided, operator.mod),
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.absolute: abs,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.sign: lambda x: where(x > 0, 1, where(x < 0, cast(0, x.dtype) - 1, abs(x))),
    np.copysign: maths.copysign,
    np.minimum: lambda a, b: where((a < b) | (a != a), a, b),
    np.maximum: lambda a, b: where((a > b) | (a != a), a, b),
    np.fmin: lambda a, b: where((a < b) | (b != b), a, b),
    np.fmax: lambda a, b: where((a > b) | (b != b), a, b),
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
    np.left_shift: partial(_shifted, operator.lshift),
    np.right_shift: partial(_shifted, operator.rshift),
    np.bitwise_count: lambda x: maths.bitwise_count(abs(x)).astype(np.uint8),
    np.isnan: maths.isnan,
    np.isfinite: lambda x: x - x == 0 if x.dtype.kind != "f" else maths.isfinite(x),
    np.isinf: lambda x: x != x if x.dtype.kind != "f" else abs(x) == math.inf,
    np.sqrt: maths.sqrt,
    np.exp: elementary.exp,
    np.log: elementary.log,
    np.sin: elementary.sin,
    np.cos: elementary.cos,
    **dict.fromkeys((np.radians, np.deg2rad), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), lambda x: x * (180 / math.pi)),
    **{getattr(np, name): partial(_rounded, name) for name in ("floor", "ceil", "trunc", "rint")},
    **{getattr(np, name): partial(c_function, symbol) for name, symbol in _C_NAMES.items()},
}
_COMPARISONS = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}
_LOGIC: dict[Any, Formula] = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_xor: operator.xor,
    np.logical_not: operator.invert,
}

for _ufunc, _formula in _FORMULAS.items():
    elementwise_function(_ufunc, partial(_promoted, _ufunc, _formula))
for _comparison, _compare in _COMPARISONS.items():
    elementwise_function(_comparison, partial(_compared, _compare))
for _ufunc, _formula in _LOGIC.items():
    elementwise_function(_ufunc, partial(_logical, _formula))
elementwise_function(np.power, _power)
elementwise_function(np.where, _chosen)
FUNCTIONS[np.divmod] = lambda a, b: (a // b, a % b)
