"""`Texture.sample` under torch's autograd, `torch.func` and `torch.compile`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from texels.interop import _torch_operators as operators
from texels.runtime import library_of, run_when_compiling
from texels.texture import Texture
from texels.texture._frameworks import Framework, frameworks, refuse_derivative


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2]


def _backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    to_values, to_points, _ = ctx.needs_input_grad
    gradients = _Gradients.apply if torch.is_grad_enabled() else operators.gradients
    found = gradients(*ctx.saved_tensors, weights, ctx.options, to_values, to_points)
    return found[0] if to_values else None, found[1] if to_points else None, None


torch.library.register_autograd(operators.sample, _backward, setup_context=_remember)


# torch.func does not take an operator's own derivative, so these give it the same one.
class _Sample(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True
    forward = staticmethod(lambda *arguments: operators.sample(*arguments))
    setup_context = staticmethod(_remember)
    backward = staticmethod(_backward)


class _Gradients(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True
    forward = staticmethod(lambda *arguments: operators.gradients(*arguments))
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(refuse_derivative)


def _transformed(values: Tensor, points: Tensor, options: str) -> Tensor:
    return _Sample.apply(values, points, options)


@run_when_compiling
def _admit_to_graphs() -> None:
    """The compiler would drop `_Sample`'s derivative. Asking any sooner would import it for all."""
    torch.compiler.allow_in_graph(_transformed)


_tracing = getattr(torch.jit, "is_tracing", bool)  # torch is dropping this tracer
_transforming = torch._C._are_functorch_transforms_active


def _is_abstract(tensor: Tensor) -> bool:
    """Under the compiler, a tracer or a transform of `torch.func`, its memory cannot be read."""
    if torch.compiler.is_compiling() or _tracing() or isinstance(tensor, FakeTensor):
        return True
    return bool(
        _transforming() and torch._C._functorch.is_functorch_wrapped_tensor(tensor.detach())
    )


def _is_dual(tensor: Tensor) -> bool:
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def _tracks(tensor: Tensor) -> bool:
    """Also under `no_grad`, since an optimiser may have changed a parameter in place."""
    if tensor.requires_grad or _is_abstract(tensor):
        return True
    return bool(torch._C._len_torch_dispatch_stack()) or _is_dual(tensor)  # `make_fx` is a mode


def sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    if _transforming():
        if torch.compiler.is_compiling():
            _admit_to_graphs()
        return _transformed(values, points, options)
    if not torch.compiler.is_compiling() and (_is_dual(values) or _is_dual(points)):
        refuse_derivative()
    return operators.sample(values, points, options)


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
