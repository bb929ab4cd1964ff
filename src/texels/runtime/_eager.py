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

    @run_when_compiling
    def prepare() -> None:
        if not disabled and hasattr(sys.modules.get("torch._dynamo"), "disable"):
            disabled.append(sys.modules["torch"].compiler.disable(function))

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **named) if named else function(*arguments)  # type: ignore[call-arg]
        prepare()
        return (disabled[0] if disabled else function)(*arguments, **named)

    return call
