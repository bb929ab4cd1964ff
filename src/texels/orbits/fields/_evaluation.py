"""Evaluating a field at arrays of points."""

from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, join_channels, where
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._geometry import Geometry, PoloidalPoint
from texels.orbits.fields._protocol import MagneticField
from texels.runtime import AnyArray, Call, Native, compiled

FLOAT64 = np.dtype(np.float64)


class FieldArrays(NamedTuple):
    """The field at some points, with its components along a last axis, and psi there."""

    B: Native
    psi: Native


class LocalField(NamedTuple):
    """The field, psi and the flux label at some points, on the host."""

    B: np.ndarray
    psi: np.ndarray
    label: np.ndarray


def evaluate_field(
    call: Call,
    data: EquilibriumData,
    field: MagneticField,
    geometry: Geometry,
    R: AnyArray,
    Z: AnyArray,
) -> FieldArrays:
    """Give (BR, Bphi, BZ) and psi on the call's device, in float64. Off the grid they are NaN."""
    given = call.view(R, "R"), call.view(Z, "Z")
    if any(x.dtype.kind == "c" for x in given):
        raise TypeError("R and Z must be real, not complex")
    shape = np.broadcast_shapes(*(x.shape for x in given))
    R, Z = (call.read(call.xp.broadcast_to(call.read(x, FLOAT64), shape)).ravel() for x in given)
    out = call.output((R.size, 4), FLOAT64)
    margin = 1e-12 * data.R[-1]  # the grid's own edge is on the grid, however it was rounded
    low, high = (data.R[0] - margin, data.Z[0] - margin), (data.R[-1] + margin, data.Z[-1] + margin)
    _evaluate.run(call.device, R.size, field, geometry, low, high, R, Z, out)
    out = out.reshape(*shape, 4)
    return FieldArrays(out[..., :3], out[..., 3])


@compiled()
def _evaluate(
    span: Span,
    field: MagneticField,
    geometry: Geometry,
    low: PoloidalPoint,
    high: PoloidalPoint,
    radii: Array,
    heights: Array,
    out: Array,
) -> None:
    """Write rows of (BR, Bphi, BZ, psi), which are NaN outside the corners `low` and `high`."""
    for group in span.groups(4):
        R, Z = group.load(radii), group.load(heights)
        B, psi, _ = field.at(geometry.locate(R, Z))
        on_grid = (low[0] <= R) & (high[0] >= R) & (low[1] <= Z) & (high[1] >= Z)
        group.store(out, where(on_grid, join_channels([*B, psi]), float("nan")))
