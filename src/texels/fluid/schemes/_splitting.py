"""What the semi-Lagrangian schemes share: a step that is split into advection and the rest."""

import math
from abc import ABC, abstractmethod

from texels.fluid._grid import GridField
from texels.fluid._state import VelocityNorms
from texels.fluid.operators._advection import Advection
from texels.fluid.operators._diffusion import MAX_EULER_STIFFNESS
from texels.fluid.operators._momentum import EULER
from texels.fluid.schemes._protocol import VelocityProblem


class SplitScheme(ABC):
    """Advects the velocity, adds the other terms in one of Euler's steps, and projects."""

    max_cfl = math.inf
    has_stages = False

    @abstractmethod
    def advect(self, advection: Advection, dt: float, out: GridField) -> None:
        """Write what the velocity or a scalar becomes in `dt`."""

    def advance_velocity(
        self, problem: VelocityProblem, dt: float, acceleration: GridField | None
    ) -> VelocityNorms:
        state, buffers, advection, momentum, projection = problem
        u, advected = state.velocity, buffers.provisional
        self.advect(advection, dt, advected)
        if momentum.stiffness(dt) <= MAX_EULER_STIFFNESS:
            momentum.explicit_stage(EULER, dt, advected, acceleration, u, convect=False)
        else:
            momentum.implicit_stage(EULER, dt, advected, acceleration, u, convect=False, change=u)
        return projection.project_to_tolerance(u, state.pressure, dt)
