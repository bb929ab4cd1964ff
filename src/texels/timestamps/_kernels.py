"""Calendar fields and counts to int64 ticks since 1970, and back. What is impossible is NaT."""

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
    days_in,
    is_leap,
    may_leap,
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
MOST_TICKS = 2**63 - 2**32


def _narrow(x: Value, dtype: Any = np.uint32) -> Value:
    """An unsigned copy, in which what is negative or too large stays too large."""
    top = np.iinfo(dtype).max >> 2
    if x.dtype.kind == "u" and x.dtype.itemsize <= 2:
        return x.astype(dtype)
    wide = x.astype(np.uint64 if x.dtype.itemsize == 8 or top >> 32 else np.uint32)
    return where(wide < top, wide, top).astype(dtype)


def _day(fields: Mapping[str, Value], origin: Value) -> tuple[Value, Value]:
    """The day number, and whether there is such a day. `origin` is added to the year or `days`."""
    if "days" in fields:
        number = _narrow(fields["days"]).astype(np.int32) + origin
        return number, number < 365 * LAST_YEAR
    year = _narrow(fields["year"]) + origin.astype(np.uint32)
    one = cast(1, np.uint32)
    if "day_of_year" in fields:
        month, day, most = (
            one,
            _narrow(fields["day_of_year"]),
            365 + is_leap(year).astype(np.uint32),
        )
    else:
        month, day = _narrow(fields.get("month", one)), _narrow(fields.get("day", one))
        most = days_in(year, month)
    return day_number(year, month, day), (year <= LAST_YEAR) & (month - 1 < 12) & (day - 1 < most)


def ticks_of(fields: Mapping[str, Value], origin: Value, unit: str) -> tuple[Value, Value]:
    """The time, and whether it exists. Each field counts up to the next coarser one present."""
    tick = NANOSECONDS[unit]
    second, whole_day = 10**9 // tick, DAY * 10**9 // tick
    kind = np.uint32 if whole_day < 2**30 else np.uint64
    number, real = _day(fields, origin)
    real &= abs(number) < min(MOST_TICKS // whole_day, 2**31 - 1)
    time, coarser, spilt = cast(0, kind), whole_day, cast(False, np.bool_)
    for name in (name for name in TIME_FIELDS if name in fields):
        size, value = TIME_FIELDS[name] // tick, _narrow(fields[name], kind)
        holds_leap_second = size <= second < coarser
        real &= value < (coarser + second * holds_leap_second) // size
        spilt |= value >= coarser // size
        time, coarser = time + value * size, size
    real = real.spread(max(real.lanes, spilt.lanes))
    real = either(
        any_of(spilt),
        lambda: real & (~spilt | ((time >= whole_day) & may_leap(number))),
        lambda: real,
        likely=False,
    )
    time = where(spilt, whole_day - 1, time)
    return number.astype(np.int64) * whole_day + time.astype(np.int64), real


def _store(group: LaneGroup, out: Array, ticks: Value, real: Value, faults: Array) -> None:
    group.store(out, where(real, ticks, NAT))
    with when(any_of(~real & group.is_live()), likely=False):
        faults[0] = 1


@compiled()
def decode_words(
    span: Span,
    layout: Any,
    names: tuple[tuple[str, str], ...],
    unit: str,
    origin: Value,
    words: Array,
    out: Array,
    faults: Array,
) -> None:
    for group in span.groups(LANES):
        unpacked = layout.unpack(group.load(words))
        fields = {role: unpacked[name] for role, name in names}
        _store(group, out, *ticks_of(fields, origin, unit), faults)


@compiled()
def decode_columns(
    span: Span,
    roles: tuple[str, ...],
    unit: str,
    origin: Value,
    columns: tuple[Array, ...],
    out: Array,
    faults: Array,
) -> None:
    for group in span.groups(LANES):
        fields = {role: group.load(column) for role, column in zip(roles, columns, strict=True)}
        _store(group, out, *ticks_of(fields, origin, unit), faults)


@compiled()
def encode_columns(
    span: Span, roles: tuple[str, ...], unit: str, ticks: Array, columns: tuple[Array, ...]
) -> None:
    """The calendar fields of times from year 0 to `LAST_YEAR`, as int64."""
    tick = NANOSECONDS[unit]
    for group in span.groups(LANES):
        time, whole_day = group.load(ticks), DAY * 10**9 // tick
        number, rest = (time // whole_day).astype(np.int32), (time % whole_day).astype(np.uint64)
        year, month, day = date_of(number)
        one = cast(1, np.uint32)
        fields = {"days": number, "year": year, "month": month, "day": day}
        fields["day_of_year"] = number - day_number(year, one, one) + 1
        for name in (name for name in TIME_FIELDS if name in roles):
            size = TIME_FIELDS[name] // tick
            fields[name], rest = rest // size, rest % size
        for role, column in zip(roles, columns, strict=True):
            group.store(column, fields[role])


@compiled()
def add_counts(span: Span, counts: Array, ticks: Value, per: Value, times: Array) -> None:
    """Add `counts * ticks / per` to times, to the nearest tick. Multiples of `per` are exact."""
    step = ticks.astype(np.float64) / per.astype(np.float64)
    for group in span.groups(4):
        count, before = group.load(counts), group.load(times)
        rough = count.astype(np.float64)
        real = (before != NAT) & (abs(before.astype(np.float64) + rough * step) < float(MOST_TICKS))
        if count.dtype.kind == "f":
            real &= abs(rough) < float(MOST_TICKS)
            rough = clip(rough, -float(MOST_TICKS), float(MOST_TICKS))
            whole, part = floor(rough).astype(np.int64), rough - floor(rough)
        else:
            whole, part = count, cast(0, np.float64)
        divisor = per.astype(whole.dtype)
        rest = floor(((whole % divisor).astype(np.float64) + part) * step + 0.5).astype(np.int64)
        after = before + (whole // divisor).astype(np.int64) * ticks + rest
        group.store(times, where(real, after, NAT))
