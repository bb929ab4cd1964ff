"""The interpolating cubic spline: a B-spline whose coefficients a prefilter finds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    all_of,
    cast,
    clip,
    either,
    floor,
    repeat,
    where,
)
from texels.runtime import Native, array_module, compiled
from texels.texture._axis import Axis
from texels.texture.filters._bspline import POLE, BSpline
from texels.texture.filters._filter import Filter, Location
from texels.texture.filters._uneven_spline import UnevenSpline

# Samples each way that a coefficient depends on, by the size of its type: POLE ** reach < eps / 10.
PREFILTER_REACH = {4: 14, 8: 29}
# Under clamp the edge sample is this share of the first coefficient, and the rest of the second.
EDGE_SHARE = (4 + POLE) / (5 + POLE)
# Scaling the end rows of a mode's matrix by this makes it symmetric.
END_SCALE = {"clamp": (5 + POLE) / 6, "reflect": 0.5}


class CubicSpline(BSpline):
    """Under `extrapolate` it is the not-a-knot spline, whose end polynomials go on for ever."""

    name, reach = "cubic", 31  # POLE ** 30 is 7e-18.
    has_prefilter, needs_even_axis = True, False
    bounded_mode = "extrapolate"

    def on_nodes(self, nodes: np.ndarray, mode: str) -> Filter:
        return UnevenSpline.through(nodes, mode)

    def check(self, mode: str, fill: complex) -> None:
        if mode == "border" and not np.isfinite(fill):
            raise ValueError(
                f"filter='cubic' would spread fill={fill} over the whole grid. "
                "'catmull-rom', 'bspline' and 'linear' keep it local."
            )

    def is_always_interior(self, mode: str) -> bool:
        return mode == "extrapolate"

    def locate(self, axis: Axis, x: Value) -> Location:
        if axis.mode != "extrapolate":
            return super().locate(axis, x)
        index, rate = axis.index_of(x)
        return Location(*self.interior_cell(axis, index), rate)

    def stencil_cell(self, axis: Axis, index: Value) -> tuple[Value, Value]:
        if axis.mode != "extrapolate":
            return super().stencil_cell(axis, index)
        return index, floor(clip(index, 1, axis.last(index.dtype) - 2))

    def share_beyond(self, mode: str, distance: Value, dtype: np.dtype) -> Value:
        """The coefficients decay to the fill, or to the edge sample, by powers of `POLE`."""
        if mode == "extrapolate":
            return super().share_beyond(mode, distance, dtype)
        decay = cast(1, dtype)
        for bit in range(6):  # This is POLE ** distance, by the binary digits of the distance.
            decay = where(distance & (1 << bit) != 0, decay * POLE ** (1 << bit), decay)
        return 1 - decay if mode == "border" else (1 - decay) * (1 / (5 + POLE))

    def stored_length(self, length: int, mode: str) -> int:
        """An extrapolated axis of under four samples grows to four, on their polynomial."""
        return max(length, 4) if mode == "extrapolate" else length

    def prefilter(self, device: str, samples: Native, axis: int, mode: str, fill: Native) -> Native:
        if mode != "extrapolate":
            return _convolved(device, samples, axis, mode, fill)
        xp = array_module(device)
        if samples.shape[axis] < 4:
            first = xp.take(samples, xp.arange(1), axis)
            samples = first + _apply(xp, _continuation(samples.shape[axis]), samples - first, axis)
        samples = _convolved(device, samples, axis, "clamp", fill)
        lines = xp.moveaxis(samples, axis, 0)
        ends, gains, tails = _not_a_knot(len(lines))
        sizes = [_apply(xp, gain, lines[ends] - lines[ends[0]], 0) for gain in gains]
        for side, size in zip((lines, lines[::-1]), sizes, strict=True):
            side[: len(tails)] += _apply(xp, tails, size, 0)
        return samples

    def prefilter_adjoint(
        self, device: str, grid: Native, axis: int, mode: str, length: int
    ) -> Native:
        xp = array_module(device)
        lines = xp.moveaxis(grid, axis, 0)
        if mode == "extrapolate":
            ends, gains, tails = _not_a_knot(len(lines))
            sizes = [_apply(xp, tails.T, side[: len(tails)], 0) for side in (lines, lines[::-1])]
            for gain, size in zip(gains, sizes, strict=True):
                lines[ends] += _apply(xp, gain.T, size, 0)
        symmetric = "clamp" if mode == "extrapolate" else mode
        end_rows = sorted({0, len(lines) - 1})
        lines[end_rows] /= END_SCALE.get(symmetric, 1.0)
        grid = _convolved(device, grid, axis, symmetric, np.zeros(1, grid.dtype))
        xp.moveaxis(grid, axis, 0)[end_rows] *= END_SCALE.get(symmetric, 1.0)
        return grid if len(lines) == length else _apply(xp, _continuation(length).T, grid, axis)


@compiled()
def _convolve(span: Span, samples: Array, axis: Axis, fill: Array, out: Array) -> None:
    """Find c[i] = v[i] + √3 Σ POLE ** k (v[i - k] - 2 v[i] + v[i + k]), over samples without end."""
    for group in span.groups(32 // out.dtype.itemsize):
        group.store(out, _coefficients(group, samples, axis, fill))


def _coefficients(group: LaneGroup, samples: Array, axis: Axis, fill: Array) -> Value:
    reach, flat, centre = (
        PREFILTER_REACH[samples.dtype.itemsize],
        group.index(),
        group.load(samples),
    )
    i = flat // axis.stride % axis.length

    def adjacent(k: Value) -> Value:
        return group.load(samples.shifted(k * axis.stride))

    def extended(k: Value) -> Value:
        stored = samples.load(flat + (axis.onto_grid(i + k) - i) * axis.stride)
        if axis.mode != "border":
            return stored
        return where(axis.holds(i + k), stored, fill[flat % fill.shape[0]])

    def series(read: Callable[[Value], Value]) -> Value:
        def add(step: Value, total: Value) -> Value:
            return POLE * (total + ((read(reach - step) - centre) + (read(step - reach) - centre)))

        return centre + math.sqrt(3) * repeat(reach, add, 0 * centre)

    inside = all_of((i >= reach) & (i < axis.length - reach))
    return either(inside, lambda: series(adjacent), lambda: series(extended))


def _convolved(device: str, samples: Native, axis: int, mode: str, fill: np.ndarray) -> Native:
    xp = array_module(device)
    samples = xp.ascontiguousarray(samples)
    result = xp.empty_like(samples)
    line: Any = samples.shape[axis], math.prod(samples.shape[axis + 1 :])
    flat = samples.reshape(-1), Axis(line[0], line[1], mode), xp.asarray(fill), result.reshape(-1)
    _convolve.run(device, samples.size, *flat)
    return result


def _apply(xp: Any, matrix: np.ndarray, array: Native, axis: int) -> Native:
    """Multiply an array's lines along an axis by a small matrix."""
    lines = xp.moveaxis(array, axis, 0)
    columns = xp.asarray(matrix.T, array.dtype).reshape(*matrix.T.shape, *[1] * (array.ndim - 1))
    return xp.moveaxis(
        sum(column * line for column, line in zip(columns, lines, strict=True)), 0, axis
    )


def _continuation(length: int) -> np.ndarray:
    """Give the matrix from a few samples to four on the polynomial through them."""
    powers = np.vander(np.arange(4.0), length)
    return np.asarray(np.round(powers @ np.linalg.inv(powers[:length])))


def _not_a_knot(length: int) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Give what turns clamp's coefficients into those whose first and last two cells share a cubic.

    Adding POLE ** distance from an end changes the spline at no inner sample. Gives the indices of
    the coefficients that decide how much to add, their gains for each end, and that decay.
    """
    ends = sorted({*range(4), *range(length - 4, length)})
    wanted, clamped = np.zeros((2, 2, len(ends)))
    # This is the edge sample, if the fourth difference of the coefficients is zero.
    wanted[0, :4] = np.array([8, -5, 4, -1]) / 6
    clamped[0, :2] = EDGE_SHARE, 1 - EDGE_SHARE
    wanted[1], clamped[1] = wanted[0, ::-1], clamped[0, ::-1]
    decay = POLE ** np.array([ends, ends[::-1]]).T
    gains = np.linalg.solve(wanted @ decay, clamped - wanted)
    return ends, gains[:, None], POLE ** np.arange(min(length, PREFILTER_REACH[8]))[:, None]
