"""Sampling and its gradients as torch operators, which write into torch's own memory.

`options` is the text of a `RecordedSampling`. `torch.library.custom_op` is not used, since its
further layers of Python would set the speed on a GPU.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from texels.interop.torch._arrays import numpy_type, torch_type
from texels.texture import RecordedSampling, amended, deserialise, recorded_sampling

Axes = Sequence[int | None]

_library = torch.library.Library("texels", "DEF")
_library.define(
    "sample(Tensor values, Tensor points, str options) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
_library.define(
    "sample_backward(Tensor values, Tensor points, Tensor weights, str options, bool to_values, "
    "bool to_points) -> (Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
sample, gradients = torch.ops.texels.sample.default, torch.ops.texels.sample_backward.default


def operation_of(values: Tensor, options: str) -> RecordedSampling:
    """For a shape that the compiler has left open, give one that is right in its axes and types."""
    shape = tuple(values.shape)
    if not all(type(length) is int for length in shape):
        shape, options = (
            (1,) * len(shape),
            amended(options, axes=None, period=None, precision="exact"),
        )
    return recorded_sampling(shape, numpy_type(values.dtype), options)


@lru_cache(maxsize=256)
def checked(
    values: Any, dtype: Any, points: Any, options: str
) -> tuple[RecordedSampling, Any, Any]:
    """Give the operation for these shapes, and the shape and type of its result."""
    operation = recorded_sampling(tuple(values), numpy_type(dtype), options)
    return operation, operation.result_shape(values, points), torch_type(operation.dtype)


def run_sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    operation, shape, dtype = checked(values.shape, values.dtype, points.shape, options)
    result = points.new_empty(shape, dtype=dtype)
    operation.sample(values, points, result)
    return result


def run_gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor | None, Tensor | None]:
    operation = checked(values.shape, values.dtype, points.shape, options)[0]
    found = (
        values.new_zeros(values.shape) if to_values else None,
        points.new_empty(points.shape) if to_points else None,
    )
    operation.vjp(values, points, weights.contiguous(), *found)
    return found


def _gradients(values: Tensor, points: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    """An operator cannot give `None`, so a gradient that is not asked for is empty."""
    to_values, to_points = run_gradients(values, points, *rest)
    return (
        values.new_empty(0) if to_values is None else to_values,
        points.new_empty(0) if to_points is None else to_points,
    )


def _fake_sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    operation = operation_of(values, options)
    shape = operation.result_shape(values.shape, points.shape)
    return points.new_empty(shape, dtype=torch_type(operation.dtype))


def _fake_gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor, Tensor]:
    return (
        values.new_empty(values.shape if to_values else 0),
        points.new_empty(points.shape if to_points else 0),
    )


def _with_axis_at(position: int, size: int, tensor: Tensor, axis: int | None) -> Tensor:
    """Move the axis that `vmap` maps over, or make one along which the tensor is broadcast."""
    if axis is not None:
        return tensor.movedim(axis, position)
    return tensor.unsqueeze(position).expand(
        *tensor.shape[:position], size, *tensor.shape[position:]
    )


def _as_more_points(
    size: int, values: Tensor, points: Tensor, axis: int | None, options: str
) -> tuple[Tensor, int, int]:
    """Make a mapped axis the first axis of each item's points, when the values do not vary along it.

    Give the points, that axis's position in them, and its position in the samples.
    """
    operation = operation_of(values, options)
    position, descriptor = operation.batch_ndim, operation.descriptor
    moved = _with_axis_at(position, size, points, axis)
    rows = descriptor.rows_of(tuple(moved.shape[position + 1 :]))
    shape = (*moved.shape[: position + 1], *rows, descriptor.ndim)
    return moved.reshape(shape), position, position + operation.channels_first


def _as_a_batch(size: int, axes: Axes, options: str, *tensors: Tensor) -> list[Any]:
    batched = [_with_axis_at(0, size, *pair) for pair in zip(tensors, axes, strict=False)]
    return [*batched, amended(options, batch_ndim=deserialise(options).get("batch_ndim", 0) + 1)]


def _vmap_sample(
    info: Any, axes: Axes, values: Tensor, points: Tensor, options: str
) -> tuple[Tensor, int]:
    if axes[0] is not None:
        return sample(*_as_a_batch(info.batch_size, axes, options, values, points)), 0
    points, _, position = _as_more_points(info.batch_size, values, points, axes[1], options)
    return sample(values, points, options), position


def _vmap_gradients(
    info: Any,
    axes: Axes,
    values: Tensor,
    points: Tensor,
    weights: Tensor,
    options: str,
    *wanted: bool,
) -> tuple[tuple[Tensor, ...], Axes]:
    size = info.batch_size
    if axes[0] is not None or wanted[0]:
        found = gradients(*_as_a_batch(size, axes, options, values, points, weights), *wanted)
        return found, tuple(0 if is_wanted else None for is_wanted in wanted)
    rows, position, in_samples = _as_more_points(size, values, points, axes[1], options)
    weights = _with_axis_at(in_samples, size, weights, axes[2])
    nothing, found = gradients(values, rows, weights, options, False, True)
    return (nothing, found.reshape(_with_axis_at(position, size, points, axes[1]).shape)), (
        None,
        position,
    )


for _operator, _kernel, _fake, _vmap in (
    (sample, run_sample, _fake_sample, _vmap_sample),
    (gradients, _gradients, _fake_gradients, _vmap_gradients),
):
    _library.impl(_operator, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _fake, lib=_library)
    torch.library.register_vmap(_operator, _vmap, lib=_library)
