"""A layout inside a kernel, which is compiled for it."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texels.bits._fields import STRINGS, Field, bits_of, is_swapped, limits, meaning, word_type
from texels.bits._stream import swapped
from texels.compiler import Array, Value, Vector, cast, exposed, from_half, minimum, require

MOST_ELEMENTS = 64


@dataclass(frozen=True)
class InlineLayout:
    """A layout as a kernel's argument. Its fields are JSON text, which a kernel is compiled for."""

    spelling: str
    bit_order: str

    @property
    def _fields(self) -> dict[str, Field]:
        return {name: Field.parse(field) for name, field in json.loads(self.spelling).items()}

    @property
    def _bits(self) -> int:
        return max((field.offset or 0) + field.total_bits for field in self._fields.values())

    def _shift(self, field: Field) -> int:
        """Give the position of a field's lowest bit in a word."""
        if self._bits > 64:
            raise TypeError(f"a layout of {self._bits} bits is a row of bytes, not a word")
        offset = field.offset or 0
        return offset if self.bit_order == "lsb" else self._bits - offset - field.bits

    @exposed
    def unpack(self, source: Any) -> "Record":
        """Take a word, or a row of bytes, to read by name, as in `layout.unpack(word)["day"]`."""
        if isinstance(source, Array):
            if source.dtype != np.uint8 or len(source.shape) != 1:
                raise TypeError("a record must be a word, or a row of uint8")
            require(8 * source.size >= self._bits, "the row is shorter than the layout")
        elif isinstance(source, Vector):
            if getattr(source[0], "dtype", None) != np.uint8:
                raise TypeError("a record must be a word, or a row of uint8")
            if 8 * len(source) < self._bits:
                raise TypeError("the row is shorter than the layout")
        elif not isinstance(source, Value) or source.dtype.kind not in "iu":
            raise TypeError("a record must be a word, or a row of uint8")
        return Record(self, source)

    @exposed
    def pack(self, *values: Value) -> Value:
        """Give the word with a value for each field, in order. On a GPU, a misfit is cut short."""
        fields = {name: field for name, field in self._fields.items() if field.kind != "pad"}
        if len(values) != len(fields):
            raise TypeError(f"pack takes a value for each field, in order: {', '.join(fields)}")
        word = cast(0, np.uint64)
        for (name, field), value in zip(fields.items(), values, strict=True):
            if field.shape or field.kind in STRINGS or field.dtype == np.float16:
                raise TypeError(f"field '{name}' ({field}) cannot be packed inside a kernel")
            typed = cast(value, field.dtype)
            if field.kind != "float":
                if value.dtype.kind == "f":
                    raise TypeError(f"field '{name}' takes integers, not {value.dtype}")
                low, high = limits(field)
                kept = (typed.astype(value.dtype) == value) & ((typed < 0) == (value < 0))
                require(
                    kept & (typed >= low) & (typed <= high),
                    f"a value does not fit field '{name}'",
                )
            raw = bits_of(field, typed)
            word |= (
                swapped(raw, field.bits) if is_swapped(field, self.bit_order) else raw
            ) << self._shift(field)
        return word.astype(word_type(self._bits))


@dataclass(frozen=True)
class Record:
    layout: InlineLayout
    source: Any

    def __getitem__(self, name: str) -> Any:
        fields = self.layout._fields
        if name not in fields:
            raise TypeError(f"the layout has no field {name!r}; it has {', '.join(fields)}")
        field = fields[name]
        if field.kind in STRINGS and field.bits % 8 == 0:
            field = Field("unsigned", 8, (*field.shape, field.bits // 8), offset=field.offset)
        if field.kind in (*STRINGS, "pad") or field.total_bits > MOST_ELEMENTS * field.bits:
            raise TypeError(f"field '{name}' ({fields[name]}) cannot be read inside a kernel")
        return self._read(field)

    def _read(self, field: Field) -> Any:
        if field.shape:
            row = replace(field, shape=field.shape[1:])
            offsets = ((field.offset or 0) + k * row.total_bits for k in range(field.shape[0]))
            return Vector(tuple(self._read(replace(row, offset=offset)) for offset in offsets))
        word = word_type(field.bits)
        raw = self._bits(field).astype(word) & word.type((1 << field.bits) - 1)
        raw = swapped(raw, field.bits) if is_swapped(field, self.layout.bit_order) else raw
        return from_half(raw) if field.dtype == np.float16 else meaning(field, raw)

    def _bits(self, field: Field) -> Value:
        """Give a number whose low bits are the field's."""
        if isinstance(self.source, Value):
            word = self.source.view(f"u{self.source.dtype.itemsize}")
            return word.astype(word_type(max(self.layout._bits, 32))) >> self.layout._shift(field)
        start, number = field.offset or 0, cast(0, np.uint64)
        for k in range(start // 8, (start + field.bits + 7) // 8):
            at: Any = minimum(k, self.source.size - 1) if isinstance(self.source, Array) else k
            byte = self.source[at].astype(np.uint64)
            up = 8 * k - start if self.layout.bit_order == "lsb" else start + field.bits - 8 * k - 8
            number |= byte << up if up >= 0 else byte >> -up
        return number
