"""The accurate scheme: central differences in space, and third-order Runge-Kutta in time."""

from texels.fluid._grid import GridField
from texels.fluid.operators._momentum import Stage
from texels.fluid.schemes._protocol import VelocityProblem

WRAY_STAGES = Stage(8 / 15, 0.0), Stage(5 / 12, -17 / 60), Stage(3 / 4, -5 / 12)


class CentralScheme:
    """Takes the three stages of Wray's low-storage rule, and projects after each."""

    name = "central"
    max_cfl = 1.7  # the rule is stable on the imaginary axis up to √3
    has_stages = True
    stage_ends: tuple[float, ...] = 8 / 15, 2 / 3, 1.0
    max_explicit_stiffness = 1.5
    scalar_order = 2

    def advance_velocity(
        self, problem: VelocityProblem, acceleration: GridField | None, is_explicit: bool
    ) -> None:
        state, buffers, _, momentum, projection, move_boundaries = problem
        velocities = [state.velocity] * 4
        if is_explicit:  # an explicit stage cannot write over its input
            assert buffers.second_stage is not None
            velocities[1:3] = buffers.provisional, buffers.second_stage
        for k, stage in enumerate(WRAY_STAGES):
            u, out = velocities[k : k + 2]
            move_boundaries(k, None if is_explicit else u)
            if is_explicit:
                momentum.explicit_stage(stage, u, acceleration, out, convect=True)
            else:
                change = buffers.provisional
                momentum.implicit_stage(stage, u, acceleration, out, convect=True, change=change)
            is_last = stage is WRAY_STAGES[-1]
            (projection.project_to_tolerance if is_last else projection.project)(
                out, stage.length, k
            )
