"""A `Texture`'s methods under torch's autograd, `torch.func` and `torch.compile`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from texels.interop.torch import _autograd as autograd
from texels.interop.torch._arrays import needs_gradient, numpy_type, torch_type
from texels.interop.torch._operators import operation_of
from texels.runtime import eager, library_of, to_host
from texels.texture import Framework, frameworks, recorded_sampling


def _tracks(tensor: Tensor) -> bool:
    """It holds under `no_grad` too, since an optimiser may have changed a parameter in place."""
    return tensor.requires_grad or autograd.is_observed(tensor) or autograd.is_dual(tensor)


def _as_tensors(values: Any, *arrays: Any) -> list[Tensor]:
    """Give the texture's values and then the arrays, of which at least one is a tensor."""
    if not isinstance(values, Tensor):
        like = next(array for array in arrays if isinstance(array, Tensor))
        is_abstract = autograd.is_abstract(like)
        values = (torch.as_tensor if is_abstract else library_of(like).wrap)(values)
    device = next((a.device for a in arrays if isinstance(a, Tensor)), values.device)
    tensors = (
        a if isinstance(a, Tensor) else torch.as_tensor(np.asarray(a), device=device)
        for a in arrays
    )
    return [values, *tensors]


def _sample(values: Any, points: Any, options: str) -> Tensor:
    values, points = _as_tensors(values, points)
    return autograd.sample(values, points, options)


@eager
def _splat(values: Any, points: Any, weights: Any, options: str) -> Tensor:
    values, points, weights = _as_tensors(values, points, weights)
    operation = operation_of(values, options)
    shape = operation.check_weights(values.shape, points.shape, weights.shape, weights.is_complex())
    dtype = torch_type(operation.descriptor.filtered)
    arguments = values.detach().to(points.device, dtype), points, weights.to(dtype).expand(shape)
    return autograd.gradients(*arguments, options, True, False)[0]


def _asarray(array: Any, *others: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    device = next(other.device for other in others if isinstance(other, Tensor))
    return torch.as_tensor(np.array(to_host(array), order="C"), device=device)


frameworks["torch"] = Framework(
    *(_tracks, _sample, _splat, autograd.is_abstract, Tensor.detach, needs_gradient),
    xp=torch,
    asarray=_asarray,
    astype=lambda tensor, dtype: tensor.to(torch_type(dtype)),
    descriptor=lambda values, options: (
        recorded_sampling(tuple(values.shape), numpy_type(values.dtype), options).descriptor
    ),
)
