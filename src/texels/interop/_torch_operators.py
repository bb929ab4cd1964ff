"""Sampling and its gradients as torch operators, which write into torch's own memory.

Python's time sets their speed on a GPU: torch runs the backward pass on another thread, and each
thread that wakes finds the processor's caches cold. So the usual case goes straight to the kernels,
and `torch.library.custom_op`, with its further layers, is not used.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from texels.compiler import WIDEST_ACCESS
from texels.interop._torch import numpy_type, torch_type
from texels.runtime import Call, Packed, flat_at
from texels.texture import Texture
from texels.texture._descriptor import Recipe, recipe_of
from texels.texture._frameworks import options_of, spelt
from texels.texture._storage import sampler_at
from texels.texture.sampling import _kernels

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


def _recipe(values: Tensor, options: str) -> Recipe:
    """For a shape that the compiler has left open, one that is right only in its axes and types."""
    shape = tuple(values.shape)
    if not all(type(length) is int for length in shape):
        known = options_of(options)
        shape, options = (1,) * len(shape), spelt(known.get("ndim"), known.get("filter", "linear"))
    return recipe_of(shape, numpy_type(values.dtype), options)


def _as_they_are(
    recipe: Recipe, device: str, values: Tensor, *others: Tensor
) -> list[Packed] | None:
    """The values' sampler and then the others, if kernels can use them all with no conversion."""
    dtype, place = values.dtype, values.device
    if dtype not in (torch.float32, torch.float64) or recipe.filter == "cubic":
        return None
    for tensor in values, *others:
        if tensor.dtype != dtype or tensor.device != place or tensor.data_ptr() % WIDEST_ACCESS:
            return None
    sampler = sampler_at(recipe, device, values.data_ptr())
    return sampler and [
        sampler,
        *(flat_at(t.data_ptr(), t.numel(), recipe.dtype, t) for t in others),
    ]


def _blank_result(values: Tensor, points: Tensor, options: str) -> Tensor:
    return _result_for(_recipe(values, options), values, points)


def _result_for(recipe: Recipe, values: Tensor, points: Tensor) -> Tensor:
    shape = (*recipe.rows_of(tuple(points.shape)), *values.shape[recipe.ndim :])
    return points.new_empty(shape, dtype=torch_type(recipe.result))


def _sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    recipe = _recipe(values, options)
    result = _result_for(recipe, values, points)
    tensors = values.contiguous(), points.contiguous(), result
    with Call(values, points) as call:
        if packed := _as_they_are(recipe, call.device, *tensors):
            _kernels.sample.run(call.device, points.numel() // recipe.ndim, *packed, _kernels.VALUE)
        else:
            samples, places, out = (call.view(t.detach(), "a tensor") for t in tensors)
            Texture._spelt(samples, options).sample(places, out)
    return result


def _blank_gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor, Tensor]:
    """One that is not asked for is empty."""
    return (
        values.new_zeros(values.shape if to_values else 0),
        points.new_empty(points.shape if to_points else 0),
    )


def _gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor, Tensor]:
    recipe = _recipe(values, options)
    rows = recipe.rows_of(tuple(points.shape))
    if weights.shape != rows + recipe.channels:
        raise ValueError(f"weights have shape {tuple(weights.shape)}, which is not the samples'")
    results = _blank_gradients(values, points, weights, options, to_values, to_points)
    tensors = values.contiguous(), points.contiguous(), weights.contiguous(), *results
    with Call(values, points) as call:
        if packed := _as_they_are(recipe, call.device, *tensors):
            _kernels.splat.run(call.device, math.prod(rows) * to_values, *packed[:3], packed[3])
            _kernels.pull.run(call.device, math.prod(rows) * to_points, *packed[:3], packed[4])
            return results
        samples, places, amounts, *outs = (call.view(t.detach(), "a tensor") for t in tensors)
        texture = Texture._spelt(samples, options)
        if to_values:
            texture._splat(places, amounts, outs[0])
        if to_points:
            texture._pull(places, amounts, outs[1])
    return results


def _batch_first(size: int, axes: Axes, *tensors: Tensor) -> list[Tensor]:
    pairs = zip(tensors, axes, strict=False)
    return [t.expand(size, *t.shape) if axis is None else t.movedim(axis, 0) for t, axis in pairs]


def _with_components(points: Tensor, values: Tensor, options: str) -> Tensor:
    """A batch of points, with the last axis that those of a texture of one axis may lack."""
    recipe = _recipe(values, options)
    return points.reshape(len(points), *recipe.rows_of(tuple(points.shape[1:])), recipe.ndim)


def _each(operator: Callable[..., Any], batches: list[Tensor], *rest: Any) -> list[Any]:
    return [operator(*item, *rest) for item in zip(*batches, strict=True)]


def _sample_batch(
    info: Any, axes: Axes, values: Tensor, points: Tensor, options: str
) -> tuple[Tensor, int]:
    batches = _batch_first(info.batch_size, axes, values, points)
    if axes[0] is None:
        return sample(values, _with_components(batches[1], values, options), options), 0
    return torch.stack(_each(sample, batches, options)), 0


def _gradients_batch(
    info: Any, axes: Axes, values: Tensor, points: Tensor, weights: Tensor, *rest: Any
) -> tuple[tuple[Tensor, ...], Axes]:
    options, to_values, _ = rest
    batches = _batch_first(info.batch_size, axes, values, points, weights)
    if axes[0] is None and not to_values:
        places = _with_components(batches[1], values, options)
        nothing, found = gradients(values, places, batches[2], *rest)
        return (nothing, found.reshape(batches[1].shape)), (None, 0)
    return tuple(map(torch.stack, zip(*_each(gradients, batches, *rest), strict=True))), (0, 0)


for _operator, _kernel, _blank, _batch in (
    (sample, _sample, _blank_result, _sample_batch),
    (gradients, _gradients, _blank_gradients, _gradients_batch),
):
    _library.impl(_operator, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(_operator, _blank, lib=_library)
    torch.library.register_vmap(_operator, _batch, lib=_library)
