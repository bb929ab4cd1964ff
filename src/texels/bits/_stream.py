"""Formulas for bits in memory. None reads past the end of its array."""

from dataclasses import dataclass

import numpy as np

from texels.compiler import (
    Array,
    Value,
    all_of,
    byteswap,
    cast,
    either,
    minimum,
    on_gpu,
    repeat,
    scratch,
    where,
)


def in_order(word: Value, bit_order: str) -> Value:
    """Put a loaded word's first bit at the top ("msb") or the bottom ("lsb"). It is its own inverse."""
    return byteswap(word) if bit_order == "msb" else word


def funnel(first: Value, second: Value, skip: Value, bit_order: str) -> Value:
    """Give the word that starts `skip` bits into one word, and runs on into the next.

    The second word is shifted in two steps, since a shift by its whole width is undefined.
    """
    rest = 8 * first.dtype.itemsize - 1 - skip
    if bit_order == "msb":
        return first << skip | second >> 1 >> rest
    return first >> skip | second << 1 << rest


def leading(word: Value, bits: Value | int, bit_order: str) -> Value:
    """Give a word's first bits, as an unsigned number."""
    spare = 8 * word.dtype.itemsize - bits
    return (word if bit_order == "msb" else word << spare) >> spare


def swapped(number: Value, bits: Value | int) -> Value:
    """Reverse the bytes of an unsigned number that has a whole number of them."""
    return byteswap(number) >> (8 * number.dtype.itemsize - bits)


def sign_extended(number: Value, sign: Value) -> Value:
    """Extend the sign bit `sign` upwards. With 0 for it, the number is left unsigned.

    Flipping the bit and subtracting it changes nothing if it was clear, and borrows if it was set.
    """
    return (number ^ sign) - sign


@dataclass(frozen=True)
class Stream:
    """An array of bytes, read at any bit. Bits past its end are undefined."""

    data: Array
    bit_order: str

    def number(self, bit: Value, bits: Value | int) -> Value:
        """Read the `bits` bits, up to 64, from each lane's `bit` on."""
        byte, skip = bit >> 3, bit & 7
        last = self.data.size - 1

        def wide() -> tuple[Value, Value]:
            return in_order(self.data.load(byte, 8).view(np.uint64), self.bit_order), ninth()

        def ninth() -> Value:
            read = lambda: self.data.load(minimum(byte + 8, last))  # noqa: E731
            return either(cast(bits, np.int64) > 57, read, lambda: cast(0, np.uint8))

        def bytewise() -> tuple[Value, Value]:
            def add(k: Value, word: Value) -> Value:
                shift = 56 - 8 * k if self.bit_order == "msb" else 8 * k
                return word | self.data.load(minimum(byte + k, last)).astype(np.uint64) << shift

            needed = minimum((cast(bits, np.int32) + 14) >> 3, 8)
            return repeat(needed, add, cast(0, np.uint64).spread(bit.lanes)), ninth()

        # The GPU has no unaligned loads.
        word, more = (
            bytewise() if on_gpu() else either(all_of(byte + 7 <= last), wide, bytewise, True)
        )
        following = more.astype(np.uint64) << (56 if self.bit_order == "msb" else 0)
        return leading(funnel(word, following, skip, self.bit_order), bits, self.bit_order)

    def word(self, bit: Value, inside: bool, after: Value) -> Value:
        """Read the 32 bits that start `after` words past `bit`, by aligned loads.

        `inside` promises that the two words that they lie in are whole.
        """
        if not inside:
            return self.number(bit + 32 * after, 32).astype(np.uint32)
        words = self.data.view(np.uint32).shifted(after)
        a, b = (in_order(words.load((bit >> 5) + k), self.bit_order) for k in (0, 1))
        return funnel(a, b, bit.astype(np.uint32) & 31, self.bit_order)

    def eight_words(self, bit: Value, inside: bool, after: Value) -> Value:
        """Read eight words as `word` reads one, on the CPU. `inside` promises that 36 bytes are there."""
        source = self.data.shifted((bit >> 3) + 4 * after)
        if not inside:
            spare, left = scratch(np.uint8, 36), self.data.size - (bit >> 3) - 4 * after
            spare.copy_from(source, where(left < 0, 0, minimum(left, 36)))
            source = spare
        a, b = (in_order(source.load(k, 32).view(np.uint32), self.bit_order) for k in (0, 4))
        return funnel(a, b, (bit & 7).astype(np.uint32), self.bit_order)
