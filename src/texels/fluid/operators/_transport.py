"""Advection of a scalar by limited fluxes, which conserves its total and makes no new extreme.

A step is cut into substeps in which the fluid crosses less than a cell. Each takes either upwind
fluxes and Euler's rule, or third-order fluxes under Koren's limiter and Heun's rule.

A cell changes by its fluxes less its own value times the velocity's divergence, so the bounds hold
exactly. Around solids the total would then drift: by the solver's tolerance, and by the truncation
error in cut cells. That defect is summed, and put back within the bounds, beside the solids first.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from texels.compiler import Array, Span, Value, clip, maximum, minimum, where
from texels.fluid._grid import (
    CellGroup,
    DeviceNumbers,
    Grid,
    GridField,
    GridLayout,
    Recorded,
    packed_or_none,
)
from texels.fluid.bodies._geometry import Geometry
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._sums import Sums
from texels.runtime import compiled

# The cells that fluid may cross in a substep, summed over the axes, for each order of the fluxes.
MAX_COURANT = {1: 1.0, 2: 0.6}
# One step carries a scalar at most this many times across the box, which bounds its cost.
MAX_BOX_CROSSINGS = 4
# A cut cell that is smaller than this responds to its fluxes as if it were this large.
MIN_VOLUME = 0.25
# In a cell with no fluid, a neighbour with none has this weight, and a whole one has 1.
SOLID_WEIGHT = 1e-4


class Substep(NamedTuple):
    """The numbers that the kernels read from the device."""

    dt: Any
    steepest: Any  # the most that a face may differ from its cell, over the difference upwind
    reference: Any  # the value from which the conserved total is counted


def _limited_difference(behind: Value, ahead: Value, steepest: Value) -> Value:
    """Give what a face's value exceeds its upwind cell's by, from the differences along the flow."""
    bounds = steepest * behind, ahead
    low, high = minimum(maximum(*bounds), 0), maximum(minimum(*bounds), 0)
    return clip(behind * (1 / 6) + ahead * (1 / 3), low, high)


def passing_fraction(cells: CellGroup, solids: Solids, k: int, end: int) -> Value:
    """Give the part of each cell's low (0) or high (1) face through which a scalar is carried."""
    stride = cells.layout.strides[k]
    both = minimum(
        solids.fluid_fraction(cells), solids.fluid_fraction(cells, (2 * end - 1) * stride)
    )
    return where(both > 0, solids.open_fraction(cells, k, end * stride), 0)


@compiled()
def _advect(
    span: Span,
    layout: GridLayout,
    numbers: Array,
    is_limited: bool,
    u: Array,
    solids: Solids | None,
    field: Array,
    start: Array | None,
    defect: Array | None,
    out: Array,
) -> None:
    """Take one of Euler's steps from `field`. With `start`, write the mean of that and the result."""
    dt, steepest, reference = Substep(*(numbers[k] for k in range(3)))
    for cells in layout.cells(span):
        c = cells.load(field)
        low, high = c, c
        gain: Any = 0  # the inflow through each face, times what the face's value exceeds c by
        net_inflow: Any = 0
        for k, stride in enumerate(layout.strides):
            before, after = cells.load(field, 0, -stride), cells.load(field, 0, stride)
            low, high = minimum(minimum(before, after), low), maximum(maximum(before, after), high)
            for end, sign, near, opposite in (0, -1, before, after), (1, 1, after, before):
                inflow = cells.load(u, k, end * stride) * (-sign * layout.inverse_spacing[k])
                if solids is not None:
                    inflow *= passing_fraction(cells, solids, k, end)
                excess = where(inflow > 0, near - c, 0)
                if is_limited:
                    far = cells.load(field, 0, 2 * sign * stride)
                    behind = where(inflow > 0, near - far, c - opposite)
                    ahead = where(inflow > 0, c - near, near - c)
                    excess += _limited_difference(behind, ahead, steepest)
                gain, net_inflow = gain + inflow * excess, net_inflow + inflow
        if solids is None:
            new = clip(c + dt * gain, low, high)
        else:
            assert defect is not None
            volume = solids.fluid_fraction(cells)
            new = clip(c + dt * gain / maximum(volume, MIN_VOLUME), low, high)
            created = volume * (new - c) - dt * (gain + net_inflow * (c - reference))
            cells.store(defect, 0, cells.load(defect) + (0.5 if is_limited else 1) * created)
        cells.store(out, 0, new if start is None else 0.5 * cells.load(start) + 0.5 * new)


