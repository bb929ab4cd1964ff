"""The boundary conditions, as rules that fill the ghost cells: ghost = sign × source + value."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from texels.compiler import Array, Span, Static, Value, cast
from texels.fluid._grid import GHOST_LAYERS, DeviceNumbers, Grid, GridField
from texels.fluid._setup import Inflow, Setup, Side
from texels.runtime import Packed, compiled, move, pack

RULES_PER_COMPONENT = 2 * GHOST_LAYERS


class ConditionKind(Enum):
    """The ways in which a field can meet a side."""

    PERIODIC = auto()
    NEUMANN = auto()  # it has no gradient across the side
    DIRICHLET = auto()  # it has a given value on the side
    CONSTANT = auto()  # its ghosts themselves hold a given value


class BoundaryCondition(NamedTuple):
    """How one component of a field meets one side."""

    kind: ConditionKind
    value: Any = 0.0
    has_nodes_on_side: bool = False  # as the normal component of the velocity has
    is_unsteady: bool = False  # the value will be set again


ConditionOf = Callable[[int, int, int], BoundaryCondition]
"""Gives the condition for a component, at the low (0) or high (1) end of an axis."""


class _LayerRule(NamedTuple):
    """Layer `target` along an axis is `sign` × layer `source` + `value_factor` × the value."""

    target: int
    source: int
    sign: int
    value_factor: int


class _AxisRules(NamedTuple):
    """The rules for both sides of an axis, as the kernel takes them."""

    strides: tuple[Any, ...]  # along the side
    table: Array  # rows of (target's offset, source's offset, sign, offset in `values`)
    values: Array  # what is added at each cell of the side; the first side's worth is zeros


@compiled(grain=8192)
def _fill_ghosts(span: Span, rules: _AxisRules, value_scale: Value, field: Array) -> None:
    """Apply a component's rules at each cell of a side, in order, as one may read another's work.

    The launch is over the components, and then the cells of the side.
    """
    component, *row = span.row
    start = span.column * rules.strides[-1] + sum(
        i * s for i, s in zip(row, rules.strides, strict=False)
    )
    first = span.column + (row[0] * rules.values.shape[-1] if row else 0)
    table = rules.table.shifted(component * 4 * RULES_PER_COMPONENT)
    steps = [table.load(4 * k, 4, 4).split() for k in range(RULES_PER_COMPONENT)]
    is_contiguous = isinstance(rules.strides[-1], Static)
    for group in replace(span, first=cast(0, np.int64)).groups(8 if is_contiguous else 1):
        line = field.shifted(start + group.first * (rules.strides[-1] - 1))
        for target, source, sign, values_start in steps:
            value = value_scale * group.load(rules.values.shifted(values_start + first))
            group.store(line.shifted(target), sign * group.load(line.shifted(source)) + value)


class GhostRules:
    """The boundary conditions of every component of a field, on every side."""

    def __init__(
        self, grid: Grid, setup: Setup, components: int, condition_of: ConditionOf
    ) -> None:
        self._device, self._zero, self._one = (
            grid.device,
            pack(grid.number(0)),
            pack(grid.number(1)),
        )
        self._grid, self._setup = grid, setup
        self._axes = [_Axis(grid, setup, components, condition_of, k) for k in range(grid.ndim)]

    def fill(self, field: GridField) -> None:
        """Set a field's ghost cells."""
        self._fill(field, self._one)

    def fill_homogeneous(self, change: GridField) -> None:
        """Set the ghost cells of a change to the field, for which every given value is zero."""
        self._fill(change, self._zero)

    def _fill(self, field: GridField, value_scale: Packed) -> None:
        for axis in self._axes:
            _fill_ghosts.run(self._device, axis.launch_shape, axis.rules, value_scale, field.packed)

    def set_side_velocities(self, velocities: Mapping[tuple[int, int], np.ndarray]) -> None:
        """Replace the velocities of unsteady sides, which are given by axis and end."""
        for (axis, end), velocity in velocities.items():
            speeds = [_side_speed(self._setup, velocity, c, axis) for c in range(self._grid.ndim)]
            self._axes[axis].set_values(end, speeds)

    @classmethod
    def for_velocity(cls, grid: Grid, setup: Setup) -> Self:
        """A wall or an inflow sets every component, free slip only the normal one, outflow none."""

        def condition_of(component: int, axis: int, end: int) -> BoundaryCondition:
            side, is_normal = setup.sides[axis][end], component == axis
            if isinstance(side, str):
                is_set = side == "free-slip" and is_normal
                kind = ConditionKind.DIRICHLET if is_set else ConditionKind.NEUMANN
                return BoundaryCondition(kind, 0.0, is_normal)
            speed = _side_speed(setup, side.velocity, component, axis)
            is_unsteady = (axis, end) in setup.unsteady_sides
            return BoundaryCondition(ConditionKind.DIRICHLET, speed, is_normal, is_unsteady)

        return cls(grid, setup, grid.ndim, condition_of)

    @classmethod
    def for_pressure(cls, grid: Grid, setup: Setup) -> Self:
        """The pressure is zero at an outflow, and has no gradient across any other side."""

        def condition_of(component: int, axis: int, end: int) -> BoundaryCondition:
            is_open = setup.sides[axis][end] == "outflow"
            return BoundaryCondition(ConditionKind.DIRICHLET if is_open else ConditionKind.NEUMANN)

        return cls(grid, setup, 1, condition_of)

    @classmethod
    def for_scalar(cls, grid: Grid, setup: Setup, name: str, kind: ConditionKind) -> Self:
        """A side that sets the scalar has a condition of this kind. It crosses no other."""

        def condition_of(component: int, axis: int, end: int) -> BoundaryCondition:
            value = held_value(setup.sides[axis][end], name)
            if value is None:
                return BoundaryCondition(ConditionKind.NEUMANN)
            return BoundaryCondition(kind, value)

        return cls(grid, setup, 1, condition_of)

    @classmethod
    def zero_gradient(cls, grid: Grid, setup: Setup, components: int) -> Self:
        """A field at the cell centres is mirrored at every side that is not periodic."""
        return cls(grid, setup, components, lambda *_: BoundaryCondition(ConditionKind.NEUMANN))


