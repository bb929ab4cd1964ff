"""`simulate_ber` on a cluster."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from texels.interop._cluster import Scheduler, working
from texels.modem import Constellation, ErrorRates
from texels.modem.simulation._simulate import Batch, sweep, tally

FEWEST_RUNS = 1 << 16  # in a piece: 8 million symbols, beside Dask's milliseconds a task


def simulate_ber(
    constellation: Constellation,
    ebn0_db: ArrayLike,
    seed: int = 0,
    *,
    channel: str = "awgn",
    errors: int | None = 200,
    max_bits: float = 1e9,
    confidence: float = 0.95,
    progress: Callable[[int], object] | None = None,
    device: str | None = None,
    scheduler: Scheduler = None,
) -> ErrorRates:
    """`texels.modem.simulate_ber`, with the same counts. All the workers share each Eb/N0.

    Args:
        device: Each worker's. By default its GPU if it has the resource `GPU`, or else its CPU.
        scheduler: A Dask client or cluster, an address, or "local". By default the current client.

    >>> import texels as tx
    >>> rates = tx.cluster.simulate_ber(tx.modem.qam(4), 4.0, errors=100_000, scheduler="local")
    >>> print(f"{rates.ber:.2f}")
    0.01
    """
    with working(scheduler, constellation, device) as workers:

        def count(batch: Batch) -> np.ndarray:
            runs = batch.runs
            parts = workers.parts(None, len(runs) // FEWEST_RUNS)
            cuts = pairwise(len(runs) * k // parts for k in range(parts + 1))
            pieces = (batch._replace(runs=runs[start:stop]) for start, stop in cuts)
            return np.asarray(sum(workers.map(tally, pieces)))

        limits = errors, max_bits, confidence
        return sweep(count, constellation, ebn0_db, seed, channel, *limits, progress)
