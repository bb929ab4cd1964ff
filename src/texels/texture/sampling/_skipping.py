"""`missing="skip"` inside a kernel: leaving NaN texels out, and renormalising the weights.

The result is the quotient of two ordinary samples: that of the texels with 0 for each missing one,
and that of their presence, which is 1 or 0.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from texels.compiler import Value, isfinite, isnan, join_channels, where
from texels.texture._axis import NAN
from texels.texture.sampling._jets import Jet, splits, value_of
from texels.texture.sampling._texels import TexelGrid

Grid = TypeVar("Grid", bound=TexelGrid)


def _is_missing(grid: TexelGrid, texels: Value) -> Value:
    if len(grid.fill) == 1:
        return isnan(texels)
    return isnan(texels) | isnan(texels.shuffle([k ^ 1 for k in range(texels.size)], texels.lanes))


def presence(grid: Grid) -> Grid:
    """Give the grid whose texels are 1 where this one's are present, and 0 elsewhere."""
    return replace(grid, transform=lambda v: (~_is_missing(grid, v)).astype(v.dtype))


def _less(grid: Grid, level: Value | None) -> Grid:
    """Give the grid of the present texels less a level, with 0 for the missing ones."""

    def transform(texels: Value) -> Value:
        offset = 0 if level is None else join_channels([level] * (texels.channels // grid.width))
        return where(_is_missing(grid, texels), 0, texels - offset)

    return replace(grid, transform=transform)


def renormalised(grid: Grid, jet_of: Callable[[Grid, int], Jet], order: int, least: float) -> Jet:
    """Give the jet without the missing texels, or NaN where the rest weigh no more than `least`.

    A first estimate is taken from the texels, so that equal ones give exactly their value.
    """
    weights = jet_of(presence(grid), order)
    total = where(value_of(weights) > least, value_of(weights), NAN)
    estimate = value_of(jet_of(_less(grid, None), 0)) / total
    estimate = where(isfinite(estimate), estimate, 0)
    sums, jet = jet_of(_less(grid, estimate), order), Jet()
    for orders in sorted(sums, key=sum):  # This is Leibniz's rule for sums = weights × jet.
        known = (n * weights[first] * jet[rest] for n, first, rest in splits(orders) if any(first))
        jet[orders] = (sums[orders] - sum(known)) / total
    return {orders: d if any(orders) else d + estimate for orders, d in jet.items()}
