"""From a G-EQDSK file's numbers to a `Plasma`: which of them to trust, and what its psi means."""

import math
import re
from collections.abc import Callable

import numpy as np

from texels.io import FormatError
from texels.orbits.fields._flux import FluxMap, Plasma, Rays
from texels.orbits.fields._polygons import encloses, tidied
from texels.orbits.files._geqdsk import Geqdsk

Doubt = Callable[[str], None]
"""Told wherever a file disagrees with itself."""

COCOS = (*range(1, 9), *range(11, 19))
# Of the flux between axis and boundary. Sound files agree with their grids to under 0.002.
FLUX_TOLERANCE = 0.02
CURRENT_TOLERANCE = 0.1


def cocos_factors(cocos: int) -> tuple[float, int]:
    """What turns a convention's psi into R A_phi, and its phi into ours.

    Sauter and Medvedev (2013): B = F ∇phi + sigma ∇phi × ∇psi, with psi over 2π from COCOS 11 on.
    """
    if cocos not in COCOS:
        raise ValueError(f"cocos must be 1 to 8, or 11 to 18; not {cocos!r}")
    sigma, handedness = 1 if cocos % 10 in (1, 2, 5, 6) else -1, 1 if cocos % 2 else -1
    return -sigma * handedness / (2 * math.pi if cocos > 10 else 1), handedness


def scale_text(scale: float) -> str:
    sign = "+" if scale > 0 else "-"
    return f"{sign}1/(2π)" if math.isclose(abs(scale), 1 / (2 * math.pi)) else f"{scale:+.6g}"


def nearest_convention(ratio: float) -> float:
    """The nearest of ±1 and ±1/(2π)."""
    return math.copysign(1 if abs(ratio) > (2 * math.pi) ** -0.5 else 1 / (2 * math.pi), ratio)


def interpret(file: Geqdsk, source: str, cocos: int | None, doubt: Doubt) -> Plasma:
    flux, outline = FluxMap(file.R, file.Z, file.psi), tidied(file.boundary)
    axis = flux.find_axis(outline)
    if axis is None:
        axis, outline = flux.find_axis(), None
    if axis is None:
        raise FormatError(f"{source}: the flux map has no magnetic axis")
    if not (abs(axis - file.axis) <= flux.cell).all():
        doubt(f"its axis is at {_place(file.axis)}, but its flux map's at {_place(axis)}")
    rays, wall = Rays(flux, axis), _wall(file, axis, doubt)
    psi_boundary, outline = _boundary(file, rays, outline, wall, doubt)
    slack = FLUX_TOLERANCE * abs(psi_boundary - rays.psi_axis)
    psi_axis = _trusted("axis", file.psi_axis, rays.psi_axis, slack, doubt)

    enclosed = flux.current_within(outline)
    quarter = psi_axis + 0.25 * (psi_boundary - psi_axis)
    q_ratio = rays.safety_factor(quarter, _at_quarter(file.F)) / (
        abs(_at_quarter(file.q)) or np.nan
    )
    scale, handedness, reason = _scale(file, enclosed, q_ratio, cocos, doubt)
    if abs(q_ratio / abs(scale) - 1) > CURRENT_TOLERANCE:
        doubt(f"its field gives {q_ratio / abs(scale):.3g} times its q; the field is used")
    if file.vacuum_field * file.F[-1] < 0:
        doubt("its vacuum field and its F differ in sign; that of F is used")
    current = handedness * file.current
    notes = (
        f"psi is {scale_text(scale)} times the file's: {reason}",
        f"the toroidal field has the sign of the file's F{', reversed' * (handedness < 0)}",
    )
    return Plasma(
        source,
        file.R,
        file.Z,
        scale * file.psi,
        handedness * file.F,
        scale * psi_axis,
        scale * psi_boundary,
        current=float(current if current * scale * enclosed > 0 else scale * enclosed),
        psi_scale=scale,
        notes=notes,
        axis=axis,
        boundary=outline,
        wall=wall,
        q=file.q,
    )


def _place(point: np.ndarray) -> str:
    return f"({point[0]:.4g}, {point[1]:.4g})"


def _at_quarter(profile: np.ndarray | None) -> float:
    if profile is None:
        return np.nan
    return float(np.interp(0.25, np.linspace(0, 1, len(profile)), profile))


