"""Time codes made of calendar fields, such as year, month and day."""

import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from texels.bits import Layout
from texels.runtime import AnyArray, Call, Native, one_of, placement_of, to_host
from texels.timestamps._civil import DAY, LAST_YEAR, NANOSECONDS
from texels.timestamps._kernels import TIME_FIELDS, decode_columns, decode_words, encode_columns
from texels.timestamps._times import check_errors, refuse_nat, refuse_outside, times_in, times_out

CALENDAR_FIELDS = "year", "month", "day", "day_of_year", *TIME_FIELDS
ALIASES = {"doy": "day_of_year", "yday": "day_of_year", "min": "minute", "sec": "second"} | {
    short: f"{prefix}second"
    for prefix, letter in (("milli", "m"), ("micro", "u"), ("nano", "n"))
    for short in (f"{letter}s", f"{letter}sec")
}


def calendar_fields_of(names: Collection[str]) -> dict[str, str]:
    """Map each calendar field, coarsest first, to the user's name for it."""
    found = {
        one_of("a calendar field", ALIASES.get(n.lower(), n.lower()), CALENDAR_FIELDS): n
        for n in names
    }
    date = [field_name for field_name in CALENDAR_FIELDS[:4] if field_name in found]
    if len(found) < len(names):
        raise ValueError(f"two of {', '.join(names)} are the same calendar field")
    if date not in (["year", "month", "day"], ["year", "day_of_year"]):
        raise ValueError(
            "a date is year, month and day, or year and day_of_year; "
            f"not {', '.join(date) or 'nothing'}"
        )
    return {field_name: found[field_name] for field_name in CALENDAR_FIELDS if field_name in found}


def unit_of(field_names: Collection[str]) -> str:
    """Return the datetime64 unit that holds the finest of these fields."""
    finest = min(
        [
            10**9,
            *(TIME_FIELDS[field_name] for field_name in field_names if field_name in TIME_FIELDS),
        ]
    )
    return next(unit for unit, size in NANOSECONDS.items() if size == finest)


def _describe_fields(fields: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items())


def ticks_from(
    call: Call, fields: Mapping[str, AnyArray], origin: int, unit: str, errors: str
) -> Native:
    """Return ticks on the call's device, from integer columns that broadcast together."""
    check_errors(errors)
    given = {field_name: call.view(column, field_name) for field_name, column in fields.items()}
    for field_name, column in given.items():
        if column.dtype.kind not in "iu" and column.size:
            raise TypeError(f"{field_name} must be integers, not {column.dtype}")
    shape = np.broadcast_shapes(*(column.shape for column in given.values()))
    broadcast = [call.xp.broadcast_to(call.read(column), shape) for column in given.values()]
    columns = tuple(
        call.read(column.reshape(-1), np.int64 if not column.size else None) for column in broadcast
    )
    ticks, any_invalid = call.xp.empty(shape, np.int64), call.xp.zeros(1, np.int32)
    arguments = tuple(given), unit, np.int32(origin), columns, ticks.reshape(-1), any_invalid
    decode_columns.run(call.device, ticks.size, *arguments)
    if errors == "raise" and any_invalid[0]:
        refuse_nat(
            ticks,
            unit,
            lambda k: _describe_fields({r: c[k] for r, c in zip(given, columns, strict=True)}),
        )
    return ticks


def fields_from(
    call: Call, ticks: Native, field_names: Collection[str], unit: str
) -> dict[str, Native]:
    """Return a column for each of these calendar fields, from ticks of `unit`."""
    per_day = DAY * 10**9 // NANOSECONDS[unit]
    first, last = (
        int(np.datetime64(year - 1970, "Y").astype("M8[D]").astype(int))
        for year in (0, LAST_YEAR + 1)
    )
    refuse_outside(
        ticks, unit, first * per_day, last * per_day - 1, f"not in years 0 to {LAST_YEAR}"
    )
    columns = tuple(call.xp.empty(ticks.size, np.int64) for _ in field_names)
    encode_columns.run(
        call.device, ticks.size, tuple(field_names), unit, ticks.reshape(-1), columns
    )
    return {
        field_name: column.reshape(ticks.shape)
        for field_name, column in zip(field_names, columns, strict=True)
    }


def from_fields(
    fields: Mapping[str, AnyArray] | None = None,
    /,
    *,
    errors: str = "raise",
    device: str | None = None,
    **named: AnyArray,
) -> AnyArray:
    """Return the times for columns of calendar fields, which are named as for `Calendar`.

    >>> import texels as tx
    >>> print(tx.timestamps.from_fields(year=2022, day_of_year=[86], hour=10, minute=15))
    ['2022-03-27T10:15:00']
    """
    given = {**(fields or {}), **named}
    field_names = calendar_fields_of(given)
    with Call(*given.values(), device=device) as call:
        columns, unit = (
            {field_name: given[name] for field_name, name in field_names.items()},
            unit_of(field_names),
        )
        return times_out(call, ticks_from(call, columns, 0, unit, errors), unit)


