"""Fourier, cosine and sine transforms of arrays on either device, by SciPy or by CuPy."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from texels.runtime._arrays import Native, array_module, move, wait
from texels.runtime._devices import CPU
from texels.runtime._pool import thread_count
from texels.runtime._timing import phase

# CuPy has no cosine or sine transforms of type 4, and makes those of type 2 from many launches. Up
# to this length the GPU multiplies by the transform's matrix instead.
MAX_MATRIX_LENGTH = 2048
# For arrays of up to this many elements, SciPy's threads cost more than they save.
MAX_SERIAL_SIZE = 1 << 17


def fourier(device: str, rows: Native) -> Native:
    """Give the Fourier transform of complex rows along their last axis. It may overwrite them."""
    if device != CPU:
        return array_module(device).fft.fft(rows)
    threads = thread_count() if rows.size > MAX_SERIAL_SIZE else 1
    with phase("compute"):
        return importlib.import_module("scipy.fft").fft(rows, overwrite_x=True, workers=threads)


class TransformPair(NamedTuple):
    """A transform and its inverse. Each may overwrite its argument, and may give it back."""

    forward: Callable[[Native], Native]
    inverse: Callable[[Native], Native]


class Transforms:
    """The transforms of real arrays that have one shape and type, on one device."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, device: str) -> None:
        self._shape, self._dtype, self._device = shape, dtype, device
        self._scipy: Any = importlib.import_module("scipy.fft")
        self._fft: Any = (
            self._scipy if device == CPU else importlib.import_module("cupyx.scipy.fft")
        )
        self._is_large = np.prod(shape) > MAX_SERIAL_SIZE

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let the transforms in the block use our threads, and count their time as computing."""
        threads = thread_count() if self._is_large else 1
        with phase("compute", partial(wait, self._device)), self._scipy.set_workers(threads):
            yield

    def fourier(self, axes: Sequence[int]) -> TransformPair:
        """Give `rfftn` over these axes, which halves the last of them, and its inverse."""
        fft, lengths = self._fft, [self._shape[k] for k in axes]

        def inverse(spectrum: Native) -> Native:
            if self._device == CPU and len(axes) > 1:  # SciPy's irfftn would do this in a copy
                spectrum = fft.ifftn(spectrum, axes=axes[:-1], overwrite_x=True)
                return fft.irfftn(spectrum, lengths[-1:], axes[-1:], overwrite_x=True)
            return fft.irfftn(spectrum, lengths, axes, overwrite_x=True)

        return TransformPair(partial(fft.rfftn, axes=axes), inverse)

    def trigonometric(self, name: Literal["dct", "dst"], kind: int, axis: int) -> TransformPair:
        """Give the orthonormal cosine or sine transform of type `kind` along one of 2 or 3 axes."""
        length = self._shape[axis]
        if self._device != CPU and (kind == 4 or length <= MAX_MATRIX_LENGTH):
            matrix = getattr(self._scipy, name)(np.eye(length), kind, axis=0, norm="ortho")
            matrix = move(matrix, self._device, self._dtype)
            return TransformPair(
                partial(_multiply, matrix, axis), partial(_multiply, matrix.T.copy(), axis)
            )
        options = {"type": kind, "axis": axis, "norm": "ortho", "overwrite_x": True}
        return TransformPair(
            partial(getattr(self._fft, name), **options),
            partial(getattr(self._fft, f"i{name}"), **options),
        )


def _multiply(matrix: Native, axis: int, array: Native) -> Native:
    """Multiply every line along an axis by a square matrix, without transposing the array."""
    n = len(matrix)
    if axis == array.ndim - 1:
        return (array.reshape(-1, n) @ matrix.T).reshape(array.shape)
    lines = array.reshape(n, -1) if axis == 0 else array
    return (matrix @ lines).reshape(array.shape)
