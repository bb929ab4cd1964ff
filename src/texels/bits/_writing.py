"""From columns to records that start at any byte, on the CPU. Callers promise that they fit."""

from collections.abc import Sequence

import numpy as np

from texels.bits._fields import Field, bits_of, is_swapped, limits, word_type
from texels.bits._stream import swapped
from texels.bits._values import encoded
from texels.compiler import Array, Span, Value, byteswap, count, either, minimum, transpose, when
from texels.runtime import CPU, AnyArray, Call, compiled

STAGE_BYTES = 1 << 20  # of records that are assembled at once, which should stay in the cache


def field_bits(name: str, field: Field, values: AnyArray) -> np.ndarray:
    """Return each number's bits in the low bits of a word, or refuse a number that does not fit."""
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


@compiled(host_only=True, serial=True, grain=1 << 20)
def _insert(span: Span, numbers: Array, down: Value, up: Value, row: Array) -> None:
    """Add the part of a field that lies in one 32-bit word of each record."""
    for group in span.groups(16):
        number = group.load(numbers)
        number = (number >> down.astype(number.dtype)).astype(np.uint32) << up
        group.store(row, group.load(row) | number)


@compiled(host_only=True)
def _emit(_: Span, stage: Array, starts: Array, size: Value, out: Array) -> None:
    """Write the first `size` bytes of records that are staged as [word][record].

    Each eight words of eight records are transposed in registers. A record's last store may
    overrun it by 31 bytes of zeros, so those go first.
    """
    pitch, blocks = stage.shape[1], (size + 31) >> 5
    for first in count(0, starts.size, 8):
        for back in count(0, blocks):
            block = blocks - 1 - back
            rows = [stage.load((8 * block + k) * pitch + first, 8) for k in range(8)]
            for k, words in enumerate(transpose(rows)):
                start = starts[minimum(first + k, starts.size - 1)]
                with when(first + k < starts.size, likely=True):
                    out.store(start + 32 * block, byteswap(words).view(np.uint8))


def write_fields(
    out: np.ndarray, starts: np.ndarray, fields: Sequence[Field], columns: Sequence[np.ndarray]
) -> None:
    """Write big-endian scalars at their offsets from the bytes `starts`, which must ascend.

    The columns are from `field_bits`. This must be the first write to `out`, which needs 32 spare
    bytes at its end.
    """
    size = -(-max((field.offset or 0) + field.bits for field in fields) // 8)
    words = -(-size // 32) * 8
    step = (
        max(
            min(STAGE_BYTES // (4 * words), len(starts) + 15) // 16 | 1,
            65 if len(starts) > 1024 else 1,
        )
        * 16
    )
    stage = np.empty((words, step), np.uint32)
    for first in range(0, len(starts), step):
        stage[:] = 0
        for field, column in zip(fields, columns, strict=True):
            start, part = field.offset or 0, np.ascontiguousarray(column[first : first + step])
            for word in range(start >> 5, (start + field.bits + 31) >> 5):
                spare = 32 * (word + 1) - start - field.bits
                shifts = np.uint32(max(-spare, 0)), np.uint32(max(spare, 0))
                _insert.run(CPU, len(part), part, *shifts, stage[word])
        _emit.run(CPU, 1, stage, starts[first : first + step], size, out)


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
