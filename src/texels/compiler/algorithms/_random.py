"""Random bits from a counter: the same on every device, in any order of work."""

from collections.abc import Sequence

import numpy as np

from texels.compiler._value import Value

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def philox(counter: Sequence[Value], seed: Value) -> tuple[Value, ...]:
    """Turn a counter of four uint32 and a 64-bit seed into four random uint32, by Philox4x32-10."""
    a, b, c, d = counter
    keys = [seed.astype(np.uint32), (seed >> 32).astype(np.uint32)]
    for _ in range(10):
        (a_high, a_low), (c_high, c_low) = map(_product, (a, c), MULTIPLIERS)
        a, b, c, d = c_high ^ b ^ keys[0], c_low, a_high ^ d ^ keys[1], a_low
        keys = [key + step for key, step in zip(keys, KEY_STEPS, strict=True)]
    return a, b, c, d


def _product(word: Value, multiplier: int) -> tuple[Value, Value]:
    wide = word.astype(np.uint64) * multiplier
    return (wide >> 32).astype(np.uint32), word * multiplier


def uniform(high: Value, low: Value) -> Value:
    """Make a float32 in (0, 1] from two uint32. Small ones keep their digits, down to 2**-63."""
    coarse, fine = ((word >> 1).view(np.int32).astype(np.float32) for word in (high, low))
    return (coarse + (fine + 0.5) * 2.0**-31) * 2.0**-31
