"""Keeping torch's compiler out of a call."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def eager(function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compiler.disable`, without importing torch.

    Inside `torch.compile`, torch would rewrite the NumPy in every call beneath, Numba's included.
    """
    disabled: list[Any] = []

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        if not disabled and hasattr(dynamo := sys.modules.get("torch._dynamo"), "disable"):
            disabled.append(dynamo.disable(function))  # type: ignore[union-attr]
        return (disabled[0] if disabled else function)(*arguments, **named)

    return call
