"""Arrays in and out, devices, threads, launching, the cache and timing.

None of it is public except through `texels` itself.
"""

from texels.runtime._arguments import KernelArgument, Packed, address_of, flat, flat_at, pack
from texels.runtime._arrays import (
    HOST,
    AnyArray,
    Call,
    Home,
    Library,
    Native,
    array_module,
    copy_into,
    home_of,
    library_of,
    move,
    register_library,
    to_host,
    wait,
)
from texels.runtime._checks import (
    first_true,
    not_negative,
    one_of,
    positive,
    shape_text,
    suggestion,
)
from texels.runtime._cuda import borrowed, on_stream, texture_object
from texels.runtime._devices import CPU, Device, check_fits, devices, resolve
from texels.runtime._eager import eager, run_when_compiling
from texels.runtime._kernel import Kernel, compiled
from texels.runtime._pool import run_chunks, set_threads, thread_count, uninterrupted
from texels.runtime._timing import Times, phase, timed
from texels.runtime._user import kernel

__all__ = [
    "CPU",
    "HOST",
    "AnyArray",
    "Call",
    "Device",
    "Home",
    "Kernel",
    "KernelArgument",
    "Library",
    "Native",
    "Packed",
    "Times",
    "address_of",
    "array_module",
    "borrowed",
    "check_fits",
    "compiled",
    "copy_into",
    "devices",
    "eager",
    "first_true",
    "flat",
    "flat_at",
    "home_of",
    "kernel",
    "library_of",
    "move",
    "not_negative",
    "on_stream",
    "one_of",
    "pack",
    "phase",
    "positive",
    "register_library",
    "resolve",
    "run_chunks",
    "run_when_compiling",
    "set_threads",
    "shape_text",
    "suggestion",
    "texture_object",
    "thread_count",
    "timed",
    "to_host",
    "uninterrupted",
    "wait",
]
