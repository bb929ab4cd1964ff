"""What a flow is made of, as users describe it, and the checking of that."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from texels.runtime import not_negative, one_of, to_host
from texels.texture import per_axis

Spatial: TypeAlias = Any
"""A constant, an array at the cell centres, or a function of arrays of x, y (and z)."""

AXES = "xyz"
# Signed distances are held in float32, in which the sum of two this large is still finite.
MAX_DISTANCE = np.float64(1e38)
NAMED_SIDES = "periodic", "no-slip", "free-slip", "outflow"
# These name other things in saved files and in pictures, so no scalar may have them.
RESERVED_NAMES = {
    *AXES,
    "velocity",
    "pressure",
    "time",
    "speed",
    "vorticity",
    "component",
    "solid",
    "restart",
}


@dataclass(frozen=True, eq=False)
class Wall:
    """A side that the fluid sticks to. It may slide along itself, and hold scalars at set values."""

    velocity: Spatial = 0.0
    scalars: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inflow:
    """A side with a set velocity. The scalars that it does not name come in at zero."""

    velocity: Spatial
    scalars: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scalar:
    """Something that the flow carries, such as dye or temperature.

    `source` is added per unit time. `buoyancy` is the acceleration that one unit of it gives.
    """

    initial: Spatial = 0.0
    source: Spatial = 0.0
    buoyancy: float | Sequence[float] = 0.0
    diffusivity: float = 0.0


Side: TypeAlias = str | Wall | Inflow


def evaluate_on_grid(
    name: str,
    given: Spatial,
    coordinates: Sequence[np.ndarray],
    vector: bool = False,
    copy: bool = False,
) -> np.ndarray:
    """Give a quantity on the grid that has these coordinates along each axis.

    A constant takes no memory. With `vector` it has a last axis of components, and with `copy` it
    does not share the caller's memory.
    """
    shape = tuple(map(len, coordinates)) + (len(coordinates),) * vector
    if callable(given):
        given = given(*np.meshgrid(*coordinates, indexing="ij", sparse=True))
        if vector and isinstance(given, tuple | list):
            given = np.stack(np.broadcast_arrays(*map(to_host, given)), axis=-1)
    values = to_host(given)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {values.dtype}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite everywhere")
    has_components = values.shape[-1:] == shape[-1:] or not vector or not values.any()
    if has_components and values.ndim in (0, vector, len(shape)):
        try:
            return np.broadcast_to(values.copy() if copy else values, shape)
        except ValueError:
            pass
    constant = f"{len(coordinates)} components" if vector else "a number"
    raise ValueError(f"{name} has shape {values.shape}; it must be {constant}, or of shape {shape}")


@dataclass(frozen=True, eq=False)
class Domain:
    """The box and its cells."""

    shape: tuple[int, ...]
    size: tuple[float, ...]

    @classmethod
    def checked(cls, shape: Sequence[int], size: float | Sequence[float] | None) -> Domain:
        """Check a user's shape and size. By default cells are square, and the longest side is 1."""
        try:
            cells = tuple(map(operator.index, shape))
        except TypeError:
            raise TypeError(f"shape must be 2 or 3 whole numbers, not {shape!r}") from None
        if len(cells) not in (2, 3) or min(cells) < 1:
            raise ValueError(f"shape must be 2 or 3 positive numbers of cells, not {shape}")
        lengths = per_axis(
            "size", np.divide(cells, max(cells)) if size is None else size, len(cells)
        )
        if min(lengths) <= 0:
            raise ValueError(f"size must be positive, not {size}")
        return cls(cells, tuple(lengths))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(length / n for length, n in zip(self.size, self.shape, strict=True))

    def centres(self) -> list[np.ndarray]:
        """Give the coordinates of the cell centres along each axis."""
        return [(np.arange(n) + 0.5) * h for n, h in zip(self.shape, self.spacing, strict=True)]

    def centres_except(self, axis: int, positions: np.ndarray) -> list[np.ndarray]:
        """Give the coordinates of the cell centres, but with `positions` along one axis."""
        return [positions if k == axis else centres for k, centres in enumerate(self.centres())]


