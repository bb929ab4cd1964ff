"""The check of the rows of bytes that every code takes."""

import numpy as np

from texels.runtime import AnyArray, Call, Native


def byte_rows(call: Call, given: AnyArray, name: str) -> Native:
    """Return bytes, or an array of uint8 with at least one axis, on the call's device."""
    if isinstance(given, bytes | bytearray | memoryview):
        return call.read(np.frombuffer(given, np.uint8))
    rows = call.view(given, name)
    if rows.dtype != np.uint8 or not rows.ndim:
        raise TypeError(
            f"{name} must be bytes or an array of uint8, not {rows.dtype} of shape {rows.shape}"
        )
    return call.read(rows)
