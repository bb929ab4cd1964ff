"""One time step of the velocity, the pressure and the scalars."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from texels.compiler import Static
from texels.fluid import _obstacles
from texels.fluid._grid import GHOSTS, Fields, Grid
from texels.fluid._setup import Scalar, Setup
from texels.fluid.operators import _ghosts, _momentum
from texels.fluid.operators._momentum import Limits, Stage, StaggeredPaths, Sweep
from texels.fluid.operators._projection import Projection, Reading
from texels.fluid.operators._semi_lagrangian import carry, refine
from texels.runtime import Packed, move, pack, to_host

# Wray's third-order Runge-Kutta rule: the weights of this stage's terms, and of the last's.
WRAY = (8 / 15, 0.0), (5 / 12, -17 / 60), (3 / 4, -5 / 12)
# Diffusion is explicit while its stiffness, the largest decay rate times the step, is under these.
EXPLICIT_EULER, EXPLICIT_WRAY = 1.0, 1.5
# The share of an implicit change that its solve may miss, in the stiffest mode.
IMPLICIT_ERROR = 1e-2


@dataclass
class Carried:
    """A scalar on the device."""

    setup: Scalar
    values: Fields
    source: Fields | None
    ghosts: _ghosts.Ghosts
    bounds: _ghosts.Ghosts  # for the limiter: a held side's ghosts lie beyond its value


class Stepper:
    def __init__(self, setup: Setup, device: str) -> None:
        self.setup, self.grid = setup, (grid := Grid(setup, device))
        _obstacles.check_way_out(setup, grid)
        self.u, self.pressure = Fields(grid, grid.ndim), Fields(grid, 1)
        self.sides, self._level = (
            _ghosts.for_velocity(grid, setup),
            _ghosts.level(grid, setup, grid.ndim),
        )
        self._level_one = _ghosts.level(grid, setup, 1)
        self.drag = Fields(grid, grid.ndim) if setup.obstacles else None
        for c in range(grid.ndim):
            if self.drag is not None:
                self.drag.array[c] = move(_obstacles.drag(setup, c), device)
        self.projection = Projection(grid, setup, self.drag, self.sides)
        self.scalars = {name: self._carried(name, each) for name, each in setup.scalars.items()}
        self.force: Fields | None = None
        self.has_pressure = False
        self._spares = [Fields(grid, grid.ndim) for _ in range(2 + 2 * bool(setup.viscosity))]
        self._scalar_spares = [
            Fields(grid, 1) for _ in range(3 * bool(self.scalars or setup.confinement))
        ]
        pushed = setup.confinement or any(np.any(each.buoyancy) for each in setup.scalars.values())
        self._push = Fields(grid, grid.ndim) if pushed else None
        self._decay = sum(4 / h**2 for h in grid.spacing)
        # The least decay rate along each axis: a quarter wave's.
        self._slowest = [
            (2 / h * math.sin(math.pi / (4 * n + 2))) ** 2
            for n, h in zip(grid.shape, grid.spacing, strict=True)
        ]
        self._routes = [self._route(c) for c in (*range(grid.ndim), None)]

    @staticmethod
    def fields_needed(setup: Setup) -> float:
        """About how many fields a step holds at its peak, the transforms' own included."""
        vectors = 5 + 2 * bool(setup.viscosity) + bool(setup.obstacles)
        return vectors * setup.domain.ndim + 10 + 2 * len(setup.scalars) + 3 * bool(setup.obstacles)

    def _carried(self, name: str, scalar: Scalar) -> Carried:
        grid = self.grid
        rules = (_ghosts.for_scalar(grid, self.setup, name, kind) for kind in ("held", "filled"))
        carried = Carried(scalar, Fields(grid, 1), None, *rules)
        if scalar.source.any():
            carried.source = Fields(grid, 1)
            carried.source.inner[0] = move(scalar.source, grid.device)
        carried.values.inner[0] = move(scalar.initial, grid.device)
        carried.ghosts.fill(carried.values)
        return carried

    def set_force(self, force: np.ndarray) -> None:
        self.force = (self.force or Fields(self.grid, self.grid.ndim)) if force.any() else None
        if self.force is not None:
            self.force.inner[...] = move(np.moveaxis(force, -1, 0), self.grid.device)
            self._level.fill(self.force)

    def gather_forces(self) -> Fields | None:
        """The acceleration at the cell centres from the force, buoyancy and vorticity confinement."""
        grid, push = self.grid, self._push
        if push is None:
            return self.force
        push.array[...] = 0 if self.force is None else self.force.array
        for scalar in self.scalars.values():
            for c, lift in enumerate(np.ravel(scalar.setup.buoyancy)):
                if lift:
                    self._add(scalar.values.each[0], lift, push.each[c])
        if self.setup.confinement:
            size, strength = (
                self._scalar_spares[0],
                grid.real(self.setup.confinement * min(grid.spacing)),
            )
            _momentum.swirl.run(grid.device, grid.shape, grid.mesh, self.u.packed, size.packed)
            self._level_one.fill(size)
            _momentum.confine.run(
                grid.device,
                grid.shape,
                grid.mesh,
                self.u.packed,
                size.packed,
                strength,
                push.packed,
            )
        self._level.fill(push)
        return push

    def step(self, dt: float, push: Fields | None) -> Reading:
        """`push` is what `gather_forces` gave."""
        if not self.has_pressure:
            self._find_pressure(dt, push)
        if self.setup.scheme == "central":
            for now, before in WRAY:
                last = (now, before) == WRAY[-1]
                self._accelerate(dt, now, before, push, self._spares[1])
                project = self.projection.settle if last else self.projection.project
                reading = project(self.u, self.pressure, (now + before) * dt)
        else:
            self._carry(self.u, self.sides, self._spares, self._routes[:-1], dt)
            self.u, self._spares[0] = self._spares[0], self.u
            self._accelerate(dt, 1.0, 0.0, push, None)
            reading = self.projection.settle(self.u, self.pressure, dt)
        for name, scalar in self.scalars.items():
            self._advance_scalar(scalar, dt)
            values = scalar.values.array
            if not (math.isfinite(values.max()) and math.isfinite(values.min())):
                raise FloatingPointError(f"the scalar {name} is no longer finite")
        assert reading is not None
        return reading

    def _find_pressure(self, dt: float, push: Fields | None) -> None:
        """Steps only correct the pressure. Starting from none would stir a fluid that is at rest."""
        trial, memory = self._spares[:2]
        central = self.setup.scheme == "central"
        self._run_stage((dt, 0, dt, 0, 0, 1), push, self.drag, memory if central else None, trial)
        self.projection.project(trial, self.pressure, dt)
        self.has_pressure = True

    def _accelerate(
        self, dt: float, now: float, before: float, push: Fields | None, memory: Fields | None
    ) -> None:
        viscosity, length = self.setup.viscosity, (now + before) * dt
        explicit = viscosity * dt * self._decay <= (EXPLICIT_WRAY if memory else EXPLICIT_EULER)
        weights = (
            now * dt,
            before * dt,
            length,
            viscosity * explicit,
            viscosity * (not explicit),
            explicit,
        )
        out = self._spares[0]
        self._run_stage(weights, push, self.drag, memory, out)
        if explicit:
            self.u, self._spares[0] = out, self.u
        else:
            self._add_implicit(
                self.u, self.sides, viscosity * length, out, self._spares[2:], self.drag
            )

    def _run_stage(self, weights: tuple[float, ...], *fields: Fields | None) -> None:
        grid = self.grid
        arguments = [each and each.packed for each in (self.u, self.pressure, *fields)]
        _momentum.accelerate.run(
            grid.device, grid.faces, grid.mesh, Stage(*map(grid.real, weights)), *arguments
        )

    def _add_implicit(
        self,
        fields: Fields,
        ghosts: _ghosts.Ghosts,
        amount: float,
        change: Fields,
        spares: list[Fields],
        drag: Fields | None,
    ) -> None:
        """Add x, where (1 - θ amount ∇²) x is the explicit `change`.

        θ is Crank and Nicolson's 1/2, and nears 1 for steps so stiff that theirs would ring. The
        operator's spectrum is known, so Chebyshev's iteration needs no sums over the grid.
        """
        grid, count, (latest, older) = self.grid, len(fields.array), spares
        implicit = amount * max(0.5, 1 - 10 / (amount * self._decay))
        least = self._least_decay(count > 1)
        centre = 1 + implicit * (self._decay + least) / 2
        radius = implicit * (self._decay - least) / 2
        spread, momentum = (radius / centre) ** 2, 0.0
        latest.array.fill(0)
        older.array.fill(0)
        # The first guess is exact for the smoothest mode, whose error would otherwise add up in time.
        self._add(change.packed, 1 / (centre - radius), latest.packed)
        ghosts.fill(latest, change=True)
        error = IMPLICIT_ERROR * (centre - radius) / (centre + radius)
        shape = grid.faces if count > 1 else grid.shape
        for k in range(math.ceil(math.acosh(1 / error) / math.acosh(centre / radius))):
            if k:
                momentum = 1 / (1 - spread * (2 if k == 1 else 1 + momentum) / 4) - 1
            sweep = Sweep(*map(grid.real, (implicit, amount, 1 / centre, momentum)))
            arguments = change.packed, drag and drag.packed, latest.packed, older.packed
            _momentum.relax.run(grid.device, shape, grid.mesh, sweep, Static(count), *arguments)
            latest, older = older, latest
            ghosts.fill(latest, change=True)
        self._add(latest.packed, 1.0, fields.packed)

    def _least_decay(self, of_velocity: bool) -> float:
        """Among the modes that an implicit change holds. It bounds the sweeps of a long step."""
        if not of_velocity:  # diffusion changes a scalar's mean only through a side that holds it
            return min(self._slowest)
        if self.drag is not None:  # the faces beside an obstacle barely feel their neighbours
            return 0.0
        walled = [any(not isinstance(side, str) for side in pair) for pair in self.setup.sides]
        return float(np.dot(self._slowest, walled))

    def _add(self, source: Packed, factor: float, target: Packed) -> None:
        grid = self.grid
        _momentum.add_scaled.run(grid.device, target.owner.size, source, grid.real(factor), target)

    def _route(self, component: int | None) -> tuple[Packed, Packed]:
        """The fixed parts of the paths of a velocity component, or with `None`, of a scalar."""
        grid, faces, limits = self.grid, [], []
        back = 0 if component is None else -grid.strides[component]
        for k, (n, stride) in enumerate(zip(grid.shape, grid.strides, strict=True)):
            faces.append((0, 0, 0, 0) if k == component else (0, stride, back, back + stride))
            low = GHOSTS - 0.5 * (k != component)
            limits.append(Limits(*map(grid.real, (low, low + n, self.setup.periodic[k] / n))))
        return pack(tuple(faces)), pack(tuple(limits))

    def _carry(
        self,
        fields: Fields,
        ghosts: _ghosts.Ghosts,
        spares: list[Fields],
        routes: list[Any],
        dt: float,
        bounds: _ghosts.Ghosts | None = None,
    ) -> None:
        """Into `spares[0]`."""
        grid, (out, forward, *_) = self.grid, spares
        shape = grid.faces if len(routes) > 1 else grid.shape

        def paths(c: int, dt: float) -> Any:
            step = tuple(grid.real(dt / h) for h in grid.spacing)
            return StaggeredPaths(grid.mesh, self.u.packed, routes[c][0], step, routes[c][1])  # type: ignore[arg-type]

        def trip(source: Fields, dt: float, target: Fields) -> None:
            for c, sampler in enumerate(source.samplers):
                carry.run(grid.device, shape, sampler, paths(c, dt), target.each[c])
            ghosts.fill(target)

        if self.setup.scheme == "linear":
            return trip(fields, dt, out)
        trip(fields, dt, forward)
        trip(forward, -dt, out)
        if bounds is not None:
            bounds.fill(fields)
        for c, sampler in enumerate(fields.samplers):
            refine.run(
                grid.device, shape, sampler, paths(c, dt), forward.each[c], True, out.each[c]
            )
        return ghosts.fill(out)

    def _advance_scalar(self, scalar: Carried, dt: float) -> None:
        grid, spares, amount = self.grid, self._scalar_spares, scalar.setup.diffusivity * dt
        self._carry(scalar.values, scalar.ghosts, spares, self._routes[-1:], dt, scalar.bounds)
        scalar.values, spares[0] = spares[0], scalar.values
        if amount:
            explicit = amount * self._decay <= EXPLICIT_EULER
            arguments = (
                scalar.values.packed,
                grid.real(amount),
                grid.real(explicit),
                spares[0].packed,
            )
            _momentum.diffuse.run(grid.device, grid.shape, grid.mesh, *arguments)
            if explicit:
                scalar.values, spares[0] = spares[0], scalar.values
            else:
                self._add_implicit(
                    scalar.values, scalar.ghosts, amount, spares[0], spares[1:], None
                )
        if scalar.source is not None:
            self._add(scalar.source.each[0], dt, scalar.values.each[0])
        scalar.ghosts.fill(scalar.values)

    def obstacle_forces(self) -> np.ndarray:
        """The momentum that each obstacle takes from the fluid in unit time.

        That is what the closed faces would gain if they were free, plus the drag on their neighbours.
        """
        grid, setup = self.grid, self.setup
        forces = np.zeros((len(setup.obstacles), grid.ndim))
        if self.drag is None:
            return forces
        gain, memory = self._spares[:2]
        self._run_stage((1, 0, 1, setup.viscosity, 0, 0), None, None, memory, gain)
        for c in range(grid.ndim):
            drag = self.drag.inner[c]
            taken = grid.xp.where(drag < 0, gain.inner[c], setup.viscosity * drag * self.u.inner[c])
            if not setup.periodic[c]:  # those faces belong to the side
                grid.xp.moveaxis(taken, c, 0)[0] = 0
            if len(forces) == 1:
                forces[0, c] = float(taken.sum(dtype=np.float64))
            else:
                owners = _obstacles.owners(setup, c)[grid.interior]
                forces[:, c] = np.bincount(owners.ravel(), to_host(taken).ravel(), len(forces))
        return forces * math.prod(grid.spacing)
