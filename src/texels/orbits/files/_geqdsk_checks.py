"""Checking a G-EQDSK file against itself: which of its numbers to trust, and what its psi means."""

import math
import re
from dataclasses import replace

import numpy as np

from texels.io import FormatError
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._flux import FluxMap, Rays
from texels.orbits.fields._polygons import encloses, valid_polygon
from texels.orbits.files._cocos import COCOS, cocos_factors, format_psi_scale, nearest_psi_scale
from texels.orbits.files._columns import Warn
from texels.orbits.files._constant_fill import find_constant_fill
from texels.orbits.files._geqdsk import Geqdsk

# As a fraction of the flux between axis and boundary. Sound files agree with their grids to 0.002.
FLUX_TOLERANCE = 0.02
# The relative difference allowed between a file's current or q and that of its flux map.
CURRENT_TOLERANCE = 0.1


def interpret_geqdsk(file: Geqdsk, source: str, cocos: int | None, warn: Warn) -> EquilibriumData:
    """Convert a file's numbers to our convention, trusting its flux map over the rest."""
    limiter, outline = valid_polygon(file.limiter), valid_polygon(file.boundary)
    fill = find_constant_fill(file.R, file.Z, file.psi, limiter, outline)
    if fill is None:
        return _interpret(file, source, cocos, warn)
    return fill.limited(_interpret(replace(file, psi=fill.psi), source, cocos, warn), warn)


def _interpret(file: Geqdsk, source: str, cocos: int | None, warn: Warn) -> EquilibriumData:
    flux, outline = FluxMap(file.R, file.Z, file.psi), valid_polygon(file.boundary)
    axis = flux.find_axis(outline)
    if axis is None:
        axis, outline = flux.find_axis(), None
    if axis is None:
        raise FormatError(f"{source}: the flux map has no magnetic axis")
    if not (np.isnan(file.axis).all() or (abs(axis - file.axis) <= flux.spacing).all()):
        warn(
            f"its axis is at {_format_point(file.axis)}, but its flux map's at {_format_point(axis)}"
        )
    rays, wall = Rays(flux, axis), _checked_wall(file, axis, warn)
    psi_boundary, outline = _checked_boundary(file, rays, outline, wall, warn)
    tolerance = FLUX_TOLERANCE * abs(psi_boundary - rays.psi_axis)
    psi_axis = _choose_flux("axis", file.psi_axis, rays.psi_axis, tolerance, warn)

    enclosed_current = flux.current_within(outline)
    quarter = psi_axis + 0.25 * (psi_boundary - psi_axis)
    q_ratio = rays.safety_factor(quarter, _at_quarter_flux(file.F)) / (
        abs(_at_quarter_flux(file.q)) or np.nan
    )
    scale, handedness, reason = _psi_scale(file, enclosed_current, q_ratio, cocos, warn)
    if abs(q_ratio / abs(scale) - 1) > CURRENT_TOLERANCE:
        warn(f"its field gives {q_ratio / abs(scale):.3g} times its q; the field is used")
    if file.vacuum_field * file.F[-1] < 0:
        warn("its vacuum field and its F differ in sign; that of F is used")
    current = handedness * file.current
    notes = (
        f"psi is {format_psi_scale(scale)} times the file's: {reason}",
        f"the toroidal field has the sign of the file's F{', reversed' * (handedness < 0)}",
    )
    return EquilibriumData(
        source,
        file.R,
        file.Z,
        scale * file.psi,
        handedness * file.F,
        scale * psi_axis,
        scale * psi_boundary,
        current=float(
            current if current * scale * enclosed_current > 0 else scale * enclosed_current
        ),
        psi_scale=scale,
        notes=notes,
        axis=axis,
        boundary=outline,
        wall=wall,
        q=file.q,
    )


def _format_point(point: np.ndarray) -> str:
    return f"({point[0]:.4g}, {point[1]:.4g})"


def _at_quarter_flux(profile: np.ndarray | None) -> float:
    """Interpolate a profile at normalised flux 0.25, where q is compared with the flux map's."""
    if profile is None:
        return np.nan
    return float(np.interp(0.25, np.linspace(0, 1, len(profile)), profile))


