"""The derivatives of sampling in torch, to any order and in both modes.

Write D_k(v, p) for the kth derivatives of a texture of values v at points p. It is linear in v but
for the fill. `gradients` gives its two adjoints: T_k(p, w) to the values, and w·D_{k+1}(v, p) to
the points. Every derivative of the two operations is made of the same two.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from texels.interop.torch import _operators as operators
from texels.interop.torch._direct import (
    DirectSampling,
    direct_sampling,
    dispatch_modes,
    is_plain_eager,
    is_tracing,
    is_transforming,
    usable_address,
)
from texels.runtime import run_when_compiling

Gradients = tuple[Tensor | None, Tensor | None]


def is_abstract(tensor: Tensor) -> bool:
    """Whether its memory cannot be read: under the compiler, a tracer or a transform of `torch.func`."""
    if torch.compiler.is_compiling() or is_tracing():
        return True
    try:
        storage = (tensor.detach() if is_transforming() else tensor).untyped_storage()
    except (NotImplementedError, RuntimeError):
        return True
    return type(tensor) is not Tensor and storage.device.type == "meta"


def is_observed(tensor: Tensor) -> bool:
    """Whether something in torch must see each operation on the tensor. `make_fx` is a mode."""
    if is_abstract(tensor):
        return True
    return bool(
        dispatch_modes() if dispatch_modes else torch.overrides.has_torch_function([tensor])
    )


def is_dual(tensor: Tensor) -> bool:
    return unpack_dual(tensor).tangent is not None


def sample(values: Tensor, points: Tensor, options: str) -> Tensor:
    if is_plain_eager() and (direct := direct_sampling(values, points, options)) is not None:
        return _DirectSample.apply(values, points, direct)
    if torch.compiler.is_compiling():
        if not is_transforming():
            return operators.sample(values, points, options)
        _admit_to_graphs()
        return _transformed(values, points, options)
    if is_transforming() or is_dual(values) or is_dual(points):
        return _transformed(values, points, options)
    return operators.sample(values, points, options)


def gradients(
    values: Tensor, points: Tensor, weights: Tensor, options: str, to_values: bool, to_points: bool
) -> Gradients:
    arguments = values, points, weights, options, to_values, to_points
    if not (to_values or to_points):
        return None, None
    if torch.compiler.is_compiling() and not is_transforming():
        found = operators.gradients(*arguments)
    elif is_transforming() or any(map(is_dual, arguments[:3])):
        if torch.compiler.is_compiling():
            _admit_to_graphs()
        found = _transformed_gradients(*arguments)
    elif torch.is_grad_enabled() or any(map(is_observed, arguments[:3])):
        found = operators.gradients(*arguments)
    else:
        return operators.run_gradients(*arguments)
    return found[0] if to_values else None, found[1] if to_points else None


class _Derivatives:
    """The operations that the derivatives of one recorded operation are made of."""

    def __init__(self, values: Tensor, points: Tensor, options: str) -> None:
        self.values, self.points = values, points
        self.operation = operators.operation_of(values, options)
        self.linear, self.next_order = self.operation.linear_part, self.operation.next_order

    def change(self, in_values: Tensor | None, in_points: Tensor | None) -> Tensor | None:
        """Give the change in the samples: D_k(dv, p) + D_{k+1}(v, p)·dp."""
        terms = [None if in_values is None else sample(in_values, self.points, self.linear)]
        if in_points is not None:
            slopes = sample(self.values, self.points, self.next_order)
            terms.append((slopes * self._direction(in_points, slopes)).sum(-1))
        return _sum(*terms)

    def change_in_gradients(
        self, weights: Tensor, in_values: Tensor | None, in_points: Tensor | None, *wanted: bool
    ) -> Gradients:
        """Give the change in both gradients, for fixed weights. It is its own adjoint."""
        to_values = to_points = None
        if in_points is not None:
            outer = weights[..., None] * self._direction(in_points, weights)
            to_values, to_points = gradients(
                self.values, self.points, outer, self.next_order, *wanted
            )
        if in_values is not None:
            more = gradients(in_values, self.points, weights, self.linear, False, wanted[1])[1]
            to_points = _sum(to_points, more)
        return to_values, to_points

    def _direction(self, in_points: Tensor, like: Tensor) -> Tensor:
        """Shape a change in the points to multiply the derivatives of the next order."""
        shape = self.operation.direction_shape(self.values.shape, self.points.shape)
        direction = in_points.reshape(shape).to(like.real.dtype)
        return direction.flip(-1) if self.operation.is_reversed else direction


def _sum(a: Tensor | None, b: Tensor | None = None) -> Tensor | None:
    return b if a is None else a if b is None else a + b


def _save_for_sample(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2]


def _sample_backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    values, points = ctx.saved_tensors
    return *gradients(values, points, weights, ctx.options, *ctx.needs_input_grad[:2]), None


def _save_for_gradients(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.options, *ctx.wanted = inputs[3:]


def _gradients_backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
    values, points, weights = ctx.saved_tensors
    changes = [
        each if is_used else None for each, is_used in zip(cotangents, ctx.wanted, strict=True)
    ]
    rule, (to_values, to_points, to_weights) = (
        _Derivatives(values, points, ctx.options),
        ctx.needs_input_grad[:3],
    )
    found = rule.change_in_gradients(weights, changes[0], changes[1], to_values, to_points)
    return *found, rule.change(*changes) if to_weights else None, None, None, None


torch.library.register_autograd(operators.sample, _sample_backward, setup_context=_save_for_sample)
torch.library.register_autograd(
    operators.gradients, _gradients_backward, setup_context=_save_for_gradients
)


class _DirectSample(torch.autograd.Function):  # type: ignore[misc]
    """The usual case, which goes straight to the kernels without torch's dispatcher."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, points: Tensor, direct: DirectSampling) -> Tensor:
        ctx.save_for_backward(values, points)
        ctx.direct = direct
        return direct.sample(values, points)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        (values, points), wanted, direct = ctx.saved_tensors, ctx.needs_input_grad, ctx.direct
        weights = weights.contiguous()
        if is_plain_eager() and not torch.is_grad_enabled() and usable_address(weights):
            return *direct.gradients(values, points, weights, wanted), None
        return *gradients(values, points, weights, direct.options, *wanted[:2]), None


