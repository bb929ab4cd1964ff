"""What the pushers for guiding centres and for field lines share on the host."""

import math
from dataclasses import replace

import numpy as np

from texels.orbits._background import Background
from texels.orbits._coordinates import cartesian, norms, rotate_to_cartesian, velocity_from_pitch
from texels.orbits._records import RecordArray, map_arrays
from texels.orbits._state import Markers, OrbitRun
from texels.orbits.field3d._axis import MagneticAxis
from texels.orbits.pushers._dormand_prince import (
    CentreCoordinates,
    CompensatedTime,
    Equations,
    LastStage,
    StepControl,
    push_dormand_prince,
)
from texels.orbits.pushers._protocol import OneStage, Problem
from texels.runtime import Native, array_module, to_host

# A guiding centre collides at least once in a path of this many major radii, which is about a bounce,
# and once in this many of the user's longest steps.
RADII_PER_COLLISION, STEPS_PER_COLLISION = 20, 32


class AdaptivePusher(OneStage):
    """The part of a `Pusher` that follows from `CentreCoordinates` and an adaptive step."""

    coordinates = CentreCoordinates
    is_adaptive = True
    trajectory_copies = 8  # converting them to Cartesian takes several temporary arrays

    def step_warning(self, run: OrbitRun) -> str | None:
        """The user's step is only an upper limit, so no value of it is wrong."""
        return None

    @np.errstate(invalid="ignore")
    def to_cartesian(
        self, background: Background, coordinates: RecordArray[CentreCoordinates], direction: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The position is the guiding centre's, and the velocity is at gyrophase 0."""
        at, dtype = coordinates.astype(float).columns, coordinates.array.dtype
        # Rounding can put a point that is on the grid's edge just off it.
        low, _, high, _ = background.edge
        R, Z = np.clip(at.R, low[0], high[0]), np.clip(at.Z, low[1], high[1])
        B = background.at(R, at.phi, Z).B
        v_perpendicular = np.sqrt(2 * at.mu * norms(B))
        velocity = velocity_from_pitch(B, direction * at.v_parallel, v_perpendicular, 0.0)
        return (
            cartesian(at.R, at.phi, at.Z).astype(dtype, copy=False),
            rotate_to_cartesian(velocity, at.phi).astype(dtype, copy=False),
        )

    def toroidal_momentum(
        self,
        background: Background,
        coordinates: RecordArray[CentreCoordinates],
        mass_per_charge: np.ndarray,
    ) -> np.ndarray:
        """p_phi / q = (m / q) v∥ R Bphi / B + psi."""
        at = coordinates.columns
        B, psi, _ = background.at(at.R, at.phi, at.Z)
        _, Bphi, _ = B.T
        return np.asarray(mass_per_charge * at.v_parallel * at.R * Bphi / norms(B) + psi)


class AdaptiveIntegration:
    """Keeps each particle's time on the device, and launches the Dormand-Prince kernel."""

    def __init__(
        self,
        problem: Problem,
        equations: Equations,
        margin: float | None = None,
        axis: MagneticAxis | None = None,
    ) -> None:
        settings, markers, number = problem.settings, problem.markers, problem.settings.dtype.type
        rounded = markers.time.astype(settings.dtype)
        time = RecordArray.from_columns(CompensatedTime(rounded, markers.time - rounded))
        R, shape = problem.background.data.R, (len(rounded), len(LastStage._fields))
        unknown = array_module(problem.device).full(shape, np.nan, settings.dtype)
        self._problem, self._equations = problem, equations
        self._control = StepControl(
            end=number(problem.duration),
            interval=number(settings.interval or math.inf),
            max_dt=number(settings.dt or math.inf),
            tolerance=number(settings.tolerance),
            length_scale=number(np.ptp(R)),
            collision_path=number(RADII_PER_COLLISION * R.mean()),
            max_collision_interval=number(STEPS_PER_COLLISION * (settings.dt or math.inf)),
            margin=None if margin is None else number(margin),
            axis=axis,
            time=map_arrays(problem.upload, time),
            last_stage=RecordArray(LastStage, unknown),
            next_point=problem.upload(np.maximum(markers.state.trajectory.filled_length(), 1)),
        )

    def launch(self, running: Native, max_steps: int) -> None:
        problem = self._problem
        arguments = self._equations, problem.forces, problem.geometry, problem.collisions
        push_dormand_prince.run(
            problem.device,
            len(running),
            *arguments,
            problem.state,
            self._control,
            running,
            max_steps,
        )

    def fraction_done(self, running: Native) -> Native:
        return self._control.time.array[running].sum(axis=1) / self._control.end

    def download(self) -> Markers:
        before = self._problem.markers
        # The kernel does not change the inertia, and the host keeps it in float64.
        state = replace(
            self._problem.state,
            mass_per_charge=before.state.mass_per_charge,
            inverse_gamma_squared=before.state.inverse_gamma_squared,
        )
        time = to_host(self._control.time.array).sum(axis=1, dtype=float)
        state = map_arrays(to_host, state)
        if self._control.margin is not None:  # the full orbits of a hybrid run keep their steps
            state = replace(state, dt=np.where(self._problem.active, state.dt, before.state.dt))
        return before._replace(state=state, time=time)
