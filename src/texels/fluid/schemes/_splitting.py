"""What the semi-Lagrangian schemes share: a step that is split into advection and the rest."""

import math
from abc import ABC, abstractmethod

from texels.fluid._grid import GridField
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._diffusion import MAX_EULER_STIFFNESS
from texels.fluid.operators._momentum import EULER
from texels.fluid.schemes._protocol import VelocityProblem


class SplitScheme(ABC):
    """Advects the velocity, adds the other terms in one of Euler's steps, and projects."""

    max_cfl = math.inf
    has_stages = False
    stage_ends: tuple[float, ...] = (1.0,)
    max_explicit_stiffness = MAX_EULER_STIFFNESS

    @abstractmethod
    def advect(self, advection: Advection, out: GridField) -> None:
        """Write what advection makes of the velocity in a step."""

    def advance_velocity(
        self, problem: VelocityProblem, acceleration: GridField | None, is_explicit: bool
    ) -> None:
        state, buffers, advection, momentum, projection, move_boundaries = problem
        u, advected = state.velocity, buffers.provisional
        self.advect(advection, advected)
        move_boundaries(0, None if is_explicit else advected)
        if is_explicit:
            momentum.explicit_stage(EULER, advected, acceleration, u, convect=False)
        else:
            momentum.implicit_stage(EULER, advected, acceleration, u, convect=False, change=u)
        projection.project_to_tolerance(u, EULER.length, 0)
