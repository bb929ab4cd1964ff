"""The kernels that put the bodies on the grid, and find from that how they cut its faces and cells."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    any_of,
    cast,
    clip,
    count,
    dot,
    either,
    maximum,
    minimum,
    rint,
    when,
    where,
)
from texels.fluid._grid import GHOST_LAYERS, CellGroup, GridLayout
from texels.fluid.bodies._solids import CLOSED
from texels.runtime import compiled

# A face or a cell that is open by less than this is closed, and one that is cut by less is whole.
MIN_FRACTION = 0.004
# A surface within this fraction of a cell of a face that it is parallel to covers that face.
ROUNDING = 1e-3
# The open part of a face is taken to be at least this fraction of a cell from the surface.
MIN_GAP = 0.005
# The rows of a body's pose. The anchor is the place of the middle of its samples, and the rest are
# affine functions of the arm from there. `TO_SAMPLES` is followed by a row for each axis, then one
# for each component of the velocity, and then one that gives the body's number.
ANCHOR, WINDOW_LOW, WINDOW_HIGH, TO_SAMPLES = range(4)


class PlacedBodies(NamedTuple):
    """Every body of a flow, as a kernel takes them."""

    poses: Array  # (bodies, rows, ndim + 1)
    grids: Array  # for each body: the offset of its samples, and then their shape
    samples: Array
    reach: Value
    cells: tuple[Value, ...]  # along each periodic axis, or 0 for any other


def _interpolate(samples: Array, shape: list[Value], point: list[Value]) -> Value:
    """Interpolate a flat array linearly, at a point that is clamped to it."""
    offset: Any = 0
    fractions, strides = list[Value](), list[Any]()
    for n, x in zip(shape, point, strict=True):
        x = clip(x, 0, (n - 1).astype(x.dtype))
        index = minimum(x.astype(np.int32), n - 2)
        offset, strides = offset * n + index, [*(stride * n for stride in strides), 1]
        fractions.append(x - index)

    def along(axis: int, start: Value) -> Value:
        if axis == len(shape) - 1:
            low, high = samples.load(start, 2).split()
        else:
            low, high = along(axis + 1, start), along(axis + 1, start + strides[axis])
        return low + fractions[axis] * (high - low)

    return along(0, offset)


@compiled()
def place_bodies(
    span: Span, layout: GridLayout, bodies: PlacedBodies, distance: Array, nearest: Array
) -> None:
    """Write the distance to the nearest body on the faces, and as a last component at the centres.

    `nearest` gets that body's velocity on the faces, and its number at the centres. The launch is
    over the cells with their ghosts.
    """
    ndim, dtype, poses = len(layout.strides), distance.dtype, bodies.poses
    for group in span.groups(layout.lanes):
        cells = CellGroup(layout, group, group)
        for node in range(ndim + 1):
            cells.store(distance, node, bodies.reach)
            cells.store(nearest, node, cast(0, dtype))
        indices = [i - GHOST_LAYERS for i in group.position(dtype)]
        # A periodic ghost takes the very coordinates of the cell that it copies.
        indices = [
            i + where(i < 0, n, 0) - where(i >= n, n, 0)
            for i, n in zip(indices, bodies.cells, strict=True)
        ]
        for b in count(0, poses.shape[0]):

            def affine(row: Any, arm: Vector) -> Value:
                weights = Vector(tuple(poses[b, row, k] for k in layout.axes))  # noqa: B023
                return dot(weights, arm) + poses[b, row, ndim]  # noqa: B023

            def arm_to(node: Any) -> Vector:
                parts = []
                for k, (i, n) in enumerate(zip(indices, bodies.cells, strict=True)):  # noqa: B023
                    x = i + where(node == k, 0, cast(0.5, dtype)) - poses[b, ANCHOR, k]  # noqa: B023
                    parts.append(x - n * rint(x * where(n > 0, 1 / n, 0)))
                return Vector(tuple(parts))

            centre, is_near = arm_to(cast(ndim, np.int64)), group.is_live()
            for k in layout.axes:
                s = affine(TO_SAMPLES + k, centre)
                is_near &= (s >= poses[b, WINDOW_LOW, k]) & (s <= poses[b, WINDOW_HIGH, k])
            with when(any_of(is_near)):
                samples = bodies.samples.shifted(bodies.grids[b, 0])
                shape = [bodies.grids[b, 1 + k].astype(np.int32) for k in layout.axes]
                for at in count(0, ndim + 1):
                    arm, old = arm_to(at), cells.load(distance, at)
                    d = _interpolate(
                        samples, shape, [affine(TO_SAMPLES + k, arm) for k in layout.axes]
                    )
                    is_nearer = is_near & (d < old)
                    carried = affine(TO_SAMPLES + ndim + at, arm)
                    cells.store(nearest, at, where(is_nearer, carried, cells.load(nearest, at)))
                    cells.store(distance, at, where(is_nearer, d, old))


def _fraction_outside(distance: Value, width: Value, rounding: Value) -> Value:
    """Give the part of a face or a cell that is in the fluid, if the distance varies over it by `width`."""
    fraction = 0.5 + (distance - rounding) / maximum(width, 0.1 * rounding)
    return where(fraction < MIN_FRACTION, 0, where(fraction > 1 - MIN_FRACTION, 1, fraction))


def _cut_face(
    cells: CellGroup, distance: Array, c: int, offset: Any, rounding: Value
) -> tuple[Value, Value]:
    """Give a face's aperture, and how much further from the surface its open part is than its centre."""
    d = cells.load(distance, c, offset)
    width: Any = sum(
        0.5 * abs(cells.load(distance, c, offset + s) - cells.load(distance, c, offset - s))
        for k, s in enumerate(cells.layout.strides)
        if k != c
    )
    shift = maximum(maximum(0.25 * width - 0.5 * d, -d), 0)
    return _fraction_outside(d, width, rounding), shift


