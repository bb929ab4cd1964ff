"""Axes of dates and durations, which a texture holds as float64 seconds."""

from __future__ import annotations

import datetime
import re
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import HOST, AnyArray, library_of, run_when_compiling, to_host
from texels.texture._descriptor import MOST_AXES
from texels.texture._frameworks import framework_of
from texels.texture._geometry import listed_axes

_SECOND, _NO_TIME = np.timedelta64(1, "s"), np.timedelta64(0, "s")
_DATE_FIELDS = "year", "month", "day", "hour", "minute", "second"


def is_time(thing: Any) -> bool:
    """Whether it is a date or a duration, or starts with one: NumPy's, Python's or cftime's."""
    kind = getattr(getattr(thing, "dtype", None), "kind", "")
    if isinstance(thing, list | tuple) or kind == "O":
        items = np.asarray(thing).ravel() if kind else thing
        return bool(len(items)) and is_time(items[0])
    is_object = isinstance(thing, datetime.date | datetime.timedelta) or hasattr(
        thing, "daysinmonth"
    )
    return kind in ("M", "m") or is_object


@run_when_compiling
def has_times(*geometry: Any) -> bool:
    """Whether any of `origin`, `spacing`, `axes` and `period` holds a time."""
    listed = (
        given[:MOST_AXES] if isinstance(given, list | tuple) else [given] for given in geometry
    )
    return any(is_time(each) for entries in listed for each in entries if each is not None)


def _as_numpy(times: Any) -> np.ndarray:
    """Give datetime64 or timedelta64. Dates of cftime's calendars stay objects."""
    array = np.asarray(times)
    if array.dtype.kind == "O" and not any(hasattr(each, "calendar") for each in array.flat[:1]):
        items = [each.to_numpy() if hasattr(each, "to_numpy") else each for each in array.flat]
        is_duration = bool(items) and isinstance(items[0], datetime.timedelta | np.timedelta64)
        return np.array(items, "m8" if is_duration else "M8").reshape(array.shape)
    return array.astype("M8") if array.dtype.kind in "US" else array


def seconds_since(epoch: Any, times: Any, name: str) -> np.ndarray:
    """Give the seconds from an epoch to each time. Numbers are taken to be such seconds already."""
    array = np.asarray(times)
    is_text = array.size and isinstance(array.flat[0], str | bytes)
    if not (is_text or is_time(array)):
        return array.astype(np.float64, casting="unsafe" if array.dtype == object else "same_kind")
    if hasattr(epoch, "calendar"):
        found = [_calendar_seconds(epoch, each, name) for each in array.flat]
        return np.reshape(found, array.shape).astype(np.float64)
    if array.dtype.kind == "U" and (np.char.isdigit(array) & (np.char.str_len(array) > 4)).any():
        raise ValueError(f"{name}: write dates with hyphens, as in 2026-01-31")
    try:
        array = _as_numpy(np.char.rstrip(array, "Z") if array.dtype.kind == "U" else array)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    kind = epoch.dtype.kind
    if array.dtype.kind != kind:
        wanted = "dates of the standard calendar" if kind == "M" else "durations"
        raise TypeError(f"{name} must be {wanted}, like the axis; not {array.flat[0]!r}")
    if kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M"):
        raise ValueError(f"{name} is in years or months, which have no fixed length")
    # Whole seconds are taken apart, since one unit for both times could overflow.
    whole, start = array.astype(f"{kind}8[s]"), epoch.astype(f"{kind}8[s]")
    fraction = (array - whole) / _SECOND - (epoch - start) / _SECOND
    return np.asarray((whole - start) / _SECOND + fraction)


def _calendar_seconds(epoch: Any, time: Any, name: str) -> float:
    if isinstance(time, str):
        fields = [int(field) for field in re.split(r"[-T: ]", time)]
        fields += [1, 1, 0, 0, 0][len(fields) - 1 :]
        time = epoch.replace(**dict(zip(_DATE_FIELDS, fields, strict=True)), microsecond=0)
    if getattr(time, "calendar", None) != epoch.calendar:
        raise TypeError(f"{name} must be dates of the {epoch.calendar} calendar, not {time!r}")
    return float((time - epoch).total_seconds())


def duration_in_seconds(name: str, given: Any) -> Any:
    """Give a duration in seconds, and anything else as it is."""
    return float(seconds_since(_NO_TIME, given, name)) if is_time(given) else given


def epoch_of(times: Any) -> Any:
    """Give the time that an axis counts from: its first date, or no duration at all."""
    first = _as_numpy(times).flat[0]
    return _NO_TIME if isinstance(first, np.timedelta64) else first


