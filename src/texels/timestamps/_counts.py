"""Counts from an epoch, on a clock that may run through leap seconds."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from texels.runtime import AnyArray, Call, Native, array_module, one_of, to_host
from texels.timestamps._civil import NAT
from texels.timestamps._kernels import add_counts
from texels.timestamps._leap import SECOND, tai_to_utc, utc_to_tai
from texels.timestamps._parse import parse_time
from texels.timestamps._times import (
    check_errors,
    refuse_nat,
    refuse_outside,
    times_in,
    times_out,
)

BEHIND_TAI = {"utc": 0, "tai": 0, "gps": 19 * SECOND}
EPOCHS = {
    "ccsds": ("1958-01-01", "tai"),
    "gps": ("1980-01-06", "gps"),
    "j2000": ("2000-01-01T11:59:27.816", "tai"),  # noon in Terrestrial Time
    "unix": ("1970-01-01", "utc"),
}


class Clock(NamedTuple):
    """A time scale, and an epoch in nanoseconds since 1970 as that scale reads them."""

    epoch: int
    scale: str

    def to_utc(self, device: str, readings: Native) -> Native:
        if self.scale == "utc":
            return readings
        return tai_to_utc(device, readings + (readings != NAT) * BEHIND_TAI[self.scale])

    def from_utc(self, device: str, utc: Native) -> Native:
        return utc if self.scale == "utc" else utc_to_tai(device, utc) - BEHIND_TAI[self.scale]


def clock_of(epoch: Any, scale: str | None) -> Clock:
    """Return the clock for an epoch, given by name or as a date, and a scale."""
    date, default_scale = (
        EPOCHS.get(epoch.lower(), (epoch, "utc")) if isinstance(epoch, str) else (epoch, "utc")
    )
    try:
        time = parse_time(date)
    except (OverflowError, ValueError):
        time = np.datetime64("NaT", "s")
    if not np.datetime64("1678") <= time.astype("M8[D]") < np.datetime64("2262"):
        raise ValueError(
            f"epoch must be {', '.join(EPOCHS)} or a date from 1678 to 2261, not {epoch!r}"
        )
    scale = one_of("scale", default_scale if scale is None else str(scale).lower(), BEHIND_TAI)
    return Clock(int(time.astype("M8[ns]").astype(np.int64)), scale)


def start_at(device: str, shape: tuple[int, ...], epoch: int) -> Native:
    """Return an array of times that all equal `epoch`, or NaT if that is out of range."""
    return array_module(device).full(shape, epoch if abs(epoch) < 2**63 else NAT, np.int64)


def advance(device: str, times: Native, counts: Native, seconds: Fraction) -> None:
    """Add to each time, in nanoseconds and in place, its count of steps of `seconds`."""
    step = (seconds * SECOND).limit_denominator(2**62 // (int(abs(seconds) * SECOND) + 1) or 1)
    if abs(step) >= 2**62:
        raise ValueError(f"a step of {float(seconds):g} s is too long")
    wide = {"f": np.float64, "u": np.uint64}.get(counts.dtype.kind, np.int64)
    flat = array_module(device).broadcast_to(counts, times.shape).astype(wide, order="C")
    ratio = step.numerator, step.denominator
    add_counts.run(device, times.size, flat.reshape(-1), *ratio, times.reshape(-1))


def times_of(call: Call, clock: Clock, errors: str, *parts: tuple[Native, Fraction]) -> AnyArray:
    """Return UTC as the caller's array, for the sum of several counts, each with its step."""
    check_errors(errors)
    shape = np.broadcast_shapes(*(counts.shape for counts, _ in parts))
    times = start_at(call.device, shape, clock.epoch).reshape(shape or (1,))
    for counts, seconds in parts:
        advance(call.device, times, call.read(counts), seconds)
    if errors == "raise":
        first = parts[0][0]
        refuse_nat(
            times, "ns", lambda row: f"count {np.broadcast_to(to_host(first), shape).flat[row]}"
        )
    return times_out(call, clock.to_utc(call.device, times).reshape(shape), "ns")


def from_counts(
    counts: AnyArray,
    *,
    epoch: Any,
    scale: str | None = None,
    step: float | Fraction = 1,
    errors: str = "raise",
    device: str | None = None,
) -> AnyArray:
    """Return UTC, as datetime64[ns], at `counts * step` seconds after an epoch.

    `epoch` is "ccsds" (1958, TAI), "gps", "j2000", "unix" or a date. `scale` is the clock that
    counts, and that the date is read on: "tai" and "gps" run through leap seconds, and "utc", the
    default for a date, has 86,400 seconds in every day. Integer counts lose no precision.

    >>> import texels as tx
    >>> print(tx.timestamps.from_counts(1_167_264_018, epoch="gps"))
    2017-01-01T00:00:00.000000000
    """
    with Call(counts, device=device) as call:
        given = call.view(counts, "counts")
        if given.dtype.kind == "c":
            raise TypeError("counts must be real numbers")
        if isinstance(step, float) and not math.isfinite(step):
            raise ValueError(f"step must be finite, not {step}")
        return times_of(call, clock_of(epoch, scale), errors, (given, Fraction(str(step))))


def to_counts(
    times: AnyArray, *, epoch: Any, scale: str | None = None, device: str | None = None
) -> AnyArray:
    """Return the int64 nanoseconds from an epoch to each UTC time, undoing `from_counts`.

    >>> import texels as tx
    >>> int(tx.timestamps.to_counts("2017-01-01", epoch="gps")) // 10**9
    1167264018
    """
    with Call(times, device=device) as call:
        return call.result(elapsed(call, clock_of(epoch, scale), times))


def elapsed(call: Call, clock: Clock, times: AnyArray) -> Native:
    """Return the nanoseconds that the clock counts from its epoch to each UTC time."""
    ticks = times_in(call, times, "ns")
    max_span = 2**63 - 100 * SECOND
    why = "more than 292 years from the epoch"
    refuse_outside(ticks, "ns", clock.epoch - max_span, min(clock.epoch + max_span, max_span), why)
    return call.xp.asarray(clock.from_utc(call.device, ticks) - clock.epoch)
