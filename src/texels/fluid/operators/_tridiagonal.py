"""Poisson's equation along the first axis, by Thomas's algorithm, once the others are transformed.

On the CPU it is several times quicker than a transform along that axis and its inverse.
"""

import numpy as np

from texels.compiler import Array, Span, Value, cast, count, register_bytes, repeat
from texels.fluid._grid import Grid
from texels.runtime import CPU, Packed, compiled


@compiled(grain=1024, host_only=True)
def _sweep(span: Span, inverse_pivots: Array, off_diagonal: Value, values: Array) -> None:
    """Eliminate forwards and substitute backwards, in place. An item is one column."""
    n, width = inverse_pivots.shape
    lanes = register_bytes() // values.dtype.itemsize
    for group in span.groups(lanes):
        group.store(values, group.load(values) * group.load(inverse_pivots))
    for i in count(1, n):
        row, pivots = values.shifted(i * width), inverse_pivots.shifted(i * width)
        for group in span.groups(lanes):
            previous = group.load(row.shifted(-width))
            group.store(row, (group.load(row) - off_diagonal * previous) * group.load(pivots))
    for k in count(2, n + 1):
        row, pivots = values.shifted((n - k) * width), inverse_pivots.shifted((n - k) * width)
        for group in span.groups(lanes):
            following = group.load(row.shifted(width))
            group.store(row, group.load(row) - off_diagonal * group.load(pivots) * following)


@compiled(host_only=True)
def _remove_mean_of_first_column(span: Span, n: Value, width: Value, values: Array) -> None:
    total = repeat(n, lambda i, total: total + values.load(i * width), cast(0, np.float64))
    for i in count(0, n):
        values.store(i * width, values.load(i * width) - total / n)


class Tridiagonal:
    """Solves (∂² + λ) x = b along axis 0, for columns whose λ are `eigenvalues`.

    x is zero at an end that `is_open`, and has no slope at any other.
    """

    def __init__(self, grid: Grid, eigenvalues: np.ndarray, is_open: list[bool]) -> None:
        n, a = grid.shape[0], grid.spacing[0] ** -2
        self._inverse_pivots = np.empty((n, eigenvalues.size), grid.dtype)
        self._off_diagonal = grid.number(a)
        is_singular = (eigenvalues.ravel() == 0) & (not any(is_open))
        self._has_constant_mode = bool(is_singular.any())
        ghosts = np.zeros(n)
        for end, is_zero in enumerate(is_open):
            ghosts[-end] += -1 if is_zero else 1
        inverse = np.zeros(eigenvalues.size)
        for i in range(n):
            pivot = eigenvalues.ravel() + a * (ghosts[i] - 2) - a * a * inverse
            inverse = 1 / np.where(is_singular & (i == n - 1), np.inf, pivot)
            self._inverse_pivots[i] = inverse

    def solve(self, values: Packed) -> None:
        """Replace b, a flat array, by x. The constant mode, if there is one, has no mean."""
        n, width = self._inverse_pivots.shape
        if self._has_constant_mode:
            _remove_mean_of_first_column.run(CPU, 1, n, width, values)
        _sweep.run(CPU, width, self._inverse_pivots, self._off_diagonal, values)
        if self._has_constant_mode:
            _remove_mean_of_first_column.run(CPU, 1, n, width, values)
