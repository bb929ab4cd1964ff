"""The Monte Carlo collision operator, and what it accumulates.

Collisions are split from the motion. A particle's time is divided into intervals, and in the middle
of each its velocity takes one step of the Langevin equation. The intervals depend on neither the
duration nor the pusher's steps, and the draws only on the seed, the particle and the number of the
interval. So a run that is divided or resumed has the same collisions.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texels.compiler import (
    Value,
    clip,
    log,
    maximum,
    minimum,
    on_circle,
    philox,
    rsqrt,
    sqrt,
    uniform,
    when,
    where,
)
from texels.io import DALTON, ELEMENTARY_CHARGE
from texels.orbits._constants import LIGHT_SPEED
from texels.orbits._events import Status
from texels.orbits.collisions._coefficients import PlasmaTable
from texels.runtime import Native

# An interval is at most this fraction of the slowing-down time. Means are biased by half of it.
MAX_DRAG_PER_INTERVAL = 0.004
MAX_OVERRUN = 4
# Intervals vary at random by this fraction, so that they cannot keep in step with an orbit.
JITTER = 0.1
# By default a particle is thermal, and ends, at this multiple of the local ion temperature.
THERMAL_ENERGY = 1.5


@dataclass(frozen=True)
class CollisionSettings:
    """The checked options of a run with collisions."""

    stop_energy: float | None
    seed: int
    bins: tuple[int, ...]  # along rho, energy and pitch
    max_energy: float  # the top of the last bin


@dataclass(frozen=True)
class CollisionState:
    """Arrays with a row for each particle. Their floats are float64 in any run."""

    identity: Native  # the particle's row in the whole run
    count: Native  # its collisions so far
    due: Native  # the time of the next
    interval: Native  # the time that the next stands for
    deposited: Native  # the energy that it has given to the plasma, in eV
    mass: Native  # in daltons
    charge: Native  # in elementary charges
    weight: Native

    @classmethod
    def initial(
        cls, identity: np.ndarray, mass: np.ndarray, charge: np.ndarray, weight: np.ndarray
    ) -> CollisionState:
        """The first collision, at time 0, stands for no time. It only chooses the next."""
        due, interval, deposited = np.zeros((3, len(identity)))
        constants = mass / DALTON, charge / ELEMENTARY_CHARGE, weight.copy()
        return cls(identity, np.zeros_like(identity), due, interval, deposited, *constants)


class Tallies(NamedTuple):
    """Weighted sums over all particles, in float64."""

    heating: Native  # in eV, of shape (rho, 2), for electrons and ions
    residence: Native  # in seconds, of shape (rho, energy, pitch)

    @classmethod
    def empty(cls, settings: CollisionSettings | None) -> Tallies | None:
        """Make tallies of nothing, or `None` for a run with no collisions."""
        if settings is None:
            return None
        return cls(np.zeros((settings.bins[0], 2)), np.zeros(settings.bins))


class Encounter(NamedTuple):
    """A particle as it is about to collide. Its speed is in the pusher's own scale."""

    label: Value
    in_core: Value
    speed: Value
    pitch: Value
    inverse_gamma_squared: Value | None  # see `Inertia`


class Kick(NamedTuple):
    """The new velocity: along the old one, and along two perpendicular directions across it."""

    along: Value
    across: tuple[Value, Value]


