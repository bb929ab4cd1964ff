"""Kernels that convert calendar fields and counts to int64 ticks since 1970, and back.

A time that does not exist becomes NaT.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from texels.compiler import (
    Array,
    LaneGroup,
    Span,
    Value,
    any_of,
    cast,
    clip,
    either,
    floor,
    when,
    where,
)
from texels.runtime import compiled
from texels.timestamps._civil import (
    DAY,
    LAST_YEAR,
    NANOSECONDS,
    NAT,
    date_of,
    day_number,
    days_in_month,
    is_leap,
    may_have_leap_second,
)

TIME_FIELDS = {
    "hour": 3600 * 10**9,
    "minute": 60 * 10**9,
    "second": 10**9,
    "millisecond": 10**6,
    "microsecond": 10**3,
    "nanosecond": 1,
}
LANES = 8
MAX_TICKS = 2**63 - 2**32


def _saturate(x: Value, dtype: Any = np.uint32) -> Value:
    """Convert to an unsigned type, so that a negative or huge value fails any range check."""
    limit = np.iinfo(dtype).max >> 2
    if x.dtype.kind == "u" and x.dtype.itemsize <= 2:
        return x.astype(dtype)
    wide = x.astype(np.uint64 if x.dtype.itemsize == 8 or limit >> 32 else np.uint32)
    return where(wide < limit, wide, limit).astype(dtype)


def _day(fields: Mapping[str, Value], origin: Value) -> tuple[Value, Value]:
    """Return the day number, and whether it exists. `origin` is added to the year or `days`."""
    if "days" in fields:
        number = _saturate(fields["days"]).astype(np.int32) + origin
        return number, number < 365 * LAST_YEAR
    year = _saturate(fields["year"]) + origin.astype(np.uint32)
    one = cast(1, np.uint32)
    if "day_of_year" in fields:
        month, day, day_limit = (
            one,
            _saturate(fields["day_of_year"]),
            365 + is_leap(year).astype(np.uint32),
        )
    else:
        month, day = _saturate(fields.get("month", one)), _saturate(fields.get("day", one))
        day_limit = days_in_month(year, month)
    # These are unsigned, so a month or day of 0 wraps round and fails the same test.
    return day_number(year, month, day), (year <= LAST_YEAR) & (month - 1 < 12) & (
        day - 1 < day_limit
    )


def ticks_of(fields: Mapping[str, Value], origin: Value, unit: str) -> tuple[Value, Value]:
    """Return the time in ticks of `unit`, and whether it exists.

    Each field counts within the next coarser one that is present. A leap second becomes the last
    tick of its day.
    """
    tick = NANOSECONDS[unit]
    second, ticks_per_day = 10**9 // tick, DAY * 10**9 // tick
    dtype = np.uint32 if ticks_per_day < 2**30 else np.uint64
    number, valid = _day(fields, origin)
    valid &= abs(number) < min(MAX_TICKS // ticks_per_day, 2**31 - 1)
    time, coarser, overflowed = cast(0, dtype), ticks_per_day, cast(False, np.bool_)
    for name in (name for name in TIME_FIELDS if name in fields):
        size, value = TIME_FIELDS[name] // tick, _saturate(fields[name], dtype)
        holds_leap_second = size <= second < coarser
        valid &= value < (coarser + second * holds_leap_second) // size
        overflowed |= value >= coarser // size
        time, coarser = time + value * size, size
    valid = valid.spread(max(valid.lanes, overflowed.lanes))
    valid = either(
        any_of(overflowed),
        lambda: valid & (~overflowed | ((time >= ticks_per_day) & may_have_leap_second(number))),
        lambda: valid,
        likely=False,
    )
    time = where(overflowed, ticks_per_day - 1, time)
    return number.astype(np.int64) * ticks_per_day + time.astype(np.int64), valid


def _store(group: LaneGroup, out: Array, ticks: Value, valid: Value, any_invalid: Array) -> None:
    group.store(out, where(valid, ticks, NAT))
    with when(any_of(~valid & group.is_live()), likely=False):
        any_invalid[0] = 1


@compiled()
def decode_words(
    span: Span,
    layout: Any,
    names: tuple[tuple[str, str], ...],
    unit: str,
    origin: Value,
    words: Array,
    out: Array,
    any_invalid: Array,
) -> None:
    """Unpack each word by a layout of calendar fields, and write its time."""
    for group in span.groups(LANES):
        unpacked = layout.unpack(group.load(words))
        fields = {field_name: unpacked[name] for field_name, name in names}
        _store(group, out, *ticks_of(fields, origin, unit), any_invalid)


@compiled()
def decode_columns(
    span: Span,
    field_names: tuple[str, ...],
    unit: str,
    origin: Value,
    columns: tuple[Array, ...],
    out: Array,
    any_invalid: Array,
) -> None:
    """Write the time for each row of columns of calendar fields."""
    for group in span.groups(LANES):
        fields = {
            field_name: group.load(column)
            for field_name, column in zip(field_names, columns, strict=True)
        }
        _store(group, out, *ticks_of(fields, origin, unit), any_invalid)


@compiled()
def encode_columns(
    span: Span, field_names: tuple[str, ...], unit: str, ticks: Array, columns: tuple[Array, ...]
) -> None:
    """Write the calendar fields, as int64, of times from year 0 to `LAST_YEAR`."""
    tick = NANOSECONDS[unit]
    for group in span.groups(LANES):
        time, ticks_per_day = group.load(ticks), DAY * 10**9 // tick
        number, rest = (
            (time // ticks_per_day).astype(np.int32),
            (time % ticks_per_day).astype(np.uint64),
        )
        year, month, day = date_of(number)
        one = cast(1, np.uint32)
        fields = {"days": number, "year": year, "month": month, "day": day}
        fields["day_of_year"] = number - day_number(year, one, one) + 1
        for name in (name for name in TIME_FIELDS if name in field_names):
            size = TIME_FIELDS[name] // tick
            fields[name], rest = rest // size, rest % size
        for field_name, column in zip(field_names, columns, strict=True):
            group.store(column, fields[field_name])


@compiled()
def add_counts(
    span: Span, counts: Array, numerator: Value, denominator: Value, times: Array
) -> None:
    """Add `counts * numerator / denominator` to the times, to the nearest tick.

    The multiple of `denominator` in each count is scaled in integers, so large counts lose no
    precision.
    """
    step = numerator.astype(np.float64) / denominator.astype(np.float64)
    for group in span.groups(4):
        count, before = group.load(counts), group.load(times)
        as_float = count.astype(np.float64)
        valid = (before != NAT) & (
            abs(before.astype(np.float64) + as_float * step) < float(MAX_TICKS)
        )
        if count.dtype.kind == "f":
            valid &= abs(as_float) < float(MAX_TICKS)
            as_float = clip(as_float, -float(MAX_TICKS), float(MAX_TICKS))
            whole, fraction = floor(as_float).astype(np.int64), as_float - floor(as_float)
        else:
            whole, fraction = count, cast(0, np.float64)
        divisor = denominator.astype(whole.dtype)
        rest = floor(((whole % divisor).astype(np.float64) + fraction) * step + 0.5).astype(
            np.int64
        )
        after = before + (whole // divisor).astype(np.int64) * numerator + rest
        group.store(times, where(valid, after, NAT))
