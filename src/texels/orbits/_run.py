"""A run's inputs and books: `begin` opens them, and `advance` runs the kernels."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.orbits._boris import Schedule, push
from texels.orbits._centre import Control, follow
from texels.orbits._equilibrium import Equilibrium
from texels.orbits._frames import centre_state, cylindrical, dots, field_at, lengths, swirl
from texels.orbits._ledger import RUNNING, Ledger, Status
from texels.orbits._particles import Particles, lorentz_factor
from texels.orbits._polygons import encloses
from texels.runtime import CPU, Call, Kernel, check_fits, move, to_host, wait

Progress = Callable[[float], object]
FULL, CENTRE, LINE = METHODS = "full", "guiding-centre", "field-line"

STEPS_PER_GYRATION = 20
# The share of a run, at each end, over which toroidal momentum is averaged.
WINDOW = 0.07
# In Larmor radii. A full orbit's estimated guiding centre wobbles by less.
BAND = 0.25
# A launch ends after about this many seconds, and then the lost are dropped.
LAUNCH_SECONDS = 0.1
FEWEST_STEPS, MOST_STEPS = 64, 2**20
MOST_STEPS_IN_ALL = 2**52
BYTES_PER_PARTICLE = 900


@dataclass(frozen=True)
class Settings:
    method: str
    dt: float | None
    tolerance: float
    relativistic: bool
    dtype: str
    interval: float | None
    poincare: int


@dataclass(frozen=True)
class Run:
    """`sums` is that of `Schedule`. `start` is each particle's pitch, |B|, psi and p_phi / q."""

    equilibrium: Equilibrium
    particles: Particles
    wall: np.ndarray | None
    settings: Settings
    duration: float
    ledger: Ledger
    time: np.ndarray
    start: np.ndarray
    sums: np.ndarray

    @property
    def unfinished(self) -> np.ndarray:
        return np.asarray((self.ledger.status == Status.CONFINED) & (self.time < self.duration))


def _whole(ratio: Any, rounding: Callable[[Any], Any]) -> Any:
    """The ratio rounded up or down, unless it is a whole number but for rounding."""
    nearest = np.rint(ratio)
    return np.where(abs(ratio - nearest) <= 1e-9 + 1e-14 * ratio, nearest, rounding(ratio))


def _slots(settings: Settings, duration: float) -> int:
    return int(_whole(duration / settings.interval, np.floor)) + 1 if settings.interval else 0


def check_room(n: int, settings: Settings, duration: float, device: str) -> None:
    slots, size = _slots(settings, duration), np.dtype(settings.dtype).itemsize
    saved = size * (6 * slots + 3 * settings.poincare)
    what = f"tracing {n:,} particles with {slots + settings.poincare:,} saved points each"
    if device != CPU:
        check_fits(n * (BYTES_PER_PARTICLE / 2 + saved), device, what)
    # The host holds them twice as a run is continued, and more to convert guiding centres.
    check_fits(n * (BYTES_PER_PARTICLE + saved * (2 if settings.method == FULL else 8)), CPU, what)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def begin(
    eq: Equilibrium, particles: Particles, wall: np.ndarray | None, settings: Settings
) -> Run:
    """A run of no duration."""
    n, real, plasma = len(particles), np.dtype(settings.dtype), eq._plasma
    x, v = particles.position, particles.velocity
    (B, psi), speed = field_at(eq, x), lengths(v)
    strength, along = lengths(B), dots(v, B)
    rigidity = particles.mass / particles.charge
    if settings.relativistic:
        rigidity = rigidity * lorentz_factor(speed**2)
    larmor, momentum = abs(rigidity) * speed / strength, rigidity * swirl(x, v) + psi
    level, strongest = np.zeros(n), strength
    if plasma.axis is not None:
        ladder, heights, peaks = plasma.wells
        level = np.interp((psi - plasma.psi_axis) / plasma.span, ladder, heights)
        strongest = np.maximum(strength, peaks.max())

    valid = np.isfinite(psi + along + rigidity) & _within(wall, np.hypot(*x.T[:2]), x[:, 2])
    status = np.where(valid, Status.CONFINED, Status.INVALID).astype(np.int8)
    dt = plasma.flux.cell.min() / speed
    if settings.method == FULL:
        state, sense = np.hstack([x, v]), np.sign(along)
        period = 2 * np.pi * abs(rigidity) / strongest
        dt = np.minimum(dt, period / STEPS_PER_GYRATION)
        dt = np.where(valid, settings.dt or dt, 1)
        if settings.interval:
            dt = settings.interval / np.maximum(_whole(settings.interval / dt, np.ceil), 1)
        if (valid & (dt > period / 2)).any():
            warnings.warn(
                f"dt is over half a gyration, which takes as little as {period[valid].min():.2g} "
                "s, so orbits and losses will be wrong. Leave dt out, or follow guiding centres",
                stacklevel=3,
            )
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
    if not valid.all():
        warnings.warn(
            f"{n - valid.sum():,} of {n:,} particles are invalid: they start off the grid, outside "
            f"the wall, or with a number that is not finite (the first is row {valid.argmin()})",
            stacklevel=3,
        )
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
        path=state[:, None][:, : _slots(settings, 0)].astype(real),
    )
    start = np.column_stack([along / (speed * strength), strength, psi, momentum])
    return Run(eq, particles, wall, settings, 0.0, ledger, np.zeros(n), start, np.zeros((n, 2, 2)))


