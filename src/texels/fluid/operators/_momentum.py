"""One stage of the momentum equation, with the pressure of the stage before."""

from typing import NamedTuple

from texels.compiler import Array, Span, Value, where
from texels.fluid._grid import Grid, GridField, GridLayout, packed_or_none
from texels.fluid._setup import Setup
from texels.fluid._state import FlowState, VelocityBuffers
from texels.fluid.bodies._solids import Solids
from texels.fluid.operators._diffusion import (
    ImplicitDiffusion,
    largest_eigenvalue,
    smallest_velocity_eigenvalue,
)
from texels.fluid.operators._ghosts import GhostRules
from texels.fluid.operators._stencils import (
    add_scaled,
    convection,
    face_divergence,
    gradient,
    laplacian,
)
from texels.runtime import Packed, compiled, on_host


class Stage(NamedTuple):
    """A stage of a low-storage Runge-Kutta rule, as fractions of the step."""

    current: float  # the weight of this stage's explicit terms
    previous: float  # the weight of the last stage's

    @property
    def length(self) -> float:
        """The fraction of the step that the stage covers."""
        return self.current + self.previous


EULER = Stage(current=1.0, previous=0.0)
# The fraction of an implicit change that its solve may miss, in the stiffest mode.
IMPLICIT_TOLERANCE = 1e-2


class StageCoefficients(NamedTuple):
    """The numbers that the kernel takes for a stage. The first three are fractions of the step."""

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
    step: Array,
    u: Array,
    pressure: Array,
    acceleration: Array | None,
    solids: Solids | None,
    explicit_terms: Array | None,
    out: Array,
) -> None:
    """Add a stage of du/dt = -∇·(u u) - ∇p + ν ∇²u - ν drag (u - u_solid) + acceleration.

    Convection is included only if there is a buffer of `explicit_terms`, which holds those of the
    last stage and receives those of this one. A closed face takes the solid's velocity.
    """
    viscosity, dt = stage.explicit_viscosity + stage.implicit_viscosity, step[0]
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
                if solids is not None and solids.aperture is not None:
                    # In a cut cell ∇·u is not zero. This term makes convection skew-symmetric in
                    # the body's own frame, so that it creates no energy there.
                    mean = 0.5 * (u_c + solids.speed(cells, c))
                    explicit += mean * face_divergence(cells, u, c)
                # The first stage must ignore the buffer, even if it holds a NaN.
                change += where(
                    stage.previous == 0, 0, stage.previous * cells.load(explicit_terms, c)
                )
            change = dt * (change + stage.current * explicit)
            if solids is not None:  # the drag can be stiff, so it is implicit
                rate = dt * stage.length * viscosity * cells.load(solids.drag, c)
                slip = u_c - solids.speed(cells, c)
                change = where(
                    solids.is_closed(cells, c), -slip, (change - rate * slip) / (1 + rate)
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
        solids: Packed | None,
    ) -> None:
        self._grid, self._setup, self._state = grid, setup, state
        self._buffers, self._solids = buffers, solids
        self._fastest_decay = setup.viscosity * largest_eigenvalue(grid)
        self._diffusion = None
        if buffers.iterates is not None:
            eigenvalues = smallest_velocity_eigenvalue(grid, setup), largest_eigenvalue(grid)
            self._diffusion = ImplicitDiffusion(grid, ghosts, buffers.iterates, eigenvalues, solids)

    def stiffness(self, dt: float) -> float:
        """Give the length of a step times the fastest rate of viscous decay."""
        return dt * self._fastest_decay

    def explicit_stage(
        self,
        stage: Stage,
        u: GridField,
        acceleration: GridField | None,
        out: GridField,
        *,
        convect: bool,
    ) -> None:
        """Write the velocity after a stage with explicit viscosity. `out` cannot be `u`."""
        coefficients = self._coefficients(stage, explicit_viscosity=self._setup.viscosity)
        self._run(coefficients, u, acceleration, convect, out)

    def implicit_stage(
        self,
        stage: Stage,
        u: GridField,
        acceleration: GridField | None,
        out: GridField,
        *,
        convect: bool,
        change: GridField,
    ) -> None:
        """Write the velocity after a stage with implicit viscosity.

        The weight of the new velocity is Crank and Nicolson's 1/2, and nears 1 for steps so stiff
        that theirs would oscillate. `change` is overwritten, and cannot be `u`. `out` may be either.
        """
        grid, viscosity, diffusion = self._grid, self._setup.viscosity, self._diffusion
        assert diffusion is not None

        def solve() -> None:
            dt = stage.length * grid.dt
            theta = max(0.5, 1 - 10 / self.stiffness(dt))
            solution = diffusion.solve(viscosity * dt, theta, IMPLICIT_TOLERANCE, change)
            add_scaled(grid, u, 1.0, solution, out)

        coefficients = self._coefficients(stage, implicit_viscosity=viscosity, old_weight=0)
        self._run(coefficients, u, acceleration, convect, change)
        on_host(grid.device, solve)

    def inviscid_step(
        self, acceleration: GridField | None, out: GridField, *, convect: bool
    ) -> None:
        """Write the flow's velocity after one of Euler's steps without viscosity."""
        self._run(self._coefficients(EULER), self._state.velocity, acceleration, convect, out)

    def _coefficients(
        self,
        stage: Stage,
        explicit_viscosity: float = 0,
        implicit_viscosity: float = 0,
        old_weight: float = 1,
    ) -> StageCoefficients:
        numbers = *stage, stage.length, explicit_viscosity, implicit_viscosity, old_weight
        return StageCoefficients(*map(self._grid.number, numbers))

    def _run(
        self,
        coefficients: StageCoefficients,
        u: GridField,
        acceleration: GridField | None,
        convect: bool,
        out: GridField,
    ) -> None:
        self._grid.run_on_faces(
            _momentum_stage,
            coefficients,
            self._grid.packed_dt,
            u.packed,
            self._state.pressure.packed,
            packed_or_none(acceleration),
            self._solids,
            self._buffers.explicit_terms.packed if convect else None,
            out.packed,
        )
