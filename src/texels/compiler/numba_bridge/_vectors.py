"""The operators and NumPy functions that a vector has in a function that Numba types."""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from texels.compiler._value import Value
from texels.compiler._vector import Vector, components_of, cross, dot, norm
from texels.compiler.numba_bridge._types import TreeType, VectorType, expose_operator

_OPERANDS = types.Integer, types.Float, types.BaseTuple, types.Array
for _name in "add", "sub", "mul", "truediv":
    for _key in _name, f"i{_name}":
        expose_operator(
            getattr(operator, _key),
            getattr(operator, _name),
            (VectorType, VectorType),
            *((VectorType, other) for other in _OPERANDS),
            *((other, VectorType) for other in _OPERANDS if _key == _name),
        )
expose_operator(operator.neg, operator.neg, (VectorType,))
expose_operator(len, len, (VectorType,))
expose_operator(
    operator.getitem, operator.getitem, (VectorType, types.Integer), (TreeType, types.StringLiteral)
)


def _dot(a: Any, b: Any) -> Value:
    return dot(a, b) if isinstance(a, Vector) else dot(b, a)


def _cross(a: Any, b: Any) -> Vector:
    return cross(*(Vector(components_of(each, 3, "a factor of np.cross")) for each in (a, b)))


_PAIRS = [(VectorType, other) for other in (VectorType, types.BaseTuple, types.Array)]
for _key, _formula in (np.dot, _dot), (np.cross, _cross):
    expose_operator(_key, _formula, *_PAIRS, *(pair[::-1] for pair in _PAIRS[1:]))
expose_operator(np.linalg.norm, norm, (VectorType,))
for _key in sum, np.sum:
    expose_operator(_key, partial(reduce, operator.add), (VectorType,))


@overload(operator.setitem, jit_options={"forceinline": True})
def _assign(array, index, vector):  # type: ignore[no-untyped-def]
    if not (isinstance(array, types.Array) and isinstance(vector, VectorType)):
        return None

    def assign(array, index, vector):  # type: ignore[no-untyped-def]
        if isinstance(index, int) and not -len(array) <= index < len(array):
            raise IndexError("index is out of bounds")
        row = array[index]
        if len(row) != len(vector):
            raise ValueError("the row's length is not the vector's")
        for k in range(len(vector)):
            row[k] = vector[k]

    return assign


def _is_row(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 1 and kind.dtype in types.real_domain


# Numba's own versions of these call BLAS, which a GPU lacks. It turns to these when they fail.
@overload(np.dot)
def _dot_of_rows(a, b):  # type: ignore[no-untyped-def]
    def sum_of_products(a, b):  # type: ignore[no-untyped-def]
        if len(a) != len(b):
            raise ValueError("the rows of np.dot have different lengths")
        total = np.float32(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        return total

    return sum_of_products if _is_row(a) and _is_row(b) else None


@overload(np.linalg.norm)
def _norm_of_row(x):  # type: ignore[no-untyped-def]
    return (lambda x: math.sqrt(np.dot(x, x))) if _is_row(x) else None
