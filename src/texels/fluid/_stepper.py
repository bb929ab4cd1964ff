"""`Stepper`: a flow's state on its device, with the operators and the scheme that advance it."""

import math
from collections.abc import Sequence

import numpy as np

from texels.fluid._grid import GHOST_LAYERS, Grid, GridField
from texels.fluid._obstacles import check_inflow_can_leave, face_drag
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, ScalarBuffers, VelocityBuffers
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._forces import BodyForces
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._momentum import Momentum
from texels.fluid.operators._projection import Projection
from texels.fluid.operators._scalars import ScalarEquation
from texels.fluid.schemes._protocol import TimeScheme, VelocityProblem
from texels.runtime import Native, move, to_host


def bytes_needed(setup: Setup, scheme: TimeScheme, scalars: int, has_obstacles: bool) -> int:
    """Estimate the memory that a step holds at its peak, the transforms' own included."""
    vectors = 5 + (2 if setup.viscosity else scheme.has_stages) + has_obstacles
    fields = vectors * setup.domain.ndim + 10 + 2 * scalars + 3 * has_obstacles
    cells = math.prod(n + 2 * GHOST_LAYERS for n in setup.domain.shape)
    return cells * setup.dtype.itemsize * fields


class Stepper:
    """Allocates a flow's fields and takes its steps. Use it inside a `Call` on its device."""

    def __init__(self, setup: Setup, scheme: TimeScheme, device: str) -> None:
        check_inflow_can_leave(setup)
        self.grid, self._scheme = (grid := Grid(setup, device)), scheme
        self.state = state = FlowState(grid, setup)
        drag = None
        if setup.obstacles:
            drag = GridField(grid, grid.ndim)
            for c in range(grid.ndim):
                drag.padded[c] = move(face_drag(setup, c), device)

        buffers = VelocityBuffers(grid, bool(setup.viscosity), scheme.has_stages)
        self._velocity_ghosts = ghosts = GhostRules.for_velocity(grid, setup)
        self.momentum = Momentum(grid, setup, state, buffers, ghosts, drag)
        self.projection = Projection(grid, setup, drag, ghosts)
        advection = Advection(grid, setup, state.velocity, state.velocity, buffers.forward, ghosts)
        self._problem = VelocityProblem(state, buffers, advection, self.momentum, self.projection)

        scalar_buffers = ScalarBuffers(grid) if setup.scalars or setup.confinement else None
        self.forces = BodyForces(grid, setup, state, scalar_buffers)
        self.scalars: dict[str, ScalarEquation] = {}
        if scalar_buffers is not None:
            for name in setup.scalars:
                self.scalars[name] = ScalarEquation(grid, setup, name, state, scalar_buffers)

    def centred_velocity(self) -> Native:
        """Average the velocity from the faces to the cell centres, with a last axis of components."""
        u, grid = self.state.velocity, self.grid
        means = [(u.interior[c] + u.padded[c][grid.high_faces(c)]) / 2 for c in range(grid.ndim)]
        return grid.xp.stack(means, axis=-1)

    def cell_fields(self) -> dict[str, np.ndarray]:
        """Give the velocity, the pressure and each scalar at the cell centres, on the host."""
        centred = {"pressure": self.state.pressure, **self.state.scalars}
        fields = {name: to_host(field.interior[0]) for name, field in centred.items()}
        return {"velocity": to_host(self.centred_velocity()), **fields}

    def face_velocities(self) -> list[np.ndarray]:
        """Give each component of the velocity on all its faces, on the host."""
        u, grid = self.state.velocity, self.grid
        return [to_host(u.padded[c][grid.all_faces(c)]) for c in range(grid.ndim)]

    def set_velocity(self, faces: Sequence[np.ndarray]) -> None:
        """Start again from the part of a velocity that has no divergence, and no pressure."""
        state = self.state
        self._upload_faces(faces)
        state.norms = self.projection.project_to_tolerance(state.velocity, state.pressure, 1.0)
        state.pressure.padded.fill(0)
        state.has_pressure = False

    def restore(self, faces: Sequence[np.ndarray], pressure: np.ndarray) -> None:
        """Take a saved velocity and pressure exactly as they are."""
        state = self.state
        self._upload_faces(faces)
        self._velocity_ghosts.fill(state.velocity)
        state.pressure.interior[0] = move(pressure, self.grid.device)
        self.projection.pressure_ghosts.fill(state.pressure)
        state.has_pressure = bool(pressure.any())
        state.norms = self.projection.measure(state.velocity)

    def _upload_faces(self, faces: Sequence[np.ndarray]) -> None:
        for c, values in enumerate(faces):
            self.state.velocity.padded[c][self.grid.all_faces(c)] = move(values, self.grid.device)

    def step(self, dt: float, acceleration: GridField | None) -> None:
        """Advance the fields by `dt`. `acceleration` is what `forces` gave for their present state."""
        if not self.state.has_pressure:
            self._initialise_pressure(dt, acceleration)
        norms = self._scheme.advance_velocity(self._problem, dt, acceleration)
        for scalar in self.scalars.values():
            self._scheme.advect(scalar.advection, dt, scalar.advected)
            scalar.finish_step(dt)
        self.state.norms = norms

    def _initialise_pressure(self, dt: float, acceleration: GridField | None) -> None:
        """Find the pressure by projecting a trial step.

        A step only corrects the pressure, so starting from none would stir a fluid that is at rest.
        """
        trial = self._problem.buffers.provisional
        self.momentum.inviscid_step(dt, acceleration, trial, convect=self._scheme.has_stages)
        self.projection.project(trial, self.state.pressure, dt)
        self.state.has_pressure = True
