"""The time codes of CCSDS 301.0-B, without their preamble fields."""

from fractions import Fraction
from typing import Any

import numpy as np

from texels.bits import Layout
from texels.runtime import AnyArray, Call, Native
from texels.timestamps._calendar import fields_from, ticks_from
from texels.timestamps._civil import DAY, NANOSECONDS, NAT
from texels.timestamps._counts import clock_of, elapsed, times_of
from texels.timestamps._leap import SECOND
from texels.timestamps._times import refuse_outside, times_in, times_out


class CUC:
    """The unsegmented code: `coarse` bytes of seconds from an epoch, and `fine` of binary fraction.

    `epoch` and `scale` are as for `from_counts`; the standard's own is 1958 in TAI. Times are UTC,
    to the nearest nanosecond, and codes are to the nearest step.

    >>> import texels as tx
    >>> print(tx.timestamps.CUC(4, 2, epoch="2000-01-01").decode(bytes.fromhex("0000003c8000")))
    ['2000-01-01T00:01:00.500000000']
    """

    unit = "ns"

    def __init__(
        self, coarse: int = 4, fine: int = 2, *, epoch: Any = "ccsds", scale: str | None = None
    ) -> None:
        if coarse not in range(1, 8) or fine not in range(11):
            raise ValueError(
                f"CUC has 1 to 7 coarse bytes and 0 to 10 fine, not {coarse} and {fine}"
            )
        self._clock, self._fine_bits = clock_of(epoch, scale), 8 * min(fine, 8)
        fields = {
            "coarse": f"u{8 * coarse}",
            "fine": f"u{self._fine_bits}",
            "finer": f"pad{8 * (fine - 8)}",
        }
        self.layout = Layout(dict(list(fields.items())[: 1 + (fine > 0) + (fine > 8)]))
        self._repr = f"CUC({coarse}, {fine}, epoch={epoch!r}, scale={self._clock.scale!r})"

    def __repr__(self) -> str:
        return self._repr

    def from_fields(
        self,
        coarse: AnyArray,
        fine: AnyArray = 0,
        *,
        errors: str = "raise",
        device: str | None = None,
    ) -> AnyArray:
        """Return the times for the code's two numbers, such as columns of a decoded table.

        >>> import texels as tx
        >>> print(tx.timestamps.CUC(4, 1, epoch="2000-01-01").from_fields(60, 64))
        2000-01-01T00:01:00.250000000
        """
        with Call(coarse, fine, device=device) as call:
            seconds, fraction = call.view(coarse, "coarse"), call.view(fine, "fine")
            parts = (seconds, Fraction(1)), (fraction, Fraction(1, 2**self._fine_bits))
            if self._fine_bits > 32:
                # Forty bits resolve a nanosecond, and keep the step a ratio of int64s.
                top = fraction.astype(np.uint64) >> (self._fine_bits - 40)
                parts = parts[0], (top, Fraction(1, 2**40))
            return times_of(call, self._clock, errors, *parts)

    def decode(
        self, codes: AnyArray, *, errors: str = "raise", device: str | None = None
    ) -> AnyArray:
        """Return the times of words or bytes: datetime64[ns] for NumPy, or else int64.

        >>> import texels as tx
        >>> print(tx.timestamps.CUC(4, 1, epoch="2000-01-01").decode(0x3C40))
        2000-01-01T00:01:00.250000000
        """
        return self.from_fields(**self.layout.unpack(codes), errors=errors, device=device)

    def encode(self, times: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the codes for times, as words, or as bytes if they have over 64 bits.

        >>> import texels as tx
        >>> hex(tx.timestamps.CUC(4, 1, epoch="2000-01-01").encode("2000-01-01T00:01:00.25"))
        '0x3c40'
        """
        with Call(times, device=device) as call:
            nanoseconds, bits = elapsed(call, self._clock, times), min(self._fine_bits, 32)
            steps = ((nanoseconds % SECOND << bits) + SECOND // 2) // SECOND
            fields = {"coarse": nanoseconds // SECOND + (steps >> bits)}
            if bits:
                fields["fine"] = (steps & (1 << bits) - 1).astype(
                    np.uint64
                ) << self._fine_bits - bits
            return call.result(call.xp.asarray(self.layout.pack(fields)))


class CDS:
    """The day-segmented code: `days` bytes of days from an epoch, and 4 of milliseconds of the day.

    Then come `fine` bytes: 0, or 2 of microseconds, or 4 of picoseconds, which are cut to
    nanoseconds. The days are UTC's, unless `scale` is "tai" or "gps".

    >>> import texels as tx
    >>> print(tx.timestamps.CDS().from_fields(23109, 7, 137))
    2021-04-09T00:00:00.007137
    """

    def __init__(
        self, days: int = 2, fine: int = 2, *, epoch: Any = "1958-01-01", scale: str | None = None
    ) -> None:
        if days not in (2, 3) or fine not in (0, 2, 4):
            raise ValueError(
                f"CDS has 2 or 3 bytes of days and 0, 2 or 4 fine, not {days} and {fine}"
            )
        self._clock, self._fine = clock_of(epoch, scale), fine
        fields = {"days": f"u{8 * days}", "millisecond": "u32", "fine": f"u{8 * fine}"}
        self.layout = Layout(dict(list(fields.items())[: 2 + (fine > 0)]))
        self._first_day, self._epoch_time_of_day = divmod(self._clock.epoch, DAY * SECOND)
        starts_at_utc_midnight = self._clock.scale == "utc" and not self._epoch_time_of_day
        self.unit = {0: "ms", 2: "us", 4: "ns"}[fine] if starts_at_utc_midnight else "ns"
        self._field_names = (
            "days",
            "millisecond",
            *{0: [], 2: ["microsecond"], 4: ["nanosecond"]}[fine],
        )
        self._repr = f"CDS({days}, {fine}, epoch={epoch!r}, scale={self._clock.scale!r})"

    def __repr__(self) -> str:
        return self._repr

    def from_fields(
        self,
        days: AnyArray,
        millisecond: AnyArray,
        fine: AnyArray = 0,
        *,
        errors: str = "raise",
        device: str | None = None,
    ) -> AnyArray:
        """Return the times for the code's numbers, such as columns of a decoded table.

        >>> import texels as tx
        >>> print(tx.timestamps.CDS().from_fields([0, 1], [0, 1500]))
        ['1958-01-01T00:00:00.000000' '1958-01-02T00:00:01.500000']
        """
        with Call(days, millisecond, fine, device=device) as call:
            if not self._fine and call.view(fine, "fine").any():
                raise ValueError(f"{self} has no fine field, so fine must be 0")
            finest = call.view(fine, "fine") // 1000 if self._fine == 4 else fine
            fields = dict(zip(self._field_names, (days, millisecond, finest), strict=False))
            ticks: Native = ticks_from(call, fields, self._first_day, self.unit, errors)
            if self._epoch_time_of_day:
                ticks += (ticks != NAT) * self._epoch_time_of_day
            return times_out(
                call, call.xp.asarray(self._clock.to_utc(call.device, ticks)), self.unit
            )

    def decode(
        self, codes: AnyArray, *, errors: str = "raise", device: str | None = None
    ) -> AnyArray:
        """Return the times of words or bytes: datetime64 for NumPy, or else int64 of `unit`.

        >>> import texels as tx
        >>> print(tx.timestamps.CDS().decode(bytes.fromhex("5a45 00000007 0089")))
        ['2021-04-09T00:00:00.007137']
        """
        return self.from_fields(**self.layout.unpack(codes), errors=errors, device=device)

    def encode(self, times: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the codes for times, rounding down: words, or bytes if over 64 bits.

        >>> import texels as tx
        >>> hex(tx.timestamps.CDS().encode("2021-04-09T00:00:00.007137"))
        '0x5a45000000070089'
        """
        with Call(times, device=device) as call:
            ticks = call.xp.asarray(
                self._clock.from_utc(call.device, times_in(call, times, self.unit))
            )
            start = self._clock.epoch // NANOSECONDS[self.unit]
            refuse_outside(ticks, self.unit, start, 2**63, "before the epoch")
            found = fields_from(
                call, call.xp.asarray(ticks - self._epoch_time_of_day), self._field_names, self.unit
            )
            fields = dict(zip(self.layout.fields, found.values(), strict=True))
            fields["days"] -= self._first_day
            if self._fine == 4:
                fields["fine"] *= 1000
            return call.result(call.xp.asarray(self.layout.pack(fields)))