@compiled()
def _follow_bodies(
    span: Span,
    layout: GridLayout,
    numbers: Array,
    old_volume: Array,
    volume: Array,
    field: Array,
    defect: Array,
    out: Array,
) -> None:
    """Give cells that held no fluid their neighbours' mean, and note what the bodies' motion adds."""
    reference = Substep(*(numbers[k] for k in range(3))).reference
    offsets = [sign * stride for stride in layout.strides for sign in (-1, 1)]
    for cells in layout.cells(span):
        weights = [cells.load(old_volume, 0, offset) + SOLID_WEIGHT for offset in offsets]
        values = [cells.load(field, 0, offset) for offset in offsets]
        weighted: Any = sum(w * value for w, value in zip(weights, values, strict=True))
        mean = clip(weighted / sum(weights), reduce(minimum, values), reduce(maximum, values))
        old = cells.load(old_volume)
        c = where(old > 0, cells.load(field), mean)
        cells.store(defect, 0, (cells.load(volume) - old) * (c - reference))
        cells.store(out, 0, c)


class Room(NamedTuple):
    """How much each cell could gain and lose and still lie between its neighbours."""

    above: Any
    below: Any
    is_beside_solid: Any


@compiled()
def _find_room(span: Span, layout: GridLayout, solids: Solids, field: Array, room: Room) -> None:
    for cells in layout.cells(span):
        c, volume = cells.load(field), solids.fluid_fraction(cells)
        low, high, least_open = c, c, volume
        for k, stride in enumerate(layout.strides):
            for end in 0, 1:
                passes = passing_fraction(cells, solids, k, end)
                offset = (2 * end - 1) * stride
                near = where(passes > 0, cells.load(field, 0, offset), c)
                low, high = minimum(near, low), maximum(near, high)
                least_open = minimum(
                    minimum(passes, solids.fluid_fraction(cells, offset)), least_open
                )
        cells.store(room.above, 0, volume * (high - c))
        cells.store(room.below, 0, volume * (c - low))
        cells.store(room.is_beside_solid, 0, (least_open < 1).astype(c.dtype))


@compiled()
def _restore_total(
    span: Span, layout: GridLayout, solids: Solids, sums: Array, room: Room, field: Array
) -> None:
    """Take the defect out of the field, in proportion to each cell's room.

    `sums` has the defect, and then the room above and below: in all, and beside the solids. Those
    cells give up to half of their room before the others give any.
    """
    defect, above, below, near_above, near_below = (sums[k].astype(field.dtype) for k in range(5))
    whole, near = where(defect < 0, above, below), where(defect < 0, near_above, near_below)
    near_share = clip(abs(defect) / near, 0, 0.5)
    share = clip((abs(defect) - near_share * near) / (whole - near_share * near), 0, 0.99)
    for cells in layout.cells(span):
        first = near_share * cells.load(room.is_beside_solid)
        amount = where(defect < 0, cells.load(room.above), -cells.load(room.below))
        volume = solids.fluid_fraction(cells)
        change = where(volume > 0, (first + (1 - first) * share) * amount / volume, 0)
        cells.store(field, 0, cells.load(field) + change)


@compiled()
def _copy(span: Span, layout: GridLayout, field: Array, out: Array) -> None:
    for cells in layout.cells(span):
        cells.store(out, 0, cells.load(field))


def copy_cells(grid: Grid, field: GridField, out: GridField) -> None:
    """Copy a scalar field, but not its ghosts."""
    grid.run_on_cells(_copy, field.packed, out.packed)


