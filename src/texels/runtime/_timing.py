"""Where the time goes: compiling, copying and computing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass


@dataclass
class Times:
    """Seconds spent in each phase. `compile` includes loading kernels from the disk cache."""

    compile: float = 0.0
    upload: float = 0.0
    compute: float = 0.0
    download: float = 0.0

    def __str__(self) -> str:
        return ", ".join(
            f"{name} {1e3 * seconds:,.3f} ms" for name, seconds in asdict(self).items()
        )


running: ContextVar[tuple[Times, ...]] = ContextVar("texels timers", default=())


@contextmanager
def timed() -> Iterator[Times]:
    """Add up the time that this thread's calls spend in each phase.

    Inside the block every GPU call waits for its work to end, so that the times are the GPU's own.

    >>> import texels as tx
    >>> with tx.timed() as times:
    ...     _ = tx.Texture([1.0, 2.0]).sample([[0.5]])
    >>> times.compute > 0, times.upload
    (True, 0.0)
    """
    times = Times()
    token = running.set((*running.get(), times))
    try:
        yield times
    finally:
        running.reset(token)


@contextmanager
def phase(name: str, wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Count the block towards a phase. `wait` returns when the device is idle."""
    timers = running.get()
    if not timers:
        yield
        return
    wait()
    token, start = running.set(()), time.perf_counter()
    try:
        yield
        wait()
    finally:
        running.reset(token)
        took = time.perf_counter() - start
        for times in timers:
            setattr(times, name, getattr(times, name) + took)
