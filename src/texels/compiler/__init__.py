"""The kernel language and its back ends. None of it is public.

docs/architecture.md explains the language, and how to add a kernel.
"""

from texels.compiler._arguments import ArgumentType, ArrayType, VariableType, argument_type
from texels.compiler._emitter import on_gpu, register_bytes
from texels.compiler._flow import choose, count, either, loop, repeat, require, when
from texels.compiler._maths import (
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
    rint,
    rsqrt,
    sin,
    sqrt,
)
from texels.compiler._memory import WIDEST_ACCESS, Array, scratch, shared, texture_fetch
from texels.compiler._program import Program
from texels.compiler._span import LaneGroup, PreparedBlock, Span, Team
from texels.compiler._tree import Branch, Constant, Static, exposed, map_leaves
from texels.compiler._value import Number, Value, cast, join_channels, join_lanes, transpose, where
from texels.compiler._vector import Complex, Vector, components_of, cross, dot, norm, vector
from texels.compiler.algorithms._random import philox, uniform
from texels.compiler.algorithms._search import last_not_above
from texels.compiler.algorithms._series import fast_exp2, fast_log, on_circle
from texels.compiler.algorithms._warp import sum_over_threads, warp_segment
from texels.compiler.backends import CpuBackend, CpuEntry, CudaBackend, processor_name

__all__ = [
    "WIDEST_ACCESS",
    "ArgumentType",
    "Array",
    "ArrayType",
    "Branch",
    "Complex",
    "Constant",
    "CpuBackend",
    "CpuEntry",
    "CudaBackend",
    "LaneGroup",
    "Number",
    "PreparedBlock",
    "Program",
    "Span",
    "Static",
    "Team",
    "Value",
    "VariableType",
    "Vector",
    "all_of",
    "any_of",
    "arctan2",
    "argument_type",
    "bitwise_count",
    "byteswap",
    "cast",
    "choose",
    "clip",
    "components_of",
    "copysign",
    "cos",
    "count",
    "cross",
    "dot",
    "either",
    "exp",
    "exposed",
    "fast_exp2",
    "fast_log",
    "floor",
    "fma",
    "from_half",
    "isfinite",
    "isnan",
    "join_channels",
    "join_lanes",
    "last_not_above",
    "log",
    "loop",
    "map_leaves",
    "maximum",
    "minimum",
    "norm",
    "on_circle",
    "on_gpu",
    "philox",
    "processor_name",
    "register_bytes",
    "repeat",
    "require",
    "rint",
    "rsqrt",
    "scratch",
    "shared",
    "sin",
    "sqrt",
    "sum_over_threads",
    "texture_fetch",
    "transpose",
    "uniform",
    "vector",
    "warp_segment",
    "when",
    "where",
]
