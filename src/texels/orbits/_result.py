"""`Result`: where particles ended, what their orbits were, and how well the answer checks."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from texels.io import PathLike
from texels.orbits._run import Progress, advance, check_memory, resumed_duration
from texels.orbits._state import OrbitRun
from texels.orbits.diagnostics._derived import PHI_BINS, WALL_BINS, Diagnostics, Section, Trajectory
from texels.orbits.diagnostics._heating import Distribution, EnergyBalance, Heating
from texels.orbits.diagnostics._losses import Losses, WallLoad, WallMap
from texels.orbits.diagnostics._plots import plot_overview
from texels.orbits.files._netcdf import read_result, root_attributes, root_variables, write_result
from texels.orbits.pushers._protocol import Pusher
from texels.runtime import CPU, AnyArray, Call, resolve, to_host

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """What `trace` gives, with a row for each particle. `print` it for a summary.

    A guiding centre's `position` is the centre's, and its `velocity` is at gyrophase 0.

    >>> from texels.orbits import Equilibrium, Particles, trace
    >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
    >>> trace(Equilibrium.solovev(), ion, 1e-4)
    <Result of 1 particle, 0 lost>
    """

    def __init__(self, run: OrbitRun) -> None:
        self._run, self._diagnostics = run, Diagnostics(run)

    @classmethod
    def load(cls, path: PathLike) -> Result:
        """Read what `save` wrote. The file holds the equilibrium, so the run can be resumed.

        >>> import tempfile
        >>> from texels.orbits import Equilibrium, Particles, Result, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> path = tempfile.mkdtemp() + "/run.nc"
        >>> trace(Equilibrium.solovev(), ion, 1e-4).save(path)
        >>> Result.load(path)
        <Result of 1 particle, 0 lost>
        """
        return cls(read_result(path))

    def save(self, path: PathLike) -> None:
        """Write netCDF-4, with units, the inputs, and all that `resume` needs.

        >>> import tempfile
        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> path = tempfile.mkdtemp() + "/run.nc"
        >>> trace(Equilibrium.solovev(), ion, 1e-4).save(path)
        """
        write_result(path, self._diagnostics)

    def to_xarray(self) -> Any:
        """Give the results and inputs as an `xarray.Dataset`: the root group of a saved file.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).to_xarray().energy.units
        'eV'
        """
        import xarray

        return xarray.Dataset(root_variables(self._diagnostics), attrs=root_attributes(self._run))

    def resume(
        self, duration: float = 0.0, *, device: str | None = None, progress: Progress | None = None
    ) -> Result:
        """Give a new result that finishes an interrupted run, and goes on for `duration` more.

        A run that goes back in time takes a negative `duration`.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).resume(1e-4).time
        array([0.0002])
        """
        run, end = self._run, resumed_duration(self._run, duration)
        device = resolve(run.particles._placement.device if device is None else device)
        check_memory(len(self), run.settings, end, device)
        return Result(advance(run, end, device, progress))

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw orbits over the flux surfaces and wall, the view from above, and the losses.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> figure = trace(Equilibrium.solovev(), ion, 1e-4).plot()
        """
        return plot_overview(self._diagnostics, path)

    @property
    def position(self) -> AnyArray:
        """Each particle's Cartesian position at `time`. For a lost one it is on the wall.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-8).position.round(2) + 0
        array([[2.01, 0.01, 0.  ]])
        """
        return self._like_input(self._diagnostics.final_position)

    @property
    def velocity(self) -> AnyArray:
        """Each particle's Cartesian velocity at `time`.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).velocity.shape
        (1, 3)
        """
        return self._like_input(self._diagnostics.final_velocity)

    @property
    def energy(self) -> AnyArray:
        """Each particle's kinetic energy at `time`, in eV. For an invalid one it is NaN.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).energy.round()
        array([20869.])
        """
        return self._like_input(self._diagnostics.final_energy)

    @property
    def time(self) -> AnyArray:
        """When each particle was lost, or how far it was followed.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).time
        array([0.0001])
        """
        return self._like_input(self._diagnostics.time)

    @property
    def status(self) -> AnyArray:
        """How each orbit ended, as values of `Status`.

        >>> from texels.orbits import Equilibrium, Particles, Status, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).status == Status.CONFINED
        array([ True])
        """
        return self._like_input(self._diagnostics.state.status)

    @property
    def steps(self) -> np.ndarray:
        """The number of steps that each particle has taken.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4, dt=1e-9).steps
        array([100000])
        """
        return np.array(self._diagnostics.state.steps)

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C stopped the run before every particle was done.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).interrupted
        False
        """
        return bool(self._run.unfinished.any())

    @cached_property
    def energy_drift(self) -> np.ndarray:
        """The change in kinetic plus potential energy, over the first kinetic energy.

        What collisions have given to the plasma is added back, so only numerical error is left.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> abs(trace(Equilibrium.solovev(), ion, 1e-4, rotation=2e4).energy_drift) < 1e-4
        array([ True])
        """
        return self._diagnostics.energy_drift

    @cached_property
    def momentum_drift(self) -> np.ndarray:
        """The change in p_phi = m R v_phi + q psi, over q (psi_boundary - psi_axis).

        For a full orbit that lasts the run, it is the mean over the last 7% less that over the
        first 7%, which takes out the wobble within a gyration. For a field line it is that of psi.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> abs(trace(Equilibrium.solovev(), ion, 1e-4).momentum_drift) < 1e-4
        array([ True])
        """
        return self._diagnostics.momentum_drift

    @cached_property
    def orbit_class(self) -> np.ndarray:
        """For each particle, "co-passing", "counter-passing", "trapped", "lost" or "invalid".

        Trapped means that v·B changed sign, and co-passing that v∥ is along the plasma current.
        A particle that has neither bounced nor gone round yet, and so has no `poloidal_frequency`,
        is classed by the mirror ratio of the flux surface on which it started.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).orbit_class.tolist()
        ['co-passing']
        """
        return self._diagnostics.orbit_class

    @cached_property
    def poloidal_frequency(self) -> np.ndarray:
        """The bounce frequency, or a passing orbit's transit frequency, in Hz.

        It is timed between upward crossings of the midplane, and is NaN until there have been two.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).poloidal_frequency.round(-3)
        array([50000.])
        """
        return self._diagnostics.poloidal_frequency

    @cached_property
    def toroidal_frequency(self) -> np.ndarray:
        """Turns along phi a second, over whole poloidal periods: a trapped orbit's precession.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).toroidal_frequency.round(-3)
        array([82000.])
        """
        return self._diagnostics.toroidal_frequency

    @cached_property
    def rotational_transform(self) -> np.ndarray:
        """For field lines, iota = 1 / q: the turns about the magnetic axis in one along phi.

        It has no sign, and is NaN until a line has gone round the axis twice.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 200, "field-line").rotational_transform.round(2)
        array([0.57])
        """
        return self._diagnostics.rotational_transform

    @property
    def heating(self) -> Heating:
        """The energy that collisions gave to `electrons` and to `ions` in unit volume, against `rho`.

        It is in J/m³, or in W/m³ if the weights are particles a second.

        >>> from texels.orbits import Equilibrium, Particles, Plasma, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> plasma = Plasma([0, 1], 1e20, 1e3, 1e3)
        >>> trace(Equilibrium.solovev(), ion, 1e-4, plasma=plasma).heating.ions.shape
        (50,)
        """
        return self._diagnostics.heating

    @property
    def distribution(self) -> Distribution:
        """With collisions, the weighted time that particles spent at each rho, energy and pitch.

        If the weights are particles a second, `density` is the steady distribution, in particles
        for each m³, eV and unit of pitch.

        >>> from texels.orbits import Equilibrium, Particles, Plasma, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> plasma = Plasma([0, 1], 1e20, 1e3, 1e3)
        >>> trace(Equilibrium.solovev(), ion, 1e-4, plasma=plasma).distribution.density.shape
        (50, 50, 20)
        """
        return self._diagnostics.distribution

    @property
    def energy_balance(self) -> EnergyBalance:
        """The weighted energy at the start, and the parts into which it has gone, in J or W.

        >>> from texels.orbits import Equilibrium, Particles, Plasma, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> plasma = Plasma([0, 1], 1e20, 1e3, 1e3)
        >>> initial, *parts = trace(Equilibrium.solovev(), ion, 1e-4, plasma=plasma).energy_balance
        >>> round(sum(parts) / initial, 6)
        1.0
        """
        return self._diagnostics.energy_balance

    @cached_property
    def trajectory(self) -> Trajectory:
        """The position and the velocity at every multiple of `interval`.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4, interval=1e-5).trajectory.position.shape
        (1, 11, 3)
        """
        return self._diagnostics.trajectory

    @property
    def poincare(self) -> Section:
        """The first passes of each particle through the plane phi = 0.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4, poincare=3).poincare.R.shape
        (1, 3)
        """
        return self._diagnostics.poincare

    def losses(self, times: AnyArray = None) -> Losses:
        """Give the weighted fraction of valid particles lost by each time, and its standard error.

        By default there are 201 times from the start to the end, so `.fraction[-1]` is the total.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).losses([5e-5, 1e-4]).fraction
        array([0., 0.])
        """
        return self._diagnostics.losses(None if times is None else to_host(times))

    def wall_load(self, bins: int = WALL_BINS) -> WallLoad:
        """Give particles and energy on unit area, in equal lengths of wall from its first corner.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).wall_load(40).energy.shape
        (40,)
        """
        return self._diagnostics.wall_load(bins)

    def wall_map(self, bins: int = WALL_BINS, phi_bins: int = PHI_BINS) -> WallMap:
        """Give particles and energy on unit area, over the distance along the wall and phi.

        >>> from texels.orbits import Equilibrium, Particles, trace
        >>> ion = Particles([2, 0, 0], [1e6, 1e6, 0], species="deuteron")
        >>> trace(Equilibrium.solovev(), ion, 1e-4).wall_map(40, 18).energy.shape
        (40, 18)
        """
        return self._diagnostics.wall_map(bins, phi_bins)

    def __len__(self) -> int:
        return len(self._run.particles)

    def __repr__(self) -> str:
        return f"<Result of {len(self):,} {self._diagnostics.noun}, {self._diagnostics.is_lost.sum():,} lost>"

    def __str__(self) -> str:
        return self._diagnostics.summary()

    def _like_input(self, array: np.ndarray) -> AnyArray:
        """Give a result as the kind of array, on the device, in which the positions were given."""
        return Call(self._run.particles._placement, device=CPU).result(
            np.ascontiguousarray(array), may_round=True
        )


def pusher_of(result: Result) -> Pusher:
    """Give the pusher that made a result."""
    return result._diagnostics.pusher
