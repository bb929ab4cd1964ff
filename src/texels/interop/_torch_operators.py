"""Sampling and its gradients as torch operators, which write into torch's own memory."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from texels.interop._torch import numpy_type, torch_type
from texels.runtime import Call
from texels.texture import Texture
from texels.texture._recipe import Recipe, recipe_of

Axes = Sequence[int | None]


def _recipe(values: Tensor, options: str) -> Recipe:
    return recipe_of(tuple(map(int, values.shape)), numpy_type(values.dtype), options)


def _blank_result(values: Tensor, points: Tensor, options: str) -> Tensor:
    recipe = _recipe(values, options)
    shape = recipe.rows_of(tuple(points.shape)) + recipe.channels
    return points.new_empty(shape, dtype=torch_type(recipe.result))


@torch.library.custom_op("texels::sample", mutates_args=())
def sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    result = _blank_result(values, points, options)
    with Call(values, points) as call:
        texture = Texture._spelt(call.view(values.contiguous(), "values"), options)
        texture.sample(call.view(points.contiguous(), "points"), call.view(result, "the result"))
    return result


def _blank_gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor, Tensor]:
    return (
        values.new_empty(values.shape if to_values else 0),
        points.new_empty(points.shape if to_points else 0),
    )


@torch.library.custom_op("texels::sample_backward", mutates_args=())
def gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> tuple[Tensor, Tensor]:
    """One that is not asked for is empty. One operator gives both, since each costs Python's time."""
    results = _blank_gradients(values, points, weights, options, to_values, to_points)
    with Call(values, points) as call:
        texture = Texture._spelt(call.view(values.contiguous(), "values"), options)
        given = call.view(points.contiguous(), "points"), call.view(weights.contiguous(), "weights")
        if to_values:
            texture._splat(*given, call.view(results[0], "the gradient"))
        if to_points:
            texture._pull(*given, call.view(results[1], "the gradient"))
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


sample.register_fake(_blank_result)
sample.register_vmap(_sample_batch)
gradients.register_fake(_blank_gradients)
gradients.register_vmap(_gradients_batch)
