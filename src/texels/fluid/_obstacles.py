"""Solids in the flow.

A face whose centre is in a solid is closed. An open face beside one feels the surface at its true
distance, through an extra drag in its viscous term. That is what makes curved walls second order.
"""

import numpy as np
from scipy import ndimage, sparse

from texels.fluid._grid import GHOSTS, Grid
from texels.fluid._setup import Inflow, Setup

CLOSED = -1.0
# A face nearer the surface than this share of a cell is taken to be that far.
NEAREST = 0.05


def _at_faces(setup: Setup, distance: np.ndarray, component: int) -> np.ndarray:
    for axis, periodic in enumerate(setup.periodic):
        widths = [(GHOSTS * (k == axis),) * 2 for k in range(distance.ndim)]
        distance = np.pad(distance, widths, "wrap" if periodic else "edge")
    return np.asarray((distance + np.roll(distance, 1, component)) / 2)


def drag(setup: Setup, component: int) -> np.ndarray:
    """For each face, ghosts included: `CLOSED`, or what adds to its Laplacian's central weight."""
    distance = _at_faces(setup, np.minimum.reduce(setup.obstacles), component)
    extra = np.zeros(distance.shape, setup.dtype)
    for axis, h in enumerate(setup.domain.spacing):
        for way in -1, 1:
            beyond = np.roll(distance, way, axis)
            cut = (distance > 0) & (beyond <= 0)
            share = distance[cut] / (distance[cut] - beyond[cut])
            extra[cut] += (1 / np.maximum(share, NEAREST) - 1) / h**2
    extra[distance <= 0] = CLOSED
    return extra


def owners(setup: Setup, component: int) -> np.ndarray:
    """The obstacle nearest to each face."""
    return np.asarray(
        np.argmin([_at_faces(setup, each, component) for each in setup.obstacles], axis=0)
    )


def solid_cells(setup: Setup) -> np.ndarray:
    if not setup.obstacles:
        return np.broadcast_to(False, setup.domain.shape)
    return np.asarray(np.minimum.reduce(setup.obstacles) < 0)


def _regions(setup: Setup) -> np.ndarray:
    """A number for each connected body of fluid, and 0 in solids."""
    if not setup.obstacles:
        return np.broadcast_to(1, setup.domain.shape)
    labels, found = ndimage.label(~solid_cells(setup))
    links = sparse.lil_array((found + 1, found + 1))
    for axis in np.flatnonzero(setup.periodic):
        low, high = labels.take(0, axis), labels.take(-1, axis)
        links[low[low * high > 0], high[low * high > 0]] = 1
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][labels])


def check_way_out(setup: Setup, grid: Grid) -> None:
    """Refuse inflow into a body of fluid that has no outflow: no pressure could balance it."""
    if not any(isinstance(side, Inflow) for pair in setup.sides for side in pair):
        return
    regions = _regions(setup)
    net, gross, drained = np.zeros((3, regions.max() + 1))
    for axis, end in np.ndindex(grid.ndim, 2):
        side, beside = setup.sides[axis][end], np.moveaxis(regions, axis, 0)[-end].ravel()
        if isinstance(side, Inflow):
            flux = side.velocity[..., axis].ravel() * np.prod(grid.spacing) / grid.spacing[axis]
            np.add.at(net, beside, -flux if end else flux)
            np.add.at(gross, beside, np.abs(flux))
        elif side == "outflow":
            drained[beside] = 1
    trapped = np.where((drained == 0) & (np.abs(net) > 1e-6 * gross), net, 0)[1:]
    if trapped.any():
        raise ValueError(
            f"a net inflow of {trapped[trapped != 0][0]:.4g} has no way out: make a side 'outflow', "
            "and see that no obstacle blocks the way to it"
        )
