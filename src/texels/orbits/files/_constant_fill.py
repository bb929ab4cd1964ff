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
# Eroding this many cells parts the plasma from the private flux region.
NECK_CELLS = 2
# A part that reaches the grid's edge is seldom the plasma, so its size counts for this much.
RIM_WEIGHT = 0.1


class ConstantFill(NamedTuple):
    """Psi continued smoothly from the nodes that are `known`, and whether the wall holds others."""

    psi: np.ndarray
    known: np.ndarray
    is_within_wall: bool

    def surrounds(self, R: np.ndarray, Z: np.ndarray, axis: np.ndarray) -> bool:
        """Say whether an axis lies among the known nodes, and not in the continuation."""
        nearest = abs(R - axis[0]).argmin(), abs(Z - axis[1]).argmin()
        return bool(ndimage.binary_fill_holes(self.known)[nearest])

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
    if not is_wide(is_commonest) or is_commonest.all():
        return None
    outline = wall if boundary is None else boundary
    inside = np.ones(psi.shape, bool) if outline is None else encloses(outline, R[:, None], Z)
    core = _plasma_core(~is_commonest, inside)
    known = ndimage.binary_propagation(core, mask=~is_commonest)
    is_within_wall = wall is None or bool((~known & encloses(wall, R[:, None], Z)).any())
    if is_within_wall and boundary is not None and (known & inside).any():
        known &= ndimage.binary_dilation(inside)
    elif is_within_wall:
        known = ndimage.binary_dilation(core, iterations=3 * NECK_CELLS, mask=known)
    return ConstantFill(extend_smoothly(psi, known), known, is_within_wall)


def is_wide(mask: np.ndarray) -> bool:
    """Say whether a mask covers enough of a flux map to be a fill."""
    return bool(ndimage.binary_erosion(mask, np.ones((2, 2))).mean() > MIN_FILLED_FRACTION)


def _plasma_core(varies: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Erode the nodes that are not filled, and keep the part that is most like a plasma."""
    eroded = ndimage.binary_erosion(varies, iterations=NECK_CELLS, border_value=1)
    parts, count = ndimage.label(eroded if eroded.any() else varies)
    sizes = np.bincount(parts.ravel(), inside.ravel(), count + 1)
    sizes[np.unique([*parts[[0, -1]].flat, *parts[:, [0, -1]].flat])] *= RIM_WEIGHT
    return np.asarray(parts == 1 + sizes[1:].argmax())
