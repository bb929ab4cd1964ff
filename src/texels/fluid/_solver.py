"""`Solver`: the checked interface to incompressible flow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.fluid._grid import GHOSTS, Fields
from texels.fluid._setup import (
    CENTRAL_CFL_LIMIT,
    Domain,
    Inflow,
    Scalar,
    Setup,
    Spatial,
    Wall,
    checked_obstacles,
    checked_scalars,
    checked_sides,
    evaluated,
)
from texels.fluid._stepper import Stepper
from texels.io import PathLike
from texels.runtime import (
    AnyArray,
    Call,
    Native,
    Placement,
    check_fits,
    move,
    not_negative,
    one_of,
    placement_of,
    shape_text,
    uninterrupted,
)

MOST_STEPS = 10**9


class Solver:
    """Incompressible flow of unit density in a box, on a staggered grid.

    Axes 0, 1 and 2 are x, y and z, from 0 to `size`. Wherever a quantity varies in space, give a
    constant, an array at the cell centres, or a function of arrays of x, y (and z).

    Args:
        shape: The cells along each of 2 or 3 axes.
        size: The box's lengths. By default cells are square, and the longest side is 1.
        viscosity: Kinematic.
        sides: For all sides, for each axis, or as (low, high) for each axis: "periodic", "no-slip",
            "free-slip", "outflow", a `Wall` or an `Inflow`.
        velocity: At the start. Its divergence is removed.
        scalars: What the flow carries, by name: a `Scalar`, or just its initial values.
        obstacles: One or a list. Each is a bool mask, or a signed distance that is negative inside.
        force: An acceleration.
        scheme: "central", the default if there is viscosity; "maccormack", the default if there is
            none; or "linear".
        cfl: The cells that the fluid may cross in a step.
        confinement: The strength of vorticity confinement.
        tolerance: The most divergence × spacing / top speed that a step may leave.

    >>> import texels as tx
    >>> lid = tx.fluid.Wall(velocity=(1, 0))
    >>> flow = tx.fluid.Solver((16, 16), viscosity=0.01, sides=["no-slip", ("no-slip", lid)])
    >>> flow.run(until=0.5)
    >>> flow.velocity.shape, flow.time, flow.divergence < 1e-5
    ((16, 16, 2), 0.5, True)
    """

    def __init__(
        self,
        shape: Sequence[int],
        size: float | Sequence[float] | None = None,
        viscosity: float = 0.0,
        device: str | None = None,
        sides: Any = "no-slip",
        *,
        velocity: Spatial = 0.0,
        scalars: Mapping[str, Scalar | Spatial] | None = None,
        obstacles: Spatial | Sequence[Spatial] = (),
        force: Spatial = 0.0,
        scheme: str | None = None,
        cfl: float = 1.0,
        confinement: float = 0.0,
        tolerance: float = 1e-5,
        dtype: DTypeLike = np.float32,
    ) -> None:
        domain = Domain.checked(shape, size)
        scheme = scheme or ("central" if viscosity else "maccormack")
        setup = Setup(
            domain, [], {}, [], viscosity, scheme, cfl, confinement, tolerance, np.dtype(dtype)
        )
        with Call(velocity, device=device) as call:
            self._given, self._placement = (
                call.placement,
                Placement(call.placement.library, call.device),
            )
            self._check_fits(
                setup
            )  # before any array is made, and again when their number is known
            carried = checked_scalars(scalars or {}, domain)
            solids = checked_obstacles(obstacles, domain)
            setup = replace(
                setup,
                sides=checked_sides(sides, domain, carried, solids),
                scalars=carried,
                obstacles=solids,
            )
            self._check_fits(setup)
            self._setup, self._stepper = setup, Stepper(setup, call.device)
        self._time, self._steps, self._courant = 0.0, 0, 0.0
        self._broken: ArithmeticError | None = None
        self._wall_crossing, self._jerk = _wall_crossing(setup), _jerk(setup)
        self._wall_lift = _wall_lift(setup)
        self.force = force
        self.velocity = velocity

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Setup.__annotations__ or name in ("shape", "size", "device"):
            raise AttributeError(
                f"{name} is fixed when a Solver is made: only velocity, force and scalars[name] change"
            )
        super().__setattr__(name, value)

    def _check_fits(self, setup: Setup) -> None:
        cells = math.prod(n + 2 * GHOSTS for n in setup.domain.shape)
        needed = cells * setup.dtype.itemsize * Stepper.fields_needed(setup)
        check_fits(
            needed, self._placement.device, f"a flow of {shape_text(setup.domain.shape)} cells"
        )

    def _call(self) -> Call:
        return Call(owner=(self._placement, self._given))

    def _give(self, make: Callable[[Any], Native]) -> AnyArray:
        with self._call() as call:
            return call.result(make(call.xp))

    @property
    def time(self) -> float:
        return self._time

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates of the cell centres along each axis."""
        return tuple(self._setup.domain.centres())

    @property
    def velocity(self) -> AnyArray:
        """A copy at the cell centres, with a last axis of components. Assign to it to change it.

        Fields come as the kind of array that the velocity was given as: by default, NumPy's.
        """
        u, grid = self._stepper.u, self._stepper.grid
        means = ((u.inner[c] + u.array[c][grid.shifted(c, 1)]) / 2 for c in range(grid.ndim))
        return self._give(lambda xp: xp.stack(list(means), axis=-1))

    @velocity.setter
    def velocity(self, given: Spatial) -> None:
        stepper, grid = self._stepper, self._stepper.grid
        faces = [move(self._at_faces(given, c), "cpu", grid.dtype) for c in range(grid.ndim)]
        self._given = placement_of(given) or self._given
        with self._call(), uninterrupted():
            for c, values in enumerate(faces):
                stepper.u.array[c][grid.own_faces(c)] = move(values, grid.device)
            self._reading = stepper.projection.settle(stepper.u, stepper.pressure, 1.0)
            stepper.pressure.array.fill(0)
            stepper.has_pressure, self._broken = False, None

    def _at_faces(self, given: Spatial, c: int) -> np.ndarray:
        domain = self._setup.domain
        if callable(given):
            lines = domain.across(c, np.arange(domain.shape[c] + 1) * domain.spacing[c])
            speeds = given(*np.meshgrid(*lines, indexing="ij", sparse=True))
            if isinstance(speeds, tuple | list) and len(speeds) == domain.ndim:
                return evaluated("velocity", speeds[c], lines)
            return evaluated("velocity", lambda *_: speeds, lines, vector=True)[..., c]
        centres = np.moveaxis(
            evaluated("velocity", given, domain.centres(), vector=True)[..., c], c, 0
        )
        ends = centres[[-1, 0] if self._setup.periodic[c] else [0, -1]]
        longer = np.concatenate([ends[:1], centres, ends[1:]], dtype=self._setup.dtype)
        return np.asarray(np.moveaxis((longer[1:] + longer[:-1]) / 2, 0, c))

    @property
    def pressure(self) -> AnyArray:
        """A copy at the cell centres. It is zero at an outflow, or else has a mean of zero."""
        return self._give(lambda _: self._stepper.pressure.inner[0].copy())

    @property
    def scalars(self) -> Scalars:
        """Copies of the scalars, by name. Assign to an entry to change it."""
        return Scalars(self)

    @property
    def force(self) -> np.ndarray:
        """The acceleration at the cell centres. Assign to it to change it."""
        return self._force

    @force.setter
    def force(self, given: Spatial) -> None:
        self._force = evaluated(
            "force", given, self._setup.domain.centres(), vector=True, copy=True
        )
        with self._call():
            self._stepper.set_force(self._force)

    @property
    def energy(self) -> float:
        """The mean of |u|² / 2 over the box, from the faces."""
        with self._call():
            total = sum(float((u * u).sum(dtype=np.float64)) for u in self._stepper.u.inner)
        return total / (2 * math.prod(self._setup.domain.shape))

    @property
    def divergence(self) -> float:
        """The largest divergence × spacing / top speed."""
        return self._reading.divergence / (self._reading.speed or 1.0)

    @property
    def courant(self) -> float:
        """The CFL number of the last step."""
        return self._courant

    @property
    def obstacle_forces(self) -> np.ndarray:
        """The fluid's force on each obstacle, a row each: drag and lift, in a flow along x."""
        with self._call():
            return self._stepper.obstacle_forces()

    def step(self, dt: float | None = None) -> None:
        """Advance by `dt`, or by the step that `cfl` allows.

        The central scheme cuts a `dt` that it could not take stably into several steps.
        """
        if dt is None:
            return self._step(math.inf, self._setup.cfl)
        end = self._time + not_negative("dt", dt)
        if end == self._time:
            raise ValueError(
                f"dt must be positive, and long enough to advance t = {end:g}; not {dt}"
            )
        self._step(
            end, CENTRAL_CFL_LIMIT if self._setup.scheme == "central" else None, accurate=False
        )
        while self._time < end:
            self._step(end, CENTRAL_CFL_LIMIT, accurate=False)
        return None

    def run(self, until: float, each_step: Callable[[Solver], object] | None = None) -> None:
        """Advance to the time `until`, calling `each_step(flow)` after each step.

        Ctrl-C takes effect between steps, so the flow can then be saved, or run on.
        """
        if (until := not_negative("until", until)) < self._time:
            raise ValueError(f"until={until} is before the flow's time, {self._time}")
        while self._time < until:
            self._step(until, self._setup.cfl)
            if each_step is not None:
                each_step(self)

    def _step(self, end: float, cfl: float | None, accurate: bool = True) -> None:
        """One step towards `end`, which is reached in equal steps."""
        if self._broken is not None:
            raise self._broken
        with self._call(), uninterrupted():
            push, left = self._stepper.gather_forces(), end - self._time
            dt = left if cfl is None else min(left, self._longest_step(cfl, push, accurate))
            if math.isinf(dt):
                raise ValueError(
                    "nothing moves or pushes the fluid, so no step follows from cfl: give dt"
                )
            if math.isfinite(left):
                if not left <= MOST_STEPS * dt:
                    raise ArithmeticError(
                        f"at t = {self._time:g} the step is {dt:.1e}, too short ever to reach {end:g}"
                    )
                dt = left / math.ceil(left / dt - 1e-9)
            self._courant = dt * max(self._reading.crossing, self._wall_crossing)
            try:
                self._reading = self._stepper.step(dt, push)
            except ArithmeticError as error:
                self._broken = type(error)(
                    f"in step {self._steps + 1}, from t = {self._time:g} at CFL {self._courant:.3g} and top "
                    f"speed {self._reading.speed:.3g}, {error}"
                )
                raise self._broken from None
            self._time, self._steps = end if dt == left else self._time + dt, self._steps + 1

    def _longest_step(self, cfl: float, push: Fields | None, accurate: bool) -> float:
        """In which speed, acceleration, and the buoyancy of sources each move fluid under `cfl` cells."""
        setup, h = self._setup, min(self._setup.domain.spacing)
        acceleration = (
            0.0 if push is None else max(float(push.array.max()), -float(push.array.min()))
        )
        acceleration = max(acceleration, self._wall_lift)
        crossing = max(self._reading.crossing, self._wall_crossing)
        rate = math.hypot(
            crossing / cfl, math.sqrt(acceleration / (h * cfl)), math.cbrt(self._jerk / (h * cfl))
        )
        diffusivity = max([setup.viscosity, *(each.diffusivity for each in setup.scalars.values())])
        if accurate and diffusivity:  # a slow flow must still follow its own decay
            rate = max(
                rate, 1 / max(0.002 * min(setup.domain.size) ** 2 / diffusivity, 0.02 * self._time)
            )
        return 1 / rate if rate else math.inf

    def save(self, path: PathLike) -> None:
        """Write netCDF (.nc), from which `load` resumes, or VTK (.vtk) for ParaView."""
        from texels.fluid.files._netcdf import save

        save(self, path)

    @classmethod
    def load(cls, path: PathLike, device: str | None = None) -> Solver:
        """The flow that was saved in a netCDF file. It goes on just as it would have."""
        from texels.fluid.files._netcdf import load

        return load(path, device)


