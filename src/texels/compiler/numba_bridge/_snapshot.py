"""`Snapshot`: a private copy of a user's function, and a digest of what it computes."""

import builtins
import cmath
import hashlib
import math
import operator
import os
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import builtin_registry

# Numba supplies the code for these, so their versions say all that there is to say of them.
_PACKAGES = "numpy", "numba", "texels"
_STANDARD_MODULES = builtins, cmath, math, operator, sys.modules["_operator"]
_CONSTANTS = int | float | complex | str | bytes | np.generic | np.dtype | None


class Snapshot:
    """A copy of a function, and of every helper, global and closure variable that it names.

    Numba freezes a helper's globals when it first compiles the helper, which may have been long
    ago. The copies are compiled afresh, so the code is what `digest` describes. The digest is `None`
    if the function uses anything whose changes could go unseen.
    """

    def __init__(self, function: Callable[..., None], check_bounds: bool) -> None:
        self._check_bounds = check_bounds
        self._notes = [sys.version, np.__version__, *_numba_settings()]
        self._is_complete = not _libraries_are_overloaded()
        self._copies: dict[Any, tuple[int, Any]] = {}
        self._functions: list[FunctionType] = []
        self._declared: list[tuple[Any, list[Any]]] = []
        self._body = self._blank_copy(function)
        self._fill(self._body, function)

    @property
    def digest(self) -> str | None:
        return hashlib.sha256(repr(self._notes).encode()).hexdigest() if self._is_complete else None

    def finish(self, suffix: str) -> FunctionType:
        """Give the copy, ready to compile. `suffix` keeps its symbols apart from other kernels'."""
        for function in self._functions:
            function.__qualname__ += f"_{suffix}"
        for dispatcher, signatures in self._declared:
            for signature in signatures:
                dispatcher.compile(signature)
            dispatcher.disable_compile()
        return self._body

    def _blank_copy(self, function: Any) -> FunctionType:
        cells = tuple(CellType() for _ in function.__closure__ or ())
        namespace = {"__name__": function.__module__}
        copy = FunctionType(function.__code__, namespace, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        self._functions.append(copy)
        return copy

    def _fill(self, copy: FunctionType, function: Any) -> None:
        names = _names(function.__code__)
        keywords = tuple(sorted((function.__kwdefaults__ or {}).items()))
        self._capture((function.__code__, function.__defaults__, keywords), names)
        for name in sorted(names & function.__globals__.keys()):
            self._notes.append(f"global {name}")
            copy.__globals__[name] = self._capture(function.__globals__[name], names)
        for cell, original in zip(copy.__closure__ or (), function.__closure__ or (), strict=True):
            cell.cell_contents = self._capture(original.cell_contents, names)

    def _capture(self, thing: Any, names: frozenset[str]) -> Any:
        """Note what `thing` is, and give what stands for it in the copy."""
        note = self._notes.append
        if isinstance(thing, _CONSTANTS):
            note(f"{type(thing)} {thing.tobytes() if isinstance(thing, np.generic) else thing!r}")
        elif isinstance(thing, np.ndarray):
            contents = hashlib.sha256(thing.tobytes()).hexdigest()
            note(f"{thing.dtype!r} {thing.shape} {thing.strides} {contents}")
        elif isinstance(thing, tuple):
            note(f"tuple {len(thing)} {getattr(thing, '_fields', '')}")
            parts = [self._capture(part, names) for part in thing]
            return tuple(parts) if type(thing) is tuple else tuple.__new__(type(thing), parts)
        elif isinstance(thing, CodeType):
            note(f"{thing.co_code!r} {thing.co_exceptiontable!r} {thing.co_argcount}")
            note(f"{thing.co_names} {thing.co_varnames} {thing.co_freevars} {thing.co_flags}")
            self._capture(thing.co_consts, names)
        elif _is_library(thing):
            note(f"{getattr(thing, '__module__', '')} {getattr(thing, '__name__', thing)}")
        elif isinstance(thing, CPUDispatcher | ModuleType):
            key = (thing, names) if isinstance(thing, ModuleType) else thing
            if key in self._copies:
                note(f"copy {self._copies[key][0]}")
            elif isinstance(thing, ModuleType):
                self._copy_module(thing, names)
            else:
                self._copy_helper(thing)
            return self._copies[key][1]
        else:
            self._is_complete = False
        return thing

    def _copy_module(self, module: ModuleType, names: frozenset[str]) -> None:
        copy = ModuleType(module.__name__)
        self._copies[module, names] = len(self._copies), copy
        found = [name for name in sorted(names) if hasattr(module, name)]
        self._notes.append(f"module {found}")
        for name in found:
            setattr(copy, name, self._capture(getattr(module, name), names))

    def _copy_helper(self, helper: Any) -> None:
        signatures = [] if helper._can_compile else helper.nopython_signatures
        self._notes.append(f"{sorted(helper.targetoptions.items())} {helper.locals} {signatures}")
        options = dict(helper.targetoptions)
        if self._check_bounds:
            options["boundscheck"] = True
        function = self._blank_copy(helper.py_func)
        copy = numba.jit(function, locals=helper.locals, **options)
        self._copies[helper] = len(self._copies), copy
        self._fill(function, helper.py_func)
        if signatures:
            self._declared.append((copy, signatures))


def _names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that the code names, in nested functions too."""
    inner = (_names(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset(code.co_names).union(*inner)


def _numba_settings() -> list[str]:
    return [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("NUMBA_")]


def _is_library_module(name: object) -> bool:
    """Whether this names a module that Numba implements. A user's module may have a standard name."""
    return (
        str(name).partition(".")[0] in _PACKAGES or sys.modules.get(str(name)) in _STANDARD_MODULES
    )


def _is_library(thing: Any) -> bool:
    if isinstance(thing, np.ufunc | numba.types.Type):
        return True
    if isinstance(thing, ModuleType):
        return _is_library_module(thing.__name__)
    is_named = isinstance(thing, type | FunctionType | BuiltinFunctionType | type(np.sum))
    return is_named and _is_library_module(thing.__module__)


def _libraries_are_overloaded() -> bool:
    """Whether code that we cannot see has taught Numba a library function, method or attribute."""
    templates = list(builtin_registry.attributes)
    for value, kind in builtin_registry.globals:
        if _is_library(value):
            templates += getattr(kind, "templates", ())
    implementations = filter(None, (getattr(t, "_overload_func", None) for t in templates))
    # The implementations that Numba generates belong to no module.
    return not all(_is_library_module(f.__module__ or "numba") for f in implementations)
