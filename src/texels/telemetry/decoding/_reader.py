"""`ColumnReader`, which reads located parameters into the columns of a table."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from texels.bits import Ragged, field_reader, offsets_of, over_nine
from texels.runtime import HOST, Call, Native, to_host
from texels.telemetry.decoding._alarms import alarm_levels
from texels.telemetry.decoding._columns import on_host
from texels.telemetry.decoding._engineering import engineering_values
from texels.telemetry.decoding._raw import Location, finish_raw, read_raw
from texels.telemetry.decoding._scope import InnerScope, Scope
from texels.telemetry.definitions._model import (
    AbsoluteTime,
    Calibration,
    Container,
    Enumeration,
    Limits,
    MathOperation,
    Parameter,
    Spline,
)
from texels.timestamps import NAT

# By name: the raw values, the engineering values, and any alarm levels.
Columns = dict[str, tuple[Any, Any, Any]]


class _FixedFields:
    """Fixed fields that share a base and a bit order, which are read in one pass over the packets."""

    def __init__(self, locations: list[Location], limits: dict[str, Limits]) -> None:
        self.first, self.parameters = locations[0], [location.parameter for location in locations]
        self.names = [parameter.name for parameter in self.parameters]
        self.needing_work = [
            p for p in self.parameters if p.conversion or p.text or p.codec or p.name in limits
        ]
        fields = tuple(location.parameter.field_at(location.offset) for location in locations)
        self.reader = field_reader(fields, self.first.parameter.bit_order)


class ColumnReader:
    """Reads columns as the caller's kind of array, and reports values that cannot be converted.

    `report(kind, detail, rows, values)` takes findings by their rows in the index.
    """

    def __init__(
        self,
        call: Call,
        data: Native,
        raw: bool,
        limits: dict[str, Limits],
        report: Callable[[str, str, Any, Any], None],
    ) -> None:
        self.call, self.xp, self.data, self.raw = call, call.xp, data, raw
        self.limits, self.report = limits, report

    def read_container(
        self, container: Container, scope: Scope, wanted: Collection[str]
    ) -> Columns:
        """Do as `read` does. For a container of fixed fields, the preparation is done only once."""
        if wanted is not container.parameters or "walk" not in container.cache:
            return self.read(scope, wanted)
        if "reading" not in container.cache:
            is_simple = not any(p.formula or p.digit_bits for p in container.parameters.values())
            locations: Any = list(scope.locations.values())
            is_simple &= len({location.parameter.bit_order for location in locations}) == 1
            container.cache["reading"] = is_simple and _FixedFields(locations, self.limits)
        if not (fields := container.cache["reading"]):
            return self.read(scope, wanted)
        return self._read_together(scope, fields)

    def read(self, scope: Scope, wanted: Collection[str]) -> Columns:
        """Return the wanted columns of a scope, with a row for each of its rows."""
        by_base: dict[tuple[int, str], list[Location]] = defaultdict(list)
        inner_scopes: dict[int, InnerScope] = {}
        columns: Columns = {}
        for name, location in scope.locations.items():
            if name not in wanted:
                continue
            if isinstance(location, InnerScope):
                inner_scopes[id(location)] = location
                continue
            if location.parameter.digit_bits:
                self._report_digits(scope, location)
            if formula := location.parameter.formula:
                columns[name] = self._convert(scope, location.parameter, scope.derive(formula))
            elif location.counts is None:
                by_base[id(location.base), location.parameter.bit_order].append(location)
            else:
                raw = read_raw(self.data, scope.packets, location)
                columns[name] = self._convert(scope, location.parameter, raw)
        for locations in by_base.values():
            columns |= self._read_together(scope, _FixedFields(locations, self.limits))
        for inner in inner_scopes.values():
            for name, (raw, value, levels) in self.read(inner.scope, wanted).items():
                outer = self._by_owner(inner, raw)
                columns[name] = (
                    outer,
                    outer if value is raw else self._by_owner(inner, value),
                    None if levels is None else on_host(self._by_owner(inner, levels)),
                )
        return columns

    def _read_together(self, scope: Scope, fields: _FixedFields) -> Columns:
        base = fields.first.base
        starts = scope.packets.byte_starts if base is None else base
        found = fields.reader.read(scope.device, self.data, starts, in_bytes=base is None)
        columns = {
            name: (column, column, None) for name, column in zip(fields.names, found, strict=True)
        }
        caller_takes_native = self.call.result(empty := self.data[:0]) is empty
        for parameter in fields.needing_work if caller_takes_native else fields.parameters:
            raw = finish_raw(parameter, columns[parameter.name][0])
            columns[parameter.name] = self._convert(scope, parameter, raw)
        return columns

    def _convert(self, scope: Scope, parameter: Parameter, raw: Any) -> tuple[Any, Any, Any]:
        """Return the raw and the engineering column as the caller gets them, and any alarm levels."""
        limits, conversion, levels = self.limits.get(parameter.name), parameter.conversion, None
        has_ranges = limits is not None and isinstance(conversion, Calibration)
        value = engineering_values(scope, parameter, raw) if has_ranges or not self.raw else raw
        if limits is not None:
            levels = alarm_levels(scope, limits, raw, value if has_ranges else raw)
        raw_result = raw if parameter.text else self._to_caller(raw)
        if self.raw or conversion is None:
            return raw_result, raw_result, levels
        return raw_result, self._checked(scope, parameter, raw, value), levels

    def _checked(self, scope: Scope, parameter: Parameter, raw: Any, value: Any) -> Any:
        """Report the values that could not be converted, and return the caller's column."""
        conversion = parameter.conversion
        before, after = (x.values if isinstance(x, Ragged) else x for x in (raw, value))
        if isinstance(conversion, Enumeration):
            self._report_values("label", "has no label", scope, parameter, raw, after < 0)
            return on_host(value)
        if isinstance(conversion, AbsoluteTime):
            self._report_values("range", "is no time", scope, parameter, raw, after == NAT)
            return self._to_caller(value, "datetime64[ns]")
        if isinstance(conversion, Calibration):
            calibrators = conversion.default, *(calibrator for _, calibrator in conversion.contexts)
            if any(isinstance(calibrator, Spline) for calibrator in calibrators):
                became_nan = (after != after) & (before == before)
                self._report_values(
                    "range", "is beyond its spline", scope, parameter, raw, became_nan
                )
            elif any(isinstance(calibrator, MathOperation) for calibrator in calibrators):
                undefined = ~self.xp.isfinite(after) & self.xp.isfinite(before)
                self._report_values("range", "has no calibration", scope, parameter, raw, undefined)
        return self._to_caller(value)

    def _report_digits(self, scope: Scope, location: Location) -> None:
        parameter = location.parameter
        as_bits = replace(parameter, field=replace(parameter.field, kind="unsigned"), codec=None)
        raw = read_raw(self.data, scope.packets, location._replace(parameter=as_bits))
        invalid = over_nine(raw.values if isinstance(raw, Ragged) else raw, parameter.digit_bits)
        self._report_values("digit", "has a BCD digit over 9", scope, parameter, raw, invalid)

    def _report_values(
        self, kind: str, problem: str, scope: Scope, parameter: Parameter, raw: Any, mask: Native
    ) -> None:
        """Add a finding for each element of a raw column at which the mask is true."""
        if not mask.any():
            return
        raw, elements = on_host(raw), np.flatnonzero(to_host(mask))
        if isinstance(raw, Ragged):
            rows, values = np.searchsorted(raw.offsets, elements, "right") - 1, raw.values[elements]
        else:
            rows, values = elements // (raw.size // len(raw)), raw.reshape(-1)[elements]
        index_rows = scope.packets.index_rows(scope.packet_rows(self.xp.asarray(rows)))
        self.report(kind, f"{parameter.name} = {{}} {problem}", index_rows, values)

    def _to_caller(self, column: Any, numpy_dtype: str | None = None) -> Any:
        """Return a column as the caller's kind of array. NumPy's are viewed as `numpy_dtype`."""
        if isinstance(column, Ragged):
            values = self._to_caller(column.values, numpy_dtype)
            return Ragged(self.call.result(column.offsets), values)
        result = self.call.result(column)
        return result.view(numpy_dtype) if numpy_dtype and self.call.placement == HOST else result

    def _by_owner(self, inner: InnerScope, column: Any) -> Any:
        """Turn a row for each occurrence of a group into a row for each row of the outer scope."""
        group, counts = inner.group, inner.counts
        if group.count is None and group.condition is None:
            return column
        offsets = offsets_of(self.xp, counts)
        if group.count is None:
            column, present = on_host(column), to_host(counts) > 0
            if isinstance(column, Ragged):
                return Ragged(column.offsets[to_host(offsets)], column.values)
            zeros = np.zeros((len(present), *column.shape[1:]), column.dtype)
            masked = np.ma.MaskedArray(zeros, True)
            masked[present] = column
            return masked
        if isinstance(group.count, int) and not isinstance(column, Ragged):
            return column.reshape(len(counts), group.count, *column.shape[1:])
        return Ragged(self.call.result(offsets), column)
