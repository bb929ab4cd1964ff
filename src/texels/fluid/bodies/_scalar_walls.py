"""`ScalarWalls`: the bodies as the diffusion of one scalar meets them.

A scalar diffuses through the open part of each face, so a body insulates. One that holds the scalar
sets every cell whose centre it covers, and draws the cells beside those towards its value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import Array, Span, Value, any_of, maximum, minimum, sqrt, when, where
from texels.fluid._grid import CellGroup, GridLayout
from texels.fluid.bodies._solids import MIN_WALL_DISTANCE
from texels.runtime import compiled

HELD = -1.0  # the transfer rate that marks a cell whose value a body sets
ADDED = 2  # the component of the transfer that sums what the bodies have added
# A face conducts at most this many times the volume of its smaller cell. That keeps the fastest
# rate of decay within the same factor of an empty box's.
MAX_CONDUCTANCE = 2.0


@dataclass(frozen=True)
class ScalarWalls:
    """`transfer` is `None` if every body insulates. Otherwise it has three components.

    They are the weight with which each cell feels a surface that holds the scalar, or `HELD`; the
    value on that surface; and what it has added to the cell in this step, over the cell's volume.
    """

    aperture: Array
    volume: Array
    transfer: Array | None

    def conductance(self, cells: CellGroup, k: int, end: int) -> Value:
        """Give the part of each cell's low (0) or high (1) face through which the scalar diffuses."""
        stride = cells.layout.strides[k]
        smaller = minimum(
            cells.load(self.volume), cells.load(self.volume, 0, (2 * end - 1) * stride)
        )
        return minimum(cells.load(self.aperture, k, end * stride), MAX_CONDUCTANCE * smaller)

    def face_inflow(self, cells: CellGroup, field: Array) -> Value:
        """Give what diffuses into each cell through its faces, for unit diffusivity."""
        layout, c = cells.layout, cells.load(field)
        terms = [
            self.conductance(cells, k, end)
            * (cells.load(field, 0, (2 * end - 1) * layout.strides[k]) - c)
            * (layout.inverse_spacing[k] * layout.inverse_spacing[k])
            for k in layout.axes
            for end in (0, 1)
        ]
        return sum(terms[1:], terms[0])

    def surface_inflow(self, cells: CellGroup, field: Array) -> Value:
        """Give what the bodies put into the fluid from each cell, for unit diffusivity."""
        assert self.transfer is not None
        rate, value = cells.load(self.transfer, 0), cells.load(self.transfer, 1)
        return where(rate < 0, -self.face_inflow(cells, field), rate * (value - cells.load(field)))

    def damped_laplacian(
        self, cells: CellGroup, field: Array, component: int, diffusivity_dt: Value
    ) -> Value:
        """Give the inflow through the faces, over each cell's volume and its implicit transfer."""
        return self._damped(cells, self.face_inflow(cells, field), diffusivity_dt)

    def change(
        self, cells: CellGroup, field: Array, diffusivity_dt: Value, is_taken: Value
    ) -> Value:
        """Give the change in one step that is implicit only in the transfer from the surfaces.

        If the step `is_taken`, what the surfaces add in it is summed in `ADDED`.
        """
        inflow = self.face_inflow(cells, field)
        if self.transfer is None:
            return diffusivity_dt * self._damped(cells, inflow, diffusivity_dt)
        rate, shortfall = (
            cells.load(self.transfer),
            cells.load(self.transfer, 1) - cells.load(field),
        )
        change = diffusivity_dt * self._damped(cells, inflow + rate * shortfall, diffusivity_dt)
        with when(any_of(rate != 0) & is_taken):
            added = diffusivity_dt * where(rate < 0, -inflow, rate * (shortfall - change))
            cells.store(self.transfer, ADDED, cells.load(self.transfer, ADDED) + added)
        return where(rate < 0, shortfall, change)

    def _damped(self, cells: CellGroup, inflow: Value, diffusivity_dt: Value) -> Value:
        volume = cells.load(self.volume)
        if self.transfer is None:
            return where(volume > 0, inflow / volume, 0)
        rate = cells.load(self.transfer)
        return where((volume > 0) & (rate >= 0), inflow / (volume + diffusivity_dt * rate), 0)


@compiled()
def find_transfer(
    span: Span,
    layout: GridLayout,
    walls: ScalarWalls,
    distance: Array,
    nearest: Array,
    held: Array,
    field: Array,
    keep_added: Value,
) -> None:
    """Fill `walls.transfer`, and set the scalar in the cells that are held.

    `distance` and `nearest` are at the cell centres. `held` has a row for each obstacle: 1 if it
    holds the scalar, and the value. The weights are exact where the scalar is linear in the distance.
    What setting those cells adds is summed in `ADDED`, which starts again if `keep_added` is 0.
    """
    assert walls.transfer is not None
    for cells in layout.cells(span):
        is_held, value = held.load(2 * cells.load(nearest).astype(np.int32), 2, 2).split()
        d = cells.load(distance)
        area: Any = 0
        slope: Any = 0
        rate: Any = 0
        for k, (stride, inverse) in enumerate(
            zip(layout.strides, layout.inverse_spacing, strict=True)
        ):
            apertures = [cells.load(walls.aperture, k, end * stride) for end in (0, 1)]
            beside = [cells.load(distance, 0, sign * stride) for sign in (-1, 1)]
            area += ((apertures[1] - apertures[0]) * inverse) ** 2
            slope += ((beside[1] - beside[0]) * (0.5 * inverse)) ** 2
            for end in 0, 1:
                theta = maximum(d / (d - beside[end]), MIN_WALL_DISTANCE)
                extra = apertures[end] / theta - walls.conductance(cells, k, end)
                rate += where(beside[end] <= 0, extra * (inverse * inverse), 0)
        gap = maximum(d / sqrt(slope), MIN_WALL_DISTANCE / layout.inverse_spacing[0])
        rate = where(is_held > 0, where(d <= 0, HELD, rate + sqrt(area) / gap), 0)
        cells.store(walls.transfer, 0, rate)
        cells.store(walls.transfer, 1, value)
        old = cells.load(field)
        new = where(rate < 0, value, old)
        earlier = where(keep_added > 0, cells.load(walls.transfer, ADDED), 0)
        cells.store(walls.transfer, ADDED, earlier + cells.load(walls.volume) * (new - old))
        cells.store(field, 0, new)
