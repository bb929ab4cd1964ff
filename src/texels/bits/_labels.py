"""Formulas that cut bytes into labels of up to 16 bits, and join them again.

The width is known when compiling, so most shifts are constants.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from texels.compiler import Array, Value, minimum, where


def cut_labels(
    data: Array, first: Value, count: int, bits: int, bit_order: str, inside: bool
) -> list[Value]:
    """Cut `count` uint32 labels from number `first`, a multiple of `count`. Past the end are zeros.

    `inside` promises that the labels lie in the data, and one byte more.
    """
    start, most_skipped = first * bits, 8 - math.gcd(count * bits, 8)
    skip = start.astype(np.uint32) & 7 if most_skipped else 0

    def byte(k: int) -> Value:
        at = (start >> 3) + k
        if inside:
            return data.load(at).astype(np.uint32)
        return where(at < data.size, data.load(minimum(at, data.size - 1)), 0).astype(np.uint32)

    window = [byte(k) for k in range((count * bits + most_skipped + 7) // 8)]
    labels = []
    for bit in range(0, count * bits, bits):
        held = window[bit // 8 : (bit + bits + most_skipped + 7) // 8]
        rising = held[::-1] if bit_order == "msb" else held
        word = reduce(operator.or_, (part << 8 * k for k, part in enumerate(rising)))
        before = bit % 8 + skip
        shift = 8 * len(held) - bits - before if bit_order == "msb" else before
        labels.append(word >> shift & (1 << bits) - 1)
    return labels


def join_labels(labels: Sequence[Value], bits: int, bit_order: str) -> list[Value]:
    """Give the bytes that these uint32 labels fill, which must be a whole number."""

    def share(k: int, byte: int) -> Value:
        up = bits * k - 8 * byte if bit_order == "lsb" else 8 * (byte + 1) - bits * (k + 1)
        return labels[k] << up if up >= 0 else labels[k] >> -up

    def joined(byte: int) -> Value:
        shares = [share(k, byte) for k in range(8 * byte // bits, (8 * byte + 7) // bits + 1)]
        whole: Value = reduce(operator.or_, shares)
        return whole.astype(np.uint8)

    return [joined(byte) for byte in range(len(labels) * bits // 8)]
