"""Choosing the length of a time step."""

import math

import numpy as np

from texels.fluid._setup import Inflow, Setup, Wall
from texels.fluid._state import FlowState

# So that a slow flow follows its own decay, a step is at most the first of these fractions of the
# time to diffuse across the box. Later, it may grow to the second fraction of the time so far.
DIFFUSION_TIME_FRACTION, ELAPSED_TIME_FRACTION = 0.002, 0.02


class StepLimits:
    """The limits on a flow's step. Those that follow from its set-up are worked out once."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        sides = [side for pair in setup.sides for side in pair if isinstance(side, Wall | Inflow)]
        buoyancy = {name: np.abs(scalar.buoyancy).max() for name, scalar in setup.scalars.items()}
        steady_velocities = [
            side.velocity
            for axis, pair in enumerate(setup.sides)
            for end, side in enumerate(pair)
            if not isinstance(side, str) and (axis, end) not in setup.unsteady_sides
        ]
        self._finest = min(setup.domain.spacing)
        self._diffusivity = max([setup.viscosity, *(s.diffusivity for s in setup.scalars.values())])
        self._side_crossing_rate = max(
            (float((np.abs(u) / setup.domain.spacing).sum(-1).max()) for u in steady_velocities),
            default=0.0,
        )
        # The buoyant acceleration that the values set on the sides and bodies can bring.
        held = [each.scalars for each in sides] + [body.scalars for body in setup.bodies.values()]
        self._side_acceleration = max(
            (float(abs(v * buoyancy[name])) for each in held for name, v in each.items()),
            default=0.0,
        )
        # How fast sources can raise the buoyant acceleration.
        self._jerk = float(
            sum(
                np.abs(scalar.source).max() * buoyancy[name]
                for name, scalar in setup.scalars.items()
            )
        )

    def crossing_rate(self, state: FlowState) -> float:
        """Give the most cells that the fluid, or a moving side, crosses in unit time."""
        return max(state.norms.crossing_rate, self._side_crossing_rate)

    def longest_step(self, state: FlowState, cfl: float, follow_decay: bool) -> float:
        """Give a step in which speed, acceleration and jerk each move fluid under `cfl` cells.

        With `follow_decay` it is also short enough for diffusion to be accurate. It is infinite if
        nothing limits it.
        """
        setup, distance, diffusivity = self._setup, self._finest * cfl, self._diffusivity
        largest = max(self._side_acceleration, state.acceleration)
        rate = math.hypot(
            self.crossing_rate(state) / cfl,
            math.sqrt(largest / distance),
            math.cbrt(self._jerk / distance),
        )
        if follow_decay and diffusivity:
            early_step = DIFFUSION_TIME_FRACTION * min(setup.domain.size) ** 2 / diffusivity
            rate = max(rate, 1 / max(early_step, ELAPSED_TIME_FRACTION * state.time))
        return 1 / rate if rate else math.inf
