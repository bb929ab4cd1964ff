"""Times that are spelt as calendar fields."""

import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from texels.bits import Layout
from texels.runtime import AnyArray, Call, Native, one_of, placement_of, to_host
from texels.timestamps._civil import DAY, LAST_YEAR, NANOSECONDS
from texels.timestamps._kernels import TIME_FIELDS, decode_columns, decode_words, encode_columns
from texels.timestamps._times import check_errors, refuse_nat, refuse_outside, times_in, times_out

ROLES = "year", "month", "day", "day_of_year", *TIME_FIELDS
ALIASES = {"doy": "day_of_year", "yday": "day_of_year", "min": "minute", "sec": "second"} | {
    short: f"{prefix}second"
    for prefix, letter in (("milli", "m"), ("micro", "u"), ("nano", "n"))
    for short in (f"{letter}s", f"{letter}sec")
}


def roles_of(names: Collection[str]) -> dict[str, str]:
    """The name that stands for each calendar field, coarsest first."""
    found = {one_of("a calendar field", ALIASES.get(n.lower(), n.lower()), ROLES): n for n in names}
    date = [role for role in ROLES[:4] if role in found]
    if len(found) < len(names):
        raise ValueError(f"two of {', '.join(names)} are the same calendar field")
    if date not in (["year", "month", "day"], ["year", "day_of_year"]):
        raise ValueError(
            "a date is year, month and day, or year and day_of_year; "
            f"not {', '.join(date) or 'nothing'}"
        )
    return {role: found[role] for role in ROLES if role in found}


def unit_of(roles: Collection[str]) -> str:
    finest = min([10**9, *(TIME_FIELDS[role] for role in roles if role in TIME_FIELDS)])
    return next(unit for unit, size in NANOSECONDS.items() if size == finest)


def _spelt(fields: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items())


def ticks_from(
    call: Call, fields: Mapping[str, AnyArray], origin: int, unit: str, errors: str
) -> Native:
    """Ticks on the call's device, from integer columns that broadcast against each other."""
    check_errors(errors)
    given = {role: call.view(column, role) for role, column in fields.items()}
    for role, column in given.items():
        if column.dtype.kind not in "iu" and column.size:
            raise TypeError(f"{role} must be integers, not {column.dtype}")
    shape = np.broadcast_shapes(*(column.shape for column in given.values()))
    spread = [call.xp.broadcast_to(call.read(column), shape) for column in given.values()]
    columns = tuple(
        call.read(column.reshape(-1), np.int64 if not column.size else None) for column in spread
    )
    ticks, faults = call.xp.empty(shape, np.int64), call.xp.zeros(1, np.int32)
    arguments = tuple(given), unit, np.int32(origin), columns, ticks.reshape(-1), faults
    decode_columns.run(call.device, ticks.size, *arguments)
    if errors == "raise" and faults[0]:
        refuse_nat(
            ticks, unit, lambda k: _spelt({r: c[k] for r, c in zip(given, columns, strict=True)})
        )
    return ticks


def fields_from(call: Call, ticks: Native, roles: Collection[str], unit: str) -> dict[str, Native]:
    per_day = DAY * 10**9 // NANOSECONDS[unit]
    first, last = (
        int(np.datetime64(year - 1970, "Y").astype("M8[D]").astype(int))
        for year in (0, LAST_YEAR + 1)
    )
    refuse_outside(
        ticks, unit, first * per_day, last * per_day - 1, f"not in years 0 to {LAST_YEAR}"
    )
    columns = tuple(call.xp.empty(ticks.size, np.int64) for _ in roles)
    encode_columns.run(call.device, ticks.size, tuple(roles), unit, ticks.reshape(-1), columns)
    return {role: column.reshape(ticks.shape) for role, column in zip(roles, columns, strict=True)}


