"""From columns to records that start at any byte, on the CPU. Callers promise that they fit."""

from collections.abc import Sequence

import numpy as np

from texels.bits._fields import Field, bits_of, is_swapped, limits, word_type
from texels.bits._stream import swapped
from texels.bits._values import encoded
from texels.compiler import (
    Array,
    Span,
    Value,
    byteswap,
    cast,
    count,
    either,
    minimum,
    transpose,
    when,
)
from texels.runtime import CPU, AnyArray, Call, compiled

SLAB_BYTES = 1 << 19  # of columns that are gathered for one launch, and should stay in the cache
RECORDS, PITCH = 128, 144  # in a block, and between its staged words


def field_bits(name: str, field: Field, values: AnyArray) -> np.ndarray:
    """Return each number's bits in the low bits of a word, or refuse a number that does not fit."""
    if isinstance(values, np.ndarray) and values.size > 1 and not any(values.strides):
        return np.broadcast_to(field_bits(name, field, values.flat[:1]), values.shape)
    if isinstance(values, np.ndarray) and values.dtype == field.dtype and values.size:
        is_whole_word = field.bits == 8 * values.itemsize
        if field.kind in ("unsigned", "signed", "float") and is_whole_word:
            return values.view(word_type(field.bits))
        low, high = limits(field)
        if low <= values.min() and values.max() <= high:
            return (
                values
                if field.kind == "unsigned"
                else bits_of(field, values).astype(word_type(field.bits))
            )
    with Call(device=CPU) as call:
        return np.asarray(encoded(call, name, field, values))


@compiled(host_only=True, serial=True, grain=16)
def _write_fields(
    span: Span, slab: Array, table: Array, starts: Array, size: Value, stage: Array, out: Array
) -> None:
    """Assemble a block of records as [word][record], and then write their first `size` bytes.

    A row of `table` is a field's part of one word: the byte of `slab` at which its column starts,
    the bytes of an element, the word, and the shifts down and up. Eight words of eight records are
    transposed at a time. A record's last store may overrun it with zeros, so those stores go first.
    """
    squares = (size + 31) >> 5
    for block in count(span.first, span.first + span.length):
        first = block * RECORDS
        live = minimum(starts.size - first, RECORDS)
        for at in count(0, stage.size, 16):
            stage.store(at, cast(0, np.uint32).spread(16))
        for part in count(0, table.shape[0]):
            column, element_bytes, word, down, up = (table[part, k] for k in range(5))
            row = stage.shifted(word * PITCH)
            for dtype in map(np.dtype, ("u1", "u2", "u4", "u8")):
                with when(element_bytes == dtype.itemsize):
                    numbers = slab.shifted(column).view(dtype).shifted(first)
                    for record in count(0, live, 16):
                        number = (numbers.load(record, 16) >> down.astype(dtype)).astype(np.uint32)
                        row.store(record, row.load(record, 16) | number << up.astype(np.uint32))
        for record in count(0, live, 8):
            for back in count(0, squares):
                square = squares - 1 - back
                rows = [stage.load((8 * square + k) * PITCH + record, 8) for k in range(8)]
                for k, words in enumerate(transpose(rows)):
                    with when(record + k < live, likely=True):
                        out.store(
                            starts[first + record + k] + 32 * square, byteswap(words).view(np.uint8)
                        )


def write_fields(
    out: np.ndarray, starts: np.ndarray, fields: Sequence[Field], columns: Sequence[np.ndarray]
) -> None:
    """Write big-endian scalars at their offsets from the bytes `starts`, which must ascend.

    The columns are from `field_bits`. This must be the first write to `out`, which needs 32 spare
    bytes at its end.
    """
    size = -(-max((field.offset or 0) + field.bits for field in fields) // 8)
    step = -(-min(max(SLAB_BYTES // size, 4096), len(starts)) // RECORDS) * RECORDS
    *before, width = np.cumsum([0, *(column.itemsize for column in columns)]).tolist()
    slab, stage, parts = (
        np.empty(width * step, np.uint8),
        np.empty((-(-size // 32) * 8, PITCH), np.uint32),
        [],
    )
    for field, column, at in zip(fields, columns, before, strict=True):
        start = field.offset or 0
        for word in range(start >> 5, (start + field.bits + 31) >> 5):
            spare = 32 * (word + 1) - start - field.bits
            parts.append([at * step, column.itemsize, word, max(-spare, 0), max(spare, 0)])
    table = np.array(parts, np.int64)
    targets = [
        slab[at * step :].view(c.dtype)[:step] for c, at in zip(columns, before, strict=True)
    ]
    for first in range(0, len(starts), step):
        some = starts[first : first + step]
        for target, column in zip(targets, columns, strict=True):
            target[: len(some)] = column[first : first + step]
        _write_fields.run(CPU, -(-len(some) // RECORDS), slab, table, some, size, stage, out)


@compiled(host_only=True, serial=True, grain=1024)
def _write_runs(
    span: Span,
    numbers: Array,
    offsets: Array,
    starts: Array,
    coding: tuple[Value, Value, bool],
    out: Array,
) -> None:
    bits, swaps, is_msb = coding

    def write(bit: Value, first: Value, length: Value) -> None:
        for k in count(0, length):
            at, number = bit + k * bits, numbers[first + k].astype(np.uint64)
            number = either(swaps, lambda: swapped(number, bits.astype(np.uint64)), lambda: number)  # noqa: B023
            for byte in count(at >> 3, (at + bits + 7) >> 3):
                shift = at + bits - 8 * (byte + 1) if is_msb else 8 * byte - at
                part = either(
                    shift >= 0,
                    lambda: number >> shift.astype(np.uint64),  # noqa: B023
                    lambda: number << (-shift).astype(np.uint64),  # noqa: B023
                )
                out[byte] |= part.astype(np.uint8)

    for row in count(span.first, span.first + span.length):
        bit, first, length = starts[row], offsets[row], offsets[row + 1] - offsets[row]
        is_bytes = (bits == 8) & (bit & 7 == 0)
        with when(is_bytes):
            out.shifted(bit >> 3).copy_from(numbers.view(np.uint8).shifted(first), length)
        with when(~is_bytes):
            write(bit, first, length)


def write_runs(
    out: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    field: Field,
    bit_order: str,
) -> None:
    """Write `numbers[offsets[i]:offsets[i + 1]]` from bit `starts[i]` on, as `read_runs` reads them.

    The numbers are from `field_bits`, and the bits that they go to must be zeros.
    """
    coding = np.int64(field.bits), np.bool_(is_swapped(field, bit_order)), bit_order == "msb"
    if numbers.size:
        _write_runs.run(
            CPU, len(starts), np.ascontiguousarray(numbers), offsets, starts, coding, out
        )
