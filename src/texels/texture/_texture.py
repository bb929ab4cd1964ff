"""`Texture`: the checked interface to sampling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texels.io import PathLike
from texels.runtime import (
    AnyArray,
    Call,
    KernelArgument,
    Native,
    Packed,
    Placement,
    Signature,
    eager,
    planned,
    shape_text,
    to_host,
)
from texels.texture import _operations
from texels.texture._descriptor import Descriptor, descriptor_for, serialise
from texels.texture._frameworks import Framework, framework_of, tracker_of
from texels.texture._recorded import amended
from texels.texture._storage import Storage
from texels.texture.files._grids import grid_from_table, grid_from_xarray, is_xarray


class _Contents(NamedTuple):
    """What a texture holds, unless its values are only a framework's placeholder."""

    storage: Storage
    placement: Placement  # of the storage
    given: Placement  # of the first values, which a result takes after if the points are a list
    copies: dict[str, Storage]  # on other devices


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
        options = ndim, filter, address, fill, origin, spacing, axes, precision
        self._source = None if framework is None else values
        self._held: _Contents | None = None
        if framework is not None and framework.is_abstract(values):
            self._options = serialise(*options)
            return
        with Call(values, device=device) as call:
            samples = call.view(
                values if framework is None else framework.detached(values), "values"
            )
            descriptor = descriptor_for(samples.shape, samples.dtype, *options)
            storage = Storage(descriptor, samples, call.device)
            placement = Placement(call.placement.library, call.device)
            self._held = _Contents(storage, placement, call.placement, {})
        self._options = descriptor.serialised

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
        return self._descriptor.shape

    @property
    def ndim(self) -> int:
        """The number of components in a point."""
        return self._descriptor.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type that `sample` gives."""
        return self._descriptor.result

    @property
    def device(self) -> str:
        return self._contents.storage.device

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates of the samples along each axis."""
        return self._descriptor.axes()

    def __repr__(self) -> str:
        d = self._descriptor
        filters, modes = dict.fromkeys(f.name for f in d.filters), dict.fromkeys(d.modes)
        return (
            f"<Texture {shape_text(d.shape)} {d.dtype}, ndim={d.ndim}, {'/'.join(filters)}, "
            f"{'/'.join(modes)}, on {self.device}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and other processes get the values, never this process's addresses."""
        rebuild = partial(Texture, **self._descriptor.options(), device=self.device)
        return rebuild, (to_host(self._values),)

    def sample(self, points: AnyArray, out: AnyArray = None) -> AnyArray:
        """Give the texture at `points`, from shape (..., ndim) to (...) or (..., channels).

        torch and JAX can differentiate it, to the values and to the points. It is lazy for Dask.
        """
        framework = tracker_of(points, self._source)
        if framework is not None:
            if out is not None:
                raise ValueError("out cannot be used with tracked or lazy arrays")
            return framework.sample(self._values_for(framework), points, self._options)
        return _sample(self, points, 0, out)

    def gradient(self, points: AnyArray) -> AnyArray:
        """Give the derivative of `sample` along each axis, in one more last axis of length `ndim`."""
        return self._derivatives(points, 1)

    def splat(self, points: AnyArray, weights: AnyArray) -> AnyArray:
        """Apply the adjoint of `sample`: spread `weights` onto a grid shaped like the values.

        With no fill, `sum(weights * t.sample(points)) == sum(values * t.splat(points, weights))`.
        `weights` broadcast to the shape that `sample` gives. A NaN point adds nothing.
        """
        framework = tracker_of(points, weights, self._source if self._held is None else None)
        if framework is not None and framework.splat is not None:
            return framework.splat(self._values_for(framework), points, weights, self._options)
        return _splat(self, points, weights)

    @eager
    def update(self, values: AnyArray) -> None:
        """Take new values of the same shape. They are converted to the first ones' type."""
        values = values.data if is_xarray(values) else values
        framework, contents = framework_of(values), self._contents
        detached = values if framework is None else framework.detached(values)
        with Call(detached, contents.placement, device=self.device) as call:
            samples, dtype = call.view(detached, "values"), self._descriptor.dtype
            if samples.shape != self.shape:
                raise ValueError(
                    f"values have shape {samples.shape} but this texture has {self.shape}"
                )
            if not np.can_cast(samples.dtype, dtype, "same_kind" if dtype.kind in "fc" else "safe"):
                raise TypeError(
                    f"values are {samples.dtype}, which this texture's {dtype} cannot hold"
                )
            storage = Storage(self._descriptor, call.read(samples, dtype), self.device)
        self._held = contents._replace(storage=storage, copies={})
        self._source = None if framework is None else values

    def _derivatives(self, points: AnyArray, order: int) -> AnyArray:
        framework = tracker_of(points, self._source)
        if framework is not None and framework.splat is not None:
            return framework.sample(
                self._values_for(framework), points, amended(self._options, order=order)
            )
        return _sample(self, points, order, None)

    @property
    def _contents(self) -> _Contents:
        if self._held is None:
            raise TypeError(
                "a texture of traced values can only be sampled, differentiated and splatted"
            )
        return self._held

    @property
    def _descriptor(self) -> Descriptor:
        return self._contents.storage.descriptor

    @property
    def _values(self) -> Native:
        return self._contents.storage.values

    def _values_for(self, framework: Framework) -> AnyArray:
        is_its_own = self._source is not None and framework_of(self._source) is framework
        return self._source if is_its_own else self._values

    @property
    def _placement(self) -> Placement:
        return self._contents.placement

    def _call(self, *arrays: AnyArray) -> Call:
        return Call(*arrays, owner=(self._contents.placement, self._contents.given))

    def _storage(self, device: str) -> Storage:
        storage, _, _, copies = self._contents
        if device == storage.device:
            return storage
        if device not in copies:
            copies[device] = Storage(storage.descriptor, storage.values, device)
        return copies[device]

    def _packed(self, device: str) -> Packed:
        framework = None if self._source is None else framework_of(self._source)
        if framework is not None and framework.needs_gradient(self._source):
            raise ValueError(
                "the texture's values require a gradient, which a kernel does not give: "
                "make it from values.detach(), or use torch.no_grad()"
            )
        return self._storage(device).sampler

    def _signature(self) -> Signature | None:
        if self._held is None or self._held.storage.signature is None:
            return None
        storage, placement, given, _ = self._held
        descriptor, address, size = storage.signature  # type: ignore[misc]
        if self._source is not None and tracker_of(self._source) is not None:
            return None
        return (descriptor, placement, given), address, size


@eager
@planned
def _sample(texture: Texture, points: AnyArray, order: int, out: AnyArray) -> AnyArray:
    with texture._call(points, out) as call:
        return _operations.sample(call, texture._storage(call.device), points, order, out)


@eager
@planned
def _splat(texture: Texture, points: AnyArray, weights: AnyArray) -> AnyArray:
    with texture._call(points, weights) as call:
        return _operations.splat(call, texture._storage(call.device), points, weights)
