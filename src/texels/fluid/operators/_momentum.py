"""One stage of the momentum equation, with the pressure of the stage before."""

import math
from typing import NamedTuple

import numpy as np

from texels.compiler import Array, Span, Value, where
from texels.fluid._grid import Grid, GridField, GridLayout, packed_or_none
from texels.fluid._obstacles import is_solid, nearest_obstacle
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, VelocityBuffers
from texels.fluid.operators._diffusion import Diffusion, smallest_velocity_eigenvalue
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import convection, gradient, laplacian
from texels.runtime import compiled, to_host


class Stage(NamedTuple):
    """A stage of a low-storage Runge-Kutta rule, as fractions of the step."""

    current: float  # the weight of this stage's explicit terms
    previous: float  # the weight of the last stage's

    @property
    def length(self) -> float:
        """The fraction of the step that the stage covers."""
        return self.current + self.previous


EULER = Stage(current=1.0, previous=0.0)


class StageCoefficients(NamedTuple):
    """The numbers that the kernel takes for a stage. The first three include the time step."""

    current: Value
    previous: Value
    length: Value
    explicit_viscosity: Value
    implicit_viscosity: Value
    old_weight: Value  # 1 to write the new velocity, or 0 to write only its change


@compiled()
def _momentum_stage(
    span: Span,
    layout: GridLayout,
    stage: StageCoefficients,
    u: Array,
    pressure: Array,
    acceleration: Array | None,
    drag: Array | None,
    explicit_terms: Array | None,
    out: Array,
) -> None:
    """Add a stage of du/dt = -∇·(u u) - ∇p + ν ∇²u - ν drag u + acceleration.

    Convection is included only if there is a buffer of `explicit_terms`, which holds those of the
    last stage and receives those of this one. A solid face is brought to rest.
    """
    viscosity = stage.explicit_viscosity + stage.implicit_viscosity
    for cells in layout.cells(span):
        new_u, new_terms = [], []
        for c, stride in enumerate(layout.strides):
            u_c, diffusion = cells.load(u, c), laplacian(cells, u, c)
            explicit = stage.explicit_viscosity * diffusion
            if acceleration is not None:
                explicit += 0.5 * (
                    cells.load(acceleration, c) + cells.load(acceleration, c, -stride)
                )
            grad_p = gradient(cells, pressure, c)
            change = stage.length * (stage.implicit_viscosity * diffusion - grad_p)
            if explicit_terms is not None:
                explicit -= convection(cells, u, c)
                # The first stage must ignore the buffer, even if it holds a NaN.
                change += where(
                    stage.previous == 0, 0, stage.previous * cells.load(explicit_terms, c)
                )
            change += stage.current * explicit
            if drag is not None:  # it can be stiff, so it is implicit
                rate = stage.length * viscosity * cells.load(drag, c)
                change = where(
                    is_solid(cells.load(drag, c)), -u_c, (change - rate * u_c) / (1 + rate)
                )
            new_u.append(stage.old_weight * u_c + change)
            new_terms.append(explicit)
        for c in layout.axes:  # after every load, since a GPU will not move a load past a store
            cells.store(out, c, new_u[c])
            if explicit_terms is not None:
                cells.store(explicit_terms, c, new_terms[c])


