"""Reading an equilibrium from a table with the six columns `R Z Br Bz Bt psi`."""

import numpy as np
from scipy.interpolate import BSpline, RectBivariateSpline

from texels.io import LENGTH, MAGNETIC_FIELD, FormatError, PathLike
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._flux import MIN_NODES, FluxMap, Rays
from texels.orbits.fields._polygons import encloses
from texels.orbits.files._cocos import cocos_factors, format_psi_scale, nearest_psi_scale
from texels.orbits.files._columns import Columns, Warn, match_columns
from texels.orbits.files._plausibility import (
    MAX_MAGNITUDE,
    MAX_TABLE_OUTLIER,
    find_outlier,
    grid_fault,
)
from texels.runtime import first_true
from texels.texture import NEARLY_EVEN, grid_from_table

COLUMNS: Columns = {
    "R": (["r"], LENGTH),
    "Z": (["z"], LENGTH),
    "Br": (["br"], MAGNETIC_FIELD),
    "Bz": (["bz"], MAGNETIC_FIELD),
    "Bt": (["bt", "bphi", "btor", "bφ"], MAGNETIC_FIELD),
    "psi": (["psi", "ψ", "flux", "psirz"], None),
}
# The relative difference allowed between the columns Br and Bz and the field of psi.
FIELD_TOLERANCE = 0.05
MAX_RESAMPLED_NODES = 1025
# The intervals, between the axis and the boundary, of the spline that is fitted to F.
F_INTERVALS = 32


def read_field_table(
    path: PathLike, contents: bytes, source: str, cocos: int | None, warn: Warn
) -> EquilibriumData:
    """Read a table, and find the convention of its psi, its axis, its boundary and its F."""
    R, Z, values = _on_even_axes(*_read_grid(path, contents, warn))
    BR, BZ, Bphi, psi = np.moveaxis(values, -1, 0)
    scale, reason = (
        _psi_scale(FluxMap(R, Z, psi), BR, BZ, warn),
        "its Br and Bz then follow from it",
    )
    if cocos is not None:
        asked, handedness = cocos_factors(cocos)
        if asked != scale:
            warn(
                f"its Br and Bz need psi times {format_psi_scale(scale)}, which is not COCOS {cocos}"
            )
        scale, Bphi, reason = asked, handedness * Bphi, f"COCOS {cocos} was asked for"
    flux = FluxMap(R, Z, scale * psi)
    axis, boundary, core, current = flux.find_axis(), None, np.ones(psi.shape, bool), 0.0
    if axis is None:
        psi_axis, psi_boundary = flux.psi.min(), flux.psi.min() + (np.ptp(flux.psi) or 1)
    else:
        rays = Rays(flux, axis)
        psi_axis, psi_boundary = rays.psi_axis, rays.last_closed_flux()
        boundary = rays.surface(psi_boundary)
        core, current = encloses(boundary, R[:, None], Z), flux.current_within(boundary)
    normalised = (flux.psi - psi_axis) / (psi_boundary - psi_axis)
    off_symmetry_axis = R > 0
    F = _fit_F(
        normalised[off_symmetry_axis],
        (R[:, None] * Bphi)[off_symmetry_axis],
        core[off_symmetry_axis],
        warn,
    )
    notes = (
        f"psi is {format_psi_scale(scale)} times the file's: {reason}",
        "F is fitted to R Bt; "
        + (
            "there are no closed surfaces"
            if axis is None
            else "the boundary is the last closed surface"
        ),
    )
    return EquilibriumData(
        source,
        R,
        Z,
        flux.psi,
        F,
        float(psi_axis),
        float(psi_boundary),
        current=current,
        psi_scale=scale,
        notes=notes,
        axis=axis,
        boundary=boundary,
        B=np.stack([BR, Bphi, BZ], axis=-1),
    )


