"""`Stepper`: a flow's state on its device, with the operators and the scheme that advance it."""

import math
from collections.abc import Sequence

import numpy as np

from texels.fluid._grid import GHOST_LAYERS, Grid, GridField, Recorded
from texels.fluid._setup import OfTime, Setup
from texels.fluid._state import FlowState, ScalarBuffers, VelocityBuffers
from texels.fluid._unsteady import Unsteady
from texels.fluid.bodies._geometry import Geometry
from texels.fluid.bodies._loads import find_loads
from texels.fluid.bodies._obstacles import InflowBalance
from texels.fluid.files._netcdf import Restart
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._forces import BodyForces
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._momentum import Momentum
from texels.fluid.operators._scalars import ScalarEquation
from texels.fluid.operators._transport import Transport
from texels.fluid.pressure._projection import Projection
from texels.fluid.schemes._protocol import TimeScheme, VelocityProblem
from texels.runtime import Native, move, to_host


def bytes_needed(
    setup: Setup, scheme: TimeScheme, scalars: int, obstacles: int, bodies: int
) -> int:
    """Estimate the memory that a step holds at its peak, the transforms' own included."""
    vectors = 5 + (2 if setup.viscosity else scheme.has_stages) + bool(obstacles) + 3 * bool(bodies)
    for_solids = 6 + len(scheme.stage_ends) + 4 * bool(scalars) + 5 * bool(bodies)
    fields = vectors * setup.domain.ndim + 10 + 2 * scalars + for_solids * bool(obstacles)
    cells = math.prod(n + 2 * GHOST_LAYERS for n in setup.domain.shape)
    return cells * setup.dtype.itemsize * fields


