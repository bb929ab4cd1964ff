"""Checking the arrays from which a user makes a field or a plasma."""

import numpy as np

from texels.orbits.files._plausibility import MAX_MAGNITUDE
from texels.runtime import AnyArray, first_true, to_host
from texels.texture import NEARLY_EVEN


def finite_array(name: str, given: AnyArray) -> np.ndarray:
    """Copy real numbers to the host in float64, and refuse any that no real field could hold."""
    array = to_host(given)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    array = array.astype(float)
    if (at := first_true(np.atleast_1d(~(abs(array) < MAX_MAGNITUDE)))) is not None:
        raise ValueError(
            f"{name} must be finite, but is {np.atleast_1d(array)[at]:g} at {list(at)}"
        )
    return array


def even_axis(name: str, given: AnyArray, least: int) -> np.ndarray:
    """Check that there are at least so many nodes, and that they rise in even steps."""
    nodes = finite_array(name, given)
    if nodes.ndim != 1 or len(nodes) < least:
        raise ValueError(
            f"{name} must be a row of {least} or more nodes, not of shape {nodes.shape}"
        )
    even, step = np.linspace(nodes[0], nodes[-1], len(nodes), retstep=True)
    if len(nodes) > 1 and not abs(even - nodes).max() < NEARLY_EVEN * step:
        raise ValueError(f"{name} must rise in even steps")
    return even
