"""`Solver`: the checked interface to incompressible flow."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.fluid._setup import (
    Body,
    Domain,
    Scalar,
    Setup,
    Spatial,
    check_force_at_outflows,
    check_magnitude,
    check_magnitudes,
    checked_scalars,
    checked_sides,
    evaluate_on_grid,
    side_pairs,
    without_repeats,
)
from texels.fluid._signatures import at_each_time, call_on_grid
from texels.fluid._step_size import StepLimits
from texels.fluid._stepper import Stepper, bytes_needed
from texels.fluid.bodies._checks import check_placed, checked_obstacles, obstacle_list
from texels.fluid.files._differences import differences
from texels.fluid.files._netcdf import (
    Checkpoint,
    read_checkpoint,
    unsaved_functions,
    write_checkpoint,
)
from texels.fluid.files._vtk import write_vtk
from texels.fluid.operators._transport import most_cells_crossed
from texels.fluid.schemes import choose_scheme
from texels.io import FormatError, PathLike
from texels.runtime import (
    CPU,
    AnyArray,
    Call,
    Native,
    Placement,
    check_fits,
    move,
    not_negative,
    one_of,
    placement_of,
    resolve,
    shape_text,
    uninterrupted,
)

# A step so short that more than this many would be needed to reach the end is an error.
MAX_STEPS = 10**9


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
        obstacles: One or a list. Each is a bool mask, a signed distance that is negative inside,
            or a `Body`.
        force: An acceleration. It may also be a function of the coordinates and `t`, or of `t` alone.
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
    >>> flow.steps > 0, flow.courant <= 1, flow.energy < 0.5, flow.axes[0][:2].tolist()
    (True, True, True, [0.03125, 0.09375])
    >>> flow.pressure.shape, flow.force.shape, list(flow.scalars), bool(flow.solid.any())
    ((16, 16), (16, 16, 2), [], False)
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
        obstacles: Spatial | Body | Sequence[Spatial | Body] = (),
        force: Spatial = 0.0,
        scheme: str | None = None,
        cfl: float = 1.0,
        confinement: float = 0.0,
        tolerance: float = 1e-5,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._scheme = choose_scheme(scheme, is_viscous=bool(viscosity))
        domain = Domain.checked(shape, size)
        setup = Setup(
            domain,
            sides=[],
            scalars={},
            obstacles=[],
            viscosity=viscosity,
            scheme=self._scheme.name,
            cfl=cfl,
            confinement=confinement,
            tolerance=tolerance,
            dtype=np.dtype(dtype),
        )
        if setup.cfl > self._scheme.max_cfl:
            raise ValueError(f"cfl must be at most {self._scheme.max_cfl} with {setup.scheme!r}")
        with Call(velocity, device=device) as call:
            self._memory_placement = Placement(call.placement.library, call.device)
            self._result_placement = call.placement
            obstacles = obstacle_list(obstacles)
            n_scalars = len(scalars) if isinstance(scalars, Mapping) else 0
            n_bodies = sum(isinstance(each, Body) for each in obstacles)
            needed = bytes_needed(setup, self._scheme, n_scalars, len(obstacles), n_bodies)
            check_fits(needed, call.device, f"a flow of {shape_text(domain.shape)} cells")
            carried = checked_scalars(scalars or {}, domain)
            pairs = side_pairs(sides, domain.ndim)
            periodic = [isinstance(low, str) and low == "periodic" for low, _ in pairs]
            solids = checked_obstacles(obstacles, domain, periodic, carried, call.device)
            plain = [each for each in solids if isinstance(each, np.ndarray)]
            sides, unsteady = checked_sides(pairs, domain, carried, plain, setup.dtype)
            self._setup = setup = replace(
                setup, sides=sides, scalars=carried, obstacles=solids, unsteady_sides=unsteady
            )
            check_magnitudes(setup)
            self._stepper = Stepper(setup, self._scheme, call.device)
            if n_bodies:
                check_placed(setup, self.solid)
        self._state, self._limits = self._stepper.state, StepLimits(setup)
        self._failure: ArithmeticError | None = None
        self.force = force
        self.velocity = velocity

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Setup.__annotations__ or name in ("shape", "size", "device"):
            raise AttributeError(
                f"{name} is fixed when a Solver is made: only velocity, force and scalars[name] change"
            )
        super().__setattr__(name, value)

    def _call(self) -> Call:
        return Call(owner=(self._memory_placement, self._result_placement))

    def _result(self, make: Callable[[], Native]) -> AnyArray:
        """Give `make()`, a new array on the flow's device, as the user's kind of array."""
        with self._call() as call:
            return call.result(make(), may_round=True)

    @property
    def time(self) -> float:
        """The time that the flow has reached."""
        return self._state.time

    @property
    def steps(self) -> int:
        """The number of steps that the flow has taken."""
        return self._state.steps

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates of the cell centres along each axis."""
        return tuple(self._setup.domain.centres())

    @property
    def velocity(self) -> AnyArray:
        """A copy at the cell centres, with a last axis of components. Assign to it to change it.

        Fields come as the kind of array that the velocity was given as: by default, NumPy's.
        """
        return self._result(self._stepper.centred_velocity)

    @velocity.setter
    def velocity(self, given: Spatial) -> None:
        setup = self._setup
        faces = [
            move(_face_velocity(setup, given, c), "cpu", setup.dtype)
            for c in range(setup.domain.ndim)
        ]
        self._result_placement = placement_of(given) or self._result_placement
        with self._call(), uninterrupted():
            self._stepper.set_velocity(faces)
            self._failure = None

    @property
    def pressure(self) -> AnyArray:
        """A copy at the cell centres. It is zero at an outflow, or else has a mean of zero."""
        return self._result(self._state.pressure.interior[0].copy)

    @property
    def scalars(self) -> Scalars:
        """Copies of the scalars, by name. Assign to an entry to change it."""
        return Scalars(self)

    @property
    def force(self) -> np.ndarray:
        """The acceleration at the cell centres. Assign to it to change it."""
        of_time = self._stepper.unsteady.force
        return self._stepper.force if of_time is None else of_time(self.time)

    @force.setter
    def force(self, given: Spatial) -> None:
        centres, dtype = self._setup.domain.centres(), self._setup.dtype
        at_time = at_each_time("force", given, len(centres))

        def force(t: float) -> np.ndarray:
            name, now = (f"force at t = {t:g}", at_time(t)) if at_time else ("force", given)
            values = evaluate_on_grid(name, now, centres, vector=True, copy=True)
            check_magnitude(name, without_repeats(values), dtype)
            return values

        present = force(self.time)
        check_force_at_outflows(self._setup, present)
        with self._call():
            self._stepper.set_force(present, force if at_time else None)

    @property
    def energy(self) -> float:
        """The mean of |u|² / 2 over the box, from the faces."""
        with self._call():
            total = sum(float((u * u).sum(dtype=np.float64)) for u in self._state.velocity.interior)
        return total / (2 * math.prod(self._setup.domain.shape))

    @property
    def divergence(self) -> float:
        """The largest divergence × spacing / top speed."""
        return self._state.norms.divergence / (self._state.norms.speed or 1.0)

    @property
    def courant(self) -> float:
        """The CFL number of the last step."""
        return self._state.courant

    @property
    def obstacle_forces(self) -> np.ndarray:
        """The fluid's force on each obstacle, a row each: drag and lift, in a flow along x.

        >>> import texels as tx
        >>> disc = tx.fluid.Body(lambda x, y: (x - 0.5) ** 2 + (y - 0.5) ** 2 - 0.04)
        >>> flow = tx.fluid.Solver((32, 32), viscosity=0.1, obstacles=disc, force=(0, -1))
        >>> flow.step(0.01)
        >>> round(float(flow.obstacle_forces[0, 1]), 2)  # Its buoyancy is its area.
        0.13
        """
        with self._call():
            return self._stepper.loads()[0].copy()

    @property
    def obstacle_torques(self) -> np.ndarray:
        """The fluid's torque on each obstacle about its centre: a number in 2D, and a row in 3D.

        >>> import texels as tx
        >>> disc = tx.fluid.Body(lambda x, y: (x - 0.5) ** 2 + (y - 0.5) ** 2 - 0.04, angle=lambda t: t)
        >>> flow = tx.fluid.Solver((32, 32), viscosity=0.1, obstacles=disc)
        >>> flow.run(0.1)
        >>> bool(flow.obstacle_torques[0] < 0)  # The fluid resists the turn.
        True
        """
        with self._call():
            return self._stepper.loads()[1].copy()

    @property
    def side_fluxes(self) -> dict[str, np.ndarray]:
        """For each scalar, what enters the box in unit time, at `[axis, 0]` (low) and `[axis, 1]`.

        >>> import texels as tx
        >>> walls = tx.fluid.Wall(scalars={"heat": 1}), tx.fluid.Wall(scalars={"heat": 0})
        >>> heat = tx.fluid.Scalar(lambda x, y: 1 - y, diffusivity=2)
        >>> flow = tx.fluid.Solver((8, 8), sides=["periodic", walls], scalars={"heat": heat})
        >>> flow.side_fluxes["heat"][1].round(3).tolist()
        [2.0, -2.0]
        """
        with self._call():
            return {name: each.side_fluxes() for name, each in self._stepper.scalars.items()}

    @property
    def obstacle_fluxes(self) -> dict[str, np.ndarray]:
        """For each scalar, what each obstacle gives to the fluid in unit time.

        For a `Body`, that is the mean over the last step.

        >>> import texels as tx
        >>> disc = tx.fluid.Body(lambda x, y: (x - 0.5) ** 2 + (y - 0.5) ** 2 - 0.04, scalars={"heat": 1})
        >>> heat = tx.fluid.Scalar(diffusivity=0.1)
        >>> flow = tx.fluid.Solver((32, 32), obstacles=disc, scalars={"heat": heat})
        >>> bool(flow.obstacle_fluxes["heat"][0] > 0)
        True
        """
        with self._call():
            return {name: each.obstacle_fluxes() for name, each in self._stepper.scalars.items()}

    @property
    def solid(self) -> np.ndarray:
        """A mask of the cells whose centres are now inside an obstacle."""
        geometry = self._stepper.geometry
        with self._call():
            return (
                np.zeros(self._setup.domain.shape, bool)
                if geometry is None
                else geometry.solid_cells()
            )

    def step(self, dt: float | None = None) -> None:
        """Advance by `dt`, or by the step that `cfl` allows.

        A `dt` is cut into several steps if the central scheme could not take it stably, or if a body
        would move more than two cells, or one if it insulates against a scalar.

        >>> import texels as tx
        >>> flow = tx.fluid.Solver((8, 8), sides="periodic", viscosity=0.1, velocity=(1, 0))
        >>> flow.step(0.01)
        >>> flow.time, flow.steps
        (0.01, 1)
        """
        if dt is None:
            self._step(math.inf, self._setup.cfl, follow_decay=True)
            return
        end = self.time + not_negative("dt", dt)
        if end == self.time:
            raise ValueError(
                f"dt must be positive, and long enough to advance t = {end:g}; not {dt}"
            )
        while self.time < end:
            self._step(end, self._scheme.max_cfl, follow_decay=False)

    def run(self, until: float, each_step: Callable[[Solver], object] | None = None) -> None:
        """Advance to the time `until`, calling `each_step(flow)` after each step.

        Ctrl-C takes effect between steps, so the flow can then be saved, or run on.

        >>> import texels as tx
        >>> flow = tx.fluid.Solver((8, 8), sides="periodic", viscosity=0.1, velocity=(1, 0))
        >>> times = []
        >>> flow.run(0.25, lambda flow: times.append(flow.time))
        >>> times[-1]
        0.25
        """
        if (until := not_negative("until", until)) < self.time:
            raise ValueError(f"until={until} is before the flow's time, {self.time}")
        while self.time < until:
            self._step(until, self._setup.cfl, follow_decay=True)
            if each_step is not None:
                each_step(self)

    def _step(self, end: float, cfl: float, follow_decay: bool) -> None:
        """Take one of the equal steps that reach `end`, none of which is above `cfl`."""
        if self._failure is not None:
            raise self._failure
        state = self._state
        with self._call(), uninterrupted():
            dt = remaining = end - state.time
            if follow_decay and self._setup.scalars:
                cfl = min(cfl, most_cells_crossed(self._setup.domain.shape))
            if math.isfinite(cfl):
                dt = min(dt, self._limits.longest_step(state, cfl, follow_decay))
            dt = self._stepper.unsteady.shorten(state.time, dt, cfl, follow_decay)
            if math.isinf(dt):
                raise ValueError(
                    "nothing moves or pushes the fluid, so no step follows from cfl: give dt"
                )
            if math.isfinite(remaining):
                if not remaining <= MAX_STEPS * dt:
                    raise ArithmeticError(
                        f"at t = {state.time:g} the step is {dt:.1e}, too short ever to reach {end:g}"
                    )
                dt = remaining / math.ceil(remaining / dt - 1e-9)
            state.courant = dt * self._limits.crossing_rate(state)
            reached = end if dt == remaining else state.time + dt
            try:
                self._stepper.step(dt, reached)
            except ArithmeticError as error:
                self._failure = type(error)(
                    f"in step {state.steps + 1}, from t = {state.time:g} at CFL {state.courant:.3g} "
                    f"and top speed {state.norms.speed:.3g}, {error}"
                )
                raise self._failure from None
            state.time, state.steps = reached, state.steps + 1

    def save(self, path: PathLike) -> None:
        """Write netCDF (.nc), from which `load` resumes, or VTK (.vtk) for ParaView.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "flow.vtk"
        >>> tx.fluid.Solver((8, 8)).save(path)
        >>> path.read_bytes()[:14]
        b'# vtk DataFile'
        """
        suffix, setup = Path(path).suffix.lower(), self._setup
        if suffix not in (".nc", ".vtk"):
            raise ValueError(f"cannot write {path}: a flow is saved as .nc or .vtk")
        with self._call():
            fields = self._stepper.cell_fields()
        if suffix == ".vtk":
            write_vtk(path, setup.domain, self.time, fields)
            return
        with self._call():
            restart = self._stepper.restart()
        functions = unsaved_functions(setup, self._stepper.unsteady.force is not None)
        progress = self.time, self.steps, self._stepper.force
        write_checkpoint(path, Checkpoint(setup, *progress, restart, fields, functions))

    @classmethod
    def load(
        cls,
        path: PathLike,
        device: str | None = None,
        *,
        sides: Any = None,
        obstacles: Any = None,
        force: Spatial = None,
    ) -> Solver:
        """Read a flow that was saved as netCDF. It goes on just as it would have.

        Functions of time cannot be saved. If the flow had any, give the `sides`, `obstacles` or
        `force` that held them again, as they were given to `Solver`. They replace the saved ones,
        with a warning if a side or an obstacle differs.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "flow.nc"
        >>> tx.fluid.Solver((8, 8), sides="periodic", velocity=(1, 0)).save(path)
        >>> tx.fluid.Solver.load(path).energy
        0.5
        """
        device = resolve(CPU if device is None else device)
        saved = read_checkpoint(path)
        given = {"sides": sides, "obstacles": obstacles, "force": force}
        given = {argument: value for argument, value in given.items() if value is not None}
        if missing := {k: names for k, names in saved.functions.items() if k not in given}:
            raise ValueError(
                f"{path} cannot hold {' or '.join(n for names in missing.values() for n in names)}, "
                f"since functions of time are not saved. Pass {', '.join(f'{k}=' for k in missing)} "
                "to Solver.load, as you did to Solver."
            )
        try:
            flow = Solver._from_checkpoint(saved, device, given)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            if given:
                raise ValueError(
                    f"{path} does not fit the {' and '.join(given)} given: {error}"
                ) from error
            raise FormatError(f"{path}: the saved flow is damaged: {error}") from None
        if given and (changes := "; ".join(differences(saved, flow._setup))):
            warnings.warn(f"{path} will not go on as it was saved: {changes}", stacklevel=2)
        return flow

    @staticmethod
    def _from_checkpoint(saved: Checkpoint, device: str, given: dict[str, Any]) -> Solver:
        setup = saved.setup
        flow = Solver(
            setup.domain.shape,
            setup.domain.size,
            setup.viscosity,
            device,
            scalars=setup.scalars,
            scheme=setup.scheme,
            cfl=setup.cfl,
            confinement=setup.confinement,
            tolerance=setup.tolerance,
            dtype=setup.dtype,
            **{"sides": setup.sides, "obstacles": setup.obstacles, "force": saved.force} | given,
        )
        stepper = flow._stepper
        if (count := len(flow._setup.obstacles)) != len(setup.obstacles):
            raise ValueError(f"its number of obstacles is {len(setup.obstacles)}, not {count}")
        functions = unsaved_functions(flow._setup, stepper.unsteady.force is not None)
        for argument, names in saved.functions.items():
            if lost := [name for name in names if name not in functions.get(argument, ())]:
                raise ValueError(f"it needs a function of time for {' and '.join(lost)}")
        with flow._call():
            if stepper.unsteady.force is not None:  # as the last step left it
                stepper.set_force(saved.force, stepper.unsteady.force)
            stepper.restore(saved.time, saved.restart, saved.cell_fields["pressure"])
        flow._state.time, flow._state.steps = saved.time, saved.steps
        return flow


