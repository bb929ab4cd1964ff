"""Arrays of named records, and functions over the trees of arrays that describe particles."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from texels.compiler import Value
from texels.runtime import Native, run_chunks

# The rows that are made together: few enough for the cache, and so many that NumPy mostly runs
# without the GIL.
BATCH = 1 << 16

T = TypeVar("T")
Record = TypeVar("Record", bound=NamedTuple)


@dataclass(frozen=True)
class RecordArray(Generic[Record]):
    """An array whose last axis holds the members of the named tuple `kind`, in their order.

    The array is NumPy's on the host, CuPy's on a GPU, and an `Array` inside a kernel.
    """

    kind: type[Record]
    array: Native

    @classmethod
    def from_columns(cls, columns: Record, dtype: DTypeLike = float) -> RecordArray[Record]:
        """Make records from a named tuple of NumPy arrays of one shape."""
        return cls(type(columns), np.stack(columns, axis=-1, dtype=dtype))

    @classmethod
    def full(
        cls, kind: type[Record], shape: tuple[int, ...], value: float, dtype: DTypeLike
    ) -> RecordArray[Record]:
        """Make records on the host in which every member has the same value."""
        return cls(kind, np.full((*shape, len(kind._fields)), value, dtype))

    @property
    def columns(self) -> Record:
        """On the host, a named tuple that holds a view of each member."""
        return self.kind._make(np.moveaxis(self.array, -1, 0))

    def astype(self, dtype: DTypeLike) -> RecordArray[Record]:
        """On the host, copy the records as another type of number."""
        return RecordArray(self.kind, self.array.astype(dtype))

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Record:
        """Inside a kernel, load one record for each lane."""
        at = index if isinstance(index, tuple) else (index,)
        return self.kind._make(self.array[*at, k] for k in range(len(self.kind._fields)))

    def __setitem__(self, index: Value | tuple[Value, ...], record: Record) -> None:
        """Inside a kernel, store one record for each lane."""
        at = index if isinstance(index, tuple) else (index,)
        for k, member in enumerate(record):
            self.array[*at, k] = member


def map_arrays(function: Callable[..., Any], tree: T, *others: T) -> T:
    """Apply `function` to the corresponding arrays of like trees of dataclasses and named tuples."""
    make: Any = type(tree)
    mapped: T
    if isinstance(tree, type) or tree is None:
        mapped = tree
    elif dataclasses.is_dataclass(tree):
        names = [member.name for member in dataclasses.fields(tree)]
        children = ([getattr(each, name) for each in (tree, *others)] for name in names)
        mapped = make(*(map_arrays(function, *each) for each in children))
    elif isinstance(tree, tuple):
        mapped = make(*(map_arrays(function, *each) for each in zip(tree, *others, strict=True)))
    else:
        mapped = function(tree, *others)
    return mapped


def assign_rows(tree: T, rows: slice, source: T) -> None:
    """Overwrite some rows of every array in a tree."""
    map_arrays(lambda target, values: np.copyto(target[rows], values), tree, source)


def in_batches(make: Callable[[slice], T], n: int, batch: int = BATCH) -> T:
    """Give the tree `make(slice(n))`, by making it a batch of rows at a time on several threads."""
    if n <= batch:
        return make(slice(n))
    tree = map_arrays(lambda array: np.empty((n, *array.shape[1:]), array.dtype), make(slice(1)))

    def fill(begin: int, end: int) -> None:
        for k in range(begin, end):
            rows = slice(k * batch, (k + 1) * batch)
            assign_rows(tree, rows, make(rows))

    run_chunks(fill, -(-n // batch), grain=1)
    return tree
