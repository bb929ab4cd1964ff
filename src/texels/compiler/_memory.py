"""`Array`: memory as a formula sees it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from texels.compiler._emitter import assembly, at_kernel_start, builder, call, on_gpu, target
from texels.compiler._flow import when
from texels.compiler._maths import any_of
from texels.compiler._value import (
    BOOL,
    INT32,
    Number,
    Value,
    cast,
    element_type,
    join_channels,
    join_lanes,
    llvm_type,
)

_ADDRESS_SPACES = {"any": 0, "global": 1, "shared": 3}
_BYTES = ir.IntType(8).as_pointer()
WIDEST_ACCESS = 16  # bytes; GPU arrays are aligned to it


@dataclass(frozen=True)
class Array:
    """An array argument. `array[i, j]` reads or writes an element, with no check of bounds.

    `load` and `store` count elements from the start, and need C order. A complex array has a last
    axis of two floats. `strides` is in bytes, and `None` for C order.
    """

    address: Value
    shape: tuple[Any, ...]
    dtype: np.dtype
    strides: tuple[Value, ...] | None = None
    space: str = "global"
    base: Any = None  # the pointer that `address` counts from, for memory that a kernel declares

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def location(self) -> Value:
        """The address of the first element, even of memory that the kernel declares."""
        return Value(builder().ptrtoint(self._pointer(0), ir.IntType(64)), np.uint64)

    def view(self, dtype: DTypeLike) -> Array:
        """Give the same memory as a flat array of another type."""
        new = np.dtype(dtype)
        return replace(self, shape=(self.size * self.dtype.itemsize // new.itemsize,), dtype=new)

    def shifted(self, elements: Number) -> Array:
        """Give the memory from this element on."""
        step = cast(elements, np.int64) * self.dtype.itemsize
        return replace(self, address=self.address + step)

    def _pointer(self, offset: Number, size: int = 1) -> ir.Value:
        stored = np.dtype(np.uint8) if self.dtype == BOOL else self.dtype
        space = _ADDRESS_SPACES[self.space] if on_gpu() else 0
        pointer = element_type(stored).as_pointer(space)
        if self.base is None:
            start = builder().inttoptr(self.address.code, pointer)
        else:
            byte = builder().bitcast(self.base, ir.IntType(8).as_pointer(space))
            start = builder().bitcast(builder().gep(byte, [self.address.code]), pointer)
        element = builder().gep(start, [cast(offset, np.int64).code])
        return builder().bitcast(element, llvm_type(stored, size).as_pointer(space))

    def _piece(self, elements: int, multiple: int) -> int:
        """Count the elements in one access. The CPU takes any run, and the GPU only aligned ones."""
        widest = WIDEST_ACCESS // self.dtype.itemsize
        return math.gcd(elements, multiple, widest) if on_gpu() else elements

    def _alignment(self, elements: int) -> int:
        return elements * self.dtype.itemsize if on_gpu() else 1

    def load(self, offset: Any, channels: int = 1, multiple: int = 1) -> Value:
        """Load `channels` elements from each lane's offset, which is a known `multiple` of elements."""
        if isinstance(offset, Value) and offset.lanes > 1:
            lanes = [self.load(offset.lane(k), channels, multiple) for k in range(offset.lanes)]
            return join_lanes(lanes)
        piece = self._piece(channels, multiple)
        if piece < channels:
            return join_channels(
                [self.load(offset + k, piece, piece) for k in range(0, channels, piece)]
            )
        code = builder().load(self._pointer(offset, channels), align=self._alignment(piece))
        if self.dtype == BOOL:
            return Value(code, np.uint8, 1, channels) != 0
        return Value(code, self.dtype, 1, channels)

    def store(self, offset: Any, value: Number, multiple: int = 1) -> None:
        """Write the value's lanes one after another, or each at its own offset."""
        typed = cast(value, self.dtype)
        if isinstance(offset, Value) and offset.lanes > 1:
            for k in range(offset.lanes):
                self.store(offset.lane(k), typed.lane(k), multiple)
            return
        piece = self._piece(typed.size, multiple)
        if piece < typed.size:
            for k in range(0, typed.size, piece):
                self.store(offset + k, typed.channel(k, piece), piece)
            return
        code = (typed.astype(np.uint8) if self.dtype == BOOL else typed).code
        builder().store(code, self._pointer(offset, typed.size), align=self._alignment(piece))

    def load_lanes(self, offset: Number, lanes: int, channels: int = 1) -> Value:
        """Load consecutive elements, `channels` to each of `lanes`."""
        return Value(self.load(offset, lanes * channels).code, self.dtype, lanes, channels)

    def _element(self, index: Number | tuple[Number, ...]) -> tuple[Array, Number]:
        indices: tuple[Any, ...] = index if isinstance(index, tuple) else (index,)
        if self.strides is not None:
            offset = sum(i * stride for i, stride in zip(indices, self.strides, strict=True))
            return replace(self, address=self.address + offset), 0
        flat = indices[0]
        for i, length in zip(indices[1:], self.shape[1:], strict=True):
            flat = flat * length + i
        return self, flat

    def __getitem__(self, index: Number | tuple[Number, ...]) -> Value:
        array, offset = self._element(index)
        return array.load(offset)

    def __setitem__(self, index: Number | tuple[Number, ...], value: Number) -> None:
        array, offset = self._element(index)
        array.store(offset, value)

    def atomic_add(self, offset: Number, amount: Number) -> Value:
        """Add to one element, safely from any thread, and give what it held."""
        pointer, value = self._pointer(offset), cast(amount, self.dtype)
        if self.dtype.kind != "f":
            return value.like(builder().atomic_rmw("add", pointer, value.code, "monotonic"))
        if not on_gpu():
            return value.like(builder().atomic_rmw("fadd", pointer, value.code, "monotonic"))
        bits, space = 8 * self.dtype.itemsize, pointer.type.addrspace
        name = f"llvm.nvvm.atomic.load.add.f{bits}.p{space}f{bits}"
        return value.like(call(name, value.code.type, pointer, value.code))

    def accumulate(self, offset: Any, amounts: Value, multiple: int = 1) -> None:
        """Add each lane's channels to the consecutive elements from its offset.

        It is atomic on the GPU. On the CPU, no other thread may be adding to those elements.
        """
        if not on_gpu():
            for k in range(amounts.lanes):  # Two lanes may have one offset.
                at = offset.lane(k) if isinstance(offset, Value) else offset
                self.store(at, self.load(at, amounts.channels) + amounts.lane(k))
            return
        wide = self.dtype == np.float32 and target().capability >= (9, 0)
        piece = self._piece(amounts.channels, multiple) if wide else 1
        for k in range(0, amounts.channels, piece):
            if piece == 1:
                self.atomic_add(offset + k, amounts.channel(k))
                continue
            slots = ",".join(f"${j + 1}" for j in range(piece))
            codes = [
                v.code
                for v in (self.shifted(offset + k).address, *amounts.channel(k, piece).split())
            ]
            assembly(
                f"red.global.add.v{piece}.f32 [$0], {{{slots}}};",
                "l" + ",f" * piece,
                ir.VoidType(),
                *codes,
            )

    def record_largest(self, offset: Number, size: Value) -> None:
        """Raise a float element to the largest lane of `size`, which is NaN or not negative.

        Such floats are ordered as their bits are, with NaN on top. It is safe from any thread.
        """
        words = replace(self, dtype=np.dtype(f"u{self.dtype.itemsize}"))
        bits = size.view(words.dtype)
        with when(any_of(bits > words.load(offset)), likely=False):
            for k in range(bits.lanes):
                builder().atomic_rmw("umax", words._pointer(offset), bits.lane(k).code, "monotonic")

    def prefetch(self, offset: Value) -> None:
        """Ask for each lane's element to be brought into the cache."""
        if on_gpu():
            assembly(
                "prefetch.global.L2 [$0];", "l", ir.VoidType(), self.shifted(offset).address.code
            )
        else:
            for k in range(offset.lanes):
                pointer = builder().bitcast(self._pointer(offset.lane(k)), _BYTES)
                call("llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    def copy_from(self, source: Array, elements: Number) -> None:
        size = cast(elements, np.int64) * self.dtype.itemsize
        ends = [replace(array, dtype=np.dtype(np.uint8))._pointer(0) for array in (self, source)]
        copy = builder().module.declare_intrinsic(
            "llvm.memcpy", [v.type for v in (*ends, size.code)]
        )
        builder().call(copy, [*ends, size.code, ir.IntType(1)(0)])


def scratch(dtype: DTypeLike, length: int) -> Array:
    """Give uninitialised memory of this thread's own, on its stack."""
    kind = np.dtype(dtype)
    with at_kernel_start():
        slot = builder().alloca(ir.ArrayType(ir.IntType(8), length * kind.itemsize))
        slot.align = 64
        return Array(cast(0, np.uint64), (length,), kind, space="any", base=slot)


def shared(dtype: DTypeLike, length: int) -> Array:
    """Give uninitialised memory that a `Team` shares. A kernel can have 48 KiB of it."""
    if not on_gpu():
        return scratch(dtype, length)
    kind, module = np.dtype(dtype), builder().module
    layout = ir.ArrayType(ir.IntType(8), length * kind.itemsize)
    memory = ir.GlobalVariable(module, layout, module.get_unique_name("shared"), addrspace=3)
    memory.linkage, memory.align = "internal", WIDEST_ACCESS
    memory.initializer = ir.Constant(layout, ir.Undefined)
    with at_kernel_start():
        return Array(cast(0, np.uint64), (length,), kind, space="shared", base=memory)


def texture_fetch(unit: Value, point: tuple[Value, ...], channels: int) -> tuple[Value, ...]:
    """Fetch from the GPU's texture unit at CUDA's own coordinates, (x, y, z)."""
    slots = {1: "$5", 2: "$5,$6", 3: "$5,$6,$7,$7"}[len(point)]
    text = f"tex.{len(point)}d.v4.f32.f32 {{$0,$1,$2,$3}}, [$4, {{{slots}}}];"
    returns = ir.LiteralStructType([ir.FloatType()] * 4)
    codes = [unit.code, *(x.code for x in point)]
    answer = assembly(text, "=f,=f,=f,=f,l" + ",f" * len(point), returns, *codes)
    return tuple(Value(builder().extract_value(answer, k), np.float32) for k in range(channels))
