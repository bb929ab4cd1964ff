"""Poisson's equation along the first axis, by Thomas's algorithm, once the others are transformed.

On the CPU it is several times quicker than a transform along that axis and its inverse. A periodic
axis is solved as a closed one, and corrected by Sherman and Morrison's formula.
"""

import numpy as np

from texels.compiler import Array, Span, Value, cast, count, register_bytes, repeat
from texels.fluid._grid import Grid
from texels.fluid._setup import Side
from texels.runtime import CPU, Packed, compiled, flat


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


@compiled(grain=1024, host_only=True)
def _join_ends(span: Span, responses: Array, jumps: Array, values: Array) -> None:
    """Add to each column its response, times the jump from its last value to its first."""
    n, width = responses.shape
    lanes = register_bytes() // values.dtype.itemsize
    for group in span.groups(lanes):
        group.store(jumps, group.load(values) - group.load(values.shifted((n - 1) * width)))
    for i in count(0, n):
        row, response = values.shifted(i * width), responses.shifted(i * width)
        for group in span.groups(lanes):
            group.store(row, group.load(row) + group.load(response) * group.load(jumps))


@compiled(host_only=True)
def _remove_mean_of_first_column(span: Span, n: Value, width: Value, values: Array) -> None:
    total = repeat(n, lambda i, total: total + values.load(i * width), cast(0, np.float64))
    for i in count(0, n):
        values.store(i * width, values.load(i * width) - total / n)


class Tridiagonal:
    """Solves (∂² + λ) x = b along axis 0, for columns whose λ are `eigenvalues`.

    Of the two `sides`, x is zero at an outflow, and has no slope at any other that is not periodic.
    """

    def __init__(self, grid: Grid, eigenvalues: np.ndarray, sides: tuple[Side, Side]) -> None:
        is_open = [side == "outflow" for side in sides]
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
        self._responses = None
        if sides[0] == "periodic" and n > 1:
            # Joining the ends takes a v vᵀ from the matrix, where v is 1 at the first and -1 at the last.
            q = np.zeros_like(self._inverse_pivots)
            q[0], q[-1] = a, -a
            self.solve(flat(q))
            q /= 1 - (q[0] - q[-1])
            q[np.abs(q) < np.finfo(grid.dtype).eps ** 2] = 0  # Subnormal numbers would be slow.
            self._responses, self._jumps = q, np.empty(eigenvalues.size, grid.dtype)

    def solve(self, values: Packed) -> None:
        """Replace b, a flat array, by x. The constant mode, if there is one, has no mean."""
        n, width = self._inverse_pivots.shape
        if self._has_constant_mode:
            _remove_mean_of_first_column.run(CPU, 1, n, width, values)
        _sweep.run(CPU, width, self._inverse_pivots, self._off_diagonal, values)
        if self._responses is not None:
            _join_ends.run(CPU, width, self._responses, self._jumps, values)
        if self._has_constant_mode:
            _remove_mean_of_first_column.run(CPU, 1, n, width, values)
