"""The CPU back end: object code from llvmlite, called through ctypes, which releases the GIL."""

import ctypes
import itertools
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding, ir

from texels.compiler._arguments import words_at
from texels.compiler._emitter import builder, emitting
from texels.compiler._program import Program
from texels.compiler._span import cpu_spans, cpu_teams
from texels.compiler._value import Value
from texels.compiler.backends import _llvm

CpuEntry = Callable[[bytes, int, int], bytes | int | None]
"""`entry(words, start, stop)` runs those items.

It gives an error's message, or the first item that it has not done, or `None`.
"""

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)
_INT64, _TEXT = ir.IntType(64), ir.IntType(8).as_pointer()
_library_numbers = itertools.count()


def processor_name() -> str:
    return str(binding.get_host_cpu_name())


@cache
def _features() -> str:
    return str(binding.get_host_cpu_features().flatten())


@cache
def _native_target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())


@cache
def _machine() -> Any:
    return _native_target().create_target_machine(
        processor_name(), _features(), opt=3, reloc="pic", codemodel="small"
    )


@cache
def _linker() -> Any:
    _native_target()
    return binding.create_lljit_compiler(use_jit_link=True)


class CpuBackend:
    capability = None

    @property
    def register_bytes(self) -> int:
        """The widest registers that the processor has, unless `TEXELS_VECTOR_BYTES` says otherwise."""
        widest = "64" if "+avx512bw" in _features() else "32" if "+avx," in _features() else "16"
        if (chosen := os.environ.get("TEXELS_VECTOR_BYTES") or widest) not in ("16", "32", "64"):
            raise ValueError(f"TEXELS_VECTOR_BYTES must be 16, 32 or 64, not {chosen!r}")
        return int(chosen)

    def describe(self) -> str:
        """Name everything outside texels that the machine code depends on."""
        return f"llvmlite {llvmlite.__version__} {processor_name()} {_features()} {self.register_bytes}"

    def emit_error(self, message: str) -> None:
        code, text = builder(), bytearray(message.encode() + b"\0")
        constant = ir.Constant(ir.ArrayType(ir.IntType(8), len(text)), text)
        stored = ir.GlobalVariable(code.module, constant.type, code.module.get_unique_name("error"))
        stored.linkage, stored.global_constant, stored.initializer = "private", True, constant
        code.ret(code.bitcast(stored, _TEXT))

    def trace(self, program: Program) -> str:
        """Run the program's body, and give the LLVM IR that it emits."""
        function = ir.Function(ir.Module(), ir.FunctionType(_TEXT, [_INT64] * 3), "kernel")
        code = ir.IRBuilder(function.append_basic_block())
        with emitting(code, self):
            address, start, stop = (Value(word, np.int64) for word in function.args)
            shape, _, arguments = program.read(words_at(address))
            for work in cpu_teams(start, stop) if program.team else cpu_spans(shape, start, stop):
                program.body(work, *arguments)
            code.ret(_TEXT(None))
        return str(function.module)

    def compile(self, text: str) -> bytes:
        """Turn LLVM IR into an object file."""
        with _llvm.lock:
            module, machine = _llvm.parse(text), _machine()
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            _llvm.optimise(module, machine)
            return bytes(machine.emit_object(module))

    def load(self, code: bytes) -> CpuEntry:
        """Link an object file into this process, where it stays while its entry point is held."""
        with _llvm.lock:
            contents = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
            name = f"kernel{next(_library_numbers)}"
            library = contents.export_symbol("kernel").link(_linker(), name)
        entry: Any = _ENTRY(library["kernel"])
        entry.library = library
        return entry  # type: ignore[no-any-return]