class Scalars(Mapping[str, AnyArray]):
    def __init__(self, flow: Solver) -> None:
        self._flow, self._carried = flow, flow._stepper.scalars

    def __iter__(self) -> Iterator[str]:
        return iter(self._carried)

    def __len__(self) -> int:
        return len(self._carried)

    def __getitem__(self, name: str) -> AnyArray:
        return self._flow._give(lambda _: self._carried[name].values.inner[0].copy())

    def __setitem__(self, name: str, given: Spatial) -> None:
        scalar = self._carried[one_of("a scalar's name", name, self._carried)]
        with self._flow._call() as call:
            scalar.values.inner[0] = call.read(evaluated(name, given, self._flow.axes))
            scalar.ghosts.fill(scalar.values)


def _wall_crossing(setup: Setup) -> float:
    moving = [side for pair in setup.sides for side in pair if isinstance(side, Wall | Inflow)]
    return max(
        [
            0.0,
            *(
                float((np.abs(side.velocity) / setup.domain.spacing).sum(-1).max())
                for side in moving
            ),
        ]
    )


def _wall_lift(setup: Setup) -> float:
    """The buoyant acceleration that the values held on the sides can bring."""
    held = [side.scalars for pair in setup.sides for side in pair if not isinstance(side, str)]
    lifts = (v * np.abs(setup.scalars[n].buoyancy).max() for each in held for n, v in each.items())
    return float(max(map(abs, lifts), default=0))


def _jerk(setup: Setup) -> float:
    """How fast sources can raise the buoyant acceleration."""
    return float(
        sum(np.abs(s.source).max() * np.abs(s.buoyancy).max() for s in setup.scalars.values())
    )
