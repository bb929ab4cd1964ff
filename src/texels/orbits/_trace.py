"""`trace`: the checked interface to the pushers."""

import operator
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texels.orbits._constants import LIGHT_SPEED
from texels.orbits._coordinates import norms
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._particles import Particles
from texels.orbits._result import Result
from texels.orbits._run import Progress, advance, check_memory, start_run
from texels.orbits._state import Settings
from texels.orbits.files._wall import as_wall
from texels.orbits.pushers import find_pusher
from texels.runtime import not_negative, one_of, positive, resolve

# For each type: the default tolerance, and the least that rounding lets the error control meet.
TOLERANCES = {"float64": (1e-9, 1e-14), "float32": (1e-6, 1e-7)}


def trace(
    equilibrium: Equilibrium,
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
) -> Result:
    """Follow particles under dv/dt = q v × B / m, with no collisions, until they are lost.

    Ctrl-C gives the result so far, which `Result.resume` can finish.

    Args:
        duration: In seconds. For field lines, this and every other time is a length in metres.
        method: "full" (Boris), "guiding-centre", or "field-line", which goes the way of v∥.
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

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> p = tx.orbits.Particles.at(eq, 2.0, 0.0, 20e3, [0.9, 0.2], species="deuteron")
    >>> tx.orbits.trace(eq, p, 1e-4).orbit_class.tolist()
    ['co-passing', 'trapped']
    """
    if not isinstance(equilibrium, Equilibrium) or not isinstance(particles, Particles):
        raise TypeError("trace takes an Equilibrium and then Particles")
    pusher = find_pusher(method)
    if pusher.needs_smooth_field and not equilibrium._field_class.is_smooth:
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
    settings = Settings(
        method=pusher.name,
        dt=None if dt is None else positive("dt", dt),
        tolerance=tolerance,
        relativistic=particles.relativistic if relativistic is None else bool(relativistic),
        dtype=np.dtype(type_name),
        interval=None if interval is None else positive("interval", interval),
        poincare=int(poincare),
    )
    speed = norms(particles.velocity)
    if settings.relativistic and (np.isfinite(speed) & (speed >= LIGHT_SPEED)).any():
        raise ValueError("a relativistic particle's velocity is dx/dt, and must be below light's")
    duration = not_negative("duration", duration)
    device = resolve(particles._placement.device if device is None else device)
    check_memory(len(particles), settings, duration, device)
    start = start_run(equilibrium, particles, _chosen_wall(equilibrium, wall), settings)
    return Result(advance(start, duration, device, progress))


def _chosen_wall(equilibrium: Equilibrium, wall: Any) -> np.ndarray | None:
    if wall is True:
        return equilibrium.wall
    return None if wall is False or wall is None else as_wall(wall)