def most_cells_crossed(shape: tuple[int, ...]) -> int:
    """Give the greatest CFL number at which a scalar keeps up with the flow."""
    return MAX_BOX_CROSSINGS * sum(shape)


class Transport:
    """The advection of a flow's scalars, one at a time. `spare` is a scalar buffer."""

    def __init__(
        self,
        grid: Grid,
        order: int,
        velocity: GridField,
        geometry: Geometry | None,
        spare: GridField,
    ) -> None:
        self._grid, self._order, self._velocity = grid, order, velocity
        self._geometry, self._spare = geometry, spare
        self._numbers = DeviceNumbers(grid.device, len(Substep._fields), grid.dtype)
        self._defect, self.substeps = None, 0
        if geometry is not None:
            self._defect, self._sums = GridField(grid, 1), Sums(grid, 5)
            self._room = Room(*(GridField(grid, 1) for _ in Room._fields))
        self._start, self._substep, self._finish = (
            Recorded(grid.device, launch)
            for launch in (self._launch_start, self._launch_substep, self._launch_finish)
        )

    def start(
        self, field: GridField, ghosts: GhostRules, crossing_rate: float, reference: float
    ) -> None:
        """Begin a scalar's step, by letting it follow the bodies to where they now are."""
        grid = self._grid
        courant = min(grid.dt * crossing_rate, most_cells_crossed(grid.shape))
        self.substeps = math.ceil(courant / MAX_COURANT[self._order])
        dt, steepest = 0.0, 1.0
        if self.substeps:
            courant /= self.substeps
            dt, steepest = courant / crossing_rate, min(1.0, (1 - courant) / courant)
        self._numbers.write(Substep(dt, steepest, reference))
        self._start(field, ghosts)

    def advect(
        self, field: GridField, ghosts: GhostRules, between_substeps: Callable[[], None] | None
    ) -> None:
        """Carry the scalar that was started. `ghosts` puts in the ghost cells the values that sides hold."""
        for k in range(self.substeps):
            if k and between_substeps is not None:
                between_substeps()
            self._substep(field, ghosts)
        self._finish(field, ghosts)

    def _launch_start(self, field: GridField, ghosts: GhostRules) -> None:
        grid, geometry = self._grid, self._geometry
        if geometry is None or self._defect is None:
            return
        if geometry.old_volume is None:
            grid.clear(self._defect)
            return
        ghosts.fill(field)
        volumes = geometry.old_volume.packed, packed_or_none(geometry.volume)
        fields = field.packed, self._defect.packed, self._spare.packed
        grid.run_on_cells(_follow_bodies, self._numbers.packed, *volumes, *fields)
        copy_cells(grid, self._spare, field)

    def _launch_substep(self, field: GridField, ghosts: GhostRules) -> None:
        grid, spare, is_limited = self._grid, self._spare, self._order == 2
        solids, defect = self._geometry and self._geometry.solids, packed_or_none(self._defect)
        fixed = self._numbers.packed, is_limited, self._velocity.packed, solids
        ghosts.fill(field)
        grid.run_on_cells(_advect, *fixed, field.packed, None, defect, spare.packed)
        if is_limited:
            ghosts.fill(spare)
            grid.run_on_cells(_advect, *fixed, spare.packed, field.packed, defect, field.packed)
        else:
            copy_cells(grid, spare, field)

    def _launch_finish(self, field: GridField, ghosts: GhostRules) -> None:
        if self._geometry is None or self._defect is None:
            return
        grid, solids, (above, below, is_near) = self._grid, self._geometry.solids, self._room
        room = Room(*(each.packed for each in self._room))
        ghosts.fill(field)
        grid.run_on_cells(_find_room, solids, field.packed, room)
        self._sums.take(
            (self._defect, None), (above, None), (below, None), (above, is_near), (below, is_near)
        )
        grid.run_on_cells(_restore_total, solids, self._sums.totals.packed, room, field.packed)
