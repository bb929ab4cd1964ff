"""An equilibrium from arrays of psi and F."""

from dataclasses import replace
from typing import Any

import numpy as np

from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._flux import MIN_NODES, FluxMap, Rays
from texels.orbits.files._arrays import even_axis, finite_array
from texels.orbits.files._cocos import cocos_factors
from texels.orbits.files._columns import Warn
from texels.orbits.files._constant_fill import find_constant_fill
from texels.orbits.files._plausibility import grid_fault
from texels.orbits.files._wall import as_wall
from texels.runtime import AnyArray


def equilibrium_from_arrays(
    R: AnyArray,
    Z: AnyArray,
    psi: AnyArray,
    F: AnyArray,
    psi_boundary: float | None,
    wall: Any,
    cocos: int | None,
    warn: Warn,
) -> EquilibriumData:
    """Check the arguments of `Equilibrium.from_arrays`, and find the axis and the boundary."""
    scale, handedness = (1.0, 1) if cocos is None else cocos_factors(cocos)
    R, Z = even_axis("R", R, MIN_NODES), even_axis("Z", Z, MIN_NODES)
    psi, F = scale * finite_array("psi", psi), handedness * finite_array("F", F)
    if psi.shape != (len(R), len(Z)):
        raise ValueError(f"psi must have the shape {len(R), len(Z)} of R and Z, not {psi.shape}")
    if F.ndim > 1 or not F.size:
        raise ValueError("F must be a number, or a row at even steps of psi from axis to boundary")
    if problem := ("R cannot be negative" if R[0] < 0 else grid_fault(R, Z)):
        raise ValueError(problem)
    if F.size < MIN_NODES:
        F = np.interp(np.linspace(0, 1, 33), np.linspace(0, 1, F.size), F.ravel())
    wall = None if wall is None else as_wall(wall)
    fill = find_constant_fill(R, Z, psi, wall, None)
    flux = FluxMap(R, Z, psi if fill is None else fill.psi)
    axis = flux.find_axis(wall)
    if fill is not None and (axis is None or not fill.surrounds(R, Z, axis)):
        fill, flux = None, FluxMap(R, Z, psi)
        axis = flux.find_axis(wall)
    edge = (
        None if psi_boundary is None else scale * float(finite_array("psi_boundary", psi_boundary))
    )
    boundary, current = None, 0.0
    if axis is None:
        if edge is not None or np.ptp(F):
            raise ValueError(
                "psi has no magnetic axis, so it has no boundary and F must be constant"
            )
        centre, edge = psi.min(), psi.min() + (np.ptp(psi) or 1)
    else:
        rays = Rays(flux, axis)
        centre, outermost = rays.psi_axis, rays.last_closed_flux()
        if edge is None:
            edge = rays.last_closed_flux(wall)
            if fill is not None:  # The boundary is no further out than the last node that is known.
                edge = float(np.clip(edge, psi[fill.known].min(), psi[fill.known].max()))
        if not 0 < (edge - centre) / (outermost - centre) < 1.02:
            raise ValueError(
                f"psi_boundary must be on a closed surface: from {centre / scale:.6g} on the axis "
                f"to {outermost / scale:.6g}"
            )
        boundary = rays.surface(edge)
        current = flux.current_within(boundary)
    data = EquilibriumData(
        "arrays", R, Z, psi, F, float(centre), float(edge), current, scale, (), axis, boundary, wall
    )
    return data if fill is None else fill.limited(replace(data, psi=fill.psi), warn)
