"""`Diagnostics`: the quantities that are derived from a run, on the host."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from texels.orbits._coordinates import TWO_PI, cylindrical, dot_products
from texels.orbits._events import MidplaneCrossing, Status
from texels.orbits._particles import kinetic_energy
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun
from texels.orbits.diagnostics._losses import Losses, WallLoad, loss_fractions, wall_load
from texels.orbits.pushers import find_pusher

MODEL = "collisionless and axisymmetric, with no electric field"
ORBIT_CLASSES = "co-passing", "counter-passing", "trapped", "lost", "invalid"
LOSS_TIMES = 201
WALL_BINS = 200


class Trajectory(NamedTuple):
    """`position` and `velocity` have shape (particles, times, 3), and are NaN after a loss."""

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray


class Section(NamedTuple):
    """Passes through the plane phi = 0, of shape (particles, passes), padded with NaN."""

    R: np.ndarray
    Z: np.ndarray
    time: np.ndarray


class Diagnostics:
    """NumPy arrays that are computed from a run when first read. `Result` documents each."""

    def __init__(self, run: OrbitRun) -> None:
        self.run, self.pusher = run, find_pusher(run.settings.method)
        self.state, self.time = run.markers.state, run.markers.time
        self.is_lost = np.isin(self.state.status, (Status.HIT_WALL, Status.LEFT_GRID))
        self.is_valid = self.state.status != Status.INVALID

    @cached_property
    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def initial_energy(self) -> np.ndarray:
        """The kinetic energy at the start, in eV."""
        particles = self.run.particles
        speed_squared = dot_products(particles.velocity, particles.velocity)
        return kinetic_energy(particles.mass, speed_squared, self.run.settings.relativistic)

    @cached_property
    def final_position(self) -> np.ndarray:
        """The Cartesian position at the end, which for a lost particle is its point of impact."""
        return self._final[0]

    @cached_property
    def final_velocity(self) -> np.ndarray:
        """The Cartesian velocity at `final_position`."""
        return self._final[1]

    @cached_property
    def _final(self) -> tuple[np.ndarray, np.ndarray]:
        last, impact = self.state.coordinates, self.state.events.boundary.coordinates
        final = RecordArray(last.kind, np.where(self.is_lost[:, None], impact.array, last.array))
        return self.pusher.to_cartesian(self.run.equilibrium, final)

    @cached_property
    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def energy_drift(self) -> np.ndarray:
        """The change in kinetic energy, over its first value."""
        run = self.run
        if not self.pusher.has_inertia:
            return np.full(len(self.time), np.nan)
        squared = self.pusher.speed_squared(run.equilibrium, self.state.coordinates.astype(float))
        energy = kinetic_energy(run.particles.mass, squared, run.settings.relativistic)
        return np.where(self.is_valid, energy / self.initial_energy - 1, np.nan)

    @cached_property
    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def momentum_drift(self) -> np.ndarray:
        """The change in p_phi, over q (psi_boundary - psi_axis)."""
        equilibrium, markers = self.run.equilibrium, self.run.markers
        final = self.pusher.toroidal_momentum(
            equilibrium, self.state.coordinates.astype(float), self.state.mass_per_charge
        )
        averaged = markers.momentum_averages.change()
        change = np.where(np.isnan(averaged), final - markers.initial.toroidal_momentum, averaged)
        return np.where(self.is_valid, change / equilibrium._data.psi_range, np.nan)

    @cached_property
    def orbit_class(self) -> np.ndarray:
        """One of `ORBIT_CLASSES` for each particle."""
        data, events = self.run.equilibrium._data, self.state.events
        sign = events.bounce.v_parallel_sign
        trapped = sign == 0
        if data.axis is not None and self.pusher.has_inertia:
            initial = self.run.markers.initial
            strongest = data.strongest_field(initial.psi)
            would_mirror = (1 - initial.pitch**2) * strongest > initial.field_strength
            trapped |= (events.midplane.count < 2) & would_mirror
        counter_current = sign * data.F[-1] * (data.current or 1) < 0
        masks = {
            "invalid": ~self.is_valid,
            "lost": self.is_lost,
            "trapped": trapped,
            "counter-passing": counter_current,
        }
        codes = [ORBIT_CLASSES.index(name) for name in masks]
        chosen = np.select(list(masks.values()), codes, ORBIT_CLASSES.index("co-passing"))
        return np.asarray(np.array(ORBIT_CLASSES)[chosen])

    @cached_property
    def poloidal_frequency(self) -> np.ndarray:
        """The number of upward crossings of the midplane in unit time."""
        return self._rate(self.state.events.midplane.count - 1)

    @cached_property
    def toroidal_frequency(self) -> np.ndarray:
        """The number of turns in phi in unit time, over whole poloidal periods."""
        return self._rate(self._between_crossings.turns + self._between_crossings.phi / TWO_PI)

    @cached_property
    def _between_crossings(self) -> MidplaneCrossing:
        """The differences between the latest crossing of the midplane and the first."""
        midplane = self.state.events.midplane
        difference = np.subtract(midplane.latest.array, midplane.first.array, dtype=float)
        return RecordArray(MidplaneCrossing, difference).columns

    def _rate(self, amount: np.ndarray) -> np.ndarray:
        """Divide by the time from the first crossing to the latest; NaN if there are not two."""
        timed = (self.state.events.midplane.count > 1) & self.is_valid
        return np.asarray(amount / np.where(timed, self._between_crossings.time, np.nan))

    @cached_property
    def trajectory(self) -> Trajectory:
        """The position and velocity at every multiple of the interval."""
        points, interval = self.state.trajectory.points, self.run.settings.interval
        if interval is None:
            raise ValueError("no trajectory was saved: pass interval= to trace")
        times = interval * np.arange(points.array.shape[1])
        return Trajectory(times, *self.pusher.to_cartesian(self.run.equilibrium, points))

    @property
    def poincare(self) -> Section:
        """The Poincaré section at phi = 0."""
        if not self.run.settings.poincare:
            raise ValueError("no section was saved: pass poincare= to trace")
        points = self.state.events.poincare.points.columns
        return Section(points.R, points.Z, points.time)

    def losses(self, times: np.ndarray | float | None = None) -> Losses:
        """Give the weighted fraction of valid particles that is lost by each time."""
        run = self.run
        times = np.linspace(0, run.duration, LOSS_TIMES) if times is None else times
        return loss_fractions(
            np.where(self.is_lost, self.time, np.inf)[self.is_valid],
            run.particles.weight[self.is_valid],
            np.asarray(times, float),
            known_until=self.time[run.unfinished].min(initial=run.duration),
        )

    def wall_load(self, bins: int = WALL_BINS) -> WallLoad:
        """Give the particles and the energy on unit area of the wall."""
        run, hit = self.run, self.state.status == Status.HIT_WALL
        if run.wall is None:
            raise ValueError("this run had no wall")
        R, _, Z = cylindrical(self.final_position[hit].astype(float))
        return wall_load(
            run.wall,
            np.column_stack([R, Z]),
            self.state.events.boundary.side[hit],
            run.particles.weight[hit],
            self.initial_energy[hit],
            bins,
        )

    def summary(self) -> str:
        """Describe the run in a few lines: its model, its losses, and how well it conserves."""
        run, settings = self.run, self.run.settings
        ended = np.bincount(self.state.status, minlength=len(Status))
        _, fraction, error = self.losses(run.duration)
        confined_classes = ORBIT_CLASSES[: ORBIT_CLASSES.index("lost")]
        rows = {
            "model": MODEL,
            "method": f"{settings.method}, {settings.dtype}"
            + ", relativistic" * settings.relativistic,
            "status": ", ".join(f"{ended[s]:,} {s.name.lower().replace('_', ' ')}" for s in Status),
            "lost": f"{100 * fraction:.3f} ± {100 * error:.3f} %",
            "orbits": ", ".join(f"{(self.orbit_class == c).sum():,} {c}" for c in confined_classes),
            "steps": f"{self.state.steps.sum():,}",
        }
        if unfinished := run.unfinished.sum():
            rows["lost"] = f"unknown: interrupted with {unfinished:,} particles unfinished"
        for name, drift in ("energy", self.energy_drift), ("momentum", self.momentum_drift):
            sizes = abs(drift[np.isfinite(drift)])
            if sizes.size:
                rows[f"{name} drift"] = f"median {np.median(sizes):.1e}, largest {sizes.max():.1e}"
        title = (
            f"{len(self.time):,} particles in {run.equilibrium._data.source} "
            f"for {run.duration:g} {self.pusher.clock.unit}"
        )
        return "\n".join([title, *(f"  {name:16}{text}" for name, text in rows.items())])
