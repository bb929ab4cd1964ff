"""`begin`: opening the books of a run, on the host."""

import warnings

import numpy as np

from texels.orbits._coordinates import centre_state, cylindrical, dots, field_at, lengths, swirl
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import Ledger, Status
from texels.orbits._particles import Particles, lorentz_factor
from texels.orbits._partition import columns_of, fill, with_columns
from texels.orbits._run import FULL, LINE, Run, Settings, slots_for, whole
from texels.orbits.fields._polygons import encloses
from texels.runtime import first_true, run_chunks

STEPS_PER_GYRATION = 20
# In Larmor radii. A full orbit's estimated guiding centre wobbles by less.
BAND = 0.25
# Particles opened together: few enough for the cache, and so many that NumPy mostly frees the GIL.
BLOCK = 1 << 15


def begin(
    eq: Equilibrium, particles: Particles, wall: np.ndarray | None, settings: Settings
) -> Run:
    """A run of no duration."""
    n, run = len(particles), _opened(eq, particles, wall, settings, slice(BLOCK))
    if n > BLOCK:
        first = columns_of(run)
        run = with_columns(run, {k: np.empty((n, *c.shape[1:]), c.dtype) for k, c in first.items()})
        fill(run, slice(BLOCK), first)

        def open_blocks(start: int, stop: int) -> None:
            for rows in (slice(k * BLOCK, (k + 1) * BLOCK) for k in range(start + 1, stop + 1)):
                fill(run, rows, columns_of(_opened(eq, particles, wall, settings, rows)))

        run_chunks(open_blocks, (n - 1) // BLOCK, grain=1)
    _warn_of_faults(run)
    return run


def _gyration(eq: Equilibrium, rigidity: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The period in the strongest field that a particle is likely to meet."""
    peak = 0.0 if eq._plasma.axis is None else eq._plasma.wells[2].max()
    return np.asarray(2 * np.pi * abs(rigidity) / np.maximum(strength, peak))


@np.errstate(divide="ignore", invalid="ignore")
def _warn_of_faults(run: Run) -> None:
    ledger, invalid = run.ledger, run.ledger.status == Status.INVALID
    if run.settings.method == FULL and run.settings.dt:
        period = _gyration(run.equilibrium, ledger.rigidity, run.start[:, 1])
        if (~invalid & (ledger.dt > period / 2)).any():
            warnings.warn(
                f"dt is over half a gyration, which takes as little as {period[~invalid].min():.2g} "
                "s, so orbits and losses will be wrong. Leave dt out, or follow guiding centres",
                stacklevel=5,
            )
    if (at := first_true(invalid)) is not None:
        warnings.warn(
            f"{invalid.sum():,} of {invalid.size:,} particles are invalid: they start off the grid, "
            f"outside the wall, or with a number that is not finite (the first is row {at[0]})",
            stacklevel=5,
        )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _opened(
    eq: Equilibrium, particles: Particles, wall: np.ndarray | None, settings: Settings, rows: slice
) -> Run:
    """The books of these rows alone."""
    x, v = particles.position[rows], particles.velocity[rows]
    n, real, plasma = len(x), np.dtype(settings.dtype), eq._plasma
    (B, psi), speed = field_at(eq, x), lengths(v)
    strength, along = lengths(B), dots(v, B)
    rigidity = particles.mass[rows] / particles.charge[rows]
    if settings.relativistic:
        rigidity = rigidity * lorentz_factor(speed**2)
    larmor, momentum = abs(rigidity) * speed / strength, rigidity * swirl(x, v) + psi
    level = np.zeros(n)
    if plasma.axis is not None:
        ladder, heights, _ = plasma.wells
        level = np.interp((psi - plasma.psi_axis) / plasma.span, ladder, heights)

    valid = np.isfinite(psi + along + rigidity) & _within(wall, np.hypot(*x.T[:2]), x[:, 2])
    status = np.where(valid, Status.CONFINED, Status.INVALID).astype(np.int8)
    dt = plasma.flux.cell.min() / speed
    if settings.method == FULL:
        state, sense = np.hstack([x, v]), np.sign(along)
        dt = np.minimum(dt, _gyration(eq, rigidity, strength) / STEPS_PER_GYRATION)
        dt = np.where(valid, settings.dt or dt, 1)
        if settings.interval:
            dt = settings.interval / np.maximum(whole(settings.interval / dt, np.ceil), 1)
    elif settings.method == LINE:
        sense, ones = np.where(along < 0, -1.0, 1.0), np.ones(n)
        state = np.column_stack([*cylindrical(x), sense, 0 * ones, ones])
        dt, rigidity, momentum = plasma.flux.cell.min() * ones, 0 * ones, psi
    else:
        state = centre_state(eq, x, v, rigidity)
        R, _, Z, parallel, moment, _ = state.T
        sense, there = np.sign(parallel), eq._at(R, Z)
        momentum = rigidity * parallel * R * there[:, 1] / lengths(there[:, :3]) + there[:, 3]
        # A particle whose guiding centre is already outside is lost from the start.
        status[valid & np.isnan(moment)] = Status.LEFT_GRID
        status[valid & ~_within(wall, R, Z)] = Status.HIT_WALL
        state[:, 4], state[:, 5] = np.nan_to_num(moment), np.maximum(speed, 1)
        dt = plasma.flux.cell.min() / state[:, 5]
    ledger = Ledger(
        state=state.astype(real),
        status=status,
        steps=np.zeros(n, np.int64),
        dt=dt,
        rigidity=rigidity,
        impact=np.column_stack([state, np.zeros(n)]).astype(real),
        side=np.full(n, -1, np.int32),
        turns=np.zeros(n, np.int64),
        sense=np.nan_to_num(sense).astype(real),
        level=level.astype(real),
        band=(BAND * larmor).astype(real),
        armed=np.zeros(n, np.int8),
        crossings=np.zeros(n, np.int64),
        passes=np.zeros((n, 2, 3), real),
        pierced=np.zeros(n, np.int64),
        section=np.full((n, settings.poincare, 3), np.nan, real),
        path=state[:, None][:, : slots_for(settings, 0)].astype(real),
    )
    start = np.column_stack([along / (speed * strength), strength, psi, momentum])
    return Run(eq, particles, wall, settings, 0.0, ledger, np.zeros(n), start, np.zeros((n, 2, 2)))


def _within(wall: np.ndarray | None, R: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return np.ones(R.shape, bool) if wall is None else encloses(wall, R, Z)
