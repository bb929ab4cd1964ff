"""Packed arrays: values or records one after another, with no gaps."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from texels.bits._columns import read_array, read_runs
from texels.bits._fields import Field
from texels.bits._layout import Layout
from texels.bits._ragged import Ragged, element_starts, offsets_of, owners
from texels.bits._values import BYTES, as_read, decoded, refuse
from texels.runtime import AnyArray, Call, Native, eager


def _layout_of(element: str | Field | Layout, bit_order: str | None) -> Layout:
    if not isinstance(element, Layout):
        field = Field.parse(element)
        if field.offset or field.kind == "pad":
            raise ValueError(f"'{field}' is not a type for a packed array; use a Layout")
        return Layout({"values": field}, bit_order or "msb")
    element._require_fixed_size()
    if bit_order not in (None, element.bit_order):
        raise ValueError(f"bit_order is {bit_order!r} but the layout's is {element.bit_order!r}")
    return element


@eager
def unpack(
    data: AnyArray | Ragged,
    element: str | Field | Layout,
    *,
    bit_order: str | None = None,
    count: int | None = None,
    trim: bool = False,
    device: str | None = None,
) -> Any:
    """Read the values packed in `data`: an array, or for a Layout, a column for each field.

    Args:
        data: `bytes`; an integer array whose last axis is the stream; or a `Ragged` column of
            bytes, which gives `Ragged` results.
        bit_order: "msb", the default, or "lsb". A Layout has its own.
        count: Read this many from each stream. By default, all.
        trim: Drop what is left over at a stream's end. Otherwise a whole byte left is an error.

    >>> import texels as tx
    >>> tx.bits.unpack(bytes.fromhex("00cffa"), "i12")
    array([12, -6], dtype=int16)
    """
    layout = _layout_of(element, bit_order)
    if count is not None and operator.index(count) < 0:
        raise ValueError(f"count cannot be negative: {count}")
    ragged = isinstance(data, Ragged)
    with Call(data.values if ragged else data, device=device) as call:
        read = _read_ragged if ragged else _read_rows
        columns = read(call, data, layout, count, trim)
    return columns if isinstance(element, Layout) else columns["values"]


def bytes_of(call: Call, data: AnyArray, bit_order: str) -> Native:
    """Give the streams as uint8. Wider words are cut from the end that the bit order starts at."""
    if isinstance(data, BYTES):
        return call.read(np.frombuffer(data, np.uint8))
    words = call.view(data, "data")
    if words.dtype.kind not in "iu" or not hasattr(data, "dtype"):
        raise TypeError(
            "data must be bytes, or an array of an integer type that says how wide its words are"
        )
    words = call.read(words)
    cut = words.reshape(-1, 1).view(np.uint8)
    cut = call.read(cut[:, ::-1]) if bit_order == "msb" else cut
    return cut.reshape(*words.shape[:-1], math.prod(words.shape[-1:]) * words.dtype.itemsize)


def _counts(lengths: Native, bits: int, count: int | None, trim: bool) -> Native:
    """Count the elements to read from streams of so many bytes."""
    if count is not None:
        refuse(
            "data",
            8 * lengths < count * bits,
            lengths,
            f"bytes are too few for {count} × {bits} bits",
        )
        return 0 * lengths + count
    if not trim:
        fault = f"bytes end part way through an element of {bits} bits; pass count, or trim=True"
        refuse("data", 8 * lengths % bits >= 8, lengths, fault)
    return 8 * lengths // bits


def _read_rows(
    call: Call, data: AnyArray, layout: Layout, count: int | None, trim: bool
) -> Mapping[str, Any]:
    rows, xp = bytes_of(call, data, layout.bit_order), call.xp
    each = int(_counts(np.array(rows.shape[-1]), layout.bits, count, trim))
    shape = (*rows.shape[:-1], each)
    starts = xp.arange(math.prod(rows.shape[:-1]), dtype=np.int64) * (8 * rows.shape[-1])
    (name, field), *others = layout.fields.items()
    if others or field.shape or field.kind == "pad" or not each:
        every = starts[:, None] + xp.arange(each, dtype=np.int64) * layout.bits
        return layout._columns(call, rows.ravel(), every.ravel(), shape)
    run = replace(as_read(field), shape=(each,))
    column = read_array(call.device, rows.ravel(), starts, run, layout.bit_order, layout.bits)
    return {name: decoded(call, "data", field, column.reshape(shape + column.shape[2:]))}


def _read_ragged(
    call: Call, data: Ragged, layout: Layout, count: int | None, trim: bool
) -> Mapping[str, Ragged]:
    xp, values = call.xp, bytes_of(call, data.values, layout.bit_order)
    words = call.view(data.values, "values")
    edges = call.read(call.view(data.offsets, "offsets"), np.int64)
    if words.ndim != 1 or edges.ndim != 1 or not edges.size:
        raise ValueError("a Ragged's offsets and values must each have one axis")
    wrong = (edges > words.size) | (xp.diff(edges, prepend=0) < 0)
    refuse("offsets", wrong, edges, f"is out of order, or beyond the {words.size} values")
    edges = edges * words.dtype.itemsize
    counts, starts = _counts(xp.diff(edges), layout.bits, count, trim), 8 * edges[:-1]
    (name, field), *others = layout.fields.items()
    if others or field.offset or field.kind in ("pad", "text", "bytes"):
        offsets = offsets_of(xp, counts)
        each = element_starts(xp, starts, offsets, owners(xp, counts), layout.bits)
        columns = layout._columns(call, values, each, each.shape)
    else:
        offsets, column = read_runs(
            call.device, values, starts, counts, as_read(field), layout.bit_order
        )
        columns = {name: decoded(call, "data", field, column)}
    return {name: Ragged(call.result(offsets), column) for name, column in columns.items()}


@eager
def pack(
    values: AnyArray | Mapping[str, AnyArray],
    element: str | Field | Layout,
    *,
    bit_order: str | None = None,
) -> AnyArray:
    """Pack values, as the inverse of `unpack`.

    The result is uint8, with each stream along the last axis, padded with zero bits.
    For a Layout, `values` maps each field to its column.

    >>> import texels as tx
    >>> tx.bits.pack([12, -6], "i12").tobytes().hex()
    '00cffa'
    """
    layout = _layout_of(element, bit_order)
    if isinstance(element, Layout) and not isinstance(values, Mapping):
        raise TypeError("to pack records, values must map each field to its column")
    given = values if isinstance(element, Layout) else {"values": values}
    with Call(*given.values()) as call:
        raws, shape = layout._encoded(call, given)
        streams, each = math.prod(shape[:-1]), math.prod(shape[-1:])
        # Blank records lengthen each stream to whole bytes, and are then cut off.
        padded = each if streams == 1 else each + -each % (8 // math.gcd(layout.bits, 8))
        for name, raw in raws.items():
            if padded != each:
                widths = [(0, 0), (0, padded - each), *[(0, 0)] * (raw.ndim - 1)]
                longer = call.xp.pad(raw.reshape(streams, each, *raw.shape[1:]), widths)
                raws[name] = longer.reshape(streams * padded, *raw.shape[1:])
        rows = layout._written(call, raws, streams * padded, layout.bits, 0)
        rows = rows.reshape(*shape[:-1], -(-padded * layout.bits // 8))
        return call.result(call.read(rows[..., : -(-each * layout.bits // 8)]))
