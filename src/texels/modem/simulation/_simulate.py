"""`simulate_ber`, a Monte Carlo estimate of error rates at each Eb/N0."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from texels.modem.constellations import _checks
from texels.modem.constellations._constellation import Constellation
from texels.modem.simulation._channel import BLOCK_SYMBOLS, COUNTER_ROWS, count_errors
from texels.modem.simulation._coded import Code, CodedChannel, CodedCounts
from texels.modem.simulation._rates import ErrorRates, interval, variance_inflation
from texels.runtime import Call, one_of, to_host

# These are in blocks of symbols. The batches are the same on every device.
FIRST_BATCH, LARGEST_BATCH = 1 << 6, 1 << 26
MAX_DECIBELS = 200


class TrialBatch(NamedTuple):
    """Blocks of symbols to send at one Eb/N0.

    The draws depend only on each block's number, so a batch can be split anywhere.
    """

    variance: np.float32
    fading: bool
    seed: np.uint64
    stream: np.uint32
    blocks: range = range(0)


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `rates` has the results at each Eb/N0 that was finished."""

    def __init__(self, rates: ErrorRates) -> None:
        super().__init__()
        self.rates = rates


def count_batch(constellation: Constellation, device: str | None, batch: TrialBatch) -> np.ndarray:
    """Return a batch's bit errors, symbol errors, and sum of squared bit errors per symbol."""
    with Call(device=device) as call:
        _, tables = constellation._tables_on(call.device, _checks.SINGLE)
        counters = call.xp.zeros((COUNTER_ROWS, 3), np.int64)
        count_errors.run(
            call.device, len(batch.blocks), tables, *batch[:-1], batch.blocks.start, counters
        )
        return np.asarray(to_host(counters).sum(axis=0))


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
    code: Code | None = None,
) -> ErrorRates:
    """Send random labels through noise, decide on the nearest point, and count the errors.

    N0 = Es / (bits a symbol × Eb/N0), with Es the table's own mean energy. A seed gives the same
    draws on every device, and at one Eb/N0 whichever others are asked for.

    Args:
        channel: "awgn", or "rayleigh": each symbol fades alone, E|h|² = 1, and h is known.
        errors: Stop after the batch that brings this many wrong bits. `None` runs to `max_bits`.
        max_bits: Stop here in any case, rounded up to 128 symbols.
        progress: Called with the number of Eb/N0 values that are done.
        code: A `Convolutional`, a `ReedSolomon` or a `Link`. The rates are then those of decoded
            bits and frames, with perfect synchronisation, and Eb is the energy for each data bit.

    >>> import texels as tx
    >>> rates = tx.modem.simulate_ber(tx.modem.qam(4), 4.0, errors=100_000)
    >>> print(f"{rates.ber:.2f} {rates.ber_theory:.4f}")
    0.01 0.0125
    """
    if code is not None:
        options = seed, channel, errors, max_bits, confidence, progress, device
        return _sweep_coded(constellation, code, ebn0_db, *options)
    count = partial(count_batch, constellation, device)
    return sweep_ebn0(
        count, constellation, ebn0_db, seed, channel, errors, max_bits, confidence, progress
    )