@dataclass(frozen=True)
class CollisionOperator:
    """The plasma, the options and the tallies, as an argument for kernels."""

    plasma: PlasmaTable
    tallies: Tallies
    seed: Any
    acceleration: Any
    stop_energy: Any  # None for `THERMAL_ENERGY`
    max_energy: Any

    def collide(
        self,
        state: CollisionState,
        status: Native,
        particle: Value,
        at: Encounter,
        longest_interval: Value,
    ) -> Kick:
        """Collide one particle, record it, choose its next collision, and end it if it is slow."""
        single, dtype = np.float32, at.speed.dtype
        gamma = None if at.inverse_gamma_squared is None else rsqrt(at.inverse_gamma_squared)
        speed = at.speed if gamma is None else at.speed * gamma
        rho, v = sqrt(maximum(at.label.astype(single), 0)), speed.astype(single)
        mass, interval = state.mass[particle], state.interval[particle]
        local = self.plasma.at(rho, mass.astype(single), state.charge[particle].astype(single), v)
        # Under the separatrix's flux but outside the plasma is the private flux region.
        in_plasma = (rho <= self.plasma.edge) & (at.in_core | (rho >= 1))
        rate = where(in_plasma, self.acceleration, 0).astype(single)
        total = local.total
        allowed = MAX_DRAG_PER_INTERVAL / abs(rate * total.drag)
        # A particle may have come into far denser plasma. It then makes up the rest in short steps.
        taken = minimum(interval, MAX_OVERRUN * allowed.astype(np.float64))
        dt = rate * taken.astype(single)

        count, identity = state.count[particle], state.identity[particle]
        words = [(x >> shift).astype(np.uint32) for x in (count, identity) for shift in (0, 32)]
        size, phase, azimuth, jitter = philox(words, self.seed)
        normal = sqrt(-2 * log(uniform(size, jitter))) * on_circle(phase)[0]
        # A kick across the velocity that has a fixed length scatters with no noise in the energy.
        along = speed + (sqrt(total.parallel * dt) * normal - total.drag * v * dt).astype(dtype)
        first, second = (
            (x * sqrt(total.perpendicular * dt)).astype(dtype) for x in on_circle(azimuth)
        )

        before, after = (
            _energy(mass, squared.astype(np.float64), gamma is not None)
            for squared in (speed * speed, along * along + first * first + second * second)
        )
        with when(dt > 0):
            # Each species takes its mean, and a share of the rest in proportion to its variance.
            scale = (-0.5 * DALTON / ELEMENTARY_CHARGE) * mass.astype(single) * dt
            rest = (before - after).astype(single) - scale * total.power(v)
            share = local.electrons.parallel / maximum(total.parallel, 1e-30)
            to_electrons = (scale * local.electrons.power(v) + share * rest).astype(np.float64)
            heat = to_electrons, before - after - to_electrons
            place = rho, (0.5 * (before + after)).astype(single), at.pitch.astype(single)
            self._record(state.weight[particle], *place, heat, dt)
            state.deposited[particle] = state.deposited[particle] + (before - after)

        longest = minimum(longest_interval.astype(single), allowed)
        # The first has any length, so that the mean over particles is right even between collisions.
        shortening = where(count == 0, single(0.999), 2 * JITTER) * uniform(jitter, size)
        following = (longest * (1 - shortening)).astype(np.float64)
        state.due[particle] = state.due[particle] + (taken + 0.5 * (following - interval))
        state.interval[particle] = following
        state.count[particle] = count + 1
        stop_energy = self.stop_energy
        if stop_energy is None:
            stop_energy = where(in_plasma, THERMAL_ENERGY * local.ion_temperature, 0)
        with when(after < stop_energy):
            status[particle] = int(Status.THERMALISED)
        if gamma is not None:
            along, first, second = along / gamma, first / gamma, second / gamma
        return Kick(along, (first, second))

    def _record(
        self,
        weight: Value,
        rho: Value,
        energy: Value,
        pitch: Value,
        heat: tuple[Value, Value],
        dt: Value,
    ) -> None:
        """Add to the tallies. Heat that is given beyond rho = 1 counts in the last shell."""
        heating, residence = self.tallies
        fractions = rho, energy / self.max_energy, 0.5 * (pitch + 1)
        shell, level, cone = (
            clip(x * n.astype(np.float32), 0, n.astype(np.float32) - 0.5).astype(np.int64)
            for x, n in zip(fractions, residence.shape, strict=True)
        )
        for k, amount in enumerate(heat):
            heating.atomic_add(2 * shell + k, weight * amount)
        with when(rho <= 1):
            cell = (shell * residence.shape[1] + level) * residence.shape[2] + cone
            residence.atomic_add(cell, weight * dt.astype(np.float64))


def _energy(mass: Value, speed_squared: Value, relativistic: bool) -> Value:
    """Give the kinetic energy in eV. If `relativistic`, the speed is the momentum over the mass."""
    twice: Value = (DALTON / ELEMENTARY_CHARGE) * mass * speed_squared
    return twice / (1 + sqrt(1 + speed_squared * LIGHT_SPEED**-2)) if relativistic else 0.5 * twice
