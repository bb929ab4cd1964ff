"""Turning the shape of a `Body` into a signed distance on a grid of its own."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from texels.fluid._setup import Domain, Spatial, evaluate_on_grid
from texels.fluid.bodies._body import REACH, SampledShape
from texels.fluid.bodies._mesh_distance import mesh_distance
from texels.fluid.bodies._meshes import consistently_wound, read_triangles
from texels.io import FormatError, PathLike
from texels.runtime import CPU, check_fits

MARGIN = REACH + 1  # the widest cells that are sampled around a shape
# A function or a mesh has two samples to a cell along each axis, unless that makes more than this.
MAX_FINE_SAMPLES = 1 << 22
BYTES_PER_SAMPLE = 64  # at the peak, which is in the distance transform
# The distance to a mesh is exact out to this many of the widest cells.
EXACT_BAND = 1.5
# A moving body is made at least this many cells thick, so that it always closes the faces it cuts.
MIN_THICKNESS = 1.5
# A scalar can pass through a moving wall that is fewer than this many cells thick.
MIN_INSULATING_THICKNESS = 3.0
# A mesh is warned of if its lines disagree on more than this share of its inside.
MAX_DOUBT = 0.1
# A mesh that is placed is sampled whole, so it may be at most this many times as wide as the box.
MAX_MESH_SIZE = 20


def is_mask(values: np.ndarray) -> bool:
    """Whether an array says which cells are solid, and is not a signed distance."""
    return bool(values.min() >= 0 and (values.dtype.kind in "biu" or np.isin(values, (0, 1)).all()))


def _margins(domain: Domain) -> np.ndarray:
    """Give the cells along each axis that are sampled beyond a shape."""
    return np.asarray(np.ceil(MARGIN * max(domain.spacing) / np.array(domain.spacing)), int)


def _sample_grid(domain: Domain, low: np.ndarray, high: np.ndarray) -> tuple[Any, Any, Any]:
    """Give the shape, origin and spacing of samples from the centre of cell `low` to that of `high`."""
    factor = 2 if math.prod((2 * (high - low) + 1).tolist()) <= MAX_FINE_SAMPLES else 1
    shape, h = tuple(int(n) for n in factor * (high - low) + 1), np.array(domain.spacing)
    return shape, (low + 0.5) * h, h / factor


def _surface_steps(values: np.ndarray, axis: int) -> np.ndarray:
    """Give the differences between neighbours along an axis that lie on either side of the surface."""
    rows = np.moveaxis(values, axis, 0)
    is_cut = (rows[1:] < 0) != (rows[:-1] < 0)
    return np.asarray(np.abs(rows[1:][is_cut].astype(float) - rows[:-1][is_cut]))


def _slope(values: np.ndarray, spacing: Any) -> float:
    """Give a level set's steepness at its surface, which is 1 for a signed distance."""
    slopes = np.concatenate([_surface_steps(values, k) / h for k, h in enumerate(spacing)])
    # An axis is seldom along the normal, so a true distance comes out somewhat under 1.
    slope = float(np.percentile(slopes, 90)) if slopes.size else 1.0
    return 1.0 if 0.7 < slope < 1.01 else slope


def _finish(
    name: str,
    values: np.ndarray,
    origin: np.ndarray,
    spacing: np.ndarray,
    domain: Domain,
    is_open: Any,
) -> SampledShape:
    """Make a mask or a level set into a signed distance that is at least the reach far from it.

    `is_open[axis][end]` says whether the solid may go on for ever beyond that end of the samples.
    """
    inside = values != 0 if is_mask(values) else values < 0
    if not inside.any() or inside.all():
        raise ValueError(
            f"{name} covers {'every' if inside.any() else 'no'} cell centre. It must be a mesh, a "
            "bool mask that is true inside, or a signed distance that is negative inside."
        )
    to_other_side = ndimage.distance_transform_edt(inside, spacing)
    to_other_side += ndimage.distance_transform_edt(~inside, spacing)
    if is_mask(values):
        size = to_other_side - _half_step_to_other_side(inside, spacing)
    else:  # The surface is within a diagonal of the nearest sample on its other side.
        size = np.maximum(
            np.abs(values) / _slope(values, spacing), to_other_side - math.hypot(*spacing)
        )
    reach = REACH * max(domain.spacing)
    distance = (np.where(inside, -1, 1) * np.minimum(size, reach)).astype(np.float32)
    for axis, end in np.ndindex(distance.ndim, 2):
        layer = np.moveaxis(distance, axis, 0)[-end]
        if not (is_open[axis][end] and layer.min() < 0):
            layer[...] = reach
    return SampledShape(distance, origin, spacing)


