"""A launch's arguments as one block of 8-byte words, and back again inside the kernel."""

from __future__ import annotations

import dataclasses
import itertools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.np.numpy_support import from_dtype

from texels.compiler._memory import Array
from texels.compiler._tree import Branch, Constant, Static, assemble, describe
from texels.compiler._value import Value, cast
from texels.compiler._vector import Complex


class ArrayForm(NamedTuple):
    dtype: np.dtype
    ndim: int
    contiguous: bool
    writable: bool

    def numba_type(self) -> Any:
        if self.dtype == np.float16:
            raise TypeError("a kernel cannot index a float16 array: make it a Texture, or float32")
        layout = "C" if self.contiguous else "A"
        return types.Array(from_dtype(self.dtype), self.ndim, layout, readonly=not self.writable)


class Form:
    """What a kernel is compiled for, of one argument. Equal forms are one object: quick to hash."""

    def __init__(self, outline: Hashable) -> None:
        self.outline, self.text = outline, describe(outline)


form_of = cache(Form)


class Packed(NamedTuple):
    """An argument ready to launch. `source` keeps its memory alive."""

    form: Form
    words: bytes
    source: Any


class KernelArgument(ABC):
    """An object, such as a texture, that can be passed to kernels and to `numba.njit` functions."""

    _placement: Any = None  # the `Placement` of its memory, if it has any

    @abstractmethod
    def _packed(self, device: str) -> Packed:
        """The tree that stands for it inside a kernel on this device."""

    def _host_words(self) -> bytes:
        return self._packed("cpu").words


_INT, _FLOAT = form_of(np.dtype(np.int64)), form_of(np.dtype(np.float64))
_pack_int, _pack_float = struct.Struct("q").pack, struct.Struct("d").pack


@cache
def _array_packer(dtype: np.dtype, ndim: int, contiguous: bool, writable: bool) -> tuple[Form, Any]:
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise TypeError(f"a kernel cannot take an array of {dtype}")
    words = struct.Struct(f"Q{ndim if contiguous else 2 * ndim}q")
    return form_of(ArrayForm(dtype, ndim, contiguous, writable)), words.pack


def address_of(array: Any) -> int:
    address: int = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    return address


def pack_array(array: Any, writable: bool = True) -> Packed:
    contiguous = array.flags.c_contiguous
    form, words = _array_packer(array.dtype, array.ndim, contiguous, writable)
    strides = () if contiguous else array.strides
    return Packed(form, words(address_of(array), *array.shape, *strides), array)


def flat(array: Any) -> Packed:
    """A contiguous array as one of a single axis, without the cost of making a view."""
    return flat_at(address_of(array), array.size, array.dtype, array)


def flat_at(address: int, size: int, dtype: np.dtype, owner: object) -> Packed:
    form, words = _array_packer(dtype, 1, True, True)
    return Packed(form, words(address, size), owner)


def pack(argument: Any, device: str = "cpu") -> Packed:
    """Pack a number, a NumPy or CuPy array, a constant, or a tuple or dataclass of those."""
    kind: Any = type(argument)
    return _packer(kind)(argument, device)


@cache
def _packer(kind: type) -> Callable[[Any, str], Packed]:
    if kind is Packed:
        return lambda packed, _: packed
    if issubclass(kind, KernelArgument):
        return kind._packed
    if issubclass(kind, np.complexfloating | complex):
        return lambda number, _: pack(Complex(number.real, number.imag))
    if issubclass(kind, np.number | np.bool_):
        form, padding = form_of(np.dtype(kind)), bytes(8 - np.dtype(kind).itemsize)
        return lambda number, _: Packed(form, bytes(number.data) + padding, None)
    if issubclass(kind, int | float) and not issubclass(kind, Static | bool):
        form, word = (_INT, _pack_int) if issubclass(kind, int) else (_FLOAT, _pack_float)
        return lambda number, _: Packed(form, word(number), None)
    if issubclass(kind, tuple):
        return lambda parts, device: _pack_branch(kind, parts, device)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda tree, device: _pack_branch(kind, [getattr(tree, n) for n in names], device)
    if hasattr(kind, "nbytes"):
        return lambda array, _: pack_array(array)
    return cache(lambda constant, _: Packed(form_of(Constant(constant, kind)), b"", None))


def _pack_branch(kind: Any, parts: Sequence[Any], device: str) -> Packed:
    packed = [pack(part, device) for part in parts]
    forms, words, _ = zip(*packed, strict=True) if packed else ((), (), ())
    return Packed(_branch_form(kind, forms), b"".join(words), packed)


@cache
def _branch_form(kind: Any, forms: tuple[Form, ...]) -> Form:
    return form_of(Branch(kind, tuple(form.outline for form in forms)))


def unpack(outline: Hashable, words: Iterator[Value]) -> Any:
    """The argument as a formula sees it, from the launch's words."""
    if isinstance(outline, Constant):
        return outline.value
    if isinstance(outline, Branch):
        return assemble(outline.kind, [unpack(child, words) for child in outline.children])
    if isinstance(outline, np.dtype):
        if outline.kind == "f":
            return next(words).astype(f"u{outline.itemsize}").view(outline)
        return next(words).astype(outline)
    assert isinstance(outline, ArrayForm)
    address, dtype = next(words).astype(np.uint64), outline.dtype
    shape: tuple[Any, ...] = tuple(next(words) for _ in range(outline.ndim))
    strides: Any = None if outline.contiguous else tuple(next(words) for _ in shape)
    if dtype.kind == "c":
        dtype = np.dtype(f"f{dtype.itemsize // 2}")
        shape, strides = (*shape, Static(2)), strides and (*strides, Static(dtype.itemsize))
    return Array(address, shape, np.dtype(np.uint16) if dtype == np.float16 else dtype, strides)


def blank(form: Form) -> Any:
    """An argument of this form, for a `rehearsal`."""
    return unpack(form.outline, itertools.repeat(cast(0, np.int64)))
