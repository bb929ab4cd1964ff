"""Operations on columns that may be ragged, and the decoding of text."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from texels.bits import Ragged
from texels.runtime import to_host
from texels.telemetry.definitions._model import StringEncoding


def map_values(function: Callable[[Any], Any], column: Any) -> Any:
    """Return the column with `function` applied to its innermost array."""
    if isinstance(column, Ragged):
        return Ragged(column.offsets, map_values(function, column.values))
    return function(column)


def on_host(column: Any) -> Any:
    if isinstance(column, Ragged):
        return Ragged(to_host(column.offsets), on_host(column.values))
    return column if isinstance(column, np.ndarray) else to_host(column)


def _decode_string(text: StringEncoding, buffer: bytes) -> str:
    if tag := text.tag_bits // 8:
        size, available = int.from_bytes(buffer[:tag]), len(buffer) - tag
        # XTCE gives the tag no unit. Where bytes cannot fit, it counts bits.
        buffer = buffer[tag:][
            : size // 8 if available < size <= 8 * available and not size % 8 else size
        ]
    elif text.terminator:
        width, end = len("a".encode(text.encoding)), buffer.find(text.terminator)
        while end > 0 and end % width:
            end = buffer.find(text.terminator, end + 1)
        buffer = buffer if end < 0 else buffer[:end]
    encoding = text.encoding
    if encoding.startswith(("utf-16", "utf-32")):  # A byte order mark overrides the definition.
        other = encoding[:-2] + ("le" if encoding.endswith("be") else "be")
        encoding = other if buffer.startswith("\ufeff".encode(other)) else encoding
    return buffer.decode(encoding, "backslashreplace").removeprefix("\ufeff").rstrip("\0")


def decode_strings(text: StringEncoding, buffers: Any) -> Any:
    """Decode bytes, along the last axis or in ragged rows, to NumPy strings on the host."""
    buffers = on_host(buffers)
    if isinstance(buffers, Ragged):
        if buffers.values.ndim > 1:
            return Ragged(buffers.offsets, decode_strings(text, buffers.values))
        flat, ends = buffers.values.tobytes(), buffers.offsets.tolist()
        found = [_decode_string(text, flat[a:b]) for a, b in itertools.pairwise(ends)]
        return np.array(found, np.dtypes.StringDType())
    *shape, width = buffers.shape
    single_byte = len("a".encode(text.encoding)) == 1 and len(text.terminator) <= 1
    if single_byte and not text.tag_bits and buffers.max(initial=0) < 128:
        if text.terminator:
            buffers = buffers * np.logical_and.accumulate(buffers != text.terminator[0], axis=-1)
        return buffers.astype(np.uint32, order="C").view(f"U{width}").reshape(shape)
    rows = buffers.reshape(-1, width)
    return np.array([_decode_string(text, row.tobytes()) for row in rows], str).reshape(shape)
