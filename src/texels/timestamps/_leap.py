"""Leap seconds, from the IERS table that astropy-iers-data keeps up to date."""

from functools import cache

import numpy as np

from texels.runtime import Native, array_module, move
from texels.timestamps._civil import DAY, NAT

SECOND = 10**9
_MJD_OF_1970 = 40587


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    """Return the UTC at which TAI - UTC changed, and its value before and after each, in ns."""
    from astropy_iers_data import IERS_LEAP_SECOND_FILE

    days, seconds = np.loadtxt(IERS_LEAP_SECOND_FILE, usecols=(0, 4)).astype(np.int64).T
    return (days - _MJD_OF_1970) * DAY * SECOND, np.concatenate([[0], seconds]) * SECOND


def tai_to_utc(device: str, tai: Native) -> Native:
    """Convert nanoseconds of TAI to UTC. A leap second becomes the last tick of its day."""
    xp, (changes, offsets) = array_module(device), _table()
    interval = xp.searchsorted(move(changes + offsets[1:], device), tai, "right")
    interval_ends = move(np.append(changes - 1, np.iinfo(np.int64).max), device)
    return xp.where(
        tai == NAT, tai, xp.minimum(tai - move(offsets, device)[interval], interval_ends[interval])
    )


def utc_to_tai(device: str, utc: Native) -> Native:
    xp, (changes, offsets) = array_module(device), _table()
    return utc + move(offsets, device)[xp.searchsorted(move(changes, device), utc, "right")]
