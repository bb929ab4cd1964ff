"""netCDF-4 files, written with HDF5's checksums so that a damaged one is never read in silence.

They are written through h5py. h5netcdf takes time in the square of the number of variables.
"""

from __future__ import annotations

import io
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texels.io._errors import FormatError
from texels.io._inputs import is_plain_file, printable, read_bytes
from texels.io._outputs import PathLike, atomic_output
from texels.runtime import uninterrupted

CHUNK_BYTES = 1 << 18
# netCDF's library takes these values for missing ones, in a variable that names no fill value.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_BOOKKEEPING = "CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"


class NetcdfVariable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray
    attributes: Mapping[str, Any] = {}


@dataclass
class NetcdfGroup:
    """The contents of a file, or of a group in one."""

    attributes: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, NetcdfVariable] = field(default_factory=dict)
    groups: dict[str, NetcdfGroup] = field(default_factory=dict)


def write_netcdf(path: PathLike, contents: NetcdfGroup) -> None:
    """Write a whole file. Ctrl-C waits until it is done."""
    with uninterrupted(), atomic_output(path) as temporary, _hdf5_file(temporary) as file:
        _write_group(file, contents, unlimited=False)


def append_netcdf(temporary: Path, contents: NetcdfGroup) -> None:
    """Add rows to a file from `atomic_output`, along the first dimension of every variable.

    The file is open only during the call. Every call must give the same variables.
    """
    with uninterrupted(), _hdf5_file(temporary) as file:
        _write_group(file, contents, unlimited=True)


