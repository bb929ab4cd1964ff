"""What every kernel stands on. None of it is public but through `texels` itself.

docs/architecture.md explains formulas, and how to add a kernel.
"""

from texels.runtime._arguments import KernelArgument, Packed, address_of, flat, pack
from texels.runtime._arrays import (
    HOST,
    AnyArray,
    Call,
    Home,
    Library,
    Native,
    array_module,
    home_of,
    library_of,
    move,
    register_library,
    to_host,
    wait,
)
from texels.runtime._bridge import exposed
from texels.runtime._cuda import borrowed, on_stream, texture_object
from texels.runtime._devices import CPU, Device, check_fits, devices, resolve
from texels.runtime._emitter import on_gpu
from texels.runtime._errors import FormatError, one_of, shape_text
from texels.runtime._figures import drawing, plain
from texels.runtime._files import PathLike, check_writable, replacing
from texels.runtime._flow import choose, count, either, loop, repeat, require, when
from texels.runtime._kernel import Kernel, compiled
from texels.runtime._maths import (
    all_of,
    any_of,
    arctan2,
    bitwise_count,
    byteswap,
    clip,
    copysign,
    cos,
    exp,
    floor,
    fma,
    from_half,
    isfinite,
    isnan,
    log,
    maximum,
    minimum,
    rsqrt,
    sin,
    sqrt,
)
from texels.runtime._memory import Array, scratch, shared, texture_fetch
from texels.runtime._npy import is_npy, read_npy, write_npy
from texels.runtime._pool import run_chunks, set_threads, thread_count, uninterrupted
from texels.runtime._random import philox, uniform
from texels.runtime._series import fast_exp2, fast_log, on_circle
from texels.runtime._span import Group, Span, Team
from texels.runtime._tables import Table, as_text, read_table, read_text, write_table
from texels.runtime._timing import Times, phase, timed
from texels.runtime._tree import Static, map_leaves
from texels.runtime._user import kernel
from texels.runtime._value import Number, Value, cast, join_channels, join_lanes, transpose, where
from texels.runtime._vector import Complex, Vector, components_of, cross, dot, norm, vector
from texels.runtime._warp import run_of

__all__ = [
    "CPU",
    "HOST",
    "AnyArray",
    "Array",
    "Call",
    "Complex",
    "Device",
    "FormatError",
    "Group",
    "Home",
    "Kernel",
    "KernelArgument",
    "Library",
    "Native",
    "Number",
    "Packed",
    "PathLike",
    "Span",
    "Static",
    "Table",
    "Team",
    "Times",
    "Value",
    "Vector",
    "address_of",
    "all_of",
    "any_of",
    "arctan2",
    "array_module",
    "as_text",
    "bitwise_count",
    "borrowed",
    "byteswap",
    "cast",
    "check_fits",
    "check_writable",
    "choose",
    "clip",
    "compiled",
    "components_of",
    "copysign",
    "cos",
    "count",
    "cross",
    "devices",
    "dot",
    "drawing",
    "either",
    "exp",
    "exposed",
    "fast_exp2",
    "fast_log",
    "flat",
    "floor",
    "fma",
    "from_half",
    "home_of",
    "is_npy",
    "isfinite",
    "isnan",
    "join_channels",
    "join_lanes",
    "kernel",
    "library_of",
    "log",
    "loop",
    "map_leaves",
    "maximum",
    "minimum",
    "move",
    "norm",
    "on_circle",
    "on_gpu",
    "on_stream",
    "one_of",
    "pack",
    "phase",
    "philox",
    "plain",
    "read_npy",
    "read_table",
    "read_text",
    "register_library",
    "repeat",
    "replacing",
    "require",
    "resolve",
    "rsqrt",
    "run_chunks",
    "run_of",
    "scratch",
    "set_threads",
    "shape_text",
    "shared",
    "sin",
    "sqrt",
    "texture_fetch",
    "texture_object",
    "thread_count",
    "timed",
    "to_host",
    "transpose",
    "uniform",
    "uninterrupted",
    "vector",
    "wait",
    "when",
    "where",
    "write_npy",
    "write_table",
]
