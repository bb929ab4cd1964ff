"""The staggered grid in memory.

Every field has two layers of ghost cells on each side, so all share one indexing, and a neighbour is
a fixed offset away. Component `k` of the velocity at a cell's index lies on its low face along `k`.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.compiler import Array, LaneGroup, Span, Static, Value, cast, register_bytes, where
from texels.fluid._setup import Setup
from texels.runtime import (
    CPU,
    Kernel,
    LaunchSequence,
    Native,
    Packed,
    array_module,
    compiled,
    flat,
    pack,
)
from texels.texture import Texture

GHOST_LAYERS = 2
# Each component starts at a multiple of this many elements, so that a texture can use it in place.
# At least as many follow it, so that the lanes beyond the end of its last row can be read.
ALIGNMENT = 16
# The fewest cells worth a call of their own on the CPU, where a stencil takes about 1 ns for each.
GRAIN = 1 << 16


@dataclass(frozen=True)
class GridLayout:
    """The grid as a kernel sees it. Offsets and strides count elements."""

    strides: tuple[Any, ...]
    first_cell: Value  # the offset of the first cell that is not a ghost
    component_stride: Value
    inverse_spacing: tuple[Value, ...]

    @property
    def axes(self) -> range:
        """The numbers of the axes, which are also those of a vector's components."""
        return range(len(self.strides))

    @property
    def lanes(self) -> int:
        """The number of cells that fill one of the CPU's vector registers."""
        return register_bytes() // self.inverse_spacing[0].dtype.itemsize

    def padded(self, span: Span) -> Span:
        """Give a row of cells, with the offsets that they have in a field with ghosts."""
        rows = sum(i * stride for i, stride in zip(span.row, self.strides, strict=False))
        return replace(span, first=self.first_cell + rows + span.column)

    def cells(self, span: Span) -> Iterator[CellGroup]:
        """Loop over a row of cells, as many at a time as fill a vector register."""
        padded = self.padded(span)
        for group in padded.groups(self.lanes):
            unpadded = replace(group, first=group.first + (span.first - padded.first))
            yield CellGroup(self, group, unpadded)


@dataclass(frozen=True)
class CellGroup:
    """Some consecutive cells, as they lie in a field with ghosts and in an array with none."""

    layout: GridLayout
    padded: LaneGroup
    unpadded: LaneGroup

    def load(self, field: Array, component: Any = 0, offset: Any = 0) -> Value:
        """Read a component of a field at these cells, or at those `offset` elements further on."""
        start = field.shifted(component * self.layout.component_stride + offset)
        return start.load_lanes(self.padded.first, self.padded.lanes)

    def store(self, field: Array, component: Any, value: Value) -> None:
        """Write a component of a field at these cells."""
        self.padded.store(field.shifted(component * self.layout.component_stride), value)

    def record_largest(self, maxima: Array, index: int, value: Value) -> None:
        """Raise `maxima[index]` to the largest |value| among these cells."""
        maxima.record_largest(index, where(self.padded.is_live(), abs(value), 0))


