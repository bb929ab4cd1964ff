"""Reading one time from ISO 8601 text or from a datetime."""

import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from texels.timestamps._civil import DAY, NANOSECONDS

_ISO_8601 = re.compile(
    r"""
    (?P<date> \d{4}-?W\d\d(?:-?\d)? | [+-]?\d{1,9}(?:-\d\d){0,2} )
    (?: [T\ ] (?P<hour>\d\d) (?: :?(?P<minute>\d\d) (?: :?(?P<second>\d\d)
        (?: [.,](?P<fraction>\d*) )? )? )? )?
    \ ? (?: Z | (?P<sign>[+-]) (?P<zone_hour>\d\d) (?: :?(?P<zone_minute>\d\d) )? )?
    """,
    re.VERBOSE | re.ASCII,
)
_NUMPY_WORDS = "", "nat", "now", "today"


def parse_time(given: Any) -> np.datetime64:
    """Return one time from ISO 8601 text or a datetime, converting any zone to UTC.

    A date with a zone is midnight there. A leap second becomes the last nanosecond of its day.
    """
    if isinstance(given, str):
        return _parse_text(given.strip())
    if hasattr(given, "to_datetime64"):  # pandas gives UTC, and keeps nanoseconds
        return np.datetime64(given.to_datetime64())
    if isinstance(given, datetime) and given.tzinfo is not None:
        given = given.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(given)


def _parse_text(text: str) -> np.datetime64:
    if text.lower() in _NUMPY_WORDS:
        return np.datetime64(text)
    found = _ISO_8601.fullmatch(text)
    if found is None or ((found["hour"] or found["sign"]) and not _is_whole_date(found["date"])):
        raise ValueError(f"{text[:60]!r} is not an ISO 8601 time, such as 2017-04-21T00:00")
    hour, minute, second, zone_hour, zone_minute = (
        int(found[name] or 0) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    day = _day_number(found["date"])
    if day is None or max(hour, zone_hour) > 23 or max(minute, zone_minute) > 59 or second > 60:
        raise ValueError(f"{text[:60]!r} is not a time that exists")
    zone = (3600 * zone_hour + 60 * zone_minute) * (-1 if found["sign"] == "-" else 1)
    seconds = DAY * day + 3600 * hour + 60 * minute + second - zone
    digits = (found["fraction"] or "")[:9].rstrip("0")
    nanoseconds = 10**9 * seconds + int(digits.ljust(9, "0"))
    if second == 60:
        if not str(np.datetime64(seconds, "s")).endswith(("-01-01T00:00:00", "-07-01T00:00:00")):
            raise ValueError(f"{text[:60]!r}: a leap second can end only June or December, in UTC")
        nanoseconds = 10**9 * seconds - 1
    unit = next(unit for unit, size in NANOSECONDS.items() if nanoseconds % size == 0)
    if abs(ticks := nanoseconds // NANOSECONDS[unit]) >= 2**63:
        raise ValueError(f"{text[:60]!r} is beyond datetime64[{unit}]")
    time: np.datetime64 = np.int64(ticks).astype(f"M8[{unit}]")
    return time


def _is_compact_or_week(text: str) -> bool:
    return "W" in text or (len(text) == 8 and text.isdigit())


def _is_whole_date(text: str) -> bool:
    return _is_compact_or_week(text) or text[1:].count("-") == 2


def _day_number(text: str) -> int | None:
    """Return the days from 1970 to a date, or to the start of a month or year, if it exists."""
    try:
        day = date.fromisoformat(text) if _is_compact_or_week(text) else text
        return int(np.datetime64(day, "D").astype(np.int64))
    except ValueError:
        return None
