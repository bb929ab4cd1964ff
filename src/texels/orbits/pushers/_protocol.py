"""`Pusher`: what the rest of the package may ask of a way to advance particles."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from texels.io import LENGTH, TIME, Units
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._records import RecordArray
from texels.orbits._state import Markers, OrbitRun, ParticleState, Settings
from texels.orbits.fields._geometry import Geometry
from texels.orbits.fields._protocol import MagneticField
from texels.runtime import Native


class Clock(NamedTuple):
    """The independent variable of a pusher's equations, which the package calls time."""

    quantity: str
    unit: str
    rate_unit: str
    units: Units  # those in which a user may write it


SECONDS = Clock("time", "s", "Hz", TIME)
ARC_LENGTH = Clock("length", "m", "1/m", LENGTH)


class InitialConditions(NamedTuple):
    """Particles at their start, with the field there. Vectors are Cartesian, of shape (n, 3)."""

    position: np.ndarray
    velocity: np.ndarray
    speed: np.ndarray
    mass_per_charge: np.ndarray
    B: np.ndarray
    field_strength: np.ndarray
    v_dot_B: np.ndarray
    psi: np.ndarray
    status: np.ndarray  # `CONFINED`, or `INVALID` for a particle that cannot be followed


class PusherStart(NamedTuple):
    """The same particles in a pusher's own terms, in float64."""

    coordinates: RecordArray[Any]
    status: np.ndarray
    dt: np.ndarray
    mass_per_charge: np.ndarray
    v_parallel_sign: np.ndarray
    toroidal_momentum: np.ndarray  # p_phi / q


class Problem(NamedTuple):
    """Particles to advance to `duration`, with the field and the geometry on their device."""

    field: MagneticField
    geometry: Geometry
    grid_width: float  # along R, in metres
    settings: Settings
    duration: float
    markers: Markers  # on the host, as they were before
    state: ParticleState  # a copy on the device, which the kernel changes
    device: str
    upload: Callable[[np.ndarray], Native]  # copies an array there, with floats in the run's type


class Integration(Protocol):
    """A problem that is being advanced, one launch of a kernel at a time."""

    def launch(self, running: Native, max_steps: int) -> None:
        """Try up to `max_steps` steps for each of the particles whose indices are `running`."""

    def fraction_done(self, running: Native) -> Native:
        """Give the fraction of the duration that each of these particles has covered."""

    def download(self) -> Markers:
        """Bring the particles to the host. Their `time` is that of their last whole step."""


class Pusher(Protocol):
    """A choice of coordinates, equations of motion and integrator."""

    name: str
    coordinates: type[Any]
    """The named tuple that holds one particle's coordinates."""
    clock: Clock
    has_inertia: bool
    """Whether what is followed has a mass, and so an energy and a mirror force."""
    is_adaptive: bool
    """Whether it chooses its steps to meet a tolerance."""
    needs_smooth_field: bool
    """Whether the equations read derivatives of the field."""
    trajectory_copies: int
    """The host's peak memory for saved points, as a multiple of their own size."""

    def start(
        self,
        equilibrium: Equilibrium,
        wall: np.ndarray | None,
        settings: Settings,
        particles: InitialConditions,
    ) -> PusherStart:
        """Convert particles to the pusher's coordinates, and choose their first step."""

    def step_warning(self, run: OrbitRun) -> str | None:
        """Say why the step that the user chose will give wrong orbits, if it will."""

    def prepare(self, problem: Problem) -> Integration:
        """Put on the device whatever else the pusher's kernel needs."""

    def to_cartesian(
        self, equilibrium: Equilibrium, coordinates: RecordArray[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give Cartesian positions and velocities, in the type of the coordinates."""

    def speed_squared(self, equilibrium: Equilibrium, coordinates: RecordArray[Any]) -> np.ndarray:
        """Give v², from which the kinetic energy follows."""

    def toroidal_momentum(
        self, equilibrium: Equilibrium, coordinates: RecordArray[Any], mass_per_charge: np.ndarray
    ) -> np.ndarray:
        """Give the canonical toroidal momentum over the charge, p_phi / q."""

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        """Give a time in which the particle goes at most `length` metres, and is quick to trace."""
