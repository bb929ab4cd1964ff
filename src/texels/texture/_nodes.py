"""An unevenly spaced axis inside a kernel: finding the cell that holds a coordinate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    Value,
    all_of,
    cast,
    clip,
    either,
    floor,
    fma,
    last_not_above,
    maximum,
    minimum,
)
from texels.runtime import constant

# The table has a bucket for each of the narrowest cells, but no more than this many for each node.
MOST_BUCKETS_A_NODE = 8


@dataclass(frozen=True)
class Nodes:
    """The geometry of an uneven axis. `ascending` holds its coordinates times `direction`.

    The axis is cut into equal buckets. A coordinate's cell is one of the `candidates` cells that
    start at its bucket's entry in `first_cells`, so a bisection of one or two steps finds it.
    """

    ascending: Array
    direction: Value
    start: Value
    period: Value | None  # If there is one, the last node is the first of the next period.
    first_cells: Array
    buckets_per_unit: Value
    candidates: Value

    @classmethod
    def on_device(cls, nodes: np.ndarray, period: float | None, device: str) -> Nodes:
        direction = np.sign(nodes[-1] - nodes[0])
        ascending, cells = nodes * direction, len(nodes) - 1
        extent = ascending[-1] - ascending[0]
        with np.errstate(over="ignore"):
            count = int(min(extent / np.diff(ascending).min() + 1, MOST_BUCKETS_A_NODE * cells))
        scale = count / extent
        # The kernel finds a bucket by the same two operations, so it rounds in the same way.
        buckets = np.minimum((ascending[1:-1] - ascending[0]) * scale, count - 1).astype(int)
        inside = np.bincount(buckets, minlength=count)
        candidates = inside.max() + 1
        first_cells = np.minimum(np.cumsum(inside) - inside, cells - candidates)
        parts: Any = constant(ascending, device), direction, ascending[0], period
        table: Any = constant(first_cells, device, np.int32), scale, np.int32(candidates)
        return cls(*parts, *table)

    def index_of(self, x: Value) -> tuple[Value, Value]:
        """Give the fractional index at coordinate `x`, and its derivative."""
        x = self.direction * x
        if self.period is not None:
            x = fma(-floor((x - self.start) / self.period), self.period, x)
            x = minimum(self.start + self.period, maximum(self.start, x))
        cell, left, right = self._cell_of(x)
        index = cell + (x - left) / (right - left)
        # The sum can round up to the next node, and then the next cell's width is the one to use.
        last_cell = cast(self.ascending.shape[0] - 2, index.dtype)
        left, right = self.ascending.load(clip(index, 0, last_cell).astype(np.int32), 2).split()
        return index, self.direction / (right - left)

    def _cell_of(self, x: Value) -> tuple[Value, Value, Value]:
        """Give the cell and its two nodes. Lanes of sorted points usually share one search."""
        first = _, left, right = self._search(x.lane(0))
        if x.lanes == 1:
            return first
        return either(all_of((x >= left) & (x < right)), lambda: first, lambda: self._search(x))

    def _search(self, x: Value) -> tuple[Value, Value, Value]:
        last_bucket = cast(self.first_cells.shape[0] - 1, x.dtype)
        bucket = clip((x - self.start) * self.buckets_per_unit, 0, last_bucket).astype(np.int32)
        cell = last_not_above(self.ascending, self.candidates, x, self.first_cells.load(bucket))
        left, right = self.ascending.load(cell, 2).split()
        return cell.astype(x.dtype), left, right
