"""The sparse linear system that gives a spline's coefficients, solved for many lines at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, count
from texels.runtime import Native, array_module, compiled

ZERO, FILL = -1, -2
NEGLIGIBLE = 1e-25  # A periodic system's factors decay to nothing along its last rows and columns.


class Equation(NamedTuple):
    """Rows of the system. Each equals the sample that `sides` names, or `ZERO`, or the `FILL`."""

    columns: np.ndarray
    factors: np.ndarray
    sides: np.ndarray


class SplineSystem:
    """The LU factors of the equations, as a list of steps `line[target] += factor * line[source]`."""

    def __init__(self, equations: Sequence[Equation]) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        sides = np.concatenate([each.sides for each in equations])
        lengths = np.concatenate([np.full(len(e.sides), e.columns.shape[1]) for e in equations])
        factors = np.concatenate([each.factors.ravel() for each in equations])
        columns = np.concatenate([each.columns.ravel() for each in equations])
        rows = np.repeat(np.arange(len(sides)), lengths)
        lu = splu(sparse.csc_array((factors, (rows, columns))))
        # L U is D L' U', where the triangles L' and U' have ones on their diagonals.
        diagonal, place = lu.U.diagonal(), np.argsort(lu.perm_c)
        lower, upper = sparse.tril(lu.L, -1, "csc").tocoo(), sparse.triu(lu.U, 1, "csc").tocoo()
        targets = np.concatenate([lower.row, upper.row[::-1]])
        sources = np.concatenate([lower.col, upper.col[::-1]])
        factors = np.concatenate([lower.data * diagonal[lower.col], upper.data[::-1]])
        factors /= -diagonal[targets]
        kept = np.abs(factors) > NEGLIGIBLE
        self._steps = place[targets[kept]], place[sources[kept]], factors[kept]
        order = np.argsort(place[lu.perm_r])
        self._sides, self._scales = sides[order], 1 / diagonal[lu.perm_r][order]

    def solve(self, device: str, samples: Native, axis: int, fill: np.ndarray) -> Native:
        """Give the coefficients of every line along an axis."""
        xp = array_module(device)
        lines = xp.moveaxis(samples, axis, 0)[xp.asarray(np.maximum(self._sides, 0))]
        lines[xp.asarray(np.flatnonzero(self._sides == ZERO))] = 0
        lines[xp.asarray(np.flatnonzero(self._sides == FILL))] = xp.asarray(fill)
        return xp.moveaxis(_stepped(device, self._scaled(device, lines), *self._steps), 0, axis)

    def solve_transposed(self, device: str, grid: Native, axis: int, length: int) -> Native:
        """Apply the transpose of `solve` with no fill, which gives `length` samples a line."""
        xp = array_module(device)
        targets, sources, factors = (each[::-1] for each in self._steps)
        lines = _stepped(device, xp.moveaxis(grid, axis, 0), sources, targets, factors)
        lines, used = self._scaled(device, lines), np.flatnonzero(self._sides >= 0)
        samples = xp.zeros((length, *lines.shape[1:]), lines.dtype)
        _, firsts = np.unique(self._sides[used], return_index=True)
        for rows in used[firsts], np.delete(used, firsts):  # An end sample can have two rows.
            samples[xp.asarray(self._sides[rows])] += lines[xp.asarray(rows)]
        return xp.moveaxis(samples, 0, axis)

    def _scaled(self, device: str, lines: Native) -> Native:
        scales = array_module(device).asarray(self._scales, lines.dtype)
        lines *= scales.reshape(-1, *[1] * (lines.ndim - 1))
        return lines


def _stepped(
    device: str, lines: Native, targets: np.ndarray, sources: np.ndarray, factors: np.ndarray
) -> Native:
    xp = array_module(device)
    lines, width = xp.ascontiguousarray(lines), lines.size // len(lines)
    pairs = xp.asarray(np.stack([targets, sources], axis=-1).astype(np.int64).ravel())
    steps = pairs, xp.asarray(factors.astype(lines.dtype))
    _apply_steps.run(device, width, *steps, width, lines.reshape(-1))
    return lines


@compiled(grain=64)
def _apply_steps(span: Span, pairs: Array, factors: Array, width: Value, lines: Array) -> None:
    """An item is one line, whose entries lie `width` numbers apart."""
    for group in span.groups(64 // lines.dtype.itemsize):
        for step in count(0, factors.shape[0]):
            target, source = (lines.shifted(k * width) for k in pairs.load(2 * step, 2, 2).split())
            group.store(target, group.load(target) + factors[step] * group.load(source))
