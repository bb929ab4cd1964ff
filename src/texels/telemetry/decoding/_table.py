"""The results of `decode`: `Packets`, which holds a `Table` for each packet type."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from texels.runtime import to_host
from texels.telemetry._report import Report
from texels.telemetry.decoding._alarms import count_levels
from texels.telemetry.decoding._columns import map_values, on_host
from texels.telemetry.decoding._exports import (
    ExportColumn,
    ExportTable,
    to_arrow,
    to_pandas,
    to_xarray,
)
from texels.telemetry.decoding._selection import Selection
from texels.telemetry.definitions._model import (
    LEVELS,
    AbsoluteTime,
    Container,
    Enumeration,
    UniqueNames,
)
from texels.telemetry.framing._index import Index


def _missing(what: str, name: object, names: Mapping[str, Any]) -> KeyError:
    close = difflib.get_close_matches(str(name), list(names), n=3) or list(names)[:8]
    return KeyError(f"there is no {what} {name!r}; there are {', '.join(close) or 'none'}")


def _labelled(labels: tuple[str, ...], column: Any) -> Any:
    """Return a column of codes as their labels."""

    def to_labels(codes: np.ndarray) -> np.ndarray:
        text = np.array([*labels, ""])[np.asarray(codes)]
        return np.ma.MaskedArray(text, np.ma.getmaskarray(codes)) if np.ma.isMA(codes) else text

    return map_values(to_labels, column)


class Table(Mapping[str, Any]):
    """The columns of one kind of packet, by name, with a row for each packet.

    A column is an array; a `Ragged`, where its length varies; or a masked array, where only some
    packets have it. An enumeration gives its labels, and "" for a value that has none. `raw` has
    every column as it was sent.

    >>> import texels as tx
    >>> plan = tx.telemetry.Plan({81: tx.Layout({"mode": "u4", "level": "i12"})})
    >>> table = tx.telemetry.decode(bytes.fromhex("0051c0000001 2ffa"), plan)["apid81"]
    >>> table.rows, table["mode"].tolist(), table.offset.tolist()
    (1, [2], [0])
    >>> table.packet_index.tolist(), table.file.tolist(), table.raw["level"].tolist()
    ([0], [0], [-6])
    >>> dict(table.units), dict(table.descriptions), dict(table.alarms)
    ({}, {}, {})
    """

    def __init__(
        self,
        container: Container,
        columns: dict[str, tuple[Any, Any, Any]],
        raw: bool,
        index: Index,
        packets: Selection,
    ) -> None:
        self.name, self.description, self.rows = container.name, container.description, packets.size
        self._columns = columns
        self._parameters, self._is_raw, self._index_rows = container.parameters, raw, packets.rows
        # The index itself is not kept, since it would keep the source's bytes alive.
        self._files, self._first_packet = index.report._files, index._first_packet
        self._starts = index._columns.offset if index._origin is None else index._origin
        self._position = index._position if index._origin is None else 0
        self._limits = container.limits
        self._levels = {name: columns[name][2] for name in container.limits if name in columns}
        self._label_columns: dict[str, Any] = {}

    @cached_property
    def _values(self) -> dict[str, Any]:
        return {name: self._columns[name][1] for name in self._parameters if name in self._columns}

    @cached_property
    def raw(self) -> Mapping[str, Any]:
        """Every column as it was sent, before calibration and labels."""
        return {name: self._columns[name][0] for name in self._values}

    def _labels(self, name: str) -> tuple[str, ...] | None:
        """Return the labels that a column's values index, or `None` if they are not codes."""
        conversion = self._parameters[name].conversion
        return (
            conversion.labels if isinstance(conversion, Enumeration) and not self._is_raw else None
        )

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise _missing(f"column of {self.name} called", name, self._values)
        if (labels := self._labels(name)) is None:
            return self._columns[name][1]

        if name not in self._label_columns:
            self._label_columns[name] = _labelled(labels, self._values[name])
        return self._label_columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self.rows:,} packets, {len(self):,} columns>"

    @cached_property
    def packet_index(self) -> np.ndarray:
        """Each packet's position among all those of the source, from 0."""
        rows = np.arange(self.rows) if self._index_rows is None else to_host(self._index_rows)
        return rows + self._first_packet

    @cached_property
    def _located(self) -> tuple[np.ndarray, np.ndarray]:
        starts = to_host(self._starts)[self.packet_index - self._first_packet]
        return self._files.locate(starts + self._position)

    @property
    def offset(self) -> np.ndarray:
        """The offset of each packet in its file, in bytes."""
        return self._located[1]

    @property
    def file(self) -> np.ndarray:
        """The number of each packet's file in the list that was given, from 0."""
        return self._located[0]

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one. A calibrated field's raw values have none."""
        found = (self._parameters[name] for name in self)
        return {p.name: p.unit for p in found if p.unit and not (self._is_raw and p.conversion)}

    @property
    def descriptions(self) -> dict[str, str]:
        """The description of each column that has one."""
        return {name: text for name in self if (text := self._parameters[name].description)}

    @cached_property
    def alarms(self) -> Mapping[str, Any]:
        """The level of each value, for the columns that have alarms or a valid range.

        The levels are "normal", "watch", "warning", "distress", "critical", "severe" and "invalid".
        """
        return {name: _labelled(LEVELS, codes) for name, codes in self._levels.items()}

    def _export(self, alarms: bool = False) -> ExportTable:
        """Return the columns on the host. An enumeration's raw values follow its labels."""
        names, units, descriptions = (
            UniqueNames(dict.fromkeys(self, 1)),
            self.units,
            self.descriptions,
        )
        coordinates = [ExportColumn(names.claim("packet_index"), self.packet_index, {})]
        if len(self._files.names) > 1:
            coordinates.append(ExportColumn(names.claim("packet_file"), np.array(self.file), {}))
        coordinates.append(
            ExportColumn(names.claim("packet_offset"), self.offset, {"units": "byte"})
        )
        fields = []
        for name in self:
            parameter, labels = self._parameters[name], self._labels(name)
            values = on_host(self._values[name])
            if isinstance(parameter.conversion, AbsoluteTime) and not self._is_raw:
                values = map_values(lambda ticks: ticks.view("datetime64[ns]"), values)
            known = {"units": units.get(name), "long_name": descriptions.get(name)}
            attributes = {key: text for key, text in known.items() if text}
            fields.append(ExportColumn(name, values, attributes, labels, parameter.binary))
            if labels is not None:
                raw = on_host(self.raw[name])
                fields.append(ExportColumn(names.claim(f"{name}_raw"), raw, attributes))
            if alarms and name in self._levels:
                fields.append(
                    ExportColumn(names.claim(f"{name}_alarm"), self._levels[name], {}, LEVELS)
                )
        return ExportTable(self.name, coordinates, fields)

    def to_arrow(self, alarms: bool = False) -> Any:
        """Return a `pyarrow.Table`, with units and descriptions in each field's metadata.

        With `alarms`, here and in the other exports, NAME_alarm follows each column that has them.

        >>> import texels as tx
        >>> plan = tx.telemetry.Plan({81: tx.Layout({"level": "u8"})})
        >>> table = tx.telemetry.decode(bytes.fromhex("0051c00000002a"), plan)["apid81"]
        >>> table.to_arrow()["level"].to_pylist()
        [42]
        """
        return to_arrow(self._export(alarms))

    def to_pandas(self, alarms: bool = False) -> Any:
        """Return a `DataFrame` by packet index, with units in `attrs` and lists as Arrow arrays.

        >>> import texels as tx
        >>> plan = tx.telemetry.Plan({81: tx.Layout({"level": "u8"})})
        >>> table = tx.telemetry.decode(bytes.fromhex("0051c00000002a"), plan)["apid81"]
        >>> table.to_pandas()["level"].tolist()
        [42]
        """
        frame = to_pandas(self._export(alarms))
        frame.attrs.update(name=self.name, units=self.units, descriptions=self.descriptions)
        return frame

    def to_xarray(self, alarms: bool = False) -> Any:
        """Return a `Dataset` along `packet`. Ragged columns are CF's contiguous ragged arrays.

        >>> import texels as tx
        >>> plan = tx.telemetry.Plan({81: tx.Layout({"level": "u8"})})
        >>> table = tx.telemetry.decode(bytes.fromhex("0051c00000002a"), plan)["apid81"]
        >>> table.to_xarray()["level"].dims
        ('packet',)
        """
        return to_xarray(self._export(alarms))


