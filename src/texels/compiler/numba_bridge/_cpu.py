"""Compiling a user's kernel for the CPU, and storing it in Numba's own cache format."""

import os
import pickle
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from texels.compiler._emitter import call, emitting
from texels.compiler._memory import scratch
from texels.compiler._program import Program
from texels.compiler._value import INT32
from texels.compiler.backends import CpuEntry
from texels.compiler.numba_bridge._arguments import CPU_WORDS, reader
from texels.compiler.numba_bridge._snapshot import Snapshot
from texels.compiler.numba_bridge._types import NumbaTarget

# Nothing is known of what a user's items cost, so the loop over them looks at the clock. It returns
# early after this many seconds, and Python can then answer Ctrl-C. A look takes about 25 ns.
PATIENCE, ITEMS_BETWEEN_LOOKS = 0.05, 256

if hasattr(os, "register_at_fork"):
    # A child must not inherit a compiler that another thread is half way through using.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@intrinsic  # type: ignore[untyped-decorator]
def _seconds(_: Any) -> Any:
    """Read C's clock of the time of day."""

    def lower(context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        with emitting(code, NumbaTarget(context, code)):
            timespec = scratch(np.int64, 2)
            call("timespec_get", INT32, timespec.base, INT32(1))
            return (timespec[0] + 1e-9 * timespec[1].astype(np.int32).astype(np.float64)).code

    return types.float64(), lower


def describe_cpu() -> str:
    """Name everything outside texels and the user's code that the machine code depends on."""
    return f"numba {numba.__version__} {cpu_target.target_context.codegen().magic_tuple()}"


def build_for_cpu(program: Program, snapshot: Snapshot, key: str) -> tuple[CpuEntry, bytes | None]:
    """Compile the program. Give its entry point, and its bytes if another process can use them."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
    with global_compiler_lock:
        function, read = snapshot.finish(key), reader(program)
        body = njit(
            function, boundscheck=True, forceinline=True, no_cpython_wrapper=True, **options
        )

        def entry(words: bytes, start: int, stop: int) -> int:
            arguments, deadline = read(words)[2], _seconds() + PATIENCE
            for first in range(start, stop, ITEMS_BETWEEN_LOOKS):
                last = min(first + ITEMS_BETWEEN_LOOKS, stop)
                for i in range(first, last):
                    body(i, *arguments)
                if _seconds() > deadline:
                    return last
            return stop

        entry.__qualname__ = f"kernel_{key}"  # Code from other processes must not share a name.
        signature = types.int64(CPU_WORDS, types.int64, types.int64)
        compiled = njit(signature, nogil=True, **options)(entry).overloads[signature.args]
        # Numba refers to a large or strided global array by its address in this process.
        portable = not compiled.library.has_dynamic_globals
        return compiled.entry_point, _serialise(compiled) if portable else None


def _serialise(compiled: CompileResult) -> bytes:
    """Store a function without its modules, which Numba would import and which may be gone."""
    *parts, environments = compiled._reduce()
    copies = []
    for environment in environments:
        copies.append(copy := Environment({"__name__": __name__}))
        copy.consts[:], copy.env_name = environment.consts, environment.env_name
    return bytes(serialize.dumps((*parts, tuple(copies))))


def load_for_cpu(code: bytes) -> CpuEntry:
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        compiled = CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code))
    return compiled.entry_point  # type: ignore[no-any-return]
