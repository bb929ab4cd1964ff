"""The weights of a separable resampling along one axis, as a sparse matrix on the host."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, join_channels, where
from texels.runtime import CPU, compiled
from texels.texture._axis import NAN, Axis
from texels.texture._descriptor import Descriptor, descriptor_for
from texels.texture._operations import Batch, run_sample
from texels.texture._storage import Storage, kernel_axes
from texels.texture.filters import FILTERS, Filter
from texels.texture.resampling._mapping import coordinates_at

# The interpolating spline's response to one sample is under 4e-5 beyond this many cells.
SPLINE_RADIUS = 8


class AxisWeights(NamedTuple):
    """Result `i` is the sum of `weights[i]` times the texels at `indices[i]`, and of `fill[i]` fills."""

    indices: np.ndarray
    weights: np.ndarray
    fill: np.ndarray


def axis_weights(d: Descriptor, axis: int, x: np.ndarray, stretch: float = 1.0) -> AxisWeights:
    """Give the weights of the stored texels at coordinates `x`, with the filter widened by `stretch`."""
    if stretch == 1:
        return _stencils(d, axis, d.filters[axis], x)
    nodes, weights = stretched_filter(d, axis, x, stretch)
    at_nodes = _stencils(d, axis, filter_at_nodes(d, axis), nodes.ravel())
    products = weights.reshape(-1, 1) * at_nodes.weights
    fill = (weights * at_nodes.fill.reshape(weights.shape)).sum(axis=1)
    rows = at_nodes.indices.reshape(len(x), -1), products.reshape(len(x), -1)
    return AxisWeights(*_merged(*rows, d.stored_grid[axis]), fill)


def filter_at_nodes(d: Descriptor, axis: int) -> Filter:
    """Give a filter that returns the samples themselves from the stored texels."""
    filter = d.filters[axis]
    return filter if filter.has_prefilter or filter.taps == 1 else FILTERS["linear"]


def stretched_filter(
    d: Descriptor, axis: int, x: np.ndarray, stretch: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give, for each of `x`, the coordinates of the nodes under the widened filter and their weights.

    The filter's shape is read from a texture that holds a single 1.
    """
    filter, geometry = d.filters[axis], d.geometry[axis]
    radius = SPLINE_RADIUS if filter.has_prefilter else filter.taps / 2
    centres = (x[:, None] - geometry.origin) / geometry.spacing
    nodes = np.floor(centres - radius * stretch) + np.arange(math.ceil(2 * radius * stretch) + 1)
    impulse = np.eye(1, 2 * SPLINE_RADIUS + 1, SPLINE_RADIUS)[0]
    response = descriptor_for(impulse.shape, impulse.dtype, 1, filter.name, "border")
    points, weights = SPLINE_RADIUS + (centres - nodes) / stretch, np.empty(nodes.shape)
    run_sample(Storage(response, impulse, CPU), Batch(1, points.size), points, weights, 0)
    return coordinates_at(geometry, nodes), weights / weights.sum(axis=1, keepdims=True)


def _stencils(d: Descriptor, axis: int, filter: Filter, x: np.ndarray) -> AxisWeights:
    indices, weights = (
        np.empty((len(x), filter.taps), np.int64),
        np.zeros((len(x), filter.taps + 1)),
    )
    line = filter.on_device(CPU), kernel_axes(d, CPU)[axis]
    _write_stencils.run(CPU, len(x), *line, np.ascontiguousarray(x, np.float64), indices, weights)
    return AxisWeights(indices, weights[:, :-1], weights[:, -1])


@compiled(host_only=True)
def _write_stencils(
    span: Span, filter: Filter, axis: Axis, x: Array, indices: Array, weights: Array
) -> None:
    for group in span.groups():
        stencil = filter.stencil(axis, group.load(x), np.dtype(np.float64), 0)
        group.store(indices, join_channels(stencil.indices))
        row = where(stencil.undefined, NAN, join_channels(stencil.weights[0]))
        weights.store(group.first * (filter.taps + 1), row)


def _merged(indices: np.ndarray, weights: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Add up each row's weights for the same texel, and leave out zeros."""
    keys = np.arange(len(indices))[:, None] * length + indices
    keys, positions = np.unique(keys[weights != 0], return_inverse=True)
    rows = keys // length
    slots = np.arange(len(keys)) - np.searchsorted(rows, rows)
    shape = len(indices), slots.max(initial=0) + 1
    merged = np.zeros(shape, np.int64), np.zeros(shape)
    merged[0][rows, slots] = keys % length
    merged[1][rows, slots] = np.bincount(positions, weights[weights != 0])
    return merged
