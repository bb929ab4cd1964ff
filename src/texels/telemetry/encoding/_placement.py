"""`Placer`, which finds where the given values go in many packets at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from texels.bits import Field, Ragged, element_starts, field_bits, offsets_of, owners
from texels.runtime import CPU, Native
from texels.telemetry.decoding._engineering import engineering_values
from texels.telemetry.decoding._scope import Scope
from texels.telemetry.definitions._model import (
    BYTE,
    DiscreteLookup,
    DynamicValue,
    Entry,
    EntryGroup,
    IntegerValue,
    Parameter,
    Reference,
    Seek,
    parameters_in,
)
from texels.telemetry.encoding._inverse import raw_values, string_buffers


class Placed(NamedTuple):
    """Numbers from `field_bits`, and their bits in their rows' packets.

    `rows` is `None` if there is one row for each packet. With `offsets`, each row has a run.
    """

    name: str
    field: Field
    bit_order: str
    rows: np.ndarray | None
    bit: Any
    numbers: np.ndarray
    offsets: np.ndarray | None = None


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Make an error name the field that it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error).removeprefix(name).lstrip(":, ")
        raise ValueError(f"{name} cannot be encoded: {message}") from None


class Placer(Scope):
    """Steps through entries with a row for each occurrence, as a `Walker` does when decoding.

    It is also the `Scope` in which conditions and sizes are evaluated, from the given values.
    `columns` holds engineering values, except for the names in `are_raw`.
    """

    def __init__(
        self,
        columns: dict[str, Any],
        are_raw: set[str],
        size: int,
        parent: Placer | None = None,
        owner: Any = None,
    ) -> None:
        self.columns, self.are_raw, self.size = columns, are_raw, size
        self.outer, self.owner, self.device, self.xp, self.short = parent, owner, CPU, np, None
        self.known: dict[str, tuple[Parameter, Any, Any]] = {}  # raw values, and where present
        self.placed: list[Placed] = []
        self.cursor: Any = 0
        self.extent: Any = 0
        self.origin: Any = 0  # the container's start, or `None` where that is not known yet

    def constant(self, reference: Reference) -> None:
        return None

    def fetch(
        self, reference: Reference, transform: Callable[[Any], Native] = lambda values: values
    ) -> tuple[Native, Native | bool]:
        if reference.remote:
            if (given := reference.initial) is None:
                raise ValueError(f"it depends on {reference.name}, which is in another packet")
            return transform(np.broadcast_to(given, self.size)), True
        if reference.alternatives:
            return self._fetch_first_present(reference, transform)
        if reference.name not in self.known:
            if self.outer is None:
                raise ValueError(f"it depends on {reference.name}, which is not known before it")
            values, present = self.outer.fetch(reference, transform)
            return values[self.owner], present is True or present[self.owner]  # type: ignore[index]
        parameter, raw, present = self.known[reference.name]
        if reference.element is not None:
            raw = np.array(
                [row.flat[reference.element] if reference.element < row.size else 0 for row in raw]
            )
        return transform(
            engineering_values(self, parameter, raw) if reference.calibrated else raw
        ), present

    def place(self, entries: tuple[Entry, ...]) -> Placer:
        for entry in entries:
            if isinstance(entry, EntryGroup):
                self._group(entry)
            elif isinstance(entry, Seek):
                self._seek(entry)
            elif not entry.formula:
                with naming(entry.name or "a fill field"):
                    self._parameter(entry)
            self.extent = np.maximum(self.extent, self.cursor)
        return self

    def _integers(self, value: IntegerValue) -> np.ndarray:
        numbers: np.ndarray = self.integers(value)
        if self.short is not None:
            raise ValueError(
                f"its size or place is not a whole number in row {self.short.argmax()}"
            )
        return numbers

    def _require_counts(self, given: np.ndarray, stated: Any, unit: str) -> None:
        if isinstance(stated, int | DynamicValue | DiscreteLookup):
            wanted = self._integers(stated)
            if (wrong := given != wanted).any():
                source = stated.source.name if isinstance(stated, DynamicValue) else "the plan"
                row = wrong.argmax()
                raise ValueError(
                    f"row {row} has {given[row]} {unit}, but by {source} it has {wanted[row]}"
                )

    def _seek(self, seek: Seek) -> None:
        if seek.anchor == "end" or (seek.anchor == "start" and self.origin is None):
            raise ValueError(
                "a location from containerEnd, or from outside a repeat, cannot be encoded"
            )
        bits = seek.bits if isinstance(seek.bits, int) else self._integers(seek.bits)
        self.cursor = (self.origin if seek.anchor == "start" else self.cursor) + bits
        if np.any(self.cursor < 0):
            raise ValueError("a location before the start of its container cannot be encoded")

    def _parameter(self, parameter: Parameter) -> None:
        name, field = parameter.name, parameter.field
        if field.kind == "pad":
            if isinstance(parameter.count, DynamicValue):
                self.cursor = self.cursor + self._integers(parameter.count) * field.total_bits
            return
        if (column := self.columns.get(name)) is None:
            raise ValueError("there is no column for it")
        if np.ma.is_masked(column):
            raise ValueError("a value is masked in a packet that must have it")
        column = column if isinstance(column, Ragged) else np.asarray(column)
        if parameter.conversion and name not in self.are_raw:
            column = raw_values(self, parameter, column)
        self.known[name] = parameter, column, True
        if parameter.text:
            column = self._padded(
                parameter,
                string_buffers(
                    parameter,
                    parameter.text,
                    column.values if isinstance(column, Ragged) else column,
                ),
            )
        elif parameter.codec:
            encode = parameter.codec.encode
            column = (
                Ragged(column.offsets, encode(column.values))
                if isinstance(column, Ragged)
                else encode(column)
            )
        is_bytes = field.kind == "bytes" or parameter.size is not None
        element = BYTE if is_bytes else replace(field, shape=(), offset=None)
        offsets, values = self._runs(parameter, column)
        numbers, start = field_bits(name, element, values).reshape(-1), self.cursor
        if parameter.is_fixed:
            bits: Any = field.total_bits
        elif parameter.size is None:
            bits = np.diff(offsets) * element.bits
            self._require_counts(bits // field.total_bits, parameter.count, "elements")
        else:
            self._require_counts(8 * np.diff(offsets), parameter.size, "bits")
            bits = 8 * np.diff(offsets)
        if (
            field.kind == "bytes" and field.bits % 8
        ):  # The odd bits are the low ones of the first byte.
            rows = numbers.reshape(self.size, -1)
            if field.shape or parameter.bit_order != "msb" or (rows[:, 0] >> field.bits % 8).any():
                raise ValueError(f"it does not fit in {field.bits} bits")
            first = Field("unsigned", field.bits % 8)
            self.placed.append(Placed(name, first, "msb", None, start, rows[:, 0]))
            numbers, start, offsets = (
                rows[:, 1:].reshape(-1),
                start + first.bits,
                offsets - np.arange(self.size + 1),
            )
        self.placed.append(
            Placed(name, element, parameter.bit_order, None, start, numbers, offsets)
        )
        self.cursor = self.cursor + bits

    def _runs(self, parameter: Parameter, column: Any) -> tuple[Any, np.ndarray]:
        """Return the offsets of each row's elements, or `None` if it has one, and the elements."""
        field = parameter.field
        shape = field.shape + ((-(-field.bits // 8),) if field.kind == "bytes" else ())
        if isinstance(column, Ragged):
            if parameter.is_fixed and (column.lengths != math.prod(shape)).any():
                raise ValueError(f"each row must have {math.prod(shape)} elements")
            offsets = np.asarray(column.offsets, np.int64) * math.prod(column.values.shape[1:])
            return offsets, column.values
        if (column.shape[1:] != shape) if parameter.is_fixed else column.ndim < 2:
            raise ValueError(
                f"each row must have shape {shape if parameter.is_fixed else '(n,)'}, not {column.shape[1:]}"
            )
        return np.arange(self.size + 1) * math.prod(
            column.shape[1:]
        ) if column.ndim > 1 else None, column

    def _padded(self, parameter: Parameter, buffers: Ragged) -> Ragged:
        """Pad strings with zeros to the size of their buffers, if that is stated."""
        if parameter.field.kind == "bytes":
            sizes = np.full(len(buffers), parameter.field.bits // 8)
        elif parameter.size is not None:
            sizes = self._integers(parameter.size) // 8
        elif isinstance(parameter.count, DynamicValue):
            sizes = self._integers(parameter.count)
        else:
            return buffers
        if (buffers.lengths > sizes).any():
            raise ValueError("a string is longer than its buffer")
        offsets, owner = offsets_of(np, sizes), owners(np, buffers.lengths)
        values = np.zeros(offsets[-1], np.uint8)
        values[element_starts(np, offsets, buffers.offsets, owner, 1)] = buffers.values
        if len(buffers) != self.size and not parameter.is_fixed:
            raise ValueError("a varying number of strings is not supported")
        return Ragged(offsets[:: max(len(buffers) // max(self.size, 1), 1)], values)

    def _group(self, group: EntryGroup) -> None:
        names = [p.name for p in parameters_in(group.entries) if not p.formula]
        with naming(names[0] if names else "a group"):
            counts = self._integers(1 if group.count is None else group.count)
            if group.condition is not None:
                counts = counts * self.evaluate(group.condition)
            if (counts < 0).any():
                raise ValueError("its count is negative")
        owner, columns = owners(np, counts), {}
        for name in filter(self.columns.__contains__, names):
            with naming(name):
                columns[name] = self._occurrences(group, self.columns[name], counts, owner)
        inner = Placer(columns, self.are_raw, len(owner), self, owner)
        cursor = np.broadcast_to(self.cursor, self.size).astype(np.int64)
        if not group.container:
            is_known = group.count is None and self.origin is not None
            inner.origin = (self.origin - cursor)[owner] if is_known else None
        if is_placed := bool(len(owner)):
            inner.place(group.entries)
        pitches = (
            np.broadcast_to(inner.extent if group.container else inner.cursor, len(owner))
            + group.gap
        )
        before, first_rows = offsets_of(np, pitches), offsets_of(np, counts)
        starts = cursor[owner] + before[:-1] - before[first_rows[:-1]][owner]
        for one in inner.placed:
            rows = slice(None) if one.rows is None else one.rows
            self.placed.append(one._replace(rows=owner[rows], bit=one.bit + starts[rows]))
        self.extent = np.broadcast_to(self.extent, self.size).astype(np.int64)
        np.maximum.at(self.extent, owner, starts + inner.extent)
        self.cursor = cursor + np.diff(before[first_rows]) - (counts > 0) * group.gap
        present: Any
        last = np.maximum(first_rows[1:] - 1, 0)
        for parameter in parameters_in(group.entries):
            _, raw, present = inner.known.get(parameter.name, (parameter, None, True))
            if not is_placed:
                self.known[parameter.name] = parameter, np.zeros(self.size, int), counts > 0
            elif isinstance(raw, np.ndarray):
                self.known[parameter.name] = (
                    parameter,
                    raw[last],
                    (counts > 0) & (present is True or present[last]),
                )

    def _occurrences(
        self, group: EntryGroup, column: Any, counts: np.ndarray, owner: np.ndarray
    ) -> Any:
        """Turn a row for each row of this scope into a row for each occurrence of a group."""
        if group.count is None:
            if not isinstance(column, Ragged):
                return column[owner]
            if column.lengths[counts == 0].any():
                raise ValueError("it has values in a packet whose condition leaves it out")
            return Ragged(np.append(column.offsets[owner], column.offsets[-1]), column.values)
        if isinstance(column, Ragged):
            self._require_counts(column.lengths, group.count, "elements")
            return column.values
        self._require_counts(np.full(self.size, (*column.shape, 0)[1]), group.count, "elements")
        return column.reshape(len(owner), *column.shape[2:])
