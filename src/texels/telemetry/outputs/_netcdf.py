"""The writer of netCDF files."""

import re
from typing import ClassVar

import numpy as np

from texels.io import NetcdfGroup, NetcdfVariable, append_netcdf
from texels.telemetry.decoding._exports import ExportTable, variables_of
from texels.telemetry.definitions._model import UniqueNames
from texels.telemetry.outputs._staged import StagedFile

VARIABLE_OVERHEAD = 256  # the bytes that a variable of a batch takes, besides its values


class NetcdfWriter:
    """A `TableWriter` that opens its file at each flush, so that HDF5 keeps no caches."""

    suffix: ClassVar[str] = ".nc"
    copies: ClassVar[int] = 2

    def __init__(self, file: StagedFile) -> None:
        self._file, self.buffered_bytes, self._title = file, 0, ""
        self._batches: list[dict[str, NetcdfVariable]] = []

    def add(self, table: ExportTable) -> None:
        self._title, variables = table.name, variables_of(table)
        self._batches.append(variables)
        self.buffered_bytes += sum(v.values.nbytes + VARIABLE_OVERHEAD for v in variables.values())

    def flush(self) -> None:
        if not self._batches:
            return
        batches, self._batches, self.buffered_bytes = self._batches, [], 0
        first, contents = batches[0], NetcdfGroup({"title": self._title})
        legal = _legal_names([*first, *(name for v in first.values() for name in v.dimensions)])
        for name, (dimensions, _, attributes) in first.items():
            values = np.concatenate([batch[name].values for batch in batches])
            if "sample_dimension" in attributes:
                attributes = {"sample_dimension": legal[attributes["sample_dimension"]]}
            axes = tuple(legal[dimension] for dimension in dimensions)
            contents.variables[legal[name]] = NetcdfVariable(axes, values, attributes)
        with self._file.naming_errors():
            append_netcdf(self._file.temporary, contents)

    def close(self) -> None:
        self.flush()


def _legal_names(names: list[str]) -> dict[str, str]:
    """Map each name of a variable or dimension to a distinct one that netCDF allows."""
    taken = UniqueNames()
    return {
        name: taken.claim(re.sub(r"^\W|[/\x00-\x1f\x7f]|\s$|^$", "_", name))
        for name in dict.fromkeys(names)
    }
