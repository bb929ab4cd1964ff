"""A run's inputs and books: `advance` runs the kernels on them."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.orbits._equilibrium import Equilibrium
from texels.orbits._events import RUNNING, Ledger, Status
from texels.orbits._particles import Particles
from texels.orbits.pushers._boris import Schedule, push
from texels.orbits.pushers._dormand_prince import Control, follow
from texels.runtime import CPU, Call, Kernel, check_fits, move, to_host, wait

Progress = Callable[[float], object]
FULL, CENTRE, LINE = METHODS = "full", "guiding-centre", "field-line"

# The share of a run, at each end, over which toroidal momentum is averaged.
WINDOW = 0.07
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


def whole(ratio: Any, rounding: Callable[[Any], Any]) -> Any:
    """The ratio rounded up or down, unless it is a whole number but for rounding."""
    nearest = np.rint(ratio)
    return np.where(abs(ratio - nearest) <= 1e-9 + 1e-14 * ratio, nearest, rounding(ratio))


def slots_for(settings: Settings, duration: float) -> int:
    return int(whole(duration / settings.interval, np.floor)) + 1 if settings.interval else 0


def check_room(n: int, settings: Settings, duration: float, device: str) -> None:
    slots, size = slots_for(settings, duration), np.dtype(settings.dtype).itemsize
    saved = size * (6 * slots + 3 * settings.poincare)
    what = f"tracing {n:,} particles with {slots + settings.poincare:,} saved points each"
    if device != CPU:
        check_fits(n * (BYTES_PER_PARTICLE / 2 + saved), device, what)
    # The host holds them twice as a run is continued, and more to convert guiding centres.
    check_fits(n * (BYTES_PER_PARTICLE + saved * (2 if settings.method == FULL else 8)), CPU, what)


def extended(run: Run, duration: float) -> Run:
    """The run, with room to reach `duration`."""
    real, old = np.dtype(run.settings.dtype), run.ledger
    path = np.full((len(run.time), slots_for(run.settings, duration), 6), np.nan, real)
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
    first = np.where(going, whole(run.time / dt, np.floor), run.ledger.steps).astype(np.int64)
    stop = np.maximum(whole(end / dt * going, np.ceil).astype(np.int64), first + 1)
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
