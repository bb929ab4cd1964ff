"""The checksums that can end a packet."""

from functools import cache

import numpy as np

from texels.compiler import Array, Span, Value, cast, either, minimum, repeat
from texels.runtime import Native, array_module, compiled, move

CHECKSUMS = "crc16", "sum16"


@cache
def _crc_tables() -> np.ndarray:
    """Return tables whose row `k` is the CRC-16-CCITT of each byte followed by `k` zeros."""
    crc, rows = np.arange(256, dtype=np.uint32) << 8, []
    for _ in range(8):
        for _ in range(8):
            crc = ((crc << 1) ^ np.where(crc & 0x8000, 0x1021, 0).astype(np.uint32)) & 0xFFFF
        rows.append(crc)
    return np.array(rows)


def _crc16(data: Array, length: Value, tables: Array) -> Value:
    """Compute the CRC-16-CCITT, from 0xFFFF, eight bytes at a time ("slicing by 8").

    A CRC is linear, so the CRC of eight bytes is the XOR of one table entry for each.
    """

    def eight_bytes(k: Value, crc: Value) -> Value:
        new = tables[7, data[8 * k] ^ (crc >> 8)] ^ tables[6, data[8 * k + 1] ^ (crc & 255)]
        for j in range(2, 8):
            new ^= tables.load(data[8 * k + j].astype(np.int64) + 256 * (7 - j))
        return new

    def one_byte(k: Value, crc: Value) -> Value:
        return ((crc & 255) << 8) ^ tables[0, data[length - 1 - (length % 8 - 1 - k)] ^ (crc >> 8)]

    return repeat(length % 8, one_byte, repeat(length // 8, eight_bytes, cast(0xFFFF, np.uint32)))


def _sum16(data: Array, length: Value) -> Value:
    """Compute the sum of the bytes, modulo 65,536."""
    total: Value = repeat(length, lambda k, partial_sum: partial_sum + data[k], cast(0, np.uint32))
    return total & 0xFFFF


@compiled(grain=256)
def _verify(
    span: Span, kind: str, data: Array, starts: Array, lengths: Array, tables: Array, out: Array
) -> None:
    for group in span.groups():
        packet, length = data.shifted(group.load(starts) >> 3), group.load(lengths).astype(np.int64)
        body = length - minimum(length, 2)
        value = _crc16(packet, body, tables) if kind == "crc16" else _sum16(packet, body)
        passed = either(
            length >= 2,
            lambda p=packet, b=body, v=value: v == p[b].astype(np.uint32) * 256 + p[b + 1],  # type: ignore[misc]
            lambda: cast(False, np.bool_),
        )
        group.store(out, passed)


def checksums_match(
    device: str, kind: str, data: Native, starts: Native, lengths: Native
) -> Native:
    """Return whether each packet ends with the checksum of its other bytes.

    `starts` is in bits and `lengths` in bytes. The checksum is two bytes, big-endian.
    """
    out = array_module(device).empty(len(starts), np.bool_)
    _verify.run(device, len(out), kind, data, starts, lengths, move(_crc_tables(), device), out)
    return out
