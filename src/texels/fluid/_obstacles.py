"""Solids in the flow.

A face whose centre is in a solid is itself solid, and no fluid passes through it. A fluid face
beside one feels the surface at its true distance, through an extra drag in its viscous term. That is
what makes curved walls second order. Kernels read both facts from one field, the drag.
"""

from typing import Any

import numpy as np
from scipy import ndimage, sparse

from texels.fluid._grid import GHOST_LAYERS
from texels.fluid._setup import Inflow, Setup

_SOLID = -1.0
# A face that is nearer to the surface than this fraction of a cell is taken to be that far.
MIN_WALL_DISTANCE = 0.05


def is_solid(drag: Any) -> Any:
    """Say which faces are solid, from their drag, in a kernel or in an array."""
    return drag < 0


def face_drag(setup: Setup, component: int) -> np.ndarray:
    """Give the drag of each face, ghosts included, for one component of the velocity.

    On a fluid face it is what adds to the central weight of -∇². A neighbour at rest that is only
    θ cells away has the weight 1 / (θ h²) in place of 1 / h².
    """
    distance = _distance_at_faces(setup, np.minimum.reduce(setup.obstacles), component)
    drag = np.zeros(distance.shape, setup.dtype)
    for axis, h in enumerate(setup.domain.spacing):
        for shift in -1, 1:
            neighbour = np.roll(distance, shift, axis)
            is_cut = (distance > 0) & (neighbour <= 0)
            theta = distance[is_cut] / (distance[is_cut] - neighbour[is_cut])
            drag[is_cut] += (1 / np.maximum(theta, MIN_WALL_DISTANCE) - 1) / h**2
    drag[distance <= 0] = _SOLID
    return drag


def nearest_obstacle(setup: Setup, component: int) -> np.ndarray:
    """Give the number of the obstacle that is nearest to each face, ghosts included."""
    distances = [_distance_at_faces(setup, each, component) for each in setup.obstacles]
    return np.asarray(np.argmin(distances, axis=0))


def solid_cells(setup: Setup) -> np.ndarray:
    """Make a mask of the cells whose centres are inside an obstacle."""
    if not setup.obstacles:
        return np.broadcast_to(False, setup.domain.shape)
    return np.asarray(np.minimum.reduce(setup.obstacles) < 0)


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
    if not setup.obstacles:
        return np.broadcast_to(1, setup.domain.shape)
    labels, found = ndimage.label(~solid_cells(setup))
    links = sparse.lil_array((found + 1, found + 1))
    for axis in np.flatnonzero(setup.periodic):
        low, high = labels.take(0, axis), labels.take(-1, axis)
        links[low[low * high > 0], high[low * high > 0]] = 1
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][labels])
