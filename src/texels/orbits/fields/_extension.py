"""Continuing a function smoothly beyond the nodes at which it is known.

A spline rings beside a jump or a kink. If the nodes outside a plasma continue those inside, it
stays accurate up to the boundary.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

# In cells. The effect of the kink at the band's far side falls by 3.7 with each cell.
BAND = 10
# The weight of the first differences, which only keeps the equations from being singular.
SLOPE_WEIGHT = 1e-4


def extend_smoothly(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Replace the nodes of a 2D grid that are not `known`. `values` may have a last axis.

    Within a band around the known nodes, the sum of the squares of all third differences is made
    least, so a quadratic is continued exactly. Further nodes copy the nearest in the band.
    """
    region = ndimage.distance_transform_edt(~known) <= BAND
    free, flat = (region & ~known).ravel(), values.reshape(known.size, -1).astype(float)
    flat[~known.ravel()] = 0
    weights = {(3, 0): 1, (2, 1): 3**0.5, (1, 2): 3**0.5, (0, 3): 1}
    weights |= {(1, 0): SLOPE_WEIGHT, (0, 1): SLOPE_WEIGHT}
    if free.any():
        parts = [w * _differences(region, free, orders) for orders, w in weights.items()]
        equations = sparse.vstack(parts).tocsc()
        unknown = equations[:, free]
        factors = splu((unknown.T @ unknown).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        flat[free] = factors.solve(-(unknown.T @ (equations @ flat)))
    nearest = ndimage.distance_transform_edt(~region, return_distances=False, return_indices=True)
    return np.asarray(flat.reshape(values.shape)[tuple(nearest)])


def _differences(region: np.ndarray, free: np.ndarray, orders: tuple[int, int]) -> sparse.spmatrix:
    """Make a row for each difference that lies within the region and involves a free node."""
    stencil = np.outer(*(np.diff(np.eye(order + 1), order, axis=0) for order in orders))
    numbers = np.arange(region.size).reshape(region.shape)
    nodes = np.lib.stride_tricks.sliding_window_view(numbers, stencil.shape)
    nodes = nodes.reshape(-1, stencil.size)
    nodes = nodes[region.ravel()[nodes].all(axis=1) & free[nodes].any(axis=1)]
    entries = np.tile(stencil.ravel(), len(nodes)), nodes.ravel()
    starts = stencil.size * np.arange(len(nodes) + 1)
    return sparse.csr_matrix((*entries, starts), (len(nodes), region.size))
