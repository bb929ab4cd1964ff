"""From raw numbers to engineering values, on either device."""

import numpy as np

from texels.compiler import Array, Span, Value, last_not_above, repeat, where
from texels.runtime import Native, array_module, compiled, move, placement_of
from texels.telemetry.definitions._model import Enumeration, Polynomial, Spline


@compiled()
def _polynomial(span: Span, coefficients: Array, values: Array) -> None:
    """Horner's rule, from the highest coefficient, in place."""
    for group in span.groups(lanes=16):
        x, top = group.load(values), coefficients[0].spread(group.lanes)
        y = repeat(coefficients.size - 1, lambda k, y, x=x: y * x + coefficients[k + 1], top)  # type: ignore[misc]
        group.store(values, y)


@compiled()
def _spline(span: Span, knots: Array, lines: Array, low: Value, high: Value, values: Array) -> None:
    """Each knot's value and slope are a row of `lines`. Outside the bounds the answer is NaN."""
    for group in span.groups(lanes=4):
        x = group.load(values)
        knot = last_not_above(knots, knots.size, x)
        value, slope = lines.load(2 * knot, channels=2, multiple=2).split()
        y = value + slope * (x - knots.load(knot))
        group.store(values, where((low <= x) & (x <= high), y, np.nan))


def calibrate(device: str, curve: Polynomial | Spline, raw: Native) -> Native:
    """The curve at each raw value, in float64."""
    values = raw.astype(np.float64, order="C")
    flat = values.reshape(-1)
    if isinstance(curve, Polynomial):
        _polynomial.run(device, flat.size, move(np.array(curve.coefficients[::-1]), device), flat)
        return values
    x, y = np.array(curve.raw, float), np.array(curve.calibrated, float)
    slopes, widths = np.zeros(len(x)), np.diff(x)
    if not curve.steps:
        np.divide(np.diff(y), widths, out=slopes[:-1], where=widths > 0)
        slopes[-1] = slopes[-2]
    bounds = (-np.inf, np.inf) if curve.extrapolate else (float(x[0]), float(x[-1]))
    lines = move(np.column_stack([y, slopes]), device)
    _spline.run(device, flat.size, move(x, device), lines, *bounds, flat)
    return values


def label_codes(enumeration: Enumeration, raw: np.ndarray) -> np.ndarray:
    """Each value's place among the labels, or -1. The first range that holds it counts."""
    places = {label: place for place, label in enumerate(enumeration.labels)}
    small = raw.dtype.kind in "iu" and raw.dtype.itemsize <= 2
    if small:
        keys = raw.view(f"u{raw.dtype.itemsize}")
        values = np.arange(256**raw.dtype.itemsize, dtype=keys.dtype).view(raw.dtype)
    else:
        values, keys = np.unique(raw, return_inverse=True)
    codes = np.full(len(values), -1, np.min_scalar_type(-len(places) - 1))
    for low, high, label in reversed(enumeration.ranges):
        codes[(low <= values) & (values <= high)] = places[label]
    found: np.ndarray = codes.take(keys).reshape(raw.shape)
    return found


def from_1750a(words: Native, bits: int) -> Native:
    """MIL-STD-1750A: 24 bits of signed fraction, 8 of exponent, and any more of fraction."""
    placement = placement_of(words)
    xp, wide, more = (
        array_module(placement.device if placement else "cpu"),
        words.astype(np.int64),
        bits - 32,
    )
    exponent = ((wide >> more) & 255 ^ 128) - 128
    fraction = ((wide >> (more + 8) ^ 1 << 23) - (1 << 23) << more) + (wide & (1 << more) - 1)
    return xp.ldexp(fraction.astype(np.float64), (exponent - 23 - more).astype(np.int32))


def from_unpacked_bcd(words: Native) -> Native:
    """A decimal digit in each byte."""
    return sum(((words >> 8 * k) & 15) * 10**k for k in range(words.dtype.itemsize))