def checked_sides(
    sides: Any, domain: Domain, scalars: Mapping[str, Scalar], obstacles: list[np.ndarray]
) -> list[tuple[Side, Side]]:
    """Give (low, high) for each axis. No-slip becomes a `Wall`, and velocities become arrays."""
    axes = sides if isinstance(sides, list | tuple) else [sides] * domain.ndim
    if len(axes) != domain.ndim:
        raise ValueError(
            f"sides has {len(axes)} entries, but needs one for each of {domain.ndim} axes"
        )
    checked = []
    for axis, entry in enumerate(axes):
        pair = entry if isinstance(entry, list | tuple) else [entry] * 2
        if len(pair) != 2:
            raise ValueError(f"the sides of {AXES[axis]} must be a pair: low, high")
        low, high = (
            _checked_side(side, domain, axis, end, scalars) for end, side in enumerate(pair)
        )
        if (low == "periodic") != (high == "periodic"):
            raise ValueError(f"only one side of {AXES[axis]} is periodic; both must be, or neither")
        checked.append(
            (
                _stopped_by_obstacles(low, obstacles, axis, 0),
                _stopped_by_obstacles(high, obstacles, axis, -1),
            )
        )
    return checked


def _stopped_by_obstacles(side: Side, obstacles: list[np.ndarray], axis: int, layer: int) -> Side:
    """Bring a side to rest wherever an obstacle covers it."""
    for distance in obstacles:
        covered = distance.take([layer], axis) <= 0
        if not isinstance(side, str) and side.velocity[covered].any():
            side = replace(side, velocity=np.where(covered[..., None], 0, side.velocity))
    return side


def _checked_side(
    side: Side, domain: Domain, axis: int, end: int, scalars: Mapping[str, Scalar]
) -> Side:
    name = f"the {('low', 'high')[end]} side of {AXES[axis]}"
    if not isinstance(side, Wall | Inflow):
        if one_of(f"{name}, unless a Wall or an Inflow,", side, NAMED_SIDES) != "no-slip":
            return side
        side = Wall()
    given = side.velocity
    if not callable(given) and np.ndim(given) == domain.ndim:  # an array over the side
        given = np.expand_dims(to_host(given), axis)
    coordinates = domain.centres_except(axis, np.array([end * domain.size[axis]]))
    velocity = evaluate_on_grid(
        f"the velocity of {name}", given, coordinates, vector=True, copy=True
    )
    if isinstance(side, Wall) and velocity[..., axis].any():
        raise ValueError(
            f"the wall on {name} moves along {AXES[axis]}, through itself: use an Inflow"
        )
    for scalar, value in side.scalars.items():
        if scalar not in scalars:
            raise ValueError(
                f"{name} sets {scalar!r}, which is not among the scalars: {list(scalars)}"
            )
        per_axis(f"{scalar} on {name}", value, 1)
    return replace(side, velocity=velocity, scalars={k: float(v) for k, v in side.scalars.items()})


def checked_scalars(scalars: Mapping[str, Scalar | Spatial], domain: Domain) -> dict[str, Scalar]:
    """Give each scalar as a `Scalar` whose initial values and source are arrays."""
    if not isinstance(scalars, Mapping) or not all(isinstance(name, str) for name in scalars):
        raise TypeError("scalars must map names to values, such as {'dye': 0.0}")
    checked = {}
    for name, given in scalars.items():
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII) or name in RESERVED_NAMES:
            raise ValueError(
                f"{name!r} cannot name a scalar: use letters, digits and underscores, and none of "
                + ", ".join(sorted(RESERVED_NAMES))
            )
        scalar = given if isinstance(given, Scalar) else Scalar(given)
        if np.ndim(scalar.buoyancy) == 0 and scalar.buoyancy != 0:
            raise ValueError(
                f"the buoyancy of {name} needs a direction: give {domain.ndim} components"
            )
        checked[name] = Scalar(
            evaluate_on_grid(f"the initial {name}", scalar.initial, domain.centres()),
            evaluate_on_grid(f"the source of {name}", scalar.source, domain.centres(), copy=True),
            per_axis(f"the buoyancy of {name}", scalar.buoyancy, domain.ndim),
            not_negative(f"the diffusivity of {name}", scalar.diffusivity),
        )
    return checked


