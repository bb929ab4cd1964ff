"""Converting raw values to engineering values: calibrations, labels, booleans and times."""

from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from texels.bits import Ragged, owners
from texels.runtime import Native, to_host
from texels.telemetry.decoding._calibrate import calibrate, label_codes
from texels.telemetry.decoding._columns import map_values
from texels.telemetry.definitions._math import calculate
from texels.telemetry.definitions._model import (
    THIS,
    AbsoluteTime,
    Boolean,
    Calibration,
    Calibrator,
    Condition,
    Enumeration,
    MathOperation,
    Parameter,
    Reference,
    Unsupported,
)
from texels.timestamps import NAT, advance, start_at


class Context(Protocol):
    """The other parameters of the same packets, on which a conversion can depend."""

    device: str
    xp: Any
    size: int

    def evaluate(self, condition: Condition) -> Native | bool:
        """Return where a condition holds: a mask, or one answer for all rows."""

    def fetch(self, reference: Reference) -> tuple[Native, Native | bool]:
        """Return a parameter's value in each row, and where it is present."""


def per_element(context: Context, per_row: Native, raw: Any) -> Native:
    """Spread a value for each row so that it broadcasts against the column's elements."""
    if isinstance(raw, Ragged):
        return per_row[owners(context.xp, context.xp.diff(raw.offsets))]
    return per_row.reshape(-1, *[1] * (raw.ndim - 1))


def holds_for_elements(context: Context, condition: Condition, raw: Any) -> Native:
    """Return whether a condition holds, for each element of a column."""
    mask = context.xp.zeros(context.size, np.bool_) | context.evaluate(condition)
    shape = (raw.values if isinstance(raw, Ragged) else raw).shape
    return context.xp.broadcast_to(per_element(context, mask, raw), shape)


def operand(context: Context, reference: Reference) -> Native:
    """Return a parameter's value in each row as a float, which is NaN where it is absent."""
    values, present = context.fetch(reference)
    return values if present is True else context.xp.where(present, values, np.nan)


def _apply(context: Context, calibrator: Calibrator | None, raw: Any, numbers: Native) -> Native:
    if isinstance(calibrator, Unsupported):
        raise ValueError(f"{calibrator.reason}; decode raw values, or leave this field out")
    if calibrator is None:
        return numbers.astype(np.float64)
    if not isinstance(calibrator, MathOperation):
        return calibrate(context.device, calibrator, numbers)

    def value_of(step: Any) -> Native:
        return numbers if step == THIS else per_element(context, operand(context, step), raw)

    return calculate(context.xp, calibrator, value_of) + context.xp.zeros(numbers.shape)


def _calibrated(context: Context, calibration: Calibration, raw: Any, numbers: Native) -> Native:
    values = _apply(context, calibration.default, raw, numbers)
    for condition, calibrator in reversed(calibration.contexts):
        if (chosen := holds_for_elements(context, condition, raw)).any():
            values = context.xp.where(chosen, _apply(context, calibrator, raw, numbers), values)
    return values


def _absolute_times(context: Context, time: AbsoluteTime, raw: Any, numbers: Native) -> Native:
    """Return the times as nanoseconds of UTC since 1970."""
    device, xp, clock = context.device, context.xp, time.clock
    if time.calibration:
        numbers = _calibrated(context, time.calibration, raw, numbers)
    if time.origin is None:
        times = start_at(device, numbers.shape, clock.epoch + round(time.offset * 10**9))
    else:
        utc, present = context.fetch(time.origin)
        since = xp.where((utc != NAT) & present, clock.from_utc(device, utc.astype(np.int64)), NAT)
        times = xp.broadcast_to(per_element(context, since, raw), numbers.shape).copy()
        if time.offset:
            advance(device, times, xp.ones(1, np.int64), Fraction(time.offset))
    advance(device, times, numbers, time.step)
    return clock.to_utc(device, times)


def engineering_values(context: Context, parameter: Parameter, raw: Any) -> Any:
    """Convert a column of raw values. An enumeration gives label codes, on the host."""
    conversion = parameter.conversion

    def convert(numbers: Native) -> Native:
        if isinstance(conversion, Calibration):
            return _calibrated(context, conversion, raw, numbers)
        if isinstance(conversion, Enumeration):
            return label_codes(conversion, to_host(numbers))
        if isinstance(conversion, AbsoluteTime):
            return _absolute_times(context, conversion, raw, numbers)
        return (
            numbers != 0
            if isinstance(conversion, Boolean)
            else _apply(context, conversion, raw, numbers)
        )

    return raw if conversion is None else map_values(convert, raw)
