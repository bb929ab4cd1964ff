"""The back ends, which turn a `Program` into LLVM IR and that into machine code."""

from texels.compiler.backends._cpu import CpuBackend, CpuEntry, processor_name
from texels.compiler.backends._cuda import CudaBackend

__all__ = ["CpuBackend", "CpuEntry", "CudaBackend", "processor_name"]
