"""The checksums that can end a packet."""

import operator
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from texels.coding import crc_of_runs
from texels.compiler import Array, Span, Value, cast, repeat
from texels.runtime import Native, array_module, compiled, one_of

CHECKSUMS = "crc16", "sum16"
CHECKSUM_BYTES = 2
DEFAULT = "default"

Check: TypeAlias = str | Mapping[Any, str | None] | None
"""A checksum's name, or a mapping to one from each APID and from "default"."""


def checks_by_type(check: Check) -> dict[Any, str | None]:
    """Return the user's `check` as a mapping, which is empty if nothing is checked."""
    if check is None:
        return {}
    checks = {}
    for key, kind in (check if isinstance(check, Mapping) else {DEFAULT: check}).items():
        if isinstance(key, str) and key != DEFAULT:
            raise ValueError(f'the keys of check are APIDs or "{DEFAULT}", not {key!r}')
        checks[key if isinstance(key, str) else operator.index(key)] = kind
        if kind is not None:
            one_of("check", kind, CHECKSUMS)
    return checks


def uses_checksum(xp: Any, checks: dict[Any, str | None], kind: str, types: Native) -> Native:
    """Return which packets end with this kind of checksum, given the type of each."""
    is_default = checks.get(DEFAULT) == kind
    mask = xp.full(len(types), is_default)
    for key, own in checks.items():
        if key != DEFAULT and (own == kind) != is_default:
            mask[types == np.int64(key)] = not is_default
    return mask


def _sum_of(run: Array, length: Value) -> Value:
    return repeat(length, lambda k, total: total + run[k], cast(0, np.uint32))


@compiled(grain=256)
def _sums(span: Span, data: Array, starts: Array, lengths: Array, out: Array) -> None:
    for group in span.groups():
        total = _sum_of(data.shifted(group.load(starts)), group.load(lengths))
        group.store(out, total & 0xFFFF)


def checksums(device: str, kind: str, data: Native, starts: Native, lengths: Native) -> Native:
    """Return the checksum of `lengths[i]` bytes from each byte `starts[i]`."""
    if kind == "crc16":
        return crc_of_runs(device, kind, data, starts, lengths)
    out = array_module(device).empty(len(starts), np.uint32)
    _sums.run(device, len(out), data, starts, lengths.astype(np.int64), out)
    return out


def checksums_match(
    device: str, kind: str, data: Native, starts: Native, lengths: Native
) -> Native:
    """Return whether each packet ends with the checksum of its other bytes, big-endian."""
    xp = array_module(device)
    if len(data) < CHECKSUM_BYTES:
        return xp.zeros(len(starts), np.bool_)
    body = xp.maximum(lengths - CHECKSUM_BYTES, 0)
    at = xp.minimum(starts + body, len(data) - CHECKSUM_BYTES)
    stated = data[at].astype(np.uint32) << 8 | data[at + 1]
    return (checksums(device, kind, data, starts, body) == stated) & (lengths >= CHECKSUM_BYTES)
