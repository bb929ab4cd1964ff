"""Checking values against their alarm ranges and their valid ranges."""

from typing import Any

import numpy as np

from texels.bits import Ragged
from texels.runtime import Native, to_host
from texels.telemetry.decoding._columns import map_values, on_host
from texels.telemetry.decoding._engineering import Context, holds_for_elements
from texels.telemetry.definitions._model import (
    INVALID,
    Alarm,
    Limits,
)


def _elements(column: Any) -> Native:
    return column.values if isinstance(column, Ragged) else column


def alarm_levels(context: Context, limits: Limits, raw: Any, numbers: Any) -> Any:
    """Return on the host each value's index in `LEVELS`. `numbers` is what the ranges apply to."""
    xp, values = context.xp, _elements(numbers)
    if limits.is_float32 and values.dtype == np.float64:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)

    def levels_by(alarm: Alarm | None) -> Native:
        levels = xp.zeros(values.shape, np.int8)
        for rule in alarm.ranges if alarm else ():
            applies = rule.interval.contains(values) == rule.inside
            levels = xp.maximum(levels, applies * np.int8(rule.level))
        for level, condition in alarm.conditions if alarm else ():
            levels = xp.maximum(
                levels, holds_for_elements(context, condition, raw) * np.int8(level)
            )
        return levels

    levels = levels_by(limits.default)
    for condition, alarm in reversed(limits.contexts):
        levels = xp.where(holds_for_elements(context, condition, raw), levels_by(alarm), levels)
    if values.dtype.kind == "f":
        levels[values != values] = INVALID
    if limits.valid:
        levels[~limits.valid.contains(_elements(raw) if limits.is_valid_raw else values)] = INVALID
    if limits.invalidity:
        levels[holds_for_elements(context, limits.invalidity, raw)] = INVALID
    return on_host(map_values(lambda _: to_host(levels), raw))


def count_levels(column: Any) -> np.ndarray:
    """Return how many of a column's values are at each level."""
    while isinstance(column, Ragged):
        column = column.values
    return np.bincount(np.ma.compressed(column), minlength=INVALID + 1)
