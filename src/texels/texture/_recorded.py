"""`RecordedSampling`: sampling as an operation in a framework's graph, which holds only text.

The text is a texture's options with these more:

- `order` of the derivatives;
- `batch_ndim`, the leading axes that values, points and samples all have. Points that have
  length 1 along one are broadcast;
- `channels_first`, for values of shape (channels, *grid) and samples of (channels, *points);
- `is_reversed`, if a point's first component runs along the last axis.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from texels.runtime import (
    AnyArray,
    Call,
    Native,
    Signature,
    address_of,
    array_module,
    copy_into,
    planned,
    run_when_compiling,
)
from texels.texture._descriptor import Descriptor, describe, deserialise, serialise
from texels.texture._operations import (
    Batch,
    check_inside,
    points_on_device,
    prefilter_adjoint,
    run_sample,
    run_vjp,
)
from texels.texture._storage import Storage

Shape = tuple[int, ...]


@run_when_compiling
def amended(options: str, **changes: Any) -> str:
    """Give an operation's text with some of its options changed."""
    return _amended(options, **changes)


@lru_cache(maxsize=1024)
def _amended(options: str, **changes: Any) -> str:
    return serialise(**(deserialise(options) | changes))


@lru_cache(maxsize=256)
def recorded_sampling(shape: Shape, dtype: np.dtype, options: str) -> RecordedSampling:
    """Check the operation that `options` describes, for values of this shape and type."""
    given = deserialise(options)
    order, batch_ndim = given.pop("order", 0), given.pop("batch_ndim", 0)
    channels_first, is_reversed = (
        given.pop("channels_first", False),
        given.pop("is_reversed", False),
    )
    descriptor = describe(shape[batch_ndim + channels_first :], dtype, **given)
    return RecordedSampling(options, descriptor, order, batch_ndim, channels_first, is_reversed)


