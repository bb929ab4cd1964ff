"""Converting raw values to engineering values: calibrations, labels, booleans and times."""

from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from texels.bits import Ragged, owners
from texels.runtime import Native, to_host
from texels.telemetry.decoding._calibrate import calibrate, label_codes
from texels.telemetry.decoding._columns import map_values
from texels.telemetry.definitions._model import (
    AbsoluteTime,
    Boolean,
    Calibration,
    Calibrator,
    Condition,
    Enumeration,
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


def _per_element(context: Context, per_row: Native, raw: Any) -> Native:
    """Spread a value for each row so that it broadcasts against the column's elements."""
    if isinstance(raw, Ragged):
        return per_row[owners(context.xp, context.xp.diff(raw.offsets))]
    return per_row.reshape(-1, *[1] * (raw.ndim - 1))


def _apply(context: Context, calibrator: Calibrator | None, numbers: Native) -> Native:
    if isinstance(calibrator, Unsupported):
        raise ValueError(f"{calibrator.reason}; decode raw values, or leave this field out")
    return (
        numbers.astype(np.float64)
        if calibrator is None
        else calibrate(context.device, calibrator, numbers)
    )


def _calibrated(context: Context, calibration: Calibration, raw: Any, numbers: Native) -> Native:
    values = _apply(context, calibration.default, numbers)
    for condition, calibrator in reversed(calibration.contexts):
        mask = context.xp.zeros(context.size, np.bool_) | context.evaluate(condition)
        if mask.any():
            chosen = context.xp.broadcast_to(_per_element(context, mask, raw), numbers.shape)
            values[chosen] = _apply(context, calibrator, numbers[chosen])
    return values


def _absolute_times(context: Context, time: AbsoluteTime, raw: Any, numbers: Native) -> Native:
    """Return the times as nanoseconds of UTC since 1970."""
    device, origin = context.device, time.origin
    if time.calibration:
        numbers = _calibrated(context, time.calibration, raw, numbers)
    if isinstance(origin, Reference):
        since, present = context.fetch(origin)
        since = since if present is True else context.xp.where(present, since, NAT)
        times = context.xp.broadcast_to(_per_element(context, since, raw), numbers.shape).copy()
        if time.offset:
            advance(device, times, context.xp.ones(1, np.int64), Fraction(time.offset))
    else:
        times = start_at(device, numbers.shape, origin.epoch + round(time.offset * 10**9))
    advance(device, times, numbers, time.step)
    return times if isinstance(origin, Reference) else origin.to_utc(device, times)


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
            else _apply(context, conversion, numbers)
        )

    return raw if conversion is None else map_values(convert, raw)
