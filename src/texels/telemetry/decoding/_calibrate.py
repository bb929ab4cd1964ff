"""Polynomial and spline calibration on either device, and enumeration labels on the host."""

import numpy as np

from texels.compiler import Array, Span, Value, last_not_above, repeat, where
from texels.runtime import Native, compiled, move
from texels.telemetry.definitions._model import Enumeration, Polynomial, Spline


@compiled()
def _polynomial(span: Span, coefficients: Array, values: Array) -> None:
    """Evaluate a polynomial in place by Horner's rule. The highest coefficient comes first."""
    for group in span.groups(lanes=16):
        x, top = group.load(values), coefficients[0].spread(group.lanes)
        y = repeat(coefficients.size - 1, lambda k, y, x=x: y * x + coefficients[k + 1], top)  # type: ignore[misc]
        group.store(values, y)


@compiled()
def _spline(span: Span, knots: Array, lines: Array, low: Value, high: Value, values: Array) -> None:
    """Evaluate a piecewise linear function in place, giving NaN outside `low` to `high`.

    Each row of `lines` holds the value at a knot and the slope after it.
    """
    for group in span.groups(lanes=4):
        x = group.load(values)
        knot = last_not_above(knots, knots.size, x)
        value, slope = lines.load(2 * knot, channels=2, multiple=2).split()
        y = value + slope * (x - knots.load(knot))
        group.store(values, where((low <= x) & (x <= high), y, np.nan))


def calibrate(device: str, calibrator: Polynomial | Spline, raw: Native) -> Native:
    """Return the calibrator's value at each raw value, in float64."""
    values = raw.astype(np.float64, order="C")
    flat = values.reshape(-1)
    if isinstance(calibrator, Polynomial):
        _polynomial.run(
            device, flat.size, move(np.array(calibrator.coefficients[::-1]), device), flat
        )
        return values
    x, y = np.array(calibrator.raw, float), np.array(calibrator.calibrated, float)
    slopes, widths = np.zeros(len(x)), np.diff(x)
    if not calibrator.steps:
        np.divide(np.diff(y), widths, out=slopes[:-1], where=widths > 0)
        slopes[-1] = slopes[-2]
    bounds = (-np.inf, np.inf) if calibrator.extrapolate else (float(x[0]), float(x[-1]))
    lines = move(np.column_stack([y, slopes]), device)
    _spline.run(device, flat.size, move(x, device), lines, *bounds, flat)
    return values


def label_codes(enumeration: Enumeration, raw: np.ndarray) -> np.ndarray:
    """Return each value's index in `enumeration.labels`, or -1 if it has no label.

    Where ranges overlap, the first one counts.
    """
    codes_by_label = {label: code for code, label in enumerate(enumeration.labels)}
    small = raw.dtype.kind in "iu" and raw.dtype.itemsize <= 2
    if small:
        keys = raw.view(f"u{raw.dtype.itemsize}")
        values = np.arange(256**raw.dtype.itemsize, dtype=keys.dtype).view(raw.dtype)
    else:
        values, keys = np.unique(raw, return_inverse=True)
    codes = np.full(len(values), -1, np.min_scalar_type(-len(codes_by_label) - 1))
    for low, high, label in reversed(enumeration.ranges):
        codes[(low <= values) & (values <= high)] = codes_by_label[label]
    found: np.ndarray = codes.take(keys).reshape(raw.shape)
    return found
