"""From engineering values back to raw values, and from strings to their bytes."""

from typing import Any

import numpy as np

from texels.bits import Ragged, meaning, offsets_of
from texels.runtime import CPU
from texels.telemetry.decoding._calibrate import calibrate
from texels.telemetry.decoding._engineering import Context, holds_for_elements
from texels.telemetry.definitions._math import calculate
from texels.telemetry.definitions._model import (
    AbsoluteTime,
    Boolean,
    Calibration,
    Calibrator,
    Enumeration,
    MathOperation,
    Parameter,
    Polynomial,
    Spline,
    StringEncoding,
    Terminated,
    Unsupported,
    references_in,
)

MAX_TABLE_BITS = 20  # up to this size, any calibrator is inverted by trying every raw value
ADVICE = "give raw values, with raw=True"


def raw_values(context: Context, parameter: Parameter, column: Any) -> Any:
    """Return the raw values that are nearest to a column of engineering values."""
    conversion, values = (
        parameter.conversion,
        column.values if isinstance(column, Ragged) else column,
    )
    if isinstance(conversion, Enumeration):
        raw = _unlabelled(conversion, values)
    elif isinstance(conversion, Boolean):
        labels = Enumeration(((0, 0, conversion.false), (1, 1, conversion.true)))
        raw = _unlabelled(labels, values) if values.dtype.kind in "OTU" else values
    elif isinstance(conversion, AbsoluteTime):
        raw = _counts(parameter, conversion, values)
    elif isinstance(conversion, Calibration):
        raw, left = np.empty(values.shape), np.ones(values.shape, bool)
        for condition, calibrator in (*conversion.contexts, (None, conversion.default)):
            chosen = (
                left if condition is None else left & holds_for_elements(context, condition, column)
            )
            if chosen.any():
                raw[chosen] = _uncalibrated(
                    parameter, calibrator, values[chosen].astype(np.float64)
                )
            left = left & ~chosen
        raw = np.rint(raw) if _is_integer(parameter) else raw
    else:
        raise ValueError(f"its conversion is not supported; {ADVICE}")
    return Ragged(column.offsets, raw) if isinstance(column, Ragged) else raw


def _is_integer(parameter: Parameter) -> bool:
    if parameter.codec:
        return bool(parameter.codec.decode(np.zeros(1, parameter.field.dtype)).dtype.kind != "f")
    return parameter.field.kind != "float"


def _unlabelled(enumeration: Enumeration, labels: np.ndarray) -> np.ndarray:
    used, rows = np.unique(labels, return_inverse=True)
    numbers = []
    for label in used.tolist():
        ranges = {(low, high) for low, high, own in enumeration.ranges if own == label}
        if not ranges:
            raise ValueError(
                f"{label!r} is not among its labels, {', '.join(enumeration.labels[:10])}"
            )
        low, high = ranges.pop()
        if ranges or low != high:
            raise ValueError(f"{label!r} stands for several numbers; {ADVICE}")
        numbers.append(low)
    return np.array(numbers)[rows].reshape(labels.shape)


def _counts(parameter: Parameter, time: AbsoluteTime, values: np.ndarray) -> np.ndarray:
    if time.origin or time.calibration or not time.step:
        raise ValueError(
            f"a time with a calibrator, or from another time, cannot be inverted; {ADVICE}"
        )
    if np.isnat(utc := values.astype("datetime64[ns]")).any():
        raise ValueError("NaT is no time")
    origin, step = time.clock.epoch + round(time.offset * 10**9), time.step * 10**9
    elapsed = time.clock.from_utc(CPU, utc.view(np.int64)) - origin
    if not _is_integer(parameter):
        return np.asarray(elapsed / float(step))
    whole, rest = np.divmod(elapsed, step.numerator)
    return np.asarray(whole * step.denominator + np.rint(rest / float(step)).astype(np.int64))


