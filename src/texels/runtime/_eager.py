"""Keeping torch's compiler out of a call."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def run_when_compiling(function: Callable[P, T]) -> Callable[P, T]:
    """Do as `torch.compiler.assume_constant_result` does, without importing torch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def eager(function: Callable[P, T]) -> Callable[P, T]:
    """Do as `torch.compiler.disable` does, without importing torch.

    Inside `torch.compile`, torch would rewrite the NumPy in every call beneath, Numba's included.
    """
    disabled: list[Any] = []

    # torch must not trace this: it would walk `sys.modules`, which its own imports change meanwhile.
    @run_when_compiling
    def has_compiler() -> bool:
        if "torch._dynamo" not in sys.modules:
            return False
        if not disabled and hasattr(sys.modules["torch._dynamo"], "disable"):
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return bool(disabled)

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        if has_compiler():
            return disabled[0](*arguments, **named)  # type: ignore[no-any-return]
        return function(*arguments, **named) if named else function(*arguments)  # type: ignore[call-arg]

    return call
