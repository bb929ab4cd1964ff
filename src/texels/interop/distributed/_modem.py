"""Simulating error rates on a Dask cluster."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from texels.interop.distributed._workers import Scheduler, working
from texels.modem import Constellation, ErrorRates, TrialBatch, count_batch, sweep_ebn0

MIN_BLOCKS = 1 << 16  # in a task: 8 million symbols, which outweigh Dask's overhead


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
    """Run `texels.modem.simulate_ber` with each Eb/N0 shared among workers. The counts are equal.

    Args:
        device: Each worker's. By default its GPU if it has the resource `GPU`, or else its CPU.
        scheduler: A Dask client or cluster, an address, or "local". By default the current client.

    >>> import texels as tx
    >>> rates = tx.cluster.simulate_ber(tx.modem.qam(4), 4.0, errors=100_000, scheduler="local")
    >>> print(f"{rates.ber:.2f}")
    0.01
    """
    with working(scheduler, constellation, device) as workers:

        def count(batch: TrialBatch) -> np.ndarray:
            blocks = batch.blocks
            parts = workers.parts(None, len(blocks) // MIN_BLOCKS)
            cuts = pairwise(len(blocks) * k // parts for k in range(parts + 1))
            pieces = (batch._replace(blocks=blocks[start:stop]) for start, stop in cuts)
            return np.asarray(sum(workers.map(count_batch, pieces)))

        limits = errors, max_bits, confidence
        return sweep_ebn0(count, constellation, ebn0_db, seed, channel, *limits, progress)
