"""Flux maps that hold a constant outside the plasma, beside which a spline would ring."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._extension import extend_smoothly
from texels.orbits.fields._polygons import encloses
from texels.orbits.files._columns import Warn

# If over this fraction of the nodes have one and the same psi, they were filled in.
MIN_FILLED_FRACTION = 0.02
# With no boundary to go by, the plasma is parted from the rest by eroding this many cells.
NECK_CELLS = 2


class ConstantFill(NamedTuple):
    """Psi continued smoothly from the nodes that are `known`, and whether the wall holds others."""

    psi: np.ndarray
    known: np.ndarray
    is_within_wall: bool

    def limited(self, data: EquilibriumData, warn: Warn) -> EquilibriumData:
        """Make orbits end at the boundary, unless the field is known as far as the wall."""
        if data.wall is not None and not self.is_within_wall:
            warn("its psi is constant outside the wall; the field inside is continued smoothly")
            return data
        warn(
            "its psi is constant outside the plasma, so the field there is unknown. The field is "
            "kept right up to the boundary, and orbits end there"
        )
        return replace(data, wall=data.boundary, ends_at_boundary=True)


def find_constant_fill(
    R: np.ndarray,
    Z: np.ndarray,
    psi: np.ndarray,
    wall: np.ndarray | None,
    boundary: np.ndarray | None,
) -> ConstantFill | None:
    """Replace the nodes around the plasma that all hold one value, if there are many.

    Clipping psi leaves true values beyond an X-point and around coils. They would bend the
    continuation, so they are replaced too.
    """
    values, counts = np.unique(psi, return_counts=True)
    is_commonest = psi == values[counts.argmax()]
    is_wide = ndimage.binary_erosion(is_commonest, np.ones((2, 2))).mean() > MIN_FILLED_FRACTION
    if not is_wide or is_commonest.all():
        return None
    inside = np.True_ if boundary is None else encloses(boundary, R[:, None], Z)
    known = _largest_part(~is_commonest, inside)
    is_within_wall = wall is None or bool((~known & encloses(wall, R[:, None], Z)).any())
    if is_within_wall and boundary is not None and (known & inside).any():
        known &= ndimage.binary_dilation(inside)
    elif is_within_wall and (core := ndimage.binary_erosion(known, iterations=NECK_CELLS)).any():
        core = _largest_part(core, inside)
        known = ndimage.binary_dilation(core, iterations=3 * NECK_CELLS, mask=known)
    return ConstantFill(extend_smoothly(psi, known), known, is_within_wall)


def _largest_part(mask: np.ndarray, counted: np.ndarray | np.bool_) -> np.ndarray:
    """Keep the connected part of a mask that has the most `counted` nodes."""
    parts, _ = ndimage.label(mask)
    return np.asarray(parts == 1 + np.bincount(parts[mask & counted], minlength=2)[1:].argmax())
