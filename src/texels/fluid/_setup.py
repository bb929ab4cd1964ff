"""What a flow is made of, as users describe it, and the checking of that."""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from texels.fluid._signatures import at_each_time, call_on_grid, warn_if_time_is_ignored
from texels.fluid.bodies._body import SampledBody
from texels.runtime import not_negative, one_of, to_host
from texels.texture import per_axis

Spatial: TypeAlias = Any
"""A constant, an array at the cell centres, or a function of arrays of x, y (and z)."""

AXES = "xyz"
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
    """A side that the fluid sticks to. It may slide along itself, and hold scalars at set values.

    Args:
        velocity: A constant, an array over the side, or a function of x, y (and z), of those and
            `t`, or of `t` alone.
        scalars: The values at which it holds scalars, by name. It insulates against the others.

    >>> import texels as tx
    >>> belt = tx.fluid.Wall(velocity=(1, 0))
    >>> flow = tx.fluid.Solver((4, 4), viscosity=1, sides=["periodic", ("no-slip", belt)])
    >>> flow.run(until=2)
    >>> flow.velocity[0, :, 0].round(3)
    array([0.125, 0.375, 0.625, 0.875], dtype=float32)
    """

    velocity: Spatial = 0.0
    scalars: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inflow:
    """A side with a set velocity. The scalars that it does not name come in at zero.

    Args:
        velocity: As for a `Wall`.

    >>> import texels as tx
    >>> rising = tx.fluid.Inflow(lambda t: (t, 0), scalars={"dye": 1})
    >>> flow = tx.fluid.Solver((8, 4), sides=[(rising, "outflow"), "free-slip"], scalars={"dye": 0})
    >>> flow.run(until=0.5)
    >>> round(float(flow.velocity[..., 0].mean()), 3)
    0.5
    """

    velocity: Spatial
    scalars: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scalar:
    """Something that the flow carries, such as dye or temperature.

    `source` is added per unit time. `buoyancy` is the acceleration that one unit of it gives.

    >>> import texels as tx
    >>> flow = tx.fluid.Solver((8, 8), scalars={"heat": tx.fluid.Scalar(initial=1, source=2)})
    >>> flow.step(0.5)
    >>> float(flow.scalars["heat"].mean())
    2.0
    """

    initial: Spatial = 0.0
    source: Spatial = 0.0
    buoyancy: float | Sequence[float] = 0.0
    diffusivity: float = 0.0


@dataclass(frozen=True, eq=False)
class Body:
    """A rigid solid for `Solver(obstacles=...)`, which may move, and which insulates or holds scalars.

    Args:
        shape: The body at rest, in the box's coordinates: a signed distance that is negative
            inside, a bool mask, or the path of an STL, OBJ or PLY file.
        centre: The point that it turns about, and that its torque is about. By default, its centroid.
        position: Its displacement, as a constant or a function of time.
        angle: Its turn about `centre`, likewise: anticlockwise radians, or in 3D a rotation vector.
        scalars: The values at which it holds scalars, by name. It insulates against the others.
        scale: The factor on a mesh's coordinates, such as 0.001 for a file in millimetres.

    >>> import numpy as np, texels as tx
    >>> disc = tx.fluid.Body(lambda x, y: np.hypot(x - 0.5, y - 0.5) - 0.2, angle=lambda t: 2 * t)
    >>> flow = tx.fluid.Solver((32, 32), viscosity=0.1, obstacles=disc)
    >>> flow.run(until=1)
    >>> flow.obstacle_torques.round(2)
    array([-0.12])
    """

    shape: Any
    centre: Sequence[float] | None = None
    position: Callable[[float], Any] | Sequence[float] | None = None
    angle: Callable[[float], Any] | Sequence[float] | float | None = None
    scalars: Mapping[str, float] | None = None
    scale: float = 1.0


Side: TypeAlias = str | Wall | Inflow
OfTime: TypeAlias = Callable[[float], np.ndarray]
"""A user's function of time, which gives a checked array."""


