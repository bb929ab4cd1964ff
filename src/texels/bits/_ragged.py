"""`Ragged`: rows of different lengths."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from texels.runtime import AnyArray


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of different lengths in two arrays: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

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
        """The rows as nested lists."""
        flat, ends = self.values.tolist(), self.offsets.tolist()
        return [flat[start:stop] for start, stop in itertools.pairwise(ends)]

    @property
    def lengths(self) -> AnyArray:
        return self.offsets[1:] - self.offsets[:-1]
