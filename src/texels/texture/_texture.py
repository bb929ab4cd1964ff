"""`Texture`: the checked interface to sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from texels.io import PathLike
from texels.runtime import (
    HOST,
    AnyArray,
    Call,
    KernelArgument,
    Native,
    Packed,
    Placement,
    copy_into,
    eager,
    flat,
    placement_of,
    shape_text,
    to_host,
)
from texels.texture._descriptor import recipe_for, recipe_of
from texels.texture._frameworks import framework_of, spelt, tracker_of
from texels.texture._storage import Storage, as_real
from texels.texture.files._grids import grid_from_table, grid_from_xarray, is_xarray
from texels.texture.filters._cubic import transposed
from texels.texture.sampling import _kernels

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Texture(KernelArgument):
    """A grid of samples that can be read anywhere.

    Sample `i` of an axis is at `origin + i * spacing`, or at `axes[k][i]`; by default at `i`. The
    address mode extends the samples without end, and the filter acts on that.

    Args:
        values: The samples, in an array or an `xarray.DataArray`. They are not copied if they can
            be used where they are, so call `update` after changing them.
        ndim: The grid's axes, 1 to 3. One less than `values.ndim` makes the last axis channels.
        filter: "nearest", "linear", "cubic" (the interpolating spline), "bspline", "catmull-rom"
            or "keys".
        address: "clamp", "border", "wrap", "mirror", "reflect" or "extrapolate"; or one an axis.
        fill: The value outside the grid under "border".
        precision: "hardware" uses the GPU's texture unit, or its exact model on the CPU.
        device: Where to keep and sample it. By default, where `values` are.

    >>> import texels as tx
    >>> t = tx.Texture([10.0, 20.0, 30.0, 40.0], address="wrap")
    >>> t.sample([[0.5], [3.5]])
    array([15., 25.])
    """

    def __init__(
        self,
        values: AnyArray,
        ndim: int | None = None,
        filter: str = "linear",
        address: str | Sequence[str] = "clamp",
        fill: complex = 0.0,
        origin: float | Sequence[float] | None = None,
        spacing: float | Sequence[float] | None = None,
        axes: Sequence[AnyArray] | None = None,
        precision: str = "exact",
        device: str | None = None,
    ) -> None:
        framework = framework_of(values)
        if framework is None and is_xarray(values):
            placed = any(given is not None for given in (origin, spacing, axes))
            values, axes = (values.data, axes) if placed else grid_from_xarray(values, ndim)
        self._source = None if framework is None else values
        if framework is not None and framework.is_abstract(values):
            self._spelling = spelt(ndim, filter, address, fill, origin, spacing, axes, precision)
            return
        with Call(values, device=device) as call:
            samples = call.view(
                values if framework is None else framework.detached(values), "values"
            )
            options = ndim, filter, address, fill, origin, spacing, axes, precision
            self._recipe = recipe_for(samples.shape, samples.dtype, *options)
            self._given = call.placement
            self._placement = Placement(call.placement.library, call.device)
            self._stores = {call.device: Storage(self._recipe, samples, call.device)}
        self._spelling = self._recipe.spelling

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in ("_recipe", "_given", "_stores"):
                raise TypeError("a texture of traced values can only be sampled")
            return object.__getattribute__(self, name)

    @classmethod
    def from_table(cls, path: PathLike, ndim: int, **options: Any) -> Texture:
        """Read a text table whose rows are `ndim` coordinates and then the values, in any order.

        Several value columns become channels. `options` are those of `Texture`.
        """
        axes, values, _ = grid_from_table(path, ndim)
        return cls(values[..., 0] if values.shape[-1] == 1 else values, ndim, axes=axes, **options)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the values, channels included."""
        return self._recipe.shape

    @property
    def ndim(self) -> int:
        """The number of components in a point."""
        return self._recipe.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type that `sample` gives."""
        return self._recipe.result

    @property
    def device(self) -> str:
        return self._placement.device  # type: ignore[no-any-return]

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates of the samples along each axis."""
        return self._recipe.axes()

    def __repr__(self) -> str:
        recipe = self._recipe
        return (
            f"<Texture {shape_text(self.shape)} {recipe.dtype}, ndim={self.ndim}, {recipe.filter}, "
            f"{'/'.join(dict.fromkeys(recipe.modes))}, on {self.device}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and other processes get the values, never this process's addresses."""
        rebuild = partial(Texture, **self._recipe.options(), device=self.device)
        return rebuild, (to_host(self._values),)

    def sample(self, points: AnyArray, out: AnyArray = None) -> AnyArray:
        """The texture at `points`: from shape (..., ndim) to (...) or (..., channels).

        torch and JAX can differentiate it, to the values and to the points. It is lazy for Dask.
        """
        framework = tracker_of(self._source, points)
        if framework is not None:
            if out is not None:
                raise ValueError("out cannot be used with tracked or lazy arrays")
            return framework.sample(self, points)
        recipe = self._recipe
        with self._call(points, out) as call:
            rows, shape = self._points(call, points)
            storage = self._storage(call.device)
            call.protect(storage.values)
            result = call.output(shape + recipe.channels, recipe.result, out)
            _kernels.sample.run(
                call.device, math.prod(shape), storage.sampler, rows, flat(result), _kernels.VALUE
            )
            return call.result(result)

    @eager
    def gradient(self, points: AnyArray) -> AnyArray:
        """The derivative of `sample` along each axis, in one more last axis of length `ndim`."""
        recipe = self._recipe
        with self._call(points) as call:
            rows, shape = self._points(call, points)
            result = call.output((*shape, *recipe.channels, recipe.ndim), recipe.filtered)
            sampler = self._packed(call.device)
            _kernels.sample.run(
                call.device, math.prod(shape), sampler, rows, flat(result), _kernels.GRADIENT
            )
            return call.result(result)

    @eager
    def splat(self, points: AnyArray, weights: AnyArray) -> AnyArray:
        """The adjoint of `sample`: spread `weights` onto a grid shaped like the values.

        With no fill, `sum(weights * t.sample(points)) == sum(values * t.splat(points, weights))`.
        `weights` broadcast to the shape that `sample` gives. A NaN point adds nothing.
        """
        return self._splat(points, weights)

    @eager
    def update(self, values: AnyArray) -> None:
        """Take new values of the same shape. They are converted to the first ones' type."""
        values = values.data if is_xarray(values) else values
        framework = framework_of(values)
        source, values = (
            (None, values) if framework is None else (values, framework.detached(values))
        )
        with Call(values, self._placement, device=self.device) as call:
            samples, dtype = call.view(values, "values"), self._recipe.dtype
            if samples.shape != self.shape:
                raise ValueError(
                    f"values have shape {samples.shape} but this texture has {self.shape}"
                )
            if not np.can_cast(samples.dtype, dtype, "same_kind" if dtype.kind in "fc" else "safe"):
                raise TypeError(
                    f"values are {samples.dtype}, which this texture's {dtype} cannot hold"
                )
            storage = Storage(self._recipe, call.read(samples, dtype), self.device)
            self._stores, self._source = {self.device: storage}, source

    def _splat(self, points: AnyArray, weights: AnyArray, out: Native = None) -> AnyArray:
        """The gradient to the values. `out` is a framework's, and may be of a narrower type."""
        recipe = self._recipe
        with self._call(points, weights) as call:
            rows, shape = self._points(call, points)
            amounts = self._weights(call, weights, shape)
            storage = self._storage(call.device)
            form = storage.shape + recipe.channels, recipe.filtered
            if out is None:
                grid = call.xp.zeros(*form)  # unlike filling, this leaves unused pages untouched
            else:
                grid = _room(call, *form, out)
                grid.fill(0)
            _kernels.splat.run(
                call.device, math.prod(shape), storage.sampler, rows, amounts, flat(grid)
            )
            if recipe.filter == "cubic":
                parts = transposed(call.device, as_real(grid), recipe.modes, recipe.shape)
                grid = parts.view(recipe.filtered).reshape(recipe.shape)
            return call.result(grid) if out is None else _deliver(grid, out)

    def _pull(self, points: Native, weights: Native, out: Native) -> None:
        """The gradient to the points of the real part of `sum(conj(weights) * sample(points))`."""
        with self._call(points, weights) as call:
            rows, shape = self._points(call, points)
            amounts, sampler = self._weights(call, weights, shape), self._packed(call.device)
            slopes = _room(call, points.shape, rows.owner.dtype, out)
            _kernels.pull.run(call.device, math.prod(shape), sampler, rows, amounts, flat(slopes))
            _deliver(slopes, out)

    @classmethod
    def _spelt(cls, values: Native, spelling: str) -> Texture:
        """A texture inside a framework's operator, where checking its options again would be slow."""
        texture, placement = object.__new__(cls), placement_of(values) or HOST
        texture._recipe = recipe = recipe_of(values.shape, values.dtype, spelling)
        texture._source, texture._spelling = None, spelling
        texture._given = texture._placement = placement
        texture._stores = {placement.device: Storage(recipe, values, placement.device)}
        return texture

    @property
    def _values(self) -> Native:
        return self._stores[self._placement.device].values

    def _call(self, *arrays: AnyArray) -> Call:
        """A result takes after the arrays given, or if those are lists, after the first values."""
        return Call(*arrays, owner=(self._placement, self._given))

    def _storage(self, device: str) -> Storage:
        stores = self._stores
        if device not in stores:
            stores[device] = Storage(self._recipe, stores[self.device].values, device)
        return stores[device]

    def _packed(self, device: str) -> Packed:
        return self._storage(device).sampler

    def _points(self, call: Call, points: AnyArray) -> tuple[Packed, tuple[int, ...]]:
        """The points as rows on the device, and the shape of the array of them."""
        given = call.view(points, "points")
        if given.dtype.kind == "c":
            raise TypeError("points must be real, not complex")
        shape = self._recipe.rows_of(given.shape)
        single = given.dtype.kind == "f" and given.dtype.itemsize <= 4
        return flat(call.read(given, _SINGLE if single else _DOUBLE)), shape

    def _weights(self, call: Call, weights: AnyArray, rows: tuple[int, ...]) -> Packed:
        """One for each number that `sample` gives, on the device."""
        recipe, amounts = self._recipe, call.view(weights, "weights")
        if amounts.dtype.kind == "c" and recipe.dtype.kind != "c":
            raise TypeError("weights are complex but this texture is real")
        amounts, wanted = call.read(amounts, recipe.filtered), rows + recipe.channels
        if amounts.shape == wanted:
            return flat(amounts)
        try:
            return flat(call.read(call.xp.broadcast_to(amounts, wanted)))
        except ValueError:
            raise ValueError(
                f"weights have shape {amounts.shape} but samples at these points have {wanted}"
            ) from None


def _room(call: Call, shape: tuple[int, ...], dtype: np.dtype, out: Native) -> Native:
    """Memory for a kernel to write a gradient in: `out` itself, if that will do."""
    fits = (out.shape, out.dtype) == (shape, dtype)
    return call.output(shape, dtype, out if fits else None)


def _deliver(gradient: Native, out: Native) -> None:
    if gradient is not out:
        copy_into(out, gradient)
