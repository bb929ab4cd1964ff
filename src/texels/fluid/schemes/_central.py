"""The accurate scheme: central differences in space, and third-order Runge-Kutta in time."""

from texels.fluid._grid import GridField
from texels.fluid._state import VelocityNorms
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._momentum import Stage
from texels.fluid.schemes._protocol import VelocityProblem

WRAY_STAGES = Stage(8 / 15, 0.0), Stage(5 / 12, -17 / 60), Stage(3 / 4, -5 / 12)
# Viscosity is explicit while the step times the fastest rate of decay is at most this.
MAX_EXPLICIT_STIFFNESS = 1.5


class CentralScheme:
    """Takes the three stages of Wray's low-storage rule, and projects after each."""

    name = "central"
    max_cfl = 1.7  # the rule is stable on the imaginary axis up to √3
    has_stages = True

    def advance_velocity(
        self, problem: VelocityProblem, dt: float, acceleration: GridField | None
    ) -> VelocityNorms:
        state, buffers, _, momentum, projection = problem
        is_explicit = momentum.stiffness(dt) <= MAX_EXPLICIT_STIFFNESS

        def take(stage: Stage, u: GridField, out: GridField) -> None:
            if is_explicit:
                momentum.explicit_stage(stage, dt, u, acceleration, out, convect=True)
            else:
                change = buffers.provisional
                momentum.implicit_stage(
                    stage, dt, u, acceleration, out, convect=True, change=change
                )

        # An explicit stage cannot write over its input, so it needs a buffer to write to.
        u = u1 = u2 = state.velocity
        if is_explicit:
            assert buffers.second_stage is not None
            u1, u2 = buffers.provisional, buffers.second_stage
        first, second, third = WRAY_STAGES
        take(first, u, u1)
        projection.project(u1, state.pressure, first.length * dt)
        take(second, u1, u2)
        projection.project(u2, state.pressure, second.length * dt)
        take(third, u2, u)
        return projection.project_to_tolerance(u, state.pressure, third.length * dt)

    def advect(self, advection: Advection, dt: float, out: GridField) -> None:
        """Scalars take limited MacCormack steps, since central differences would overshoot."""
        advection.maccormack(dt, out)
