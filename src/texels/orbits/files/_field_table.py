"""The six-column table `R Z Br Bz Bt psi`."""

import numpy as np
from scipy.interpolate import BSpline, RectBivariateSpline

from texels.io import FormatError, PathLike
from texels.orbits._units import FIELD, LENGTH, find_columns
from texels.orbits.fields._flux import FEWEST_NODES, FluxMap, Plasma, Rays
from texels.orbits.fields._polygons import encloses
from texels.orbits.files._cocos import Doubt, cocos_factors, nearest_convention, scale_text
from texels.texture import NEARLY_EVEN, grid_from_table

COLUMNS = {
    "R": (["r"], LENGTH),
    "Z": (["z"], LENGTH),
    "Br": (["br"], FIELD),
    "Bz": (["bz"], FIELD),
    "Bt": (["bt", "bphi", "btor", "bφ"], FIELD),
    "psi": (["psi", "ψ", "flux", "psirz"], None),
}
TOLERANCE = 0.05
MOST_RESAMPLED = 1025
F_INTERVALS = 32


def read_field_table(path: PathLike, source: str, cocos: int | None, doubt: Doubt) -> Plasma:
    R, Z, values = _evenly(*_grid(path))
    BR, BZ, Bphi, psi = np.moveaxis(values, -1, 0)
    scale, reason = _scale(FluxMap(R, Z, psi), BR, BZ, doubt), "its Br and Bz then follow from it"
    if cocos is not None:
        asked, handedness = cocos_factors(cocos)
        if asked != scale:
            doubt(f"its Br and Bz need psi times {scale_text(scale)}, which is not COCOS {cocos}")
        scale, Bphi, reason = asked, handedness * Bphi, f"COCOS {cocos} was asked for"
    flux = FluxMap(R, Z, scale * psi)
    axis, boundary, core, current = flux.find_axis(), None, np.ones(psi.shape, bool), 0.0
    if axis is None:
        psi_axis, psi_boundary = flux.psi.min(), flux.psi.min() + (np.ptp(flux.psi) or 1)
    else:
        rays = Rays(flux, axis)
        psi_axis, psi_boundary = rays.psi_axis, rays.last_closed()
        boundary = rays.surface(psi_boundary)
        core, current = encloses(boundary, R[:, None], Z), flux.current_within(boundary)
    normalised = (flux.psi - psi_axis) / (psi_boundary - psi_axis)
    off_centre = R > 0
    F = _fit_F(normalised[off_centre], (R[:, None] * Bphi)[off_centre], core[off_centre], doubt)
    notes = (
        f"psi is {scale_text(scale)} times the file's: {reason}",
        "F is fitted to R Bt; "
        + (
            "there are no closed surfaces"
            if axis is None
            else "the boundary is the last closed surface"
        ),
    )
    return Plasma(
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
        nodes=np.stack([BR, Bphi, BZ], axis=-1),
    )