class Packets(Mapping[str, Table]):
    """A `Table` for each kind of packet that occurs, by name, and the `report` on the rest.

    A table named after its APID, such as "apid81", is also found by the number.

    >>> import texels as tx
    >>> tx.telemetry.decode(bytes.fromhex("0051c00000002a 0052c00000002b"))
    <Packets: 1 apid81, 1 apid82; no findings>
    >>> tx.telemetry.decode(bytes.fromhex("0051c00000002a")).alarms
    {}
    """

    def __init__(self, tables: dict[str, Table], report: Report) -> None:
        self._tables, self.report = tables, report

    @cached_property
    def alarms(self) -> dict[tuple[str, str, str], int]:
        """The number of values at each level above normal, by table, column and level."""
        return {
            (table.name, name, level): count
            for table in self.values()
            for name, codes in table._levels.items()
            for level, count in zip(LEVELS[1:], count_levels(codes)[1:].tolist(), strict=True)
            if count
        }

    def __getitem__(self, name: str | int) -> Table:
        key = name if isinstance(name, str) else f"apid{name}"
        if key not in self._tables:
            raise _missing("table of decoded packets called", name, self._tables)
        return self._tables[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        tables = ", ".join(f"{table.rows:,} {name}" for name, table in self.items())
        alarms = f"; {sum(self.alarms.values()):,} out of limits" if self.alarms else ""
        return f"<Packets: {tables or 'none'}; {self.report}{alarms}>"
