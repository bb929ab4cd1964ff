"""`Diagnostics`: the quantities that are derived from a run, on the host."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from texels.io import ELEMENTARY_CHARGE
from texels.orbits._coordinates import TWO_PI, cylindrical, dot_products
from texels.orbits._events import MidplaneCrossing, Status
from texels.orbits._particles import kinetic_energy
from texels.orbits._records import RecordArray
from texels.orbits._state import OrbitRun
from texels.orbits.diagnostics._boundary_loads import boundary_load, boundary_map
from texels.orbits.diagnostics._heating import (
    Distribution,
    EnergyBalance,
    Heating,
    distribution,
    heating,
)
from texels.orbits.diagnostics._losses import (
    Impacts,
    Losses,
    WallLoad,
    WallMap,
    loss_fractions,
    wall_load,
    wall_map,
)
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.pushers import find_pusher
from texels.orbits.pushers._forces import velocity_scale

ORBIT_CLASSES = "co-passing", "counter-passing", "trapped", "lost", "invalid"
LOSS_TIMES = 201
WALL_BINS, PHI_BINS = 200, 72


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
        self.state, self.duration = run.markers.state, run.settings.clock_duration(run.duration)
        noun = "particle" if self.pusher.has_inertia else "field line"
        self.noun = noun + "s" * (len(run.particles) != 1)
        self.energy_unit = "W" if run.particles._per_second else "J"
        self.is_lost = np.isin(self.state.status, (Status.HIT_WALL, Status.LEFT_GRID))
        self.is_valid = self.state.status != Status.INVALID

    @cached_property
    def time(self) -> np.ndarray:
        """When each particle ended, on the user's clock."""
        run, time = self.run, self.run.markers.time
        return np.where(time == run.duration, self.duration, run.settings.clock_time(time))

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
        return self._to_cartesian(final)

    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def _to_cartesian(self, coordinates: RecordArray[Any]) -> tuple[np.ndarray, np.ndarray]:
        run = self.run
        x, v = self.pusher.to_cartesian(run.background, coordinates, run.settings.direction)
        if self.state.inverse_gamma_squared is not None:
            v = (v * velocity_scale(self.state, dot_products(v, v))[..., None]).astype(v.dtype)
        return x, v

    @np.errstate(all="ignore")
    def _kinetic_energy(self, velocity: np.ndarray) -> np.ndarray:
        velocity, run = velocity.astype(float, copy=False), self.run
        squared = dot_products(velocity, velocity)
        energy = kinetic_energy(run.particles.mass, squared, run.settings.relativistic)
        return np.where(self.is_valid & self.pusher.has_inertia, energy, np.nan)

    @np.errstate(all="ignore")
    def _potential_gain(self, position: np.ndarray) -> np.ndarray:
        """Give the rise of each particle's potential energy from its start to a position, in eV."""
        background, particles = self.run.background, self.run.particles
        if background.potential is None:
            return np.zeros(len(position))
        low, _, high, _ = background.edge
        R, phi, Z = cylindrical(position.astype(float))
        now = background.at(np.clip(R, low[0], high[0]), phi, np.clip(Z, low[1], high[1]))
        before = background.potential_at(background.at_cartesian(particles.position).label)
        rise = background.potential_at(now.label) - before
        return np.asarray(rise * particles.charge / ELEMENTARY_CHARGE)

    @cached_property
    def final_energy(self) -> np.ndarray:
        """The kinetic energy at `final_position`, in eV."""
        if self.run.background.conserves_energy:
            return np.where(self.is_valid & self.pusher.has_inertia, self.initial_energy, np.nan)
        return self._kinetic_energy(self.final_velocity)

    @cached_property
    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def energy_drift(self) -> np.ndarray:
        """The change in kinetic, potential and deposited energy, over the first kinetic energy."""
        position, velocity = self._to_cartesian(self.state.coordinates.astype(float))
        energy = self._kinetic_energy(velocity) + self._potential_gain(position)
        if self.state.collisions is not None:
            energy += self.state.collisions.deposited
        return np.asarray(energy / self.initial_energy - 1)

    @cached_property
    def heating(self) -> Heating:
        """The energy given to electrons and to ions, against rho."""
        return heating(self.run)

    @cached_property
    def distribution(self) -> Distribution:
        """The time that particles spent at each rho, energy and pitch."""
        return distribution(self.run, self.heating)

    @cached_property
    def energy_balance(self) -> EnergyBalance:
        """The energy that valid particles had at the start, and where it is now."""
        tallies, status = self.run.tallies, self.state.status

        def joules(energy: np.ndarray, mask: np.ndarray) -> float:
            return float(ELEMENTARY_CHARGE * (self.run.particles.weight[mask] @ energy[mask]))

        electrons, ions = (0, 0) if tallies is None else ELEMENTARY_CHARGE * tallies.heating.sum(0)
        return EnergyBalance(
            initial=joules(self.initial_energy, self.is_valid),
            electrons=float(electrons),
            ions=float(ions),
            electric=joules(self._potential_gain(self.final_position), self.is_valid),
            thermalised=joules(self.final_energy, status == Status.THERMALISED),
            lost=joules(self.final_energy, self.is_lost),
            confined=joules(self.final_energy, status == Status.CONFINED),
        )

    @cached_property
    @np.errstate(all="ignore")  # an invalid particle may hold anything
    def momentum_drift(self) -> np.ndarray:
        """The change in p_phi, over q (psi_boundary - psi_axis)."""
        background, markers = self.run.background, self.run.markers
        final = self.pusher.toroidal_momentum(
            background, self.state.coordinates.astype(float), self.state.mass_per_charge
        )
        averaged = markers.momentum_averages.change()
        change = np.where(np.isnan(averaged), final - markers.initial.toroidal_momentum, averaged)
        return np.where(self.is_valid, change / background.data.psi_range, np.nan)

    @cached_property
    def orbit_class(self) -> np.ndarray:
        """One of `ORBIT_CLASSES` for each particle."""
        data, events = self.run.background.data, self.state.events
        sign = events.bounce.v_parallel_sign
        trapped = sign == 0
        if data.axis is not None and self.pusher.has_inertia:
            initial = self.run.markers.initial
            strongest = data.strongest_field(initial.psi)
            would_mirror = (1 - initial.pitch**2) * strongest > initial.field_strength
            trapped |= (events.midplane.count < 2) & would_mirror
        counter_current = self.run.settings.direction * sign * data.F[-1] * (data.current or 1) < 0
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
        turns = self._between_crossings.turns + self._between_crossings.phi / TWO_PI
        return self._rate(self.run.settings.direction * turns)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def rotational_transform(self) -> np.ndarray:
        """The poloidal turns in one toroidal turn, without a sign."""
        return np.asarray(abs(self.poloidal_frequency / self.toroidal_frequency))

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
        times = self.run.settings.clock_duration(interval) * np.arange(points.array.shape[1]) + 0.0
        return Trajectory(times, *self._to_cartesian(points))

    @property
    def poincare(self) -> Section:
        """The Poincaré section at phi = 0."""
        if not self.run.settings.poincare:
            raise ValueError("no section was saved: pass poincare= to trace")
        points = self.state.events.poincare.points.columns
        return Section(points.R, points.Z, self.run.settings.clock_time(points.time))

    def losses(self, times: np.ndarray | float | None = None) -> Losses:
        """Give the weighted fraction of valid particles that is lost by each time."""
        run, direction = self.run, self.run.settings.direction
        times = np.asarray(
            np.linspace(0, self.duration, LOSS_TIMES) if times is None else times, float
        )
        losses = loss_fractions(
            np.where(self.is_lost, abs(self.time), np.inf)[self.is_valid],
            run.particles.weight[self.is_valid],
            direction * times,
            known_until=abs(self.time[run.unfinished]).min(initial=abs(self.duration)),
        )
        return losses._replace(time=times)

    def wall_load(self, bins: int = WALL_BINS) -> WallLoad:
        """Give the particles and the energy on unit area of the wall."""
        wall = self.run.background.wall
        if wall is None:
            return boundary_load(self.run.background, self._impacts(), bins)
        return wall_load(wall, self._impacts(), bins)

    def wall_map(self, bins: int = WALL_BINS, phi_bins: int = PHI_BINS) -> WallMap:
        """Give the same over the distance along the wall and phi."""
        wall = self.run.background.wall
        if wall is None:
            return boundary_map(self.run.background, self._impacts(), bins, phi_bins)
        return wall_map(wall, self._impacts(), bins, phi_bins)

    @property
    def ends_on_vmec_boundary(self) -> bool:
        """Whether VMEC's last closed surface takes the place of a wall."""
        background = self.run.background
        is_3d = isinstance(background.equilibrium, Field3D)
        return background.wall is None and is_3d and background.ends_at_boundary

    @property
    def has_hit(self) -> np.ndarray:
        """A mask of the particles that load the wall."""
        return np.asarray(
            self.is_lost if self.ends_on_vmec_boundary else self.state.status == Status.HIT_WALL
        )

    def _impacts(self) -> Impacts:
        if self.run.background.wall is None and not self.ends_on_vmec_boundary:
            raise ValueError("this run had no wall")
        hit = self.has_hit
        energy = self.final_energy if self.pusher.has_inertia else self.initial_energy
        place = cylindrical(self.final_position[hit].astype(float))
        side, weight = self.state.events.boundary.side[hit], self.run.particles.weight[hit]
        return Impacts(*place, side, weight, energy[hit])

    @property
    def title(self) -> str:
        """What was followed, and in which field."""
        return f"{len(self.run.particles):,} {self.noun} in {self.run.background.data.source}"

    def summary(self) -> str:
        """Describe the run in a few lines: its model, its losses, and how well it conserves."""
        run, settings = self.run, self.run.settings
        ended = np.bincount(self.state.status, minlength=len(Status))
        statuses = [s for s in Status if s != Status.THERMALISED or settings.collisions]
        _, fraction, error = self.losses(self.duration)
        rows = {
            "model": run.background.describe(),
            "method": f"{settings.method}, {settings.dtype}"
            + ", relativistic" * settings.relativistic
            + f", accelerated {settings.acceleration:g} times" * (settings.acceleration != 1),
            "status": ", ".join(
                f"{ended[s]:,} {s.name.lower().replace('_', ' ')}" for s in statuses
            ),
            "lost": f"{100 * fraction:.3f} ± {100 * error:.3f} %",
        }
        if unfinished := run.unfinished.sum():
            rows["lost"] = f"unknown: interrupted with {unfinished:,} {self.noun} unfinished"
        drifts = {"energy drift": self.energy_drift}
        if not self.pusher.has_inertia:
            del rows["model"]
            iota = self.rotational_transform[np.isfinite(self.rotational_transform)]
            if iota.size:
                rows["iota"] = f"{iota.min():.4f} to {iota.max():.4f}"
            drifts = {"flux drift": self.momentum_drift}
        elif settings.collisions:
            rows |= self._energy_rows()
        else:
            confined = ORBIT_CLASSES[: ORBIT_CLASSES.index("lost")]
            rows["orbits"] = ", ".join(f"{(self.orbit_class == c).sum():,} {c}" for c in confined)
            drifts["momentum drift"] = self.momentum_drift
        rows["steps"] = f"{self.state.steps.sum():,}"
        for name, drift in drifts.items():
            if (sizes := abs(drift[np.isfinite(drift)])).size:
                rows[name] = f"median {np.median(sizes):.1e}, largest {sizes.max():.1e}"
        title = f"{self.title} for {self.duration:g} {self.pusher.clock.unit}"
        return "\n".join([title, *(f"  {name:16}{text}" for name, text in rows.items())])

    def _energy_rows(self) -> dict[str, str]:
        initial, *parts = self.energy_balance
        named = zip(EnergyBalance._fields[1:], parts, strict=True)
        shares = (
            f"{100 * part / initial:z.1f}% {name}" for name, part in named if part and initial
        )
        name = "power" if self.energy_unit == "W" else "energy"
        return {name: f"{initial:.4g} {self.energy_unit}: {', '.join(shares)}"}
