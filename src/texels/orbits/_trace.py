"""`trace`: the checked interface to the pushers."""

import math
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.io import DALTON, ELEMENTARY_CHARGE
from texels.orbits._background import Background
from texels.orbits._constants import LIGHT_SPEED
from texels.orbits._coordinates import dot_products, norms
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._particles import Particles
from texels.orbits._result import Result
from texels.orbits._run import Progress, advance, check_memory, start_run
from texels.orbits._state import Settings, checked_duration
from texels.orbits.collisions._coefficients import rough_drag
from texels.orbits.collisions._operator import CollisionSettings
from texels.orbits.collisions._plasma import Plasma
from texels.orbits.field3d._field3d import Field3D
from texels.orbits.fields._electric import LABELS, tabulate_potential
from texels.orbits.fields._polygons import overhang
from texels.orbits.files._wall import as_wall, wall_beyond_grid
from texels.orbits.pushers import find_pusher
from texels.runtime import CPU, AnyArray, check_fits, not_negative, one_of, positive, resolve

# For each type: the default tolerance, and the least that rounding lets the error control meet.
TOLERANCES = {"float64": (1e-9, 1e-14), "float32": (1e-6, 1e-7)}
DEFAULT_BINS = 50, 50, 20
# A bounce is taken to be a path of this many major radii. It is no longer short if it lasts this
# fraction of the slowing-down time.
RADII_PER_BOUNCE, MAX_DRAG_PER_BOUNCE = 20, 0.02
# Beyond this fraction of the speed of light, the collision operator is wrong by several percent.
MAX_COLLISION_SPEED = 0.3
# The particles from which the rate of collisions is estimated.
SAMPLE = 1000


