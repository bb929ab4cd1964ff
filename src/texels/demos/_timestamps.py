"""The plain case: hour, day, month and year in 32 bits."""

from pathlib import Path

import numpy as np

from texels.timestamps import DATE_HOUR


def run(folder: Path, device: str) -> str:
    """Pack and unpack a century of hours, check them, and return a line about them."""
    hours = np.arange("2017-04-21T00", "2117-04-21T00", dtype="datetime64[h]")
    words = DATE_HOUR.encode(hours, device=device)
    if words[0] != 33051296 or not np.array_equal(DATE_HOUR.decode(words, device=device), hours):
        raise ArithmeticError("the unpacked times are not those that were packed")
    return f"{hours[0]} is {words[0]}; {len(words):,} hours packed and unpacked"