def _grid(path: PathLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The axes, and (Br, Bz, Bt, psi) at each node. A header may give another order."""
    try:
        axes, values, heads = grid_from_table(path, 2)
    except FormatError as error:
        raise FormatError(
            f"{error} (read as a table of R Z Br Bz Bt psi: it is not G-EQDSK)"
        ) from None
    named = find_columns(path, heads or (), COLUMNS)
    if len(named) < len(COLUMNS):
        usual = {name: (place, 1.0) for place, name in enumerate(COLUMNS)}
        if values.shape[-1] != 4 or any(named[name][0] != usual[name][0] for name in named):
            found = ", ".join(heads) if heads else f"{values.shape[-1] + 2} columns"
            raise FormatError(f"{path}: a field table holds R Z Br Bz Bt psi, not {found}")
        named = usual | named
    (across, R_unit), (up, Z_unit), *fields = (named[name] for name in COLUMNS)
    if {across, up} != {0, 1}:
        raise FormatError(f"{path}: R and Z must be the first two columns")
    R, Z = axes[across] * R_unit, axes[up] * Z_unit
    values = np.stack([values[..., place - 2] * unit for place, unit in fields], axis=-1)
    values = values.transpose(across, up, 2)
    if min(len(R), len(Z)) < FEWEST_NODES:
        raise FormatError(f"{path}: a {len(R)}×{len(Z)} grid is too small; a spline needs 4×4")
    if R[0] < 0:
        raise FormatError(f"{path}: R goes down to {R[0]:g}. Are the columns R Z Br Bz Bt psi?")
    if not np.isfinite(values).all():
        i, j, k = np.argwhere(~np.isfinite(values))[0]
        raise FormatError(
            f"{path}: {[*COLUMNS][k + 2]} is {values[i, j, k]} at ({R[i]:g}, {Z[j]:g})"
        )
    return R, Z, values


def _evenly(R: np.ndarray, Z: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The table on even axes. An uneven one is resampled at its finest spacing."""
    axes, uneven = [], False
    for nodes in R, Z:
        even = np.linspace(nodes[0], nodes[-1], len(nodes))
        if abs(even - nodes).max() > NEARLY_EVEN * (even[1] - even[0]):
            count = min(round(np.ptp(nodes) / np.diff(nodes).min()) + 1, MOST_RESAMPLED)
            even, uneven = np.linspace(nodes[0], nodes[-1], max(count, len(nodes))), True
        axes.append(even)
    if uneven:
        values = np.stack([RectBivariateSpline(R, Z, values[..., k])(*axes) for k in range(4)], -1)
    return *axes, values


def _scale(flux: FluxMap, BR: np.ndarray, BZ: np.ndarray, doubt: Doubt) -> float:
    """The factor on psi that gives the B columns. Medians pass over the nodes beside coils."""
    R, Z = np.meshgrid(flux.R[1:], flux.Z, indexing="ij")
    derived, given = np.stack(flux.poloidal(R, Z)), np.stack([BR[1:], BZ[1:]])
    power = (derived**2).sum(axis=0)
    if not np.ptp(flux.psi) or not given.any():
        if np.ptp(flux.psi) or given.any():
            doubt("only one of psi and (Br, Bz) holds a poloidal field; the spline follows psi")
        return 1.0
    strong = power >= np.median(power[power > 0])
    derived, given = derived[:, strong], given[:, strong]
    ratio = float(np.median((derived * given).sum(axis=0) / power[strong]))
    scale = nearest_convention(ratio)
    if abs(ratio / scale - 1) > TOLERANCE and ratio:
        doubt(f"its psi is in neither Wb nor Wb/rad: Br and Bz need it times {ratio:.6g}")
        scale = ratio
    misfit = np.median(np.hypot(*(scale * derived - given))) / np.median(np.hypot(*scale * derived))
    if misfit > TOLERANCE:
        doubt(f"its Br and Bz differ from psi's by {misfit:.0%}. Are the columns R Z Br Bz Bt psi?")
    return scale


def _fit_F(normalised: np.ndarray, F: np.ndarray, core: np.ndarray, doubt: Doubt) -> np.ndarray:
    """A least-squares spline of R Bt in the core, which ends at the value outside it."""
    x, y, weights = np.clip(normalised[core], 0, 1), F[core], np.ones(core.sum())
    base = np.median(F if core.all() else F[~core])
    if not core.all():
        x, y, weights = np.append(x, 1), np.append(y, base), np.append(weights, 100)
    knots = np.arange(-3, F_INTERVALS + 4) / F_INTERVALS
    design = BSpline.design_matrix(x, knots, 3).multiply(weights[:, None]).tocsr()
    # A slight stiffness bridges intervals that hold no node.
    bends = 0.03 * np.diff(np.eye(design.shape[1]), 3, axis=0)
    normal = (design.T @ design).toarray() + bends.T @ bends
    spline = BSpline(knots, np.linalg.lstsq(normal, design.T @ (weights * (y - base)))[0], 3)
    fitted = base + spline(np.where(core, np.clip(normalised, 0, 1), 1))
    misfit = np.percentile(abs(fitted - F), 90)
    if misfit > 0.01 * abs(F).max():
        doubt(
            f"its R Bt is not a function of psi, by {misfit / abs(F).max():.0%}; "
            "interpolation='linear' takes the B columns as they are"
        )
    return np.asarray(base + spline(np.linspace(0, 1, 4 * F_INTERVALS + 1)))
