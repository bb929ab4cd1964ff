"""Poisson's equation in an empty box, solved exactly by Fourier, cosine and sine transforms.

On a small grid a transform is a product with its matrix, by a kernel, so the solve can be recorded.
On a large one it is the runtime's fast transform, beside which the cost of calling it is small.
The CPU does not transform the first axis, but eliminates along it.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from texels.compiler import Array, Span
from texels.fluid._grid import ALIGNMENT, Grid, GridField, GridLayout
from texels.fluid._setup import Setup
from texels.fluid.pressure._matrix_products import multiply_along_axis
from texels.fluid.pressure._tridiagonal import Tridiagonal
from texels.runtime import CPU, Native, Transforms, compiled, flat, move, on_host

# Matrices are quicker up to this many cells along an axis, on average, on the CPU.
MAX_MEAN_MATRIX_LENGTH = 80
# On the GPU they are quicker up to this many multiplications in a transform over all the axes.
MAX_GPU_MULTIPLICATIONS = 3e8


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


@compiled()
def _pad(span: Span, layout: GridLayout, unpadded: Array, out: Array) -> None:
    """Copy an array with no ghosts into a field."""
    for cells in layout.cells(span):
        cells.store(out, 0, cells.unpadded.load(unpadded))


def _eigenfunctions(setup: Setup, axis: int) -> _Eigenfunctions:
    low, high = setup.sides[axis]
    return _EIGENFUNCTIONS[low == "outflow", high == "outflow"]


def _transformed_axes(grid: Grid) -> range:
    return range(grid.device == CPU, grid.ndim)


def _eigenvalues(grid: Grid, wave_numbers: dict[int, np.ndarray]) -> np.ndarray:
    """Give those of ∇² over some axes, from the half waves of each mode along each of them."""
    eigenvalues = np.zeros(())
    for axis, waves in wave_numbers.items():
        n, h = grid.shape[axis], grid.spacing[axis]
        eigenvalues = np.add.outer(eigenvalues, -((2 / h * np.sin(np.pi * waves / (2 * n))) ** 2))
    return eigenvalues


def _inverse(eigenvalues: np.ndarray) -> np.ndarray:
    """Give 1 / eigenvalue, or 0 for the constant mode."""
    return 1 / np.where(eigenvalues == 0, np.inf, eigenvalues)


def _readable_past_end(grid: Grid, values: np.ndarray) -> Native:
    """Copy an array to the device, flat, with room after it for the last lanes of a load."""
    return move(np.pad(values.ravel(), (0, 4 * ALIGNMENT)), grid.device, grid.dtype)


class MatrixPoissonSolver:
    """Transforms by matrices. See `poisson_solver`."""

    is_recorded = True

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self._grid, self._matrices, wave_numbers = grid, {}, {}
        for axis in _transformed_axes(grid):
            n, (transform, _, first) = grid.shape[axis], _eigenfunctions(setup, axis)
            waves = 2.0 * np.arange(n) if setup.periodic[axis] else np.arange(n) + first
            phase = np.pi / n * np.outer(waves, np.arange(n) + 0.5)
            if setup.periodic[axis]:  # Hartley's basis, which is real
                basis = np.cos(phase) + np.sin(phase)
            else:
                basis = np.cos(phase) if transform == "dct" else np.sin(phase)
            basis /= np.linalg.norm(basis, axis=1, keepdims=True)
            self._matrices[axis] = [flat(_readable_past_end(grid, m)) for m in (basis, basis.T)]
            wave_numbers[axis] = waves
        eigenvalues, self._scale, self._tridiagonal = _eigenvalues(grid, wave_numbers), None, None
        if 0 in wave_numbers:
            self._scale = flat(_readable_past_end(grid, _inverse(eigenvalues)))
        else:
            self._tridiagonal = Tridiagonal(grid, eigenvalues, setup.sides[0])
        self.rhs, self._spare = (
            flat(grid.xp.zeros(math.prod(grid.shape) + 4 * ALIGNMENT, grid.dtype)) for _ in range(2)
        )

    def solve(self, out: GridField) -> None:
        grid, source, target = self._grid, self.rhs, self._spare
        for is_inverse in False, True:
            if is_inverse and self._tridiagonal is not None:
                self._tridiagonal.solve(source)
            for axis, pair in self._matrices.items():
                matrix, transposed = pair[::-1] if is_inverse else pair
                scale = self._scale if not is_inverse and axis == grid.ndim - 1 else None
                multiply_along_axis(grid, axis, matrix, transposed, source, scale, target)
                source, target = target, source
        grid.run_on_cells(_pad, source, out.packed)


class FastPoissonSolver:
    """Transforms by the runtime's fast transforms. See `poisson_solver`."""

    is_recorded = False

    def __init__(self, grid: Grid, setup: Setup) -> None:
        self._grid, self._transforms = grid, Transforms(grid.shape, grid.dtype, grid.device)
        periodic = [k for k in _transformed_axes(grid) if setup.periodic[k]]
        self._fourier = self._transforms.fourier(periodic) if periodic else None
        self._trigonometric, wave_numbers = [], {}
        for axis in _transformed_axes(grid):
            n = grid.shape[axis]
            if axis in periodic:
                wave_numbers[axis] = 2.0 * np.arange(n // 2 + 1 if axis == periodic[-1] else n)
            else:
                transform, kind, first = _eigenfunctions(setup, axis)
                wave_numbers[axis] = np.arange(n) + first
                self._trigonometric.append(self._transforms.trigonometric(transform, kind, axis))
        eigenvalues, self._tridiagonal = _eigenvalues(grid, wave_numbers), None
        if 0 in wave_numbers:
            self._scale = move(_inverse(eigenvalues), grid.device, grid.dtype)
        else:  # a complex number is two columns
            columns = eigenvalues.repeat(2 if periodic else 1)
            self._tridiagonal = Tridiagonal(grid, columns, setup.sides[0])
        self._rhs = grid.xp.zeros(grid.shape, grid.dtype)
        self.rhs = flat(self._rhs)

    def solve(self, out: GridField) -> None:
        on_host(self._grid.device, lambda: self._solve(out))

    def _solve(self, out: GridField) -> None:
        grid, b = self._grid, self._rhs
        with self._transforms.running():
            for pair in self._trigonometric:
                b = pair.forward(b)
            spectrum = self._fourier.forward(b) if self._fourier else b
            if self._tridiagonal is None:
                spectrum *= self._scale
            else:
                spectrum = np.ascontiguousarray(spectrum)
                self._tridiagonal.solve(flat(spectrum.view(grid.dtype)))
            x = self._fourier.inverse(spectrum) if self._fourier else spectrum
            for pair in self._trigonometric:
                x = pair.inverse(x)
        grid.run_on_cells(_pad, flat(move(x, grid.device, grid.dtype)), out.packed)


PoissonSolver = MatrixPoissonSolver | FastPoissonSolver


def poisson_solver(grid: Grid, setup: Setup) -> PoissonSolver:
    """Make the solver of ∇²x = b that is quicker on this grid.

    Write b, with no ghosts, to its `rhs`. `solve(out)` then writes x, and overwrites `rhs`. In a box
    with no outflow it ignores the mean of b, and x has none.
    """
    if grid.device == CPU:
        lengths = [grid.shape[axis] for axis in _transformed_axes(grid)]
        is_small = sum(lengths) <= MAX_MEAN_MATRIX_LENGTH * len(lengths)
    else:
        cells = math.prod(grid.shape)
        is_small = cells * sum(grid.shape) <= MAX_GPU_MULTIPLICATIONS and max(grid.shape) <= 2048
    return MatrixPoissonSolver(grid, setup) if is_small else FastPoissonSolver(grid, setup)
