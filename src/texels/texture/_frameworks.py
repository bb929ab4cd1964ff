"""Sampling under a library that records what is done: torch, JAX or Dask.

`interop` registers each. torch's compiler reads this file's code, so it keeps to plain Python.
"""

import importlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from texels.runtime import AnyArray, run_when_compiling, to_host

_ADAPTERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "dask": "dask"}
_OPTIONS = "ndim", "filter", "address", "fill", "origin", "spacing", "axes", "precision"


class Framework(NamedTuple):
    tracks: Callable[[AnyArray], bool]  # whether sampling must go through `sample`
    sample: Callable[[Any, AnyArray], AnyArray]
    is_abstract: Callable[[AnyArray], bool] = lambda _: False  # it has a shape, but no memory
    detached: Callable[[AnyArray], AnyArray] = lambda array: array


frameworks: dict[str, Framework] = {}


@run_when_compiling
def _adapter_for(module: str) -> str | None:
    name = _ADAPTERS.get(module.partition(".")[0])
    if name is not None and name not in frameworks:
        importlib.import_module(f"texels.interop._{name}_sampling")
    return name


def framework_of(array: AnyArray) -> Framework | None:
    name = _adapter_for(type(array).__module__)
    return None if name is None else frameworks[name]


def tracker_of(source: AnyArray, points: AnyArray) -> Framework | None:
    for array in (points,) if source is None else (points, source):
        framework = framework_of(array)
        if framework is not None and framework.tracks(array):
            return framework
    return None


def refuse_derivative(*_: Any) -> NoReturn:
    raise NotImplementedError("sampling is differentiable once, in reverse mode")


def _plain(number: Any) -> Any:
    return (
        {"real": number.real, "imag": number.imag}
        if isinstance(number, complex)
        else to_host(number).tolist()
    )


@run_when_compiling
def spelt(*values: Any, **named: Any) -> str:
    """A texture's options as text, which a framework can keep in its graph."""
    return json.dumps(dict(zip(_OPTIONS, values, strict=False), **named), default=_plain)


def options_of(spelling: str) -> dict[str, Any]:
    return dict(json.loads(spelling, object_hook=lambda d: complex(**d) if "imag" in d else d))
