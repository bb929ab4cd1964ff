"""`Result`: where particles ended, what their orbits were, and how well the answer checks."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texels.io import PathLike
from texels.orbits._coordinates import centre_motion, cylindrical, dots, field_at, lengths, swirl
from texels.orbits._events import TURN, Status
from texels.orbits._particles import kinetic_energy
from texels.orbits._run import FULL, LINE, Progress, Run, advance, check_room
from texels.orbits.diagnostics import _plots
from texels.orbits.diagnostics._losses import Losses, WallLoad, losses, wall_load
from texels.orbits.files import _netcdf
from texels.runtime import CPU, AnyArray, Call, not_negative, resolve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CLASSES = "co-passing", "counter-passing", "trapped", "lost", "invalid"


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


class Result:
    """What `trace` gives: one row a particle. `print` it for a summary.

    A guiding centre's `position` is the centre's, and its `velocity` is at gyrophase 0.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._ledger = run, run.ledger
        self._lost = np.isin(run.ledger.status, (Status.HIT_WALL, Status.LEFT_GRID))
        self._valid = run.ledger.status != Status.INVALID

    @classmethod
    def load(cls, path: PathLike) -> Result:
        """Read what `save` wrote. The file holds the equilibrium, so the run can be resumed."""
        return cls(_netcdf.read(path))

    def save(self, path: PathLike) -> None:
        """Write netCDF-4, with units, the inputs, and all that `resume` needs."""
        _netcdf.write(path, self)

    def to_xarray(self) -> Any:
        """An `xarray.Dataset` of the results and inputs: the root group of what `save` writes."""
        import xarray

        return xarray.Dataset(_netcdf.variables(self), attrs=_netcdf.attributes(self._run))

    def resume(
        self, duration: float = 0.0, *, device: str | None = None, progress: Progress | None = None
    ) -> Result:
        """A new result that finishes an interrupted run, and goes on for `duration` more."""
        run = self._run
        end = run.duration + not_negative("duration", duration)
        device = resolve(run.particles._placement.device if device is None else device)
        check_room(len(self), run.settings, end, device)
        return Result(advance(run, end, device, progress))

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw orbits over the flux surfaces and wall, the view from above, and the losses."""
        return _plots.overview(self, path)

    @property
    def position(self) -> AnyArray:
        """Cartesian, at `time`: for a lost particle, on the wall."""
        return self._as_given(self._final[0])

    @property
    def velocity(self) -> AnyArray:
        return self._as_given(self._final[1])

    @property
    def time(self) -> AnyArray:
        """When each particle was lost, or how far it was followed."""
        return self._as_given(self._run.time)

    @property
    def status(self) -> AnyArray:
        """Values of `Status`."""
        return self._as_given(self._ledger.status)

    @property
    def steps(self) -> np.ndarray:
        return np.array(self._ledger.steps)

    @property
    def interrupted(self) -> bool:
        return bool(self._run.unfinished.any())

    @cached_property
    def energy_drift(self) -> np.ndarray:
        """The change in kinetic energy, over its first value."""
        run, state = self._run, self._ledger.state.astype(float)
        if run.settings.method == LINE:
            return np.full(len(self), np.nan)
        if run.settings.method == FULL:
            square = dots(state[:, 3:], state[:, 3:])
        else:
            B = run.equilibrium._at(state[:, 0], state[:, 2])[:, :3]
            square = state[:, 3] ** 2 + 2 * state[:, 4] * lengths(B)
        with np.errstate(divide="ignore", invalid="ignore"):
            energy = kinetic_energy(run.particles.mass, square, run.settings.relativistic)
            return np.where(self._valid, energy / self._energy - 1, np.nan)

    @cached_property
    def momentum_drift(self) -> np.ndarray:
        """The change in p_phi = m R v_phi + q psi, over q (psi_boundary - psi_axis).

        For a full orbit that lasts the run, it is the mean over the last 7% less that over the
        first 7%, which takes out the wobble within a gyration. For a field line it is that of psi.
        """
        run, state = self._run, self._ledger.state.astype(float)
        eq, rigidity = run.equilibrium, self._ledger.rigidity
        with np.errstate(divide="ignore", invalid="ignore"):
            if run.settings.method == FULL:
                momentum = (
                    rigidity * swirl(state[:, :3], state[:, 3:]) + field_at(eq, state[:, :3])[1]
                )
            else:
                R, _, Z, along = state.T[:4]
                there = eq._at(R, Z)
                momentum = rigidity * along * R * there[:, 1] / lengths(there[:, :3]) + there[:, 3]
            early, late = (run.sums[..., 0] / run.sums[..., 1]).T
        change = np.where(np.isnan(late - early), momentum - run.start[:, 3], late - early)
        return np.where(self._valid, change / eq._plasma.span, np.nan)

    @cached_property
    def orbit_class(self) -> np.ndarray:
        """Each of "co-passing", "counter-passing", "trapped", "lost" or "invalid".

        Trapped means that v·B changed sign, and co-passing that v∥ is along the plasma current.
        A particle that has neither bounced nor gone round yet, and so has no `poloidal_frequency`,
        is classed by the mirror ratio of the flux surface on which it started.
        """
        plasma, ledger = self._run.equilibrium._plasma, self._ledger
        trapped = ledger.sense == 0
        if plasma.axis is not None and self._run.settings.method != LINE:
            pitch, strength, psi, _ = self._run.start.T
            ladder, _, peaks = plasma.wells
            peak = np.interp((psi - plasma.psi_axis) / plasma.span, ladder, peaks)
            trapped |= (ledger.crossings < 2) & ((1 - pitch**2) * peak > strength)
        against = ledger.sense * plasma.F[-1] * (plasma.current or 1) < 0
        kinds = np.select([~self._valid, self._lost, trapped, against], [4, 3, 2, 1])
        return np.asarray(np.array(CLASSES)[kinds])

    @cached_property
    def poloidal_frequency(self) -> np.ndarray:
        """The bounce frequency, or a passing orbit's transit frequency, in Hz.

        It is timed between upward crossings of the midplane, and is NaN until there have been two.
        """
        return self._per_period(self._ledger.crossings - 1)

    @cached_property
    def toroidal_frequency(self) -> np.ndarray:
        """Turns along phi a second, over whole poloidal periods: a trapped orbit's precession."""
        _, turns, phi = np.diff(self._ledger.passes.astype(float), axis=1)[:, 0].T
        return self._per_period(turns + phi / TURN)

    @cached_property
    def trajectory(self) -> Trajectory:
        """The state at every multiple of `interval`."""
        path, interval = self._ledger.path, self._run.settings.interval
        if interval is None:
            raise ValueError("no trajectory was saved: pass interval= to trace")
        return Trajectory(interval * np.arange(path.shape[1]), *self._motion(path))

    @property
    def poincare(self) -> Section:
        if not self._run.settings.poincare:
            raise ValueError("no section was saved: pass poincare= to trace")
        return Section(*np.moveaxis(self._ledger.section, -1, 0))

    def losses(self, times: AnyArray = None) -> Losses:
        """The weighted share of valid particles lost by each time, and its standard error.

        By default there are 201 times from the start to the end, so `.fraction[-1]` is the total.
        """
        run = self._run
        times = np.linspace(0, run.duration, 201) if times is None else np.asarray(times, float)
        known_until = run.time[run.unfinished].min(initial=run.duration)
        weight = run.particles.weight[self._valid]
        return losses(
            np.where(self._lost, run.time, np.inf)[self._valid], weight, times, known_until
        )

    def wall_load(self, bins: int = 200) -> WallLoad:
        """Particles and energy on unit area, in equal lengths of wall from its first corner."""
        run, hit = self._run, self._ledger.status == Status.HIT_WALL
        if run.wall is None:
            raise ValueError("this run had no wall")
        R, _, Z = cylindrical(self._final[0][hit].astype(float))
        hits = np.column_stack([R, Z]), self._ledger.side[hit]
        return wall_load(run.wall, *hits, run.particles.weight[hit], self._energy[hit], bins)

    def __len__(self) -> int:
        return len(self._run.time)

    def __repr__(self) -> str:
        return f"<Result of {len(self):,} particles, {self._lost.sum():,} lost>"

    def __str__(self) -> str:
        run, settings = self._run, self._run.settings
        ended = np.bincount(self._ledger.status, minlength=len(Status))
        _, fraction, error = self.losses(run.duration)
        rows = {
            "model": _netcdf.MODEL,
            "method": f"{settings.method}, {settings.dtype}"
            + ", relativistic" * settings.relativistic,
            "status": ", ".join(f"{ended[s]:,} {s.name.lower().replace('_', ' ')}" for s in Status),
            "lost": f"{100 * fraction:.3f} ± {100 * error:.3f} %",
            "orbits": ", ".join(f"{(self.orbit_class == c).sum():,} {c}" for c in CLASSES[:3]),
            "steps": f"{self._ledger.steps.sum():,}",
        }
        if self.interrupted:
            rows["lost"] = (
                f"unknown: interrupted with {run.unfinished.sum():,} particles unfinished"
            )
        for name, drift in ("energy", self.energy_drift), ("momentum", self.momentum_drift):
            sizes = abs(drift[np.isfinite(drift)])
            if sizes.size:
                rows[f"{name} drift"] = f"median {np.median(sizes):.1e}, largest {sizes.max():.1e}"
        source = run.equilibrium._plasma.source
        title = f"{len(self):,} particles in {source} for {run.duration:g} {self._unit}"
        return "\n".join([title, *(f"  {name:16}{text}" for name, text in rows.items())])

    @property
    def _unit(self) -> str:
        return "m" if self._run.settings.method == LINE else "s"

    @cached_property
    def _energy(self) -> np.ndarray:
        p = self._run.particles
        return kinetic_energy(p.mass, dots(p.velocity, p.velocity), self._run.settings.relativistic)

    @cached_property
    def _final(self) -> tuple[np.ndarray, np.ndarray]:
        ledger = self._ledger
        return self._motion(np.where(self._lost[:, None], ledger.impact[:, :6], ledger.state))

    def _motion(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._run.settings.method == FULL:
            return states[..., :3], states[..., 3:]
        with np.errstate(invalid="ignore"):
            position, velocity = centre_motion(self._run.equilibrium, states)
        return position.astype(states.dtype, copy=False), velocity.astype(states.dtype, copy=False)

    def _per_period(self, amount: np.ndarray) -> np.ndarray:
        first, last = self._ledger.passes[..., 0].astype(float).T
        timed = (self._ledger.crossings > 1) & self._valid
        return np.asarray(amount / np.where(timed, last - first, np.nan))

    def _as_given(self, array: np.ndarray) -> AnyArray:
        return Call(self._run.particles._placement, device=CPU).result(np.ascontiguousarray(array))
