"""How the sides and obstacles that are given to `Solver.load` differ from the saved ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from texels.fluid._setup import Setup, Side, side_name
from texels.fluid.bodies._body import Harmonic, SampledBody
from texels.fluid.files._netcdf import Checkpoint

# Lengths that differ by less than this fraction of a cell are the same.
TOLERANCE = 1e-3


def _is_near(a: Any, b: Any, tolerance: float) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-6, tolerance)


def _is_same_side(old: Side, new: Side) -> bool:
    if isinstance(old, str) or isinstance(new, str):
        return old == new
    is_alike = type(old) is type(new) and old.scalars == new.scalars
    return is_alike and np.allclose(old.velocity, new.velocity, 1e-5, 0)


def _body_differences(saved: Checkpoint, k: int, new: SampledBody) -> Iterator[str]:
    old: Any = saved.setup.obstacles[k]
    tolerance = TOLERANCE * min(saved.setup.domain.spacing)
    if not all(_is_near(a, b, tolerance) for a, b in zip(old.shape, new.shape, strict=True)):
        yield "has another shape"
    elif not _is_near(old.centre, new.centre, tolerance):
        yield "has another centre"
    if old.scalars != new.scalars:
        yield f"holds the scalars {new.scalars}, not {old.scalars}"
    placement = saved.restart.placements.get(new.name)
    moved = any(not isinstance(f, Harmonic) or not f.is_constant for f in (old.position, old.angle))
    if placement and new.travel(new.coordinates(saved.time) - placement) > tolerance:
        yield f"is somewhere else at t = {saved.time:g}"
    elif moved and not new.moves:
        yield "no longer moves"


def differences(saved: Checkpoint, setup: Setup) -> Iterator[str]:
    """Describe each side and obstacle of a set-up that is not as it was saved."""
    for axis, end in np.ndindex(setup.domain.ndim, 2):
        if not _is_same_side(saved.setup.sides[axis][end], setup.sides[axis][end]):
            yield f"{side_name(axis, end)} is not the saved one"
    for k, (old, new) in enumerate(zip(saved.setup.obstacles, setup.obstacles, strict=True)):
        if isinstance(new, SampledBody):
            if isinstance(old, np.ndarray):
                yield f"obstacle {k} is a Body, not a plain obstacle"
            else:
                yield from (f"obstacle {k} {each}" for each in _body_differences(saved, k, new))
        elif not isinstance(old, np.ndarray):
            yield f"obstacle {k} is a plain obstacle, not a Body"
        elif not np.allclose(old, new, 1e-5, TOLERANCE * min(setup.domain.spacing)):
            yield f"obstacle {k} has another shape"
