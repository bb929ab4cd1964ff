"""The proleptic Gregorian calendar, as formulas for kernels. Day 0 is 1970-01-01.

Inside the formulas a year starts on 1 March, so that a leap day is the last of its year, and years
count from -400, so that no number is negative.
"""

import numpy as np

from texels.compiler import Value, where

NAT = np.iinfo(np.int64).min
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86400
LAST_YEAR = 999_999
_DAYS_IN_400_YEARS = 146_097
_DAYS_IN_4_YEARS = 1461
_DAYS_BEFORE_1970 = 719_468 + _DAYS_IN_400_YEARS  # 719,468 is the days from 0000-03-01


def is_leap(year: Value) -> Value:
    """Return whether a year is a leap year.

    The usual rule needs only one division. A multiple of 4 is a century if 25 divides it, and a
    century is a multiple of 400 if 16 divides it. The masks 3 and 15 test for 4 and 16.
    """
    return (year & where(year % 25 == 0, 15, 3).astype(year.dtype)) == 0


def days_in_month(year: Value, month: Value) -> Value:
    """Return the number of days in a month from 1 to 12.

    Odd months have 31 days up to July, and even ones from August. `month >> 3` is 1 from August
    on, which flips the parity.
    """
    return where(
        month == 2, 28 + is_leap(year).astype(month.dtype), 30 + ((month + (month >> 3)) & 1)
    )


def day_number(year: Value, month: Value, day: Value) -> Value:
    """Return the days from 1970-01-01 to a date given in uint32, as int32."""
    before_march = month <= 2
    years = year + 400 - before_march.astype(year.dtype)
    months_since_march = where(before_march, month + 9, month - 3)
    centuries = years // 100
    leap_days = (
        (years >> 2) - centuries + (centuries >> 2)
    )  # every 4th year, less 100th, plus 400th
    # From March, the lengths of the months repeat as 31, 30, 31, 30, 31, which is 153 days in five
    # months, so month m starts on day (153 m + 2) // 5. For m from 0 to 11 that equals
    # (979 m + 15) // 32, which needs only a shift: 979 / 32 is 30.59, where 153 / 5 is 30.6.
    days_before_month = (979 * months_since_march + 15) >> 5
    days = 365 * years + leap_days + days_before_month + day - 1
    return days.astype(np.int32) - _DAYS_BEFORE_1970


def date_of(number: Value) -> tuple[Value, Value, Value]:
    """Return the year, month and day in uint32, for a day number in years 0 to `LAST_YEAR`."""
    # A mean century is 146,097 quarter days and a mean Julian year is 1,461, so counting in quarter
    # days makes both divisions exact. Taking the last quarter of the day (`+ 3`, and `| 3` on the
    # remainder) puts the extra day in the last century of four, and in the last year of four.
    quarter_days = 4 * (number + _DAYS_BEFORE_1970).astype(np.uint32) + 3
    century = quarter_days // _DAYS_IN_400_YEARS
    in_century = (quarter_days % _DAYS_IN_400_YEARS) | 3
    days_since_march = (in_century % _DAYS_IN_4_YEARS) >> 2
    months_since_march = (5 * days_since_march + 2) // 153
    before_march = months_since_march >= 10
    year = 100 * century + in_century // _DAYS_IN_4_YEARS + before_march.astype(np.uint32) - 400
    month = where(before_march, months_since_march - 9, months_since_march + 3)
    return year, month, days_since_march - (153 * months_since_march + 2) // 5 + 1


def may_have_leap_second(number: Value) -> Value:
    """Return whether a day is 30 June or 31 December, which can end with a leap second."""
    _, month, day = date_of(number + 1)
    return (day == 1) & ((month == 1) | (month == 7))