class Calendar:
    """A time code that is a `Layout` of calendar fields, in UTC.

    The date is year, month and day, or year and day_of_year. Any of hour, minute, second,
    millisecond, microsecond and nanosecond may follow, each counting within the next coarser one
    that is present. The year field counts from `first_year`.

    >>> import texels as tx
    >>> fields = {"year": "bcd8", "month": "bcd8", "day": "bcd8", "pad": "pad8"}
    >>> code = tx.timestamps.Calendar(tx.Layout(fields), first_year=2000)
    >>> print(code.decode(0x24022900), hex(code.encode("2031-12-25")))
    2024-02-29T00:00:00 0x31122500
    >>> code.unit
    's'
    """

    def __init__(self, layout: Layout | Mapping[str, Any], *, first_year: int = 0) -> None:
        self.layout = layout if isinstance(layout, Layout) else Layout(layout)
        self.layout._require_fixed_size()
        self.first_year = operator.index(first_year)
        if not 0 <= self.first_year <= LAST_YEAR:
            raise ValueError(f"first_year must be from 0 to {LAST_YEAR}, not {first_year}")
        fields = {name: field for name, field in self.layout.fields.items() if field.kind != "pad"}
        for name, field in fields.items():
            if field.shape or field.dtype.kind not in "iu" or field.kind in ("text", "bytes"):
                raise TypeError(f"calendar field '{name}' must be one integer, not {field}")
        self._names = calendar_fields_of(fields)

    @property
    def unit(self) -> str:
        """The unit of the times: "s", or "ms", "us" or "ns" if the layout has such a field."""
        return unit_of(self._names)

    def __repr__(self) -> str:
        return f"Calendar({self.layout}, first_year={self.first_year})"

    def _fills_words(self, words: Any) -> bool:
        """Return whether the layout needs words of just this size, so they need no check."""
        size = 8 * words.dtype.itemsize
        return words.dtype.kind in "iu" and size // 2 < self.layout.bits <= size and size > 8

    def decode(
        self, codes: AnyArray, *, errors: str = "raise", device: str | None = None
    ) -> AnyArray:
        """Return the times of words or bytes: datetime64 for NumPy, or else int64 of `unit`.

        A date that does not exist raises `ValueError` with its row, or with `errors="nat"` is NaT.

        >>> import texels as tx
        >>> print(tx.timestamps.DATE_HOUR.decode(33051296))
        2017-04-21T00:00:00
        """
        check_errors(errors)
        with Call(codes, device=device) as call:
            if placement_of(codes) is not None and self._fills_words(
                words := call.view(codes, "codes")
            ):
                return times_out(call, self._from_words(call, call.read(words), errors), self.unit)
            columns = self.layout.unpack(codes, device=call.device)
            fields = {field_name: columns[name] for field_name, name in self._names.items()}
            return times_out(
                call, ticks_from(call, fields, self.first_year, self.unit, errors), self.unit
            )

    def _from_words(self, call: Call, words: Native, errors: str) -> Native:
        ticks, any_invalid = call.xp.empty(words.shape, np.int64), call.xp.zeros(1, np.int32)
        flat, code = words.reshape(-1), (self.layout, tuple(self._names.items()), self.unit)
        arguments = np.int32(self.first_year), flat, ticks.reshape(-1), any_invalid
        decode_words.run(call.device, ticks.size, *code, *arguments)
        if errors == "raise" and any_invalid[0]:

            def describe(row: int) -> str:
                columns = self.layout.unpack(to_host(flat[row : row + 1]))
                return _describe_fields(
                    {field_name: columns[name][0] for field_name, name in self._names.items()}
                )

            refuse_nat(ticks, self.unit, describe)
        return ticks

    def encode(self, times: AnyArray, *, device: str | None = None) -> AnyArray:
        """Return the codes for datetime64, ISO text or int64 of `unit`, rounding down.

        >>> import texels as tx
        >>> int(tx.timestamps.DATE_HOUR.encode("2017-04-21T00"))
        33051296
        """
        with Call(times, device=device) as call:
            fields = fields_from(call, times_in(call, times, self.unit), self._names, self.unit)
            fields["year"] -= self.first_year
            codes = self.layout.pack(
                {name: fields[field_name] for field_name, name in self._names.items()}
            )
            return call.result(call.xp.asarray(codes))


DATE_HOUR = Calendar(Layout({"hour": "u5", "day": "u5", "month": "u4", "year": "u18"}, "lsb"))
"""A uint32 with the hour in bits 0-4, the day in 5-9, the month in 10-13 and the year from 14."""
