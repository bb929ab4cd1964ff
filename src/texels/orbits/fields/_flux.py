"""The shape of a flux map: its magnetic axis, closed surfaces, current and safety factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.interpolate import RectBivariateSpline

from texels.orbits._units import MU_0
from texels.orbits.fields._polygons import area, closed, encloses

FEWEST_NODES = 4
MOST_EXTREMA = 40


@dataclass(frozen=True, eq=False)
class Plasma:
    """An equilibrium as its readers give it, in SI with psi = R A_phi, on even axes.

    `F` and `q` run evenly in psi from the axis to the boundary. A field with no closed surface has
    no `axis` or `boundary`. `nodes` is a table's own (BR, Bphi, BZ).
    """

    source: str
    R: np.ndarray
    Z: np.ndarray
    psi: np.ndarray
    F: np.ndarray
    psi_axis: float
    psi_boundary: float
    current: float
    psi_scale: float
    notes: tuple[str, ...]
    axis: np.ndarray | None = None
    boundary: np.ndarray | None = None
    wall: np.ndarray | None = None
    q: np.ndarray | None = None
    nodes: np.ndarray | None = None

    @cached_property
    def flux(self) -> "FluxMap":
        return FluxMap(self.R, self.Z, self.psi)

    @cached_property
    def rays(self) -> "Rays":
        if self.axis is None:
            raise ValueError(f"{self.source} has no closed flux surfaces")
        return Rays(self.flux, self.axis)

    @property
    def span(self) -> float:
        return self.psi_boundary - self.psi_axis

    def surface(self, normalised: float) -> np.ndarray:
        return self.rays.surface(self.psi_axis + normalised * self.span)

    def F_at(self, normalised: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(normalised, np.linspace(0, 1, len(self.F)), self.F))

    @cached_property
    def wells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a ladder of surfaces: normalised flux, Z of the least |B|, and the most |B|."""
        ladder = np.linspace(0.02, 0.995, 24) ** 2
        heights, peaks = [], []
        for rung in ladder:
            R, Z = self.surface(rung).T
            strength = np.hypot(np.hypot(*self.flux.poloidal(R, Z)), self.F_at(rung) / R)
            heights.append(Z[strength.argmin()])
            peaks.append(strength.max())
        return ladder, np.array(heights), np.array(peaks)


