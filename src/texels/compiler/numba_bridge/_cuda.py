"""Compiling a user's kernel to PTX, with numba-cuda."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from texels.compiler._emitter import Capability
from texels.compiler._program import Program
from texels.compiler.numba_bridge._arguments import GpuWords, reader
from texels.compiler.numba_bridge._snapshot import Snapshot


def describe_cuda() -> str:
    """Name everything outside texels and the user's code that the PTX depends on."""
    return f"numba {numba.__version__} numba-cuda {metadata.version('numba-cuda')}"


@contextmanager
def _numba_cuda(capability: Capability) -> Iterator[Any]:
    # numba-cuda looks for numpy.row_stack, which NumPy 2.5 lacks, and asks the current device for
    # its capability, though there may be none.
    device = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, mock.patch.object(np, "row_stack", np.vstack, create=True):
        from numba import cuda

        with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device):
            yield cuda


def to_ptx(program: Program, snapshot: Snapshot, capability: Capability) -> str:
    """Compile the program to PTX whose function is named "kernel", as our own kernels' is."""
    with _numba_cuda(capability) as cuda:
        body = cuda.jit(device=True, forceinline=True)(snapshot.finish("gpu"))
        read = reader(program)

        def entry(words: Any) -> None:
            i, items, arguments = read(words)
            if i < items:
                body(i, *arguments)

        ptx: str = cuda.compile_ptx(entry, (GpuWords(program.word_count),), cc=capability)[0]
    mangled_name = ptx.split(".entry ")[1].split("(")[0]
    return ptx.replace(f".entry {mangled_name}(", ".entry kernel(")
