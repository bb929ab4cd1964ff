"""Times as arguments and results: datetime64 in NumPy, and int64 ticks in other libraries."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from texels.runtime import HOST, AnyArray, Call, Native, one_of, placement_of, to_host
from texels.timestamps._civil import NAT

_LEAP_SECOND = re.compile(r"(-(?:06-30|12-31)[T ]23:59):60(?:\.\d*)?$")


def row_name(flat: int, shape: tuple[int, ...]) -> str:
    index = tuple(map(int, np.unravel_index(flat, shape))) if len(shape) > 1 else flat
    return f"row {index}"


def first_nat(ticks: Native) -> int | None:
    missing = ticks.reshape(-1) == NAT
    return int(missing.argmax()) if missing.any() else None


def check_errors(errors: str) -> None:
    one_of("errors", errors, ("raise", "nat"))


def refuse_nat(ticks: Native, unit: str, describe: Callable[[int], str]) -> None:
    """Raise `ValueError` for the first NaT, with `describe(row)` as the input that gave it."""
    if (row := first_nat(ticks)) is not None:
        raise ValueError(
            f"{row_name(row, ticks.shape)}: {describe(row)} is not a time that exists"
            f"{' from 1678 to 2261' if unit == 'ns' else ''}; errors='nat' makes it NaT"
        )


def times_out(call: Call, ticks: Native, unit: str) -> AnyArray:
    """Return ticks as the caller's kind of array, which for NumPy is datetime64."""
    result = call.result(ticks)
    return result.view(f"datetime64[{unit}]")[()] if call.placement == HOST else result


def parse_time(given: Any) -> np.datetime64:
    """Return one time from ISO 8601 text or a datetime, converting any zone to UTC."""
    if isinstance(given, str):
        given = given.strip().removesuffix("Z")
        given = _LEAP_SECOND.sub(r"\1:59.999999999", given)
        if "+" in given or "-" in given[10:]:
            given = datetime.fromisoformat(given)
    if isinstance(given, datetime) and given.tzinfo is not None:
        given = given.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(given.to_datetime64() if hasattr(given, "to_datetime64") else given)


def times_in(call: Call, times: Any, unit: str) -> Native:
    """Return times as ticks on the call's device, rounding down. Integers are ticks already."""
    given = times if placement_of(times) not in (None, HOST) else np.asarray(times)
    if isinstance(given, np.ndarray) and given.dtype.kind in "OUT":
        given = np.array([parse_time(t) for t in given.ravel().tolist()], "M8").reshape(given.shape)
    if isinstance(given, np.ndarray) and (given.dtype.kind == "M" or not given.size):
        converted = given.astype(f"M8[{unit}]")
        if given.size and np.can_cast(given.dtype, converted.dtype):
            lost = (converted.astype(given.dtype) != given) & ~np.isnat(given)
            if lost.any():
                row = int(lost.argmax())
                where = row_name(row, given.shape)
                raise ValueError(f"{where}: {given.flat[row]} is beyond datetime64[{unit}]")
        given = converted.view(np.int64)
    native = call.view(given, "times")
    if native.dtype.kind not in "iu":
        raise TypeError(f"times must be datetime64, ISO text or integer {unit}, not {native.dtype}")
    ticks = call.read(native, np.int64)
    if (missing := first_nat(ticks)) is not None:
        raise ValueError(f"{row_name(missing, ticks.shape)}: NaT has no code")
    return ticks


def refuse_outside(ticks: Native, unit: str, low: int, high: int, why: str) -> None:
    """Raise `ValueError` for the first time that is not from `low` to `high`."""
    outside = ((ticks < max(low, NAT)) | (ticks > min(high, -NAT - 1))).reshape(-1)
    if outside.any():
        row = int(outside.argmax())
        time = to_host(ticks.reshape(-1)[row : row + 1]).view(f"M8[{unit}]")[0]
        raise ValueError(f"{row_name(row, ticks.shape)}: {time} is {why}")
