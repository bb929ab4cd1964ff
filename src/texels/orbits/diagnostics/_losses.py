"""An ensemble's losses: against time, and along the wall."""

import operator
from typing import NamedTuple

import numpy as np

from texels.orbits._units import ELEMENTARY_CHARGE
from texels.orbits.fields._polygons import closed, side_lengths


class Losses(NamedTuple):
    """`error` is half of Wilson's interval at one sigma, so it is not zero when none are lost.

    Both are NaN at times that some particle has not reached.
    """

    time: np.ndarray
    fraction: np.ndarray
    error: np.ndarray


class WallLoad(NamedTuple):
    """For each ring of wall: its middle, its area in m², and particles and joules on each m²."""

    distance: np.ndarray
    R: np.ndarray
    Z: np.ndarray
    area: np.ndarray
    particles: np.ndarray
    energy: np.ndarray


def losses(
    lost_at: np.ndarray, weight: np.ndarray, times: np.ndarray, known_until: float
) -> Losses:
    order = np.argsort(lost_at)
    gone = np.append(0, np.cumsum(weight[order]))
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = gone[np.searchsorted(lost_at[order], times, "right")] / gone[-1]
        fraction = np.where(times <= known_until * (1 + 1e-12), fraction, np.nan)
        n = gone[-1] ** 2 / (weight**2).sum()  # equally weighted particles that would do as well
        return Losses(times, fraction, np.sqrt(n * fraction * (1 - fraction) + 0.25) / (n + 1))


def wall_load(
    wall: np.ndarray,
    places: np.ndarray,
    sides: np.ndarray,
    weight: np.ndarray,
    energy: np.ndarray,
    bins: int,
) -> WallLoad:
    if operator.index(bins) < 1:
        raise ValueError(f"bins must be at least 1, not {bins}")
    corners, (R, Z) = np.append(0, np.cumsum(side_lengths(wall))), closed(wall).T
    distance = corners[sides] + np.hypot(*(places - wall[sides]).T)
    for k in np.flatnonzero(sides < 0):  # guiding centres that started beyond the wall
        distance[k] = corners[np.hypot(*(wall - places[k]).T).argmin()]
    edges = np.linspace(0, corners[-1], bins + 1)
    knots = np.union1d(corners, edges)
    radius = np.interp(knots, corners, R)
    swept = np.append(0, np.cumsum(np.pi * (radius[1:] + radius[:-1]) * np.diff(knots)))
    area, middles = np.diff(np.interp(edges, knots, swept)), (edges[1:] + edges[:-1]) / 2
    distance = np.clip(distance, 0, corners[-1])
    particles, joules = (
        np.histogram(distance, edges, weights=amount)[0] / area
        for amount in (weight, weight * energy * ELEMENTARY_CHARGE)
    )
    return WallLoad(
        middles,
        np.interp(middles, corners, R),
        np.interp(middles, corners, Z),
        area,
        particles,
        joules,
    )