def _uncalibrated(
    parameter: Parameter, calibrator: Calibrator | None, values: np.ndarray
) -> np.ndarray:
    field = parameter.field
    if calibrator is None:
        return values
    if isinstance(calibrator, Polynomial) and len(np.trim_zeros(calibrator.coefficients, "b")) == 2:
        return np.asarray((values - calibrator.coefficients[0]) / calibrator.coefficients[1])
    if isinstance(calibrator, Spline) and not calibrator.steps:
        slopes = np.sign(np.diff(calibrator.calibrated))
        if abs(slopes.sum()) == len(slopes):
            order = int(slopes[0])
            inverse = Spline(
                calibrator.calibrated[::order],
                calibrator.raw[::order],
                False,
                calibrator.extrapolate,
            )
            raw: np.ndarray = calibrate(CPU, inverse, values)
            _require_reached(values, np.isnan(raw))
            return raw
    can_try_all = (
        field.kind not in ("float", "bcd") and not parameter.codec and field.bits <= MAX_TABLE_BITS
    )
    if not can_try_all or isinstance(calibrator, Unsupported) or any(references_in(calibrator)):
        raise ValueError(f"its calibrator cannot be inverted; {ADVICE}")
    raws = np.unique(meaning(field, np.arange(1 << field.bits).astype(f"u{field.dtype.itemsize}")))
    if isinstance(calibrator, MathOperation):
        table = calculate(np, calibrator, lambda _: raws) + np.zeros(len(raws))
    else:
        table = calibrate(CPU, calibrator, raws)
    order_of_values = np.argsort(table)[: np.count_nonzero(~np.isnan(table))]
    raws, table = raws[order_of_values], table[order_of_values]
    if len(table) < 2 or (np.diff(table) == 0).any():
        raise ValueError(f"its calibrator gives one value for several raw ones; {ADVICE}")
    low, high = 1.5 * table[[0, -1]] - 0.5 * table[[1, -2]]
    _require_reached(values, ~((low <= values) & (values <= high)))
    return np.asarray(raws[np.searchsorted((table[1:] + table[:-1]) / 2, values)])


def _require_reached(values: np.ndarray, is_missed: np.ndarray) -> None:
    if is_missed.any():
        raise ValueError(f"its calibrator never gives {values[is_missed][0]}")


def string_buffers(parameter: Parameter, text: StringEncoding, strings: np.ndarray) -> Ragged:
    """Return the bytes of each string, with any size tag or terminator but with no padding."""
    buffers, room = [], parameter.field.bits // 8 if parameter.is_fixed else None
    for string in strings.reshape(-1).tolist():
        if not isinstance(string, str):
            raise ValueError(f"{string!r} is not text")
        buffer = string.encode(text.encoding)
        if text.tag_bits:
            if len(buffer) >> text.tag_bits:
                raise ValueError(f"{len(buffer):,} bytes do not fit in its size tag")
            buffer = len(buffer).to_bytes(text.tag_bits // 8) + buffer
        elif text.terminator:
            if text.terminator.decode(text.encoding, "replace") in string:
                raise ValueError(f"{string!r} holds its terminator")
            buffer += text.terminator * (len(buffer) != room)
        most = getattr(parameter.count, "max_bytes", room)
        tag = 0 if room or isinstance(parameter.count, Terminated) else text.tag_bits // 8
        if most is not None and len(buffer) - tag > most:
            raise ValueError(f"{string!r} takes more than {most} bytes")
        buffers.append(buffer)
    return as_ragged(buffers)


def as_ragged(rows: list[Any]) -> Ragged:
    """Return rows, which are all bytes or all arrays, as one column."""
    offsets = offsets_of(np, np.array(list(map(len, rows)), np.int64))
    if all(isinstance(row, bytes | bytearray) for row in rows):
        return Ragged(offsets, np.frombuffer(b"".join(rows), np.uint8))
    return Ragged(
        offsets, np.concatenate([row for row in rows if len(row)] or [np.zeros(0, np.uint8)])
    )
