"""Telling from its parameters whether a user's function takes the coordinates, the time, or both."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

TIME_NAMES = "t", "time"


def _coordinate_names(ndim: int) -> str:
    return ", ".join("xyz"[:ndim])


def at_each_time(name: str, given: Any, ndim: int) -> Callable[[float], Any] | None:
    """Give the function that fixes a quantity's time, or `None` if it does not depend on time.

    It does if it is a function that needs one argument, or one more than there are axes, or that has
    a parameter named `t` alone or after the coordinates.
    """
    try:
        signature = inspect.signature(given)
    except (TypeError, ValueError):
        return None
    parameters = signature.parameters.values()
    positional = [p for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    needed = [p for p in positional if p.default is Parameter.empty]
    takes_any = any(p.kind is Parameter.VAR_POSITIONAL for p in parameters)
    time = next((p for p in parameters if p.name in TIME_NAMES), None)
    if time is None:
        if len(needed) == ndim + 1:
            return lambda t: lambda *coordinates: given(*coordinates, t)
        # SciPy's splines take the time and then `nu`, the order of a derivative.
        is_spline = [p.name for p in positional[1:2]] == ["nu"]
        if len(needed) == 1 and not takes_any and (len(positional) < ndim or is_spline):
            return lambda t: lambda *_: given(t)
        return None
    if isinstance(given, partial) and time.name in given.keywords:
        return None

    before = positional.index(time) if time in positional else len(positional)
    is_alone = not before and not takes_any and all(p is time for p in needed)
    if is_alone and time in positional:
        return lambda t: lambda *_: given(t)
    if is_alone:
        return lambda t: lambda *_: given(**{time.name: t})
    advice = f"its parameters must be (t), or ({_coordinate_names(ndim)}, t)"
    if before < ndim and not (takes_any and time not in positional):
        if (
            len(needed) > ndim
            or time not in positional
            or (len(positional) < ndim and not takes_any)
        ):
            raise TypeError(f"{name} takes {signature}, but {advice}")
        message = f"{name} is given {'xyz'[before]} as {time.name}. To depend on time, {advice}"
        warnings.warn(message, stacklevel=2)
        return None
    if time.default is not Parameter.empty and np.any(time.default):
        # As in `lambda x, y, t=flow.time: ...`, such a default is there to fix the time.
        message = f"{name} keeps its default {time.name}. To depend on time, remove that default"
        warnings.warn(message, stacklevel=2)
        return None
    if time.kind is Parameter.POSITIONAL_ONLY:
        return lambda t: lambda *coordinates: given(*coordinates, t)
    return lambda t: lambda *coordinates: given(*coordinates, **{time.name: t})


def warn_if_time_is_ignored(name: str, given: Any) -> None:
    """Warn of a parameter `t` in a function that is evaluated once and holds for the whole run."""
    try:
        signature = inspect.signature(given)
    except (TypeError, ValueError):
        return
    fixed = given.keywords if isinstance(given, partial) else {}
    if any(each in signature.parameters and each not in fixed for each in TIME_NAMES):
        warnings.warn(f"{name} cannot depend on time, so it is evaluated only once", stacklevel=2)


def call_on_grid(name: str, function: Callable[..., Any], coordinates: Sequence[np.ndarray]) -> Any:
    """Call a function of space on the grid that has these coordinates along each axis."""
    try:
        return function(*np.meshgrid(*coordinates, indexing="ij", sparse=True))
    except TypeError as error:
        raise TypeError(
            f"{name} failed as a function of arrays of {_coordinate_names(len(coordinates))}: {error}. "
            "Only a side's velocity, the force and a body's motion may depend on time, as t."
        ) from error
