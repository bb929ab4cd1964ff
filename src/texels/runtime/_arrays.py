"""Arrays in and out: whose they are, where they live, and which stream orders them."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from texels.compiler import WIDEST_ACCESS
from texels.runtime import _cuda
from texels.runtime._arguments import address_of
from texels.runtime._devices import CPU, ordinal, resolve

AnyArray: TypeAlias = Any
"""An array of NumPy, CuPy, torch or JAX, or what NumPy can make one of."""
Native: TypeAlias = Any
"""A NumPy array on the host, or a CuPy array on a GPU."""


class Library(NamedTuple):
    """How to share memory with one array library."""

    device_of: Callable[[AnyArray], str]
    view: Callable[[AnyArray], Native]
    wrap: Callable[[Native], AnyArray]
    stream: Callable[[int], int] | None = None  # the handle of its current stream on a GPU
    mutable: bool = True


def _host_view(array: Any) -> np.ndarray:
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError("the array has masked entries: say what they hold, with .filled(np.nan)")
    return np.asarray(array)


_gpu_name = cache("cuda:{}".format)
NUMPY = Library(lambda _: CPU, _host_view, lambda array: array)
CUPY = Library(lambda a: _gpu_name(a.data.device_id), lambda a: a, lambda array: array)
_NATIVE = CUPY, NUMPY
_libraries = {"cupy": CUPY}
_ADAPTERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}


def register_library(name: str, library: Library) -> None:
    _libraries[name] = library


def library_of(array: AnyArray) -> Library:
    kind: Any = type(array)
    return _library_of_type(kind)


@cache
def _library_of_type(kind: type) -> Library:
    for package in (base.__module__.partition(".")[0] for base in kind.__mro__):
        name = _ADAPTERS.get(package, package)
        if package in _ADAPTERS:
            importlib.import_module(f"texels.interop._{name}")
        if name in _libraries:
            return _libraries[name]
    return NUMPY


class Placement(NamedTuple):
    """Whose array something is, and where: what a result made from it should be."""

    library: Library
    device: str


HOST = Placement(NUMPY, CPU)


def placement_of(array: AnyArray) -> Placement | None:
    """`None` for lists and numbers, which have no preference."""
    if isinstance(array, np.ndarray):
        return HOST
    library = library_of(array)
    if library is NUMPY:
        return HOST if hasattr(array, "__array__") and not np.isscalar(array) else None
    return Placement(library, library.device_of(array))


def array_module(device: str) -> Any:
    """NumPy or CuPy."""
    return np if device == CPU else _cuda.cupy()


def to_host(array: AnyArray) -> np.ndarray:
    native = library_of(array).view(array)
    return native if isinstance(native, np.ndarray) else _cuda.download(native)


def wait(device: str) -> None:
    """Return when the device has done what it was given. Ctrl-C breaks the wait."""
    if device != CPU:
        _cuda.wait()


def move(array: Native, device: str, dtype: DTypeLike | None = None) -> Native:
    """The array on `device`: C-ordered, aligned, in native byte order. Copies if it must."""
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


def _overlap(a: Native, b: Native) -> bool:
    """Whether two contiguous arrays on one device share memory."""
    return bool(-b.nbytes < address_of(b) - address_of(a) < a.nbytes)


class Call:
    """One public call: picks the device, enters the caller's stream, and moves arrays in and out.

    The work runs on `device`, or else on the GPU that any input is on. Results take after the first
    input that is an array. An input may be given as its `Placement`. `owner` is for an object's own
    memory: where it is now, and what results take after if no input is an array.
    """

    __slots__ = ("_contexts", "_inputs", "_outs", "_placements", "device", "placement")

    def __init__(
        self,
        *inputs: AnyArray | Placement,
        device: object = None,
        owner: tuple[Placement, Placement] | None = None,
    ) -> None:
        self._placements: list[Placement] = []
        for given in inputs:
            placement = given if given is None or type(given) is Placement else placement_of(given)
            if placement is not None and placement not in self._placements:
                self._placements.append(placement)
        self.placement: Placement = (
            self._placements[0] if self._placements else owner[1] if owner else HOST
        )
        if owner is not None and owner[0] not in self._placements:
            self._placements.append(owner[0])
        self._inputs: list[Native] = []
        self._outs: dict[int, tuple[AnyArray, Native]] = {}
        self._contexts: ExitStack | None = None
        self.device = CPU if device is None else resolve(device)
        if device is None:
            for placement in self._placements:
                if placement.device != CPU:
                    if self.device not in (CPU, placement.device):
                        raise ValueError(
                            f"the arrays are on both {self.device} and {placement.device}"
                        )
                    self.device = placement.device

    def __enter__(self) -> Call:
        gpu = self.device
        if gpu == CPU:
            gpu = next(
                (placement.device for placement in self._placements if placement.device != CPU), CPU
            )
        if gpu != CPU:
            self._enter_gpu(gpu)
        return self

    def _enter_gpu(self, gpu: str) -> None:
        if not _cuda.survey()[0]:
            resolve(gpu)
        cuda, number = _cuda.cupy().cuda, ordinal(gpu)
        foreign = [
            h.library for h in self._placements if h.library not in _NATIVE and h.device == gpu
        ]
        streams = [library.stream(number) for library in foreign if library.stream]
        in_order = not foreign or streams == [cuda.get_current_stream().ptr] * len(foreign)
        if in_order and cuda.runtime.getDevice() == number:
            return
        self._contexts = ExitStack()
        self._contexts.enter_context(cuda.Device(number))
        if streams and streams[0] != cuda.get_current_stream().ptr:
            self._contexts.enter_context(_cuda.on_stream(streams[0], number))
        if len(streams) < len(foreign):
            self._contexts.callback(_cuda.wait)  # its memory may be reused as soon as we return

    def __exit__(self, *_: object) -> None:
        if self._contexts is not None:
            self._contexts.close()

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    def view(self, array: AnyArray, name: str) -> Native:
        """The caller's numbers where they are, to check their shape and type."""
        try:
            native = library_of(array).view(array)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if native.dtype.kind not in "biufc":
            raise TypeError(f"{name} must hold numbers, not {native.dtype}")
        return native

    def read(self, array: Native, dtype: DTypeLike | None = None) -> Native:
        """An input on the device, as kernels need it. `out` will be kept from overwriting it."""
        moved = move(array, self.device, dtype)
        self._inputs.append(moved)
        return moved

    def protect(self, array: Native) -> None:
        """Keep `out` from overwriting this array too, while the kernel reads it."""
        self._inputs.append(array)

    def output(self, shape: tuple[int, ...], dtype: DTypeLike, out: AnyArray = None) -> Native:
        """Memory for a result: `out` itself where that is safe. Call it after every `read`."""
        if out is None:
            return self.xp.empty(shape, dtype)
        target = self._check_out(out, shape, np.dtype(dtype))
        placement = placement_of(out)
        direct = (
            placement is not None
            and placement.device == self.device
            and target.flags.c_contiguous
            and target.dtype.isnative
            and address_of(target) % (1 if self.device == CPU else WIDEST_ACCESS) == 0
            and not any(_overlap(target, source) for source in self._inputs)
        )
        result = target if direct else self.xp.empty(shape, dtype)
        self._outs[id(result)] = out, target
        return result

    def _check_out(self, out: AnyArray, shape: tuple[int, ...], dtype: np.dtype) -> Native:
        library = library_of(out)
        if library is NUMPY and not isinstance(out, np.ndarray):
            raise TypeError(f"out must be an array, not {type(out).__name__}")
        target = library.view(out)
        if not library.mutable or (library is NUMPY and not target.flags.writeable):
            raise ValueError("out is read-only")
        if target.shape != shape:
            raise ValueError(f"out has shape {target.shape} but the result has shape {shape}")
        if target.dtype.newbyteorder("=") != dtype:
            raise TypeError(f"out is {target.dtype} but the result is {dtype}")
        return target

    def result(self, array: Native) -> AnyArray:
        """A result as the caller's kind of array, or the `out` that it was made for."""
        if id(array) in self._outs:
            out, target = self._outs[id(array)]
            if target is not array:
                copy_into(target, array)
            return out
        if self.placement.device != self.device:
            array = move(array, self.placement.device)
        return self.placement.library.wrap(array)


def copy_into(target: Native, source: Native) -> None:
    on_host = isinstance(target, np.ndarray)
    target[...] = move(source, CPU if on_host else CUPY.device_of(target))