def without_repeats(array: np.ndarray) -> np.ndarray:
    """Give a view that has one entry along each axis over which an array was only broadcast."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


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
        given = call_on_grid(name, given, coordinates)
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


def side_pairs(sides: Any, ndim: int) -> list[Sequence[Any]]:
    """Give (low, high) for each axis, from one side for all, one for each axis, or pairs."""
    axes = sides if isinstance(sides, list | tuple) else [sides] * ndim
    if len(axes) != ndim:
        raise ValueError(f"sides has {len(axes)} entries, but needs one for each of {ndim} axes")
    pairs: list[Sequence[Any]] = [e if isinstance(e, list | tuple) else [e] * 2 for e in axes]
    for axis, pair in enumerate(pairs):
        if len(pair) != 2:
            raise ValueError(f"the sides of {AXES[axis]} must be a pair: low, high")
    return pairs


def side_name(axis: int, end: int) -> str:
    return f"the {('low', 'high')[end]} side of {AXES[axis]}"


def checked_sides(
    pairs: list[Sequence[Any]],
    domain: Domain,
    scalars: Mapping[str, Scalar],
    obstacles: list[np.ndarray],
    dtype: np.dtype,
) -> tuple[list[tuple[Side, Side]], dict[tuple[int, int], OfTime]]:
    """Give (low, high) for each axis, and the velocities that depend on time, by axis and end.

    No-slip becomes a `Wall`, and velocities become arrays of their values at t = 0.
    """
    checked, unsteady = [], {}
    for axis, pair in enumerate(pairs):
        ends = []
        for end, side in enumerate(pair):
            name = side_name(axis, end)
            if not isinstance(side, Wall | Inflow):
                one_of(f"{name}, unless a Wall or an Inflow,", side, NAMED_SIDES)
                side = Wall() if side == "no-slip" else side
            if not isinstance(side, str):
                at_time = at_each_time(f"the velocity of {name}", side.velocity, domain.ndim)
                velocity = _side_velocity(side, at_time, domain, axis, end, obstacles, dtype)
                if at_time:
                    unsteady[axis, end] = velocity
                held = checked_held_values(name, side.scalars, scalars)
                side = replace(side, velocity=velocity(0.0), scalars=held)
            ends.append(side)
        if (ends[0] == "periodic") != (ends[1] == "periodic"):
            raise ValueError(f"only one side of {AXES[axis]} is periodic; both must be, or neither")
        checked.append((ends[0], ends[1]))
    return checked, unsteady


def _side_velocity(
    side: Wall | Inflow,
    at_time: Callable[[float], Spatial] | None,
    domain: Domain,
    axis: int,
    end: int,
    obstacles: list[np.ndarray],
    dtype: np.dtype,
) -> OfTime:
    """Make the function that gives a side's velocity. It is at rest wherever an obstacle covers it."""
    given, name = side.velocity, side_name(axis, end)
    if not callable(given) and np.ndim(given) == domain.ndim:  # an array over the side
        given = np.expand_dims(to_host(given), axis)
    coordinates = domain.centres_except(axis, np.array([end * domain.size[axis]]))
    covered = np.any([distance.take([-end], axis) <= 0 for distance in obstacles], axis=0)

    def velocity(t: float) -> np.ndarray:
        label = f"the velocity of {name}" + (f" at t = {t:g}" if at_time else "")
        now = at_time(t) if at_time else given
        values = evaluate_on_grid(label, now, coordinates, vector=True, copy=True)
        if isinstance(side, Wall) and values[..., axis].any():
            raise ValueError(
                f"the wall on {name} moves along {AXES[axis]}, through itself: use an Inflow"
            )
        check_magnitude(label, values, dtype)
        if covered.any() and values[covered].any():
            return np.where(covered[..., None], 0, values)
        return values

    return velocity


def checked_held_values(
    name: str, values: Mapping[str, float], scalars: Mapping[str, Scalar]
) -> dict[str, float]:
    """Check the values at which a side or a body holds scalars."""
    if not isinstance(values, Mapping):
        raise TypeError(f"the scalars of {name} must map names to values, such as {{'heat': 1.0}}")
    for scalar, value in values.items():
        if callable(value):
            raise TypeError(f"{name} must hold {scalar} at a constant, not at a function")
        if scalar not in scalars:
            raise ValueError(
                f"{name} sets {scalar!r}, which is not among the scalars: {list(scalars)}"
            )
    return {scalar: per_axis(f"{scalar} on {name}", v, 1)[0] for scalar, v in values.items()}


def insulated_scalars(body: SampledBody, scalars: Mapping[str, Scalar]) -> list[str]:
    """Name the scalars that a body only keeps out: it does not hold them, or they do not diffuse."""
    return [n for n, each in scalars.items() if n not in body.scalars or not each.diffusivity]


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
        warn_if_time_is_ignored(f"the source of {name}", scalar.source)
    return checked


@dataclass(frozen=True, eq=False)
class Setup:
    """The description of a flow that does not change as it runs. `scheme` is a scheme's name."""

    domain: Domain
    sides: list[tuple[Side, Side]]
    scalars: dict[str, Scalar]
    obstacles: list[np.ndarray | SampledBody]
    viscosity: float
    scheme: str
    cfl: float
    confinement: float
    tolerance: float
    dtype: np.dtype
    unsteady_sides: dict[tuple[int, int], OfTime] = field(default_factory=dict)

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
    def bodies(self) -> dict[int, SampledBody]:
        """The bodies, by their numbers among the obstacles."""
        return {k: each for k, each in enumerate(self.obstacles) if isinstance(each, SampledBody)}

    @property
    def plain_obstacles(self) -> dict[int, np.ndarray]:
        """The signed distances of the other obstacles, by their numbers."""
        return {k: each for k, each in enumerate(self.obstacles) if isinstance(each, np.ndarray)}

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
        named += [(f"{name} on a side", value) for name, value in side.scalars.items()]
    for body in setup.bodies.values():
        named += [(f"{name} on {body.name}", value) for name, value in body.scalars.items()]
    for name, values in named:
        check_magnitude(name, values, setup.dtype)


def check_force_at_outflows(setup: Setup, force: np.ndarray) -> None:
    """Warn of a force such as gravity along an outflow, where no pressure can balance it."""
    for axis, end in np.ndindex(setup.domain.ndim, 2):
        if setup.sides[axis][end] == "outflow":
            on_side = np.moveaxis(force, axis, 0)[-end].reshape(-1, setup.domain.ndim)
            is_along = (np.arange(setup.domain.ndim) != axis) & ~np.array(setup.periodic)
            if (is_along & (on_side == on_side[0]).all(axis=0) & (on_side[0] != 0)).any():
                message = (
                    "the force acts along an outflow, where the pressure is zero and not hydrostatic, "
                    "so it will drive a flow. Leave gravity out: it only adds to the pressure"
                )
                return warnings.warn(message, stacklevel=3)