# torch.func and forward mode do not take an operator's own derivative, so these give it again.
class _Sample(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True
    forward = staticmethod(lambda *arguments: operators.sample(*arguments))
    backward = staticmethod(_sample_backward)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
        _save_for_sample(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, in_values: Tensor | None, in_points: Tensor | None, _: None) -> Tensor | None:
        values, points = ctx.saved_tensors
        return _Derivatives(values, points, ctx.options).change(in_values, in_points)


class _Gradients(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True
    forward = staticmethod(lambda *arguments: operators.gradients(*arguments))
    backward = staticmethod(_gradients_backward)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _save_for_gradients(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:3])

    @staticmethod
    def jvp(
        ctx: Any, in_values: Any, in_points: Any, in_weights: Any, *_: None
    ) -> tuple[Tensor, ...]:
        values, points, weights = ctx.saved_tensors
        rule = _Derivatives(values, points, ctx.options)
        found = rule.change_in_gradients(weights, in_values, in_points, *ctx.wanted)
        more = gradients(values, points, in_weights, ctx.options, *ctx.wanted)
        sums = zip(map(_sum, found, more), (values, points), strict=True)
        return tuple(like.new_zeros(0) if total is None else total for total, like in sums)


def _transformed(values: Tensor, points: Tensor, options: str) -> Tensor:
    return _Sample.apply(values, points, options)


def _transformed_gradients(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _Gradients.apply(*arguments)  # type: ignore[no-any-return]


@run_when_compiling
def _admit_to_graphs() -> None:
    """The compiler would drop these functions' derivatives. Asking any sooner would import it for all."""
    torch.compiler.allow_in_graph([_transformed, _transformed_gradients])
