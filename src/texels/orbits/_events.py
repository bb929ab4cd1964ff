"""What the kernels keep for each particle, and the rare events that they write into it."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from texels.compiler import Value, map_leaves, when, where

T = TypeVar("T")
TURN = 2 * math.pi


class Status(IntEnum):
    """How a particle's orbit ended. An invalid particle counts as neither lost nor confined."""

    CONFINED = 0
    HIT_WALL = 1
    LEFT_GRID = 2
    INVALID = 3


RUNNING = -1


def lane_of(tree: T, lane: Value) -> T:
    return map_leaves(lambda value: value.lane(lane), tree)


def read_row(array: Any, who: Value, length: int) -> tuple[Value, ...]:
    return tuple(array[who, k] for k in range(length))


def write_row(array: Any, index: tuple[Any, ...], values: Any) -> None:
    for k, value in enumerate(values):
        array[*index, k] = value


@dataclass(frozen=True)
class Ledger:
    """Arrays with a row for each particle: on the host, on a device, or inside a kernel.

    A full orbit's `state` is (x, y, z, vx, vy, vz). A guiding centre's or field line's is
    (R, phi, Z, v∥, v⊥² / 2B, v). A lost particle keeps the state of its last whole step.
    """

    state: Any
    status: Any
    steps: Any
    dt: Any  # the full orbit's step, or the next that the error control will try
    rigidity: Any  # mass over charge, times the Lorentz factor
    impact: Any  # the state at the wall, and how long after `state` that was
    side: Any  # of the wall, that was hit
    turns: Any  # passes through phi = 0, less those backwards
    sense: Any  # the first sign of v∥, or 0 once it has changed
    level: Any  # the height whose upward crossings time the poloidal period
    band: Any  # how far below `level` the guiding centre must go between two crossings
    armed: Any  # whether it has
    crossings: Any
    passes: Any  # (time, turns, phi) at the first crossing and at the latest
    pierced: Any  # passes through phi = 0, either way
    section: Any  # (R, Z, time) at the first few
    path: Any  # the state at each multiple of the interval

    def end(self, who: Value, side: Value, walls: Value, state: Any, after: Value) -> None:
        self.status[who] = where(side < walls, int(Status.HIT_WALL), int(Status.LEFT_GRID))
        self.side[who] = side
        write_row(self.impact, (who,), (*state, after))

    def cross_level(self, who: Value, time: Value, phi: Value) -> None:
        crossings = self.crossings[who]
        which = where(crossings == 0, 0, 1)
        write_row(self.passes, (who, which), (time, self.turns[who], phi))
        self.crossings[who] = crossings + 1

    def pierce(self, who: Value, forwards: Value, R: Value, Z: Value, time: Value) -> None:
        self.turns[who] = self.turns[who] + where(forwards, 1, -1)
        pierced = self.pierced[who]
        with when(pierced < self.section.shape[1]):
            write_row(self.section, (who, pierced), (R, Z, time))
        self.pierced[who] = pierced + 1

    def save(self, who: Value, slot: Value, state: Any) -> None:
        with when(slot < self.path.shape[1]):
            write_row(self.path, (who, slot), state)
