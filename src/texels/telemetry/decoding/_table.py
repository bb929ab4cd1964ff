"""What `decode` gives: a `Table` for each kind of packet, in `Packets`."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from texels.runtime import to_host
from texels.telemetry.decoding._columns import map_values
from texels.telemetry.definitions._model import Container, Enumeration

if TYPE_CHECKING:
    from texels.telemetry._report import Report
    from texels.telemetry.decoding._selection import Selection
    from texels.telemetry.framing._index import Index


def _missing(what: str, name: object, names: Mapping[str, Any]) -> KeyError:
    close = difflib.get_close_matches(str(name), list(names), n=3) or list(names)[:8]
    return KeyError(f"there is no {what} {name!r}; there are {', '.join(close) or 'none'}")


class Table(Mapping[str, Any]):
    """The columns of one kind of packet, by name, with a row for each packet.

    A column is an array; a `Ragged`, where its length varies; or a masked array, where only some
    packets have it. An enumeration gives its labels, and "" for a value that has none. `raw` has
    every column as it was sent.
    """

    def __init__(
        self,
        container: Container,
        columns: dict[str, tuple[Any, Any]],
        raw: bool,
        index: Index,
        packets: Selection,
    ) -> None:
        self.name, self.description, self.rows = container.name, container.description, packets.size
        names = [name for name in container.parameters if name in columns]
        self.raw: Mapping[str, Any] = {name: columns[name][0] for name in names}
        self._values = {name: columns[name][1] for name in names}
        self._parameters, self._is_raw, self._picked = container.parameters, raw, packets.rows
        self._places = index._at, index._base, index._first, index.report._files
        self._texts: dict[str, Any] = {}

    def _labels(self, name: str) -> tuple[str, ...] | None:
        meaning = self._parameters[name].meaning
        return meaning.labels if isinstance(meaning, Enumeration) and not self._is_raw else None

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise _missing(f"column of {self.name} called", name, self._values)
        if (labels := self._labels(name)) is None:
            return self._values[name]

        def spell(codes: np.ndarray) -> np.ndarray:
            text = np.array([*labels, ""])[np.asarray(codes)]
            return np.ma.MaskedArray(text, codes.mask) if np.ma.isMA(codes) else text

        if name not in self._texts:
            self._texts[name] = map_values(spell, self._values[name])
        return self._texts[name]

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
        rows = np.arange(self.rows) if self._picked is None else to_host(self._picked)
        return rows + self._places[2]

    @cached_property
    def _located(self) -> tuple[np.ndarray, np.ndarray]:
        at, base, first, files = self._places
        return files.locate(at[self.packet_index - first] + base)

    @property
    def offset(self) -> np.ndarray:
        """Each packet's first byte in its file."""
        return self._located[1]

    @property
    def file(self) -> np.ndarray:
        """The place of each packet's file in the list that was given."""
        return self._located[0]

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one. A calibrated field's raw values have none."""
        found = (self._parameters[name] for name in self)
        return {p.name: p.unit for p in found if p.unit and not (self._is_raw and p.meaning)}

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: about for name in self if (about := self._parameters[name].description)}

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`, with units and descriptions in each field's metadata."""
        from texels.telemetry.decoding._exports import to_arrow

        return to_arrow(self)

    def to_pandas(self) -> Any:
        """A `DataFrame` by packet index, with units in `attrs`. Lists stay in Arrow's memory."""
        from texels.telemetry.decoding._exports import to_pandas

        return to_pandas(self)

    def to_xarray(self) -> Any:
        """A `Dataset` along `packet`. Ragged columns are CF's contiguous ragged arrays."""
        from texels.telemetry.decoding._exports import to_xarray

        return to_xarray(self)


class Packets(Mapping[str, Table]):
    """A `Table` for each kind of packet that occurs, by name, and the `report` on the rest.

    A table named after its APID, such as "apid81", is also found by the number.
    """

    def __init__(self, tables: dict[str, Table], report: Report) -> None:
        self._tables, self.report = tables, report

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
        return f"<Packets: {tables or 'none'}; {self.report}>"
