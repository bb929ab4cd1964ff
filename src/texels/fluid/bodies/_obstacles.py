"""Plain obstacles, which are fixed, and whose geometry is worked out once on the host."""

import math
from collections.abc import Mapping
from typing import Any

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


class InflowBalance:
    """Refuses inflow into a region of fluid that has no outflow: no pressure could balance it."""

    def __init__(self, setup: Setup) -> None:
        # For each inflow, the area that each of its cells opens onto each region with no outflow.
        self._areas: dict[tuple[int, int], np.ndarray] = {}
        self._largest_gross: Any = 0.0
        sides = {(k, end): setup.sides[k][end] for k, end in np.ndindex(setup.domain.ndim, 2)}
        self._inflows = {key: s.velocity for key, s in sides.items() if isinstance(s, Inflow)}
        if not self._inflows:
            return
        regions, spacing = _fluid_regions(setup), setup.domain.spacing
        beside = {(k, end): np.moveaxis(regions, k, 0)[-end].ravel() for k, end in sides}
        fed = np.concatenate([beside[key] for key in self._inflows])
        drained = [beside[key] for key, side in sides.items() if side == "outflow"]
        closed = np.setdiff1d(fed, np.concatenate([[0], *drained]))
        for axis, end in self._inflows if closed.size else ():
            area = math.prod(spacing) / spacing[axis]
            self._areas[axis, end] = area * (closed[:, None] == beside[axis, end])

    def check(self, unsteady: Mapping[tuple[int, int], np.ndarray], t: float | None = None) -> None:
        """Check the sides, of which those that depend on time have these velocities at `t`."""
        if not self._areas:
            return
        net: Any = 0.0
        gross: Any = 0.0
        for (axis, end), areas in self._areas.items():
            speeds = unsteady.get((axis, end), self._inflows[axis, end])[..., axis].ravel()
            net, gross = net + (1 - 2 * end) * (areas @ speeds), gross + areas @ np.abs(speeds)
        # Where balanced inflows pass through zero together, only their rounding is left.
        self._largest_gross = np.maximum(self._largest_gross, gross)
        trapped = net[np.abs(net) > 1e-6 * gross + 1e-12 * self._largest_gross]
        if trapped.size:
            raise ValueError(
                f"a net inflow of {trapped[0]:.4g}{'' if t is None else f' at t = {t:g}'} has no way "
                "out: make a side 'outflow', and see that no obstacle blocks the way to it"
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
