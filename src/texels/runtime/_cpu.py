"""Compiling for the CPU, with Numba."""

import os
import pickle
from collections.abc import Callable
from typing import Any

from numba import njit, types
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target

from texels.runtime import _cache

Entry = Callable[[bytes, int, int], None]
WORDS = types.Bytes(types.uint8, 1, "C", readonly=True)

if hasattr(os, "register_at_fork"):
    # A child must not inherit a compiler that another thread is half way through using.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def processor() -> str:
    return str(cpu_target.target_context.codegen().magic_tuple())


def helper(function: Callable[..., Any]) -> Any:
    """A user's Python function, callable from an entry point, with its indices checked."""
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(function, boundscheck=True, forceinline=True, **options)


def _stored(compiled: CompileResult) -> bytes:
    """Numba would import each function's module on loading it, and a user's may not be there."""
    *parts, environments = compiled._reduce()
    homeless = []
    for environment in environments:
        homeless.append(copy := Environment({"__name__": __name__}))
        copy.consts[:], copy.env_name = environment.consts, environment.env_name
    return bytes(serialize.dumps((*parts, tuple(homeless))))


def compile_entry(make_entry: Callable[[], Any], digest: str | None) -> Entry:
    """Machine code for `entry(words, start, stop)`, which releases the GIL."""
    fresh: list[CompileResult] = []

    def build() -> CompileResult:
        entry = make_entry()
        entry.__qualname__ = f"kernel_{digest}"  # code from other processes must not share a name
        signature = types.void(WORDS, types.int64, types.int64)
        compiled = njit(signature, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(entry)
        fresh.append(compiled.overloads[signature.args])
        return fresh[0]

    with global_compiler_lock:
        if digest is None:
            return build().entry_point  # type: ignore[no-any-return]
        # This is Numba's own cache format. Its own keys miss a changed helper in another file.
        code = _cache.remembered(digest, lambda: _stored(build()))
        if not fresh:
            cpu_target.target_context.refresh()
            fresh.append(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code)))
        return fresh[0].entry_point  # type: ignore[no-any-return]
