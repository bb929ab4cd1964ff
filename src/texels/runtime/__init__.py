"""Arrays in and out, devices, threads, launching, the cache and timing.

None of it is public except through `texels` itself.
"""

from texels.runtime._arguments import (
    KernelArgument,
    Packed,
    Signature,
    address_of,
    flat,
    flat_at,
    pack,
)
from texels.runtime._arrays import (
    HOST,
    AnyArray,
    Library,
    Native,
    Placement,
    array_module,
    copy_into,
    library_of,
    move,
    placement_of,
    register_library,
    to_host,
    wait,
)
from texels.runtime._call import Call
from texels.runtime._checks import (
    as_number,
    first_true,
    not_negative,
    one_of,
    positive,
    real_number,
    shape_text,
    suggestion,
)
from texels.runtime._cuda import on_stream, texture_object, wrap_device_memory
from texels.runtime._devices import CPU, Device, check_fits, devices, resolve
from texels.runtime._eager import eager, run_when_compiling
from texels.runtime._fft import Transforms, fourier
from texels.runtime._kernel import Kernel, compiled
from texels.runtime._pages import prefaulted
from texels.runtime._plans import Variable, constant, is_observed, plan_of, planned
from texels.runtime._pool import run_chunks, set_threads, thread_count, uninterrupted
from texels.runtime._sequence import LaunchSequence, in_sequence, on_host
from texels.runtime._timing import Times, phase, timed
from texels.runtime._user import kernel

__all__ = [
    "CPU",
    "HOST",
    "AnyArray",
    "Call",
    "Device",
    "Kernel",
    "KernelArgument",
    "LaunchSequence",
    "Library",
    "Native",
    "Packed",
    "Placement",
    "Signature",
    "Times",
    "Transforms",
    "Variable",
    "address_of",
    "array_module",
    "as_number",
    "check_fits",
    "compiled",
    "constant",
    "copy_into",
    "devices",
    "eager",
    "first_true",
    "flat",
    "flat_at",
    "fourier",
    "in_sequence",
    "is_observed",
    "kernel",
    "library_of",
    "move",
    "not_negative",
    "on_host",
    "on_stream",
    "one_of",
    "pack",
    "phase",
    "placement_of",
    "plan_of",
    "planned",
    "positive",
    "prefaulted",
    "real_number",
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
    "wrap_device_memory",
]
