"""The writer of netCDF files."""

import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from texels.telemetry.decoding._exports import ExportTable, variables_of
from texels.telemetry.definitions._model import UniqueNames


def _netcdf_name(name: str) -> str:
    return re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", name)


class NetcdfWriter:
    """A `TableWriter` that opens its file at each flush, so that HDF5 keeps no caches."""

    suffix: ClassVar[str] = ".nc"
    copies: ClassVar[int] = 2

    def __init__(self, path: Path) -> None:
        self.path, self.buffered_bytes, self.title = path, 0, ""
        self.batches: list[Any] = []

    def add(self, table: ExportTable) -> None:
        self.title = table.name
        self.batches.append(variables_of(table))
        self.buffered_bytes += sum(
            variable.values.nbytes + 256 for variable in self.batches[-1].values()
        )

    def flush(self) -> None:
        import h5netcdf

        if not self.batches:
            return
        batches, self.batches, self.buffered_bytes = self.batches, [], 0
        with h5netcdf.File(self.path, "a" if self.path.exists() else "w") as file:
            file.attrs["title"], names = self.title, UniqueNames()
            starts: dict[str, int] = {}
            for name, (dimensions, _, attributes) in batches[0].items():
                values = np.concatenate([batch[name].values for batch in batches])
                axes, column = list(map(_netcdf_name, dimensions)), names.claim(_netcdf_name(name))
                values, attributes = _storable(values, attributes)
                if column not in file.variables:
                    _create(file, column, axes, values, attributes)
                if axes[0] not in starts:
                    starts[axes[0]] = file.dimensions[axes[0]].size
                    file.resize_dimension(axes[0], starts[axes[0]] + len(values))
                if values.size:
                    file.variables[column][starts[axes[0]] :] = values

    def close(self) -> None:
        """Do nothing, since the file is open only during a flush."""


def _storable(values: np.ndarray, attributes: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    if values.dtype.kind == "M":
        timing = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
        return values.view(np.int64), attributes | timing
    if values.dtype.kind == "b":
        return values.view(np.int8), attributes | {"dtype": "bool"}
    if values.dtype.kind in "TU":
        texts = [text.replace("\0", "\\x00") for text in values.ravel().tolist()]
        return np.array(texts, object).reshape(values.shape), attributes
    return values.astype(np.float32) if values.dtype == np.float16 else values, attributes


def _create(
    file: Any, name: str, axes: list[str], values: np.ndarray, attributes: dict[str, Any]
) -> None:
    import h5py

    for axis, length in zip(axes, (None, *values.shape[1:]), strict=True):
        if axis not in file.dimensions:
            file.dimensions[axis] = length
    dtype = h5py.string_dtype() if values.dtype == object else values.dtype
    row = values.itemsize * int(np.prod(values.shape[1:]))
    chunks = max(min(max(len(values), 256), (1 << 18) // max(row, 1)), 1), *values.shape[1:]
    variable = file.create_variable(
        name, tuple(axes), dtype, chunks=tuple(max(n, 1) for n in chunks)
    )
    variable.attrs.update(attributes)
