"""Kernels that run over whole packets: following the length fields, and checksums."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from texels.compiler import Array, Span, Value, byteswap, cast, either, loop, minimum, repeat
from texels.runtime import Native, array_module, compiled, move

HEADER_BYTES = 6
COUNTS = 1 << 14
IDLE = 2047
CHECKS = "crc16", "sum16"
# Each header's place depends on the last, so the processor cannot fetch ahead by itself.
AHEAD = 2048


@dataclass(frozen=True)
class Known:
    """What a stream has shown so far.

    `shortest` and `longest` are lengths by a header's first 16 bits, its identity; `longest` is 0
    for one not yet seen. `last` is each APID's latest sequence count, or -1.
    """

    shortest: Native
    longest: Native
    last: Native


@dataclass(frozen=True)
class Found:
    """A row for each packet. `header` is its first 32 bits; `step` is how far its count moved."""

    offset: Native
    length: Native
    header: Native
    step: Native


def _big_endian(data: Array, at: Value, dtype: type[np.unsignedinteger]) -> Value:
    return byteswap(data.load(at, np.dtype(dtype).itemsize).view(dtype))


@compiled(host_only=True)
def follow(
    _: Span,
    data: Array,
    stop: Value,
    lead: Value,
    sync: Array,
    known: Known,
    found: Found,
    cursor: Array,
) -> None:
    """Take the packet at byte `cursor[0]` as row `cursor[1]`, and go on while nothing is in doubt.

    A packet is beyond doubt if it, and the one after it, have an identity and a length seen before.
    """

    def length_at(at: Value) -> Value:
        return _big_endian(data, at + lead + 4, np.uint16).astype(np.int64) + 7

    def usual_length(at: Value) -> Value:
        """The length of the packet here, or 0 if it is unusual."""

        def look() -> Value:
            header, length = _big_endian(data, at + lead, np.uint32), length_at(at)
            identity = header >> 16
            usual = (known.shortest[identity] <= length) & (length <= known.longest[identity])
            usual &= (header >= COUNTS) & (at + lead + length <= data.size)
            usual = repeat(sync.size, lambda k, same: same & (data[at + k] == sync[k]), usual)
            return either(usual, lambda: length, lambda: 0, likely=True)  # type: ignore[return-value]

        inside = at + lead + HEADER_BYTES <= data.size
        return either(inside, look, lambda: cast(0, np.int64), likely=True)

    State = tuple[Value, Value, Value, Value]

    def take(state: State) -> State:
        at, row, length, following = state
        data.prefetch(at + AHEAD)
        header = _big_endian(data, at + lead, np.uint32)
        apid, count = (header >> 16) & 2047, (header & (COUNTS - 1)).astype(np.int32)
        last = known.last[apid]
        found.offset[row], found.length[row], found.header[row] = at + lead, length, header
        found.step[row] = either(last < 0, lambda: 1, lambda: (count - last) & (COUNTS - 1), False)
        known.last[apid] = count
        after = at + lead + length
        return after, row + 1, following, usual_length(after + lead + following)

    def sure(state: State) -> Value:
        at, row, length, following = state
        room: Value = (at < stop) & (row < found.offset.size)
        return room & (length > 0) & (following > 0)

    at = cursor[0]
    first = at, cursor[1], length_at(at), usual_length(at + lead + length_at(at))
    cursor[0], cursor[1], *_rest = loop(sure, take, take(first))


@cache
def _crc_tables() -> np.ndarray:
    """Row `k` is the CRC-16-CCITT of each byte followed by `k` zero bytes."""
    crc, rows = np.arange(256, dtype=np.uint32) << 8, []
    for _ in range(8):
        for _ in range(8):
            crc = ((crc << 1) ^ np.where(crc & 0x8000, 0x1021, 0).astype(np.uint32)) & 0xFFFF
        rows.append(crc)
    return np.array(rows)


def _crc16(data: Array, length: Value, tables: Array) -> Value:
    def eight_bytes(k: Value, crc: Value) -> Value:
        new = tables[7, data[8 * k] ^ (crc >> 8)] ^ tables[6, data[8 * k + 1] ^ (crc & 255)]
        for j in range(2, 8):
            new ^= tables.load(data[8 * k + j].astype(np.int64) + 256 * (7 - j))
        return new

    def one_byte(k: Value, crc: Value) -> Value:
        return ((crc & 255) << 8) ^ tables[0, data[length - 1 - (length % 8 - 1 - k)] ^ (crc >> 8)]

    return repeat(length % 8, one_byte, repeat(length // 8, eight_bytes, cast(0xFFFF, np.uint32)))


def _sum16(data: Array, length: Value) -> Value:
    total: Value = repeat(length, lambda k, sofar: sofar + data[k], cast(0, np.uint32))
    return total & 0xFFFF


@compiled(grain=256)
def _check(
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


def passes(device: str, kind: str, data: Native, starts: Native, lengths: Native) -> Native:
    """Whether each packet's last two bytes are the check of those before. `starts` is in bits."""
    out = array_module(device).empty(len(starts), np.bool_)
    _check.run(device, len(out), kind, data, starts, lengths, move(_crc_tables(), device), out)
    return out
