"""Where a formula's instructions go while it is being compiled."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

_current = threading.local()


@contextmanager
def emitting(code: ir.IRBuilder, context: Any) -> Iterator[None]:
    """Send instructions to `code`, for the target of Numba's `context`."""
    outer = getattr(_current, "state", None)
    _current.state = code, context
    try:
        yield
    finally:
        _current.state = outer


def builder() -> ir.IRBuilder:
    return _current.state[0]


def context() -> Any:
    return _current.state[1]


def on_gpu() -> bool:
    """Whether the formula is being compiled for CUDA."""
    return bool(builder().module.triple.startswith("nvptx"))


def target_gpu(capability: tuple[int, int]) -> None:
    _current.capability = capability


def gpu_capability() -> tuple[int, int]:
    """Of the GPU that the formula is being compiled for."""
    return _current.capability  # type: ignore[no-any-return]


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
    """One line of PTX. It is kept in its place if that is asked for, or it returns nothing."""
    signature = ir.FunctionType(returns, [a.type for a in arguments])
    line = ir.InlineAsm(
        signature, text, constraints, side_effect=in_order or returns == ir.VoidType()
    )
    return builder().call(line, arguments)
