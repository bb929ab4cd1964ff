"""An ensemble's losses, against time and along the wall."""

import operator
from typing import NamedTuple

import numpy as np

from texels.io import ELEMENTARY_CHARGE
from texels.orbits.fields._polygons import closed, side_lengths


class Losses(NamedTuple):
    """The fraction of particles lost by each time, and its standard error.

    `error` is half of Wilson's interval at one sigma, so it is not zero when none are lost. Both
    are NaN at times that some particle has not reached.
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


class WallMap(NamedTuple):
    """The middles of the bins along the wall and in phi, and arrays of shape (distance, phi).

    They hold each tile's area in m², and the particles and the joules on each m².
    """

    distance: np.ndarray
    phi: np.ndarray
    area: np.ndarray
    particles: np.ndarray
    energy: np.ndarray


class Impacts(NamedTuple):
    """The particles that hit the wall: where, on which side, their weights and energies in eV."""

    R: np.ndarray
    phi: np.ndarray
    Z: np.ndarray
    side: np.ndarray
    weight: np.ndarray
    energy: np.ndarray


def loss_fractions(
    loss_time: np.ndarray, weight: np.ndarray, times: np.ndarray, known_until: float
) -> Losses:
    """Sum the weight lost by each of `times`. A confined particle's `loss_time` is infinite."""
    order = np.argsort(loss_time)
    lost_weight = np.append(0, np.cumsum(weight[order]))
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = lost_weight[np.searchsorted(loss_time[order], times, "right")] / lost_weight[-1]
        fraction = np.where(times <= known_until * (1 + 1e-12), fraction, np.nan)
        n = lost_weight[-1] ** 2 / (weight**2).sum()  # the effective size of the sample
        return Losses(times, fraction, np.sqrt(n * fraction * (1 - fraction) + 0.25) / (n + 1))


def check_bins(bins: int, phi_bins: int) -> None:
    """Refuse numbers of bins that are not whole and positive."""
    if min(operator.index(bins), operator.index(phi_bins)) < 1:
        raise ValueError(f"bins must be at least 1, not {min(bins, phi_bins)}")


def wall_load(wall: np.ndarray, impacts: Impacts, bins: int) -> WallLoad:
    """Bin impacts in equal lengths of the wall."""
    distance, _, *loads = wall_map(wall, impacts, bins, 1)
    corner_distance = np.append(0, np.cumsum(side_lengths(wall)))
    R, Z = (np.interp(distance, corner_distance, x) for x in closed(wall).T)
    return WallLoad(distance, R, Z, *(load[:, 0] for load in loads))


def wall_map(wall: np.ndarray, hits: Impacts, bins: int, phi_bins: int) -> WallMap:
    """Bin impacts in equal lengths of the wall and equal angles."""
    check_bins(bins, phi_bins)
    impacts, sides = np.column_stack([hits.R, hits.Z]), hits.side
    corner_distance, R = np.append(0, np.cumsum(side_lengths(wall))), closed(wall)[:, 0]
    distance = corner_distance[sides] + np.hypot(*(impacts - wall[sides]).T)
    # A guiding centre that started beyond the wall hit no side, and goes to the nearest corner.
    for k in np.flatnonzero(sides < 0):
        distance[k] = corner_distance[np.hypot(*(wall - impacts[k]).T).argmin()]
    distance = np.clip(distance, 0, corner_distance[-1])

    # Between two knots the wall is a frustum of a cone, whose area is π (R0 + R1) times its slant.
    edges = np.linspace(0, corner_distance[-1], bins + 1)
    knots = np.union1d(corner_distance, edges)
    radius = np.interp(knots, corner_distance, R)
    area_to_knot = np.append(0, np.cumsum(np.pi * (radius[1:] + radius[:-1]) * np.diff(knots)))
    area, middles = np.diff(np.interp(edges, knots, area_to_knot)), (edges[1:] + edges[:-1]) / 2
    angles, area = (
        np.linspace(0, 2 * np.pi, phi_bins + 1),
        np.tile(area[:, None] / phi_bins, phi_bins),
    )
    particles, joules = (
        np.histogram2d(distance, hits.phi, (edges, angles), weights=amount)[0] / area
        for amount in (hits.weight, hits.weight * hits.energy * ELEMENTARY_CHARGE)
    )
    return WallMap(middles, (angles[1:] + angles[:-1]) / 2, area, particles, joules)
