"""`Texture.resample` for torch and JAX, made of operations that they can differentiate."""

from typing import Any

import numpy as np

from texels.runtime import AnyArray, eager
from texels.texture._descriptor import Descriptor, serialise
from texels.texture._frameworks import Framework
from texels.texture._missing import parts, quotient, tracked_derivatives
from texels.texture._recorded import amended
from texels.texture.resampling._mapping import GridMap, check_matrix_shape
from texels.texture.resampling._resample import result_type
from texels.texture.resampling._weights import filter_at_nodes, stretched_filter


@eager
def resample(
    framework: Framework,
    values: AnyArray,
    options: str,
    shape: Any,
    matrix: AnyArray,
    antialias: bool,
    dtype: Any,
) -> AnyArray:
    """The values or the matrix is the framework's own array."""
    values = framework.asarray(values, matrix)
    d, xp = framework.descriptor(values, options), framework.xp
    wanted = result_type(d, antialias, dtype)
    is_known = not (framework.owns(matrix) and framework.is_abstract(matrix))
    if antialias and is_known and framework.owns(matrix) and framework.needs_gradient(matrix):
        raise ValueError(
            "antialias=True has no gradient to the matrix, which sets the filter's width: "
            "pass matrix.detach(), or leave antialias out"
        )
    if is_known:
        known = framework.detached(matrix) if framework.owns(matrix) else matrix
    elif antialias:
        raise ValueError("antialias=True needs to know the matrix: pass one that is not traced")
    else:
        check_matrix_shape(tuple(matrix.shape), d.ndim, np.size(shape))
        known = np.outer([*(axis[0] for axis in d.axes())], np.eye(np.size(shape) + 1)[-1])
    grid = GridMap.checked(d, shape, known, antialias)
    if matrix is None:  # The outer results are beyond the outer nodes, but within their texels.
        options = amended(options, address=d.modes)
    if (
        grid.is_separable
        and antialias
        and not (framework.owns(matrix) and framework.tracks(matrix))
    ):
        lines = {k: grid.coordinates(k) for k in range(d.ndim)}
        found = _in_passes(framework, values, grid, lines)
    else:
        lines = {k: nodes for k, nodes in enumerate(d.axes()) if grid.stretch(k) > 1}
        values = _in_passes(framework, values, grid, lines) if lines else values
        points = _points(framework, values, grid, matrix)
        if d.skips_missing and not d.is_nearest:
            found = tracked_derivatives(framework, values, points, options, 0)
        else:
            found = framework.sample(values, points, options)
    if wanted.kind in "iu" and (antialias or d.result.kind == "f"):
        limits = np.iinfo(wanted)
        found = xp.clip(xp.round(xp.nan_to_num(found)), limits.min, limits.max)
    return found if dtype is None else framework.astype(found, wanted)


def _points(framework: Framework, like: AnyArray, grid: GridMap, matrix: AnyArray) -> AnyArray:
    """Give the points of the whole result, in the precision that the texture locates them in."""
    d, xp = grid.descriptor, framework.xp
    is_index = all(axis[:3] == (0, 1, None) for axis in d.geometry if axis.nodes is None)
    real = np.finfo(d.filtered).dtype if is_index and not d.is_nearest else np.dtype(np.float64)
    if matrix is None:
        lines = [framework.asarray(grid.coordinates(k).astype(real), like) for k in range(d.ndim)]
        return xp.stack(xp.meshgrid(*lines, indexing="ij"), -1)
    rows = framework.astype(framework.asarray(matrix, like), real)[: d.ndim]
    points = rows[:, -1]
    for k, steps in enumerate(np.indices(grid.shape, real, sparse=True)):
        points = points + framework.asarray(steps[..., None], like) * rows[:, k]
    return points


def _in_passes(
    framework: Framework, values: AnyArray, grid: GridMap, lines: dict[int, np.ndarray]
) -> AnyArray:
    """Sample some axes at these coordinates, one axis at a time, with the widened filters."""
    d = grid.descriptor
    found = []
    for part, fill in (
        parts(framework.xp, values, d.fill) if d.skips_missing else [(values, d.fill)]
    ):
        for axis, x in lines.items():
            rows = framework.xp.moveaxis(part, axis, 0)
            rows = _one_pass(framework, rows, d, axis, fill, x, grid.stretch(axis))
            part = framework.xp.moveaxis(rows, 0, axis)
        found.append(part)
    return quotient(framework.xp, found[0], found[1], np.nan) if d.skips_missing else found[0]


def _one_pass(
    framework: Framework,
    rows: AnyArray,
    d: Descriptor,
    axis: int,
    fill: complex,
    x: np.ndarray,
    stretch: float,
) -> AnyArray:
    filter = d.filters[axis] if stretch == 1 else filter_at_nodes(d, axis)
    geometry = {"axes": [d.axes()[axis]], "period": d.geometry[axis].period}
    options = serialise(1, filter.name, d.modes[axis], fill, **geometry)
    if stretch == 1:
        return framework.sample(rows, x[:, None], options)
    nodes, weights = stretched_filter(d, axis, x, stretch)
    distinct, positions = np.unique(nodes, return_inverse=True)
    samples = framework.sample(rows, distinct[:, None], options)
    factors = framework.asarray(weights.astype(np.finfo(d.filtered).dtype), rows)
    factors = factors.reshape(*weights.shape, *[1] * (rows.ndim - 1))
    taps = samples[framework.asarray(positions.reshape(nodes.shape), rows)]
    return framework.xp.where(factors == 0, 0, factors * taps).sum(1)
