"""`Ragged`: rows of different lengths."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.runtime import AnyArray, Native


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of different lengths in two arrays: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    >>> import numpy as np, texels as tx
    >>> rows = tx.bits.Ragged(np.array([0, 1, 3]), np.array([7, 8, 9]))
    >>> rows.tolist(), rows.lengths.tolist()
    ([[7], [8, 9]], [1, 2])
    """

    offsets: AnyArray
    values: AnyArray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int | slice) -> AnyArray:
        if isinstance(row, slice):
            start, stop, step = row.indices(len(self))
            if step != 1:
                raise IndexError("a slice of ragged rows must have a step of 1")
            ends = self.offsets[start : max(start, stop) + 1]
            return Ragged(ends - ends[0], self.values[int(ends[0]) : int(ends[-1])])
        i = range(len(self))[operator.index(row)]
        return self.values[int(self.offsets[i]) : int(self.offsets[i + 1])]

    def __iter__(self) -> Iterator[AnyArray]:
        return (self[i] for i in range(len(self)))

    def tolist(self) -> list[Any]:
        """Give the rows as nested lists.

        >>> import numpy as np, texels as tx
        >>> tx.bits.Ragged(np.array([0, 0, 2]), np.array([7, 8])).tolist()
        [[], [7, 8]]
        """
        flat, ends = self.values.tolist(), self.offsets.tolist()
        return [flat[start:stop] for start, stop in itertools.pairwise(ends)]

    @property
    def lengths(self) -> AnyArray:
        """The number of elements in each row."""
        return self.offsets[1:] - self.offsets[:-1]


def offsets_of(xp: Any, counts: Native) -> Native:
    """Find where rows of these lengths start, and where the last ends."""
    offsets = xp.zeros(len(counts) + 1, np.int64)
    xp.cumsum(counts, out=offsets[1:])
    return offsets


def owners(xp: Any, counts: Native) -> Native:
    """Repeat each row's number as many times as its count."""
    if xp is np:
        return np.repeat(np.arange(len(counts)), counts)
    ends = xp.cumsum(counts)
    return xp.searchsorted(ends, xp.arange(int(ends[-1]) if len(ends) else 0), "right")


def element_starts(xp: Any, starts: Native, offsets: Native, owner: Native, step: int) -> Native:
    """Give the start of every element, for rows whose elements are `step` apart from their `starts`."""
    return starts[owner] + (xp.arange(len(owner)) - offsets[owner]) * step
