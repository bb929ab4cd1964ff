"""The shape of a flux map: its magnetic axis, closed surfaces, current and safety factor."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import RectBivariateSpline

from texels.orbits._constants import MU_0
from texels.orbits.fields._polygons import closed, encloses, signed_area

# A cubic spline needs this many along each axis.
MIN_NODES = 4
# The extrema, nearest the grid's middle first, that are tried as the magnetic axis.
MAX_AXIS_CANDIDATES = 40


class FluxMap:
    """The same spline of psi that kernels sample, for the analysis that is done once on the host.

    `at(R, Z, dx=0, dy=0)` gives psi, or its derivative of order `dx` along R and `dy` along Z.
    """

    def __init__(self, R: np.ndarray, Z: np.ndarray, psi: np.ndarray) -> None:
        self.R, self.Z, self.psi = R, Z, psi
        self.low, self.high = np.array([R[0], Z[0]]), np.array([R[-1], Z[-1]])
        self.spacing = np.array([R[1] - R[0], Z[1] - Z[0]])
        self.at = RectBivariateSpline(R, Z, psi).ev

    def poloidal_field(self, R: np.ndarray, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give BR = -(dpsi/dZ) / R and BZ = (dpsi/dR) / R."""
        return -self.at(R, Z, dy=1) / R, self.at(R, Z, dx=1) / R

    def stationary_point(self, guess: np.ndarray) -> np.ndarray | None:
        """Find by Newton's method where the gradient vanishes, if it does within two cells."""
        point = guess
        for _ in range(30):
            gradient = [self.at(*point, dx=1), self.at(*point, dy=1)]
            mixed = self.at(*point, dx=1, dy=1)
            hessian = [[self.at(*point, dx=2), mixed], [mixed, self.at(*point, dy=2)]]
            step = np.linalg.lstsq(np.array(hessian), np.array(gradient))[0]
            point = point - step
            if (abs(point - guess) > 2 * self.spacing).any():
                return None
            if (abs(step) < 1e-9 * self.spacing).all():
                return point if ((self.low < point) & (point < self.high)).all() else None
        return None

    def find_axis(self, within: np.ndarray | None = None) -> np.ndarray | None:
        """Find the extremum that has the largest closed surface about it, since a coil's is small.

        `within` is a polygon to which the search is limited.
        """
        highest, lowest = ndimage.maximum_filter(self.psi, 3), ndimage.minimum_filter(self.psi, 3)
        is_extremum = ((self.psi == highest) | (self.psi == lowest)) & (highest > lowest)
        i, j = np.nonzero(is_extremum[1:-1, 1:-1])
        nodes = np.column_stack([self.R[i + 1], self.Z[j + 1]])
        if within is not None:
            nodes = nodes[encloses(within, *nodes.T)]
        from_middle = np.hypot(*(nodes - (self.low + self.high) / 2).T)
        best, largest_area = None, float(self.spacing.prod())
        for node in nodes[np.argsort(from_middle)][:MAX_AXIS_CANDIDATES]:
            point = self.stationary_point(node)
            if point is not None:
                rays = Rays(self, point, 32)
                area = signed_area(rays.surface(rays.last_closed_flux()))
                if area > largest_area:
                    best, largest_area = point, area
        return best

    def current_within(self, polygon: np.ndarray) -> float:
        """Give the current along phi by Ampère's law. That is into the page if R is right and Z up."""
        sides = np.diff(closed(polygon), axis=0)
        BR, BZ = self.poloidal_field(*(polygon + sides / 2).T)
        circulation = np.sum(BR * sides[:, 0] + BZ * sides[:, 1]) * np.sign(signed_area(polygon))
        return -float(circulation) / MU_0