def read_netcdf(path: PathLike) -> NetcdfGroup:
    """Read a file's attributes and its variables of numbers, without their dimensions' names."""
    import h5py

    with Path(path).open("rb") if is_plain_file(path) else io.BytesIO(read_bytes(path)) as stream:
        try:
            with h5py.File(stream, "r") as file:
                return _read_group(file)
        except (KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise FormatError(f"{path}: not a whole netCDF-4 file ({error})") from None


class _DeferringFile(io.FileIO):
    """A file that keeps what it could not write in memory, and remembers the first error.

    HDF5 crashes the process if a write fails while it is closing a file.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, buffer: Any) -> int:
        start, data, done = self.tell(), memoryview(buffer).cast("B"), 0
        try:
            while self.error is None and done < len(data):
                done += super().write(data[done:])
        except OSError as error:
            self.error = error
        if self.error is not None:
            self._unwritten.append((start, bytes(data)))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer).cast("B")
        size = super().readinto(target) or 0
        target[size:] = bytes(len(target) - size)
        for offset, data in self._unwritten:
            low, high = max(start, offset), min(start + len(target), offset + len(data))
            if low < high:
                target[low - start : high - start] = data[low - offset : high - offset]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def _hdf5_file(path: Path) -> Iterator[Any]:
    import h5py

    with _DeferringFile(path) as stream:
        # From version 1.10 of the format, the index of a variable's chunks has checksums too.
        options = {"libver": ("v110", "v110"), "track_order": True}
        with h5py.File(stream, "r+" if os.path.getsize(path) else "w", **options) as file:
            yield file
        if stream.error is not None:
            raise OSError(stream.error.errno, stream.error.strerror, str(path))


def _write_group(group: Any, contents: NetcdfGroup, unlimited: bool) -> None:
    _write_attributes(group, contents.attributes)
    variables = contents.variables
    growing = {v.dimensions[0] for v in variables.values() if unlimited and v.dimensions}
    lengths = {
        dimension: length
        for variable in variables.values()
        for dimension, length in zip(variable.dimensions, np.shape(variable.values), strict=True)
    }
    # A variable that is named after its dimension stands for it, so it must be there first.
    for name, length in lengths.items():
        if name in variables:
            _write_variable(group, name, variables[name], growing)
        else:
            _write_dimension(group, name, length, name in growing)
    for name, variable in variables.items():
        if name not in lengths:
            _write_variable(group, name, variable, growing)
    _attach_dimensions(group, {n: v.dimensions for n, v in variables.items() if n not in lengths})
    for name, inner in contents.groups.items():
        _write_group(group.create_group(name, track_order=True), inner, unlimited)


def _attach_dimensions(group: Any, dimensions: Mapping[str, tuple[str, ...]]) -> None:
    """Link new variables and their dimensions both ways, as HDF5's dimension scales require.

    h5py's `attach_scale` would rewrite a dimension's whole list, and waste its space, for each one.
    """
    import h5py

    users: dict[str, list[tuple[Any, int]]] = {}
    changed: set[str] = set()
    for name, axes in dimensions.items():
        variable, scales = group[name], np.empty(len(axes), h5py.vlen_dtype(h5py.ref_dtype))
        for k, axis in enumerate(axes):
            scales[k] = np.array([group[axis].ref], h5py.ref_dtype)
            users.setdefault(axis, []).append((variable.ref, k))
        if axes and "DIMENSION_LIST" not in variable.attrs:
            variable.attrs.create("DIMENSION_LIST", scales, dtype=scales.dtype)
            changed.update(axes)
    entry = np.dtype([("dataset", h5py.ref_dtype), ("dimension", np.int32)], align=True)
    for axis in changed:
        group[axis].attrs["REFERENCE_LIST"] = np.array(users[axis], entry)


def _write_dimension(group: Any, name: str, length: int, grows: bool) -> None:
    if name not in group:
        limit = (None,) if grows or not length else None
        scale = group.create_dataset(name, (length,), "f4", maxshape=limit, track_order=True)
        scale.make_scale(f"{_BARE_DIMENSION}{length:10}")
    elif grows:
        group[name].resize(len(group[name]) + length, 0)


def _write_variable(group: Any, name: str, variable: NetcdfVariable, growing: set[str]) -> None:
    stored, grows = group.get(name), bool(growing.intersection(variable.dimensions[:1]))
    if stored is not None and not grows:
        return
    values, attributes = _encode(name, np.asarray(variable.values), stored)
    attributes = {**variable.attributes, **attributes}
    if stored is None:
        stored = _create(group, name, variable.dimensions, values, grows, attributes)
    elif values.dtype.itemsize > stored.dtype.itemsize:
        stored = _widen(group, name, variable.dimensions, values.dtype, attributes)
    if grows:
        stored.resize(len(stored) + len(values), 0)
    if values.size:
        stored[np.s_[len(stored) - len(values) :] if grows else ...] = values


def _create(
    group: Any,
    name: str,
    dimensions: tuple[str, ...],
    like: np.ndarray,
    grows: bool,
    attributes: Mapping[str, Any],
) -> Any:
    """Create a variable for values like these. One that grows starts with no rows."""
    import h5py

    is_text, shape, options = like.dtype == object, like.shape, dict[str, Any]()
    if dimensions:
        chunk = [max(n, 256 if grows and k == 0 else 1) for k, n in enumerate(shape)]
        for k in range(len(chunk)):
            fitting = max(CHUNK_BYTES // (like.itemsize * math.prod(chunk[k + 1 :])), 1)
            chunk[k] = -(-chunk[k] // -(-chunk[k] // fitting))
        shape = (0, *shape[1:]) if grows else shape
        limits = tuple(n or None for n in shape)
        options = {"chunks": tuple(chunk), "maxshape": limits, "fletcher32": not is_text}
    dtype = h5py.string_dtype() if is_text else like.dtype
    stored = group.create_dataset(name, shape, dtype, track_order=True, **options)
    if dimensions == (name,):
        stored.make_scale(name)
    _write_attributes(stored, attributes)
    return stored


def _widen(
    group: Any, name: str, dimensions: tuple[str, ...], dtype: np.dtype, attributes: Any
) -> Any:
    """Replace a growing variable by a copy of a wider type."""
    narrow = group[name]
    del group[name]
    wide = _create(
        group, name, dimensions, np.broadcast_to(dtype.type(), narrow.shape), True, attributes
    )
    wide.resize(len(narrow), 0)
    for start in range(0, len(narrow), wide.chunks[0]):
        wide[start : start + wide.chunks[0]] = narrow[start : start + wide.chunks[0]]
    return wide


def _encode(name: str, values: np.ndarray, stored: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Give the values in a type that netCDF has, and the attributes that say what they were."""
    kind, code = values.dtype.kind, values.dtype.str[1:]
    if kind == "M":
        return _encode_times(name, values, stored)
    if kind == "b":
        return values.view(np.int8), {"dtype": "bool"}
    if kind in "OTU":
        texts = [printable(text).replace("\0", "\\x00") for text in values.ravel().tolist()]
        return np.array(texts, object).reshape(values.shape), {}
    if code in _DEFAULT_FILLS and (values == _DEFAULT_FILLS[code]).any():
        return values.astype(f"{kind}{2 * values.itemsize}"), {}
    return values.astype(np.float32) if code == "f2" else values, {}


def _encode_times(name: str, times: np.ndarray, stored: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Count microseconds, the finest unit that netCDF4-python reads, from the first time's day.

    As float64, the counts hold every nanosecond for 50 days each way. NaT becomes NaN.
    """
    known = times[~np.isnat(times)]
    if stored is not None:
        epoch = np.datetime64(stored.attrs["units"].decode().split()[-1], "D")
    else:
        epoch = known[0].astype("M8[D]") if known.size else np.datetime64("1970-01-01")
    whole = times.astype("M8[us]")
    fraction = (times - whole) / np.timedelta64(1, "ns")
    counts = (whole - epoch) / np.timedelta64(1, "us") + fraction / 1000
    # xarray multiplies by 1000 and truncates, so a product must not fall short of its whole number.
    short = abs(counts * 1000) < abs(np.rint(counts * 1000))
    counts = np.where(short, np.nextafter(counts, 2 * counts), counts)
    if (abs(counts[fraction > 0]) > 2**42).any():
        message = f"netCDF holds {name} to the nanosecond for only 50 days from {epoch}"
        warnings.warn(f"{message}; Parquet holds every time exactly", stacklevel=1)
    return counts, {"units": f"microseconds since {epoch}", "calendar": "proleptic_gregorian"}


def _write_attributes(owner: Any, attributes: Mapping[str, Any]) -> None:
    """Store text with a fixed length, since HDF5 keeps no checksum of other text."""
    import h5py

    for name, value in attributes.items():
        if isinstance(value, str):
            text = printable(value).encode()
            value = np.array(text, h5py.string_dtype("utf-8", max(len(text), 1)))
        owner.attrs[name] = value


def _read_group(group: Any) -> NetcdfGroup:
    import h5py

    contents = NetcdfGroup(_read_attributes(group))
    for name in group:
        member = group[name]
        if isinstance(member, h5py.Group):
            contents.groups[name] = _read_group(member)
        elif member.dtype != object and _BARE_DIMENSION not in str(member.attrs.get("NAME")):
            contents.variables[name] = NetcdfVariable((), member[...], _read_attributes(member))
    return contents


def _read_attributes(owner: Any) -> dict[str, Any]:
    names = (name for name in owner.attrs if name not in _BOOKKEEPING and name[:1] != "_")
    values = {name: owner.attrs[name] for name in names}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}
