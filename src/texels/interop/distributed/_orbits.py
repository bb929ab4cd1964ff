"""`trace` and `resume` on a cluster."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from texels import orbits
from texels.interop.distributed._workers import Scheduler, working
from texels.runtime import CPU, uninterrupted


def trace(
    equilibrium: orbits.Equilibrium | orbits.Field3D,
    particles: orbits.Particles,
    duration: float,
    method: str = "full",
    dt: float | None = None,
    device: str | None = None,
    *,
    scheduler: Scheduler = None,
    parts: int | None = None,
    progress: Callable[[float], object] | None = None,
    **options: Any,
) -> orbits.Result:
    """Run `texels.orbits.trace`, with any of its options, dividing the particles among workers.

    Ctrl-C keeps the parts that have come back, and `resume` can finish the others.

    Args:
        device: Each worker's. By default its GPU if it has the resource `GPU`, or else its CPU.
        scheduler: A Dask client or cluster, an address, or "local". By default the current client.
        parts: Particle i is in part i mod `parts`. By default four for each thread of the cluster.

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> p = tx.orbits.Particles.at(eq, 2.0, 0.0, 20e3, [0.9, 0.2], species="deuteron")
    >>> tx.cluster.trace(eq, p, 1e-4, scheduler="local").orbit_class.tolist()
    ['co-passing', 'trapped']
    """
    duration = orbits.checked_duration(duration)
    start = orbits.trace(
        equilibrium, particles, math.copysign(0, duration), method, dt, CPU, **options
    )
    return resume(
        start, duration, device=device, scheduler=scheduler, parts=parts, progress=progress
    )


def resume(
    result: orbits.Result,
    duration: float = 0.0,
    *,
    device: str | None = None,
    scheduler: Scheduler = None,
    parts: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> orbits.Result:
    """Run `Result.resume`, dividing the particles among workers as `trace` does.

    >>> import texels as tx
    >>> eq = tx.orbits.Equilibrium.solovev()
    >>> p = tx.orbits.Particles.at(eq, 2.0, 0.0, 20e3, [0.9, 0.2], species="deuteron")
    >>> tx.cluster.resume(tx.orbits.trace(eq, p, 1e-4), 1e-4, scheduler="local").time
    array([0.0002, 0.0002])
    """
    if not isinstance(result, orbits.Result):
        raise TypeError(f"resume takes a Result of texels.orbits, not {type(result).__name__}")
    run = orbits.PartitionedRun(result, duration)
    with working(scheduler, run.shared, device) as workers, suppress(KeyboardInterrupt):
        count = workers.parts(parts, len(result))
        partition = [slice(first, None, count) for first in range(count)]
        advanced = workers.map(run.advance_rows, map(run.take_rows, partition))
        for done, (rows, part) in enumerate(zip(partition, advanced, strict=True), 1):
            with uninterrupted():
                run.put_rows(rows, part)
            if progress is not None:
                progress(done / count)
    return run.result()
