"""Making one wall from the units of a limiter, such as a first wall, a divertor and an antenna."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from texels.orbits.fields._polygons import encloses, side_lengths, signed_area
from texels.orbits.files._columns import Warn

WIDE_GAP = 0.1  # of the limiter's size


def wall_from_units(closed: list[np.ndarray], sections: list[np.ndarray], warn: Warn) -> np.ndarray:
    """Give the innermost contour around the middle, of the closed units and the joined open ones."""
    contours = [*closed, *_joined(list(_without_overlaps(sections)), warn)]
    if len(contours) < 2:
        return contours[0] if contours else np.empty((0, 2))
    warn(f"its limiter has {len(contours)} separate contours; only that around the plasma is used")
    contours.sort(key=lambda each: abs(signed_area(each)))
    centre = _middle(contours)
    return next((each for each in contours if encloses(each, *centre)), contours[-1])


def _middle(outlines: list[np.ndarray]) -> np.ndarray:
    points = np.vstack(outlines)
    return np.asarray((points.min(0) + points.max(0)) / 2)


def _without_overlaps(sections: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Trim from each section's ends the sides that an earlier section has too."""
    seen = set[frozenset[tuple[float, ...]]]()
    for points in sections:
        sides = [frozenset(pair) for pair in pairwise(map(tuple, points))]
        new = [k for k, side in enumerate(sides) if len(side) == 2 and side not in seen]
        seen.update(sides)
        if new or not sides:
            yield points[new[0] : new[-1] + 2] if new else points


def _joined(sections: list[np.ndarray], warn: Warn) -> Iterator[np.ndarray]:
    """Chain sections by their nearest ends, until a chain around the plasma is nearest to itself."""
    if not sections:
        return
    centre, size = _middle(sections), np.ptp(np.vstack(sections), axis=0).max()
    sections.sort(key=lambda each: -side_lengths(each)[:-1].sum())
    ends = np.array([each[[0, -1]] for each in sections])
    while sections:
        chain, ends = sections.pop(0), ends[1:]
        while sections:
            gaps = np.linalg.norm(ends[:, :, None] - chain[[0, -1]], axis=-1)
            if np.hypot(*(chain[0] - chain[-1])) <= gaps.min() and encloses(chain, *centre):
                break
            if gaps.min() > WIDE_GAP * size:
                warn(f"the units of its limiter are joined across a gap of {gaps.min():.2g} m")
            nearest, by_last, at_last = np.unravel_index(gaps.argmin(), gaps.shape)
            section, ends = sections.pop(nearest), np.delete(ends, nearest, axis=0)
            section = section[::-1] if by_last == at_last else section
            chain = np.vstack([chain, section] if at_last else [section, chain])
        yield chain
