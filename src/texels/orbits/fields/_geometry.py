"""`Geometry`: where the plasma, the wall and the grid's edge are, as kernels see them.

A raster over the grid holds one byte for each cell, so that one read at each step says whether the
particle is in the plasma and how far it is from anything that it could hit. Only a step that is
longer than that is tested against the sides themselves.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage

from texels.compiler import Value, Vector, arctan2, cast, clip, repeat, rsqrt, where
from texels.orbits.fields._data import EquilibriumData
from texels.orbits.fields._polygons import closed, encloses, points_along, side_lengths, signed_area
from texels.runtime import Native, move
from texels.texture import Texture

# With a byte for each, the raster stays in the first-level cache.
RASTER_CELLS = 2**15
# A cell's top bit is set in the plasma. Its other seven hold the clearance, in quarters of a cell.
CORE_BIT = 128
CLEARANCE_STEPS_PER_CELL = 4
# Each cell lists the sides of the wall that a move of this many cells from within it could meet.
SHORT_MOVE_CELLS = 4
# In cells: a point is within 0.71 of its cell's centre, and the wall within 0.96 of a marked one.
RASTER_ERROR_CELLS = 1.67
MAX_WALL_CELLS = 1e6
GRID_SIDES = 4
# A move that crosses a side inwards within this fraction of its length started on that side.
STARTING_FRACTION = 0.01
# The geometries, for different walls, types and devices, that a field keeps for reuse.
MAX_CACHED_GEOMETRIES = 8

PoloidalPoint = tuple[Value, Value]
"""(R, Z) inside a kernel."""


class Location(NamedTuple):
    """A point at which a field is to be evaluated, with what the raster says of it."""

    R: Value
    Z: Value
    inverse_R: Value
    in_core: Value  # within the plasma's boundary, or a cell or so beyond it
    clearance: Value  # in float32, and no more than the distance to the wall or the grid's edge
    phi: Any  # None if the field is axisymmetric


@dataclass(frozen=True)
class Geometry:
    """The raster, and the straight sides at which an orbit ends."""

    raster: Any
    nearby_sides: Any  # for each cell, the first and the number of the wall's sides near it
    origin: tuple[Any, Any]
    spacing: Any
    inverse_spacing: Any
    sides: Native  # rows of (R0, Z0, R1, Z1): the wall's sides, and then the grid's four
    wall_sides: Any  # how many are the wall's
    wall_orientation: Any  # 1 if its corners run anticlockwise, or else -1

    @classmethod
    def build(
        cls,
        data: EquilibriumData,
        wall: np.ndarray | None,
        dtype: np.dtype,
        device: str,
        edge: np.ndarray | None = None,
    ) -> Self:
        """Make the geometry for kernels that compute in `dtype` on a device.

        `edge` is a rectangle within the grid, at which orbits end instead.
        """
        cells, edge = _Cells.covering(data), data.grid_edge if edge is None else edge
        clear, nearby = np.ones(cells.shape, bool), np.zeros((*cells.shape, 2), np.int32)
        clear[cells.under(edge)[0]] = False
        if wall is not None:
            if side_lengths(wall).sum() > MAX_WALL_CELLS * cells.spacing:
                raise ValueError("the wall is far larger than the grid. Is it in metres?")
            marked, side = cells.under(wall)
            clear[marked] = False
            nearby = _nearby_sides(cells.shape, marked, side, len(wall))
        distance = ndimage.distance_transform_edt(clear) - RASTER_ERROR_CELLS
        clearance = np.clip(distance * CLEARANCE_STEPS_PER_CELL, 0, CORE_BIT - 1).astype(np.uint8)
        in_core = (
            np.ones(cells.shape, bool) if data.boundary is None else cells.within(data.boundary)
        )
        sides = [_sides_of(p) for p in (wall, edge) if p is not None]
        return cls(
            raster=Texture(clearance + np.uint8(CORE_BIT) * in_core, filter="nearest"),
            nearby_sides=Texture(nearby, ndim=2, filter="nearest"),
            origin=(np.float32(cells.origin[0]), np.float32(cells.origin[1])),
            spacing=np.float32(cells.spacing),
            inverse_spacing=np.float32(1 / cells.spacing),
            sides=move(np.concatenate(sides), device, dtype),
            wall_sides=np.int32(0 if wall is None else len(wall)),
            wall_orientation=dtype.type(1 if wall is None else np.sign(signed_area(wall))),
        )

    def locate(self, R: Value, Z: Value, phi: Value | None = None) -> Location:
        """Look up a point that is given in cylindrical coordinates."""
        return self._locate(R, Z, 1 / R, phi)

    def locate_cartesian(self, position: Vector, needs_phi: bool) -> Location:
        """Look up a point that is given in Cartesian coordinates."""
        x, y, z = position
        inverse_R, phi = rsqrt(x * x + y * y), arctan2(y, x) if needs_phi else None
        return self._locate((x * x + y * y) * inverse_R, z, inverse_R, phi)

    def _locate(self, R: Value, Z: Value, inverse_R: Value, phi: Value | None) -> Location:
        code = self.raster.at(self._cell(R, Z)).astype(np.int32)
        clearance = (code & (CORE_BIT - 1)) * (self.spacing * (1 / CLEARANCE_STEPS_PER_CELL))
        return Location(R, Z, inverse_R, code >= CORE_BIT, clearance, phi)

    def _cell(self, R: Value, Z: Value) -> tuple[Value, ...]:
        pairs = zip((R, Z), self.origin, strict=True)
        return tuple((x.astype(np.float32) - origin) * self.inverse_spacing for x, origin in pairs)

    def clearance_on_host(self, R: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """Give a distance that is no more than that to the wall or the grid's edge."""
        cells = np.nan_to_num(np.column_stack([R, Z]) - self.origin) * self.inverse_spacing
        steps = self.raster.sample(cells) & (CORE_BIT - 1)
        return np.asarray(steps * (self.spacing / CLEARANCE_STEPS_PER_CELL))

    def first_hit(self, start: PoloidalPoint, end: PoloidalPoint) -> tuple[Value, Value]:
        """Give the fraction of a straight move made before it meets a side, and that side, or -1."""
        (R, Z), dtype = start, start[0].dtype
        dR, dZ = end[0] - R, end[1] - Z
        first, listed = self.nearby_sides.at(self._cell(R, Z))
        is_short = dR * dR + dZ * dZ <= (SHORT_MOVE_CELLS * self.spacing) ** 2
        first, listed = where(is_short, first, 0), where(is_short, listed, self.wall_sides)
        # Sides overlap a little, and so do moves, so that rounding opens no gap between them.
        overlap = 1e-9 if dtype == np.float64 else 1e-3

        def try_side(k: Value, best: tuple[Value, Value]) -> tuple[Value, Value]:
            on_wall = where(first + k < self.wall_sides, first + k, first + k - self.wall_sides)
            side = where(k < listed, on_wall, self.wall_sides + (k - listed))
            R0, Z0, R1, Z1 = self.sides.load(4 * side, 4, multiple=4).split()
            # Cramer's rule gives how far along the move, and along the side, their lines meet.
            inverse_determinant = 1 / (dR * (Z1 - Z0) - dZ * (R1 - R0))
            of_move = ((R0 - R) * (Z1 - Z0) - (Z0 - Z) * (R1 - R0)) * inverse_determinant
            of_side = ((R0 - R) * dZ - (Z0 - Z) * dR) * inverse_determinant
            best_fraction, best_side = best
            is_sooner = (of_move >= -overlap) & (of_move < best_fraction - overlap)
            inwards = inverse_determinant * where(k < listed, self.wall_orientation, 1) < 0
            is_leaving_it = inwards & (of_move < STARTING_FRACTION)
            meets = is_sooner & ~is_leaving_it & (abs(of_side - 0.5) <= 0.5 + overlap)
            return where(meets, of_move, best_fraction), where(meets, side, best_side)

        no_hit = cast(1 + 2 * overlap, dtype), cast(-1, np.int32)
        fraction, side = repeat(listed + GRID_SIDES, try_side, no_hit)
        return clip(fraction, 0, 1), side


