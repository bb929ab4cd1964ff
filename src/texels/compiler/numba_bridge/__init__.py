"""The bridge to Numba, which types and compiles users' own kernels.

Importing this package imports Numba, so nothing does until a user's function needs it.
"""

from texels.compiler.numba_bridge import _vectors  # noqa: F401 (It registers them with Numba.)
from texels.compiler.numba_bridge._cpu import build_for_cpu, describe_cpu, load_for_cpu
from texels.compiler.numba_bridge._cuda import describe_cuda, to_ptx
from texels.compiler.numba_bridge._snapshot import Snapshot
from texels.compiler.numba_bridge._types import numba_type_of

__all__ = [
    "Snapshot",
    "build_for_cpu",
    "describe_cpu",
    "describe_cuda",
    "load_for_cpu",
    "numba_type_of",
    "to_ptx",
]