def _aperture_and_drag(
    cells: CellGroup, distance: Array, c: int, rounding: Value
) -> tuple[Value, Value]:
    """Give the aperture and the drag of the faces across axis `c`.

    A face's velocity is the mean over its open part, whose distance from the surface is e = d + shift.
    The drag ∇²shift / e makes a velocity in proportion to e, a plain shear, feel no viscous force.
    """
    layout, (aperture, shift) = cells.layout, _cut_face(cells, distance, c, 0, rounding)
    curvature: Any = sum(
        (_cut_face(cells, distance, c, sign * stride, rounding)[1] - shift) * (inverse * inverse)
        for stride, inverse in zip(layout.strides, layout.inverse_spacing, strict=True)
        for sign in (-1, 1)
    )
    gap = maximum(cells.load(distance, c) + shift, MIN_GAP / layout.inverse_spacing[c])
    return aperture, where(aperture > 0, maximum(curvature, 0) / gap, CLOSED)


@compiled()
def cut_cells(
    span: Span,
    layout: GridLayout,
    reach: Value,
    distance: Array,
    obstacle_drag: Array | None,
    nearest: Array,
    aperture: Array,
    drag: Array,
    volume: Array,
) -> None:
    """Find each face's aperture and drag, and each cell's volume, from the distances around them."""
    ndim, rounding = len(layout.strides), ROUNDING / layout.inverse_spacing[0]
    for cells in layout.cells(span):
        centre = cells.load(distance, ndim)
        is_near, whole = any_of(abs(centre) < 0.9 * reach), (centre > 0).astype(centre.dtype)
        width: Any = 0
        for c, stride in enumerate(layout.strides):
            width += abs(cells.load(distance, c, stride) - cells.load(distance, c))
            cut = partial(_aperture_and_drag, cells, distance, c, rounding)
            uncut = whole, CLOSED * (1 - whole)
            fraction, total = either(is_near, cut, lambda: uncut)  # noqa: B023
            if obstacle_drag is not None:
                plain = cells.load(obstacle_drag, c)
                is_plain = (plain < 0) | ((plain > 0) & (total == 0) & (fraction == 1))
                cells.store(nearest, c, where(is_plain, 0, cells.load(nearest, c)))
                total = where(minimum(plain, total) < 0, CLOSED, plain + total)
            cells.store(aperture, c, fraction)
            cells.store(drag, c, total)
        cells.store(volume, 0, _fraction_outside(centre, width, rounding))
