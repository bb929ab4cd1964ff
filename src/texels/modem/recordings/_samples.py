"""`Samples`, which is what the reader of each file format returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BLOCK_SAMPLES = 1 << 18  # a multiple of 8, so that the labels of a block fill whole bytes


class Samples(NamedTuple):
    """A number of samples, and a function `read(start, count)` that returns some of them."""

    length: int
    read: Callable[[int, int], np.ndarray]
