"""`Layout`: named fields in a record."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from texels.bits._columns import blank_records, read_fields, write_array
from texels.bits._fields import STRINGS, Field, is_swapped, word_type
from texels.bits._inline import InlineLayout
from texels.bits._values import (
    BYTES,
    as_read,
    check_spare_bits,
    decoded,
    encoded,
    refuse,
    whole_numbers,
)
from texels.runtime import (
    AnyArray,
    Call,
    KernelArgument,
    Native,
    Packed,
    Signature,
    eager,
    one_of,
    pack,
)

REST = "[...]"


def _repeated_element(spelling: str | Field) -> Field | None:
    """Return one element of a field that takes the rest of a packet, or `None` for another field."""
    if not isinstance(spelling, str) or not (compact := spelling.replace(" ", "")).endswith(REST):
        return None
    stem = compact.removesuffix(REST).lower()
    element = Field.parse(f"{stem}8" if stem in (*STRINGS, "pad") else stem)
    if (
        element.shape
        or element.offset is not None
        or (element.kind in STRINGS and element.bits != 8)
    ):
        raise ValueError(
            f"write the rest of a packet as in 'u16{REST}', 'bytes{REST}' or 'text{REST}'"
        )
    return element


class Layout(KernelArgument):
    """Named fields, one after another unless they give their offsets.

    With `bit_order="msb"` the first field is at the top of the first byte, or of the word, as in
    network and space protocols. With "lsb" it is at the bottom, as in C's bit fields.

    In a telemetry plan, the last field can take the rest of the packet, as in `"i12[...]"`,
    `"bytes[...]"` or `"text[...]"`. Then `rest` is its name and one element, and otherwise `None`.

    >>> import texels as tx
    >>> stamp = tx.Layout({"hour": "u5", "day": "u5", "month": "u4", "year": "u18"}, "lsb")
    >>> word = stamp.pack(hour=0, day=21, month=4, year=2017)
    >>> int(word), int(stamp.unpack(word)["month"])
    (33051296, 4)
    >>> stamp.bits, stamp.bit_order, stamp.fields["month"].offset
    (32, 'lsb', 10)
    """

    def __init__(self, fields: Mapping[str, str | Field], bit_order: str = "msb") -> None:
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
            raise TypeError("fields must map names to types, as in {'day': 'u5'}")
        if not fields:
            raise ValueError("a layout needs at least one field")
        self._bit_order = one_of("bit_order", bit_order, ("msb", "lsb"))
        self._fields: dict[str, Field] = {}
        end = self._bits = 0
        self.rest: tuple[str, Field] | None = None
        for name, spelling in fields.items():
            try:
                if self.rest:
                    raise ValueError(f"nothing can follow '{self.rest[0]}', which takes the rest")
                element = _repeated_element(spelling)
                field = element or Field.parse(spelling)
                is_swapped(field, bit_order)
            except (TypeError, ValueError) as error:
                raise type(error)(f"field '{name}': {error}") from None
            if element:
                self.rest = name, element
                continue
            offset = end if field.offset is None else field.offset
            self._fields[name], end = replace(field, offset=offset), offset + field.total_bits
            self._bits = max(self._bits, end)
        self._named = {name: f for name, f in self._fields.items() if f.kind != "pad"}

    @property
    def fields(self) -> Mapping[str, Field]:
        """Each field, with its offset."""
        return MappingProxyType(self._fields)

    @property
    def bits(self) -> int:
        """The size of a record."""
        return self._bits

    @property
    def bit_order(self) -> str:
        """Which end of a byte or a word comes first: "msb" or "lsb"."""
        return self._bit_order

    def _spelling(self) -> dict[str, str]:
        rest = {self.rest[0]: f"{self.rest[1]}{REST}"} if self.rest else {}
        return {name: str(field) for name, field in self._fields.items()} | rest

    def _require_fixed_size(self) -> None:
        if self.rest:
            raise ValueError(
                f"field '{self.rest[0]}' takes the rest of a packet, so this layout is only for a "
                "telemetry plan"
            )

    def __repr__(self) -> str:
        return f"Layout({self._spelling()}, bit_order={self.bit_order!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def _packed(self, device: str) -> Packed:
        self._require_fixed_size()
        return pack(InlineLayout(self._as_json, self.bit_order))

    @cached_property
    def _as_json(self) -> str:
        return json.dumps(self._spelling())

    def _signature(self) -> Signature:
        return (Layout, self._as_json, self.bit_order), 0, 0

    @eager
    def unpack(self, data: AnyArray, *, device: str | None = None) -> dict[str, AnyArray]:
        """Give a column for each field, in the smallest type that holds it.

        `data` is integer words, or bytes that hold whole records, each starting on a byte: a
        `bytes`, or a uint8 array that is flat or has a record along its last axis. If a layout has
        at most 8 bits, each element of a uint8 array is one record.

        >>> import texels as tx
        >>> tx.Layout({"mode": "u4", "level": "i12"}).unpack(bytes.fromhex("2ffa 3001"))["level"]
        array([-6,  1], dtype=int16)
        """
        self._require_fixed_size()
        with Call(data, device=device) as call:
            is_bytes = isinstance(data, BYTES)
            given = np.frombuffer(data, np.uint8) if is_bytes else whole_numbers(call, data, "data")
            if is_bytes or (given.dtype == np.uint8 and self.bits > 8):
                records, shape, size, skip = *self._byte_records(call, given), 0
            else:
                records, shape, size, skip = self._word_records(call, given)
            starts = call.xp.arange(skip, skip + 8 * records.size, 8 * size, dtype=np.int64)
            return self._columns(call, records, starts, shape)

    def _byte_records(self, call: Call, data: Native) -> tuple[Native, tuple[int, ...], int]:
        size = -(-self.bits // 8)
        if data.ndim == 1 and data.size % size:
            raise ValueError(f"{data.size} bytes are not a whole number of records of {size} bytes")
        if data.ndim != 1 and data.shape[-1:] != (size,):
            raise ValueError(
                f"data has shape {data.shape}, but its last axis must be a record's {size} bytes"
            )
        return (
            call.read(data).ravel(),
            (data.size // size,) if data.ndim == 1 else data.shape[:-1],
            size,
        )

    def _word_records(self, call: Call, words: Native) -> tuple[Native, tuple[int, ...], int, int]:
        if words.dtype.kind not in "iu":
            raise TypeError(f"data must be integer words or bytes, not {words.dtype}")
        if self.bits > 64:
            raise TypeError(
                f"a layout of {self.bits} bits takes bytes or uint8, not {words.dtype} words"
            )
        words, word = call.read(words), word_type(self.bits)
        unsigned = words.view(f"u{words.dtype.itemsize}")
        if words.dtype.itemsize > word.itemsize:
            refuse("data", unsigned > np.iinfo(word).max, words, f"is not a {word} word")
        records = unsigned.astype(word, copy=False).reshape(-1, 1).view(np.uint8)
        if self.bit_order == "lsb":
            return records.ravel(), words.shape, word.itemsize, 0
        return (
            call.read(records[:, ::-1]).ravel(),
            words.shape,
            word.itemsize,
            8 * word.itemsize - self.bits,
        )

    def _columns(
        self, call: Call, data: Native, starts: Native, shape: tuple[int, ...]
    ) -> dict[str, AnyArray]:
        fields = [as_read(field) for field in self._named.values()]
        columns = read_fields(call.device, data, starts, fields, self.bit_order)
        return {
            name: decoded(call, f"field '{name}'", field, column.reshape(shape + column.shape[1:]))
            for (name, field), column in zip(self._named.items(), columns, strict=True)
        }

    @eager
    def pack(self, columns: Mapping[str, AnyArray] | None = None, /, **named: AnyArray) -> AnyArray:
        """Pack columns, as the inverse of `unpack`. Give every field but padding, by keyword or in a mapping.

        The columns broadcast against each other. Up to 64 bits give words of the smallest unsigned
        type, and more give uint8 with a record along the last axis.

        >>> import texels as tx
        >>> tx.Layout({"mode": "u4", "level": "i12"}).pack(mode=[2, 3], level=[-6, 1]).tolist()
        [12282, 12289]
        """
        self._require_fixed_size()
        given = {**(columns if columns is not None else {}), **named}
        with Call(*given.values()) as call:
            raws, shape = self._encoded(call, given)
            if self.bits > 64:
                size = -(-self.bits // 8)
                return call.result(
                    self._written(call, raws, math.prod(shape), 8 * size, 0).reshape(*shape, size)
                )
            word = word_type(self.bits)
            stride = 8 * word.itemsize
            skip = stride - self.bits if self.bit_order == "msb" else 0
            rows = self._written(call, raws, math.prod(shape), stride, skip).reshape(
                -1, word.itemsize
            )
            rows = call.read(rows[:, ::-1]) if self.bit_order == "msb" else rows
            return call.result(rows.view(word).reshape(shape))

    def _encoded(
        self, call: Call, given: Mapping[str, Any]
    ) -> tuple[dict[str, Native], tuple[int, ...]]:
        """Give each field's bits, one row a record, and the shape of the array of records."""
        self._check_packable(given)
        raws, inner, outer = {}, {}, {}
        for name, field in self._named.items():
            raw = raws[name] = encoded(call, f"field '{name}'", field, given[name])
            check_spare_bits(f"field '{name}'", field, raw, self.bit_order)
            inner[name] = field.shape + (raw.shape[-1:] if field.kind in STRINGS else ())
            outer[name] = raw.shape[: raw.ndim - len(inner[name])]
            if raw.shape != outer[name] + inner[name]:
                raise ValueError(
                    f"field '{name}' has shape {raw.shape}, which does not end in {inner[name]}"
                )
        try:
            shape = np.broadcast_shapes(*outer.values())
        except ValueError:
            raise ValueError(f"the columns' shapes do not match: {outer}") from None
        spread = {n: call.xp.broadcast_to(raw, shape + inner[n]) for n, raw in raws.items()}
        return {n: raw.reshape(math.prod(shape), *inner[n]) for n, raw in spread.items()}, shape

    def _check_packable(self, given: Mapping[str, Any]) -> None:
        for name in given:
            one_of("a field's name", name, self._named)
        if missing := [name for name in self._named if name not in given]:
            raise ValueError(f"pack needs every field; missing: {', '.join(missing)}")
        in_order = sorted(self._named.items(), key=lambda item: item[1].offset or 0)
        for (first, a), (second, b) in itertools.pairwise(in_order):
            if (a.offset or 0) + a.total_bits > (b.offset or 0):
                raise ValueError(
                    f"fields '{first}' and '{second}' overlap, so they cannot be packed"
                )

    def _written(
        self, call: Call, raws: Mapping[str, Native], records: int, stride: int, skip: int
    ) -> Native:
        """Give the bytes of records that are `stride` bits apart, and start `skip` bits in."""
        words = blank_records(call.device, records * stride)
        for name, field in self._named.items():
            placed = replace(field, offset=(field.offset or 0) + skip)
            write_array(call.device, words, stride, placed, raws[name], self.bit_order)
        return words.view(np.uint8)[: -(-records * stride // 8)]
