"""Poisson's equation in an empty box, solved exactly by Fourier, cosine and sine transforms."""

import importlib
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from texels.fluid._grid import Grid
from texels.fluid._setup import Setup
from texels.runtime import CPU, Native, move, phase, thread_count, wait

# For whether the (low, high) sides are open: the transform, its type, and its first wave number.
_TRANSFORMS = {
    (False, False): ("dct", 2, 0.0),
    (False, True): ("dct", 4, 0.5),
    (True, False): ("dst", 4, 0.5),
    (True, True): ("dst", 2, 1.0),
}
# CuPy has no transforms of type 4, and makes those of type 2 from many launches. Up to this length
# the GPU multiplies by the transform's matrix instead.
LONGEST_MATRIX = 2048
# Cells under which SciPy's threads cost more than they save.
WORTH_THREADS = 1 << 17


class BoxSolver:
    """Gives x with ∇²x = b. In a closed box it ignores the mean of b, and x has none."""

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self._grid = grid
        self._fft: Any = (
            scipy.fft if grid.device == CPU else importlib.import_module("cupyx.scipy.fft")
        )
        self._periodic = [k for k, periodic in enumerate(setup.periodic) if periodic]
        self._pairs, eigenvalues = [], 0.0
        for axis, (n, h) in enumerate(zip(grid.shape, grid.spacing, strict=True)):
            if axis in self._periodic:
                waves = 2.0 * np.arange(n // 2 + 1 if axis == self._periodic[-1] else n)
            else:
                low, high = setup.sides[axis]
                name, kind, first = _TRANSFORMS[low == "outflow", high == "outflow"]
                waves = np.arange(n) + first
                self._pairs.append(self._pair(name, kind, axis))
            along = -((2 / h * np.sin(np.pi * waves / (2 * n))) ** 2)
            eigenvalues = np.add.outer(eigenvalues, along)  # type: ignore[assignment]
        inverse = np.divide(1, eigenvalues, where=eigenvalues != 0, out=np.zeros_like(eigenvalues))
        self._inverse = move(inverse, grid.device, grid.dtype)

    def _pair(self, name: str, kind: int, axis: int) -> tuple[Any, Any]:
        """A transform along an axis, and its inverse."""
        grid, n = self._grid, self._grid.shape[axis]
        if grid.device != CPU and (kind == 4 or n <= LONGEST_MATRIX):
            matrix = move(
                getattr(scipy.fft, name)(np.eye(n), kind, axis=0, norm="ortho"),
                grid.device,
                grid.dtype,
            )
            return partial(_multiply, matrix, axis), partial(_multiply, matrix.T.copy(), axis)
        options = {"type": kind, "axis": axis, "norm": "ortho", "overwrite_x": True}
        return partial(getattr(self._fft, name), **options), partial(
            getattr(self._fft, f"i{name}"), **options
        )

    def solve(self, b: Native) -> Native:
        """It may overwrite `b`, and give it back."""
        grid, fft, axes = self._grid, self._fft, self._periodic
        threads = thread_count() if b.size > WORTH_THREADS else 1
        with phase("compute", partial(wait, grid.device)), scipy.fft.set_workers(threads):
            for forward, _ in self._pairs:
                b = forward(b)
            spectrum = fft.rfftn(b, axes=axes) if axes else b
            spectrum *= self._inverse
            if grid.device == CPU and len(axes) > 1:  # SciPy's irfftn would do this in a copy
                spectrum, axes = fft.ifftn(spectrum, axes=axes[:-1], overwrite_x=True), axes[-1:]
            lengths = [grid.shape[k] for k in axes]
            x = fft.irfftn(spectrum, lengths, axes, overwrite_x=True) if axes else spectrum
            for _, inverse in self._pairs:
                x = inverse(x)
        return move(x, grid.device, grid.dtype)


def _multiply(matrix: Native, axis: int, array: Native) -> Native:
    n = len(matrix)
    if axis == array.ndim - 1:
        return (array.reshape(-1, n) @ matrix.T).reshape(array.shape)
    lines = array.reshape(n, -1) if axis == 0 else array
    return (matrix @ lines).reshape(array.shape)
