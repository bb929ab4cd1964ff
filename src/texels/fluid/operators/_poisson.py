"""Poisson's equation in an empty box, solved exactly by Fourier, cosine and sine transforms."""

from typing import Literal, NamedTuple

import numpy as np

from texels.fluid._grid import Grid
from texels.fluid._setup import Setup
from texels.runtime import Native, Transforms, move


class _Eigenfunctions(NamedTuple):
    """The transform whose basis functions satisfy the conditions at both ends of an axis."""

    transform: Literal["dct", "dst"]
    kind: int
    first_wave_number: float  # in half waves along the axis


# By whether the (low, high) sides are outflows. There the solution is zero, and elsewhere its slope.
_EIGENFUNCTIONS = {
    (False, False): _Eigenfunctions("dct", 2, 0.0),
    (False, True): _Eigenfunctions("dct", 4, 0.5),
    (True, False): _Eigenfunctions("dst", 4, 0.5),
    (True, True): _Eigenfunctions("dst", 2, 1.0),
}


class PoissonSolver:
    """Finds x with ∇²x = b. In a box with no outflow it ignores the mean of b, and x has none."""

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self._grid, self._transforms = grid, Transforms(grid.shape, grid.dtype, grid.device)
        periodic = [k for k in range(grid.ndim) if setup.periodic[k]]
        self._fourier = self._transforms.fourier(periodic) if periodic else None
        self._trigonometric, eigenvalues = [], np.zeros(())
        for axis, (n, h) in enumerate(zip(grid.shape, grid.spacing, strict=True)):
            if axis in periodic:
                wave_numbers = 2.0 * np.arange(n // 2 + 1 if axis == periodic[-1] else n)
            else:
                low, high = setup.sides[axis]
                transform, kind, first = _EIGENFUNCTIONS[low == "outflow", high == "outflow"]
                wave_numbers = np.arange(n) + first
                self._trigonometric.append(self._transforms.trigonometric(transform, kind, axis))
            along_axis = -((2 / h * np.sin(np.pi * wave_numbers / (2 * n))) ** 2)
            eigenvalues = np.add.outer(eigenvalues, along_axis)
        inverse = np.divide(1, eigenvalues, where=eigenvalues != 0, out=np.zeros_like(eigenvalues))
        self._inverse_eigenvalues = move(inverse, grid.device, grid.dtype)

    def solve(self, b: Native) -> Native:
        """Give the solution, for an array with no ghosts. It may be written over `b`."""
        with self._transforms.running():
            for pair in self._trigonometric:
                b = pair.forward(b)
            spectrum = self._fourier.forward(b) if self._fourier else b
            spectrum *= self._inverse_eigenvalues
            x = self._fourier.inverse(spectrum) if self._fourier else spectrum
            for pair in self._trigonometric:
                x = pair.inverse(x)
        return move(x, self._grid.device, self._grid.dtype)