class FluxMap:
    """The spline that the kernels sample, for the analysis that is done once on the host."""

    def __init__(self, R: np.ndarray, Z: np.ndarray, psi: np.ndarray) -> None:
        self.R, self.Z, self.psi = R, Z, psi
        self.low, self.high = np.array([R[0], Z[0]]), np.array([R[-1], Z[-1]])
        self.cell = np.array([R[1] - R[0], Z[1] - Z[0]])
        self.at = RectBivariateSpline(R, Z, psi).ev

    def poloidal(self, R: np.ndarray, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -self.at(R, Z, dy=1) / R, self.at(R, Z, dx=1) / R

    def stationary(self, near: np.ndarray) -> np.ndarray | None:
        """The point within two cells at which the gradient vanishes, by Newton's method."""
        point = near
        for _ in range(30):
            slope = [self.at(*point, dx=1), self.at(*point, dy=1)]
            mixed = self.at(*point, dx=1, dy=1)
            bend = [[self.at(*point, dx=2), mixed], [mixed, self.at(*point, dy=2)]]
            step = np.linalg.lstsq(np.array(bend), np.array(slope))[0]
            point = point - step
            if (abs(point - near) > 2 * self.cell).any():
                return None
            if (abs(step) < 1e-9 * self.cell).all():
                return point if ((self.low < point) & (point < self.high)).all() else None
        return None

    def find_axis(self, within: np.ndarray | None = None) -> np.ndarray | None:
        """The extremum with the largest closed surface about it: a coil's is small."""
        highest, lowest = ndimage.maximum_filter(self.psi, 3), ndimage.minimum_filter(self.psi, 3)
        extreme = ((self.psi == highest) | (self.psi == lowest)) & (highest > lowest)
        i, j = np.nonzero(extreme[1:-1, 1:-1])
        nodes = np.column_stack([self.R[i + 1], self.Z[j + 1]])
        if within is not None:
            nodes = nodes[encloses(within, *nodes.T)]
        nodes = nodes[np.argsort(np.hypot(*(nodes - (self.low + self.high) / 2).T))][:MOST_EXTREMA]
        best, most = None, float(self.cell.prod())
        for point in map(self.stationary, nodes):
            if point is not None:
                rays = Rays(self, point, 32)
                size = area(rays.surface(rays.last_closed()))
                if size > most:
                    best, most = point, size
        return best

    def current_within(self, polygon: np.ndarray) -> float:
        """Ampère's law. The current is along phi, so into the page when R is right and Z up."""
        sides = np.diff(closed(polygon), axis=0)
        BR, BZ = self.poloidal(*(polygon + sides / 2).T)
        return -float(np.sum(BR * sides[:, 0] + BZ * sides[:, 1]) * np.sign(area(polygon))) / MU_0


class Rays:
    """The flux along rays from the axis, as far as it goes on rising or falling."""

    SAMPLES = 200

    def __init__(self, flux: FluxMap, axis: np.ndarray, count: int = 256) -> None:
        self.flux, self.axis, self.psi_axis = flux, axis, float(flux.at(*axis))
        self.sense = 1.0 if flux.at(*axis, dx=2) > 0 else -1.0
        self.angles = 2 * np.pi * (np.arange(count) + 0.5) / count
        self.directions = np.column_stack([np.cos(self.angles), np.sin(self.angles)])
        edges = np.where(self.directions > 0, flux.high, flux.low)
        reach = ((edges - axis) / self.directions).min(axis=1)
        self.radii = reach[:, None] * np.linspace(0, 1, self.SAMPLES)
        self.places = axis + self.radii[..., None] * self.directions[:, None]
        self.depth = self.sense * (
            flux.at(self.places[..., 0], self.places[..., 1]) - self.psi_axis
        )
        self.depth[:, 0] = 0
        rising = np.logical_and.accumulate(np.diff(self.depth) > 0, axis=1)
        self.peaks = rising.sum(axis=1)

    def last_closed(self, wall: np.ndarray | None = None) -> float:
        """The flux of the first surface to meet an X-point, the wall or the grid's edge."""
        ends = self.peaks
        if wall is not None:
            inside = encloses(wall, self.places[..., 0], self.places[..., 1])
            ends = np.minimum(ends, np.logical_and.accumulate(inside[:, 1:], axis=1).sum(axis=1))
        depths = self.depth[np.arange(len(ends)), ends]
        ray = depths.argmin()
        saddle = self.flux.stationary(self.places[ray, ends[ray]])
        if saddle is not None and ends[ray] == self.peaks[ray]:
            return float(self.flux.at(*saddle))
        return self.psi_axis + self.sense * float(depths[ray])

    def radius(self, psi: float) -> np.ndarray:
        """How far along each ray a surface lies, or where the flux turns back short of it."""
        depth, rays = max(self.sense * (psi - self.psi_axis), 0), np.arange(len(self.peaks))
        reached = np.logical_and.accumulate(self.depth < depth, axis=1).sum(axis=1)
        outer = np.maximum(np.minimum(reached, self.peaks), 1)
        near, far = self.radii[rays, outer - 1], self.radii[rays, outer]
        low, high = np.sqrt(abs(self.depth[rays, outer - 1])), np.sqrt(abs(self.depth[rays, outer]))
        with np.errstate(divide="ignore", invalid="ignore"):
            radius = near + (far - near) * np.fmin((np.sqrt(depth) - low) / (high - low), 1)
            miss = self.flux.at(*self.points(radius).T) - psi
            polished = radius - miss / self.slope(radius)
        return np.asarray(np.where((polished >= near) & (polished <= far), polished, radius))

    def points(self, radius: np.ndarray) -> np.ndarray:
        places: np.ndarray = self.axis + radius[:, None] * self.directions
        return places

    def slope(self, radius: np.ndarray) -> np.ndarray:
        R, Z = self.points(radius).T
        across, up = self.directions.T
        return np.asarray(across * self.flux.at(R, Z, dx=1) + up * self.flux.at(R, Z, dy=1))

    def surface(self, psi: float) -> np.ndarray:
        return self.points(self.radius(psi))

    def safety_factor(self, psi: float, F: float) -> float:
        """|q| = |F| times the mean over angle of r / (R |dpsi/dr|)."""
        radius = self.radius(psi)
        return float(abs(F * np.mean(radius / (self.points(radius)[:, 0] * self.slope(radius)))))