def _read_grid(
    path: PathLike, contents: bytes, warn: Warn
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the axes, and (Br, Bz, Bt, psi) at each node. A header may give another order."""
    try:
        axes, values, headers = grid_from_table(path, 2, contents=contents)
    except FormatError as error:
        raise FormatError(
            f"{error} (read as a table of R Z Br Bz Bt psi: it is not G-EQDSK)"
        ) from None
    columns = match_columns(path, "a field table", headers, values.shape[-1] + 2, COLUMNS, warn)
    (R_position, R_scale), (Z_position, Z_scale), *fields = columns
    if {R_position, Z_position} != {0, 1}:
        raise FormatError(f"{path}: R and Z must be the first two columns")
    R, Z = axes[R_position] * R_scale, axes[Z_position] * Z_scale
    values = np.stack([values[..., position - 2] * scale for position, scale in fields], axis=-1)
    values = values.transpose(R_position, Z_position, 2)
    if min(len(R), len(Z)) < MIN_NODES:
        raise FormatError(f"{path}: a {len(R)}×{len(Z)} grid is too small; a spline needs 4×4")
    if R[0] < 0:
        raise FormatError(f"{path}: R goes down to {R[0]:g}. Are the columns R Z Br Bz Bt psi?")
    if problem := grid_fault(R, Z):
        raise FormatError(f"{path}: {problem}")
    if (at := _find_bad_value(R, values)) is not None:
        i, j, k = at
        raise FormatError(
            f"{path}: {[*COLUMNS][k + 2]} is {values[i, j, k]:g} at ({R[i]:g}, {Z[j]:g}), "
            "which cannot be right"
        )
    return R, Z, values


def _find_bad_value(R: np.ndarray, values: np.ndarray) -> tuple[int, ...] | None:
    """Give the index of a value that is not finite, or of an F or a psi far beyond the others."""
    if (at := first_true(~(abs(values) < MAX_MAGNITUDE))) is not None:
        return at
    _, _, Bphi, psi = np.moveaxis(values, -1, 0)
    for name, field, centre in ("Bt", R[:, None] * Bphi, 0.0), ("psi", psi, float(np.median(psi))):
        if (node := find_outlier(field, centre, MAX_TABLE_OUTLIER)) is not None:
            return *divmod(node, field.shape[1]), [*COLUMNS].index(name) - 2
    return None


def _on_even_axes(R: np.ndarray, Z: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Put the table on evenly spaced axes. An uneven one is resampled at its finest spacing."""
    axes, uneven = [], False
    for nodes in R, Z:
        even = np.linspace(nodes[0], nodes[-1], len(nodes))
        if abs(even - nodes).max() > NEARLY_EVEN * (even[1] - even[0]):
            count = min(round(np.ptp(nodes) / np.diff(nodes).min()) + 1, MAX_RESAMPLED_NODES)
            even, uneven = np.linspace(nodes[0], nodes[-1], max(count, len(nodes))), True
        axes.append(even)
    if uneven:
        values = np.stack([RectBivariateSpline(R, Z, values[..., k])(*axes) for k in range(4)], -1)
    return *axes, values


def _psi_scale(flux: FluxMap, BR: np.ndarray, BZ: np.ndarray, warn: Warn) -> float:
    """Find the factor on psi that gives the B columns. Medians ignore the nodes beside coils."""
    R, Z = np.meshgrid(flux.R[1:], flux.Z, indexing="ij")
    derived, given = np.stack(flux.poloidal_field(R, Z)), np.stack([BR[1:], BZ[1:]])
    squared = (derived**2).sum(axis=0)
    if not np.ptp(flux.psi) or not given.any():
        if np.ptp(flux.psi) or given.any():
            warn("only one of psi and (Br, Bz) holds a poloidal field; the spline follows psi")
        return 1.0
    strong = squared >= np.median(squared[squared > 0])
    derived, given = derived[:, strong], given[:, strong]
    ratio = float(np.median((derived * given).sum(axis=0) / squared[strong]))
    scale = nearest_psi_scale(ratio)
    if abs(ratio / scale - 1) > FIELD_TOLERANCE and ratio:
        warn(f"its psi is in neither Wb nor Wb/rad: Br and Bz need it times {ratio:.6g}")
        scale = ratio
    misfit = np.median(np.hypot(*(scale * derived - given))) / np.median(np.hypot(*scale * derived))
    if misfit > FIELD_TOLERANCE:
        warn(f"its Br and Bz differ from psi's by {misfit:.0%}. Are the columns R Z Br Bz Bt psi?")
    return scale


def _fit_F(normalised: np.ndarray, F: np.ndarray, core: np.ndarray, warn: Warn) -> np.ndarray:
    """Fit a spline to R Bt in the core by least squares, so that it ends at the value outside."""
    x, y, weights = np.clip(normalised[core], 0, 1), F[core], np.ones(core.sum())
    F_outside = np.median(F if core.all() else F[~core])
    if not core.all():
        x, y, weights = np.append(x, 1), np.append(y, F_outside), np.append(weights, 100)
    knots = np.arange(-3, F_INTERVALS + 4) / F_INTERVALS
    design = BSpline.design_matrix(x, knots, 3).multiply(weights[:, None]).tocsr()
    # A slight penalty on third differences bridges intervals that hold no node.
    penalty = 0.03 * np.diff(np.eye(design.shape[1]), 3, axis=0)
    normal = (design.T @ design).toarray() + penalty.T @ penalty
    spline = BSpline(knots, np.linalg.lstsq(normal, design.T @ (weights * (y - F_outside)))[0], 3)
    fitted = F_outside + spline(np.where(core, np.clip(normalised, 0, 1), 1))
    misfit = np.percentile(abs(fitted - F), 90)
    if misfit > 0.01 * abs(F).max():
        warn(
            f"its R Bt is not a function of psi, by {misfit / abs(F).max():.0%}; "
            "interpolation='linear' takes the B columns as they are"
        )
    return np.asarray(F_outside + spline(np.linspace(0, 1, 4 * F_INTERVALS + 1)))
