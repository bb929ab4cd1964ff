"""The Gregorian calendar as formulas. Day 0 is 1970-01-01."""

import numpy as np

from texels.compiler import Value, where

NAT = np.iinfo(np.int64).min
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86400
LAST_YEAR = 999_999
# Years are counted from March of -400, so that a leap day comes last and nothing is negative.
_DAYS_BEFORE_1970 = 719_468 + 146_097


def is_leap(year: Value) -> Value:
    return (year & where(year % 25 == 0, 15, 3).astype(year.dtype)) == 0


def days_in(year: Value, month: Value) -> Value:
    return where(
        month == 2, 28 + is_leap(year).astype(month.dtype), 30 + ((month + (month >> 3)) & 1)
    )


def day_number(year: Value, month: Value, day: Value) -> Value:
    """The day of a date given in uint32, as int32."""
    early = month <= 2
    years, months = year + 400 - early.astype(year.dtype), where(early, month + 9, month - 3)
    centuries = years // 100
    days = 365 * years + (years >> 2) - centuries + (centuries >> 2) + (979 * months + 15 >> 5)
    return (days + day - 1).astype(np.int32) - _DAYS_BEFORE_1970


def date_of(number: Value) -> tuple[Value, Value, Value]:
    """Year, month and day, in uint32, of a day from year 0 to `LAST_YEAR`."""
    quarters = 4 * (number + _DAYS_BEFORE_1970).astype(np.uint32) + 3
    century, rest = quarters // 146_097, quarters % 146_097 | 3
    since_march = rest % 1461 >> 2
    months = (5 * since_march + 2) // 153
    early = months >= 10
    year = 100 * century + rest // 1461 + early.astype(np.uint32) - 400
    return year, where(early, months - 9, months + 3), since_march - (153 * months + 2) // 5 + 1


def may_leap(number: Value) -> Value:
    """Whether the day is 30 June or 31 December, which a leap second may end."""
    _, month, day = date_of(number + 1)
    return (day == 1) & ((month == 1) | (month == 7))
