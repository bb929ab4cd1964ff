"""Finite differences on the staggered grid, and sums of whole fields."""

from collections.abc import Callable
from typing import Any

from texels.compiler import Array, Span, Value, Vector, register_bytes
from texels.fluid._grid import GRAIN, CellGroup, Grid, GridField
from texels.runtime import compiled


def gradient(cells: CellGroup, field: Array, axis: int, offset: Any = 0) -> Value:
    """Give a centred field's derivative on the low face of these cells, or `offset` further on."""
    behind = cells.load(field, 0, offset - cells.layout.strides[axis])
    return (cells.load(field, 0, offset) - behind) * cells.layout.inverse_spacing[axis]


def divergence(cells: CellGroup, flux: Callable[[int, Any], Value]) -> Value:
    """Give the divergence of `flux(axis, offset)`, which lies on the faces."""
    layout = cells.layout
    terms = [
        (flux(k, layout.strides[k]) - flux(k, 0)) * layout.inverse_spacing[k] for k in layout.axes
    ]
    return sum(terms[1:], terms[0])


def face_divergence(cells: CellGroup, u: Array, c: int) -> Value:
    """Give the mean of ∇·u in the two cells on either side of the faces across axis `c`."""
    behind = -cells.layout.strides[c]
    return 0.5 * divergence(
        cells, lambda k, offset: cells.load(u, k, offset) + cells.load(u, k, offset + behind)
    )


def laplacian(cells: CellGroup, field: Array, component: Any) -> Value:
    """Give the Laplacian of a component of a field, by second differences."""
    layout, centre = cells.layout, cells.load(field, component)

    def second_difference(stride: Any) -> Value:
        ahead, behind = cells.load(field, component, stride), cells.load(field, component, -stride)
        return (ahead - centre) + (behind - centre)

    terms = [
        second_difference(stride) * (inverse * inverse)
        for stride, inverse in zip(layout.strides, layout.inverse_spacing, strict=True)
    ]
    return sum(terms[1:], terms[0])


def convection(cells: CellGroup, u: Array, c: int) -> Value:
    """Give ∇ · (u u_c) by central differences, a form that conserves momentum and energy."""
    strides = cells.layout.strides

    def four_times_flux(k: int, offset: Any) -> Value:
        twice_u_c = cells.load(u, c, offset) + cells.load(u, c, offset - strides[k])
        return twice_u_c * (cells.load(u, k, offset) + cells.load(u, k, offset - strides[c]))

    terms = [
        (four_times_flux(k, strides[k]) - four_times_flux(k, 0)) * (0.25 * inverse)
        for k, inverse in enumerate(cells.layout.inverse_spacing)
    ]
    return sum(terms[1:], terms[0])


def curl(cells: CellGroup, u: Array) -> Vector:
    """Give the vorticity at the cell centres. In 2D only its z component is not zero."""
    layout = cells.layout

    def derivative(c: int, k: int) -> Any:
        if max(c, k) not in layout.axes:
            return 0
        ahead, behind = (
            cells.load(u, c, offset) + cells.load(u, c, offset + layout.strides[c])
            for offset in (layout.strides[k], -layout.strides[k])
        )
        return (ahead - behind) * (0.25 * layout.inverse_spacing[k])

    return Vector(tuple(derivative(j, i) - derivative(i, j) for i, j in ((1, 2), (2, 0), (0, 1))))


@compiled(grain=GRAIN)
def _add_scaled(span: Span, base: Array, factor: Value, addend: Array, out: Array) -> None:
    for group in span.groups(register_bytes() // out.dtype.itemsize):
        group.store(out, group.load(base) + factor * group.load(addend))


def add_scaled(
    grid: Grid, base: GridField, factor: float, addend: GridField, out: GridField
) -> None:
    """Set out = base + factor × addend, ghosts included. `out` may be either of the others."""
    _add_scaled.run(
        grid.device, out.size, base.packed, grid.number(factor), addend.packed, out.packed
    )