def obstacle_list(obstacles: Spatial | Sequence[Spatial]) -> list[Spatial]:
    """Give one obstacle, several or `None` as a list, without evaluating any."""
    if obstacles is None:
        return []
    return list(obstacles) if isinstance(obstacles, list | tuple) else [obstacles]


def checked_obstacles(obstacles: list[Spatial], domain: Domain) -> list[np.ndarray]:
    """Give each obstacle as a signed distance at the cell centres.

    The surface of a mask lies on the faces of its cells.
    """
    distances = []
    for k, given in enumerate(obstacles):
        values = evaluate_on_grid(f"obstacle {k}", given, domain.centres())
        if values.min() >= 0 and (values.dtype.kind in "biu" or np.isin(values, (0, 1)).all()):
            values = np.where(values, -0.5, 0.5)
        if values.min() >= 0 or values.max() < 0:
            raise ValueError(
                f"obstacle {k} covers {'no' if values.min() >= 0 else 'every'} cell centre. It must be "
                "a bool mask that is true inside, or a signed distance that is negative inside."
            )
        for axis in range(domain.ndim):
            rows = np.moveaxis(values, axis, 0)
            if (rows[1:] + rows[:-1] > 0).all() and (rows[[0, -1]] > 0).all():
                raise ValueError(
                    f"obstacle {k} is thinner than a cell along {AXES[axis]}, so fluid would pass "
                    "through it: use a finer grid, or a bool mask"
                )
        distances.append(np.clip(values, -MAX_DISTANCE, MAX_DISTANCE).astype(np.float32))
    return distances


@dataclass(frozen=True, eq=False)
class Setup:
    """The description of a flow that does not change as it runs. `scheme` is a scheme's name."""

    domain: Domain
    sides: list[tuple[Side, Side]]
    scalars: dict[str, Scalar]
    obstacles: list[np.ndarray]
    viscosity: float
    scheme: str
    cfl: float
    confinement: float
    tolerance: float
    dtype: np.dtype

    def __post_init__(self) -> None:
        for name in "viscosity", "cfl", "confinement", "tolerance":
            object.__setattr__(self, name, not_negative(name, getattr(self, name)))
        if not self.cfl:
            raise ValueError("cfl must be positive")
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype}")
        if self.tolerance < (least := 8 * np.finfo(self.dtype).eps):
            raise ValueError(
                f"tolerance {self.tolerance} is under {least:.0e}, the least that {self.dtype} can hold"
            )

    @property
    def periodic(self) -> list[bool]:
        """Whether each axis is periodic."""
        return [low == "periodic" for low, _ in self.sides]


def check_magnitude(name: str, values: Any, dtype: np.dtype) -> None:
    """Refuse finite numbers that would become infinite in a flow's type."""
    largest = max(float(np.max(values)), -float(np.min(values)))
    if largest > float(np.finfo(dtype).max):
        raise ValueError(f"{name} reaches {largest:g}, which is too large for {dtype}")


def check_magnitudes(setup: Setup) -> None:
    """Refuse a set-up that holds a number too large for its type."""
    finest = min(setup.domain.spacing)
    named: list[tuple[str, Any]] = [
        ("size", setup.domain.size),
        ("1 / spacing²", 1 / finest / finest),
        ("viscosity", setup.viscosity),
        ("confinement", setup.confinement),
    ]
    for name, scalar in setup.scalars.items():
        named += [
            (f"the initial {name}", scalar.initial),
            (f"the source of {name}", scalar.source),
            (f"the buoyancy of {name}", scalar.buoyancy),
            (f"the diffusivity of {name}", scalar.diffusivity),
        ]
    for side in (side for pair in setup.sides for side in pair if not isinstance(side, str)):
        named.append(("the velocity of a side", side.velocity))
        named += [(f"{name} on a side", value) for name, value in side.scalars.items()]
    for name, values in named:
        check_magnitude(name, values, setup.dtype)