def _checked_wall(file: Geqdsk, axis: np.ndarray, warn: Warn) -> np.ndarray | None:
    """Give the limiter as a polygon, or `None` if it cannot serve as a wall."""
    given, declared = len(file.limiter), file.declared_limiter_points
    wall = valid_polygon(file.limiter)
    # A limiter that lacks only the repeat of its first point is whole.
    if given < declared - 1:
        warn(f"its limiter is cut short, at {given} of {declared} points; there is no wall")
    elif wall is None or not encloses(wall, *axis):
        if declared:
            warn(f"its limiter of {declared} points does not enclose the plasma; there is no wall")
    else:
        if given < declared:
            warn(f"its limiter lacks the last of {declared} points; it is closed without it")
        return wall
    return None


def _checked_boundary(
    file: Geqdsk, rays: Rays, outline: np.ndarray | None, wall: np.ndarray | None, warn: Warn
) -> tuple[float, np.ndarray]:
    """Give the boundary's flux and outline, from the file where that agrees with its flux map."""
    if outline is not None:
        excesses = rays.flux.at(*outline.T) - rays.psi_axis
        excess = float(np.median(excesses))
        if np.percentile(abs(excesses - excess), 80) < 2 * FLUX_TOLERANCE * abs(excess):
            found, tolerance = rays.psi_axis + excess, FLUX_TOLERANCE * abs(excess)
            return _choose_flux("boundary", file.psi_boundary, found, tolerance, warn), outline
    if len(file.boundary) > 2:
        warn("its boundary points are not on one flux surface; the surface is found from the map")
    # With no outline, any closed surface could be the boundary: the outermost is likeliest.
    outermost = rays.last_closed_flux() - rays.psi_axis
    fractions = {(copy - rays.psi_axis) / outermost: copy for copy in file.psi_boundary}
    possible = [fractions[s] for s in fractions if FLUX_TOLERANCE < s < 1 + FLUX_TOLERANCE]
    limited = rays.last_closed_flux(wall)
    found = min(possible, key=lambda copy: abs(copy - limited), default=limited)
    psi = _choose_flux("boundary", file.psi_boundary, found, FLUX_TOLERANCE * abs(outermost), warn)
    return psi, rays.surface(psi)


def _choose_flux(
    name: str, copies: tuple[float, float], found: float, tolerance: float, warn: Warn
) -> float:
    """Choose the file's copy that is nearer to the flux map's value, or that value if neither is near."""
    near = [copy for copy in copies if abs(copy - found) <= tolerance]
    best = min(near, key=lambda copy: abs(copy - found), default=found)
    if len(near) < 2:
        warn(
            f"its {name} flux is given as {copies[0]:.6g} and {copies[1]:.6g}, and its map has "
            f"{found:.6g}; {best:.6g} is used"
        )
    return float(best)


def _psi_scale(
    file: Geqdsk, enclosed_current: float, q_ratio: float, cocos: int | None, warn: Warn
) -> tuple[float, int, str]:
    """Give the factor on psi, the sign of the file's phi, and the reason for them."""
    ratio = file.current / enclosed_current
    known = math.isfinite(ratio) and ratio != 0
    if cocos is not None:
        scale, handedness = cocos_factors(cocos)
        reason = f"COCOS {cocos} was asked for"
    elif known:
        scale, handedness = nearest_psi_scale(ratio), 1
        matches = [str(c) for c in COCOS if cocos_factors(c) == (scale, 1)]
        reason = f"Ampère's law then gives its current, as in COCOS {' or '.join(matches)}"
        claim = re.search(r"COCOS\D{0,3}(\d{1,2})", file.title, re.IGNORECASE)
        if claim and int(claim[1]) in COCOS:
            claimed_scale, claimed_handedness = cocos_factors(int(claim[1]))
            if claimed_scale * claimed_handedness != scale:
                warn(f"its first line says COCOS {claim[1]}, but its current and flux do not fit")
            elif claimed_handedness < 0:
                warn(f"its first line has phi clockwise: if so, pass cocos={int(claim[1])}")
    else:
        scale, handedness = -nearest_psi_scale(q_ratio if q_ratio > 0 else 1), 1
        reason = f"COCOS {1 if scale == -1 else 11} is assumed"
        warn(f"it gives no plasma current, so the sign of psi is unknown; {reason}")
    if (
        known
        and abs(scale * enclosed_current / (handedness * file.current) - 1) > CURRENT_TOLERANCE
    ):
        warn(
            f"its current is {handedness * file.current / 1e6:.4g} MA, but with psi times "
            f"{format_psi_scale(scale)} Ampère's law gives {scale * enclosed_current / 1e6:.4g} MA"
        )
    return scale, handedness, reason
