"""`interp`: labelled arrays at new coordinates."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from texels.interop.xarray._targets import Method, Target
from texels.texture import FieldAxis, sample_outer, sample_pointwise

Targets = Mapping[Hashable, Target]
_VALUES = "<values>"


def interp(
    data: Any,
    coords: Mapping[Hashable, Any] | None = None,
    method: str = "linear",
    assume_sorted: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    **coords_kwargs: Any,
) -> Any:
    """Give what `data.interp(...)` gives, for a `DataArray` or a `Dataset`.

    Arrays of coordinates are combined as a grid. `DataArray`s that share a dimension are points.
    The result is lazy if the data is, with the same chunks along the other dimensions.

    Args:
        coords: The new coordinates by dimension. They may also be given as keywords.
        method: "linear", "nearest" or "cubic".
        assume_sorted: Skip the test of whether the data's coordinates need sorting.
        kwargs: `fill_value`, a number or "extrapolate", for points outside the grid; by default NaN.
            With `bounds_error`, such a point is an error.

    >>> import texels as tx, xarray as xr
    >>> heights = xr.DataArray([[0.0, 2.0], [10.0, 12.0]], {"lat": [0, 10], "lon": [0, 100]})
    >>> tx.interp(heights, lat=[5, 20], lon=50).values
    array([ 6., nan])
    """
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise TypeError(f"data must be a DataArray or a Dataset, not {type(data).__name__}")
    if coords and coords_kwargs:
        raise ValueError("give the new coordinates in coords or as keywords, but not both")
    given: dict[Any, Any] = dict(coords or coords_kwargs)
    how = Method.checked(method, kwargs)
    if unknown := [str(name) for name in given if name not in data.dims]:
        dimensions = ", ".join(map(str, data.dims))
        raise ValueError(f"{', '.join(unknown)} is not among the dimensions: {dimensions}")
    if isinstance(data, xr.Dataset):
        return _interp_dataset(data, given, how, assume_sorted)
    if data.dtype.kind not in "iufcMm":
        raise TypeError(f"values of {data.dtype} cannot be interpolated")
    found = _interp_dataset(data.to_dataset(name=_VALUES), given, how, assume_sorted)[_VALUES]
    found.name = data.name
    return found


def _interp_dataset(
    data: xr.Dataset, given: dict[Hashable, Any], method: Method, assume_sorted: bool
) -> xr.Dataset:
    labelled = [each for each in given.values() if isinstance(each, xr.DataArray)]
    xr.align(data, *labelled, join="exact", copy=False, exclude=given)
    for name in () if assume_sorted else given.keys() & data.indexes.keys():
        index = data.indexes[name]
        if not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
            data = data.sortby(name)
    targets = {name: Target.along(data[name], new, method) for name, new in given.items()}
    variables = {
        name: _interp_variable(variable, targets, method)
        for name, variable in data.variables.items()
        if name not in targets
    }
    coordinates = {name: variables.pop(name) for name in data.coords if name in variables}
    for array in labelled:
        coordinates = {name: c.variable for name, c in array.coords.items()} | coordinates
    for name, target in targets.items():
        coordinates[name] = target.labels.copy(deep=False)
        if not isinstance(given[name], xr.DataArray):
            coordinates[name].attrs = data[name].attrs | target.labels.attrs
    return xr.Dataset(variables, coordinates, data.attrs)


def _interp_variable(variable: xr.Variable, targets: Targets, method: Method) -> xr.Variable:
    used = {name: targets[name] for name in variable.dims if name in targets}
    if not used:
        return variable
    variable, kind = variable.to_base_variable(), variable.dtype.kind
    if kind in "iufc":
        found = _interp_numbers(variable, used, method)
    elif kind in "Mm":
        start, tick = variable.min(), np.array(1, f"m8[{np.datetime_data(variable.dtype)[0]}]")
        ticks = _interp_numbers((variable - start) / tick, used, method)
        found = start + ticks.round().astype(tick.dtype)
    else:  # Text and flags take the nearest value.
        found = variable.isel({name: target.nearest for name, target in used.items()})
        for target in used.values() if method.fill is not None else ():
            found = found.where(~target.is_outside) if target.is_outside.any() else found
    order = (used[name].labels.dims if name in used else [name] for name in variable.dims)
    found = found.transpose(*dict.fromkeys(name for names in order for name in names))
    return xr.Variable(found.dims, found.data, variable.attrs)


def _interp_numbers(variable: xr.Variable, targets: Targets, method: Method) -> xr.Variable:
    def is_outer(name: Hashable, target: Target) -> bool:
        others = (each.labels.dims for other, each in targets.items() if other != name)
        taken = {*variable.dims}.difference([name]).union(*others)
        return target.labels.ndim <= 1 and taken.isdisjoint(target.labels.dims)

    outer = {name: target for name, target in targets.items() if is_outer(name, target)}
    points = {name: target for name, target in targets.items() if name not in outer}
    given_type, is_float = variable.dtype, variable.dtype.kind in "fc"
    dtype = np.result_type(given_type, np.float32 if is_float else float)
    if outer:
        sizes = [dict(t.labels.sizes) or {f"<{name}>": 1} for name, t in outer.items()]
        axes = [t.axis(method, size) for t, size in zip(outer.values(), sizes, strict=True)]
        new = {name: length for size in sizes for name, length in size.items()}
        variable = _applied(
            partial(_on_a_grid, axes=axes, dtype=dtype), variable, [*outer], new, dtype
        )
        variable = variable.squeeze([f"<{name}>" for name in outer if f"<{name}>" in new])
    if points:
        new = {name: n for t in points.values() for name, n in t.labels.sizes.items()}
        axes = [target.axis(method, new) for target in points.values()]
        shared = [name for name in variable.dims if name in new and name not in points]
        nearest = method._replace(filter="nearest")
        axes[:0] = [Target.identity(name, new[name]).axis(nearest, new) for name in shared]
        sample = partial(sample_pointwise, axes=axes, dtype=dtype)
        variable = _applied(sample, variable, [*shared, *points], new, dtype)
    if method.fill is not None and not np.isnan(method.fill):
        for target in targets.values():
            variable = variable.where(~target.is_outside, method.fill)
    return variable.astype(given_type, copy=False) if is_float else variable


def _applied(
    function: Callable[[Any], Any],
    variable: xr.Variable,
    old: Sequence[Hashable],
    new: Mapping[Hashable, int],
    dtype: np.dtype,
) -> xr.Variable:
    """Apply a function that replaces an array's last dimensions, to each chunk of the others."""
    if variable.chunks is not None:
        variable = variable.chunk(dict.fromkeys(old, -1))
    return xr.apply_ufunc(
        function,
        variable,
        input_core_dims=[old],
        output_core_dims=[list(new)],
        exclude_dims=set(old),
        dask="parallelized",
        output_dtypes=[dtype],
        dask_gufunc_kwargs={"output_sizes": new},
    )


def _on_a_grid(values: Any, axes: Sequence[FieldAxis], dtype: np.dtype) -> Any:
    """xarray has moved the axes last. They are put back in the order of memory, to save a copy."""
    order = np.argsort([-abs(stride) for stride in values.strides], kind="stable")
    back = np.argsort(order).tolist()
    placed = dict(zip(back[-len(axes) :], axes, strict=True))
    return sample_outer(values.transpose(order.tolist()), placed, dtype).transpose(back)
