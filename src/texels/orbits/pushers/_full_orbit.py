"""The pusher for full orbits, which follows the Lorentz force through every gyration."""

from dataclasses import replace

import numpy as np

from texels.orbits._coordinates import dot_products, norms, r_v_phi
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Status
from texels.orbits._records import RecordArray, map_arrays
from texels.orbits._state import Markers, OrbitRun, Settings, ceil_ratio, floor_ratio, unfinished
from texels.orbits.pushers._boris import ParticleCoordinates, Schedule, push_boris
from texels.orbits.pushers._protocol import SECONDS, InitialConditions, Problem, PusherStart
from texels.runtime import Native, to_host

STEPS_PER_GYRATION = 20
# The fraction of a run, at each end, over which toroidal momentum is averaged.
AVERAGING_WINDOW = 0.07
# Beyond this, a float64 cannot hold the number of a step exactly.
MAX_STEPS = 2**52
MAX_PREVIEW_STEPS = 500_000


class FullOrbitPusher:
    """Solves dv/dt = q v × B / m in Cartesian coordinates, by Boris's method with a fixed step."""

    name = "full"
    coordinates = ParticleCoordinates
    clock = SECONDS
    has_inertia = True
    is_adaptive = False
    needs_smooth_field = False
    trajectory_copies = 2  # the old and the new, while a run is continued

    def start(
        self,
        equilibrium: Equilibrium,
        wall: np.ndarray | None,
        settings: Settings,
        particles: InitialConditions,
    ) -> PusherStart:
        """By default, a step is a fraction of a gyration and crosses at most one cell."""
        x, v, mass_per_charge = particles.position, particles.velocity, particles.mass_per_charge
        period = _gyration_period(equilibrium, mass_per_charge, particles.field_strength)
        cell_time = equilibrium._data.flux.spacing.min() / particles.speed
        dt = np.minimum(cell_time, period / STEPS_PER_GYRATION)
        dt = np.where(particles.status == Status.INVALID, 1, settings.dt or dt)
        if settings.interval:
            dt = settings.interval / np.maximum(ceil_ratio(settings.interval / dt), 1)
        return PusherStart(
            RecordArray(ParticleCoordinates, np.hstack([x, v])),
            particles.status,
            dt,
            mass_per_charge,
            v_parallel_sign=np.sign(particles.v_dot_B),
            toroidal_momentum=mass_per_charge * r_v_phi(x, v) + particles.psi,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def step_warning(self, run: OrbitRun) -> str | None:
        if not run.settings.dt:
            return None
        state, strength = run.markers.state, run.markers.initial.field_strength
        period = _gyration_period(run.equilibrium, state.mass_per_charge, strength)
        valid = state.status != Status.INVALID
        if not (valid & (state.dt > period / 2)).any():
            return None
        return (
            f"dt is over half a gyration, which takes as little as {period[valid].min():.2g} s, "
            "so orbits and losses will be wrong. Leave dt out, or follow guiding centres"
        )

    def prepare(self, problem: Problem) -> "_FixedStepIntegration":
        return _FixedStepIntegration(problem)

    def to_cartesian(
        self, equilibrium: Equilibrium, coordinates: RecordArray[ParticleCoordinates]
    ) -> tuple[np.ndarray, np.ndarray]:
        position, velocity = np.split(coordinates.array, 2, axis=-1)
        return position, velocity

    def speed_squared(
        self, equilibrium: Equilibrium, coordinates: RecordArray[ParticleCoordinates]
    ) -> np.ndarray:
        _, velocity = self.to_cartesian(equilibrium, coordinates)
        return dot_products(velocity, velocity)

    def toroidal_momentum(
        self,
        equilibrium: Equilibrium,
        coordinates: RecordArray[ParticleCoordinates],
        mass_per_charge: np.ndarray,
    ) -> np.ndarray:
        """p_phi / q = (m / q) R v_phi + psi."""
        position, velocity = self.to_cartesian(equilibrium, coordinates)
        psi = equilibrium._at_cartesian(position).psi
        return np.asarray(mass_per_charge * r_v_phi(position, velocity) + psi)

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        speed = max(float(norms(run.particles.velocity[particle])), 1.0)
        return float(min(length / speed, MAX_PREVIEW_STEPS * run.markers.state.dt[particle]))


def _gyration_period(
    equilibrium: Equilibrium, mass_per_charge: np.ndarray, field_strength: np.ndarray
) -> np.ndarray:
    """Give the period of gyration in the strongest field that each particle is likely to meet."""
    data = equilibrium._data
    in_plasma = 0.0 if data.axis is None else data.field_extremes.strongest.max()
    return np.asarray(2 * np.pi * abs(mass_per_charge) / np.maximum(field_strength, in_plasma))


class _FixedStepIntegration:
    """Lays out each particle's steps up to the end of the run, and launches the Boris kernel."""

    def __init__(self, problem: Problem) -> None:
        markers, end, interval = problem.markers, problem.duration, problem.settings.interval
        dt, active = markers.state.dt, unfinished(markers, end)
        if (end / dt[active] > MAX_STEPS).any():
            raise ValueError(
                f"{end:g} s would take {end / dt[active].min():.1e} steps, which is too many"
            )
        first = np.where(active, floor_ratio(markers.time / dt), markers.state.steps)
        first = first.astype(np.int64)
        stop = np.maximum(ceil_ratio(end / dt * active).astype(np.int64), first + 1)
        first_dt = np.where(stop == first + 1, end, (first + 1) * dt) - markers.time
        save_every = np.rint(interval / dt) if interval else stop + 1
        window = np.ceil(AVERAGING_WINDOW * stop).astype(np.int64)
        schedule = Schedule(
            stop=stop,
            next_dt=np.where(abs(first_dt - dt) < 1e-6 * dt, dt, first_dt),
            last_dt=end - (stop - 1) * dt,
            save_every=np.clip(save_every, 1, stop + 1).astype(np.int64),
            early_stop=window,
            late_start=np.maximum(stop - window, window),
            initial_momentum=markers.initial.toroidal_momentum,
            momentum_averages=markers.momentum_averages,
        )
        self._problem, self._schedule = problem, map_arrays(problem.upload, schedule)
        self._state = replace(problem.state, steps=problem.upload(first))

    def launch(self, running: Native, max_steps: int) -> None:
        problem = self._problem
        arguments = problem.field, problem.geometry, self._state, self._schedule
        push_boris.run(problem.device, len(running), *arguments, running, max_steps)

    def fraction_done(self, running: Native) -> Native:
        return self._state.steps[running] / self._schedule.stop[running]

    def download(self) -> Markers:
        before = self._problem.markers
        # The kernel changes neither of these, and the host keeps them in float64.
        constants = {"dt": before.state.dt, "mass_per_charge": before.state.mass_per_charge}
        state = map_arrays(to_host, replace(self._state, **constants))
        return before._replace(
            state=state,
            time=np.maximum(state.steps * state.dt, before.time),
            momentum_averages=map_arrays(to_host, self._schedule.momentum_averages),
        )
