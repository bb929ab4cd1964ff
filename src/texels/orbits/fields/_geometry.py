"""A raster over the grid that says where the plasma is and how near the wall: one read a step."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from texels.compiler import Value, cast, clip, repeat, where
from texels.io import FormatError, read_table
from texels.orbits._units import LENGTH, find_columns
from texels.orbits.fields._flux import Plasma
from texels.orbits.fields._polygons import closed, encloses, points_along, side_lengths, tidied
from texels.runtime import move, to_host
from texels.texture import Texture

# One byte each, so that the raster stays in the first-level cache.
CELLS = 2**15
CORE_BIT = 128
# The bits below it hold the clearance, in these parts of a cell.
PARTS = 4
# Each cell lists the wall's sides that a move of this many cells from within it could meet.
LISTED = 4
# In cells: a point is within 0.71 of its cell's centre, and the wall within 0.96 of a marked one.
BLUR = 1.67
LONGEST_WALL = 1e6  # cells


class Zone(NamedTuple):
    in_core: Value
    clearance: Value  # float32: no more than the distance to the wall or the grid's edge


@dataclass(frozen=True)
class Zones:
    """`sides` holds (R, Z, R, Z) of the wall's `walls` sides, then of the grid's four edges."""

    codes: Any
    nearby: Any
    corner: tuple[Any, Any]
    cell: Any
    density: Any
    sides: Any
    walls: Any

    def _index(self, R: Value, Z: Value) -> tuple[Value, ...]:
        pairs = zip((R, Z), self.corner, strict=True)
        return tuple((x.astype(np.float32) - start) * self.density for x, start in pairs)

    def at(self, R: Value, Z: Value) -> Zone:
        code = self.codes.at(self._index(R, Z)).astype(np.int32)
        return Zone(code >= CORE_BIT, (code & (CORE_BIT - 1)) * (self.cell * (1 / PARTS)))

    def first_hit(
        self, start: tuple[Value, Value], end: tuple[Value, Value]
    ) -> tuple[Value, Value]:
        """The share of a straight move made before it meets a side, and that side, or -1."""
        (R, Z), real = start, start[0].dtype
        across, up = end[0] - R, end[1] - Z
        first, listed = self.nearby.at(self._index(R, Z))
        short = across * across + up * up <= (LISTED * self.cell) ** 2
        first, listed = where(short, first, 0), where(short, listed, self.walls)
        # Sides overlap a little, and so do moves, lest rounding open a gap between them.
        slack = 1e-9 if real == np.float64 else 1e-3

        def try_side(k: Value, best: tuple[Value, Value]) -> tuple[Value, Value]:
            wrapped = where(first + k < self.walls, first + k, first + k - self.walls)
            side = where(k < listed, wrapped, self.walls + (k - listed))
            R0, Z0, R1, Z1 = self.sides.load(4 * side, 4, multiple=4).split()
            inverse = 1 / (across * (Z1 - Z0) - up * (R1 - R0))
            share = ((R0 - R) * (Z1 - Z0) - (Z0 - Z) * (R1 - R0)) * inverse
            along = ((R0 - R) * up - (Z0 - Z) * across) * inverse
            meets = (
                (share >= -slack) & (share < best[0] - slack) & (abs(along - 0.5) <= 0.5 + slack)
            )
            return where(meets, share, best[0]), where(meets, side, best[1])

        share, side = repeat(listed + 4, try_side, (cast(1 + 2 * slack, real), cast(-1, np.int32)))
        return clip(share, 0, 1), side


def grid_edge(plasma: Plasma) -> np.ndarray:
    return np.column_stack([plasma.R[[0, -1, -1, 0]], plasma.Z[[0, 0, -1, -1]]])


def build_zones(plasma: Plasma, wall: np.ndarray | None, real: np.dtype, device: str) -> Zones:
    edge = grid_edge(plasma)
    corner, size = edge[0], edge[2] - edge[0]
    cell = float(np.sqrt(size.prod() / CELLS))
    shape = tuple(np.ceil(size / cell).astype(int) + 1)

    def cells_of(polygon: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        points, side = points_along(polygon, cell / 2)
        indices = np.clip(np.rint((points - corner) / cell), 0, np.subtract(shape, 1))
        return tuple(indices.astype(int).T), side

    free, nearby = np.ones(shape, bool), np.zeros((*shape, 2), np.int32)
    free[cells_of(edge)[0]] = False
    if wall is not None:
        if side_lengths(wall).sum() > LONGEST_WALL * cell:
            raise ValueError("the wall is far larger than the grid. Is it in metres?")
        marked, side = cells_of(wall)
        free[marked] = False
        nearby = _nearby_sides(shape, marked, side, len(wall))
    clearance = np.clip((ndimage.distance_transform_edt(free) - BLUR) * PARTS, 0, CORE_BIT - 1)
    core = np.ones(shape, bool)
    if plasma.boundary is not None:
        R, Z = (start + cell * np.arange(n) for start, n in zip(corner, shape, strict=True))
        core = encloses(plasma.boundary, R[:, None], Z)
        core[cells_of(plasma.boundary)[0]] = True
        core = ndimage.binary_dilation(core)
    sides = [np.hstack([p, closed(p)[1:]]) for p in (wall, edge) if p is not None]
    return Zones(
        codes=Texture(clearance.astype(np.uint8) + np.uint8(CORE_BIT) * core, filter="nearest"),
        nearby=Texture(nearby, ndim=2, filter="nearest"),
        corner=(np.float32(corner[0]), np.float32(corner[1])),
        cell=np.float32(cell),
        density=np.float32(1 / cell),
        sides=move(np.concatenate(sides), device, real),
        walls=np.int32(0 if wall is None else len(wall)),
    )


def _nearby_sides(
    shape: tuple[int, ...], marked: tuple[np.ndarray, ...], side: np.ndarray, sides: int
) -> np.ndarray:
    """For each cell, the first and the number of a run of sides that holds all those near it."""
    window, runs = 2 * int(np.ceil(LISTED + BLUR)) + 1, []
    for turn in 0, sides // 2:  # a run may pass from the last side to the first
        low, high = np.full(shape, sides), np.full(shape, -1)
        np.minimum.at(low, marked, (side + turn) % sides)
        np.maximum.at(high, marked, (side + turn) % sides)
        low, high = ndimage.minimum_filter(low, window), ndimage.maximum_filter(high, window)
        runs.append(np.stack([(low - turn) % sides, np.maximum(high - low + 1, 0)], axis=-1))
    return np.where(runs[0][..., 1:] <= runs[1][..., 1:], *runs).astype(np.int32)


def as_wall(given: Any) -> np.ndarray:
    """A user's polygon: corners of shape (n, 2), or the path of a table of R and Z."""
    if isinstance(given, str | os.PathLike):
        values, heads, _ = read_table(given)
        named = find_columns(given, heads or (), {"R": (["r"], LENGTH), "Z": (["z"], LENGTH)})
        if len(named) == 2:
            values = np.column_stack([values[:, named[n][0]] * named[n][1] for n in "RZ"])
        if values.shape[1] != 2:
            raise FormatError(f"{given}: a wall has two columns, R and Z, not {values.shape[1]}")
    else:
        values = to_host(given).astype(float)
        if values.ndim != 2 or values.shape[1] != 2:
            raise ValueError(f"wall must have shape (corners, 2), as R and Z; not {values.shape}")
    wall = tidied(values)
    if wall is None:
        raise ValueError("the wall must have three or more finite corners that enclose an area")
    return wall
