"""Conversion of a table's columns to Arrow, pandas and xarray."""

from typing import Any, NamedTuple

import numpy as np

from texels.bits import Ragged
from texels.io import NetcdfVariable
from texels.telemetry.definitions._model import UniqueNames


class ExportColumn(NamedTuple):
    """A column on the host. If it has `labels`, its values are indices into them, or -1."""

    name: str
    values: Any
    attributes: dict[str, str]
    labels: tuple[str, ...] | None = None
    binary: bool = False


class ExportTable(NamedTuple):
    """A table in the form that every export starts from.

    `coordinates` say where each packet was, starting with its index. `fields` follow them.
    """

    name: str
    coordinates: list[ExportColumn]
    fields: list[ExportColumn]

    @property
    def columns(self) -> list[ExportColumn]:
        return self.coordinates + self.fields


def _arrow_array(column: ExportColumn, values: Any) -> Any:
    """Return `values`, which are the column's or a level nested in them, as an Arrow array."""
    import pyarrow as pa

    if isinstance(values, Ragged):
        inner, offsets = values.values, pa.array(values.offsets)
        if column.binary and not isinstance(inner, Ragged) and inner.ndim == 1:
            buffers = [None, offsets.buffers()[1], pa.py_buffer(inner)]
            return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)
        return pa.LargeListArray.from_arrays(offsets, _arrow_array(column, inner))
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
    inner = _arrow_array(column, values.reshape(rows * width, *rest))
    if not width:
        return pa.LargeListArray.from_arrays(np.zeros(rows + 1, np.int64), inner)
    return pa.FixedSizeListArray.from_arrays(inner, width)


def to_arrow(table: ExportTable) -> Any:
    import pyarrow as pa

    columns = table.columns
    arrays = [_arrow_array(column, column.values) for column in columns]
    pairs = zip(columns, arrays, strict=True)
    fields = [pa.field(c.name, array.type, metadata=c.attributes or None) for c, array in pairs]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, {"name": table.name}))


def to_pandas(table: ExportTable) -> Any:
    import pandas as pd

    frame = {}
    for column in table.columns:
        values = column.values
        if isinstance(values, Ragged) or values.ndim > 1:
            values = pd.arrays.ArrowExtensionArray(_arrow_array(column, values))
        elif column.labels is not None:
            values = pd.Categorical.from_codes(np.ma.filled(values, -1), list(column.labels))
        elif np.ma.isMA(values) or values.dtype.kind == "T":
            values = pd.arrays.ArrowExtensionArray(_arrow_array(column, values))
        frame[column.name] = values
    position = next(iter(frame))
    return pd.DataFrame(frame, pd.Index(frame.pop(position), name=position), copy=False)


def variables_of(table: ExportTable) -> dict[str, NetcdfVariable]:
    """Return a table as rectangular arrays, by name.

    A ragged column gains NAME_count, with the length of each row. A masked one gains NAME_present.
    """
    columns, found = table.columns, {}
    names = UniqueNames({column.name: 1 for column in columns})
    for name, values, attributes, labels, _ in columns:
        dimension = "packet"
        while isinstance(values, Ragged):
            inner, count = names.claim(f"{name}_sample"), names.claim(f"{name}_count")
            found[count] = NetcdfVariable(
                (dimension,), np.diff(values.offsets), {"sample_dimension": inner}
            )
            dimension, values = inner, values.values
        dimensions = dimension, *(names.claim(f"{name}_{k}") for k in range(1, values.ndim))
        data = (
            np.asarray(values)
            if labels is None
            else np.array([*labels, ""])[np.ma.filled(values, -1)]
        )
        found[name] = NetcdfVariable(dimensions, data, attributes)
        if np.ma.isMA(values):
            present = ~np.ma.getmaskarray(values)
            found[names.claim(f"{name}_present")] = NetcdfVariable(dimensions, present, {})
            if data.dtype.kind in "fM":
                blank = np.array("NaN" if data.dtype.kind == "f" else "NaT", data.dtype)
                found[name] = NetcdfVariable(dimensions, np.where(present, data, blank), attributes)
    return found


def to_xarray(table: ExportTable) -> Any:
    import xarray as xr

    variables = {name: tuple(variable) for name, variable in variables_of(table).items()}
    coordinates = [column.name for column in table.coordinates]
    return xr.Dataset(variables, attrs={"title": table.name}).set_coords(coordinates)
