"""Closed polygons in the (R, Z) plane, as arrays of shape (corners, 2)."""

from typing import Any

import numpy as np

from texels.compiler import Array, Span, count, maximum, minimum
from texels.runtime import CPU, compiled

# Beyond this a corner is as good as infinite, and the area could overflow.
MAX_COORDINATE = 1e30


def signed_area(polygon: np.ndarray) -> float:
    """Give the area, which is positive if the corners run anticlockwise."""
    (R, Z), (next_R, next_Z) = polygon.T, np.roll(polygon, -1, axis=0).T
    return float(np.sum(R * next_Z - next_R * Z) / 2)


def rectangle(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Give the four corners, anticlockwise from `low`."""
    return np.array([low, [high[0], low[1]], high, [low[0], high[1]]])


def overhang(polygon: np.ndarray, box: np.ndarray) -> float:
    """Give how far a polygon extends beyond a `rectangle`, or 0 if that is only by rounding."""
    beyond = float(np.maximum(box[0] - polygon, polygon - box[2]).max())
    return beyond if beyond > 1e-4 * box[2, 0] else 0.0


def closed(polygon: np.ndarray) -> np.ndarray:
    """Repeat the first corner after the last."""
    return np.concatenate([polygon, polygon[:1]])


def side_lengths(polygon: np.ndarray) -> np.ndarray:
    """Give the length of the side that starts at each corner."""
    lengths: np.ndarray = np.hypot(*np.diff(closed(polygon), axis=0).T)
    return lengths


def valid_polygon(points: np.ndarray) -> np.ndarray | None:
    """Drop repeated points. Give `None` if some are not finite, or if they enclose no area."""
    if len(points) < 3 or not (abs(points) < MAX_COORDINATE).all():
        return None
    corners = points[side_lengths(points) > 0]
    if len(corners) < 3 or abs(signed_area(corners)) < 1e-9 * side_lengths(corners).sum() ** 2:
        return None
    return corners


def encloses(polygon: np.ndarray, R: np.ndarray | float, Z: np.ndarray | float) -> np.ndarray:
    """Say which points are inside, by the even-odd rule.

    The points are sorted by height, so that each side is tested only against those level with it.
    """
    radii, heights = np.broadcast_arrays(R, Z)
    order = np.argsort(heights, axis=None)
    r, z = (x.ravel()[order].astype(float, copy=False) for x in (radii, heights))
    corners, odd = np.ascontiguousarray(closed(polygon), float), np.zeros(z.size, np.uint8)
    _cross_sides.run(CPU, len(polygon), corners, np.searchsorted(z, corners[:, 1]), r, z, odd)
    inside = np.empty(z.size, bool)
    inside[order] = odd
    return inside.reshape(heights.shape)


@compiled(host_only=True, serial=True)
def _cross_sides(span: Span, corners: Array, below: Array, R: Array, Z: Array, odd: Array) -> None:
    """Flip the points that are to the left of each side. `below` counts those under each corner."""
    for side in count(span.first, span.first + span.length):
        R0, Z0, R1, Z1 = (corners[side + k, axis] for k in (0, 1) for axis in (0, 1))
        ends, slope = (below[side], below[side + 1]), (R1 - R0) / (Z1 - Z0)
        for k in count(minimum(*ends), maximum(*ends)):
            odd[k] = odd[k] ^ (R[k] < R0 + (Z[k] - Z0) * slope).astype(np.uint8)


def moved_inside(polygon: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """Move rows of (R, Z) that are within `reach` of a side to just inside it. Others become NaN."""
    nearest, distance = np.full_like(points, np.nan), np.full(len(points), reach)
    for start, side in zip(polygon, np.diff(closed(polygon), axis=0), strict=True):
        foot = start + np.clip((points - start) @ side / (side @ side), 0, 1)[:, None] * side
        gap = np.hypot(*(points - foot).T)
        is_nearer = gap <= distance
        nearest[is_nearer], distance[is_nearer] = foot[is_nearer], gap[is_nearer]
    angles = (np.arange(16) + 0.5) * (np.pi / 8)
    tried = nearest[:, None] + 1e-4 * reach * np.column_stack([np.cos(angles), np.sin(angles)])
    inside: Any = encloses(polygon, tried[..., 0], tried[..., 1])
    chosen = tried[np.arange(len(points)), inside.argmax(axis=1)]
    return np.where(inside.any(axis=1)[:, None], chosen, np.nan)


def points_along(polygon: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Give points at most `spacing` apart on every side, ends included, and the side of each."""
    counts = np.ceil(side_lengths(polygon) / spacing).astype(int) + 1
    side = np.repeat(np.arange(len(polygon)), counts)
    fraction = np.concatenate([np.linspace(0, 1, n) for n in counts])[:, None]
    return (1 - fraction) * polygon[side] + fraction * closed(polygon)[side + 1], side