def _entries(name: str, given: Any, ndim: int) -> list[Any]:
    entries = list(given) if isinstance(given, list | tuple) or np.ndim(given) else [given] * ndim
    if len(entries) != ndim:
        raise ValueError(f"{name} has {len(entries)} entries but there are {ndim} axes")
    return entries


class TimeAxes(NamedTuple):
    """The times of each axis's samples, or `None` for an axis of numbers."""

    nodes: tuple[np.ndarray | None, ...]
    epochs: tuple[Any, ...]

    @classmethod
    def split(
        cls, grid: tuple[int, ...], origin: Any, spacing: Any, axes: Any, period: Any
    ) -> tuple[TimeAxes, Any, Any, Any, Any]:
        """Give the times, and then the same geometry in seconds."""
        period = [duration_in_seconds("period", p) for p in _entries("period", period, len(grid))]
        if axes is None:
            starts, steps = (
                _entries("origin", origin, len(grid)),
                _entries("spacing", spacing, len(grid)),
            )
            axes, origin, spacing = list(map(_even_axis, starts, steps, grid)), None, None
        axes = list(listed_axes(axes, len(grid)))
        nodes = tuple(_as_numpy(axis).copy() if is_time(axis) else None for axis in axes)
        times = cls(nodes, tuple(None if each is None else epoch_of(each) for each in nodes))
        return times, origin, spacing, [times.seconds(*pair) for pair in enumerate(axes)], period

    def seconds(self, axis: int, coordinates: Any) -> Any:
        """Give coordinates along one axis as numbers."""
        if self.epochs[axis] is not None:
            return seconds_since(self.epochs[axis], coordinates, f"the times along axis {axis}")
        if is_time(coordinates):
            raise TypeError(f"axis {axis} has numbers for coordinates, but was given times")
        numbers = to_host(coordinates)
        return numbers.astype(np.float64) if numbers.dtype == object else numbers

    def points(self, given: AnyArray) -> AnyArray:
        """Give points as numbers. They may be rows, records, or a tuple with an array for each axis."""
        ndim = len(self.epochs)
        if framework_of(given) is not None or library_of(given) is not HOST.library:
            return given
        if isinstance(given, tuple) and len(given) == ndim > 1 and _are_columns(given):
            columns = list(given)
        elif (rows := np.asarray(given)).dtype.names:
            columns = [rows[name] for name in rows.dtype.names]
        elif ndim == 1 or rows.dtype.kind in "biufc":
            return self.seconds(0, rows) if ndim == 1 else rows
        else:  # In a list, NumPy would take whole numbers beside a duration for durations.
            rows = rows if isinstance(given, np.ndarray) else np.array(given, object)
            columns = list(np.moveaxis(np.atleast_1d(rows), -1, 0))
        if len(columns) != ndim:
            raise ValueError(
                f"points have {len(columns)} components but this texture has {ndim} axes"
            )
        return np.stack(np.broadcast_arrays(*map(self.seconds, range(ndim), columns)), axis=-1)

    def label(self, axis: int, seconds: float) -> str:
        """Write a coordinate as its axis has it."""
        if (epoch := self.epochs[axis]) is None or not abs(seconds) < 1e11:
            return f"{seconds:.10g}"
        step = datetime.timedelta(seconds=seconds)
        if isinstance(epoch, np.datetime64):
            return str(np.datetime_as_string(epoch.astype("M8[us]") + np.timedelta64(step), "auto"))
        return str(step if isinstance(epoch, np.timedelta64) else epoch + step)


def _are_columns(parts: tuple[Any, ...]) -> bool:
    """Whether each part holds only times or only numbers, and some hold times."""
    is_mixed = (isinstance(p, list | tuple) and len(set(map(is_time, p))) > 1 for p in parts)
    return any(is_time(p) or isinstance(p, str) for p in parts) and not any(is_mixed)


def _even_axis(origin: Any, spacing: Any, length: int) -> np.ndarray:
    if not (is_time(origin) or is_time(spacing)):
        return np.asarray(
            (origin or 0.0) + (1.0 if spacing is None else spacing) * np.arange(length)
        )
    if not is_time(spacing) or (origin and not is_time(origin)):
        raise TypeError(
            f"an axis of times needs a duration for its spacing and a time for its origin, not "
            f"{spacing!r} and {origin!r}"
        )
    steps = _as_numpy(spacing) * np.arange(length)
    return np.asarray(_as_numpy(origin) + steps if is_time(origin) else steps)