def _half_step_to_other_side(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Give half the spacing towards a mask's surface, which lies on the faces of its cells."""
    half = np.full(inside.shape, spacing.min() / 2)
    for axis in np.argsort(-spacing):
        differs = np.diff(inside, axis=axis)
        for side in slice(1, None), slice(-1):
            np.moveaxis(half, axis, 0)[side][np.moveaxis(differs, axis, 0)] = spacing[axis] / 2
    return half


def thickened(shape: SampledShape, domain: Domain) -> SampledShape:
    """Move the surface outwards wherever the shape is thinner than `MIN_THICKNESS`, as at a sharp edge."""
    distance, origin, spacing = shape
    widest = max(domain.spacing)
    window = 2 * np.ceil(MIN_THICKNESS / 2 * widest / spacing).astype(int) + 1
    shortfall = MIN_THICKNESS / 2 * widest + ndimage.minimum_filter(distance, window)
    shortfall = np.where(distance < 0, np.maximum(shortfall, 0), 0)
    if not shortfall.any():
        return shape
    nearest_inside = ndimage.distance_transform_edt(distance >= 0, spacing, False, True)
    offset = ndimage.uniform_filter(shortfall[tuple(nearest_inside)], 3)
    # The offset fades, so that the distance is still the reach at the edges of the samples.
    fading = np.clip(REACH - distance / widest, 0, 1)
    return SampledShape((distance - offset * fading).astype(np.float32), origin, spacing)


def has_thin_wall(shape: SampledShape, domain: Domain) -> bool:
    """Whether more than a corner or a short tip of a shape is too thin to insulate as it moves."""
    distance, _, spacing = shape
    thickness = MIN_INSULATING_THICKNESS * max(domain.spacing)
    # The middle of a wall may lie half way between two samples.
    is_deep = distance < -0.499 * (thickness - spacing.max())
    if not is_deep.any():
        return True
    return bool(
        ndimage.distance_transform_edt(~is_deep, spacing)[distance < 0].max() > 1.5 * thickness
    )


def _bounds(values: np.ndarray, domain: Domain) -> tuple[np.ndarray, np.ndarray] | None:
    """Give the first and last cells along each axis that are in a shape or nearly so, if any are."""
    if is_mask(values):
        near = values != 0
    elif values.min() < 0:
        near = values < _slope(values, domain.spacing) * max(domain.spacing)
    else:
        return None
    if not near.any():
        return None
    axes = range(near.ndim)
    found = [np.flatnonzero(near.any(tuple(j for j in axes if j != k))) for k in axes]
    return np.array([each[0] for each in found]), np.array([each[-1] for each in found])


def sample_array(name: str, given: Spatial, domain: Domain, periodic: list[bool]) -> SampledShape:
    """Sample a mask or a distance that is given at the cell centres."""
    values, margins = evaluate_on_grid(name, given, domain.centres()), _margins(domain)
    low, high = _bounds(values, domain) or (0 * margins, 0 * margins)
    for axis, wraps in enumerate(periodic):
        cells = np.arange(low[axis] - margins[axis], high[axis] + margins[axis] + 1)
        values = values.take(cells, axis, mode="wrap" if wraps else "clip")
    h = np.array(domain.spacing)
    return _finish(name, values, (low - margins + 0.5) * h, h, domain, np.ones((len(h), 2)))


def sample_function(
    name: str, function: Callable[..., Any], domain: Domain, is_confined: list[bool]
) -> SampledShape:
    """Sample a mask or a distance that is a function.

    Along an axis that `is_confined`, no part of the shape outside the box can matter. Along any
    other, a shape that touches a side is followed for half the box's length beyond it.
    """
    h, cells, margins = np.array(domain.spacing), np.array(domain.shape), _margins(domain)

    def evaluate(shape: Any, origin: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        axes = [origin[k] + spacing[k] * np.arange(n) for k, n in enumerate(shape)]
        for k in np.flatnonzero(is_confined):
            axes[k] = axes[k].clip(0, domain.size[k])
        return evaluate_on_grid(name, function, axes)

    first, last, extension = 0 * cells, cells - 1, np.where(is_confined, 0, cells // 2)
    low, high = _bounds(evaluate(cells, h / 2, h), domain) or (first, last)
    first, last = first - extension * (low == first), last + extension * (high == last)
    if (last - first >= cells).any():
        found = _bounds(evaluate(last - first + 1, (first + 0.5) * h, h), domain)
        low, high = (low, high) if found is None else (found[0] + first, found[1] + first)
    shape, origin, spacing = _sample_grid(domain, low - margins, high + margins)
    is_open = np.transpose([low == first, high == last])
    return _finish(name, evaluate(shape, origin, spacing), origin, spacing, domain, is_open)


def sample_mesh(
    path: PathLike, scale: float, domain: Domain, is_confined: list[bool], device: str
) -> SampledShape:
    """Sample the distance to a mesh. A 2D flow takes its section half way along z."""
    corners, ndim, h = read_triangles(path) * scale, domain.ndim, np.array(domain.spacing)
    lowest, highest = corners.min((0, 1)), corners.max((0, 1))
    described = (
        f"the mesh {path}, which spans {_point_text(lowest)} to {_point_text(highest)} in a box from "
        f"the origin to {_point_text(domain.size)},"
    )
    if not (highest > lowest).all():
        raise FormatError(f"{described} is flat: it must enclose a volume")
    if not all(is_confined) and (highest - lowest)[:ndim].min() > MAX_MESH_SIZE * max(domain.size):
        raise ValueError(f"{described} is far larger than the box: set its scale")
    low, high = np.floor(lowest[:ndim] / h), np.floor(highest[:ndim] / h)
    low = np.where(is_confined, np.maximum(low, 0), low) - _margins(domain)
    high = np.where(is_confined, np.minimum(high, np.array(domain.shape) - 1), high) + _margins(
        domain
    )
    advice = "see that it is closed and thicker than a cell, and set its scale and position"
    if (high < low).any():
        raise ValueError(f"{described} covers no cell centre: {advice}")
    check_fits(int(BYTES_PER_SAMPLE * math.prod((high - low + 1).tolist())), CPU, described[:-1])
    shape, origin, spacing = _sample_grid(domain, low, high)

    triangles = consistently_wound(corners)
    triangles[..., :ndim] = (triangles[..., :ndim] - origin) / spacing
    if ndim == 2:  # Stretching z makes the distance in the section the distance to its outline.
        middle, depth = (lowest[2] + highest[2]) / 2, highest[2] - lowest[2]
        triangles[..., 2] = (triangles[..., 2] - middle) / depth * 100 * max(shape)
    grid = (*shape, 1)[:3], np.array([*spacing, spacing[0]][:3])
    values, doubt = mesh_distance(triangles, *grid, EXACT_BAND * h.max(), device)
    if not values.min() < 0:
        raise ValueError(f"{described} covers no cell centre: {advice}")
    if not values.max() > 0:
        raise ValueError(f"{described} covers every cell centre: set its scale and position")
    if doubt > MAX_DOUBT:
        message = f"{path} has large holes: {doubt:.0%} of its inside is a guess"
        warnings.warn(message, stacklevel=2)
    return _finish(str(path), values.reshape(shape), origin, spacing, domain, np.ones((ndim, 2)))


def _point_text(point: Any) -> str:
    return f"({', '.join(f'{x:.4g}' for x in point)})"
