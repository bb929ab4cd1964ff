"""`Pusher`: what the rest of the package may ask of a way to advance particles."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from texels.io import LENGTH, TIME, Units
from texels.orbits._background import Background
from texels.orbits._records import RecordArray
from texels.orbits._state import Markers, OrbitRun, ParticleState, Settings
from texels.orbits.collisions._operator import CollisionOperator
from texels.orbits.fields._geometry import Geometry
from texels.orbits.pushers._forces import Forces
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
    label: np.ndarray
    status: np.ndarray  # `CONFINED`, or `INVALID` for a particle that cannot be followed
    are_centres: bool  # whether the positions are those of guiding centres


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

    background: Background
    forces: Forces
    geometry: Geometry
    collisions: CollisionOperator | None
    settings: Settings
    duration: float
    markers: Markers  # on the host, as they were before
    active: np.ndarray  # a mask of those that are to be advanced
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


class Stage(NamedTuple):
    """One kernel's part of a run."""

    prepare: Callable[[Problem], Integration]
    """Puts on the device whatever else the kernel needs."""
    rows: np.ndarray | bool = True
    """A mask of the particles that are this kernel's."""
    progress: tuple[float, float] = (0.0, 1.0)


Integrate = Callable[[Stage, Markers], Markers]
"""Runs a stage until its particles have ended, or until Ctrl-C."""


class OneStage:
    """The part of a `Pusher` that follows from its having only one kernel."""

    def prepare(self, problem: Problem) -> Integration:
        """Put on the device whatever else the pusher's kernel needs."""
        raise NotImplementedError

    def advance(
        self,
        background: Background,
        settings: Settings,
        duration: float,
        markers: Markers,
        integrate: Integrate,
    ) -> Markers:
        return integrate(Stage(self.prepare), markers)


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
        self, background: Background, settings: Settings, particles: InitialConditions
    ) -> PusherStart:
        """Convert particles to the pusher's coordinates, and choose their first step."""

    def step_warning(self, run: OrbitRun) -> str | None:
        """Say why the step that the user chose will give wrong orbits, if it will."""

    def advance(
        self,
        background: Background,
        settings: Settings,
        duration: float,
        markers: Markers,
        integrate: Integrate,
    ) -> Markers:
        """Take the particles to `duration`, by calling `integrate` for each of its stages."""

    def to_cartesian(
        self, background: Background, coordinates: RecordArray[Any], direction: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give Cartesian positions and velocities, in the type of the coordinates.

        If `direction` is -1, the reversal of the velocities for tracing backwards is undone.
        """

    def toroidal_momentum(
        self, background: Background, coordinates: RecordArray[Any], mass_per_charge: np.ndarray
    ) -> np.ndarray:
        """Give the canonical toroidal momentum over the charge, p_phi / q."""

    def preview_duration(self, run: OrbitRun, particle: int, length: float) -> float:
        """Give a time in which the particle goes at most `length` metres, and is quick to trace."""
