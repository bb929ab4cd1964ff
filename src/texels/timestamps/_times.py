"""Times as arguments and results: datetime64 in NumPy, and int64 ticks in other libraries."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from texels.runtime import HOST, AnyArray, Call, Native, one_of, placement_of, to_host
from texels.timestamps._civil import NAT
from texels.timestamps._parse import parse_time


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


def _parse_all(items: np.ndarray, unit: str) -> np.ndarray:
    """Return the ticks of an array of text or datetimes."""
    rows_by_dtype, times = defaultdict[np.dtype, list[int]](list), []
    for row, item in enumerate(items.ravel().tolist()):
        try:
            times.append(parse_time(item))
        except (OverflowError, ValueError) as error:
            raise ValueError(f"{row_name(row, items.shape)}: {error}") from None
        rows_by_dtype[np.dtype("M8[s]") if np.isnat(times[-1]) else times[-1].dtype].append(row)
    # Each precision is converted apart, since the finest may not have the range of the others.
    ticks = np.empty(items.shape, np.int64)
    for dtype, rows in rows_by_dtype.items():
        alike = np.zeros(items.shape, np.int64).astype(dtype)
        alike.flat[rows] = [times[row] for row in rows]
        ticks.flat[rows] = _to_ticks(alike, unit).flat[rows]
    return ticks


def _to_ticks(times: np.ndarray, unit: str) -> np.ndarray:
    """Return datetime64 as int64 of `unit`, and refuse a time that is beyond its range."""
    wanted = np.dtype(f"M8[{unit}]")
    if times.size and times.dtype != wanted and np.can_cast(times.dtype, wanted):
        limit = np.array(np.iinfo(np.int64).max, wanted).astype(times.dtype).astype(np.int64)
        lost = (abs(times.astype(np.int64)) > limit) & ~np.isnat(times)
        if lost.any():
            row = int(lost.argmax())
            where = row_name(row, times.shape)
            raise ValueError(f"{where}: {times.flat[row]} is beyond datetime64[{unit}]")
    return times.astype(wanted).view(np.int64)


def times_in(call: Call, times: Any, unit: str) -> Native:
    """Return times as ticks on the call's device, rounding down. Integers are ticks already."""
    given = times if placement_of(times) not in (None, HOST) else np.asarray(times)
    if isinstance(given, np.ndarray) and given.dtype.kind in "OUT":
        given = _parse_all(given, unit)
    elif isinstance(given, np.ndarray) and (given.dtype.kind == "M" or not given.size):
        given = _to_ticks(given, unit)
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
