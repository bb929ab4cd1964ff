"""Cyclic redundancy checks of up to 32 bits."""

import math
import operator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from texels.coding._rows import byte_rows
from texels.compiler import Array, Span, Value, byteswap, repeat
from texels.runtime import AnyArray, Call, Native, array_module, compiled, move, one_of

SLICE_BYTES = 16


class CrcModel(NamedTuple):
    """The parameters of a CRC. A reflected one takes the least significant bit of a byte first."""

    bits: int
    polynomial: int
    initial: int
    reflected: bool
    final_xor: int


MODELS = {
    "crc16": CrcModel(16, 0x1021, 0xFFFF, False, 0),
    "crc16-x25": CrcModel(16, 0x1021, 0xFFFF, True, 0xFFFF),
    "crc32": CrcModel(32, 0x04C11DB7, 0xFFFFFFFF, True, 0xFFFFFFFF),
    "crc32c": CrcModel(32, 0x1EDC6F41, 0xFFFFFFFF, True, 0xFFFFFFFF),
}


@cache
def _tables(model: CrcModel, device: str) -> Native:
    """Return tables whose row `k` is the register after each byte followed by `k` zeros.

    The register is kept with the byte that leaves it next at the bottom. So one kernel serves both
    orders of bits, and a CRC that is not reflected has its bytes reversed.
    """
    table: np.ndarray = np.arange(256, dtype=np.uint32)
    if model.reflected:
        polynomial = np.uint32(int(f"{model.polynomial:0{model.bits}b}"[::-1], 2))
        for _ in range(8):
            table = table >> 1 ^ (table & 1) * polynomial
    else:
        polynomial, table = np.uint32(model.polynomial << (32 - model.bits)), table << 24
        for _ in range(8):
            table = table << 1 ^ (table >> 31) * polynomial
        table = table.byteswap()
    rows = [table]
    while len(rows) < SLICE_BYTES:
        rows.append(rows[-1] >> 8 ^ table[rows[-1] & 255])
    return move(np.array(rows), device)


def _register_after(data: Array, length: Value, tables: Array, register: Value) -> Value:
    """Take bytes a slice at a time. A CRC is linear, so a slice is the XOR of an entry for each."""

    def one_slice(k: Value, register: Value) -> Value:
        indices = [data[SLICE_BYTES * k + j].astype(np.uint32) for j in range(SLICE_BYTES)]
        for j in range(4):
            indices[j] ^= register >> 8 * j & 255
        entries = [tables.shifted(256 * j).load(index) for j, index in enumerate(indices[::-1])]
        return reduce(operator.xor, entries)

    def one_byte(k: Value, register: Value) -> Value:
        return register >> 8 ^ tables.load((register ^ data[sliced + k]) & 255)

    sliced = length & -SLICE_BYTES
    return repeat(length - sliced, one_byte, repeat(sliced // SLICE_BYTES, one_slice, register))


@compiled(grain=256)
def _crcs(
    span: Span,
    data: Array,
    starts: Array,
    lengths: Array,
    tables: Array,
    model: tuple[Value, Value, Value, bool],
    out: Array,
) -> None:
    initial, final_xor, spare_bits, reflected = model
    for group in span.groups():
        run, length = data.shifted(group.load(starts)), group.load(lengths)
        register = _register_after(run, length, tables, initial)
        group.store(out, (register if reflected else byteswap(register) >> spare_bits) ^ final_xor)


def crc_of_runs(device: str, kind: str, data: Native, starts: Native, lengths: Native) -> Native:
    """Return as uint32 the CRC of `lengths[i]` bytes from each byte `starts[i]` of the data."""
    model, out = MODELS[kind], array_module(device).empty(len(starts), np.uint32)
    numbers = (
        *np.array([model.initial, model.final_xor, 32 - model.bits], np.uint32),
        model.reflected,
    )
    runs = move(starts, device, np.int64), move(lengths, device, np.int64)
    _crcs.run(device, len(out), data, *runs, _tables(model, device), numbers, out)
    return out


def crc(data: AnyArray, kind: str = "crc16", *, device: str | None = None) -> AnyArray:
    """Return the CRC of some bytes, or of each row of an array of uint8.

    "crc16" is that of CCSDS frames and packets: the CCITT polynomial 0x1021, starting from 0xFFFF.
    The other kinds are "crc16-x25" (HDLC and AX.25), "crc32" (zlib) and "crc32c" (Castagnoli).

    >>> import texels as tx
    >>> hex(tx.coding.crc(b"123456789"))
    '0x29b1'
    """
    model = MODELS[one_of("kind", kind, MODELS)]
    with Call(data, device=device) as call:
        rows = byte_rows(call, data, "data")
        count, length = math.prod(rows.shape[:-1]), rows.shape[-1]
        starts, lengths = call.xp.arange(count) * length, call.xp.full(count, length)
        values = crc_of_runs(call.device, kind, rows.reshape(-1), starts, lengths)
        return call.result(values.astype(f"u{model.bits // 8}").reshape(rows.shape[:-1]))
