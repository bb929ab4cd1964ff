"""`Texture`: the checked interface to sampling."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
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
    Variable,
    eager,
    planned,
    shape_text,
    to_host,
)
from texels.texture import _operations
from texels.texture._descriptor import Descriptor, descriptor_for, grid_shape, serialise
from texels.texture._frameworks import Framework, framework_of, is_plain_type, tracker_of
from texels.texture._missing import (
    tracked_derivatives,
    tracked_splat,
    unmasked,
    warn_of_unequal_ends,
)
from texels.texture._names import in_order_of_axes, updated_values, warn_if_tuple_is_ambiguous
from texels.texture._recorded import amended
from texels.texture._storage import Storage
from texels.texture._times import TimeAxes, has_times
from texels.texture.files._grids import grid_from_table, grid_from_xarray, is_xarray
from texels.texture.resampling import _resample, _tracked
from texels.texture.resampling._mapping import GridMap
from texels.texture.sampling._bounds import OutsideError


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
        ndim: The grid's axes, 1 to 8. Any further axes of `values` are channels.
        filter: "nearest", "linear", "cubic" (the interpolating spline), "bspline", "catmull-rom"
            or "keys"; or one for each axis.
        address: "clamp", "border", "wrap", "mirror", "reflect", "extrapolate" or "raise"; or one
            for each axis.
        fill: The value outside the grid under "border".
        axes: The coordinates of the samples along each axis: numbers, dates or durations.
        precision: "hardware" uses the GPU's texture unit, or its exact model on the CPU.
        device: Where to keep and sample it. By default, where `values` are.
        period: The distance after which an axis repeats, such as 360; or one or `None` for each.
        missing: "skip" leaves NaN and masked samples out, and renormalises the weights.

    >>> import texels as tx
    >>> t = tx.Texture([10.0, 20.0, 30.0, 40.0], address="wrap")
    >>> t.sample([[0.5], [3.5]])
    array([15., 25.])
    >>> grid = tx.Texture([[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]], spacing=(10, 1))
    >>> grid.shape, grid.ndim, grid.dtype.name, grid.device, grid.axes[0].tolist()
    ((2, 3), 2, 'float64', 'cpu', [0.0, 10.0])
    """

    def __init__(
        self,
        values: AnyArray,
        ndim: int | None = None,
        filter: str | Sequence[str] = "linear",
        address: str | Sequence[str] = "clamp",
        fill: complex = 0.0,
        origin: Any = None,
        spacing: Any = None,
        axes: Sequence[AnyArray] | None = None,
        precision: str = "exact",
        device: str | None = None,
        period: Any = None,
        missing: str = "propagate",
    ) -> None:
        framework = framework_of(values)
        self._names: list[str] | None = None
        if framework is None and is_xarray(values):
            placed = any(given is not None for given in (origin, spacing, axes))
            self._names = None if placed else list(map(str, values.dims[:ndim]))
            values, axes = (values.data, axes) if placed else grid_from_xarray(values, ndim)
        self._times: TimeAxes | None = None
        if has_times(origin, spacing, axes, period):
            grid = grid_shape(tuple(np.shape(values)), ndim)
            self._times, origin, spacing, axes, period = TimeAxes.split(
                grid, origin, spacing, axes, period
            )
        options = ndim, filter, address, fill, origin, spacing, axes, precision, period, missing
        self._skips_missing = missing == "skip"
        self._source = None if framework is None else values
        self._held: _Contents | None = None
        if framework is not None and framework.is_abstract(values):
            self._options = serialise(*options)
            return
        with Call(values, device=device) as call:
            samples = self._view(call, values)
            descriptor = descriptor_for(samples.shape, samples.dtype, *options)
            storage = Storage(descriptor, samples, call.device)
            warn_of_unequal_ends(descriptor, samples)
            placement = Placement(call.placement.library, call.device)
            self._held = _Contents(storage, placement, call.placement, {})
        self._options = descriptor.serialised
        if descriptor.fill != 0 and "border" not in descriptor.address:
            warnings.warn('fill is not used, since no axis has the address "border"', stacklevel=2)

    @classmethod
    def from_table(cls, path: PathLike, ndim: int, **options: Any) -> Texture:
        """Read a text table whose rows are `ndim` coordinates and then the values, in any order.

        Several value columns become channels. `options` are those of `Texture`.

        >>> import pathlib, tempfile, texels as tx
        >>> path = pathlib.Path(tempfile.mkdtemp(), "depths.csv")
        >>> _ = path.write_text("x,depth\\n0,5\\n10,7\\n")
        >>> tx.Texture.from_table(path, ndim=1).sample([[1.0]])
        array([5.2])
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
        """Where the values are, such as "cpu" or "cuda:0"."""
        return self._contents.storage.device

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The coordinates of the samples along each axis."""
        numbers = self._descriptor.axes()
        times = self._times.nodes if self._times else [None] * self.ndim
        return tuple(x if t is None else t.copy() for x, t in zip(numbers, times, strict=True))

    def __repr__(self) -> str:
        d = self._descriptor
        filters, modes = dict.fromkeys(f.name for f in d.filters), dict.fromkeys(d.address)
        return (
            f"<Texture {shape_text(d.shape)} {d.dtype}, ndim={d.ndim}, {'/'.join(filters)}, "
            f"{'/'.join(modes)}, on {self.device}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and other processes get the values, never this process's addresses."""
        rebuild = partial(Texture, **self._descriptor.options(), device=self.device)
        return rebuild, (to_host(self._values),), {"_times": self._times, "_names": self._names}

    def sample(self, points: AnyArray, out: AnyArray = None) -> AnyArray:
        """Give the texture at `points`, from shape (..., ndim) to (...) or (..., channels).

        torch and JAX can differentiate it, to the values and to the points. It is lazy for Dask.
        With an axis of times, `points` may also be a tuple with an array for each axis.

        >>> import numpy as np, texels as tx
        >>> days = np.array(["2026-01-01", "2026-01-03"], "M8[D]")
        >>> t = tx.Texture([[0.0, 2.0], [10.0, 12.0]], axes=[days, [0, 100]])
        >>> t.sample((np.datetime64("2026-01-02"), np.array([0, 50])))
        array([5., 6.])
        """
        is_simple = self._source is None and self._times is None and self._names is None
        if is_simple and (kind := type(points)) is not tuple and is_plain_type(kind):
            return _sample(self, points, 0, out)
        return self._in_seconds(self._derivatives, points, 0, out)

    def gradient(self, points: AnyArray) -> AnyArray:
        """Give the derivative of `sample` along each axis, in one more last axis of length `ndim`.

        >>> import texels as tx
        >>> tx.Texture([[0.0, 1.0], [4.0, 5.0]], spacing=2.0).gradient([1.0, 1.0])
        array([2. , 0.5])
        """
        return self._in_seconds(self._derivatives, points, 1, None)

    def hessian(self, points: AnyArray) -> AnyArray:
        """Give the second derivatives of `sample`, in two more last axes of length `ndim`.

        >>> import texels as tx
        >>> parabola = tx.Texture([0.0, 1.0, 4.0, 9.0], filter="cubic", address="extrapolate")
        >>> parabola.hessian([[1.5]]).round(9)
        array([[[2.]]])
        """
        return self._in_seconds(self._derivatives, points, 2, None)

    def splat(self, points: AnyArray, weights: AnyArray) -> AnyArray:
        """Apply the adjoint of `sample`: spread `weights` onto a grid shaped like the values.

        With no fill, `sum(weights * t.sample(points)) == sum(values * t.splat(points, weights))`.
        `weights` broadcast to the shape that `sample` gives. A NaN point adds nothing.

        >>> import texels as tx
        >>> tx.Texture([0.0, 0.0, 0.0]).splat([[0.25]], [8.0])
        array([6., 2., 0.])
        """
        return self._in_seconds(self._splat, points, weights)

    def resample(
        self,
        shape: Sequence[int],
        matrix: AnyArray = None,
        antialias: bool = False,
        dtype: Any = None,
    ) -> AnyArray:
        """Give the texture on a new grid: a resize, or any affine map.

        torch and JAX can differentiate it, to the values and to the matrix.

        Args:
            shape: The new grid's shape, without the channels.
            matrix: An `ndim` × (`ndim` + 1) matrix from the result's indices, and 1, to coordinates.
                With none, the outer edges of the two grids agree, as in OpenCV and torch.
            antialias: Widen the filter along each axis on which the result's steps exceed a texel.
            dtype: The result's type. Integers are rounded and saturated.

        >>> import texels as tx
        >>> tx.Texture([0.0, 4.0]).resample([4])
        array([0., 1., 3., 4.])
        >>> tx.Texture([[1.0, 2.0], [3.0, 4.0]]).resample((2, 2), [[0, 1, 0], [-1, 0, 1]])
        array([[2., 4.],
               [1., 3.]])
        """
        framework = tracker_of(self._source, matrix)
        if framework is not None and framework.xp is not None:
            values = self._values_for(framework)
            return _tracked.resample(
                framework, values, self._options, shape, matrix, antialias, dtype
            )
        return _checked_resample(self, shape, matrix, antialias, dtype)

    @eager
    def update(self, values: AnyArray) -> None:
        """Take new values of the same shape. They are converted to the first ones' type.

        >>> import texels as tx
        >>> t = tx.Texture([0.0, 0.0])
        >>> t.update([2.0, 4.0])
        >>> t.sample([[0.5]])
        array([3.])
        """
        if is_xarray(values):
            values = updated_values(values, self._names, self.axes) if self._names else values.data
        framework, contents = framework_of(values), self._contents
        with Call(values, contents.placement, device=self.device) as call:
            samples, dtype = self._view(call, values), self._descriptor.dtype
            if samples.shape != self.shape:
                raise ValueError(
                    f"values have shape {samples.shape} but this texture has {self.shape}"
                )
            if not np.can_cast(samples.dtype, dtype, "same_kind" if dtype.kind in "fc" else "safe"):
                raise TypeError(
                    f"values are {samples.dtype}, which this texture's {dtype} cannot hold"
                )
            storage = Storage(self._descriptor, call.read(samples, dtype), self.device)
            warn_of_unequal_ends(self._descriptor, samples)
        self._held = contents._replace(storage=storage, copies={})
        self._source = None if framework is None else values

    def _view(self, call: Call, values: AnyArray) -> Native:
        framework = framework_of(values)
        detached = values if framework is None else framework.detached(values)
        return call.view(unmasked(detached, self._skips_missing), "values")

    def _in_seconds(
        self, method: Callable[..., AnyArray], points: AnyArray, *rest: Any
    ) -> AnyArray:
        """Call a method with the points' times as seconds, and write any error's as times again."""
        if self._names is not None:
            points = in_order_of_axes(points, self._names)
        if self._times is None:
            if type(points) is tuple and self._held is not None:
                warn_if_tuple_is_ambiguous(points, self.ndim)
            return method(points, *rest)
        try:
            return method(self._times.points(points), *rest)
        except OutsideError as error:
            raise ValueError(error.message(self._times.label)) from None

    def _derivatives(self, points: AnyArray, order: int, out: AnyArray) -> AnyArray:
        framework = tracker_of(points, self._source)
        if framework is None or (order and framework.splat is None):
            return _sample(self, points, order, out)
        if out is not None:
            raise ValueError("out cannot be used with tracked or lazy arrays")
        values = self._values_for(framework)
        if self._skips_missing and framework.xp is not None and tracker_of(values) is framework:
            return tracked_derivatives(framework, values, points, self._options, order)
        options = amended(self._options, order=order) if order else self._options
        return framework.sample(values, points, options)

    def _splat(self, points: AnyArray, weights: AnyArray) -> AnyArray:
        framework = tracker_of(points, weights, self._source if self._held is None else None)
        if framework is None or framework.splat is None:
            return _splat(self, points, weights)
        arguments = self._values_for(framework), points, weights, self._options
        if self._skips_missing:
            return tracked_splat(framework, *arguments)
        return framework.splat(*arguments)

    @property
    def _contents(self) -> _Contents:
        if self._held is None:
            raise TypeError(
                "a texture of traced values can only be sampled, resampled, differentiated and splatted"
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


def texture_call(texture: Texture, *arrays: AnyArray, device: str | None = None) -> Call:
    """Give the `Call` for work on a texture and some arrays."""
    return Call(
        *arrays, device=device, owner=(texture._contents.placement, texture._contents.given)
    )


def first_axis_coordinates(texture: Texture, given: Any) -> Any:
    """Give coordinates along the first axis as kernels take them. `None` is its first node."""
    if given is None:
        return texture._descriptor.geometry[0].origin
    times = texture._times or TimeAxes((None,), (None,))
    return times.seconds(0, given)


@eager
@planned
def _sample(texture: Texture, points: AnyArray, order: int, out: AnyArray) -> AnyArray:
    with texture_call(texture, points, out) as call:
        return _operations.sample(call, texture._storage(call.device), points, order, out)


@eager
@planned
def _splat(texture: Texture, points: AnyArray, weights: AnyArray) -> AnyArray:
    with texture_call(texture, points, weights) as call:
        return _operations.splat(call, texture._storage(call.device), points, weights)


@eager
def _checked_resample(
    texture: Texture, shape: Any, matrix: AnyArray, antialias: bool, dtype: Any
) -> AnyArray:
    grid = GridMap.checked(texture._descriptor, shape, matrix, antialias)
    wanted = _resample.result_type(texture._descriptor, grid.antialias, dtype)
    if grid.matrix is None or grid.is_separable:
        return _planned_resample(texture, grid, wanted)
    entries = [Variable(entry) for row in grid.matrix for entry in row]
    # One plan serves every matrix, unless the filter's width depends on it.
    return _planned_resample(
        texture, grid if antialias else grid._replace(matrix=None), wanted, *entries
    )


@planned
def _planned_resample(
    texture: Texture, grid: GridMap, dtype: np.dtype, *entries: Variable
) -> AnyArray:
    with texture_call(texture) as call:
        return _resample.resample(call, texture._storage(call.device), grid, dtype, entries)
