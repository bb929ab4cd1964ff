"""`Ragged`: rows of different lengths."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from texels.runtime import AnyArray


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of different lengths in two arrays: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: AnyArray
    values: AnyArray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> AnyArray:
        i = range(len(self))[operator.index(row)]
        return self.values[int(self.offsets[i]) : int(self.offsets[i + 1])]

    def __iter__(self) -> Iterator[AnyArray]:
        return (self[i] for i in range(len(self)))

    @property
    def lengths(self) -> AnyArray:
        return self.offsets[1:] - self.offsets[:-1]
