"""A digest of what a user's function computes, so that its compiled form can be cached."""

import hashlib
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_STABLE_PACKAGES = {"numpy", "numba", "texels", *sys.stdlib_module_names}


class _UnknownError(Exception):
    """The function uses something whose changes would go unseen."""


def fingerprint(function: FunctionType) -> str | None:
    """It covers the code, and every global, closure and helper that the code names."""
    try:
        text = "\n".join(_describe(function, frozenset(), set()))
    except _UnknownError:
        return None
    return hashlib.sha256(f"{np.__version__}{text}".encode()).hexdigest()


def _names(code: CodeType) -> frozenset[str]:
    inner = (_names(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset(code.co_names).union(*inner)


def _describe(thing: Any, names: frozenset[str], seen: set[Any]) -> Iterator[str]:
    parts: Any = ()
    if isinstance(thing, int | float | complex | str | bytes | np.generic | np.dtype | None):
        yield f"{type(thing)} {thing!r}"
    elif isinstance(thing, np.ndarray):
        yield f"{thing.dtype} {thing.shape} {hashlib.sha256(thing.tobytes()).hexdigest()}"
    elif isinstance(thing, tuple):
        yield f"tuple {len(thing)} {getattr(thing, '_fields', '')}"
        parts = thing
    elif isinstance(thing, CodeType):
        yield f"{thing.co_code!r} {thing.co_names} {thing.co_varnames} {thing.co_argcount}"
        parts = thing.co_consts
    elif hasattr(thing, "py_func"):
        yield f"{sorted(thing.targetoptions.items())} {thing.locals}"
        parts = (thing.py_func,)
    elif (id(thing), names) in seen:
        yield f"again {thing.__name__}"
    elif _is_stable(thing):
        yield f"{getattr(thing, '__module__', '')} {getattr(thing, '__name__', thing)}"
    elif isinstance(thing, ModuleType):
        seen.add((id(thing), names))
        parts = [item for item in sorted(vars(thing).items()) if item[0] in names]
    elif isinstance(thing, FunctionType):
        seen.add((id(thing), names))
        names = _names(thing.__code__)
        used = [(name, thing.__globals__[name]) for name in sorted(names & set(thing.__globals__))]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        parts = thing.__code__, thing.__defaults__, *used, *cells
    else:
        raise _UnknownError
    for part in parts:
        yield from _describe(part, names, seen)


def _is_stable(thing: Any) -> bool:
    if isinstance(thing, np.ufunc) or type(thing).__module__.startswith("numba.core.types"):
        return True
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0] in _STABLE_PACKAGES
    named = isinstance(thing, type | FunctionType | BuiltinFunctionType | type(np.sum))
    return named and str(thing.__module__).partition(".")[0] in _STABLE_PACKAGES
