"""Sampling under a library that records what is done: torch, JAX or Dask.

`interop` registers each. torch's compiler reads this file's code, so it keeps to plain Python.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import AnyArray, run_when_compiling

_ADAPTERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "dask": "dask"}


class Framework(NamedTuple):
    """How a texture works on one library's arrays. One with no `splat` only samples values.

    The values are the library's own array if the texture was made from one, or else a native array.
    """

    tracks: Callable[[AnyArray], bool]  # whether work on the array must go through these functions
    sample: Callable[[AnyArray, AnyArray, str], AnyArray]  # of values, points and options
    splat: Callable[[AnyArray, AnyArray, AnyArray, str], AnyArray] | None = None
    is_abstract: Callable[[AnyArray], bool] = lambda _: False  # it has a shape, but no memory
    detached: Callable[[AnyArray], AnyArray] = lambda array: array
    needs_gradient: Callable[[AnyArray], bool] = lambda _: False
    xp: Any = None  # its module of functions with NumPy's names
    asarray: Any = None  # of an array, and of others whose device it should take
    astype: Any = None  # of an array and a NumPy type
    descriptor: Any = None  # of its values and their options

    def owns(self, array: AnyArray) -> bool:
        return framework_of(array) is self

    def is_recorded(self, array: AnyArray) -> bool:
        """Whether a result that depends on the array must be made by the framework's operations."""
        return self.owns(array) and (self.is_abstract(array) or self.needs_gradient(array))


frameworks: dict[str, Framework] = {}


@run_when_compiling
def _adapter_for(module: str) -> str | None:
    name = _ADAPTERS.get(module.partition(".")[0])
    if name is not None and name not in frameworks:
        importlib.import_module(f"texels.interop.{name}")
    return name


def framework_of(array: AnyArray) -> Framework | None:
    name = _adapter_for(type(array).__module__)
    return None if name is None else frameworks[name]


def tracker_of(*arrays: AnyArray) -> Framework | None:
    """Give the framework that must see what is done with any of these arrays."""
    for array in arrays:
        if array is not None and type(array) is not np.ndarray:
            framework = framework_of(array)
            if framework is not None and framework.tracks(array):
                return framework
    return None
