"""The interpolating cubic spline on an uneven axis: B-splines whose knots are the nodes.

Each cell has its own four basis polynomials, which a kernel reads from a table. An axis of n nodes
stores n + 2 coefficients, or n + 3 if it is periodic. As on an even axis, `extrapolate` gives the
not-a-knot spline, and `clamp` and `border` give the spline through samples that go on without end,
at the spacing of the end cell.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.compiler import Array, Value, cast, clip, floor, fma, maximum, minimum, where
from texels.runtime import Native, constant
from texels.texture._axis import Axis
from texels.texture.filters._bspline import POLE
from texels.texture.filters._filter import Filter, Location, Ramp
from texels.texture.filters._spline_system import FILL, ZERO, Equation, SplineSystem
from texels.texture.filters._stencil import Stencil

_CONTINUED = "clamp", "border"  # The table has `reach` more cells beyond each end.


@dataclass(frozen=True)
class UnevenSpline(Filter):
    name, taps, reach = "cubic", 4, 31
    has_prefilter, needs_even_axis = True, False

    polynomials: Array  # indexed [cell][power of t][tap]
    system: SplineSystem | None = None  # It stays on the host.
    cell: Value | None = None

    @classmethod
    def through(cls, nodes: np.ndarray, mode: str) -> UnevenSpline:
        widths, beyond = np.abs(np.diff(nodes)), cls.reach * (mode in _CONTINUED)
        table: Any = _basis(np.pad(widths, beyond + 2, "wrap" if mode == "wrap" else "edge"))
        if beyond:
            _fold_outer_cells(table, beyond)
            _fold_outer_cells(table[::-1, :, ::-1], beyond)
        inner = table[beyond : beyond + len(widths)]
        return cls(table.reshape(-1), SplineSystem(_equations(inner, widths, mode)))

    def on_device(self, device: str) -> Filter:
        return UnevenSpline(constant(self.polynomials, device))

    def in_cell(self, cell: Value | None) -> Filter:
        return replace(self, cell=cell)

    def weights(self, t: Value, order: int) -> tuple[Value, ...]:
        assert self.cell is not None
        start = 16 * self.cell.astype(np.int64)
        terms = [
            math.perm(power, order) * self.polynomials.load(start + 4 * power, 4, 4).astype(t.dtype)
            for power in range(order, 4)
        ]
        total = terms.pop() if terms else cast(0, t.dtype).spread(t.lanes, 4)
        for term in reversed(terms):
            total = fma(total, t, term)
        return total.split()

    def is_always_interior(self, mode: str) -> bool:
        return mode != "border"

    def locate(self, axis: Axis, x: Value) -> Location:
        index, rate = axis.index_of(x)
        beyond, ramp = self.reach * (axis.mode in _CONTINUED), None
        end = cast(axis.length + (beyond - 3), index.dtype)
        if axis.mode == "border":
            ramp = Ramp(((index > -beyond) & (index < end)).astype(index.dtype))
        if beyond:
            index = minimum(end, maximum(-beyond, index))
        cell = floor(clip(index, -beyond, end - 1))
        whole = cell.astype(axis.length.dtype)
        return Location(clip(whole, 0, axis.length - 4), index - cell, rate, ramp, whole + beyond)

    def stencil(self, axis: Axis, x: Value, dtype: np.dtype, order: int) -> Stencil:
        at: Any = self.locate(axis, x)
        rows = []
        for k in range(order + 1):
            row = self.in_cell(at.cell).weights(at.t.astype(dtype), k)
            row = tuple(w * at.rate.astype(dtype) ** k for w in row) if k else row
            if at.ramp is not None:
                is_near = at.ramp.height != 0
                to_fill = (~is_near).astype(dtype) if k == 0 else cast(0, dtype)
                row = *(where(is_near, w, 0) for w in row), to_fill
            rows.append(row)
        return Stencil(tuple(at.first + k for k in range(4)), tuple(rows), at.t != at.t)

    def stored_length(self, length: int, mode: str) -> int:
        return length + (3 if mode == "wrap" else 2)

    def prefilter(self, device: str, samples: Native, axis: int, mode: str, fill: Native) -> Native:
        assert self.system is not None
        return self.system.solve(device, samples, axis, fill)

    def prefilter_adjoint(
        self, device: str, grid: Native, axis: int, mode: str, length: int
    ) -> Native:
        assert self.system is not None
        return self.system.solve_transposed(device, grid, axis, length)


def _basis(widths: np.ndarray) -> np.ndarray:
    """Apply the Cox-de Boor recursion to polynomials in t, for all but two cells at each end."""
    nearby = np.lib.stride_tricks.sliding_window_view(widths, 5)
    steps = (nearby / nearby[:, 2:3]).T[..., None]
    knots = -steps[0] - steps[1], -steps[1], 0, 1, 1 + steps[3], 1 + steps[3] + steps[4]
    basis = [np.tile([1.0, 0, 0, 0], (len(nearby), 1))]
    for degree in 1, 2, 3:
        raised: list[Any] = [0] * (degree + 1)
        for k, polynomial in enumerate(basis):
            low, high = knots[k + 3 - degree], knots[k + 3]
            term = polynomial / (high - low)
            times_t = np.roll(term, 1, axis=1)
            raised[k] += high * term - times_t
            raised[k + 1] += times_t - low * term
        basis = raised
    return np.stack(basis, axis=-1)


def _fold_outer_cells(table: np.ndarray, beyond: int) -> None:
    """Rewrite the cells before the first node in terms of the first four stored coefficients.

    The coefficient k places before the first node's is L + POLE ** k (c1 - L), where c0 and c1 are
    the first two stored ones, and the limit L is (c0 - POLE c1) / (1 - POLE).
    """
    decay = POLE ** np.arange(beyond + 1, 1, -1)
    shares = np.concatenate([np.zeros((beyond, 4)), np.eye(4)])
    shares[:beyond, 0] = (1 - decay) / (1 - POLE)
    shares[:beyond, 1] = 1 - shares[:beyond, 0]
    for cell in range(beyond):
        table[cell] = table[cell] @ shares[cell : cell + 4]


def _equations(table: np.ndarray, widths: np.ndarray, mode: str) -> list[Equation]:
    """Give the spline's value at each node, and its conditions at the ends."""
    cells = np.arange(len(widths))
    at_nodes = Equation(cells[:, None] + np.arange(4), table[:, 0], cells)
    if mode == "wrap":
        repeated = np.arange(3)[:, None] + [0, len(cells)]
        return [at_nodes, Equation(repeated, np.tile([1.0, -1.0], (3, 1)), np.full(3, ZERO))]
    last = len(cells) + 2
    at_end = Equation(np.arange(last - 3, last + 1)[None], table[-1:].sum(1), cells[-1:] + 1)
    ends = []
    for node, (cubes, sizes) in (
        (0, (table[:, 3], widths)),
        (1, (table[::-1, 3, ::-1], widths[::-1])),
    ):
        if mode == "extrapolate":  # The first two cells have one third derivative.
            row, side = np.append(cubes[0], 0), ZERO
            if len(cells) > 2:  # Through three nodes the spline is a parabola.
                row[1:] -= cubes[1] * (sizes[0] / sizes[1]) ** 3
            row /= np.abs(row).max()
        else:  # This is the limit of the coefficients beyond the end.
            row = np.array([1, -POLE]) / (1 - POLE)
            side = FILL if mode == "border" else node * len(cells)
        columns = np.abs(node * last - np.arange(len(row)))
        ends.append(Equation(columns[None], row[None], np.array([side])))
    return [ends[0], at_nodes, at_end, ends[1]]
