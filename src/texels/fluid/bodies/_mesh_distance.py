"""The signed distance to a mesh of triangles, on a grid.

The size is the exact distance to the nearest triangle, within a band. The sign is a vote of the three
grid lines through each sample, which count the triangles that they cross. A line that passes through
a hole abstains or is outvoted, so the mesh need not be closed.
"""

import numpy as np
from scipy import ndimage

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    any_of,
    cast,
    clip,
    count,
    cross,
    dot,
    floor,
    join_lanes,
    maximum,
    minimum,
    on_gpu,
    sqrt,
    when,
    where,
)
from texels.runtime import array_module, compiled, flat, move, to_host

LANES = 8
# The lines are moved by these fractions of a sample, so that none meets an edge of a regular mesh.
LINE_OFFSETS = 1.234567e-5, 2.718281e-5, 0.577215e-5


def _corners(triangles: Array, index: Value) -> list[Vector]:
    return [
        Vector(tuple(triangles.load(9 * index + 3 * j + k) for k in range(3))) for j in range(3)
    ]


def _index_range(values: list[Value], margin: Value | float, length: Value) -> tuple[Value, Value]:
    """Give the start and the stop of the samples along an axis within a margin of three values."""
    low, high = minimum(minimum(*values[:2]), values[2]), maximum(maximum(*values[:2]), values[2])
    ends = -floor(margin - low), floor(high + margin) + 1
    start, stop = (clip(end, 0, length.astype(end.dtype)).astype(np.int64) for end in ends)
    return start, stop


def _squared_distance(p: Vector, corners: list[Vector]) -> Value:
    """Give the squared distance from a point to a triangle: to its plane, or else to an edge."""
    normal = cross(corners[1] - corners[0], corners[2] - corners[0])
    to_edges, is_over_face = [], dot(normal, normal) > 0
    for start, end in zip(corners, [*corners[1:], corners[0]], strict=True):
        edge, arm = end - start, p - start
        gap = arm - edge * clip(dot(arm, edge) * (1 / dot(edge, edge)), 0, 1)
        to_edges.append(dot(gap, gap))
        is_over_face &= dot(arm, cross(normal, edge)) >= 0
    to_plane = dot(p - corners[0], normal) ** 2 * (1 / dot(normal, normal))
    return where(is_over_face, to_plane, minimum(minimum(*to_edges[:2]), to_edges[2]))


@compiled(grain=64, threads=64)
def _record_nearness(
    span: Span,
    triangles: Array,
    shape: tuple[Value, ...],
    spacing: tuple[Value, ...],
    band: Value,
    nearness: Array,
) -> None:
    """Raise each sample to band - distance, for each triangle. The corners are in samples."""
    lanes, h = 1 if on_gpu() else LANES, Vector(spacing)
    lane_numbers = join_lanes([cast(k, np.float64) for k in range(lanes)])
    for group in span.groups():
        corners = _corners(triangles, group.first)
        x, y, z = (_index_range([c[k] for c in corners], band / h[k], shape[k]) for k in range(3))
        scaled = [corner * h for corner in corners]
        for i in count(*x):
            for j in count(*y):
                for k in count(*z, lanes):
                    p = Vector((i * h[0], j * h[1], (k + lane_numbers) * h[2]))
                    near = maximum(band - sqrt(_squared_distance(p, scaled)), 0)
                    near = where(k + lane_numbers < z[1], near, 0).astype(np.float32)
                    at = (i * shape[1] + j) * shape[2] + k
                    with when(any_of(near > nearness.load_lanes(at, lanes))):
                        for lane in range(lanes):
                            nearness.record_largest(at + lane, near.lane(lane))


@compiled(grain=256, threads=64)
def _count_crossings(span: Span, triangles: Array, crossings: Array) -> None:
    """Count the triangles that each line along the last axis crosses just before each sample.

    `crossings` has an entry past the last sample, and counts those that face either way apart.
    """
    _, nx, ny, nz = crossings.shape
    for group in span.groups():
        a, b, c = corners = _corners(triangles, group.first)
        normal = cross(b - a, c - a)
        x, y = (_index_range([p[k] for p in corners], 0, n) for k, n in enumerate((nx, ny)))
        for i in count(*x):
            for j in count(*y):
                areas = [
                    (p[0] - i) * (q[1] - j) - (q[0] - i) * (p[1] - j)
                    for p, q in ((b, c), (c, a), (a, b))
                ]
                is_inside = minimum(*(area * normal[2] for area in areas[:2])) > 0
                with when(is_inside & (areas[2] * normal[2] > 0)):
                    z = dot(Vector(tuple(areas)), Vector((a[2], b[2], c[2]))) / normal[2]
                    k = clip(floor(z) + 1, 0, (nz - 1).astype(np.float64)).astype(np.int64)
                    facing = (normal[2] > 0).astype(np.int64)
                    crossings.atomic_add(((facing * nx + i) * ny + j) * nz + k, 1)


def _votes_along(
    axis: int, triangles: np.ndarray, shape: tuple[int, ...], device: str
) -> np.ndarray:
    """Give 1 for a sample that its line along an axis finds inside, -1 for outside, or 0.

    A line that leaves the mesh as often as it enters goes by the winding number, so parts may
    overlap. Any other goes by the parity of its crossings, if their number is even.
    """
    xp, order = array_module(device), [(axis + 1) % 3, (axis + 2) % 3, axis]
    crossings = xp.zeros((2, shape[order[0]], shape[order[1]], shape[axis] + 1), np.int32)
    turned = move((triangles + LINE_OFFSETS)[..., order], device)
    _count_crossings.run(device, len(triangles), flat(turned), crossings)
    winding = xp.cumsum(crossings[0] - crossings[1], axis=-1, dtype=np.int32)
    total = winding[..., -1:]
    is_inside = xp.where(total == 0, winding != 0, winding & 1 == 1)
    votes = (2 * is_inside.astype(np.int8) - 1) * (total & 1 == 0)
    return to_host(votes[..., :-1]).transpose(np.argsort(order))


def mesh_distance(
    triangles: np.ndarray, shape: tuple[int, ...], spacing: np.ndarray, band: float, device: str
) -> tuple[np.ndarray, float]:
    """Give the signed distance, cut off at `band`, for corners whose coordinates count samples.

    The second result is the share of the samples inside on which the lines did not all agree.
    """
    size = int(np.prod(shape))
    nearness = array_module(device).zeros(size + LANES, np.float32)
    grid = tuple(map(int, shape)), tuple(spacing.tolist()), float(band)
    _record_nearness.run(device, len(triangles), flat(move(triangles, device)), *grid, nearness)
    votes = np.sum([_votes_along(axis, triangles, shape, device) for axis in range(3)], 0, np.int8)
    distance = np.float32(band) - to_host(nearness[:size]).reshape(shape)
    doubt = float(((votes >= 0) & (votes < 2)).sum()) / (float((votes >= 0).sum()) or 1.0)
    is_unsure = (votes == 0) | (np.abs(votes) == 1) & (distance > spacing.max())
    if is_unsure.any():  # Such samples follow their neighbours.
        votes = np.where(is_unsure, ndimage.uniform_filter(votes, 3, np.float32), votes)
    return np.where(votes > 0, -np.maximum(distance, 1e-6 * band), distance), doubt
