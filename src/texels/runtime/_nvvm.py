"""Compiling for CUDA. Only this file knows that the compiler is numba-cuda."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

Capability = tuple[int, int]


@cache
def version() -> str:
    return metadata.version("numba-cuda")


@contextmanager
def _compiler(capability: Capability) -> Iterator[Any]:
    # numba-cuda looks for numpy.row_stack, which NumPy 2.5 lacks, and asks the current device for
    # its capability, though there may be none.
    device = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, mock.patch.object(np, "row_stack", np.vstack, create=True):
        from numba import cuda

        with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device):
            yield cuda


def to_ptx(
    make_entry: Callable[[Callable[..., Any]], Any],
    words: Any,
    capability: Capability,
    bounds: tuple[int, int] | None = None,
) -> str:
    """PTX for `entry(words)`. `make_entry` is given the decorator for the functions it calls.

    `bounds` is the threads in a block, and the blocks that must fit on a multiprocessor at once.
    """
    with _compiler(capability) as cuda:
        entry = make_entry(cuda.jit(device=True, forceinline=True))
        entry.__qualname__ = "kernel"
        ptx: str = cuda.compile_ptx(entry, (words,), cc=capability, launch_bounds=bounds)[0]
    return ptx


def to_cubin(ptx: str, capability: Capability) -> tuple[str, bytes]:
    """The kernel's name and machine code. The PTX itself can be too new for the driver."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin")
    return ptx.split(".entry ")[1].split("(")[0], bytes(cubin.code)
