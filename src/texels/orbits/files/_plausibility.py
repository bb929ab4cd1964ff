"""Finding a number that a damaged equilibrium file holds, and that no real one could.

One such number is enough to make a spline overflow, or to make the field so strong that a trace
would take for ever.
"""

import numpy as np

# No quantity of an equilibrium reaches this in SI, and products of a few such stay finite.
MAX_MAGNITUDE = 1e30
# A node of psi or F may lie this many times further out than 95% of the nodes do. In seven real
# equilibria, one of them with coils inside its grid, the furthest lay 2.1 times as far.
MAX_GEQDSK_OUTLIER = 100
# A table may hold a dipole, whose flux grows without limit towards the origin.
MAX_TABLE_OUTLIER = 1000
# The most that a grid's width and height may differ by, and that either may differ from its distance
# to the origin. Kernels look up their cell in float32.
MAX_GRID_RATIO = 1e4
MIN_GRID_SIZE = 1e-9  # in metres


def find_outlier(values: np.ndarray, centre: float, max_ratio: float) -> int | None:
    """Give the flat index of the value that is furthest from `centre`, if it is implausibly far."""
    distance = abs(values - centre)
    usual = np.percentile(distance, 95, method="lower")
    is_outlier = usual > 0 and distance.max() > max_ratio * usual
    return int(distance.argmax()) if is_outlier else None


def grid_fault(R: np.ndarray, Z: np.ndarray) -> str | None:
    """Say what is wrong with the extent of a grid that has these ascending axes, if anything is."""
    size, furthest = min(R[-1] - R[0], Z[-1] - Z[0]), abs(np.concatenate([R, Z])).max()
    if size >= MIN_GRID_SIZE and furthest <= MAX_GRID_RATIO * size:
        return None
    return (
        f"the grid, with R from {R[0]:g} to {R[-1]:g} m and Z from {Z[0]:g} to {Z[-1]:g} m, "
        "is too thin to be right"
    )