def _wall(file: Geqdsk, axis: np.ndarray, doubt: Doubt) -> np.ndarray | None:
    given, promised = len(file.limiter), file.limiter_promised
    wall = tidied(file.limiter)
    # A limiter that lacks only the repeat of its first point is whole.
    if given < promised - 1:
        doubt(f"its limiter is cut short, at {given} of {promised} points; there is no wall")
    elif wall is None or not encloses(wall, *axis):
        if promised:
            doubt(f"its limiter of {promised} points does not enclose the plasma; there is no wall")
    else:
        if given < promised:
            doubt(f"its limiter lacks the last of {promised} points; it is closed without it")
        return wall
    return None


def _boundary(
    file: Geqdsk, rays: Rays, outline: np.ndarray | None, wall: np.ndarray | None, doubt: Doubt
) -> tuple[float, np.ndarray]:
    """The boundary's flux and outline."""
    if outline is not None:
        depths = rays.flux.at(*outline.T) - rays.psi_axis
        depth = float(np.median(depths))
        if np.percentile(abs(depths - depth), 80) < 2 * FLUX_TOLERANCE * abs(depth):
            found, slack = rays.psi_axis + depth, FLUX_TOLERANCE * abs(depth)
            return _trusted("boundary", file.psi_boundary, found, slack, doubt), outline
    if len(file.boundary) > 2:
        doubt("its boundary points are not on one flux surface; the surface is found from the map")
    # With no outline, any closed surface could be the boundary: the outermost is likeliest.
    outermost = rays.last_closed() - rays.psi_axis
    shares = {(copy - rays.psi_axis) / outermost: copy for copy in file.psi_boundary}
    possible = [shares[s] for s in shares if FLUX_TOLERANCE < s < 1 + FLUX_TOLERANCE]
    limited = rays.last_closed(wall)
    found = min(possible, key=lambda copy: abs(copy - limited), default=limited)
    psi = _trusted("boundary", file.psi_boundary, found, FLUX_TOLERANCE * abs(outermost), doubt)
    return psi, rays.surface(psi)


def _trusted(
    name: str, copies: tuple[float, float], found: float, slack: float, doubt: Doubt
) -> float:
    """The copy that is nearer to the flux map's value, or that value if neither is near."""
    near = [copy for copy in copies if abs(copy - found) <= slack]
    best = min(near, key=lambda copy: abs(copy - found), default=found)
    if len(near) < 2:
        doubt(
            f"its {name} flux is given as {copies[0]:.6g} and {copies[1]:.6g}, and its map has "
            f"{found:.6g}; {best:.6g} is used"
        )
    return float(best)


def _scale(
    file: Geqdsk, enclosed: float, q_ratio: float, cocos: int | None, doubt: Doubt
) -> tuple[float, int, str]:
    """The factor on psi, the sign of the file's phi, and the reason for them."""
    ratio = file.current / enclosed
    known = math.isfinite(ratio) and ratio != 0
    if cocos is not None:
        scale, handedness = cocos_factors(cocos)
        reason = f"COCOS {cocos} was asked for"
    elif known:
        scale, handedness = nearest_convention(ratio), 1
        matches = [str(c) for c in COCOS if cocos_factors(c) == (scale, 1)]
        reason = f"Ampère's law then gives its current, as in COCOS {' or '.join(matches)}"
        claim = re.search(r"COCOS\D{0,3}(\d{1,2})", file.title, re.IGNORECASE)
        if claim and int(claim[1]) in COCOS:
            claimed, turn = cocos_factors(int(claim[1]))
            if claimed * turn != scale:
                doubt(f"its first line says COCOS {claim[1]}, but its current and flux do not fit")
            elif turn < 0:
                doubt(f"its first line has phi clockwise: if so, pass cocos={int(claim[1])}")
    else:
        scale, handedness = -nearest_convention(q_ratio if q_ratio > 0 else 1), 1
        reason = f"COCOS {1 if scale == -1 else 11} is assumed"
        doubt(f"it gives no plasma current, so the sign of psi is unknown; {reason}")
    if known and abs(scale * enclosed / (handedness * file.current) - 1) > CURRENT_TOLERANCE:
        doubt(
            f"its current is {handedness * file.current / 1e6:.4g} MA, but with psi times "
            f"{scale_text(scale)} Ampère's law gives {scale * enclosed / 1e6:.4g} MA"
        )
    return scale, handedness, reason