class Rays:
    """The flux along rays from the magnetic axis to the grid's edge.

    `excess` is |psi - psi_axis| at each sample, as long as that is still growing. It stops growing
    at the sample `last_rising` of each ray.
    """

    SAMPLES = 200

    def __init__(self, flux: FluxMap, axis: np.ndarray, count: int = 256) -> None:
        self.flux, self.axis, self.psi_axis = flux, axis, float(flux.at(*axis))
        self.sign = 1.0 if flux.at(*axis, dx=2) > 0 else -1.0  # of psi's change, going outwards
        self.angles = 2 * np.pi * (np.arange(count) + 0.5) / count
        self.directions = np.column_stack([np.cos(self.angles), np.sin(self.angles)])
        edges = np.where(self.directions > 0, flux.high, flux.low)
        lengths = ((edges - axis) / self.directions).min(axis=1)
        self.radii = lengths[:, None] * np.linspace(0, 1, self.SAMPLES)
        self.samples = axis + self.radii[..., None] * self.directions[:, None]
        psi = flux.at(self.samples[..., 0], self.samples[..., 1])
        self.excess = self.sign * (psi - self.psi_axis)
        self.excess[:, 0] = 0
        self.last_rising = _leading_true(np.diff(self.excess) > 0)

    def last_closed_flux(self, wall: np.ndarray | None = None) -> float:
        """Give psi on the first surface to meet an X-point, the wall or the grid's edge."""
        ends = self.last_rising
        if wall is not None:
            inside = encloses(wall, self.samples[..., 0], self.samples[..., 1])
            ends = np.minimum(ends, _leading_true(inside[:, 1:]))
        excess = self.excess[np.arange(len(ends)), ends]
        ray = excess.argmin()
        x_point = self.flux.stationary_point(self.samples[ray, ends[ray]])
        if x_point is not None and ends[ray] == self.last_rising[ray]:
            return float(self.flux.at(*x_point))
        return self.psi_axis + self.sign * float(excess[ray])

    def radius(self, psi: float) -> np.ndarray:
        """Give how far along each ray a surface lies, or where the flux turns back short of it."""
        excess, rays = max(self.sign * (psi - self.psi_axis), 0), np.arange(len(self.angles))
        outer = np.maximum(np.minimum(_leading_true(self.excess < excess), self.last_rising), 1)
        near, far = self.radii[rays, outer - 1], self.radii[rays, outer]
        # The root of the excess is nearly linear in the radius. One Newton step then refines it.
        low, high = (np.sqrt(abs(self.excess[rays, k])) for k in (outer - 1, outer))
        with np.errstate(divide="ignore", invalid="ignore"):
            radius = near + (far - near) * np.fmin((np.sqrt(excess) - low) / (high - low), 1)
            residual = self.flux.at(*self.points(radius).T) - psi
            refined = radius - residual / self.radial_derivative(radius)
        return np.asarray(np.where((refined >= near) & (refined <= far), refined, radius))

    def points(self, radius: np.ndarray) -> np.ndarray:
        """Give (R, Z) at a distance along each ray."""
        points: np.ndarray = self.axis + radius[:, None] * self.directions
        return points

    def radial_derivative(self, radius: np.ndarray) -> np.ndarray:
        """Give dpsi/dr at a distance r along each ray."""
        R, Z = self.points(radius).T
        cos, sin = self.directions.T
        return np.asarray(cos * self.flux.at(R, Z, dx=1) + sin * self.flux.at(R, Z, dy=1))

    def surface(self, psi: float) -> np.ndarray:
        """Give a flux surface as a polygon with a corner on each ray."""
        return self.points(self.radius(psi))

    def safety_factor(self, psi: float, F: float) -> float:
        """Give |q|, which is |F| times the mean over angle of r / (R |dpsi/dr|)."""
        radius = self.radius(psi)
        R = self.points(radius)[:, 0]
        return float(abs(F * np.mean(radius / (R * self.radial_derivative(radius)))))


def _leading_true(mask: np.ndarray) -> np.ndarray:
    """Count the true values at the start of each row."""
    return np.asarray(np.logical_and.accumulate(mask, axis=1).sum(axis=1))
