"""`Field`: what some bits mean."""

from __future__ import annotations

import math
import operator
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from texels.runtime import one_of

PREFIXES = {
    "unsigned": "u",
    "signed": "i",
    "ones": "ones",
    "sign-magnitude": "sm",
    "bcd": "bcd",
    "bool": "bool",
    "float": "f",
    "text": "text",
    "bytes": "bytes",
    "pad": "pad",
}
_KINDS = {prefix: kind for kind, prefix in PREFIXES.items()}
_ORDERS = {"<": "little", ">": "big", "": None}
_SPELLING = re.compile(r"([<>]?)([a-z]+)(\d*)(?:\[(\d+(?:,\d+)*)\])?(?:@(\d+))?")
SIGNED = ("signed", "ones", "sign-magnitude")
STRINGS = ("text", "bytes")
MOST_BITS = 2**40


def word_type(bits: int) -> np.dtype:
    """Give the smallest unsigned type of at least so many bits."""
    return np.dtype(f"u{next(size for size in (1, 2, 4, 8) if bits <= 8 * size)}")


@dataclass(frozen=True)
class Field:
    """A field's type. Every size and offset is in bits.

    Its short spelling is an optional byte order (`<` or `>`), a kind, the bits, an optional shape
    and an optional offset: `"u5"`, `"<i24"`, `"i12[160,3]"`, `"f32@70"`.

    >>> import texels as tx
    >>> tx.bits.Field.parse("<i24[3]") == tx.bits.Field("signed", 24, (3,), "little")
    True
    >>> samples = tx.bits.Field("signed", 12, (160, 3))
    >>> samples.dtype, samples.total_bits
    (dtype('int16'), 5760)
    """

    kind: str
    bits: int
    shape: tuple[int, ...] = ()
    byte_order: str | None = None
    offset: int | None = None

    def __post_init__(self) -> None:
        one_of("a field's kind", self.kind, PREFIXES)
        if self.byte_order is not None:
            one_of("byte_order", self.byte_order, ("big", "little"))
        object.__setattr__(self, "bits", operator.index(self.bits))
        object.__setattr__(self, "shape", tuple(map(operator.index, self.shape)))
        if self.offset is not None:
            object.__setattr__(self, "offset", operator.index(self.offset))
        if fault := self._fault():
            raise ValueError(f"'{self}': {fault}")

    def _fault(self) -> str | None:
        if min(self.bits, *self.shape, 1) < 1 or (self.offset or 0) < 0:
            return "sizes must be positive, and the offset not negative"
        if (self.offset or 0) + self.total_bits > MOST_BITS:
            return "a field must end within 2**40 bits"
        if self.kind == "float" and self.bits not in (16, 32, 64):
            return "a float has 16, 32 or 64 bits"
        if self.kind == "text" and self.bits % 8:
            return "text is sized in bits, 8 to a character"
        if self.kind not in (*STRINGS, "pad") and self.bits > 64:
            return "a number has at most 64 bits; use bytes for more"
        return None

    @classmethod
    def parse(cls, spelling: str | Field) -> Field:
        """Return the field that a short spelling describes.

        >>> import texels as tx
        >>> tx.bits.Field.parse("f32@70").offset
        70
        """
        if isinstance(spelling, Field):
            return spelling
        if not isinstance(spelling, str):
            raise TypeError(f"a field is a Field or a string such as 'u12', not {spelling!r}")
        found = _SPELLING.fullmatch(spelling.replace(" ", "").lower())
        if not found or found[2] not in _KINDS or not (found[3] or found[2] == "bool"):
            raise ValueError(
                f"{spelling!r} is not a field. Write one of {', '.join(_KINDS)}, then the bits, "
                "as in 'u5', '<i24' or 'i12[160,3]'."
            )
        order, prefix, bits, shape, offset = found.groups()
        lengths = tuple(map(int, shape.split(","))) if shape else ()
        return cls(_KINDS[prefix], int(bits or 1), lengths, _ORDERS[order], offset and int(offset))  # type: ignore[arg-type]

    def __str__(self) -> str:
        order = {name: mark for mark, name in _ORDERS.items()}[self.byte_order]
        shape = f"[{','.join(map(str, self.shape))}]" if self.shape else ""
        offset = "" if self.offset is None else f"@{self.offset}"
        return f"{order}{PREFIXES[self.kind]}{self.bits}{shape}{offset}"

    @property
    def total_bits(self) -> int:
        """The bits of all the elements together."""
        return self.bits * math.prod(self.shape)

    @cached_property
    def dtype(self) -> np.dtype:
        """The smallest type that holds a value. Text and bytes are rows of uint8."""
        if self.kind in (*STRINGS, "pad"):
            return np.dtype(np.uint8)
        if self.kind == "bool":
            return np.dtype(bool)
        if self.kind == "bcd":
            return word_type(limits(self)[1].bit_length())
        letter = "f" if self.kind == "float" else "i" if self.kind in SIGNED else "u"
        return np.dtype(f"{letter}{word_type(self.bits).itemsize}")


def is_swapped(field: Field, bit_order: str) -> bool:
    """Whether the field's bytes are in the other order from its layout's."""
    natural = "big" if bit_order == "msb" else "little"
    if field.byte_order in (None, natural) or field.bits <= 8 or field.kind in (*STRINGS, "pad"):
        return False
    if field.bits % 8:
        raise ValueError(
            f"'{field}': only whole bytes can be {field.byte_order}-endian in '{bit_order}' order"
        )
    return True


def limits(field: Field) -> tuple[int, int]:
    """Give the least and greatest integer that a field holds."""
    half = 1 << (field.bits - 1)
    if field.kind == "bcd":
        digits, spare = divmod(field.bits, 4)
        return 0, (1 << spare) * 10**digits - 1
    if field.kind in SIGNED:
        return -half + (field.kind != "signed"), half - 1
    return 0, 1 if field.kind == "bool" else 2 * half - 1


def meaning(field: Field, raw: Any) -> Any:
    """Give the value of a field's bits, which are the low bits of `raw`, in its `word_type`.

    `raw` is an array or a kernel's `Value`. A `Value` cannot be float16: use `from_half`.
    """
    dtype, top = field.dtype, field.bits - 1
    if field.kind == "bool":
        return raw != 0
    if field.kind == "bcd":
        digits: Any = sum(((raw >> k) & 15) * 10 ** (k // 4) for k in range(0, field.bits, 4))
        return digits.astype(dtype)
    if field.kind not in SIGNED:
        return raw.view(dtype)
    sign, rest = (raw >> top).view(dtype), (raw & ((1 << top) - 1)).view(dtype)
    if field.kind == "sign-magnitude":
        return rest * (1 - 2 * sign)
    return rest + sign * (-(1 << top) + (field.kind == "ones"))


def bits_of(field: Field, value: Any) -> Any:
    """Invert `meaning`, as uint64, for a value of the field's `dtype` within its limits."""
    if field.kind == "float":
        return value.view(word_type(field.bits)).astype(np.uint64)
    if field.kind == "bcd":
        wide = value.astype(np.uint64)
        return sum((wide // 10 ** (k // 4) % 10) << k for k in range(0, field.bits, 4))
    negative = (value < 0).astype(np.uint64)
    if field.kind == "sign-magnitude":
        return abs(value).astype(np.uint64) | negative << (field.bits - 1)
    word = value.astype(np.uint64) - negative if field.kind == "ones" else value.astype(np.uint64)
    return word & np.uint64((1 << field.bits) - 1)
