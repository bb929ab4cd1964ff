"""Where `interp` is asked to sample along one dimension, and how."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from texels.runtime import one_of, real_number
from texels.texture import FieldAxis, epoch_of, is_time, seconds_since

_FILTERS = {"linear": "linear", "slinear": "linear", "nearest": "nearest", "cubic": "cubic"}


class Method(NamedTuple):
    filter: str
    fill: float | None  # the result outside the grid, or `None` to extrapolate
    bounds_error: bool

    @classmethod
    def checked(cls, method: str, kwargs: Mapping[str, Any] | None) -> Method:
        options = dict(kwargs or {})
        fill, bounds_error = options.pop("fill_value", np.nan), options.pop("bounds_error", False)
        if options:
            raise TypeError(f"kwargs takes fill_value and bounds_error, not {', '.join(options)}")
        extrapolates = fill is None or (isinstance(fill, str) and fill == "extrapolate")
        fill = None if extrapolates else real_number("fill_value", fill)
        return cls(_FILTERS[one_of("method", method, _FILTERS)], fill, bool(bounds_error))


class Target(NamedTuple):
    """New coordinates along one dimension: as they will be labelled, and as numbers."""

    labels: xr.Variable
    numbers: xr.Variable
    nodes: np.ndarray

    @classmethod
    def along(cls, old: xr.DataArray, given: Any, method: Method) -> Target:
        name, nodes, labels = old.dims[0], old.values, _as_variable(old.dims[0], given)
        numbers = labels.values
        if is_time(nodes):
            if numbers.dtype.kind in "biufc":
                raise TypeError(f"'{name}' holds times, so it cannot be interpolated at numbers")
            epoch, is_text = epoch_of(nodes), numbers.dtype.kind in "US"
            numbers, nodes = (seconds_since(epoch, x, f"'{name}'") for x in (numbers, nodes))
            if is_text and old.dtype.kind == "M":
                labels = xr.Variable(labels.dims, labels.values.astype(old.dtype), labels.attrs)
            elif is_text and hasattr(epoch, "calendar"):
                dates = np.vectorize(lambda s: epoch + timedelta(seconds=s), [object])(numbers)
                labels = xr.Variable(labels.dims, dates, labels.attrs)
        elif nodes.dtype.kind not in "iuf" or numbers.dtype.kind not in "iuf":
            raise TypeError(f"cannot interpolate '{name}', of {nodes.dtype}, at {numbers.dtype}")
        if (np.diff(nodes) == 0).any() or np.isnan(nodes).any():
            raise ValueError(f"the coordinate '{name}' has a repeated or missing value")
        found = cls(labels, xr.Variable(labels.dims, numbers.astype(float)), nodes.astype(float))
        if method.bounds_error and found.is_outside.any():
            first = labels.values[found.is_outside.values].flat[0]
            raise ValueError(f"{name} = {first} is outside {old.values[0]} to {old.values[-1]}")
        return found

    @classmethod
    def identity(cls, name: Hashable, length: int) -> Target:
        """Give the target that keeps each position of a dimension."""
        steps = xr.Variable(name, np.arange(float(length)))
        return cls(steps, steps, steps.values)

    @property
    def is_outside(self) -> xr.Variable:
        return (self.numbers < self.nodes.min()) | (self.numbers > self.nodes.max())

    @property
    def nearest(self) -> xr.Variable:
        """The index of the nearest node. A tie goes to the lower coordinate, as in SciPy."""
        order = np.argsort(self.nodes)
        halves = self.nodes[order] / 2
        return self.numbers.copy(
            data=order[np.searchsorted(halves[:-1] + halves[1:], self.numbers.values)]
        )

    def axis(self, method: Method, sizes: Mapping[Hashable, int]) -> FieldAxis:
        """Give the axis for a kernel, with the targets broadcast to dimensions of these sizes."""
        x = self.numbers.values
        if method.filter == "nearest":
            x = np.where(np.isnan(x), np.nan, self.nodes[self.nearest.values])
        if method.fill is not None:
            x = np.where(self.is_outside.values, np.nan, x)
        return FieldAxis(
            self.nodes, method.filter, self.numbers.copy(data=x).set_dims(sizes).values
        )


def _as_variable(name: Hashable, given: Any) -> xr.Variable:
    if isinstance(given, xr.DataArray | xr.Variable):
        return getattr(given, "variable", given).to_base_variable().compute()
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]):
        return xr.Variable(*given)
    if np.ndim(given) > 1:
        raise ValueError(f"'{name}' has {np.ndim(given)} axes: name them, in a DataArray")
    return xr.Variable((name,) * np.ndim(given), given)
