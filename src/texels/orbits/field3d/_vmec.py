"""A VMEC equilibrium, moved from its flux coordinates onto an (R, phi, Z) grid.

With rho² the normalised toroidal flux Φ, and J the Jacobian of (rho, theta, phi), the field is

    B = (dΦ/drho) ((iota - ∂λ/∂phi) ∂x/∂theta + (1 + ∂λ/∂theta) ∂x/∂phi) / (2π |J|).

However the harmonics are interpolated, that has no divergence and lies in the flux surfaces.
"""

import math

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from texels.orbits._coordinates import TWO_PI
from texels.orbits.field3d._coils import mirror_planes
from texels.orbits.field3d._grid import FluxProfiles, GridData
from texels.orbits.fields._extension import extend_smoothly
from texels.orbits.fields._polygons import encloses
from texels.orbits.files._formats import Variables
from texels.runtime import CPU, check_fits

# The default grid has this many cells across the plasma's mean minor radius, and this many planes
# for each toroidal harmonic.
CELLS_PER_RADIUS, PLANES_PER_HARMONIC = 24, 8
MIN_PLANES, MAX_PLANES, MAX_NODES = 48, 96, 192
MARGIN_CELLS = 4
NEWTON_ITERATIONS = 8
PROFILE_NODES = 129


class _Harmonics:
    """R, Z and λ, each the real part of a sum of c(rho) exp(i (m theta - n phi))."""

    def __init__(self, file: Variables) -> None:
        self.m, self.n = np.rint(file["xm"]).astype(int), np.rint(file["xn"])
        self.is_symmetric = not ("rmns" in file and np.any(file.get("lasym__logical__", 1)))

        def coefficients(cosine: str, sine: str, main: str) -> np.ndarray:
            c, s = (
                file[name] if name == main or not self.is_symmetric else 0
                for name in (cosine, sine)
            )
            return np.asarray(c - 1j * s)

        self.R = coefficients("rmnc", "rmns", "rmnc")
        self.Z = coefficients("zmnc", "zmns", "zmns")
        self.stream = coefficients("lmnc", "lmns", "lmns")[1:]  # λ is on the half mesh
        if not all(np.isfinite(c).all() for c in (self.R, self.Z, self.stream)):
            raise ValueError("its harmonics are not finite")
        self.s = np.linspace(0, 1, len(self.R))
        self.half_s = (self.s[1:] + self.s[:-1]) / 2
        self.orders = np.arange(self.m.max() + 1)

    def in_plane(self, c: np.ndarray, s: np.ndarray, phi: float) -> CubicSpline:
        """Sum over n, and give a spline over rho of each m's coefficient and its slope in phi.

        The spline runs through the axis to negative rho, where a harmonic has the parity of m.
        """
        phase = np.exp(-1j * self.n * phi)[:, None] * (self.m[:, None] == self.orders)
        values = np.stack([c @ phase, (c * -1j * self.n) @ phase], axis=1)
        rho, off_axis = np.sqrt(s), s > 0
        mirrored = (values * (-1) ** self.orders)[off_axis][::-1]
        values[~off_axis, :, 1:] = 0
        return CubicSpline(np.append(-rho[off_axis][::-1], rho), np.vstack([mirrored, values]))

    def outline(self, phi: float) -> np.ndarray:
        """Give the boundary's cross-section as a polygon."""
        theta = np.linspace(0, TWO_PI, 256, endpoint=False)
        waves = np.exp(1j * (np.outer(theta, self.m) - self.n * phi))
        return np.column_stack([(waves @ c[-1]).real for c in (self.R, self.Z)])


