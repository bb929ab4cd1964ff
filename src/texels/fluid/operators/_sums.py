"""Sums over a field, which stay on the device, and whose rounding is the same in every run."""

import numpy as np

from texels.compiler import (
    Array,
    Team,
    Value,
    cast,
    minimum,
    on_gpu,
    register_bytes,
    repeat,
    shared,
    sum_over_threads,
    when,
)
from texels.fluid._grid import ALIGNMENT, DeviceNumbers, Grid, GridField, packed_or_none
from texels.runtime import CPU, compiled, flat

WARP, THREADS = 32, 256
# A field is summed in at most this many pieces, of at least this many elements on the GPU and CPU.
MAX_PIECES, MIN_GPU_PIECE, MIN_CPU_PIECE = 1024, 1024, 16384


def _team_total(team: Team, value: Value) -> Value:
    """Give the sum over a team's threads and their lanes. Only its first thread gets it."""
    if not on_gpu():
        return sum((value.lane(k) for k in range(1, value.lanes)), value.lane(0))
    by_warp, total = shared(value.dtype, THREADS // WARP), sum_over_threads(value, WARP)
    with when(team.rank % WARP == 0):
        by_warp.store(team.rank // WARP, total)
    team.wait()
    return sum((by_warp.load(k) for k in range(1, THREADS // WARP)), by_warp.load(0))


@compiled(team=True, threads=THREADS, grain=4)
def _sum_pieces(
    team: Team, pairs: tuple[tuple[Array, Array | None], ...], piece: Value, out: Array
) -> None:
    """Set out[k, item] to the sum of a × b, or of a alone, over one piece of the kth pair.

    The sums are in float64, in which products of small float32 numbers do not underflow.
    """
    lanes = 1 if on_gpu() else register_bytes() // 8
    start, stride = team.index * piece + team.rank, team.size * lanes
    stop = minimum((team.index + 1) * piece, pairs[0][0].size)

    def add(turn: Value, sums: tuple[Value, ...]) -> tuple[Value, ...]:
        def load(array: Array | None) -> Value | int:
            at = start + turn * stride
            return 1 if array is None else array.load_lanes(at, lanes).astype(np.float64)

        return tuple(total + load(a) * load(b) for total, (a, b) in zip(sums, pairs, strict=True))

    zeros = (cast(0, np.float64).spread(lanes),) * len(pairs)
    for k, partial in enumerate(repeat((stop - start + stride - 1) // stride, add, zeros)):
        total = _team_total(team, partial)
        with when(team.rank == 0):
            out.store(k * (out.size // len(pairs)) + team.index, total)


class Sums:
    """Takes `count` sums over scalar fields at once. `totals` holds them, in float64."""

    def __init__(self, grid: Grid, count: int) -> None:
        least, size = MIN_CPU_PIECE if grid.device == CPU else MIN_GPU_PIECE, grid.component_stride
        self._piece = max(least, (size // MAX_PIECES // THREADS + 1) * THREADS)
        self._device, self._pieces = grid.device, -(-size // self._piece)
        self._partials = grid.xp.zeros((count, -(-self._pieces // ALIGNMENT) * ALIGNMENT))
        self.totals = DeviceNumbers(grid.device, count, np.float64)

    def take(self, *pairs: tuple[GridField, GridField | None]) -> None:
        """Sum a × b, or a alone, for each pair. Ghosts are included, so one factor's must be zero."""
        fields = tuple((a.packed, packed_or_none(b)) for a, b in pairs)
        _sum_pieces.run(self._device, self._pieces, fields, self._piece, flat(self._partials))
        rows = tuple((flat(row), None) for row in self._partials)
        _sum_pieces.run(self._device, 1, rows, self._partials.shape[1], self.totals.packed)
