"""Packing a launch's arguments into one block of 8-byte words."""

from __future__ import annotations

import ctypes
import dataclasses
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    ArgumentType,
    ArrayType,
    Branch,
    Complex,
    Constant,
    Static,
    argument_type,
)

Signature = tuple[Hashable, int, int]
"""All that a plan depends on of an argument, and then its memory's address and size in bytes."""

_pointer_at, _DATA_OFFSET = ctypes.c_size_t.from_address, object.__basicsize__


class Packed(NamedTuple):
    """An argument ready to launch. `owner` keeps its memory alive."""

    type: ArgumentType
    words: bytes
    owner: Any


class KernelArgument(ABC):
    """An object, such as a texture, that can be passed to kernels and to `numba.njit` functions."""

    @property
    def _placement(self) -> Any:
        """The `Placement` of its memory, if it has any."""
        return None

    @abstractmethod
    def _packed(self, device: str) -> Packed:
        """Pack the tree that stands for it inside a kernel on this device."""

    def _signature(self) -> Signature | None:
        """Describe it for `planned`. The address must be the only word that can differ."""
        return None

    def _host_words(self) -> bytes:
        return self._packed("cpu").words

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this attribute when one of its functions is given the object."""
        from texels.compiler.numba_bridge import numba_type_of

        return numba_type_of(self._packed("cpu").type)


_INT, _FLOAT = argument_type(np.dtype(np.int64)), argument_type(np.dtype(np.float64))
_pack_int, _pack_float = struct.Struct("q").pack, struct.Struct("d").pack


@cache
def _array_packer(
    dtype: np.dtype, ndim: int, contiguous: bool, writable: bool
) -> tuple[ArgumentType, Any]:
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise TypeError(f"a kernel cannot take an array of {dtype}")
    words = struct.Struct(f"Q{ndim if contiguous else 2 * ndim}q")
    return argument_type(ArrayType(dtype, ndim, contiguous, writable)), words.pack


def address_of(array: Any) -> int:
    if isinstance(array, np.ndarray):
        # This is NumPy's PyArray_DATA, a field in its stable ABI. `array.ctypes` is five times slower.
        return _pointer_at(id(array) + _DATA_OFFSET).value
    return array.data.ptr  # type: ignore[no-any-return]


def pack_array(array: Any, writable: bool = True) -> Packed:
    contiguous = array.flags.c_contiguous
    packed_type, words = _array_packer(array.dtype, array.ndim, contiguous, writable)
    strides = () if contiguous else array.strides
    return Packed(packed_type, words(address_of(array), *array.shape, *strides), array)


def flat(array: Any) -> Packed:
    """Pack a contiguous array as one of a single axis, without the cost of making a view."""
    return flat_at(address_of(array), array.size, array.dtype, array)


def flat_at(address: int, size: int, dtype: np.dtype, owner: object) -> Packed:
    packed_type, words = _array_packer(dtype, 1, True, True)
    return Packed(packed_type, words(address, size), owner)


def pack(argument: Any, device: str = "cpu") -> Packed:
    """Pack a number, a NumPy or CuPy array, a constant, or a tuple or dataclass of those."""
    kind: Any = type(argument)
    return _packer(kind)(argument, device)


@cache
def _packer(kind: Any) -> Callable[[Any, str], Packed]:
    if kind is Packed:
        return lambda packed, _: packed
    if issubclass(kind, KernelArgument):
        return kind._packed  # type: ignore[no-any-return]
    if issubclass(kind, np.complexfloating | complex):
        return lambda number, _: pack(Complex(number.real, number.imag))
    if issubclass(kind, np.number | np.bool_):
        packed_type, padding = argument_type(np.dtype(kind)), bytes(8 - np.dtype(kind).itemsize)
        return lambda number, _: Packed(packed_type, bytes(number.data) + padding, None)
    if issubclass(kind, int | float) and not issubclass(kind, Static | bool):
        packed_type, word = (_INT, _pack_int) if issubclass(kind, int) else (_FLOAT, _pack_float)
        return lambda number, _: Packed(packed_type, word(number), None)
    if issubclass(kind, tuple):
        return lambda parts, device: _pack_branch(kind, parts, device)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda tree, device: _pack_branch(kind, [getattr(tree, n) for n in names], device)
    if hasattr(kind, "nbytes"):
        return lambda array, _: pack_array(array)
    return cache(lambda constant, _: Packed(argument_type(Constant(constant, kind)), b"", None))


def _pack_branch(kind: Any, parts: Sequence[Any], device: str) -> Packed:
    packed = [pack(part, device) for part in parts]
    types, words, _ = zip(*packed, strict=True) if packed else ((), (), ())
    return Packed(_branch_type(kind, types), b"".join(words), packed)


@cache
def _branch_type(kind: Any, types: tuple[ArgumentType, ...]) -> ArgumentType:
    return argument_type(Branch(kind, tuple(packed_type.structure for packed_type in types)))
