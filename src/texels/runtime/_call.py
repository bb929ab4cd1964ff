"""`Call`: the device, the stream and the arrays of one public call."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.compiler import WIDEST_ACCESS
from texels.runtime import _cuda
from texels.runtime._arguments import address_of
from texels.runtime._arrays import (
    CUPY,
    HOST,
    NUMPY,
    AnyArray,
    Library,
    Native,
    Placement,
    array_module,
    copy_into,
    library_of,
    move,
    placement_of,
)
from texels.runtime._devices import CPU, ordinal, resolve
from texels.runtime._launches import recorder


class _Thread(threading.local):
    has_context = False  # The driver needs one, which CUDA's runtime gives when a device is set.


_thread = _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_thread, "has_context", False))


def _enter_gpu(number: int, foreign: Sequence[Library]) -> ExitStack | None:
    """Make a GPU current, with the stream of the other libraries that have arrays on it."""
    cuda = _cuda.cupy().cuda
    if not _thread.has_context:
        resolve("cuda")
        cuda.runtime.setDevice(cuda.runtime.getDevice())
        _thread.has_context = True
    for library in foreign:
        if not library.stream or library.stream(number) != cuda.get_current_stream(number).ptr:
            break
    else:
        if cuda.runtime.getDevice() == number:
            return None
    streams = [library.stream(number) for library in foreign if library.stream]
    contexts = ExitStack()
    contexts.enter_context(cuda.Device(number))
    if streams and streams[0] != cuda.get_current_stream().ptr:
        contexts.enter_context(_cuda.on_stream(streams[0], number))
    if len(streams) < len(foreign):
        contexts.callback(_cuda.wait)  # That library may reuse its memory as soon as we return.
    return contexts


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

    def entry(self) -> Callable[[], ExitStack | None] | None:
        """Give the function that enters this call's GPU and stream, if it has any."""
        gpu = self.device
        if gpu == CPU:
            gpu = next((each.device for each in self._placements if each.device != CPU), CPU)
        if gpu == CPU:
            return None
        libraries = (each.library for each in self._placements if each.device == gpu)
        number, foreign = ordinal(gpu), [x for x in libraries if x not in (CUPY, NUMPY)]
        if foreign:
            return partial(_enter_gpu, number, foreign)
        current = _cuda.cupy().cuda.runtime.getDevice
        return lambda: (
            None if _thread.has_context and current() == number else _enter_gpu(number, ())
        )

    def __enter__(self) -> Call:
        if (enter := self.entry()) is not None:
            self._contexts = enter()
        if (record := recorder.recording) is not None:
            record.calls.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self._contexts is not None:
            self._contexts.close()

    @property
    def xp(self) -> Any:
        return array_module(self.device)

    def view(self, array: AnyArray, name: str) -> Native:
        """Give the caller's numbers where they are, to check their shape and type."""
        try:
            native = library_of(array).view(array)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if native.dtype.kind not in "biufc":
            raise TypeError(f"{name} must hold numbers, not {native.dtype}")
        return native

    def read(self, array: Native, dtype: DTypeLike | None = None) -> Native:
        """Give an input on the device, as kernels need it. `out` will be kept from overwriting it."""
        moved = move(array, self.device, dtype)
        self._inputs.append(moved)
        return moved

    def protect(self, array: Native) -> None:
        """Keep `out` from overwriting this array too, while the kernel reads it."""
        self._inputs.append(array)

    def output(
        self, shape: tuple[int, ...], dtype: DTypeLike, out: AnyArray = None, zeroed: bool = False
    ) -> Native:
        """Give memory for a result: `out` itself where that is safe. Call it after every `read`.

        `zeroed` asks for new memory to hold zeros. An `out` must hold them already.
        """
        allocate, record = self.xp.zeros if zeroed else self.xp.empty, recorder.recording
        if out is None:
            result = allocate(shape, dtype)
            if record is not None:
                record.allocated.append((result, zeroed))
            return result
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
        result = target if direct else allocate(shape, dtype)
        self._outs[id(result)] = out, target
        if record is not None:
            record.written.append(address_of(target))
            record.is_complete &= direct
        return result

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> Native:
        """Give memory that one kernel writes and another reads."""
        return self.output(shape, dtype)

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

    def result(self, array: Native, may_round: bool = False) -> AnyArray:
        """Give a result as the caller's kind of array, or the `out` that it was made for.

        A library that lacks the result's type refuses to change a value. `may_round` lets it round
        floats, for a result that is computed and not decoded.
        """
        if id(array) in self._outs:
            out, target = self._outs[id(array)]
            if target is not array:
                copy_into(target, array)
            return out
        moved = (
            array if self.placement.device == self.device else move(array, self.placement.device)
        )
        library = self.placement.library
        result = library.wrap(library.rounded(moved) if may_round else moved)
        if (record := recorder.recording) is not None:
            record.results.append((result, moved))
        return result