def sweep_ebn0(
    count: Callable[[TrialBatch], np.ndarray],
    constellation: Constellation,
    ebn0_db: ArrayLike,
    seed: int,
    channel: str,
    errors: int | None,
    max_bits: float,
    confidence: float,
    progress: Callable[[int], object] | None,
) -> ErrorRates:
    """Do the work of `simulate_ber`, with `count` as the function that runs each batch."""
    from texels.modem.simulation._theory import error_rates

    decibels, fading = _checked(constellation, ebn0_db, seed, channel, errors, max_bits, confidence)
    bits = constellation.bits_per_symbol
    counts, theory = np.zeros((*decibels.shape, 4), np.int64), np.zeros((*decibels.shape, 2))
    max_blocks = int(-(-max_bits // (bits * BLOCK_SYMBOLS)))
    finished = 0
    try:
        for at in np.ndindex(decibels.shape):
            variance = constellation.energy / (bits * 10 ** (decibels[at] / 10))
            stream = np.float32(decibels[at] + 0.0).view(np.uint32)
            point = TrialBatch(np.float32(variance), fading, np.uint64(seed), stream)
            counts[at] = _count_until(count, point, errors, max_blocks)
            theory[at] = error_rates(constellation.points, variance, fading)
            finished += 1
            if progress:
                progress(finished)
    except KeyboardInterrupt:
        if not finished:
            raise
        known = decibels.reshape(-1), counts.reshape(-1, 4), theory.reshape(-1, 2)
        rates = _rates(constellation, channel, confidence, *(part[:finished] for part in known))
        raise SweepInterrupted(rates) from None
    return _rates(constellation, channel, confidence, decibels, counts, theory)


def _sweep_coded(
    constellation: Constellation,
    code: Code,
    ebn0_db: ArrayLike,
    seed: int,
    channel: str,
    errors: int | None,
    max_bits: float,
    confidence: float,
    progress: Callable[[int], object] | None,
    device: str | None,
) -> ErrorRates:
    from texels.modem.simulation._theory import error_rates

    decibels, fading = _checked(constellation, ebn0_db, seed, channel, errors, max_bits, confidence)
    coded = CodedChannel.of(constellation, code)
    rows: list[CodedCounts] = []
    theory: list[float] = []

    def rates(decibels: np.ndarray) -> ErrorRates:
        totals = np.array(rows, np.int64).reshape(*decibels.shape, len(CodedCounts._fields))
        symbols, symbol_errors, frames, frame_errors, wrong, squares = np.moveaxis(totals, -1, 0)
        bits = frames * coded.frame_bits
        inflation = variance_inflation(wrong, squares, frames, coded.frame_bits)
        return ErrorRates(
            name=f"coded {constellation.name}",
            channel=channel,
            confidence=confidence,
            ebn0_db=decibels[()],
            bits=bits,
            bit_errors=wrong,
            ber=wrong / bits,
            ber_interval=interval(wrong / inflation, bits / inflation, confidence),
            ber_theory=np.full(decibels.shape, np.nan)[()],
            symbols=symbols,
            symbol_errors=symbol_errors,
            ser=symbol_errors / symbols,
            ser_interval=interval(symbol_errors, symbols, confidence),
            ser_theory=np.reshape(theory, decibels.shape)[()],
            frames=frames,
            frame_errors=frame_errors,
            fer=frame_errors / frames,
            fer_interval=interval(frame_errors, frames, confidence),
        )

    data_bits = constellation.bits_per_symbol * coded.rate
    try:
        with Call(device=device) as call:
            for db in decibels.reshape(-1).tolist():
                variance = constellation.energy / (data_bits * 10 ** (db / 10))
                draws = np.uint64(seed), np.float32(db + 0.0).view(np.uint32)
                expected = error_rates(constellation.points, variance, fading)[1]
                rows.append(
                    coded.count_until(call.device, draws, variance, fading, errors, max_bits)
                )
                theory.append(expected)
                if progress:
                    progress(len(rows))
    except KeyboardInterrupt:
        if not rows:
            raise
        raise SweepInterrupted(rates(decibels.reshape(-1)[: len(rows)])) from None
    return rates(decibels)


def _checked(
    constellation: Constellation, ebn0_db: ArrayLike, seed: int, channel: str, *limits: Any
) -> tuple[np.ndarray, bool]:
    """Check a sweep's arguments, and return its values of Eb/N0 and whether the channel fades."""
    if not isinstance(constellation, Constellation):
        raise TypeError(
            f"a Constellation is needed, such as constellation('qpsk'); not {type(constellation).__name__}"
        )
    fading = one_of("channel", channel, ("awgn", "rayleigh")) == "rayleigh"
    _check_limits(seed, *limits)
    decibels, problem = np.array(ebn0_db, float), f"not within ±{MAX_DECIBELS} dB"
    _checks.refuse_first("ebn0_db", ~(np.abs(decibels) <= MAX_DECIBELS), decibels, problem)
    return decibels, fading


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
    inflation = variance_inflation(bit_errors, squares, symbols, bits)
    return ErrorRates(
        name=constellation.name,
        channel=channel,
        confidence=confidence,
        ebn0_db=decibels[()],
        bits=symbols * bits,
        bit_errors=bit_errors,
        ber=bit_errors / (symbols * bits),
        ber_interval=interval(bit_errors / inflation, symbols * bits / inflation, confidence),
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


def _count_until(
    count: Callable[[TrialBatch], np.ndarray],
    point: TrialBatch,
    wanted: int | None,
    max_blocks: int,
) -> tuple[int, ...]:
    """Run batches until there are `wanted` bit errors, or `max_blocks` have been sent.

    Return the number of symbols, followed by the totals of `count`. Each batch is sized to bring
    the remaining errors at the rate seen so far.
    """
    totals = np.zeros(3, np.int64)
    done, batch = 0, FIRST_BATCH if wanted else LARGEST_BATCH
    while True:
        batch = min(batch, LARGEST_BATCH, max_blocks - done)
        totals += count(point._replace(blocks=range(done, done + batch)))
        done, counts = done + batch, totals.tolist()
        if done == max_blocks or (wanted and counts[0] >= wanted):
            return done * BLOCK_SYMBOLS, *counts
        if wanted:
            estimate = int(done * (wanted - counts[0]) / max(counts[0], 1))
            batch = max(min(estimate, 3 * done), done // 16, FIRST_BATCH)
