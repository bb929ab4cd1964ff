"""Closed polygons in the (R, Z) plane, as arrays of shape (corners, 2)."""

import numpy as np


def area(polygon: np.ndarray) -> float:
    """Positive if the corners run anticlockwise."""
    (R, Z), (next_R, next_Z) = polygon.T, np.roll(polygon, -1, axis=0).T
    return float(np.sum(R * next_Z - next_R * Z) / 2)


def closed(polygon: np.ndarray) -> np.ndarray:
    return np.concatenate([polygon, polygon[:1]])


def side_lengths(polygon: np.ndarray) -> np.ndarray:
    lengths: np.ndarray = np.hypot(*np.diff(closed(polygon), axis=0).T)
    return lengths


def tidied(polygon: np.ndarray) -> np.ndarray | None:
    """The polygon with no corner repeated, or `None` if it encloses nothing."""
    if len(polygon) < 3 or not np.isfinite(polygon).all():
        return None
    corners = polygon[side_lengths(polygon) > 0]
    if len(corners) < 3 or abs(area(corners)) < 1e-9 * side_lengths(corners).sum() ** 2:
        return None
    return corners


def encloses(polygon: np.ndarray, R: np.ndarray | float, Z: np.ndarray | float) -> np.ndarray:
    """The even-odd rule. Points are sorted by height, so a side meets only those level with it."""
    across, up = np.broadcast_arrays(R, Z)
    order = np.argsort(up, axis=None)
    r, z = across.ravel()[order], up.ravel()[order]
    odd = np.zeros(z.size, bool)
    for (r0, z0), (r1, z1) in zip(polygon, closed(polygon)[1:], strict=True):
        if z0 != z1:
            level = slice(*np.searchsorted(z, sorted((z0, z1))))
            odd[level] ^= r[level] < r0 + (z[level] - z0) * ((r1 - r0) / (z1 - z0))
    inside = np.empty_like(odd)
    inside[order] = odd
    return inside.reshape(up.shape)


def points_along(polygon: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Points at most `spacing` apart on every side, ends included, and the side of each."""
    counts = np.ceil(side_lengths(polygon) / spacing).astype(int) + 1
    side = np.repeat(np.arange(len(polygon)), counts)
    share = np.concatenate([np.linspace(0, 1, count) for count in counts])[:, None]
    return (1 - share) * polygon[side] + share * closed(polygon)[side + 1], side
