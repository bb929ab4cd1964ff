"""The CUDA back end: LLVM IR to PTX through NVIDIA's libNVVM, and then to a cubin.

llvmlite's own NVPTX target gives kernels of the same speed on an H100, to within 8% either way. It
would still need NVIDIA's linker and libdevice, and it knows only the GPUs that its LLVM does.
"""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np
from llvmlite import ir

from texels.compiler._emitter import Capability, emitting
from texels.compiler._program import Program
from texels.compiler._span import gpu_span, gpu_team
from texels.compiler._value import INT32, Value

_TRIPLE = "nvptx64-nvidia-cuda"
_DATA_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-"
    "v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
)


@cache
def _libdevice() -> bytes:
    """NVIDIA's library of mathematical functions, as LLVM bitcode."""
    from cuda.pathfinder import find_bitcode_lib

    return Path(find_bitcode_lib("device")).read_bytes()


@dataclass(frozen=True)
class CudaBackend:
    capability: Capability
    register_bytes = 32  # A GPU thread has one lane, whatever a kernel asks for.

    def describe(self) -> str:
        """Name everything outside texels that the machine code depends on."""
        from cuda.bindings import nvvm

        versions = llvmlite.__version__, nvvm.version(), zlib.crc32(_libdevice())
        return f"CUDA {self.capability} {versions}"

    def emit_error(self, message: str) -> None:
        raise NotImplementedError("a GPU kernel cannot raise an error")

    def trace(self, program: Program) -> str:
        """Run the program's body, and give the LLVM IR that it emits."""
        module = ir.Module()
        module.triple, module.data_layout = _TRIPLE, _DATA_LAYOUT
        block = ir.ArrayType(ir.IntType(64), program.word_count)
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [block]), "kernel")
        code = ir.IRBuilder(function.append_basic_block())
        with emitting(code, self):
            codes = (code.extract_value(function.args[0], k) for k in range(block.count))
            shape, first_blocks, arguments = program.read(Value(c, np.int64) for c in codes)
            work = [gpu_team(program.threads)] if program.team else gpu_span(shape, first_blocks)
            for part in work:
                program.body(part, *arguments)
            code.ret_void()
            resident = program.resident
            blocks = resident(*arguments) if callable(resident) else resident
        bounds = {"maxntidx": program.threads, "minctasm": blocks} if blocks else {}
        for name, number in {"kernel": 1, **bounds}.items():
            module.add_named_metadata("nvvm.annotations", [function, name, INT32(number)])
        module.add_named_metadata("nvvmir.version", [INT32(2), INT32(0)])
        return str(module)

    def to_ptx(self, text: str) -> str:
        from cuda.bindings import nvvm

        program = nvvm.create_program()
        try:
            nvvm.add_module_to_program(program, text.encode(), len(text), "kernel")
            nvvm.lazy_add_module_to_program(program, _libdevice(), len(_libdevice()), "libdevice")
            options = ["-arch=compute_{}{}".format(*self.capability)]
            try:
                nvvm.compile_program(program, len(options), options)
            except nvvm.nvvmError:
                log = bytearray(nvvm.get_program_log_size(program))
                nvvm.get_program_log(program, log)
                raise RuntimeError(f"NVVM cannot compile a kernel: {log.decode()}") from None
            ptx = bytearray(nvvm.get_compiled_result_size(program))
            nvvm.get_compiled_result(program, ptx)
        finally:
            nvvm.destroy_program(program)
        return ptx.rstrip(b"\0").decode()

    def to_cubin(self, ptx: str) -> bytes:
        """Turn PTX into machine code. The PTX itself can be too new for the driver."""
        from cuda.core import Linker, LinkerOptions, ObjectCode

        options = LinkerOptions(arch="sm_{}{}".format(*self.capability))
        return bytes(Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code)

    def compile(self, text: str) -> bytes:
        """Turn LLVM IR into a cubin, whose function is named "kernel"."""
        return self.to_cubin(self.to_ptx(text))
