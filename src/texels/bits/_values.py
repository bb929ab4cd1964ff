"""Checking users' values against their fields, on the way in and out."""

from dataclasses import replace
from typing import Any

import numpy as np

from texels.bits._fields import STRINGS, Field, bits_of, limits, meaning
from texels.runtime import AnyArray, Call, Native, first_true, to_host

BYTES = bytes, bytearray, memoryview


def refuse(name: str, wrong: Native, values: Native, fault: str) -> None:
    """Raise for the first value that is wrong, if any is."""
    if (at := first_true(wrong)) is not None:
        place = f", row {at[0] if len(at) == 1 else at}" if at else ""
        raise ValueError(f"{name}{place}: {values[at]} {fault}")


def whole_numbers(call: Call, given: Any, name: str) -> Native:
    """`call.view`, but Python's integers stay exact where NumPy would round them or give up."""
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
    """The bits of each value, as uint64. Text and bytes gain a last axis."""
    if field.kind in STRINGS:
        return call.read(_byte_rows(call, name, field, given), np.uint64)
    values = call.read(
        call.view(given, name) if field.kind == "float" else whole_numbers(call, given, name)
    )
    if values.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    xp, spelling = call.xp, replace(field, offset=None)
    with np.errstate(over="ignore", invalid="ignore"):
        typed = values.astype(field.dtype)
    if field.kind == "float":
        refuse(name, xp.isinf(typed) & xp.isfinite(values), values, f"does not fit in {spelling}")
    else:
        if values.dtype.kind == "f":
            refuse(name, values != xp.floor(values), values, "is not a whole number")
        low, high = limits(field)
        # Comparing in the field's own type is exact; what changed on the way there did not fit.
        changed = (typed.astype(values.dtype) != values) | ((typed < 0) != (values < 0))
        wrong = changed | (typed < field.dtype.type(low)) | (typed > field.dtype.type(high))
        refuse(name, wrong, values, f"does not fit in {spelling}, which holds {low} to {high}")
    return xp.asarray(bits_of(field, typed.reshape(-1))).reshape(typed.shape)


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
    """Whether each word has a BCD digit that is no decimal one."""
    eights = sum(8 << k for k in range(0, 8 * words.itemsize, digit_bits))
    return words & (words << 1 | words << 2) & words.dtype.type(eights) != 0


def decoded(call: Call, name: str, field: Field, column: Native) -> AnyArray:
    """A column that was read `as_read`, as the caller's kind of array. Text is always NumPy's."""
    if field.kind == "text":
        raw = np.ascontiguousarray(to_host(column)).view(f"S{field.bits // 8}")[..., 0]
        return np.strings.decode(raw, "utf-8", "replace")
    if field.kind == "bcd":
        refuse(name, over_nine(column), column, "has a BCD digit over 9")
        column = meaning(field, column.reshape(-1)).reshape(column.shape)
    return call.result(column)
