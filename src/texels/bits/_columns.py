"""From records in memory to columns, and back. Callers promise that the fields are in the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from texels.bits import _kernels as kernels
from texels.bits._fields import STRINGS, Field, is_swapped, meaning, word_type
from texels.bits._ragged import element_starts, offsets_of, owners
from texels.bits._stream import Stream
from texels.compiler import Static
from texels.runtime import CPU, Native, Packed, address_of, array_module, move, pack, prefaulted

CACHE_LINE = 64
PLAIN_KINDS = "unsigned", "signed", "float"


def _coding(field: Field, bit_order: str) -> kernels.Coding:
    flags = word_type(field.bits).itemsize
    flags |= kernels.SIGNED * (field.kind == "signed") | kernels.SWAPPED * is_swapped(
        field, bit_order
    )
    return kernels.Coding(np.int32(field.bits), np.int32(flags))  # type: ignore[arg-type]


def _converted(field: Field, raw: Native) -> Native:
    """The kernels give bits, and extend two's complement. The rarer codes are left to `meaning`."""
    return raw.view(field.dtype) if field.kind == "signed" else meaning(field, raw)


def _stream(device: str, data: Native, bit_order: str) -> Stream:
    return Stream(move(data, device), bit_order)


class FieldReader:
    """Reads the same fields from any number of records. Keep one if it is used often."""

    def __init__(self, fields: Sequence[Field], bit_order: str) -> None:
        self.bit_order, self._on_device = bit_order, dict[str, tuple[Packed, Packed]]()
        is_scalar = [not field.shape and field.kind not in (*STRINGS, "pad") for field in fields]
        self._others = [(k, field) for k, field in enumerate(fields) if not is_scalar[k]]
        scalars = [field for field, scalar in zip(fields, is_scalar, strict=True) if scalar]
        # The kernel gives bits, and extends two's complement. The rarer codes are left to `meaning`.
        self._coded = [(k, f) for k, f in enumerate(scalars) if f.kind not in PLAIN_KINDS]
        types = [f.dtype if f.kind in PLAIN_KINDS else word_type(f.bits) for f in scalars]
        *before, self._width = np.cumsum([0, *(dtype.itemsize for dtype in types)]).tolist()
        self._columns, self._types = list(zip(types, before, strict=True)), set(types)
        self._tiles: list[list[int]] = []
        self._rows: list[list[Any]] = []
        for field, earlier in sorted(
            zip(scalars, before, strict=True), key=lambda pair: pair[0].offset or 0
        ):
            start, end = field.offset or 0, (field.offset or 0) + field.bits
            if not self._tiles or end - self._tiles[-1][0] > 32 * kernels.TILE_WORDS:
                self._tiles.append([start & ~31, 0, len(self._rows), 0])
            tile = self._tiles[-1]
            self._rows.append([start - tile[0], *_coding(field, bit_order), earlier])
            tile[1], tile[3] = max(tile[1], -(-(end - tile[0]) // 32)), len(self._rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_on_device": {}}

    def read(
        self, device: str, data: Native, starts: Native, in_bytes: bool = False
    ) -> list[Native]:
        """Do as `read_fields` does, for `data` and int64 `starts` that are on the device.

        `starts` counts bits, unless `in_bytes`.
        """
        if in_bytes and (self._others or device != CPU):  # Only the CPU notices this pass.
            starts, in_bytes = starts << 3, False
        columns = self._read_scalars(device, data, starts, in_bytes) if self._rows else []
        for k, field in self._others:
            as_read = replace(field, kind="bytes") if field.kind == "pad" else field
            columns.insert(k, read_array(device, data, starts, as_read, self.bit_order))
        return columns

    def _read_scalars(
        self, device: str, data: Native, starts: Native, in_bytes: bool
    ) -> list[Native]:
        """Read fields into columns that share one allocation, which takes far fewer page faults."""
        if device not in self._on_device:
            tiles, table = np.array(self._tiles, np.int64), np.array(self._rows, np.int32)
            self._on_device[device] = pack(move(tiles, device)), pack(move(table, device))
        records, block = len(starts), kernels.CPU_RECORDS if device == CPU else kernels.GPU_RECORDS
        rows = (-(-records // 64) | 1) * 64  # odd, so that the columns fall in different cache sets
        slab = prefaulted(array_module(device).empty(rows * self._width + CACHE_LINE, np.uint8))
        slab = slab[-address_of(slab) % CACHE_LINE :][: rows * self._width]
        teams, tables = -(-records // block) * len(self._tiles), self._on_device[device]
        given = data, self.bit_order, starts, Static(in_bytes)
        kernels.read_scalars.run(device, teams, *given, *tables, rows, slab)
        views = {dtype: slab.view(dtype) for dtype in self._types}
        columns = [
            views[dtype][(at := before * rows // dtype.itemsize) : at + records]
            for dtype, before in self._columns
        ]
        for k, field in self._coded:
            columns[k] = meaning(field, columns[k])
        return columns


field_reader = lru_cache(maxsize=256)(FieldReader)


def read_array(
    device: str, data: Native, starts: Native, field: Field, bit_order: str, step: int | None = None
) -> Native:
    """Read a field of any shape and kind. Its elements are `step` bits apart, by default adjacent."""
    xp, offset = array_module(device), field.offset or 0
    step = field.bits if step is None else step
    if field.kind in STRINGS:
        inner = (
            (starts[:, None] + step * xp.arange(math.prod(field.shape))).ravel()
            if field.shape
            else starts
        )
        parts = [
            read_array(device, data, inner, part, bit_order)
            for part in _byte_parts(field, bit_order)
        ]
        rows = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)
        return rows.reshape(len(starts), *field.shape, rows.shape[1])
    raw = xp.empty((len(starts), math.prod(field.shape)), word_type(field.bits))
    arguments = starts, offset, step, _coding(field, bit_order), raw.ravel().view(np.uint8)
    kernels.read_arrays.run(device, raw.shape, _stream(device, data, bit_order), *arguments)
    return _converted(field, raw).reshape(len(starts), *field.shape)


def _byte_parts(field: Field, bit_order: str) -> list[Field]:
    """Describe a string as arrays of unsigned bytes. Spare bits are the low bits of its most significant."""
    (whole, spare), offset = divmod(field.bits, 8), field.offset or 0
    runs = [(spare, 1), (8, whole)][:: 1 if bit_order == "msb" else -1]
    offsets = offset, offset + math.prod(runs[0])
    pairs = zip(runs, offsets, strict=True)
    return [Field("unsigned", bits, (n,), offset=at) for (bits, n), at in pairs if bits and n]


def read_fields(
    device: str, data: Native, starts: Native, fields: Sequence[Field], bit_order: str = "msb"
) -> list[Native]:
    """Read a column for each field of the records that start at the bits `starts` of the bytes `data`.

    A column has shape (records, *field.shape). Text and bytes have one more axis, of uint8.
    """
    return field_reader(tuple(fields), bit_order).read(
        device, move(data, device), move(starts, device, np.int64)
    )


def read_runs(
    device: str, data: Native, starts: Native, counts: Native, field: Field, bit_order: str = "msb"
) -> tuple[Native, Native]:
    """Read `counts[i]` elements from bit `starts[i]` on, as offsets and values.

    The field is one element; its offset is not used. Text or bytes of 8 bits give flat uint8.
    """
    xp = array_module(device)
    starts, counts = move(starts, device, np.int64), move(counts, device, np.int64)
    offsets = offsets_of(xp, counts)
    total = int(offsets[-1])
    if field.kind in STRINGS and field.bits <= 8:
        field = Field("unsigned", field.bits)
    if field.shape or field.kind in STRINGS:
        each = element_starts(xp, starts, offsets, owners(xp, counts), field.total_bits)
        return offsets, read_array(device, data, each, replace(field, offset=0), bit_order)
    raw = xp.empty(total, word_type(field.bits))
    arguments = starts, offsets, _coding(field, bit_order), raw.view(np.uint8)
    kernels.read_runs.run(
        device, len(starts) if total else 0, _stream(device, data, bit_order), *arguments
    )
    return offsets, _converted(field, raw)


def blank_records(device: str, bits: int) -> Native:
    """Give zeroed words for `write_array`."""
    return array_module(device).zeros(-(-bits // 32), np.uint32)


def write_array(
    device: str, words: Native, stride: int, field: Field, raw: Native, bit_order: str
) -> None:
    """Set a field in records `stride` bits apart. `raw` is a column of its bits, unsigned."""
    if field.kind in STRINGS:
        for k, index in enumerate(np.ndindex(field.shape)):
            one, taken = replace(field, offset=(field.offset or 0) + k * field.bits), 0
            for part in _byte_parts(one, bit_order):
                piece = raw[(slice(None), *index, slice(taken, taken + part.shape[0]))]
                write_array(device, words, stride, part, piece, bit_order)
                taken += part.shape[0]
        return
    numbers = move(raw.reshape(len(raw), math.prod(field.shape)), device)
    arguments = stride, field.offset or 0, field.bits, _coding(field, bit_order), bit_order, words
    kernels.write_arrays.run(device, numbers.shape, numbers, *arguments)
