"""Checking users' values against their fields, on the way in and out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from texels.bits._fields import STRINGS, Field, bits_of, limits, meaning, word_type
from texels.runtime import AnyArray, Call, Native, to_host

BYTES = bytes, bytearray, memoryview
# Values are checked this many at a time, which bounds the temporary arrays.
VALUES_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 24}


def refuse(name: str, wrong: Native, values: Native, fault: str, start: int = 0) -> None:
    """Raise for the first value that is wrong. `wrong` may be for the flat values from `start` on."""
    if wrong.any():
        at = tuple(map(int, np.unravel_index(start + int(wrong.argmax()), values.shape)))
        row = f", row {at[0] if len(at) == 1 else at}" if at else ""
        raise ValueError(f"{name}{row}: {values[at]} {fault}")


def whole_numbers(call: Call, given: Any, name: str) -> Native:
    """Do as `call.view`, but keep Python's integers exact where NumPy would round them or give up."""
    if isinstance(given, int | list | tuple):
        exact = np.array(given, object)
        if all(isinstance(number, int | np.integer) for number in exact.flat):
            low, high = min(exact.flat, default=0), max(exact.flat, default=0)
            if low >= 0 and high < 2**64:
                return exact.astype(np.uint64)
            refuse(
                name,
                np.asarray((exact < -(2**63)) | (exact >= 2**63), bool),
                exact,
                "does not fit in 64 bits",
            )
            return exact.astype(np.int64)
    return call.view(given, name)


def encoded(call: Call, name: str, field: Field, given: AnyArray) -> Native:
    """Give the bits of each value, in the field's `word_type`. Text and bytes gain a last axis."""
    if field.kind in STRINGS:
        return call.read(_byte_rows(call, name, field, given), np.uint8)
    values = call.read(
        call.view(given, name) if field.kind == "float" else whole_numbers(call, given, name)
    )
    if values.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    raw, step = call.xp.empty(values.size, word_type(field.bits)), VALUES_AT_ONCE[call.device[:4]]
    for start in range(0, values.size, step):
        piece = values.reshape(-1)[start : start + step]
        with np.errstate(over="ignore", invalid="ignore"):
            typed = piece.astype(field.dtype)
        for wrong, fault in _faults(call.xp, field, piece, typed):
            refuse(name, wrong, values, fault, start)
        raw[start : start + step] = bits_of(field, typed)
    return raw.reshape(values.shape)


def _faults(xp: Any, field: Field, values: Native, typed: Native) -> Iterator[tuple[Native, str]]:
    """Give each way in which values can fail to fit a field, and which of them do."""
    misfit = f"does not fit in {replace(field, offset=None)}"
    if field.kind == "float":
        yield xp.isinf(typed) & xp.isfinite(values), misfit
        return
    if values.dtype.kind == "f":
        yield values != xp.floor(values), "is not a whole number"
    low, high = limits(field)
    # Comparing in the field's own type is exact; what changed on the way there did not fit.
    changed = (typed.astype(values.dtype) != values) | ((typed < 0) != (values < 0))
    wrong = changed | (typed < field.dtype.type(low)) | (typed > field.dtype.type(high))
    yield wrong, f"{misfit}, which holds {low} to {high}"


def _byte_rows(call: Call, name: str, field: Field, given: Any) -> Native:
    length = -(-field.bits // 8)
    if isinstance(given, BYTES) and field.kind == "bytes":
        given = np.frombuffer(given, np.uint8)
    elif (
        isinstance(given, list) and given and isinstance(given[0], BYTES) and field.kind == "bytes"
    ):
        refuse(
            name,
            np.array([len(row) != length for row in given]),
            np.array(given, object),
            f"is not {length} bytes",
        )
        given = np.frombuffer(b"".join(given), np.uint8).reshape(-1, length)
    if field.kind == "text" and isinstance(given, str | bytes | list | tuple | np.ndarray):
        texts = np.asarray(given)
        if texts.dtype.kind in "OSTU":
            raw = (
                texts
                if texts.dtype.kind == "S"
                else np.asarray(np.strings.encode(np.array(texts.tolist(), str), "utf-8"))
            )
            refuse(
                name, np.asarray(np.strings.str_len(raw) > length), texts, f"is over {length} bytes"
            )
            return raw.astype(f"S{length}")[..., None].view(np.uint8)
    rows = whole_numbers(call, given, name)
    if rows.shape[-1:] != (length,) or rows.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be rows of {length} bytes, not {rows.dtype} of shape {rows.shape}"
        )
    refuse(name, (rows < 0) | (rows > 255), rows, "is not a byte")
    return rows


def check_spare_bits(name: str, field: Field, raw: Native, bit_order: str) -> None:
    if field.kind == "bytes" and field.bits % 8:
        top = raw[..., 0 if bit_order == "msb" else -1]
        refuse(
            name,
            top >> (field.bits % 8) != 0,
            top,
            f"does not fit in the odd {field.bits % 8} bits",
        )


def as_read(field: Field) -> Field:
    """BCD is read as it stands, so that `decoded` can check its digits."""
    return replace(field, kind="unsigned") if field.kind == "bcd" else field


def over_nine(words: Native, digit_bits: int = 4) -> Native:
    """Whether each word has a BCD digit over 9, which is one with its 8 and its 4 or 2 bit set."""
    eights = sum(8 << k for k in range(0, 8 * words.itemsize, digit_bits))
    return words & (words << 1 | words << 2) & words.dtype.type(eights) != 0


def decoded(call: Call, name: str, field: Field, column: Native) -> AnyArray:
    """Give a column that was read `as_read`, as the caller's kind of array. Text is always NumPy's."""
    if field.kind == "text":
        raw = np.ascontiguousarray(to_host(column)).view(f"S{field.bits // 8}")[..., 0]
        return np.strings.decode(raw, "utf-8", "replace")
    if field.kind == "bcd":
        refuse(name, over_nine(column), column, "has a BCD digit over 9")
        column = meaning(field, column.reshape(-1)).reshape(column.shape)
    return call.result(column)
