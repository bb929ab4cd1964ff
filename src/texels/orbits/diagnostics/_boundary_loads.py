"""Loads on a stellarator's last closed surface, whose cross-section changes with phi."""

import math

import numpy as np
from scipy.spatial import KDTree

from texels.io import ELEMENTARY_CHARGE
from texels.orbits._background import Background
from texels.orbits._coordinates import TWO_PI, cartesian, norms
from texels.orbits.diagnostics._losses import Impacts, WallLoad, WallMap, check_bins
from texels.orbits.fields._polygons import closed, side_lengths, signed_area

# The surface is divided into at least this many facets, along a cross-section and along phi.
LEAST_FACETS = 400, 360


def _cross_section(background: Background, phi: float, sides: int) -> np.ndarray:
    """Give corners that are evenly spaced, anticlockwise from the outboard side, and closed."""
    from contourpy import contour_generator

    R, Z = background.data.R, background.data.Z
    label = background.at(R, np.full(1, phi), Z[:, None]).label
    contours = [np.asarray(line) for line in contour_generator(R, Z, label).lines(1.0)]
    outline = max(contours, key=len)[:-1]
    lengths = side_lengths(outline := outline[:: 1 if signed_area(outline) > 0 else -1])
    distance, (radii, heights) = np.append(0, np.cumsum(lengths)), closed(outline).T
    # Distances start where the outline rises through its own mean height.
    above = heights - np.average(heights[1:] + heights[:-1], weights=lengths) / 2
    rising = np.flatnonzero((above[:-1] < 0) & (above[1:] >= 0))
    k = rising[radii[rising].argmax()]
    start = np.interp(0, above[k : k + 2], distance[k : k + 2])
    wanted = (start + np.linspace(0, distance[-1], sides + 1)) % distance[-1]
    return np.column_stack([np.interp(wanted, distance, x) for x in (radii, heights)])


def boundary_map(background: Background, hits: Impacts, bins: int, phi_bins: int) -> WallMap:
    """Bin impacts in equal shares of each cross-section's perimeter, and in equal angles."""
    check_bins(bins, phi_bins)
    along, around = (math.ceil(n / k) for n, k in zip(LEAST_FACETS, (bins, phi_bins), strict=True))
    phi = np.linspace(0, TWO_PI, phi_bins * around + 1)
    R, Z = np.transpose([_cross_section(background, each, bins * along) for each in phi])
    corners = cartesian(R, phi, Z)
    diagonals = corners[1:, 1:] - corners[:-1, :-1], corners[1:, :-1] - corners[:-1, 1:]
    area = norms(np.cross(*diagonals)).reshape(bins, along, phi_bins, around).sum(axis=(1, 3)) / 2

    middles = (corners[1:] + corners[:-1]) / 2
    _, nearest = KDTree(middles.reshape(-1, 3)).query(cartesian(hits.R, hits.phi, hits.Z))
    edges = np.arange(bins + 1), phi[::around]
    particles, joules = (
        np.histogram2d(nearest // len(phi) // along, hits.phi, edges, weights=amount)[0] / area
        for amount in (hits.weight, hits.weight * hits.energy * ELEMENTARY_CHARGE)
    )
    perimeter = np.hypot(np.diff(R, axis=0), np.diff(Z, axis=0)).sum(axis=0).mean()
    distance, angles = (np.arange(bins) + 0.5) * (perimeter / bins), edges[1]
    return WallMap(distance, (angles[1:] + angles[:-1]) / 2, area, particles, joules)


def boundary_load(background: Background, hits: Impacts, bins: int) -> WallLoad:
    """Give the same for whole turns in phi. R and Z are those at phi = 0."""
    distance, _, *loads = boundary_map(background, hits, bins, 1)
    R, Z = _cross_section(background, 0.0, 2 * bins)[1::2].T
    return WallLoad(distance, R, Z, *(load[:, 0] for load in loads))
