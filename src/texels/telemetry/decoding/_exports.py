"""Tables as Arrow, pandas and xarray hold them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texels.bits import Ragged
from texels.telemetry.decoding._columns import map_values, on_host
from texels.telemetry.definitions._model import Instant, Names

if TYPE_CHECKING:
    from texels.telemetry.decoding._table import Table


class Column(NamedTuple):
    """Host values. With `labels`, they are places among those, or -1."""

    name: str
    values: Any
    notes: dict[str, str]
    labels: tuple[str, ...] | None = None
    binary: bool = False


def columns_of(table: Table) -> Iterator[Column]:
    """Where each packet was, then the fields. An enumeration's raw values follow its labels."""
    names, units, about = Names(dict.fromkeys(table, 1)), table.units, table.descriptions
    yield Column(names.claim("packet_index"), table.packet_index, {})
    if len(table._places[3].names) > 1:
        yield Column(names.claim("packet_file"), np.array(table.file), {})
    yield Column(names.claim("packet_offset"), table.offset, {"units": "byte"})
    for name in table:
        parameter, values, labels = (
            table._parameters[name],
            table._values[name],
            table._labels(name),
        )
        values = on_host(values)
        if isinstance(parameter.meaning, Instant) and not table._is_raw:
            values = map_values(lambda ticks: ticks.view("datetime64[ns]"), values)
        notes = {"units": units.get(name), "long_name": about.get(name)}
        kept = {key: note for key, note in notes.items() if note}
        yield Column(name, values, kept, labels, parameter.binary)
        if labels is not None:
            yield Column(names.claim(f"{name}_raw"), on_host(table.raw[name]), kept)


def _arrow(column: Column, values: Any) -> Any:
    import pyarrow as pa

    if isinstance(values, Ragged):
        inner, offsets = values.values, pa.array(values.offsets)
        if column.binary and not isinstance(inner, Ragged) and inner.ndim == 1:
            buffers = [None, offsets.buffers()[1], pa.py_buffer(inner)]
            return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)
        return pa.LargeListArray.from_arrays(offsets, _arrow(column, inner))
    data, mask = np.asarray(values), np.ma.getmaskarray(values) if np.ma.isMA(values) else None
    if data.ndim == 1:
        if column.labels is not None:
            codes = pa.array(data, mask=data < 0 if mask is None else mask | (data < 0))
            return pa.DictionaryArray.from_arrays(codes, pa.array(column.labels, pa.string()))
        if data.dtype.kind in "TU":
            return pa.array(data.tolist(), pa.string(), mask=mask)
        return pa.array(data.astype(np.float32) if data.dtype == np.float16 else data, mask=mask)
    rows, width, *rest = data.shape
    if column.binary and not rest:
        valid = None if mask is None else pa.array(~mask[:, 0]).buffers()[1]
        buffers = [valid, pa.py_buffer(np.ascontiguousarray(data))]
        return pa.Array.from_buffers(pa.binary(width), rows, buffers)
    inner = _arrow(column, values.reshape(rows * width, *rest))
    if not width:
        return pa.LargeListArray.from_arrays(np.zeros(rows + 1, np.int64), inner)
    return pa.FixedSizeListArray.from_arrays(inner, width)


def to_arrow(table: Table) -> Any:
    import pyarrow as pa

    columns = list(columns_of(table))
    arrays = [_arrow(column, column.values) for column in columns]
    pairs = zip(columns, arrays, strict=True)
    fields = [pa.field(c.name, array.type, metadata=c.notes or None) for c, array in pairs]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, {"name": table.name}))


def to_pandas(table: Table) -> Any:
    import pandas as pd

    frame = {}
    for column in columns_of(table):
        values = column.values
        if isinstance(values, Ragged) or values.ndim > 1:
            values = pd.arrays.ArrowExtensionArray(_arrow(column, values))
        elif column.labels is not None:
            values = pd.Categorical.from_codes(np.ma.filled(values, -1), list(column.labels))
        elif np.ma.isMA(values) or values.dtype.kind == "T":
            values = pd.arrays.ArrowExtensionArray(_arrow(column, values))
        frame[column.name] = values
    position = next(iter(frame))
    result = pd.DataFrame(frame, pd.Index(frame.pop(position), name=position), copy=False)
    result.attrs.update(name=table.name, units=table.units, descriptions=table.descriptions)
    return result


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray
    notes: dict[str, str]


def variables_of(table: Table) -> dict[str, Variable]:
    """Plain arrays. NAME_count has ragged rows' lengths, and NAME_present marks optional rows."""
    columns, found = list(columns_of(table)), {}
    names = Names({column.name: 1 for column in columns})
    for name, values, notes, labels, _ in columns:
        along = "packet"
        while isinstance(values, Ragged):
            inner, count = names.claim(f"{name}_sample"), names.claim(f"{name}_count")
            found[count] = Variable((along,), np.diff(values.offsets), {"sample_dimension": inner})
            along, values = inner, values.values
        dimensions = along, *(names.claim(f"{name}_{k}") for k in range(1, values.ndim))
        data = (
            np.asarray(values)
            if labels is None
            else np.array([*labels, ""])[np.ma.filled(values, -1)]
        )
        found[name] = Variable(dimensions, data, notes)
        if np.ma.isMA(values):
            present = ~np.ma.getmaskarray(values)
            found[names.claim(f"{name}_present")] = Variable(dimensions, present, {})
            if data.dtype.kind in "fM":
                blank = np.array("NaN" if data.dtype.kind == "f" else "NaT", data.dtype)
                found[name] = Variable(dimensions, np.where(present, data, blank), notes)
    return found


def to_xarray(table: Table) -> Any:
    import xarray as xr

    variables = {name: tuple(variable) for name, variable in variables_of(table).items()}
    places = list(variables)[: 2 + (len(table._places[3].names) > 1)]
    return xr.Dataset(variables, attrs={"title": table.name}).set_coords(places)
