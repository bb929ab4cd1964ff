"""From samples to the coefficients of the cubic B-spline through them, and the transpose."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from texels.compiler import Array, LaneGroup, Span, Value, all_of, either, repeat, where
from texels.runtime import Native, array_module, compiled
from texels.texture._axis import Axis
from texels.texture.filters._filter import POLE

# Samples each way that a coefficient depends on, by the size of its type: POLE ** reach < eps / 10.
REACH = {4: 14, 8: 29}
# Under clamp the edge sample is this share of the first coefficient, and the rest of the second.
EDGE_SHARE = (4 + POLE) / (5 + POLE)
# Scaling the end rows of a mode's matrix by this makes it symmetric.
END_SCALE = {"clamp": (5 + POLE) / 6, "reflect": 0.5}


@compiled()
def _convolve(span: Span, samples: Array, axis: Axis, fill: Array, out: Array) -> None:
    """c[i] = v[i] + √3 Σ POLE ** k (v[i - k] - 2 v[i] + v[i + k]), over samples without end."""
    for group in span.groups(32 // out.dtype.itemsize):
        group.store(out, _coefficients(group, samples, axis, fill))


def _coefficients(group: LaneGroup, samples: Array, axis: Axis, fill: Array) -> Value:
    reach, flat, centre = REACH[samples.dtype.itemsize], group.index(), group.load(samples)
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


def prefilter(device: str, samples: Native, modes: Sequence[str], fill: np.ndarray) -> Native:
    """The coefficients. An extrapolated axis of under 4 samples grows to 4, on their polynomial."""
    for axis, mode in enumerate(modes):
        if mode != "extrapolate":
            samples = _along(device, samples, axis, mode, fill)
            continue
        xp = array_module(device)
        if samples.shape[axis] < 4:
            first = xp.take(samples, xp.arange(1), axis)
            samples = first + _apply(xp, _continuation(samples.shape[axis]), samples - first, axis)
        samples = _along(device, samples, axis, "clamp", fill)
        lines = xp.moveaxis(samples, axis, 0)
        ends, gains, tails = _not_a_knot(len(lines))
        sizes = [_apply(xp, gain, lines[ends] - lines[ends[0]], 0) for gain in gains]
        for side, size in zip((lines, lines[::-1]), sizes, strict=True):
            side[: len(tails)] += _apply(xp, tails, size, 0)
    return samples


def transposed(device: str, amounts: Native, modes: Sequence[str], shape: Sequence[int]) -> Native:
    """The transpose of `prefilter` with no fill, to samples of `shape`. It reuses `amounts`."""
    xp = array_module(device)
    for axis, mode in enumerate(modes):
        lines = xp.moveaxis(amounts, axis, 0)
        if mode == "extrapolate":
            ends, gains, tails = _not_a_knot(len(lines))
            sizes = [_apply(xp, tails.T, side[: len(tails)], 0) for side in (lines, lines[::-1])]
            for gain, size in zip(gains, sizes, strict=True):
                lines[ends] += _apply(xp, gain.T, size, 0)
        symmetric = "clamp" if mode == "extrapolate" else mode
        rim = sorted({0, len(lines) - 1})
        lines[rim] /= END_SCALE.get(symmetric, 1.0)
        amounts = _along(device, amounts, axis, symmetric, np.zeros(1, amounts.dtype))
        xp.moveaxis(amounts, axis, 0)[rim] *= END_SCALE.get(symmetric, 1.0)
        if len(lines) != shape[axis]:
            amounts = _apply(xp, _continuation(shape[axis]).T, amounts, axis)
    return xp.ascontiguousarray(amounts)


def _along(device: str, samples: Native, axis: int, mode: str, fill: np.ndarray) -> Native:
    xp = array_module(device)
    samples = xp.ascontiguousarray(samples)
    result = xp.empty_like(samples)
    line: Any = samples.shape[axis], math.prod(samples.shape[axis + 1 :])
    flat = samples.reshape(-1), Axis(line[0], line[1], mode), xp.asarray(fill), result.reshape(-1)
    _convolve.run(device, samples.size, *flat)
    return result


def _apply(xp: Any, matrix: np.ndarray, array: Native, axis: int) -> Native:
    """A small matrix times an array's lines along an axis."""
    lines = xp.moveaxis(array, axis, 0)
    columns = xp.asarray(matrix.T, array.dtype).reshape(*matrix.T.shape, *[1] * (array.ndim - 1))
    return xp.moveaxis(
        sum(column * line for column, line in zip(columns, lines, strict=True)), 0, axis
    )


def _continuation(length: int) -> np.ndarray:
    """The matrix from a few samples to four on the polynomial through them."""
    powers = np.vander(np.arange(4.0), length)
    return np.asarray(np.round(powers @ np.linalg.inv(powers[:length])))


def _not_a_knot(length: int) -> tuple[list[int], np.ndarray, np.ndarray]:
    """What turns clamp's coefficients into those whose first and last two cells share a cubic.

    Adding POLE ** distance from an end changes the spline at no inner sample. Gives the indices of
    the coefficients that decide how much to add, their gains for each end, and that decay.
    """
    ends = sorted({*range(4), *range(length - 4, length)})
    wanted, clamped = np.zeros((2, 2, len(ends)))
    wanted[0, :4] = (
        np.array([8, -5, 4, -1]) / 6
    )  # the edge sample, if the fourth difference is zero
    clamped[0, :2] = EDGE_SHARE, 1 - EDGE_SHARE
    wanted[1], clamped[1] = wanted[0, ::-1], clamped[0, ::-1]
    decay = POLE ** np.array([ends, ends[::-1]]).T
    gains = np.linalg.solve(wanted @ decay, clamped - wanted)
    return ends, gains[:, None], POLE ** np.arange(min(length, REACH[8]))[:, None]
