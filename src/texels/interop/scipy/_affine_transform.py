"""SciPy's `affine_transform`, on textures."""

import operator
import warnings
from typing import Any

import numpy as np

from texels.interop.scipy._sampling import Interpolation, output_array
from texels.runtime import AnyArray, Call, Variable, as_number, eager, planned, to_host
from texels.texture import AffineMap, launch_shape, per_axis


@eager
def affine_transform(
    input: AnyArray,
    matrix: AnyArray,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> AnyArray:
    """`scipy.ndimage.affine_transform`, for the orders and modes of `map_coordinates`, on any device.

    The result at index `i` is the input at `matrix @ i + offset`. Only the result is allocated,
    and for order 3 the spline's coefficients.

    >>> import texels as tx
    >>> tx.affine_transform([[0.0, 1.0], [2.0, 3.0]], [[0, 1], [1, 0]], [0, 0.5], order=1)
    array([[0.5, 2.5],
           [0. , 0. ]])
    """
    if output_shape is None:
        output_shape = np.shape(input if output_array(output) is None else output)
    shape = tuple(map(operator.index, output_shape))
    if not shape or min(shape) < 0:
        raise ValueError(f"the output must have one or more axes, none negative; not {shape}")
    entries = map(Variable, _rows(to_host(matrix), offset, np.ndim(input), len(shape)).flat)
    options = order, mode, as_number("cval", cval), prefilter
    return _affine_transform(input, output, shape, options, *entries)


def _rows(matrix: np.ndarray, offset: Any, ndim: int, output_ndim: int) -> np.ndarray:
    """Give the matrix with the offset as its last column, from any of SciPy's four forms."""
    if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise ValueError("matrix must hold finite real numbers")
    offsets = per_axis("offset", offset, ndim)
    if matrix.shape in ((ndim,), (ndim, output_ndim)) and matrix.shape[-1] == output_ndim:
        return np.column_stack([np.diag(matrix) if matrix.ndim == 1 else matrix, offsets])
    if matrix.shape not in ((ndim, output_ndim + 1), (ndim + 1, output_ndim + 1)):
        raise ValueError(
            f"matrix has shape {matrix.shape}, which does not map the output's {output_ndim} axes "
            f"to the input's {ndim}"
        )
    if len(matrix) > ndim and matrix[-1].tolist() != [0] * output_ndim + [1]:
        raise ValueError(
            f"the last row of a homogeneous matrix must be 0, ..., 1; not {matrix[-1]}"
        )
    if any(offsets):
        warnings.warn("offset is not used, since the matrix has a column for it", stacklevel=4)
    return matrix[:ndim].astype(float)


@planned
def _affine_transform(
    input: AnyArray, output: Any, shape: tuple[int, ...], options: Any, *entries: Variable
) -> AnyArray:
    with Call(input, output_array(output)) as call:
        interpolation = Interpolation(call, input, output, *options)
        return interpolation.run(AffineMap.onto(shape, entries), launch_shape(shape), shape)