def held_value(side: Side, name: str) -> float | None:
    """Give the value at which a side holds a scalar, if it does."""
    if isinstance(side, str):
        return None
    return side.scalars.get(name, 0.0 if isinstance(side, Inflow) else None)


def _side_speed(setup: Setup, velocity: np.ndarray, component: int, axis: int) -> np.ndarray:
    """Give a component of a side's velocity at that component's nodes, ghosts included."""
    speed = velocity[..., component].astype(float)
    for k, (n, periodic) in enumerate(zip(setup.domain.shape, setup.periodic, strict=True)):
        if k != axis:
            indices = np.arange(-GHOST_LAYERS, n + GHOST_LAYERS)
            at_nodes = speed.take(indices, k, mode="wrap" if periodic else "clip")
            if k == component:  # its nodes lie between the centres at which it was given
                at_nodes += speed.take(indices - 1, k, mode="wrap" if periodic else "clip")
                at_nodes /= 2
            speed = at_nodes
    return np.asarray(speed.squeeze(axis))


class _Axis:
    """The rules for both sides of an axis."""

    def __init__(
        self, grid: Grid, setup: Setup, components: int, condition_of: ConditionOf, axis: int
    ) -> None:
        shape, strides = (
            tuple(np.delete(each, axis).tolist()) for each in (grid.padded_shape, grid.strides)
        )
        table, values = [], [np.zeros(shape)]
        self._rows: list[tuple[int, int, int, int]] = []  # row, end, component, value_factor
        for component, layer, end in np.ndindex(components, GHOST_LAYERS, 2):
            condition = (
                BoundaryCondition(ConditionKind.PERIODIC)
                if setup.periodic[axis]
                else condition_of(component, axis, end)
            )
            start, stride = component * grid.component_stride, grid.strides[axis]
            rule = _layer_rule(condition, grid.shape[axis], end, layer)
            row = 0
            if rule.value_factor and (condition.is_unsteady or np.any(condition.value)):
                row = len(values)
                values.append(np.broadcast_to(rule.value_factor * condition.value, shape))
                self._rows.append((row, end, component, rule.value_factor))
            table.append(
                [
                    start + rule.target * stride,
                    start + rule.source * stride,
                    rule.sign,
                    row * values[0].size,
                ]
            )
        self._host_values = np.array(values)
        self._values = DeviceNumbers(grid.device, self._host_values.shape, grid.dtype)
        self._values.write(self._host_values)
        rows = move(np.array(table, np.int64).reshape(-1, 4), grid.device)
        make: Any = _AxisRules
        along_side = (*strides[:-1], Static(1)) if axis < grid.ndim - 1 else strides
        self.launch_shape = components, *shape
        self.rules = pack(make(along_side, rows, self._values.packed))

    def set_values(self, end: int, components: list[np.ndarray]) -> None:
        """Replace the values that one of the sides sets."""
        for row, row_end, component, factor in self._rows:
            if row_end == end:
                self._host_values[row] = factor * components[component]
        self._values.write(self._host_values)


def _layer_rule(condition: BoundaryCondition, cells: int, end: int, layer: int) -> _LayerRule:
    """Give the rule for a layer of ghosts, counted outwards at the low or high `end`."""
    outwards, is_dirichlet = 1 if end else -1, condition.kind is ConditionKind.DIRICHLET
    ghost = GHOST_LAYERS + cells + layer if end else GHOST_LAYERS - 1 - layer
    if condition.kind is ConditionKind.PERIODIC:
        return _LayerRule(ghost, ghost - outwards * cells, 1, 0)
    if condition.kind is ConditionKind.CONSTANT:
        return _LayerRule(ghost, GHOST_LAYERS, 0, 1)
    if not condition.has_nodes_on_side:
        mirror = ghost - outwards * (2 * layer + 1)
        return _LayerRule(ghost, mirror, -1, 2) if is_dirichlet else _LayerRule(ghost, mirror, 1, 0)
    face = GHOST_LAYERS + end * cells  # layer 0 is the face on the side itself
    if not is_dirichlet:
        return _LayerRule(face + layer * outwards, face, 1, 0)
    return (
        _LayerRule(face + outwards, face - outwards, -1, 2)
        if layer
        else _LayerRule(face, face, 0, 1)
    )
