"""`Vector`: a point, a velocity or a texel's channels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from texels.compiler._flow import choose, either, require
from texels.compiler._maths import sqrt
from texels.compiler._memory import Array
from texels.compiler._value import Value, cast


def components_of(thing: Any, length: int, name: str) -> tuple[Any, ...]:
    """Give the `length` components of a vector, tuple or one-dimensional array."""
    if isinstance(thing, Array):
        if len(thing.shape) != 1:
            raise TypeError(f"{name} must have one axis, not {len(thing.shape)}")
        fits = thing.shape[0] == length
        require(fits, f"{name} must have {length} components")
        missing = cast(float("nan") if thing.dtype.kind == "f" else 0, thing.dtype)
        read = lambda: tuple(thing[k] for k in range(length))  # noqa: E731
        return either(fits, read, lambda: (missing,) * length, likely=True)
    components = tuple(thing) if isinstance(thing, Vector | tuple) else (thing,)
    if len(components) != length:
        raise TypeError(f"{name} must have {length} components, not {len(components)}")
    return components


Arithmetic = Callable[["Vector", Any], "Vector"]


def _by_component(apply: Callable[[Any, Any], Any]) -> tuple[Arithmetic, Arithmetic]:
    def pairs(vector: Vector, other: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(other, Vector | tuple | Array):
            return zip(vector, components_of(other, len(vector), "the operand"), strict=True)
        return ((component, other) for component in vector)

    return (
        lambda vector, other: Vector(tuple(apply(a, b) for a, b in pairs(vector, other))),
        lambda vector, other: Vector(tuple(apply(b, a) for a, b in pairs(vector, other))),
    )


@dataclass(frozen=True, eq=False)
class Vector:
    """Components with arithmetic. Each is a `Value`, so one formula serves a point or its lanes."""

    components: tuple[Any, ...]
    __array_ufunc__ = None

    __add__, __radd__ = _by_component(operator.add)
    __sub__, __rsub__ = _by_component(operator.sub)
    __mul__, __rmul__ = _by_component(operator.mul)
    __truediv__, __rtruediv__ = _by_component(operator.truediv)

    def __neg__(self) -> Vector:
        return Vector(tuple(-component for component in self))

    def __len__(self) -> int:
        return len(self.components)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.components)

    def __getitem__(self, index: int | Value) -> Any:
        if not isinstance(index, Value):
            return self.components[index]
        require((index >= -len(self)) & (index < len(self)), "no such component")
        found = self.components[0]
        for k in range(1, len(self)):
            found = choose((index == k) | (index == k - len(self)), self.components[k], found)
        return found


@dataclass(frozen=True)
class Complex:
    """A complex number on its way to or from code that Numba types."""

    real: Value
    imag: Value


def vector(*components: Any) -> Vector:
    return Vector(components)


def dot(a: Vector, b: Vector) -> Value:
    total: Value = reduce(operator.add, a * b)
    return total


def cross(a: Vector, b: Vector) -> Vector:
    return vector(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def norm(a: Vector) -> Value:
    return sqrt(dot(a, a))