def from_fields(
    fields: Mapping[str, AnyArray] | None = None,
    /,
    *,
    errors: str = "raise",
    device: str | None = None,
    **named: AnyArray,
) -> AnyArray:
    """Checked times from columns of calendar fields, named as for `Calendar`.

    >>> import texels as tx
    >>> print(tx.timestamps.from_fields(year=2022, day_of_year=[86], hour=10, minute=15))
    ['2022-03-27T10:15:00']
    """
    given = {**(fields or {}), **named}
    roles = roles_of(given)
    with Call(*given.values(), device=device) as call:
        columns, unit = {role: given[name] for role, name in roles.items()}, unit_of(roles)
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
    """

    def __init__(self, layout: Layout | Mapping[str, Any], *, first_year: int = 0) -> None:
        self.layout = layout if isinstance(layout, Layout) else Layout(layout)
        self.first_year = operator.index(first_year)
        if not 0 <= self.first_year <= LAST_YEAR:
            raise ValueError(f"first_year must be from 0 to {LAST_YEAR}, not {first_year}")
        fields = {name: field for name, field in self.layout.fields.items() if field.kind != "pad"}
        for name, field in fields.items():
            if field.shape or field.dtype.kind not in "iu" or field.kind in ("text", "bytes"):
                raise TypeError(f"calendar field '{name}' must be one integer, not {field}")
        self._names = roles_of(fields)

    @property
    def unit(self) -> str:
        """That of the times: "s", or "ms", "us" or "ns" for a layout that has such a field."""
        return unit_of(self._names)

    def __repr__(self) -> str:
        return f"Calendar({self.layout}, first_year={self.first_year})"

    def _fills_words(self, words: Any) -> bool:
        """Whether these are words with no bits to spare, so that they need no check."""
        size = 8 * words.dtype.itemsize
        return words.dtype.kind in "iu" and size // 2 < self.layout.bits <= size and size > 8

    def decode(
        self, codes: AnyArray, *, errors: str = "raise", device: str | None = None
    ) -> AnyArray:
        """Times from words or bytes: datetime64 for NumPy, or else int64 of `unit` since 1970.

        A date that does not exist raises `ValueError` with its row, or with `errors="nat"` is NaT.
        """
        check_errors(errors)
        with Call(codes, device=device) as call:
            if placement_of(codes) is not None and self._fills_words(
                words := call.view(codes, "codes")
            ):
                return times_out(call, self._from_words(call, call.read(words), errors), self.unit)
            columns = self.layout.unpack(codes, device=call.device)
            fields = {role: columns[name] for role, name in self._names.items()}
            return times_out(
                call, ticks_from(call, fields, self.first_year, self.unit, errors), self.unit
            )

    def _from_words(self, call: Call, words: Native, errors: str) -> Native:
        ticks, faults = call.xp.empty(words.shape, np.int64), call.xp.zeros(1, np.int32)
        flat, code = words.reshape(-1), (self.layout, tuple(self._names.items()), self.unit)
        arguments = np.int32(self.first_year), flat, ticks.reshape(-1), faults
        decode_words.run(call.device, ticks.size, *code, *arguments)
        if errors == "raise" and faults[0]:

            def describe(row: int) -> str:
                columns = self.layout.unpack(to_host(flat[row : row + 1]))
                return _spelt({role: columns[name][0] for role, name in self._names.items()})

            refuse_nat(ticks, self.unit, describe)
        return ticks

    def encode(self, times: AnyArray, *, device: str | None = None) -> AnyArray:
        """Words or bytes from datetime64, ISO text or int64 of `unit`, rounded down."""
        with Call(times, device=device) as call:
            fields = fields_from(call, times_in(call, times, self.unit), self._names, self.unit)
            fields["year"] -= self.first_year
            codes = self.layout.pack({name: fields[role] for role, name in self._names.items()})
            return call.result(call.xp.asarray(codes))


DATE_HOUR = Calendar(Layout({"hour": "u5", "day": "u5", "month": "u4", "year": "u18"}, "lsb"))
"""A uint32 with the hour in bits 0-4, the day in 5-9, the month in 10-13 and the year from 14."""
