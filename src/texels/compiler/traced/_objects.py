"""Textures and layouts in a traced function: their `exposed` methods, on traced values."""

from typing import Any

from texels.compiler._value import Value
from texels.compiler._vector import Complex, Vector
from texels.compiler.traced._numbers import Indexed, Scalar, traced
from texels.compiler.traced._tables import SharedArray


class TracedObject:
    def __init__(self, tree: Any) -> None:
        self._tree = tree

    def __getattr__(self, name: str) -> Any:
        member = getattr(type(self._tree), name, None)
        if getattr(member, "is_exposed", False):
            return lambda *given: from_kernel(member(self._tree, *map(_to_kernel, given)))  # type: ignore[misc]
        if name in ("shape", "ndim") and hasattr(self._tree, name):
            return from_kernel(getattr(self._tree, name), is_weak=True)
        members = vars(type(self._tree)).items()
        known = ", ".join(key for key, each in members if getattr(each, "is_exposed", False))
        raise AttributeError(f"{name} cannot be used in a vectorized function; it offers {known}")

    def __getitem__(self, name: str) -> Any:
        return from_kernel(self._tree[name])


class _Row:
    """The entries of a long row, each of which is loaded when it is asked for."""

    def __init__(self, table: SharedArray) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> Any:
        return _to_kernel(self._table[index])


def _to_kernel(thing: Any) -> Any:
    if isinstance(thing, SharedArray):
        return Vector(_Row(thing))  # type: ignore[arg-type]
    found = traced(thing)
    return Vector(tuple(map(_to_kernel, found))) if isinstance(found, Indexed) else found.value


def from_kernel(thing: Any, is_weak: bool = False) -> Any:
    """Give what a formula has as a traced function should see it."""
    if isinstance(thing, Complex):
        raise TypeError("a vectorized function has no complex numbers: use a channel for each part")
    if isinstance(thing, Value):
        return Scalar(thing, is_weak)
    if isinstance(thing, Vector):
        return traced([from_kernel(component) for component in thing])
    if isinstance(thing, tuple):
        return tuple(from_kernel(part, is_weak) for part in thing)
    return thing if isinstance(thing, int | str | None) else TracedObject(thing)
