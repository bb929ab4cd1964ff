"""`simulate_ber`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from texels.modem.constellations import _checks
from texels.modem.constellations._constellation import Constellation
from texels.modem.simulation._channel import RUN, TALLIES, count_errors
from texels.modem.simulation._rates import ErrorRates, clustering, interval
from texels.runtime import Call, one_of, to_host

# Runs in the first batch, and in the largest. Batches are the same on every device.
FIRST_BATCH, LARGEST_BATCH = 1 << 6, 1 << 26
MOST_DECIBELS = 200


class Batch(NamedTuple):
    """Runs of symbols at one Eb/N0. Draws go by a run's number, so it may be cut anywhere."""

    variance: np.float32
    fading: bool
    seed: np.uint64
    stream: np.uint32
    runs: range = range(0)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the `rates` at each Eb/N0 that was finished."""

    def __init__(self, rates: ErrorRates) -> None:
        super().__init__()
        self.rates = rates


def tally(constellation: Constellation, device: str | None, batch: Batch) -> np.ndarray:
    """The kernel's three counts."""
    with Call(device=device) as call:
        _, tables = constellation._on(call.device, _checks.SINGLE)
        tallies = call.xp.zeros((TALLIES, 3), np.int64)
        count_errors.run(
            call.device, len(batch.runs), tables, *batch[:-1], batch.runs.start, tallies
        )
        return np.asarray(to_host(tallies).sum(axis=0))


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
) -> ErrorRates:
    """Send random labels through noise, decide on the nearest point, and count the errors.

    N0 = Es / (bits a symbol × Eb/N0), with Es the table's own mean energy. A seed gives the same
    draws on every device, and at one Eb/N0 whichever others are asked for.

    Args:
        channel: "awgn", or "rayleigh": each symbol fades alone, E|h|² = 1, and h is known.
        errors: Stop after the batch that brings this many wrong bits. `None` runs to `max_bits`.
        max_bits: Stop here in any case, rounded up to 128 symbols.
        progress: Called with the number of Eb/N0 values that are done.

    >>> import texels as tx
    >>> rates = tx.modem.simulate_ber(tx.modem.qam(4), 4.0, errors=100_000)
    >>> print(f"{rates.ber:.2f} {rates.ber_theory:.4f}")
    0.01 0.0125
    """
    count = partial(tally, constellation, device)
    return sweep(
        count, constellation, ebn0_db, seed, channel, errors, max_bits, confidence, progress
    )


def sweep(
    count: Callable[[Batch], np.ndarray],
    constellation: Constellation,
    ebn0_db: ArrayLike,
    seed: int,
    channel: str,
    errors: int | None,
    max_bits: float,
    confidence: float,
    progress: Callable[[int], object] | None,
) -> ErrorRates:
    """`simulate_ber`, wherever `count` does the work."""
    from texels.modem.simulation._theory import error_rates

    if not isinstance(constellation, Constellation):
        raise TypeError(
            f"a Constellation is needed, such as constellation('qpsk'); not {type(constellation).__name__}"
        )
    fading = one_of("channel", channel, ("awgn", "rayleigh")) == "rayleigh"
    _check_limits(seed, errors, max_bits, confidence)
    decibels, bits = np.array(ebn0_db, float), constellation.bits_per_symbol
    fault = f"not within ±{MOST_DECIBELS} dB"
    _checks.refuse("ebn0_db", ~(np.abs(decibels) <= MOST_DECIBELS), decibels, fault)
    counts, theory = np.zeros((*decibels.shape, 4), np.int64), np.zeros((*decibels.shape, 2))
    most = int(-(-max_bits // (bits * RUN)))
    finished = 0
    try:
        for at in np.ndindex(decibels.shape):
            variance = constellation.energy / (bits * 10 ** (decibels[at] / 10))
            stream = np.float32(decibels[at] + 0.0).view(np.uint32)
            link = Batch(np.float32(variance), fading, np.uint64(seed), stream)
            counts[at] = _count(count, link, errors, most)
            theory[at] = error_rates(constellation.points, variance, fading)
            finished += 1
            if progress:
                progress(finished)
    except KeyboardInterrupt:
        if not finished:
            raise
        known = decibels.reshape(-1), counts.reshape(-1, 4), theory.reshape(-1, 2)
        rates = _rates(constellation, channel, confidence, *(part[:finished] for part in known))
        raise Interrupted(rates) from None
    return _rates(constellation, channel, confidence, decibels, counts, theory)


def _rates(
    constellation: Constellation,
    channel: str,
    confidence: float,
    decibels: np.ndarray,
    counts: np.ndarray,
    theory: np.ndarray,
) -> ErrorRates:
    bits = constellation.bits_per_symbol
    symbols, bit_errors, symbol_errors, squares = np.moveaxis(counts, -1, 0)
    together = clustering(bit_errors, squares, symbols, bits)
    return ErrorRates(
        name=constellation.name,
        channel=channel,
        confidence=confidence,
        ebn0_db=decibels[()],
        bits=symbols * bits,
        bit_errors=bit_errors,
        ber=bit_errors / (symbols * bits),
        ber_interval=interval(bit_errors / together, symbols * bits / together, confidence),
        ber_theory=theory[..., 0][()],
        symbols=symbols,
        symbol_errors=symbol_errors,
        ser=symbol_errors / symbols,
        ser_interval=interval(symbol_errors, symbols, confidence),
        ser_theory=theory[..., 1][()],
    )


def _check_limits(seed: int, errors: int | None, max_bits: float, confidence: float) -> None:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    if errors is not None and not 1 <= errors <= 1e18:
        raise ValueError(f"errors must be from 1 to 1e18, not {errors}")
    if not 1 <= max_bits <= 1e18:
        raise ValueError(f"max_bits must be from 1 to 1e18, not {max_bits}")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does; not {confidence}")


def _count(
    count: Callable[[Batch], np.ndarray], link: Batch, wanted: int | None, most: int
) -> tuple[int, ...]:
    """Symbols, then the kernel's three counts. Each batch aims at the errors that are lacking."""
    totals = np.zeros(3, np.int64)
    done, batch = 0, FIRST_BATCH if wanted else LARGEST_BATCH
    while True:
        batch = min(batch, LARGEST_BATCH, most - done)
        totals += count(link._replace(runs=range(done, done + batch)))
        done, counts = done + batch, totals.tolist()
        if done == most or (wanted and counts[0] >= wanted):
            return done * RUN, *counts
        if wanted:
            lacking = int(done * (wanted - counts[0]) / max(counts[0], 1))
            batch = max(min(lacking, 3 * done), done // 16, FIRST_BATCH)