class Momentum:
    """The momentum equation of one flow.

    Wherever a method takes `convect`, it says whether the stage includes convection.
    """

    def __init__(
        self,
        grid: Grid,
        setup: Setup,
        state: FlowState,
        buffers: VelocityBuffers,
        ghosts: GhostRules,
        drag: GridField | None,
    ) -> None:
        self._grid, self._setup, self._state = grid, setup, state
        self._buffers, self._drag = buffers, drag
        self._diffusion = None
        if buffers.iterates is not None:
            smallest = smallest_velocity_eigenvalue(grid, setup)
            self._diffusion = Diffusion(grid, ghosts, buffers.iterates, smallest, drag)

    def stiffness(self, dt: float) -> float:
        """Give the length of a step times the fastest rate of viscous decay."""
        return (
            0.0
            if self._diffusion is None
            else self._diffusion.stiffness(self._setup.viscosity * dt)
        )

    def explicit_stage(
        self,
        stage: Stage,
        dt: float,
        u: GridField,
        acceleration: GridField | None,
        out: GridField,
        *,
        convect: bool,
    ) -> None:
        """Write the velocity after a stage with explicit viscosity. `out` cannot be `u`."""
        coefficients = self._coefficients(stage, dt, explicit_viscosity=self._setup.viscosity)
        self._run(coefficients, u, acceleration, self._drag, convect, out)

    def implicit_stage(
        self,
        stage: Stage,
        dt: float,
        u: GridField,
        acceleration: GridField | None,
        out: GridField,
        *,
        convect: bool,
        change: GridField,
    ) -> None:
        """Write the velocity after a stage with implicit viscosity.

        `change` is overwritten, and cannot be `u`. `out` may be either of them.
        """
        assert self._diffusion is not None
        viscosity = self._setup.viscosity
        coefficients = self._coefficients(stage, dt, implicit_viscosity=viscosity, old_weight=0)
        self._run(coefficients, u, acceleration, self._drag, convect, change)
        self._diffusion.add_implicit(viscosity * (stage.length * dt), u, change, out)

    def inviscid_step(
        self, dt: float, acceleration: GridField | None, out: GridField, *, convect: bool
    ) -> None:
        """Write the flow's velocity after one of Euler's steps without viscosity."""
        coefficients = self._coefficients(EULER, dt)
        self._run(coefficients, self._state.velocity, acceleration, self._drag, convect, out)

    def obstacle_forces(self) -> np.ndarray:
        """Give the momentum that each obstacle takes from the fluid in unit time.

        That is what the solid faces would gain if they were free, plus the drag on their neighbours.
        """
        grid, setup, u, rate = (
            self._grid,
            self._setup,
            self._state.velocity,
            self._buffers.provisional,
        )
        forces = np.zeros((len(setup.obstacles), grid.ndim))
        if self._drag is None:
            return forces
        coefficients = self._coefficients(
            EULER, 1, explicit_viscosity=setup.viscosity, old_weight=0
        )
        self._run(coefficients, u, acceleration=None, drag=None, convect=True, out=rate)
        for c, drag in enumerate(self._drag.interior):
            taken = grid.xp.where(
                is_solid(drag), rate.interior[c], setup.viscosity * drag * u.interior[c]
            )
            if not setup.periodic[c]:  # the first faces belong to the side
                grid.xp.moveaxis(taken, c, 0)[0] = 0
            if len(forces) == 1:
                forces[0, c] = float(taken.sum(dtype=np.float64))
            else:
                obstacle = nearest_obstacle(setup, c)[grid.interior]
                forces[:, c] = np.bincount(obstacle.ravel(), to_host(taken).ravel(), len(forces))
        return forces * math.prod(grid.spacing)

    def _coefficients(
        self,
        stage: Stage,
        dt: float,
        explicit_viscosity: float = 0,
        implicit_viscosity: float = 0,
        old_weight: float = 1,
    ) -> StageCoefficients:
        number = self._grid.number
        return StageCoefficients(
            current=number(stage.current * dt),
            previous=number(stage.previous * dt),
            length=number(stage.length * dt),
            explicit_viscosity=number(explicit_viscosity),
            implicit_viscosity=number(implicit_viscosity),
            old_weight=number(old_weight),
        )

    def _run(
        self,
        coefficients: StageCoefficients,
        u: GridField,
        acceleration: GridField | None,
        drag: GridField | None,
        convect: bool,
        out: GridField,
    ) -> None:
        self._grid.run_on_faces(
            _momentum_stage,
            coefficients,
            u.packed,
            self._state.pressure.packed,
            packed_or_none(acceleration),
            packed_or_none(drag),
            self._buffers.explicit_terms.packed if convect else None,
            out.packed,
        )