@compiled(grain=GRAIN)
def _clear(span: Span, out: Array) -> None:
    for group in span.groups(register_bytes() // out.dtype.itemsize):
        group.store(out, cast(0, out.dtype))


class Recorded:
    """A method whose launches are recorded at its first call with some arguments, and then replayed.

    Whatever else changes from call to call must reach the kernels through `DeviceNumbers`.
    """

    def __init__(self, device: str, launch: Callable[..., object]) -> None:
        # The method's owner holds this, and a cycle would keep a flow's memory until the next collection.
        self._device, self._launch = device, weakref.WeakMethod(launch)
        self._sequences: dict[Hashable, LaunchSequence] = {}

    def __call__(self, *arguments: Hashable) -> None:
        if (sequence := self._sequences.get(arguments)) is not None:
            sequence.replay()
        else:
            launch = self._launch()
            assert launch is not None
            self._sequences[arguments] = LaunchSequence(self._device, lambda: launch(*arguments))


class DeviceNumbers:
    """A small array through which the host and recorded kernels pass numbers to each other."""

    def __init__(self, device: str, shape: int | tuple[int, ...], dtype: Any) -> None:
        self._device, self._array = device, array_module(device).zeros(shape, dtype)
        self.packed = pack(self._array)

    def write(self, values: Any) -> None:
        """Replace the numbers, after the kernels that have been launched so far."""
        if self._device == CPU:
            self._array[...] = values
        else:
            self._array.set(np.full(self._array.shape, values, self._array.dtype))

    def read(self) -> list[float]:
        """Wait for the kernels that have been launched, and give the numbers."""
        numbers: list[float] = self._array.tolist()
        return numbers

    def clear(self) -> None:
        """Set the numbers to zero, in a way that can be recorded."""
        _clear.run(self._device, self._array.size, flat(self._array))


class Grid:
    """The shape of every field of a flow, the device that holds them, and the length of the step."""

    def __init__(self, setup: Setup, device: str) -> None:
        self.device, self.xp, self.dtype = device, array_module(device), setup.dtype
        self.shape, self.spacing = setup.domain.shape, setup.domain.spacing
        self.ndim = len(self.shape)
        self.number = setup.dtype.type  # converts a Python float to a kernel's argument
        self.padded_shape = tuple(n + 2 * GHOST_LAYERS for n in self.shape)
        self.interior = tuple(slice(GHOST_LAYERS, GHOST_LAYERS + n) for n in self.shape)
        self.strides = [math.prod(self.padded_shape[k + 1 :]) for k in range(self.ndim)]
        self.component_stride = (math.prod(self.padded_shape) // ALIGNMENT + 2) * ALIGNMENT
        # The faces to compute. Those on a high side are set by its rule, unless it is an outflow.
        self.face_shape = tuple(
            n + (high == "outflow") for n, (_, high) in zip(self.shape, setup.sides, strict=True)
        )
        offsets: Any = GHOST_LAYERS * sum(self.strides), self.component_stride
        inverse_spacing = tuple(self.number(1 / h) for h in self.spacing)
        strides = *self.strides[:-1], Static(1)
        self.layout = pack(GridLayout(strides, offsets[0], offsets[1], inverse_spacing))
        self.dt, self._dt = 0.0, DeviceNumbers(device, 1, self.dtype)
        self.packed_dt = self._dt.packed

    def set_dt(self, dt: float) -> None:
        """Set the length of the step. Kernels read it as the one element of `packed_dt`."""
        if dt != self.dt:
            self.dt = dt
            self._dt.write(dt)

    def clear(self, field: GridField) -> None:
        """Set a field to zero, ghosts included."""
        _clear.run(self.device, field.size, field.packed)

    def run_on_cells(self, kernel: Kernel, *arguments: Any) -> None:
        """Launch `kernel(span, layout, *arguments)` over the cells."""
        kernel.run(self.device, self.shape, self.layout, *arguments, grain=GRAIN)

    def run_on_faces(self, kernel: Kernel, *arguments: Any) -> None:
        """Launch `kernel(span, layout, *arguments)` over the faces whose velocity is computed."""
        kernel.run(self.device, self.face_shape, self.layout, *arguments, grain=GRAIN)

    def high_faces(self, axis: int) -> tuple[slice, ...]:
        """Give the index of each cell's high face along an axis."""
        return tuple(
            slice(s.start + (k == axis), s.stop + (k == axis)) for k, s in enumerate(self.interior)
        )

    def all_faces(self, axis: int) -> tuple[slice, ...]:
        """Give the index of the faces across an axis, including those on both sides of the box."""
        return tuple(slice(s.start, s.stop + (k == axis)) for k, s in enumerate(self.interior))


class GridField:
    """A scalar or a vector field, with its ghost cells, in one allocation that never moves."""

    def __init__(self, grid: Grid, components: int) -> None:
        memory = grid.xp.zeros((components, grid.component_stride), grid.dtype)
        cells = math.prod(grid.padded_shape)
        self.components, self.size = components, memory.size
        self.padded: Native = memory[:, :cells].reshape(components, *grid.padded_shape)
        self.interior: Native = self.padded[(slice(None), *grid.interior)]
        # These are arguments for kernels: the whole field, each component, and each as a texture.
        self.packed: Packed = flat(memory)
        self.packed_components = [flat(component) for component in self.padded]
        self.textures = [pack(Texture(component), grid.device) for component in self.padded]


def packed_or_none(field: GridField | None) -> Packed | None:
    """Give the kernel's argument for a field that a flow may not have."""
    return None if field is None else field.packed
