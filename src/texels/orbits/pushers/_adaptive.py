"""What the pushers for guiding centres and for field lines share on the host."""

import math
from dataclasses import replace

import numpy as np

from texels.orbits._coordinates import cartesian, norms, rotate_to_cartesian, velocity_from_pitch
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._records import RecordArray, map_arrays
from texels.orbits._state import Markers, OrbitRun
from texels.orbits.pushers._dormand_prince import (
    CentreCoordinates,
    CompensatedTime,
    Equations,
    StepControl,
    push_dormand_prince,
)
from texels.orbits.pushers._protocol import Problem
from texels.runtime import Native, to_host


class AdaptivePusher:
    """The part of a `Pusher` that follows from `CentreCoordinates` and an adaptive step."""

    coordinates = CentreCoordinates
    is_adaptive = True
    trajectory_copies = 8  # converting them to Cartesian takes several temporary arrays

    def step_warning(self, run: OrbitRun) -> str | None:
        """The user's step is only an upper limit, so no value of it is wrong."""
        return None

    @np.errstate(invalid="ignore")
    def to_cartesian(
        self, equilibrium: Equilibrium, coordinates: RecordArray[CentreCoordinates]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The position is the guiding centre's, and the velocity is at gyrophase 0."""
        at, data, dtype = (
            coordinates.astype(float).columns,
            equilibrium._data,
            coordinates.array.dtype,
        )
        # Rounding can put a point that is on the grid's edge just off it.
        R, Z = np.clip(at.R, data.R[0], data.R[-1]), np.clip(at.Z, data.Z[0], data.Z[-1])
        B = equilibrium._at(R, Z).B
        velocity = velocity_from_pitch(B, at.v_parallel, np.sqrt(2 * at.mu * norms(B)), 0.0)
        return (
            cartesian(at.R, at.phi, at.Z).astype(dtype, copy=False),
            rotate_to_cartesian(velocity, at.phi).astype(dtype, copy=False),
        )

    def speed_squared(
        self, equilibrium: Equilibrium, coordinates: RecordArray[CentreCoordinates]
    ) -> np.ndarray:
        """v² = v∥² + 2 mu B."""
        at = coordinates.columns
        return np.asarray(at.v_parallel**2 + 2 * at.mu * norms(equilibrium._at(at.R, at.Z).B))

    def toroidal_momentum(
        self,
        equilibrium: Equilibrium,
        coordinates: RecordArray[CentreCoordinates],
        mass_per_charge: np.ndarray,
    ) -> np.ndarray:
        """p_phi / q = (m / q) v∥ R Bphi / B + psi."""
        at = coordinates.columns
        B, psi = equilibrium._at(at.R, at.Z)
        _, Bphi, _ = B.T
        return np.asarray(mass_per_charge * at.v_parallel * at.R * Bphi / norms(B) + psi)


class AdaptiveIntegration:
    """Keeps each particle's time on the device, and launches the Dormand-Prince kernel."""

    def __init__(self, problem: Problem, equations: Equations) -> None:
        settings, markers, number = problem.settings, problem.markers, problem.settings.dtype.type
        rounded = markers.time.astype(settings.dtype)
        time = RecordArray.from_columns(CompensatedTime(rounded, markers.time - rounded))
        self._problem, self._equations = problem, equations
        self._control = StepControl(
            end=number(problem.duration),
            interval=number(settings.interval or math.inf),
            max_dt=number(settings.dt or math.inf),
            tolerance=number(settings.tolerance),
            length_scale=number(problem.grid_width),
            time=map_arrays(problem.upload, time),
            next_point=problem.upload(np.maximum(markers.state.trajectory.filled_length(), 1)),
        )

    def launch(self, running: Native, max_steps: int) -> None:
        problem = self._problem
        arguments = self._equations, problem.field, problem.geometry, problem.state, self._control
        push_dormand_prince.run(problem.device, len(running), *arguments, running, max_steps)

    def fraction_done(self, running: Native) -> Native:
        return self._control.time.array[running].sum(axis=1) / self._control.end

    def download(self) -> Markers:
        before = self._problem.markers
        # The kernel does not change m / q, and the host keeps it in float64.
        state = replace(self._problem.state, mass_per_charge=before.state.mass_per_charge)
        time = to_host(self._control.time.array).sum(axis=1, dtype=float)
        return before._replace(state=map_arrays(to_host, state), time=time)
