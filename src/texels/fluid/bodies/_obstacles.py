"""Plain obstacles, which are fixed, and whose geometry is worked out once on the host."""

import math

import numpy as np
from scipy import ndimage, sparse

from texels.fluid._grid import GHOST_LAYERS
from texels.fluid._setup import Inflow, Setup
from texels.fluid.bodies._solids import CLOSED, MIN_WALL_DISTANCE


def face_drag(setup: Setup, component: int) -> np.ndarray:
    """Give the drag of each face, ghosts included, for one component of the velocity.

    On a fluid face it is what adds to the central weight of -∇². A neighbour at rest that is only
    θ cells away has the weight 1 / (θ h²) in place of 1 / h².
    """
    distance = _distance_at_faces(setup, _union(setup), component)
    drag = np.zeros(distance.shape, setup.dtype)
    for axis, h in enumerate(setup.domain.spacing):
        for shift in -1, 1:
            neighbour = np.roll(distance, shift, axis)
            is_cut = (distance > 0) & (neighbour <= 0)
            theta = distance[is_cut] / (distance[is_cut] - neighbour[is_cut])
            drag[is_cut] += (1 / np.maximum(theta, MIN_WALL_DISTANCE) - 1) / h**2
    drag[distance <= 0] = CLOSED
    return drag


def _union(setup: Setup) -> np.ndarray:
    return np.asarray(np.minimum.reduce(list(setup.plain_obstacles.values())))


def nearest_obstacle(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """Give the number of the plain obstacle that each cell is in or beside, and about how far it is.

    That is in cells, and is infinite beyond the first two layers.
    """
    owners = np.zeros(setup.domain.shape, np.int32)
    gaps = np.full(owners.shape, math.inf, np.float32)
    for k, distance in setup.plain_obstacles.items():
        owners[distance < 0], gaps[distance < 0] = k, -math.inf
    for gap in (0.5, 1.5) if setup.plain_obstacles else ():
        for axis, (n, wraps) in enumerate(zip(owners.shape, setup.periodic, strict=True)):
            for shift in -1, 1:
                beside, mode = np.arange(n) + shift, "wrap" if wraps else "clip"
                is_reached = (gaps == math.inf) & (gaps.take(beside, axis, mode=mode) < math.inf)  # type: ignore[call-overload]
                owners[is_reached] = owners.take(beside, axis, mode=mode)[is_reached]  # type: ignore[call-overload]
                gaps[is_reached] = gap
    return owners, gaps


def solid_cells(setup: Setup) -> np.ndarray:
    """Make a mask of the cells whose centres are inside a plain obstacle."""
    if not setup.plain_obstacles:
        return np.broadcast_to(False, setup.domain.shape)
    return _union(setup) < 0


def check_inflow_can_leave(setup: Setup) -> None:
    """Refuse inflow into a region of fluid that has no outflow: no pressure could balance it."""
    if not any(isinstance(side, Inflow) for pair in setup.sides for side in pair):
        return
    regions, spacing = _fluid_regions(setup), setup.domain.spacing
    net, gross, has_outflow = np.zeros((3, regions.max() + 1))
    for axis, end in np.ndindex(setup.domain.ndim, 2):
        side, beside = setup.sides[axis][end], np.moveaxis(regions, axis, 0)[-end].ravel()
        if isinstance(side, Inflow):
            flux = side.velocity[..., axis].ravel() * np.prod(spacing) / spacing[axis]
            np.add.at(net, beside, -flux if end else flux)
            np.add.at(gross, beside, np.abs(flux))
        elif side == "outflow":
            has_outflow[beside] = 1
    trapped = np.where((has_outflow == 0) & (np.abs(net) > 1e-6 * gross), net, 0)[1:]
    if trapped.any():
        raise ValueError(
            f"a net inflow of {trapped[trapped != 0][0]:.4g} has no way out: make a side 'outflow', "
            "and see that no obstacle blocks the way to it"
        )


def _distance_at_faces(setup: Setup, distance: np.ndarray, component: int) -> np.ndarray:
    """Add ghosts to a signed distance at the cell centres, and average it onto the faces."""
    for axis, periodic in enumerate(setup.periodic):
        widths = [(GHOST_LAYERS * (k == axis),) * 2 for k in range(distance.ndim)]
        distance = np.pad(distance, widths, "wrap" if periodic else "edge")
    return np.asarray((distance + np.roll(distance, 1, component)) / 2)


def _fluid_regions(setup: Setup) -> np.ndarray:
    """Number each connected region of fluid from 1, joining those that meet across periodic sides."""
    if not setup.plain_obstacles:
        return np.broadcast_to(1, setup.domain.shape)
    labels, found = ndimage.label(~solid_cells(setup))
    links = sparse.lil_array((found + 1, found + 1))
    for axis in np.flatnonzero(setup.periodic):
        low, high = labels.take(0, axis), labels.take(-1, axis)
        links[low[low * high > 0], high[low * high > 0]] = 1
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][labels])