class GeometryCache:
    """Builds the geometries of one grid, and keeps the latest few."""

    def __init__(self, data: EquilibriumData) -> None:
        self._data, self._built = data, dict[tuple[Any, ...], Geometry]()

    def __call__(
        self, wall: np.ndarray | None, dtype: np.dtype, device: str, edge: np.ndarray | None = None
    ) -> Geometry:
        key = *(None if p is None else p.tobytes() for p in (wall, edge)), dtype, device
        geometry = self._built.get(key)
        if geometry is None:
            geometry = Geometry.build(self._data, wall, dtype, device, edge)
            # The dictionary is replaced whole, since other threads may be reading it.
            self._built = dict([*self._built.items(), (key, geometry)][-MAX_CACHED_GEOMETRIES:])
        return geometry


class _Cells(NamedTuple):
    """The raster's square cells, on the host. The first is centred on `origin`."""

    origin: np.ndarray
    spacing: float
    shape: tuple[int, ...]

    @classmethod
    def covering(cls, data: EquilibriumData) -> "_Cells":
        size = np.ptp(data.grid_edge, axis=0)
        spacing = float(np.sqrt(size.prod() / RASTER_CELLS))
        return cls(np.array(data.origin), spacing, tuple(np.ceil(size / spacing).astype(int) + 1))

    def under(self, polygon: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Give the indices of the cells through which a polygon passes, and the side that does."""
        points, side = points_along(polygon, self.spacing / 2)
        last = np.subtract(self.shape, 1)
        indices = np.clip(np.rint((points - self.origin) / self.spacing), 0, last)
        return tuple(indices.astype(int).T), side

    def within(self, polygon: np.ndarray) -> np.ndarray:
        """Make a mask that holds every cell with some part inside a polygon, and its neighbours."""
        R, Z = (
            x + self.spacing * np.arange(n) for x, n in zip(self.origin, self.shape, strict=True)
        )
        inside = encloses(polygon, R[:, None], Z)
        inside[self.under(polygon)[0]] = True
        return np.asarray(ndimage.binary_dilation(inside))


def _sides_of(polygon: np.ndarray) -> np.ndarray:
    """Give rows of (R0, Z0, R1, Z1). A side that steps back along a straight wall is turned round.

    Real limiters have such sides, through which a move inwards would seem to go outwards.
    """
    sides = np.hstack([polygon, closed(polygon)[1:]])
    along = (sides[:, 2:] - sides[:, :2]) / side_lengths(polygon)[:, None]
    reverses = (along * np.roll(along, 1, axis=0)).sum(axis=1) < 1e-9 - 1
    steps_back = reverses & np.roll(reverses, -1)
    sides[steps_back] = np.roll(sides[steps_back], 2, axis=1)
    return sides


def _nearby_sides(
    shape: tuple[int, ...], marked: tuple[np.ndarray, ...], side: np.ndarray, sides: int
) -> np.ndarray:
    """For each cell, give the first and the number of consecutive sides that hold all near it.

    A range may pass from the last side to the first. So the sides are also numbered from half way
    round the wall, and the shorter of the two ranges is kept.
    """
    window, ranges = 2 * int(np.ceil(SHORT_MOVE_CELLS + RASTER_ERROR_CELLS)) + 1, []
    for shift in 0, sides // 2:
        low, high = np.full(shape, sides), np.full(shape, -1)
        np.minimum.at(low, marked, (side + shift) % sides)
        np.maximum.at(high, marked, (side + shift) % sides)
        low, high = ndimage.minimum_filter(low, window), ndimage.maximum_filter(high, window)
        ranges.append(np.stack([(low - shift) % sides, np.maximum(high - low + 1, 0)], axis=-1))
    return np.where(ranges[0][..., 1:] <= ranges[1][..., 1:], *ranges).astype(np.int32)