def trace(
    equilibrium: Equilibrium | Field3D,
    particles: Particles,
    duration: float,
    method: str = "full",
    dt: float | None = None,
    device: str | None = None,
    *,
    wall: Any = True,
    relativistic: bool | None = None,
    dtype: DTypeLike = "float64",
    tolerance: float | None = None,
    interval: float | None = None,
    poincare: int = 0,
    progress: Progress | None = None,
    plasma: Plasma | None = None,
    stop_energy: float | None = None,
    acceleration: float = 1,
    seed: int = 0,
    rotation: float | Callable[[np.ndarray], AnyArray] | None = None,
    perturbation: Field3D | None = None,
    bins: tuple[int, int, int] | None = None,
) -> Result:
    """Follow particles through a tokamak's or a stellarator's field, until they are lost or slow.

    Ctrl-C gives the result so far, which `Result.resume` can finish.

    Args:
        duration: In seconds. For field lines, this and every other time is a length in metres.
            If it is negative, particles are traced back to where they came from.
        method: "full" (Boris); "guiding-centre"; "hybrid", which turns a guiding centre into a
            full orbit once it nears the wall; or "field-line", which goes the way of v∥.
        dt: The full orbit's step, or the longest for the others. By default each particle takes
            20 steps a gyration in the plasma's strongest field, and at most a grid cell a step.
        wall: The equilibrium's; `False` for none; corners (R, Z); or the path of a table of them.
        relativistic: By default, as the particles were made.
        dtype: float64 or float32.
        tolerance: The error allowed in a guiding centre's or field line's step, as a fraction of the
            grid's width and of the speed. By default 1e-9, or 1e-6 in float32.
        interval: Save the trajectory this often. The step shrinks to divide it.
        poincare: Keep this many of each particle's passes through the plane phi = 0.
        progress: Called now and then with the fraction that is done.
        plasma: The background for Coulomb collisions. Without it there are none.
        stop_energy: A particle ends as `Status.THERMALISED` below this energy in eV. By default
            that is 1.5 times the local ion temperature. With 0 it never ends so.
        acceleration: Multiplies the rate of collisions and the clock, so that fewer orbits are
            followed. `duration`, `interval` and the result's times are on that faster clock.
        seed: Of the collisions.
        rotation: dΦ/dpsi in rad/s, which gives a radial electric field: a number, or a function
            of rho. It is the toroidal rotation that the field alone gives to a trapped orbit.
        perturbation: A field to add to the equilibrium's, such as `Field3D.ripple`.
        bins: The numbers of bins in rho, energy and pitch, for `Result.heating` and
            `Result.distribution`. By default (50, 50, 20).

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> p = tx.orbits.Particles.at(eq, 2.0, 0.0, 20e3, [0.9, 0.2], species="deuteron")
    >>> tx.orbits.trace(eq, p, 1e-4).orbit_class.tolist()
    ['co-passing', 'trapped']
    """
    if not isinstance(equilibrium, Equilibrium | Field3D) or not isinstance(particles, Particles):
        raise TypeError("trace takes an Equilibrium or a Field3D, and then Particles")
    pusher = find_pusher(method)
    is_smooth = isinstance(equilibrium, Field3D) or equilibrium._field_class.is_smooth
    if pusher.needs_smooth_field and not is_smooth:
        raise ValueError("guiding centres need a smooth field: use interpolation='cubic'")
    if tolerance is not None and not pusher.is_adaptive:
        message = f"tolerance is not used by the method {pusher.name!r}, whose accuracy dt sets"
        warnings.warn(message, stacklevel=2)
    type_name = one_of("dtype", np.dtype(dtype).name, TOLERANCES)
    default, least = TOLERANCES[type_name]
    tolerance = default if tolerance is None else positive("tolerance", tolerance)
    if tolerance < least:
        raise ValueError(f"tolerance must be at least {least:g} in {type_name}, not {tolerance:g}")
    if operator.index(poincare) < 0:
        raise ValueError(f"poincare is a number of points, not {poincare}")
    duration, acceleration = checked_duration(duration), positive("acceleration", acceleration)
    if not pusher.has_inertia and (plasma is not None or rotation is not None):
        raise ValueError("field lines feel neither collisions nor rotation")
    if plasma is None:
        if stop_energy is not None or acceleration != 1 or bins is not None:
            raise ValueError("stop_energy, acceleration and bins are for collisions: pass plasma=")
        if seed:
            warnings.warn("seed is not used, since there are no collisions", stacklevel=2)
    elif math.copysign(1, duration) < 0:
        raise ValueError("collisions cannot be traced backwards: the duration is negative")
    background = _background(equilibrium, wall, perturbation, rotation, plasma)
    settings = Settings(
        method=pusher.name,
        dt=None if dt is None else positive("dt", dt),
        tolerance=tolerance,
        relativistic=particles.relativistic if relativistic is None else bool(relativistic),
        dtype=np.dtype(type_name),
        interval=None if interval is None else positive("interval", interval) / acceleration,
        poincare=int(poincare),
        direction=int(math.copysign(1, duration)),
        acceleration=acceleration,
        collisions=_collision_settings(plasma, particles, stop_energy, seed, bins),
    )
    if settings.relativistic:
        squared = dot_products(particles.velocity, particles.velocity)
        if (np.isfinite(squared) & (squared >= LIGHT_SPEED**2)).any():
            raise ValueError(
                "a relativistic particle's velocity is dx/dt, and must be below light's"
            )
    duration = abs(duration) / acceleration
    device = resolve(particles._placement.device if device is None else device)
    check_memory(len(particles), settings, duration, device)
    for message in (
        *_edge_warnings(background),
        *_collision_warnings(background, particles, settings),
    ):
        warnings.warn(message, stacklevel=2)
    return Result(advance(start_run(background, particles, settings), duration, device, progress))


def _background(
    equilibrium: Equilibrium | Field3D,
    wall: Any,
    perturbation: Field3D | None,
    rotation: Any,
    plasma: Plasma | None,
) -> Background:
    if wall is True:
        wall = equilibrium._data.wall
    else:
        wall = None if wall is False or wall is None else as_wall(wall)
    if not isinstance(plasma, Plasma | None):
        raise TypeError(f"plasma must be a Plasma, not {type(plasma).__name__}")
    has_profiles = rotation is not None or (plasma is not None and not plasma._profiles.is_uniform)
    if has_profiles and not equilibrium._has_flux:
        source = equilibrium._data.source
        raise ValueError(
            f"{source} has no flux surfaces, so it takes no rotation and only a uniform plasma"
        )
    potential = None
    if rotation is not None:
        potential = tabulate_potential(rotation, equilibrium._psi_at(LABELS))
    if perturbation is not None:
        if not isinstance(perturbation, Field3D):
            raise TypeError(f"perturbation must be a Field3D, not {type(perturbation).__name__}")
        if perturbation._has_flux:
            raise ValueError(f"{perturbation._source} is a whole equilibrium, not a perturbation")
        perturbation = perturbation._covering(_box_around(equilibrium, wall))
    background = Background(equilibrium, wall, perturbation, potential, plasma)
    if not (background.edge[0] < background.edge[2]).all():
        raise ValueError("the perturbation's grid does not overlap the equilibrium's")
    return background


