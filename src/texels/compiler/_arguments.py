"""The types of a kernel's arguments, and how the kernel reads them from a block of 8-byte words.

A number takes one word. An array takes its address, its shape and, unless it is in C order, its
strides. A constant takes none, and a tuple or dataclass takes the words of its parts in order.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from texels.compiler._memory import Array
from texels.compiler._tree import Branch, Constant, Static, assemble, describe
from texels.compiler._value import Value, cast


class ArrayType(NamedTuple):
    dtype: np.dtype
    ndim: int
    contiguous: bool
    writable: bool


@dataclass(frozen=True)
class VariableType:
    """A float64 that a plan fills in at each call, as it does an address."""


class ArgumentType:
    """What a kernel is compiled for, of one argument.

    `argument_type` gives one object for each structure, so types hash and compare by identity.
    """

    def __init__(self, structure: Hashable) -> None:
        self.structure, self.text = structure, describe(structure)
        self.is_address = tuple(_is_address(structure))
        """For each of the argument's words, whether it is an array's address or a variable."""


argument_type = cache(ArgumentType)


def _is_address(structure: Hashable) -> Iterator[bool]:
    if isinstance(structure, Branch):
        for child in structure.children:
            yield from _is_address(child)
    elif isinstance(structure, ArrayType):
        yield True
        yield from [False] * (structure.ndim * (1 if structure.contiguous else 2))
    elif not isinstance(structure, Constant):
        yield isinstance(structure, VariableType)


def words_at(address: Value) -> Iterator[Value]:
    """Load successive words from memory."""
    return map(Array(address, (), np.dtype(np.int64)).load, itertools.count())


def read_argument(structure: Hashable, words: Iterator[Value]) -> Any:
    """Build the argument as a formula sees it, from the next words of the launch."""
    if isinstance(structure, Constant):
        return structure.value
    if isinstance(structure, Branch):
        return assemble(structure.kind, [read_argument(c, words) for c in structure.children])
    if isinstance(structure, VariableType):
        return next(words).view(np.float64)
    if isinstance(structure, np.dtype):
        if structure.kind == "f":
            return next(words).astype(f"u{structure.itemsize}").view(structure)
        return next(words).astype(structure)
    assert isinstance(structure, ArrayType)
    address, dtype = next(words).astype(np.uint64), structure.dtype
    shape: tuple[Any, ...] = tuple(next(words) for _ in range(structure.ndim))
    strides: Any = None if structure.contiguous else tuple(next(words) for _ in shape)
    if dtype.kind == "c":
        dtype = np.dtype(f"f{dtype.itemsize // 2}")
        shape, strides = (*shape, Static(2)), strides and (*strides, Static(dtype.itemsize))
    return Array(address, shape, np.dtype(np.uint16) if dtype == np.float16 else dtype, strides)


def placeholder(kind: ArgumentType) -> Any:
    """An argument of this type whose words are all zero, for finding the types of results."""
    return read_argument(kind.structure, itertools.repeat(cast(0, np.int64)))