class Scalars(Mapping[str, AnyArray]):
    """A flow's scalars by name. Reading an entry copies it, and assigning to one replaces it."""

    def __init__(self, flow: Solver) -> None:
        self._flow, self._equations = flow, flow._stepper.scalars

    def __iter__(self) -> Iterator[str]:
        return iter(self._equations)

    def __len__(self) -> int:
        return len(self._equations)

    def __getitem__(self, name: str) -> AnyArray:
        return self._flow._result(self._equations[name].cell_means)

    def __setitem__(self, name: str, given: Spatial) -> None:
        equation = self._equations[one_of("a scalar's name", name, self._equations)]
        values = evaluate_on_grid(name, given, self._flow.axes)
        check_magnitude(name, values, self._flow._setup.dtype)
        with self._flow._call() as call:
            equation.set_cell_means(call.read(values))
            self._flow._stepper.forces.update()


def _face_velocity(setup: Setup, given: Spatial, c: int) -> np.ndarray:
    """Give component `c` of a user's velocity on its faces.

    A function is evaluated there. An array is averaged from the centres on each side.
    """
    domain = setup.domain
    if callable(given):
        coordinates = domain.centres_except(c, np.arange(domain.shape[c] + 1) * domain.spacing[c])
        speeds = call_on_grid("velocity", given, coordinates)
        if isinstance(speeds, tuple | list) and len(speeds) == domain.ndim:
            faces = evaluate_on_grid("velocity", speeds[c], coordinates)
        else:
            faces = evaluate_on_grid("velocity", lambda *_: speeds, coordinates, vector=True)[
                ..., c
            ]
        check_magnitude("velocity", faces, setup.dtype)
        return faces
    centred = evaluate_on_grid("velocity", given, domain.centres(), vector=True)[..., c]
    check_magnitude("velocity", centred, setup.dtype)
    centred = np.moveaxis(centred, c, 0)
    ghosts = centred[[-1, 0] if setup.periodic[c] else [0, -1]]
    padded = np.concatenate([ghosts[:1], centred, ghosts[1:]], dtype=setup.dtype)
    return np.asarray(np.moveaxis((padded[1:] + padded[:-1]) / 2, 0, c))