class Stepper:
    """Allocates a flow's fields and takes its steps. Use it inside a `Call` on its device.

    The launches of the velocity's step are recorded once. The host then sets the step's length,
    replays them, and reads back the norms from which it chooses the next.
    """

    def __init__(self, setup: Setup, scheme: TimeScheme, device: str) -> None:
        balance = InflowBalance(setup)
        balance.check({})
        self.grid, self._setup, self._scheme = (grid := Grid(setup, device)), setup, scheme
        self.state = state = FlowState(grid, setup)
        self.geometry = geometry = Geometry(grid, setup) if setup.obstacles else None
        solids = None if geometry is None else geometry.solids
        buffers = VelocityBuffers(grid, bool(setup.viscosity), scheme.has_stages)
        self._velocity_ghosts = ghosts = GhostRules.for_velocity(grid, setup)
        self.unsteady = Unsteady(grid, setup, geometry, ghosts, balance)
        self.unsteady.place(0.0)
        if geometry is not None:
            geometry.check_fixed_bodies_are_in_the_box()
        self.momentum = Momentum(grid, setup, state, buffers, ghosts, solids)
        self.projection = Projection(grid, setup, state, solids, ghosts, len(scheme.stage_ends))
        self._buffers = buffers
        self._advection = Advection(grid, setup, state.velocity, buffers.forward, ghosts)
        self._advance_velocity = Recorded(device, self._launch_velocity_step)

        scalar_buffers = ScalarBuffers(grid) if setup.scalars or setup.confinement else None
        self.forces = BodyForces(grid, setup, state, scalar_buffers)
        self.scalars: dict[str, ScalarEquation] = {}
        if setup.scalars and scalar_buffers is not None:
            spare = scalar_buffers.provisional
            transport = Transport(grid, scheme.scalar_order, state.velocity, geometry, spare)
            for name in setup.scalars:
                self.scalars[name] = ScalarEquation(
                    grid, setup, name, state, scalar_buffers, transport, geometry
                )
        self.force = np.zeros(())
        self._loads: tuple[np.ndarray, np.ndarray] | None = None

    def centred_velocity(self) -> Native:
        """Average the velocity from the faces to the cell centres, with a last axis of components."""
        u, grid = self.state.velocity, self.grid
        means = [(u.interior[c] + u.padded[c][grid.high_faces(c)]) / 2 for c in range(grid.ndim)]
        return grid.xp.stack(means, axis=-1)

    def cell_fields(self) -> dict[str, np.ndarray]:
        """Give the velocity, the pressure, each scalar and the solids at the cell centres, on the host."""
        fields = {"velocity": self.centred_velocity(), "pressure": self.state.pressure.interior[0]}
        fields |= {name: scalar.cell_means() for name, scalar in self.scalars.items()}
        if self.geometry is not None:
            fields["solid"] = self.geometry.solid_cells().astype(np.uint8)
        return {name: to_host(values) for name, values in fields.items()}

    def loads(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the fluid's force and torque on each obstacle."""
        grid, buffers = self.grid, self._buffers
        if self.geometry is None:
            return np.zeros((0, grid.ndim)), np.zeros(0 if grid.ndim == 2 else (0, 3))
        self._loads = self._loads or find_loads(
            grid, self._setup, self.geometry, self.state, buffers, self._velocity_ghosts
        )
        return self._loads

    def set_force(self, force: np.ndarray, of_time: OfTime | None) -> None:
        """Replace the user's acceleration: its present value, and the function that gives it, if any."""
        self.force = force
        self.unsteady.set_force(of_time)
        self.forces.set_user_force(force)
        self.forces.update()

    def set_velocity(self, faces: Sequence[np.ndarray]) -> None:
        """Start again from the part of a velocity that has no divergence, and no pressure."""
        state = self.state
        self._upload_faces(faces)
        self.grid.set_dt(1.0)
        self.projection.project_to_tolerance(state.velocity, 1.0)
        for field in state.pressure, *self.projection.guesses:
            self.grid.clear(field)
        state.has_pressure = False
        self.forces.update()

    def restart(self) -> Restart:
        """Give all that the next step depends on besides the cell fields, on the host."""
        u, grid = self.state.velocity, self.grid
        cut = self.scalars.items() if self._setup.bodies else ()
        return Restart(
            faces=[to_host(u.padded[c][grid.all_faces(c)]) for c in range(grid.ndim)],
            guesses=[to_host(guess.padded[0]) for guess in self.projection.guesses],
            fluid_values={n: (to_host(s.values.interior[0]), s.inside_bodies) for n, s in cut},
            interval=self.unsteady.interval,
            variations=self.unsteady.variations,
            fluxes={name: scalar.obstacle_fluxes().tolist() for name, scalar in cut},
            placements={
                body.name: body.coordinates(self.state.time).tolist()
                for body in self._setup.bodies.values()
            },
        )

    def restore(self, time: float, restart: Restart, pressure: np.ndarray) -> None:
        """Take a saved state exactly as it is."""
        state, device, unsteady = self.state, self.grid.device, self.unsteady
        unsteady.interval = restart.interval or unsteady.interval
        unsteady.variations = dict(restart.variations)
        unsteady.place(time)
        self._upload_faces(restart.faces)
        self._velocity_ghosts.fill(state.velocity)
        state.pressure.interior[0] = move(pressure, device)
        self.projection.pressure_ghosts.fill(state.pressure)
        for guess, values in zip(self.projection.guesses, restart.guesses, strict=False):
            guess.padded[0] = move(values, device)
        for name, (values, inside_bodies) in restart.fluid_values.items():
            self.scalars[name].restore(
                move(values, device), inside_bodies, restart.fluxes.get(name)
            )
        state.has_pressure = bool(pressure.any())
        state.norms = self.projection.measure(state.velocity)
        self.forces.update()

    def _upload_faces(self, faces: Sequence[np.ndarray]) -> None:
        self._loads = None
        for c, values in enumerate(faces):
            self.state.velocity.padded[c][self.grid.all_faces(c)] = move(values, self.grid.device)

    def step(self, dt: float, end: float) -> None:
        """Advance the fields by `dt`, to the time `end`."""
        unsteady, forces, scheme = self.unsteady, self.forces, self._scheme
        force = None if unsteady.force is None else unsteady.force(end - dt / 2)
        if unsteady.has_boundaries:
            ends = [end - (1 - fraction) * dt for fraction in scheme.stage_ends]
            unsteady.prepare(self.state.time, ends, dt)
        if force is not None:
            self.force = force
            forces.set_user_force(force)
            forces.update()
        self._loads = None
        self.grid.set_dt(dt)
        if not self.state.has_pressure:
            self._initialise_pressure(forces.acceleration)
        is_explicit = self.momentum.stiffness(dt) <= scheme.max_explicit_stiffness
        self._advance_velocity(forces.acceleration, is_explicit)
        for scalar in self.scalars.values():
            scalar.step()
        forces.update()

    def _launch_velocity_step(self, acceleration: GridField | None, is_explicit: bool) -> None:
        if self.geometry is not None:
            self.geometry.keep_volume()
        operators = self._advection, self.momentum, self.projection
        problem = VelocityProblem(self.state, self._buffers, *operators, self._move_boundaries)
        self._scheme.advance_velocity(problem, acceleration, is_explicit)

    def _move_boundaries(self, stage: int, diffusing: GridField | None) -> None:
        if self.geometry is not None and self.geometry.moves:
            self.geometry.extend_pressure(self.state.pressure, self.projection.pressure_ghosts)
        self.unsteady.move_boundaries(stage, diffusing)

    def _initialise_pressure(self, acceleration: GridField | None) -> None:
        """Find the pressure by projecting a trial step.

        A step only corrects the pressure, so starting from none would stir a fluid that is at rest.
        """
        trial = self._buffers.provisional
        self.momentum.inviscid_step(acceleration, trial, convect=self._scheme.has_stages)
        self.projection.project(trial, 1.0)
        self.state.has_pressure = True
