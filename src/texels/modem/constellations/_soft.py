"""The kernel for log-likelihood ratios."""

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
from texels.modem.constellations._hard import LANES, closeness, upright
from texels.modem.constellations._lookup import Part, Ruler, Tables
from texels.runtime import compiled

# A part of more bits than UNROLLED is searched in a loop, over blocks of BLOCK bits.
UNROLLED, BLOCK = 4, 3
LN2 = math.log(2)


@dataclass(frozen=True)
class Sum:
    """A sum of exponentials as `total` × 2**`peak`, which cannot overflow or vanish.

    Max-log keeps no total.
    """

    peak: Value
    total: Value | None

    def __add__(self, other: "Sum") -> "Sum":
        peak = maximum(self.peak, other.peak)
        if self.total is None or other.total is None:
            return Sum(peak, None)
        lead = self.peak - other.peak
        large, small = choose(lead > 0, (self.total, other.total), (other.total, self.total))
        return Sum(peak, fma(small, fast_exp2(-abs(lead)), large))

    def log_ratio(self, other: "Sum") -> Value:
        lead = (self.peak - other.peak) * LN2
        if self.total is None or other.total is None:
            return lead
        return lead + fast_log(self.total / other.total)


Sides = tuple[Sum, Sum]  # over the candidates whose bit is 0, and those whose bit is 1


def _impossible(dtype: np.dtype) -> float:
    """A log-probability that stands for -inf, and stays finite when a label's are added up."""
    return float(np.finfo(dtype).min) / 64


def _total(terms: Sequence[Sum]) -> Sum:
    """Added by halves, so that few additions wait on one another."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def _sides(terms: Sequence[Sum]) -> tuple[Sides, ...]:
    """Each bit's sums. Laid out as a square, rows add up to the high bits and columns to the low."""
    if len(terms) == 2:
        return ((terms[0], terms[1]),)
    width = 1 << (len(terms).bit_length() - 1) // 2
    rows = [_total(terms[k : k + width]) for k in range(0, len(terms), width)]
    return *_sides(rows), *_sides([_total(terms[k::width]) for k in range(width)])


def searched(
    part: Part, symbol: Sequence[Value], gain: Value, priors: Sequence[Value], exact: bool
) -> list[Value]:
    """The part's LLRs, from all of its candidates."""
    bits, lowest = len(part.places), _impossible(gain.dtype)
    low = bits if bits <= UNROLLED else BLOCK
    high, one = bits - low, cast(1, gain.dtype) if exact else None
    gain, priors = gain * (1 / LN2), [prior * (1 / LN2) for prior in priors]
    chances = [[maximum(lowest, minimum(0, side)) for side in (p, -p)] for p in priors]

    def block(number: Value | int, chance: Value | float) -> tuple[Sides, ...]:
        starts = [chance]
        for sides in chances[high:]:
            starts = [start + side for start in starts for side in sides]
        scores = [closeness(part, symbol, (number << low) + k) * gain for k in range(1 << low)]
        if priors:
            scores = [score + start for score, start in zip(scores, starts, strict=True)]
        return _sides([Sum(score, one) for score in scores])

    def add_block(number: Value, sums: tuple[Sides, ...]) -> tuple[Sides, ...]:
        is_set = [(number >> k & 1) == 1 for k in reversed(range(high))]
        chance = sum(where(bit, b, a) for bit, (a, b) in zip(is_set, chances, strict=False))
        found, grown = block(number, chance), []
        whole = found[0][0] + found[0][1]
        for bit, (zero, one) in zip(is_set, sums, strict=False):
            more = choose(bit, one, zero) + whole
            grown.append(choose(bit, (zero, more), (more, one)))
        return *grown, *((a + c, b + d) for (a, b), (c, d) in zip(sums[high:], found, strict=True))

    if high:
        nothing = cast(0, gain.dtype).spread(symbol[0].lanes)
        empty = Sum(nothing + 32 * lowest, nothing if exact else None)
        sums = repeat(1 << high, add_block, ((empty, empty),) * bits)
    else:
        sums = block(0, 0.0)
    return [zero.log_ratio(one) for zero, one in sums]


def _line(axis: Part, ruler: Ruler, x: Value) -> Value:
    """An even axis's max-log LLRs at N0 = 1, as `ruler.width` channels."""
    width, half_step = ruler.width, cast(0, np.int32)
    if len(axis.places) > 1:
        last = (2 << len(axis.places)) - 3
        half_step = clip(fma(x, 2 * ruler.scale, 2 * ruler.bias), 0, last).astype(np.int32)
    row = half_step.view(np.uint32) * (2 * width)
    slopes, offsets = (ruler.lines.load(row + k, width, multiple=width) for k in (0, width))
    return fma(slopes, x, offsets)


def from_lines(tables: Tables, symbol: Sequence[Value]) -> Value:
    lines = [_line(a, a.ruler, symbol[a.components[0]]) for a in tables.parts if a.ruler]
    joined, width = join_channels(lines), lines[0].channels
    source = {p: n * width + k for n, a in enumerate(tables.parts) for k, p in enumerate(a.places)}
    starts = range(0, joined.size, joined.channels)
    return joined.shuffle([s + source[p] for s in starts for p in sorted(source)], joined.lanes)


@compiled(grain=1 << 12)
def llr(
    span: Span,
    symbols: Array,
    tables: Tables,
    variance: Array | Value,
    priors: Array | None,
    exact: bool,
    sign: Value,
    out: Array,
) -> None:
    bits = sum(len(part.places) for part in tables.parts)
    lone_bits = all(len(part.places) == 1 for part in tables.parts)
    straight = all(part.ruler for part in tables.parts) and (
        lone_bits or not (exact or priors is not None)
    )
    # Two registers to a value keep the CPU busy while each exponential waits on its polynomial.
    for group in span.groups(LANES if straight else 64 // out.dtype.itemsize):
        x, y = group.load(symbols, 2).split()
        gain = 1 / (group.load(variance) if isinstance(variance, Array) else variance)
        gain = fma(x, 0, fma(y, 0, gain))  # either component spoils every bit
        symbol = upright(tables, x, y)
        prior = None if priors is None else group.load(priors, bits)
        if straight:
            ratios = from_lines(tables, symbol) * (gain * sign)
            group.store(out, ratios if prior is None else ratios + prior)
            continue
        known = () if prior is None else (prior * sign).split()
        found: dict[int, Value] = {}
        for part in tables.parts:
            own = [known[place] for place in part.places if known]
            found |= dict(zip(part.places, searched(part, symbol, gain, own, exact), strict=True))
        ratios = join_channels([found[place] * sign for place in range(bits)])
        if prior is not None:
            ratios = where(isfinite(prior), ratios, ratios + prior)
        group.store(out, ratios)