class _Plane:
    """The equilibrium at one value of phi."""

    def __init__(self, harmonics: _Harmonics, phi: float) -> None:
        self.orders = harmonics.orders
        self.R, self.Z = (
            harmonics.in_plane(c, harmonics.s, phi) for c in (harmonics.R, harmonics.Z)
        )
        self.stream = harmonics.in_plane(harmonics.stream, harmonics.half_s, phi)

    def series(self, splines: list[CubicSpline], rho: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """For each spline, give the sum and its derivatives along rho, theta and phi."""
        waves, sums = np.exp(1j * theta[:, None] * self.orders), []
        for spline in splines:
            c, c_rho = spline(rho), spline(rho, 1)
            terms = c[:, 0], c_rho[:, 0], 1j * self.orders * c[:, 0], c[:, 1]
            sums.append([np.einsum("pm,pm->p", term, waves).real for term in terms])
        return np.array(sums)

    def invert(self, points: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
        """Find rho and theta at rows of (R, Z) by Newton's method, and say where it converged."""
        rho, theta = np.mgrid[0.02:1:24j, 0:TWO_PI:97j].reshape(2, -1)
        _, nearest = KDTree(self.series([self.R, self.Z], rho, theta)[:, 0].T).query(points)
        rho, theta, left = rho[nearest], theta[nearest], np.arange(len(points))
        for _ in range(NEWTON_ITERATIONS):
            series = self.series([self.R, self.Z], rho[left], theta[left])
            miss = points[left].T - series[:, 0]
            is_far = ~(np.hypot(*miss) < tolerance)
            left, (dR, dZ) = left[is_far], miss[:, is_far]
            (_, R_rho, R_theta, _), (_, Z_rho, Z_theta, _) = series[..., is_far]
            jacobian = R_rho * Z_theta - R_theta * Z_rho
            # The step is straight in rho (cos theta, sin theta), which is regular on the axis.
            radial = rho[left] + (dR * Z_theta - dZ * R_theta) / jacobian
            across = rho[left] * (dZ * R_rho - dR * Z_rho) / jacobian
            rho[left] = np.clip(np.hypot(radial, across), 1e-9, 1.05)
            theta[left] += np.arctan2(across, radial)
        return rho, theta, ~np.isin(np.arange(len(points)), left)

    def field(
        self, rho: np.ndarray, theta: np.ndarray, iota: CubicSpline, flux: CubicSpline
    ) -> np.ndarray:
        """Give rows of (BR, Bphi, BZ, rho²)."""
        in_R, in_Z, stream = self.series([self.R, self.Z, self.stream], rho, theta)
        (R, R_rho, R_theta, R_phi), (_, Z_rho, Z_theta, Z_phi) = in_R, in_Z
        s, jacobian = rho**2, R * abs(R_rho * Z_theta - R_theta * Z_rho)
        scale = 2 * rho * flux(s, 1) / (TWO_PI * jacobian)
        B_theta, B_phi = scale * (iota(s) - stream[3]), scale * (1 + stream[2])
        return np.column_stack(
            [B_theta * R_theta + B_phi * R_phi, B_phi * R, B_theta * Z_theta + B_phi * Z_phi, s]
        )


def read_vmec(file: Variables, shape: tuple[int, ...] | None) -> GridData:
    """Tabulate the field inside the last closed surface, and continue it smoothly outside."""
    harmonics, periods = _Harmonics(file), int(file["nfp"].item())
    if periods < 1 or len(harmonics.s) < 3:
        raise ValueError("nfp or ns is impossible")
    iota = CubicSpline(harmonics.half_s, file["iotas"][1:])
    flux = CubicSpline(harmonics.s, file["phi"])
    volume = np.append(0, np.cumsum(abs(file["vp"][1:]))) * TWO_PI**2 * harmonics.s[1]
    R, Z, planes = _axes(harmonics, periods, float(volume[-1]), shape)
    check_fits(100 * len(R) * planes * len(Z), CPU, f"a grid of {len(R)}×{planes}×{len(Z)}")
    values = np.empty((len(R), planes, len(Z), 4), np.float32)
    nodes = np.stack(np.meshgrid(R, Z, indexing="ij"), axis=-1)
    direct = planes // 2 + 1 if harmonics.is_symmetric else planes
    for k in range(direct):
        phi = k * TWO_PI / periods / planes
        plane, inside = _Plane(harmonics, phi), encloses(harmonics.outline(phi), R[:, None], Z)
        with np.errstate(divide="ignore", invalid="ignore"):
            rho, theta, found = plane.invert(nodes[inside], 1e-9 * R[-1])
        if not found.size or found.mean() < 0.95:
            raise ValueError("its flux surfaces are not nested, or the grid is too coarse for them")
        known, section = inside.copy(), np.zeros((len(R), len(Z), 4))
        known[inside] = found
        section[known] = plane.field(rho[found], theta[found], iota, flux)
        section = extend_smoothly(section, known)
        # Far from the plasma the continuation may turn back, but the label must stay over 1.
        is_far = ndimage.distance_transform_edt(~inside) > 3
        section[is_far, 3] = np.maximum(section[is_far, 3], 1.05)
        values[:, k] = section
    mirror_planes(values, direct)

    s = np.linspace(0, 1, PROFILE_NODES)
    psi = CubicSpline(s, iota(s) * flux(s, 1)).antiderivative()(s) * -file["signgs"].item() / TWO_PI
    profiles = FluxProfiles(psi, CubicSpline(harmonics.s, volume)(s))
    return GridData(R, Z, values, periods, flux=profiles)


def _axes(
    harmonics: _Harmonics, periods: int, volume: float, shape: tuple[int, ...] | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Choose the nodes along R and Z, which reach a little beyond the plasma, and the planes."""
    outlines = np.vstack([harmonics.outline(phi) for phi in np.linspace(0, TWO_PI / periods, 65)])
    low, high = outlines.min(axis=0), outlines.max(axis=0)
    if harmonics.is_symmetric:
        low[1] = -high[1]
    if shape is None:
        minor_radius = math.sqrt(volume / (math.pi**2 * (low[0] + high[0])))
        cells = np.ceil((high - low) * CELLS_PER_RADIUS / minor_radius).astype(int)
        n_R, n_Z = np.minimum(cells + 2 * MARGIN_CELLS + 1, MAX_NODES)
        highest = int(abs(harmonics.n).max()) // periods
        planes = min(max(PLANES_PER_HARMONIC * highest, MIN_PLANES), MAX_PLANES) if highest else 1
        shape = n_R, planes, n_Z
    margin = (
        (high - low) * MARGIN_CELLS / np.maximum(np.array(shape[::2]) - 2 * MARGIN_CELLS - 1, 16)
    )
    low, high = low - margin, high + margin
    R = np.linspace(max(low[0], 1e-3 * high[0]), high[0], shape[0])
    return R, np.linspace(low[1], high[1], shape[2]), shape[1]
