"""The CCSDS pseudo-randomiser, whose polynomial is x⁸ + x⁷ + x⁵ + x³ + 1."""

from functools import cache

import numpy as np

from texels.coding._rows import byte_rows
from texels.runtime import AnyArray, Call, move

PERIOD = 255  # in bits, and so in bytes too


@cache
def _one_period() -> np.ndarray:
    bits = [1] * 8
    while len(bits) < 8 * PERIOD:
        bits.append(bits[-1] ^ bits[-3] ^ bits[-5] ^ bits[-8])
    return np.packbits(bits)


def pseudo_random_sequence(length: int) -> np.ndarray:
    """Return the first `length` bytes of the sequence, which starts FF 48 0E C0."""
    return np.tile(_one_period(), -(-length // PERIOD))[:length]


def randomise(data: AnyArray, *, device: str | None = None) -> AnyArray:
    """XOR some bytes, or each row of uint8, with the CCSDS sequence. Doing so again undoes it.

    >>> import texels as tx
    >>> tx.coding.randomise(bytes(4)).tobytes().hex()
    'ff480ec0'
    """
    with Call(data, device=device) as call:
        rows = byte_rows(call, data, "data")
        return call.result(rows ^ move(pseudo_random_sequence(rows.shape[-1]), call.device))
