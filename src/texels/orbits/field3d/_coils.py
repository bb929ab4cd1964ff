"""Coils as straight filaments, and their field by the law of Biot and Savart."""

import math
from dataclasses import dataclass

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    Vector,
    cast,
    cross,
    dot,
    join_channels,
    maximum,
    minimum,
    norm,
    register_bytes,
    repeat,
    vector,
)
from texels.orbits._constants import MU_0
from texels.orbits._coordinates import TWO_PI, cartesian, norms, rotate_to_cartesian
from texels.orbits.field3d._grid import GridData
from texels.runtime import CPU, Native, array_module, check_fits, compiled, move, to_host

# Segments are summed in blocks of this many, and the blocks in float64.
BLOCK = 64
# The default grid has this many nodes along its longer side, and this many planes for each coil.
NODES, PLANES_PER_COIL = 96, 10
MIN_PLANES, MAX_PLANES = 32, 360
# A symmetry holds if it changes the field by less than this fraction.
SYMMETRY_TOLERANCE = 1e-5

Box = tuple[float, float, float, float]
"""The least and the greatest R, and then the least and the greatest Z."""


@dataclass(frozen=True, eq=False)
class Coils:
    """Rows of (x, y, z, current). Each row's current flows from its point to the next row's.

    `box` is the extent of the coils that are not circles about the Z axis, of which there are
    `count`. `periods` is what the file claims.
    """

    rows: np.ndarray
    periods: int
    count: int
    box: Box

    def field(self, points: Native, device: str = CPU, dtype: type = np.float64) -> Native:
        """Give (Bx, By, Bz) at rows of (x, y, z), which are on the device."""
        start, current = self.rows[:, :3], self.rows[:, 3:]
        element = np.diff(start, axis=0, append=start[-1:]) * current * (MU_0 / (4 * math.pi))
        segments = move(np.hstack([np.roll(start, -1, axis=0), element]), device, dtype)
        out = array_module(device).empty(points.shape, np.float64)
        _biot_savart.run(device, len(points), segments, move(points, device, dtype), out)
        return out

    def cylindrical_field(
        self, R: np.ndarray, phi: np.ndarray, Z: np.ndarray, device: str = CPU, dtype: type = float
    ) -> np.ndarray:
        """Give (BR, Bphi, BZ) on the host, along a last axis."""
        R, phi, Z = np.broadcast_arrays(R, phi, Z)
        B = to_host(self.field(cartesian(R, phi, Z).reshape(-1, 3), device, dtype))
        return rotate_to_cartesian(B.reshape(*R.shape, 3), -phi)

    def symmetries(self, box: Box) -> tuple[int, bool]:
        """Give the periods that the field really has, and whether it has stellarator symmetry."""
        low, high = [box[0], 0, box[2]], [box[1], TWO_PI, box[3]]
        R, phi, Z = np.random.default_rng(0).uniform(low, high, (64, 3)).T
        B = self.cylindrical_field(R, phi, Z)

        def matches(other: np.ndarray) -> bool:
            return bool(np.median(norms(other - B)) <= SYMMETRY_TOLERANCE * np.median(norms(B)))

        is_periodic = matches(self.cylindrical_field(R, phi + TWO_PI / self.periods, Z))
        is_mirrored = matches(self.cylindrical_field(R, -phi, -Z) * [-1, 1, 1])
        return self.periods if is_periodic else 1, is_mirrored

    def tabulate(self, box: Box, shape: tuple[int, ...] | None, device: str) -> GridData:
        """Compute the field on a grid. Stellarator symmetry halves the work."""
        width, height = box[1] - box[0], box[3] - box[2]
        if not (width > 0 and height > 0):
            raise ValueError("these coils enclose no volume: pass R=(low, high) and Z=(low, high)")
        periods, is_mirrored = self.symmetries(box)
        if shape is None:
            n_R, n_Z = (max(16, round(NODES * x / max(width, height))) for x in (width, height))
            planes = min(max(PLANES_PER_COIL * self.count // periods, MIN_PLANES), MAX_PLANES)
            shape = n_R, planes if self.count else 4, n_Z
        check_fits(200 * math.prod(shape), CPU, "a grid of " + "×".join(map(str, shape)))
        R, Z = np.linspace(*box[:2], shape[0]), np.linspace(*box[2:], shape[2])
        is_mirrored &= abs(box[2] + box[3]) <= 1e-9 * height
        direct = shape[1] // 2 + 1 if is_mirrored else shape[1]
        phi = np.arange(direct) * (TWO_PI / periods / shape[1])
        values = np.zeros((*shape, 4), np.float32)
        B = self.cylindrical_field(R[:, None, None], phi[:, None], Z, device, np.float32)
        values[:, :direct, :, :3] = B
        mirror_planes(values, direct)
        return GridData(R, Z, values, periods)


def mirror_planes(values: np.ndarray, known: int) -> None:
    """Fill the planes from `known` on by stellarator symmetry, which reverses phi, Z and BR."""
    values[:, known:] = values[:, values.shape[1] - known : 0 : -1, ::-1] * [-1, 1, 1, 1]


@compiled(grain=64)
def _biot_savart(span: Span, segments: Array, points: Array, out: Array) -> None:
    """Sum the exact fields of straight segments. With a and b the vectors from a segment's ends,

        B = (mu0 I / 4π) (dl × a) (|a| + |b|) / (|a| |b| (|a| |b| + a·b)).

    A row of `segments` is the far end and mu0 I dl / 4π. A filament has no field on itself.
    """
    for group in span.groups(register_bytes() // points.dtype.itemsize):
        point, count = Vector(group.load(points, channels=3).split()), segments.shape[0]
        a = point - vector(*(segments[count - 1, k] for k in range(3)))
        zero = cast(0, np.float64).spread(group.lanes)
        start = vector(zero, zero, zero), a, norm(a)

        def add_block(block: Value, sums: _Sums, point: Vector = point) -> _Sums:
            return _add_block(segments, point, block * BLOCK, sums)

        total, *_ = repeat((count + (BLOCK - 1)) // BLOCK, add_block, start)
        group.store(out, join_channels(list(total)))


_Sums = tuple[Vector, Vector, Value]
"""The field so far, the vector from the last segment's far end, and its length."""


def _add_block(segments: Array, point: Vector, first: Value, sums: _Sums) -> _Sums:
    def add_segment(k: Value, sums: _Sums) -> _Sums:
        B, a, a_length = sums
        row = [segments[first + k, column] for column in range(6)]
        b = point - vector(*row[:3])
        b_length = norm(b)
        product = a_length * b_length
        factor = (a_length + b_length) / maximum(product * (product + dot(a, b)), 1e-18)
        return B + cross(vector(*row[3:]), a) * factor, b, b_length

    total, a, a_length = sums
    length = minimum(segments.shape[0] - first, BLOCK)
    B, a, a_length = repeat(length, add_segment, (a * 0, a, a_length))
    return total + vector(*(component.astype(np.float64) for component in B)), a, a_length
