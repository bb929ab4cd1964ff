"""Leap seconds, from the IERS table that astropy-iers-data keeps up to date."""

from functools import cache

import numpy as np

from texels.runtime import Native, array_module, move
from texels.timestamps._civil import DAY, NAT

SECOND = 10**9
_MJD_OF_1970 = 40587


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    """When each value of TAI - UTC took effect, in UTC, and that value. Both are in nanoseconds."""
    from astropy_iers_data import IERS_LEAP_SECOND_FILE

    days, seconds = np.loadtxt(IERS_LEAP_SECOND_FILE, usecols=(0, 4)).astype(np.int64).T
    return (days - _MJD_OF_1970) * DAY * SECOND, np.concatenate([[0], seconds]) * SECOND


def tai_to_utc(device: str, tai: Native) -> Native:
    """An instant inside a leap second becomes the last nanosecond before midnight."""
    xp, (changes, offsets) = array_module(device), _table()
    era = xp.searchsorted(move(changes + offsets[1:], device), tai, "right")
    last = move(np.append(changes - 1, np.iinfo(np.int64).max), device)
    return xp.where(tai == NAT, tai, xp.minimum(tai - move(offsets, device)[era], last[era]))


def utc_to_tai(device: str, utc: Native) -> Native:
    xp, (changes, offsets) = array_module(device), _table()
    return utc + move(offsets, device)[xp.searchsorted(move(changes, device), utc, "right")]