def _box_around(
    equilibrium: Equilibrium | Field3D, wall: np.ndarray | None
) -> tuple[float, float, float, float]:
    """Give the extent along R and along Z of the wall, with a margin, within the grid."""
    low, _, high, _ = equilibrium._data.grid_edge
    if wall is not None:
        margin = 0.01 * np.ptp(wall, axis=0)
        low, high = np.maximum(wall.min(0) - margin, low), np.minimum(wall.max(0) + margin, high)
    return float(low[0]), float(high[0]), float(low[1]), float(high[1])


def _edge_warnings(background: Background) -> Iterator[str]:
    """A file's own wall was compared with its own grid when it was read."""
    outline, what, data = background.wall, "wall", background.data
    if outline is None:
        outline, what = data.boundary, "plasma"
    if outline is None or (beyond := overhang(outline, background.edge)) == 0:
        return
    if beyond > overhang(outline, data.grid_edge):
        yield f"the {what} extends {beyond:.2g} m beyond the perturbation's grid, where orbits end"
    elif outline is not data.wall and what == "wall" and not background.ends_at_boundary:
        yield wall_beyond_grid(beyond)


def _collision_settings(
    plasma: Plasma | None, particles: Particles, stop_energy: float | None, seed: int, bins: Any
) -> CollisionSettings | None:
    if plasma is None:
        return None
    if not 0 <= operator.index(seed) < 2**63:
        raise ValueError(f"seed must be from 0 to 2**63 - 1, not {seed}")
    counts = DEFAULT_BINS if bins is None else tuple(map(operator.index, np.ravel(bins)))
    if len(counts) != 3 or min(counts) < 1:
        raise ValueError(f"bins has three positive numbers, for rho, energy and pitch; not {bins}")
    check_fits(32 * math.prod(counts), CPU, "a distribution of " + "×".join(map(str, counts)))
    with np.errstate(all="ignore"):  # an invalid particle may hold anything
        energy = particles.energy
    fastest = energy[np.isfinite(energy)].max(initial=0)
    return CollisionSettings(
        stop_energy=None if stop_energy is None else not_negative("stop_energy", stop_energy),
        seed=int(seed),
        bins=counts,
        max_energy=float(1.1 * fastest + 10 * plasma._profiles.temperature.max()),
    )


def _collision_warnings(
    background: Background, particles: Particles, settings: Settings
) -> Iterator[str]:
    if background.plasma is None:
        return
    rows = slice(None, None, len(particles) // SAMPLE + 1)
    with np.errstate(all="ignore"):
        speed = norms(particles.velocity[rows])
        rho = np.sqrt(np.maximum(background.at_cartesian(particles.position[rows]).label, 0))
        species = particles.mass[rows] / DALTON, particles.charge[rows] / ELEMENTARY_CHARGE
        drag = rough_drag(background.plasma._profiles, rho, *species, speed)
        ratio = settings.acceleration * drag * RADII_PER_BOUNCE * background.data.R.mean() / speed
    if (speed[np.isfinite(speed)] > MAX_COLLISION_SPEED * LIGHT_SPEED).any():
        yield "the collision operator is not relativistic, but some particles are"
    ratio = ratio[np.isfinite(ratio)]
    if settings.acceleration > 1 and ratio.size and np.median(ratio) > MAX_DRAG_PER_BOUNCE:
        yield (
            f"with acceleration={settings.acceleration:g}, a bounce lasts about "
            f"{np.median(ratio):.2g} of the collision time, so transport and losses will be wrong. "
            f"It should last under {MAX_DRAG_PER_BOUNCE:g}"
        )
