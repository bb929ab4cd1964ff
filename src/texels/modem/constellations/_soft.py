"""The kernel that computes log-likelihood ratios (LLRs), exactly or by max-log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from texels.compiler import (
    Array,
    Span,
    Value,
    cast,
    choose,
    clip,
    fast_exp2,
    fast_log,
    fma,
    isfinite,
    join_channels,
    maximum,
    minimum,
    repeat,
    where,
)
from texels.modem.constellations._hard import LANES, derotate, metric
from texels.modem.constellations._lookup import LookupTables, Subconstellation, UniformLevels
from texels.runtime import compiled

# A subconstellation with more bits than this is searched in a loop, 2**BLOCK_BITS points a turn.
MAX_UNROLLED_BITS = 4
BLOCK_BITS = 3
LN2 = math.log(2)


@dataclass(frozen=True)
class ExponentialSum:
    """A sum of exponentials, kept as `mantissa` × 2**`exponent` so that it cannot overflow.

    The exponent is that of the largest term. Max-log keeps only that, and has no mantissa.
    """

    exponent: Value
    mantissa: Value | None

    def __add__(self, other: "ExponentialSum") -> "ExponentialSum":
        exponent = maximum(self.exponent, other.exponent)
        if self.mantissa is None or other.mantissa is None:
            return ExponentialSum(exponent, None)
        difference = self.exponent - other.exponent
        large, small = choose(
            difference > 0, (self.mantissa, other.mantissa), (other.mantissa, self.mantissa)
        )
        return ExponentialSum(exponent, fma(small, fast_exp2(-abs(difference)), large))

    def log_ratio(self, other: "ExponentialSum") -> Value:
        """Return the natural logarithm of this sum over the other."""
        difference = (self.exponent - other.exponent) * LN2
        if self.mantissa is None or other.mantissa is None:
            return difference
        return difference + fast_log(self.mantissa / other.mantissa)


# The sum over the candidates whose bit is 0, and the sum over those whose bit is 1.
BitSums = tuple[ExponentialSum, ExponentialSum]


def _log_zero(dtype: np.dtype) -> float:
    """Return a stand-in for log(0) that stays finite when summed over a label's bits."""
    return float(np.finfo(dtype).min) / 64


def _total(terms: Sequence[ExponentialSum]) -> ExponentialSum:
    """Add the terms pairwise, so that few additions wait on one another."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def _bit_sums(terms: Sequence[ExponentialSum]) -> tuple[BitSums, ...]:
    """Return the two sums for each bit, from a term for each label.

    With the terms laid out as a square, the row totals give the high bits and the column totals
    give the low bits. That shares most of the additions among the bits.
    """
    if len(terms) == 2:
        return ((terms[0], terms[1]),)
    width = 1 << (len(terms).bit_length() - 1) // 2
    rows = [_total(terms[k : k + width]) for k in range(0, len(terms), width)]
    return *_bit_sums(rows), *_bit_sums([_total(terms[k::width]) for k in range(width)])


def llrs_by_search(
    subconstellation: Subconstellation,
    symbol: Sequence[Value],
    inverse_variance: Value,
    priors: Sequence[Value],
    exact: bool,
) -> list[Value]:
    """Return the LLRs of a subconstellation's bits, from a sum over all its candidates.

    The `low` bits of a label are unrolled into a block of candidates, and a loop runs over the
    `high` bits.
    """
    bits, lowest = len(subconstellation.bit_positions), _log_zero(inverse_variance.dtype)
    low = bits if bits <= MAX_UNROLLED_BITS else BLOCK_BITS
    high, one = bits - low, cast(1, inverse_variance.dtype) if exact else None
    # The exponents are in base 2. A prior L gives log P(0), log P(1) = min(0, L), min(0, -L), less a
    # constant that cancels.
    inverse_variance, priors = inverse_variance * (1 / LN2), [prior * (1 / LN2) for prior in priors]
    log_priors = [[maximum(lowest, minimum(0, side)) for side in (p, -p)] for p in priors]

    def block(number: Value | int, log_prior: Value | float) -> tuple[BitSums, ...]:
        starts = [log_prior]
        for sides in log_priors[high:]:
            starts = [start + side for start in starts for side in sides]
        scores = [
            metric(subconstellation, symbol, (number << low) + k) * inverse_variance
            for k in range(1 << low)
        ]
        if priors:
            scores = [score + start for score, start in zip(scores, starts, strict=True)]
        return _bit_sums([ExponentialSum(score, one) for score in scores])

    def add_block(number: Value, sums: tuple[BitSums, ...]) -> tuple[BitSums, ...]:
        is_set = [(number >> k & 1) == 1 for k in reversed(range(high))]
        log_prior = sum(where(bit, b, a) for bit, (a, b) in zip(is_set, log_priors, strict=False))
        found, updated = block(number, log_prior), []
        block_sum = found[0][0] + found[0][1]
        for bit, (zero, one) in zip(is_set, sums, strict=False):
            more = choose(bit, one, zero) + block_sum
            updated.append(choose(bit, (zero, more), (more, one)))
        updated += [(a + c, b + d) for (a, b), (c, d) in zip(sums[high:], found, strict=True)]
        return tuple(updated)

    if high:
        zeros = cast(0, inverse_variance.dtype).spread(symbol[0].lanes)
        empty = ExponentialSum(zeros + 32 * lowest, zeros if exact else None)
        sums = repeat(1 << high, add_block, ((empty, empty),) * bits)
    else:
        sums = block(0, 0.0)
    return [zero.log_ratio(one) for zero, one in sums]


def _axis_llrs(bits: int, levels: UniformLevels, x: Value) -> Value:
    """Return a uniform axis's max-log LLRs at N0 = 1, as `levels.width` channels."""
    width, half_step = levels.width, cast(0, np.int32)
    if bits > 1:
        last = (2 << bits) - 3  # 2**bits levels have 2 (2**bits - 1) half steps between them
        half_step = clip(fma(x, 2 * levels.scale, 2 * levels.bias), 0, last).astype(np.int32)
    row = half_step.view(np.uint32) * (2 * width)
    slopes, intercepts = (levels.lines.load(row + k, width, multiple=width) for k in (0, width))
    return fma(slopes, x, intercepts)


