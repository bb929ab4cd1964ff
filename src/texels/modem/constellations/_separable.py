"""Detecting that a constellation is separable: the product of a PAM on each of two axes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PamAxis:
    """The bits of a label that choose one component, I (0) or Q (1), and its `levels`.

    `levels` is indexed by those bits alone. `is_uniform` says that they are evenly spaced.
    """

    component: int
    bit_positions: tuple[int, ...]  # 0 is the label's most significant bit
    levels: np.ndarray
    is_uniform: bool


@dataclass(frozen=True)
class SeparableForm:
    """The axes of a constellation whose points have been multiplied by `rotation`."""

    rotation: complex
    axes: tuple[PamAxis, ...]


def bits_of(labels: np.ndarray, width: int) -> np.ndarray:
    """Return each label's bits along a new last axis, most significant first."""
    return np.asarray(labels[..., None] >> np.arange(width - 1, -1, -1) & 1)


def label_contributions(axis: PamAxis, width: int) -> np.ndarray:
    """Return what each of the axis's levels adds to a label of `width` bits."""
    weights = 1 << (width - 1 - np.array(axis.bit_positions))
    contributions: np.ndarray = bits_of(np.arange(len(axis.levels)), len(weights)) @ weights
    return contributions


def find_separable_form(points: np.ndarray, dtype: np.dtype) -> SeparableForm | None:
    """Return the constellation's axes, if it has any to within the rounding of `dtype`.

    Flipping one bit of label 0 moves the point along that bit's axis, which gives both the rotation
    to try and the axis of each bit.
    """
    width = len(points).bit_length() - 1
    if len(points) != 1 << width or len(np.unique(points)) < len(points):
        return None
    tolerance = 8 * np.finfo(dtype).eps * np.abs(points).max()
    bit_flips = points[1 << np.arange(width - 1, -1, -1)] - points[0]
    longest = bit_flips[np.abs(bit_flips).argmax()]
    for rotation in 1, abs(longest) / longest:
        rotated = (points * rotation).view(float).reshape(-1, 2)
        component_of_bit = np.abs((bit_flips * rotation).view(float).reshape(-1, 2)).argmax(axis=1)
        axes = [
            _axis(rotated[:, k], k, np.flatnonzero(component_of_bit == k), tolerance)
            for k in (0, 1)
        ]
        if axes[0] and axes[1]:
            return SeparableForm(
                rotation, tuple(axis for axis in axes if axis and axis.bit_positions)
            )
    return None


def _axis(
    values: np.ndarray, component: int, bit_positions: np.ndarray, tolerance: float
) -> PamAxis | None:
    """Return the axis if `values` depend only on the bits at these positions, or else `None`."""
    cube = values.reshape((2,) * (len(values).bit_length() - 1))
    levels = cube[tuple(slice(None if k in bit_positions else 1) for k in range(cube.ndim))]
    if np.abs(cube - levels).max() > tolerance:
        return None
    ascending = np.sort(levels.ravel())
    unevenness = np.abs(ascending - np.linspace(ascending[0], ascending[-1], len(ascending))).max()
    return PamAxis(
        component, tuple(bit_positions.tolist()), levels.ravel(), bool(unevenness <= tolerance)
    )
