"""Grids from the variables of a netCDF file."""

import io
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from texels.io import FormatError, PathLike, is_plain_file, read_bytes, uncompressed_name
from texels.texture.files._grids import grid_from_xarray

_SUFFIXES = ".nc", ".nc3", ".nc4", ".cdf", ".netcdf"
_NETCDF_3 = b"CDF\x01", b"CDF\x02"
_UNWRITTEN = 9.969209968386869e36  # what netCDF leaves in floats that were never written


def is_netcdf(path: PathLike) -> bool:
    return uncompressed_name(path).suffix.lower() in _SUFFIXES


def grid_from_netcdf(
    path: PathLike, variables: Sequence[str], ndim: int | None
) -> tuple[np.ndarray, list[np.ndarray], list[str]]:
    """Read the values with a last axis of channels, the axes, and the names of axes and channels.

    The channels are the variables, at each index of any dimensions after the first `ndim`.
    """
    import xarray as xr

    source = path if is_plain_file(path) else io.BytesIO(read_bytes(path))
    try:
        with nullcontext(source) if isinstance(source, io.BytesIO) else open(source, "rb") as file:
            # The C library reads the missing part of a netCDF-3 file as zeros. SciPy refuses it.
            engine = "scipy" if file.read(4) in _NETCDF_3 else None
            file.seek(0)
        with xr.open_dataset(
            source, engine=engine, decode_coords="all", decode_timedelta=True
        ) as data:
            grids = [str(name) for name, array in data.items() if array.ndim]
            chosen = list(variables) or (grids if len(grids) == 1 else [])
            arrays = [data[name].load() for name in chosen if name in grids]
    except (OSError, ValueError, KeyError, IndexError, RuntimeError) as error:
        causes = {"backends": "it has no netCDF header", "size": "it is cut short or damaged"}
        cause = next((text for word, text in causes.items() if word in str(error)), error)
        raise FormatError(f"{path} cannot be read as netCDF: {cause}") from None
    if not arrays or len(arrays) < len(chosen):
        raise ValueError(f"choose with --variable among those of {path}: {', '.join(grids)}")
    dims = arrays[0].dims
    for array in arrays[1:]:
        if set(array.dims) != set(dims):
            raise ValueError(
                f"{array.name} is on {array.dims} but {arrays[0].name} is on {dims}: "
                "sample them one at a time"
            )
    axes = grid_from_xarray(arrays[0], ndim)[1]
    values = np.stack([array.transpose(*dims).values for array in arrays], len(axes))
    if values.dtype.kind == "f":
        values[values == _UNWRITTEN] = np.nan
    names = [_with_unit(str(name), arrays[0][name]) for name in dims[: len(axes)]]
    for array in arrays:
        for index in np.ndindex(values.shape[len(axes) + 1 :]):
            names.append(_with_unit("_".join(map(str, (array.name, *index))), array))
    return values.reshape(*values.shape[: len(axes)], -1), axes, names


def _with_unit(name: str, array: Any) -> str:
    unit = "s" if array.dtype.kind == "m" else str(array.attrs.get("units", ""))
    return f"{name} [{unit}]" if unit.strip("1 ") else name
