"""`trace` on a cluster."""

from typing import Any

from texels import orbits
from texels.interop._cluster import Scheduler, working
from texels.orbits._partition import Course, awaiting, fill, rows_of
from texels.orbits._run import Progress, check_room, warn_if_unfinished
from texels.runtime import CPU, not_negative, uninterrupted


def trace(
    equilibrium: orbits.Equilibrium,
    particles: orbits.Particles,
    duration: float,
    method: str = "full",
    dt: float | None = None,
    device: str | None = None,
    *,
    scheduler: Scheduler = None,
    parts: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> orbits.Result:
    """`texels.orbits.trace`, whose options it takes, with the particles dealt out to workers.

    Ctrl-C keeps the parts that have come back, and `Result.resume` can finish the others.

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
    duration = not_negative("duration", duration)
    start = orbits.trace(equilibrium, particles, 0.0, method, dt, CPU, **options)._run
    check_room(len(particles), start.settings, duration, CPU)
    run = awaiting(start, duration)
    with working(scheduler, Course.of(start, duration), device) as workers:
        count = workers.parts(parts, len(particles))
        hands = [slice(first, None, count) for first in range(count)]
        try:
            ends = workers.map(Course.follow, (rows_of(start, hand) for hand in hands))
            for done, (hand, rows) in enumerate(zip(hands, ends, strict=True), 1):
                with uninterrupted():
                    fill(run, hand, rows)
                if progress is not None:
                    progress(done / count)
        except KeyboardInterrupt:
            warn_if_unfinished(run)
    return orbits.Result(run)
