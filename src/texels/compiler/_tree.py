"""Trees: tuples and dataclasses whose leaves are numbers, and whose other parts are constants.

Strings, `None`, `bool`, dtypes, functions and `Static` integers are fixed when a kernel compiles.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from texels.compiler._value import Value, is_number

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Static(int):
    """An integer that a kernel is compiled for, in place of one that it is given."""

    __slots__ = ()


class Constant(NamedTuple):
    value: Any
    kind: type  # keeps True apart from Static(1)


class Branch(NamedTuple):
    kind: Any
    children: tuple[Hashable, ...]


class _Keys(NamedTuple):
    """The kind of a dictionary, which may be part of a tree inside a kernel but not an argument."""

    keys: tuple[Any, ...]

    def __call__(self, *values: Any) -> dict[Any, Any]:
        return dict(zip(self.keys, values, strict=True))


def is_leaf(thing: object) -> bool:
    return is_number(thing) and not isinstance(thing, Static | bool)


def parts_of(thing: Any) -> Sequence[Any] | None:
    """Give the children of a tuple or dataclass, or `None` for anything else."""
    if isinstance(thing, tuple):
        return thing
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    return None


def assemble(kind: type, parts: Sequence[Any]) -> Any:
    return tuple(parts) if kind is tuple else kind(*parts)


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """Give the leaves in order, and the structure that holds them. A leaf's structure is `None`."""
    leaves: list[Any] = []

    def structure(thing: Any) -> Hashable:
        if is_leaf(thing):
            leaves.append(thing)
            return None
        if isinstance(thing, dict):
            keys = _Keys(tuple(sorted(thing)))
            return Branch(keys, tuple(structure(thing[key]) for key in keys.keys))
        parts = parts_of(thing)
        if parts is None:
            return Constant(thing, type(thing))
        return Branch(type(thing), tuple(structure(part) for part in parts))

    return leaves, structure(tree)


def unflatten(structure: Hashable, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Branch):
        return assemble(structure.kind, [unflatten(child, leaves) for child in structure.children])
    return structure.value if isinstance(structure, Constant) else next(leaves)


def map_leaves(function: Callable[..., Value], tree: T, *others: T) -> T:
    """Apply `function` to the corresponding leaves of trees of the same structure."""
    leaves, structure = flatten(tree)
    columns = zip(leaves, *(flatten(other)[0] for other in others), strict=True)
    result: T = unflatten(structure, (function(*column) for column in columns))
    return result


def describe(structure: Hashable) -> str:
    """Give the structure as text that is the same in every process."""
    if isinstance(structure, Branch):
        inside = ", ".join(describe(child) for child in structure.children)
        return f"{structure.kind.__module__}.{structure.kind.__qualname__}({inside})"
    if not isinstance(structure, Constant):
        return str(structure)
    value = structure.value
    if isinstance(value, str | int | np.dtype | None):
        return repr(value)
    if callable(value) and "<" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    raise TypeError(f"a kernel cannot take an argument of type {type(value).__name__}")


def exposed(method: F) -> F:
    """Let a user's kernel, or any function that Numba types, call this method of a tree."""
    method.is_exposed = True  # type: ignore[attr-defined]
    return method
