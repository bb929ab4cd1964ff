"""`Texture.sample` as a torch operator: differentiable, and whole under `torch.compile`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from texels.runtime import library_of
from texels.texture import Texture
from texels.texture._frameworks import Framework, frameworks, options_of
from texels.texture._recipe import Recipe, recipe_for


def _texture(values: Tensor, options: str) -> Texture:
    return Texture(values.detach(), **options_of(options))


def _recipe(values: Tensor, options: str) -> Recipe:
    dtype = np.dtype(str(values.dtype).removeprefix("torch."))
    return recipe_for(tuple(map(int, values.shape)), dtype, **options_of(options))


@torch.library.custom_op("texels::sample", mutates_args=())
def sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    return _texture(values, options).sample(points.detach())


@torch.library.custom_op("texels::splat", mutates_args=())
def _splat(values: Tensor, points: Tensor, weights: Tensor, options: str) -> Tensor:
    return _texture(values, options).splat(points.detach(), weights.detach()).to(values)


@torch.library.custom_op("texels::pull", mutates_args=())
def _pull(values: Tensor, points: Tensor, weights: Tensor, options: str) -> Tensor:
    return _texture(values, options)._pull(points.detach(), weights.detach()).to(points)


def _blank_result(values: Tensor, points: Tensor, options: str) -> Tensor:
    recipe = _recipe(values, options)
    shape = recipe.rows_of(tuple(points.shape)) + recipe.channels
    return points.new_empty(shape, dtype=getattr(torch, recipe.result.name))


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2]


def _backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    arguments = *ctx.saved_tensors, weights, ctx.options
    to_values, to_points, _ = ctx.needs_input_grad
    return _splat(*arguments) if to_values else None, _pull(*arguments) if to_points else None, None


sample.register_fake(_blank_result)
sample.register_autograd(_backward, setup_context=_remember)
_splat.register_fake(lambda values, points, weights, options: values.new_empty(values.shape))
_pull.register_fake(lambda values, points, weights, options: points.new_empty(points.shape))


def _is_abstract(tensor: Tensor) -> bool:
    return bool(torch.compiler.is_compiling())


def _tracks(tensor: Tensor) -> bool:
    """Also under `no_grad`, since an optimiser may have changed a parameter in place."""
    return bool(tensor.requires_grad) or _is_abstract(tensor)


def _sample(texture: Texture, points: Any) -> Tensor:
    values = texture._source
    if not isinstance(values, Tensor):
        values = (
            torch.as_tensor(texture._values)
            if _is_abstract(points)
            else library_of(points).wrap(texture._values)
        )
    if not isinstance(points, Tensor):
        points = torch.as_tensor(np.asarray(points), device=values.device)
    return sample(values, points, texture._spelling)


frameworks["torch"] = Framework(_tracks, _sample, _is_abstract, Tensor.detach)
