"""Finding that a table of points is the product of two axes, whoever made it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    """The bits that choose one component. `levels` is indexed by those bits alone."""

    component: int
    places: tuple[int, ...]  # 0 is the label's most significant bit
    levels: np.ndarray
    even: bool


@dataclass(frozen=True)
class Product:
    """A table whose points, multiplied by `turn`, take each component from its own bits."""

    turn: complex
    axes: tuple[Axis, ...]


def bits_of(labels: np.ndarray, width: int) -> np.ndarray:
    """Each label's bits along a new last axis, most significant first."""
    return np.asarray(labels[..., None] >> np.arange(width - 1, -1, -1) & 1)


def share_of_label(axis: Axis, width: int) -> np.ndarray:
    """What each of the axis's levels adds to a label of `width` bits."""
    weights = 1 << (width - 1 - np.array(axis.places))
    shares: np.ndarray = bits_of(np.arange(len(axis.levels)), len(weights)) @ weights
    return shares


def find_product(points: np.ndarray, dtype: np.dtype) -> Product | None:
    """The table's axes, if it has any to within the rounding of `dtype`."""
    width = len(points).bit_length() - 1
    if len(points) != 1 << width or len(np.unique(points)) < len(points):
        return None
    tolerance = 8 * np.finfo(dtype).eps * np.abs(points).max()
    flips = points[1 << np.arange(width - 1, -1, -1)] - points[0]
    longest = flips[np.abs(flips).argmax()]
    for turn in 1, abs(longest) / longest:
        turned = (points * turn).view(float).reshape(-1, 2)
        moved = np.abs((flips * turn).view(float).reshape(-1, 2)).argmax(axis=1)
        axes = [_axis(turned[:, k], k, np.flatnonzero(moved == k), tolerance) for k in (0, 1)]
        if axes[0] and axes[1]:
            return Product(turn, tuple(axis for axis in axes if axis and axis.places))
    return None


def _axis(values: np.ndarray, component: int, places: np.ndarray, tolerance: float) -> Axis | None:
    """The axis, if the values depend on the bits at these places and no others."""
    cube = values.reshape((2,) * (len(values).bit_length() - 1))
    own = cube[tuple(slice(None if k in places else 1) for k in range(cube.ndim))]
    if np.abs(cube - own).max() > tolerance:
        return None
    rising = np.sort(own.ravel())
    unevenness = np.abs(rising - np.linspace(rising[0], rising[-1], len(rising))).max()
    return Axis(component, tuple(places.tolist()), own.ravel(), bool(unevenness <= tolerance))