def _within(wall: np.ndarray | None, R: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return np.ones(R.shape, bool) if wall is None else encloses(wall, R, Z)


def extended(run: Run, duration: float) -> Run:
    """The run, with room to reach `duration`."""
    real, old = np.dtype(run.settings.dtype), run.ledger
    path = np.full((len(run.time), _slots(run.settings, duration), 6), np.nan, real)
    path[:, : old.path.shape[1]] = old.path
    sums = run.sums.copy()
    if duration > run.duration:
        sums[:, 1] = 0
    return replace(run, duration=duration, sums=sums, ledger=replace(old, path=path))


def advance(run: Run, duration: float, device: str, progress: Progress | None) -> Run:
    """A new run that reaches `duration`, or as far as it got before Ctrl-C."""
    run = extended(run, duration)
    real, old = np.dtype(run.settings.dtype), run.ledger
    status = np.where(run.unfinished, np.int8(RUNNING), old.status)

    with Call(device=device):

        def send(array: np.ndarray) -> Any:
            kind = real if array.dtype.kind == "f" else array.dtype
            return move(np.array(array, kind) if device == CPU else array, device, kind)

        fresh = {"status": move(status, device), "path": move(old.path, device)}
        ledger = Ledger(**{k: send(a) for k, a in vars(old).items() if k not in fresh}, **fresh)
        drive = _full_orbits if run.settings.method == FULL else _centres
        run = drive(run, ledger, send, device, progress)
    run.ledger.status[run.ledger.status == RUNNING] = Status.CONFINED
    warn_if_unfinished(run, stacklevel=4)
    return run


def warn_if_unfinished(run: Run, stacklevel: int = 3) -> None:
    if run.unfinished.any():
        warnings.warn(
            f"interrupted, with {run.unfinished.sum():,} particles unfinished; resume goes on",
            stacklevel=stacklevel,
        )


def _fetched(ledger: Ledger, **unchanged: np.ndarray) -> Ledger:
    return Ledger(
        **{k: to_host(a) for k, a in vars(ledger).items() if k not in unchanged}, **unchanged
    )


def _full_orbits(
    run: Run, ledger: Ledger, send: Any, device: str, progress: Progress | None
) -> Run:
    dt, end, going = run.ledger.dt, run.duration, run.unfinished
    if (end / dt[going] > MOST_STEPS_IN_ALL).any():
        raise ValueError(
            f"{end:g} s would take {end / dt[going].min():.1e} steps, which is too many"
        )
    first = np.where(going, _whole(run.time / dt, np.floor), run.ledger.steps).astype(np.int64)
    stop = np.maximum(_whole(end / dt * going, np.ceil).astype(np.int64), first + 1)
    opening = np.where(stop == first + 1, end, (first + 1) * dt) - run.time
    stride = np.rint(run.settings.interval / dt) if run.settings.interval else stop + 1
    window = np.ceil(WINDOW * stop).astype(np.int64)
    columns = (
        stop,
        np.where(abs(opening - dt) < 1e-6 * dt, dt, opening),
        end - (stop - 1) * dt,
        np.minimum(stride, stop + 1).astype(np.int64),
        window,
        np.maximum(stop - window, window),
        run.start[:, 3],
        run.sums,
    )
    plan, ledger = Schedule(*map(send, columns)), replace(ledger, steps=send(first))
    _launch(push, run, ledger, plan, device, progress, lambda i: ledger.steps[i] / plan.stop[i])
    books = _fetched(ledger, dt=dt, rigidity=run.ledger.rigidity)
    reached = np.maximum(books.steps * dt, run.time) + books.impact[:, 6]
    times = np.where(books.status == Status.CONFINED, end, np.minimum(reached, end))
    times = np.where(going, times, run.time)
    return replace(run, ledger=books, time=times, sums=to_host(plan.sums))


def _centres(run: Run, ledger: Ledger, send: Any, device: str, progress: Progress | None) -> Run:
    settings, real, going = run.settings, np.dtype(run.settings.dtype).type, run.unfinished
    interval, rounded = settings.interval or math.inf, run.time.astype(real)
    control = Control(
        drifts=settings.method == CENTRE,
        end=real(run.duration),
        interval=real(interval),
        longest=real(settings.dt or math.inf),
        tolerance=real(settings.tolerance),
        size=real(np.ptp(run.equilibrium._plasma.R)),
        clock=send(np.column_stack([rounded, run.time - rounded])),
        slot=send(np.maximum(np.isfinite(run.ledger.path[:, :, 0]).sum(axis=1), 1)),
    )
    _launch(
        follow, run, ledger, control, device, progress, lambda i: control.clock[i, 0] / control.end
    )
    books = _fetched(ledger, rigidity=run.ledger.rigidity)
    reached = to_host(control.clock).sum(axis=1, dtype=float) + books.impact[:, 6]
    times = np.where(
        books.status == Status.CONFINED, run.duration, np.minimum(reached, run.duration)
    )
    return replace(run, ledger=books, time=np.where(going, times, run.time))


def _launch(
    kernel: Kernel,
    run: Run,
    ledger: Ledger,
    plan: Schedule | Control,
    device: str,
    progress: Progress | None,
    share_done: Callable[[Any], Any],
) -> None:
    """Launch until no particle is running. Each launch takes only those that are."""
    field = run.equilibrium._field(run.wall, np.dtype(run.settings.dtype), device)
    live = move(np.flatnonzero(run.unfinished), device)
    budget, total = FEWEST_STEPS, max(len(live), 1)
    try:
        while len(live):
            began = time.perf_counter()
            kernel.run(device, len(live), field, ledger, plan, live, budget)
            wait(device)
            growth = min(2, LAUNCH_SECONDS / max(time.perf_counter() - began, 1e-9))
            budget = int(min(max(budget * growth, FEWEST_STEPS), MOST_STEPS))
            live = live[ledger.status[live] == RUNNING]
            if progress is not None:
                progress(1 - float((1 - share_done(live)).sum()) / total)
    except KeyboardInterrupt:
        wait(device)
