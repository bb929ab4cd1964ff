"""Arrays in and out: whose they are, where they are, and moving them."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from texels.compiler import WIDEST_ACCESS
from texels.runtime import _cuda
from texels.runtime._arguments import Signature, address_of
from texels.runtime._devices import CPU, ordinal
from texels.runtime._launches import recorder

AnyArray: TypeAlias = Any
"""An array of NumPy, CuPy, torch or JAX, or what NumPy can make one of."""
Native: TypeAlias = Any
"""A NumPy array on the host, or a CuPy array on a GPU."""


@dataclass(frozen=True, eq=False)
class Library:
    """How to share memory with one array library."""

    device_of: Callable[[AnyArray], str]
    view: Callable[[AnyArray], Native]
    wrap: Callable[[Native], AnyArray]
    stream: Callable[[int], int] | None = None  # the handle of its current stream on a GPU
    mutable: bool = True
    signature: Callable[[AnyArray], Signature | None] = lambda _: None
    rounded: Callable[[Native], Native] = lambda array: array  # to a float type that it has


def _host_view(array: Any) -> np.ndarray:
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError("the array has masked entries: say what they hold, with .filled(np.nan)")
    return np.asarray(array)


def _numpy_signature(array: Any) -> Signature | None:
    if type(array) is not np.ndarray:
        return None
    # The flags say whether it is contiguous, aligned and writable.
    kind = array.shape, array.strides, array.dtype, array.flags.num
    return kind, address_of(array), array.nbytes


def _cupy_signature(array: Any) -> Signature | None:
    address = (memory := array.data).ptr
    kind = array.shape, array.strides, array.dtype, memory.device_id, address % WIDEST_ACCESS
    return kind, address, array.nbytes


_gpu_name = cache("cuda:{}".format)
NUMPY = Library(lambda _: CPU, _host_view, lambda array: array, signature=_numpy_signature)
CUPY = Library(
    lambda array: _gpu_name(array.data.device_id),
    lambda array: array,
    lambda array: array,
    signature=_cupy_signature,
)
_libraries = {"cupy": CUPY}
_ADAPTERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}


def register_library(name: str, library: Library) -> None:
    _libraries[name] = library


def library_of(array: AnyArray) -> Library:
    kind: Any = type(array)
    return library_of_type(kind)


@cache
def library_of_type(kind: type) -> Library:
    for package in (base.__module__.partition(".")[0] for base in kind.__mro__):
        name = _ADAPTERS.get(package, package)
        if package in _ADAPTERS:
            importlib.import_module(f"texels.interop.{name}")
        if name in _libraries:
            return _libraries[name]
    return NUMPY


class Placement(NamedTuple):
    """Whose array something is, and where: what a result made from it should be."""

    library: Library
    device: str


HOST = Placement(NUMPY, CPU)


def placement_of(array: AnyArray) -> Placement | None:
    """Give `None` for lists and numbers, which have no preference."""
    if isinstance(array, np.ndarray):
        return HOST
    library = library_of(array)
    if library is NUMPY:
        return HOST if hasattr(array, "__array__") and not np.isscalar(array) else None
    return Placement(library, library.device_of(array))


def array_module(device: str) -> Any:
    """Give NumPy or CuPy."""
    return np if device == CPU else _cuda.cupy()


def to_host(array: AnyArray) -> np.ndarray:
    native = library_of(array).view(array)
    return native if isinstance(native, np.ndarray) else _cuda.download(native)


def wait(device: str) -> None:
    """Return when the device has done what it was given. Ctrl-C breaks the wait."""
    if device != CPU:
        _cuda.wait()


def move(array: Native, device: str, dtype: DTypeLike | None = None) -> Native:
    """Give the array on `device`, C-ordered, aligned and in native byte order. Copy it if need be."""
    if not isinstance(array, np.ndarray):
        if device != CPU and array.data.device_id == ordinal(device):
            if dtype is not None and array.dtype != dtype:
                return array.astype(dtype, order="C")
            usable = array.flags.c_contiguous and array.data.ptr % WIDEST_ACCESS == 0
            return array if usable else array.copy(order="C")
        array = _cuda.download(array)
    array = np.asarray(array, array.dtype.newbyteorder("=") if dtype is None else dtype, order="C")
    if not array.flags.aligned:
        array = array.copy()
    if device == CPU:
        return array
    with _cuda.cupy().cuda.Device(ordinal(device)):
        return _cuda.upload(array)


def copy_into(target: Native, source: Native) -> None:
    on_host = isinstance(target, np.ndarray)
    if (record := recorder.recording) is not None:
        record.is_complete = False
    target[...] = move(source, CPU if on_host else CUPY.device_of(target))
