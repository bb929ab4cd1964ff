"""The state of a formula while it is traced: its target, its instructions and its open blocks."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from llvmlite import ir

Capability = tuple[int, int]


class Target(Protocol):
    """What a formula needs to know of the device that it is compiled for."""

    @property
    def capability(self) -> Capability | None:
        """The GPU's compute capability, or `None` on the CPU."""

    @property
    def register_bytes(self) -> int:
        """The width of the vector registers that kernels should fill."""

    def emit_error(self, message: str) -> None:
        """Emit code that leaves a CPU kernel, and raises `ValueError` in its caller."""


class Scope:
    """A branch or loop body. A value may be used only while the scope that made it is open."""

    __slots__ = ("construct", "is_open")

    def __init__(self, construct: str) -> None:
        self.construct, self.is_open = construct, False


class _Trace:
    def __init__(self, code: ir.IRBuilder, target: Target) -> None:
        self.code, self.target = code, target
        self.scopes: list[Scope] = []


_current = threading.local()


def _trace() -> _Trace:
    trace: _Trace | None = getattr(_current, "trace", None)
    if trace is None:
        raise RuntimeError("the kernel language can be used only inside a kernel's body")
    return trace


@contextmanager
def emitting(code: ir.IRBuilder, target: Target) -> Iterator[None]:
    """Send the instructions of the formulas that the block runs to `code`."""
    outer, _current.trace = getattr(_current, "trace", None), _Trace(code, target)
    try:
        with inside(Scope("another kernel")):
            yield
    finally:
        _current.trace = outer


@contextmanager
def inside(scope: Scope) -> Iterator[None]:
    """Open a scope for the length of the block."""
    scopes = _trace().scopes
    scope.is_open = True
    scopes.append(scope)
    yield  # A loop that is abandoned never comes back here, so the scope around it can tell.
    if scopes.pop() is not scope:
        raise TypeError(
            "a loop that runs in the kernel was left by break or return: "
            "use loop(), whose condition is tested in the kernel"
        )
    scope.is_open = False


class _NoTarget:
    capability, register_bytes = None, 32

    def emit_error(self, message: str) -> None: ...


@contextmanager
def dry_run() -> Iterator[None]:
    """Throw away the instructions of the block, which is run to learn the types of its results."""
    outer = getattr(_current, "trace", None)
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "dry_run")
    with emitting(
        ir.IRBuilder(function.append_basic_block()), outer.target if outer else _NoTarget()
    ):
        yield


def leave_kernel() -> None:
    """End this thread's work, with no error."""
    code = builder()
    returns = code.function.function_type.return_type
    code.ret_void() if returns == ir.VoidType() else code.ret(returns(None))
    code.position_at_end(code.append_basic_block())


def current_scope() -> Scope:
    return _trace().scopes[-1]


@contextmanager
def at_kernel_start() -> Iterator[None]:
    """Emit into the kernel's first block, whose values can be used everywhere."""
    trace = _trace()
    trace.scopes.append(trace.scopes[0])
    with trace.code.goto_entry_block():
        yield
    trace.scopes.pop()


def builder() -> ir.IRBuilder:
    return _trace().code


def target() -> Any:
    return _trace().target


def on_gpu() -> bool:
    """Whether the formula is being compiled for CUDA."""
    return _trace().target.capability is not None


def register_bytes() -> int:
    """Give the width of the CPU's vector registers: 16, 32 or 64 bytes."""
    return _trace().target.register_bytes


def call(name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C function, declaring it first if need be."""
    module = builder().module
    function = module.globals.get(name)
    if function is None:
        function = ir.Function(module, ir.FunctionType(returns, [a.type for a in arguments]), name)
    return builder().call(function, arguments)


def assembly(
    text: str, constraints: str, returns: ir.Type, *arguments: ir.Value, in_order: bool = False
) -> ir.Value:
    """Emit one line of PTX. It keeps its place if `in_order` is set or it returns nothing."""
    signature = ir.FunctionType(returns, [a.type for a in arguments])
    has_effect = in_order or returns == ir.VoidType()
    return builder().call(ir.InlineAsm(signature, text, constraints, has_effect), arguments)