@dataclass(frozen=True, eq=False)
class RecordedSampling:
    options: str
    descriptor: Descriptor
    order: int
    batch_ndim: int
    channels_first: bool
    is_reversed: bool

    def _signature(self) -> Signature:
        return self, 0, 0

    @property
    def dtype(self) -> np.dtype:
        return self.descriptor.result_type(self.order)

    @property
    def linear_part(self) -> str:
        """The options of the same operation with no fill, which is linear in the values."""
        return amended(self.options, fill=0)

    @property
    def next_order(self) -> str:
        return amended(self.options, order=self.order + 1)

    def result_shape(self, values: Shape, points: Shape) -> Shape:
        """Give the shape of the samples. A compiler's symbolic lengths may stand in the shapes."""
        d, own = self.descriptor, tuple(values[self.batch_ndim :])
        rows, tensor = d.rows_of(tuple(points[self.batch_ndim :])), (d.ndim,) * self.order
        inner = (own[0], *rows) if self.channels_first else (*rows, *own[d.ndim :])
        return *values[: self.batch_ndim], *inner, *tensor

    def direction_shape(self, values: Shape, points: Shape) -> Shape:
        """Give the shape in which points broadcast against the derivatives of the next order."""
        d, first = self.descriptor, self.batch_ndim
        rows, ones = d.rows_of(tuple(points[first:])), len(d.channels) + self.order
        return *points[:first], *[1] * self.channels_first, *rows, *[1] * ones, d.ndim

    def check_weights(
        self, values: Shape, points: Shape, weights: Shape, is_complex: bool
    ) -> Shape:
        """Check weights for `splat`, and give the shape that they broadcast to."""
        shape = self.result_shape(values, points)
        self.descriptor.check_weights(tuple(weights), is_complex, shape)
        return shape

    @planned
    def sample(self, values: AnyArray, points: AnyArray, out: AnyArray) -> None:
        with Call(values, points) as call:
            given = call.view(values, "values"), call.view(points, "points")
            result = call.output(self.result_shape(*(x.shape for x in given)), self.dtype, out)
            storage, batch, moved = self._prepare(call, *given)
            if storage.descriptor.hardware or not self.descriptor.hardware:
                run_sample(storage, batch, moved, result, self.order)
            else:
                self._sample_each(storage, batch, moved, result)
            call.result(result)

    @planned
    def vjp(
        self,
        values: AnyArray,
        points: AnyArray,
        weights: AnyArray,
        values_gradient: AnyArray | None,
        points_gradient: AnyArray | None,
    ) -> None:
        """Find the gradients of the real part of the sum of `conj(weights)` times the samples.

        Each has the whole batch's leading axes, and `values_gradient` must hold zeros at first.
        """
        d = self.descriptor
        with Call(values, points) as call:
            given = call.view(values, "values"), call.view(points, "points")
            amounts = call.read(call.view(weights, "weights"), d.filtered)
            if amounts.shape != self.result_shape(*(x.shape for x in given)):
                raise ValueError(f"weights have shape {amounts.shape}, which is not the samples'")
            storage, batch, moved = self._prepare(call, *given)
            grid = slopes = None
            if values_gradient is not None:
                leading = values_gradient.shape[: self.batch_ndim + self.channels_first]
                shape = (*leading, *d.stored_grid, *d.channels)
                grid = _output(call, shape, d.filtered, values_gradient, not d.has_prefilter)
            if points_gradient is not None:
                precision = np.finfo(d.filtered).dtype
                slopes = _output(call, tuple(points_gradient.shape), precision, points_gradient)
            run_vjp(storage, batch, moved, amounts, grid, slopes, self.order)
            if grid is not None:
                _deliver(call, prefilter_adjoint(d, call.device, grid), values_gradient)
            if slopes is not None:
                _deliver(call, slopes, points_gradient)

    def _prepare(self, call: Call, values: Native, points: Native) -> tuple[Storage, Batch, Native]:
        """Flatten the batch's axes into one, and put the values and points on the device."""
        d, first = self.descriptor, self.batch_ndim
        shape, each = values.shape[:first], math.prod(d.rows_of(points.shape[first:]))
        if any(n not in (1, wanted) for n, wanted in zip(points.shape, shape, strict=False)):
            raise ValueError(f"a batch of {shape} textures has points of shape {points.shape}")
        planes = values.shape[first] if self.channels_first else None
        (values, shares_values), (points, shares_points) = (
            _shared_or_whole(call, array, shape) for array in (values, points)
        )
        moved = points_on_device(call, points)
        batch = Batch(
            math.prod(shape), each, shares_values, shares_points, planes, self.is_reversed
        )
        if d.hardware and not batch.shares_values:
            d = replace(d, hardware=False, samplers={})
        storage = Storage(d, values, call.device)
        check_inside(storage, moved, moved.shape[:first] + d.rows_of(moved.shape[first:]))
        return storage, batch, moved

    def _sample_each(self, storage: Storage, batch: Batch, points: Native, out: Native) -> None:
        """Sample a batch through the texture unit, which takes one texture at a time."""
        d, xp = self.descriptor, array_module(storage.device)
        rows = points.reshape(1 if batch.shares_points else batch.items, -1)
        for k, values in enumerate(storage.values.reshape(-1, *d.shape)):
            target = out.reshape(batch.items, -1)[k]
            found, own = xp.empty_like(target), rows[k % len(rows)].copy()
            run_sample(
                Storage(d, values, storage.device), Batch(1, batch.points), own, found, self.order
            )
            target[...] = found


def _shared_or_whole(call: Call, array: Native, batch: Shape) -> tuple[Native, bool]:
    """Give the one item of an array that is only broadcast along the batch, or else every item."""
    leading = zip(array.shape[: len(batch)], array.strides, strict=False)
    if math.prod(batch) and all(length == 1 or not step for length, step in leading):
        return array[(*[slice(1)] * len(batch), ...)], True
    return call.xp.broadcast_to(array, batch + array.shape[len(batch) :]), False


def _output(
    call: Call, shape: Shape, dtype: np.dtype, out: AnyArray, is_final: bool = True
) -> Native:
    """Give zeroed memory for a gradient: `out` itself, if the kernel's result is what it takes."""
    view = call.view(out, "a gradient")
    fits = is_final and (view.shape, view.dtype) == (shape, dtype)
    return call.output(shape, dtype, out if fits else None, zeroed=True)


def _deliver(call: Call, gradient: Native, out: AnyArray) -> None:
    target = call.view(out, "a gradient")
    if type(target) is not type(gradient) or address_of(target) != address_of(gradient):
        copy_into(target, gradient)