def llrs_from_lines(tables: LookupTables, symbol: Sequence[Value]) -> Value:
    """Return all the max-log LLRs at N0 = 1, as channels in the order of the label's bits."""
    by_axis, channel_of_bit = list[Value](), dict[int, int]()
    for axis in tables.subconstellations:
        levels, positions = axis.uniform_levels, axis.bit_positions
        assert levels is not None
        channel_of_bit |= {p: len(by_axis) * levels.width + k for k, p in enumerate(positions)}
        by_axis.append(_axis_llrs(len(positions), levels, symbol[axis.components[0]]))
    joined, order = join_channels(by_axis), [channel_of_bit[p] for p in sorted(channel_of_bit)]
    lane_starts = range(0, joined.size, joined.channels)
    return joined.shuffle([start + k for start in lane_starts for k in order], joined.lanes)


def _search_all(
    tables: LookupTables,
    symbol: Sequence[Value],
    inverse_variance: Value,
    prior: Value | None,
    exact: bool,
    sign: Value,
) -> Value:
    """Return `sign` times every bit's LLR as channels, by searching each subconstellation."""
    bit_priors = () if prior is None else (prior * sign).split()
    found: dict[int, Value] = {}
    for part in tables.subconstellations:
        priors = [bit_priors[position] for position in part.bit_positions if bit_priors]
        llrs = llrs_by_search(part, symbol, inverse_variance, priors, exact)
        found |= dict(zip(part.bit_positions, llrs, strict=True))
    ratios = join_channels([found[position] * sign for position in sorted(found)])
    return ratios if prior is None else where(isfinite(prior), ratios, ratios + prior)


@compiled(grain=1 << 12)
def llr(
    span: Span,
    symbols: Array,
    tables: LookupTables,
    variance: Array | Value,
    has_erasures: bool,
    priors: Array | None,
    exact: bool,
    sign: Value,
    out: Array,
) -> None:
    """Write `sign` × ln(P(b=0|y) / P(b=1|y)) for each bit b of each symbol y."""
    bits = tables.bits_per_symbol
    all_uniform = all(axis.uniform_levels for axis in tables.subconstellations)
    one_bit_per_axis = bits == len(tables.subconstellations)  # then max-log is exact
    is_piecewise_linear = all_uniform and (one_bit_per_axis or not (exact or priors is not None))
    # Two registers to a value keep the CPU busy while each exponential waits on its polynomial.
    for group in span.groups(LANES if is_piecewise_linear else 64 // out.dtype.itemsize):
        x, y = group.load(symbols, 2).split()
        n0 = group.load(variance) if isinstance(variance, Array) else variance
        # Adding 0 × x and 0 × y makes every LLR NaN if either component is not finite.
        inverse_variance = fma(x, 0, fma(y, 0, 1 / n0))
        symbol = derotate(tables, x, y)
        prior = None if priors is None else group.load(priors, bits)
        if is_piecewise_linear:
            ratios = llrs_from_lines(tables, symbol) * (inverse_variance * sign)
            ratios = ratios if prior is None else ratios + prior
        else:
            ratios = _search_all(tables, symbol, inverse_variance, prior, exact, sign)
        if has_erasures:
            ratios = where(isfinite(n0), ratios, 0 if prior is None else prior)
        group.store(out, ratios)
