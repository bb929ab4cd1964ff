"""The sides of the box, as rules that fill the ghost cells: ghost = sign * source + value."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, count
from texels.fluid._grid import GHOSTS, Fields, Grid
from texels.fluid._setup import Inflow, Setup, Side
from texels.runtime import compiled, move, pack


class Rules(NamedTuple):
    """One axis's rules. A row of `table` is (target, source, sign, its plane of `values`)."""

    strides: tuple[Any, ...]  # along the side
    table: Array
    values: Array


@compiled(grain=1024)
def _fill(span: Span, rules: Rules, scale: Value, fields: Array) -> None:
    """Over the cells of a side. Each cell's rules apply in order, as one may read another's work."""
    for k in count(0, rules.table.shape[0]):
        target, source, sign, plane = rules.table.load(4 * k, 4, 4).split()
        for group in span.groups():
            line = fields.shifted(
                sum(i * s for i, s in zip((*group.row, group.column), rules.strides, strict=True))
            )
            line.store(target, sign * line.load(source) + scale * rules.values[plane, group.first])


class Edge(NamedTuple):
    """How a field meets a side: "periodic", "level" (no gradient), "held" at a value, or
    "filled" with it."""

    kind: str
    value: Any = 0.0
    on_side: bool = False  # the field has nodes on the side itself


def _layers(edge: Edge, cells: int, end: int, layer: int) -> Iterator[tuple[int, int, int, float]]:
    """(target, source, sign, multiple of the value) for a layer of ghosts, counted outwards."""
    outwards = 1 if end else -1
    ghost = GHOSTS + cells + layer if end else GHOSTS - 1 - layer
    if edge.kind == "periodic":
        yield ghost, ghost - outwards * cells, 1, 0
    elif edge.kind == "filled":
        yield ghost, GHOSTS, 0, 1
    elif not edge.on_side:
        source = ghost - outwards * (2 * layer + 1)
        yield (ghost, source, -1, 2) if edge.kind == "held" else (ghost, source, 1, 0)
    else:
        face = GHOSTS + end * cells
        if layer and edge.kind == "held":
            yield face + outwards, face - outwards, -1, 2
        elif layer:
            yield face + outwards, face, 1, 0
        elif edge.kind == "held":
            yield face, face, 0, 1


class Ghosts:
    """The rules for a set of fields. `edge_of(field, axis, side)` says how each meets each side."""

    def __init__(
        self, grid: Grid, setup: Setup, fields: int, edge_of: Callable[[int, int, Side], Edge]
    ) -> None:
        self._device, self._scales = grid.device, (pack(grid.real(0)), pack(grid.real(1)))
        self._axes = [self._rules(grid, setup, fields, edge_of, axis) for axis in range(grid.ndim)]

    @staticmethod
    def _rules(
        grid: Grid, setup: Setup, fields: int, edge_of: Any, axis: int
    ) -> tuple[tuple[int, ...], Any]:
        plane, strides = (
            tuple(np.delete(each, axis).tolist()) for each in (grid.padded, grid.strides)
        )
        table, values = [], [np.zeros(plane)]
        for field, layer, end in np.ndindex(fields, GHOSTS, 2):
            edge = (
                Edge("periodic")
                if setup.periodic[axis]
                else edge_of(field, axis, setup.sides[axis][end])
            )
            for *nodes, sign, multiple in _layers(edge, grid.shape[axis], end, layer):
                places = [field * grid.volume + node * grid.strides[axis] for node in nodes]
                needed = bool(multiple and np.any(edge.value))
                table.append([*places, sign, len(values) * needed])
                values += [np.broadcast_to(multiple * edge.value, plane)] * needed
        arrays = (
            np.array(table, np.int64).reshape(-1, 4),
            np.reshape(values, (len(values), -1)).astype(grid.dtype),
        )
        return plane, pack(Rules(strides, *(move(array, grid.device) for array in arrays)))

    def fill(self, fields: Fields, change: bool = False) -> None:
        """With `change`, the fields are changes to others, so held values count as zero."""
        for plane, rules in self._axes:
            _fill.run(self._device, plane, rules, self._scales[not change], fields.packed)


def for_velocity(grid: Grid, setup: Setup) -> Ghosts:
    def edge_of(component: int, axis: int, side: Side) -> Edge:
        normal = component == axis
        if isinstance(side, str):
            return Edge("held" if side == "free-slip" and normal else "level", 0.0, normal)
        speed = side.velocity[..., component].astype(float)
        for k, periodic in enumerate(setup.periodic):
            widths = [(GHOSTS * (j == k != axis),) * 2 for j in range(grid.ndim)]
            speed = np.pad(speed, widths, "wrap" if periodic else "edge")
        if not normal:  # it lies between the centres that it was given at
            speed = (speed + np.roll(speed, 1, component)) / 2
        return Edge("held", speed.squeeze(axis), normal)

    return Ghosts(grid, setup, grid.ndim, edge_of)


def for_pressure(grid: Grid, setup: Setup) -> Ghosts:
    return Ghosts(
        grid, setup, 1, lambda _, __, side: Edge("held" if side == "outflow" else "level")
    )


def for_scalar(grid: Grid, setup: Setup, name: str, kind: str = "held") -> Ghosts:
    def edge_of(_: int, __: int, side: Side) -> Edge:
        if isinstance(side, str) or not (name in side.scalars or isinstance(side, Inflow)):
            return Edge("level")
        return Edge(kind, side.scalars.get(name, 0.0))

    return Ghosts(grid, setup, 1, edge_of)


def level(grid: Grid, setup: Setup, fields: int) -> Ghosts:
    return Ghosts(grid, setup, fields, lambda *_: Edge("level"))
