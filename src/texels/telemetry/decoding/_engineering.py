"""Reading a parameter whose place is known, and working out what its bits stand for."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texels.bits import Field, Ragged, owners, read_fields, read_runs
from texels.runtime import Native, to_host
from texels.telemetry.decoding._calibrate import calibrate, label_codes
from texels.telemetry.decoding._columns import map_values, strings
from texels.telemetry.definitions._model import (
    BYTE,
    Calibration,
    Curve,
    Enumeration,
    Flag,
    Instant,
    Parameter,
    Reference,
    Unsupported,
)
from texels.timestamps import advance, start_at

if TYPE_CHECKING:
    from texels.telemetry.decoding._walker import Scope


class Place(NamedTuple):
    """A parameter at bit `base + at`, where no base is each packet's start.

    `counts` is its elements, or its bits if it has a `size`, where that is not fixed.
    """

    parameter: Parameter
    base: Native | None
    at: int
    counts: Native | None

    def starts(self, scope: Scope) -> Native:
        return scope.packets.starts if self.base is None else self.base

    def stop(self) -> Any:
        """The bits from `base` to its end."""
        if self.counts is None:
            return self.at + self.parameter.field.total_bits
        return self.counts * (self.parameter.field.total_bits if self.parameter.size is None else 1)


def unsigned_at(scope: Scope, starts: Native, bits: int) -> Native:
    """The number at each start, or 0 where it would pass the packet's end."""
    inside, field = starts + bits <= scope.end, Field("unsigned", bits, offset=0)
    numbers = scope.xp.zeros(len(starts), field.dtype)
    numbers[inside] = read_fields(scope.device, scope.data, starts[inside], [field])[0]
    return numbers


def _bit_strings(scope: Scope, starts: Native, bits: Native) -> Ragged:
    """Bytes, with zeros in front where the bits do not fill them."""
    xp, data, lacking = scope.xp, scope.data, -bits & 7
    if not lacking.any():
        return Ragged(*read_runs(scope.device, data, starts, bits >> 3, BYTE))
    if (starts < lacking).any():
        data, starts = xp.concatenate([xp.zeros(1, np.uint8), data]), starts + 8
    offsets, values = read_runs(scope.device, data, starts - lacking, (bits + 7) >> 3, BYTE)
    values[offsets[:-1][bits > 0]] &= (255 >> lacking[bits > 0]).astype(np.uint8)
    return Ragged(offsets, values)


def read_place(scope: Scope, place: Place) -> Any:
    parameter, starts, field = place.parameter, place.starts(scope), place.parameter.field
    device, data = scope.device, scope.data
    if place.counts is None:
        column = read_fields(device, data, starts, [parameter.at(place.at)], parameter.bit_order)[0]
    elif parameter.size is not None:
        column = _bit_strings(scope, starts, place.counts)
    else:
        column = Ragged(*read_runs(device, data, starts, place.counts, field))
    return finish(parameter, column)


def finish(parameter: Parameter, column: Any) -> Any:
    """The raw value, from what its `Field` reads."""
    if parameter.text:
        return strings(parameter.text, column)
    return map_values(parameter.convert, column) if parameter.convert else column


def _per_element(scope: Scope, per_row: Native, raw: Any) -> Native:
    if isinstance(raw, Ragged):
        return per_row[owners(scope.xp, scope.xp.diff(raw.offsets))]
    return per_row.reshape(-1, *[1] * (raw.ndim - 1))


def _curve(scope: Scope, curve: Curve | None, numbers: Native) -> Native:
    if isinstance(curve, Unsupported):
        raise ValueError(f"{curve.reason}; decode raw values, or leave this field out")
    return numbers.astype(np.float64) if curve is None else calibrate(scope.device, curve, numbers)


def _calibrated(scope: Scope, calibration: Calibration, raw: Any, numbers: Native) -> Native:
    values = _curve(scope, calibration.default, numbers)
    for condition, curve in reversed(calibration.contexts):
        mask = scope.xp.zeros(scope.size, np.bool_) | scope.holds(condition)
        if mask.any():
            chosen = scope.xp.broadcast_to(_per_element(scope, mask, raw), numbers.shape)
            values[chosen] = _curve(scope, curve, numbers[chosen])
    return values


def _instants(scope: Scope, instant: Instant, raw: Any, numbers: Native) -> Native:
    """Nanoseconds of UTC since 1970."""
    device, origin = scope.device, instant.origin
    if instant.calibration:
        numbers = _calibrated(scope, instant.calibration, raw, numbers)
    if isinstance(origin, Reference):
        since, present = scope.fetch(origin)
        since = since if present is True else scope.xp.where(present, since, -(2**63))
        times = scope.xp.broadcast_to(_per_element(scope, since, raw), numbers.shape).copy()
        if instant.offset:
            advance(device, times, scope.xp.ones(1, np.int64), Fraction(instant.offset))
    else:
        times = start_at(device, numbers.shape, origin.epoch + round(instant.offset * 10**9))
    advance(device, times, numbers, instant.step)
    return times if isinstance(origin, Reference) else origin.to_utc(device, times)


def engineering(scope: Scope, parameter: Parameter, raw: Any) -> Any:
    """What raw values stand for. For an enumeration it is each label's place, on the host."""
    meaning = parameter.meaning

    def convert(numbers: Native) -> Native:
        if isinstance(meaning, Calibration):
            return _calibrated(scope, meaning, raw, numbers)
        if isinstance(meaning, Enumeration):
            return label_codes(meaning, to_host(numbers))
        if isinstance(meaning, Instant):
            return _instants(scope, meaning, raw, numbers)
        return numbers != 0 if isinstance(meaning, Flag) else _curve(scope, meaning, numbers)

    return raw if meaning is None else map_values(convert, raw)
