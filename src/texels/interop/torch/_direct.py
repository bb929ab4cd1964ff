"""Sampling ordinary tensors with as little Python as possible, since that sets the speed on a GPU.

The runtime would look at every tensor again to find its plan. Here one key stands for them all.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from texels.compiler import WIDEST_ACCESS
from texels.interop.torch._operators import checked, run_gradients, run_sample
from texels.runtime import is_observed, plan_of
from texels.texture import RecordedSampling

# Without these private names, every call takes a route that is right but slower.
is_transforming = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", None)
is_tracing = getattr(torch._C, "_is_tracing", None) or getattr(torch.jit, "is_tracing", bool)

_ORDINARY = Tensor, torch.nn.Parameter


def is_plain_eager() -> bool:
    """Whether no compiler, tracer, transform, mode, forward derivative or timer is at work."""
    if torch.compiler.is_compiling() or dispatch_modes is None or is_observed():
        return False
    in_forward_mode = getattr(forward_ad, "_current_level", 0) >= 0
    return not (in_forward_mode or is_transforming() or dispatch_modes() or is_tracing())


def usable_address(tensor: Tensor) -> int:
    """Give the address of a tensor that a kernel can read as it is, or else 0."""
    if type(tensor) not in _ORDINARY or not tensor.is_contiguous() or tensor.is_neg():
        return 0
    try:
        address = tensor.data_ptr()
    except RuntimeError:  # `is_grads_batched` passes tensors that have no memory of their own.
        return 0
    return 0 if address % WIDEST_ACCESS or tensor.is_conj() else address


class DirectSampling:
    """One operation on usable tensors of fixed shapes, types and devices."""

    def __init__(self, values: Any, dtype: Any, points: Any, options: str) -> None:
        self.options = options
        self._operation, self._shape, self._dtype = checked(values, dtype, points, options)
        self._plans: dict[Any, Callable[..., None] | None] = {}

    def sample(self, values: Tensor, points: Tensor) -> Tensor:
        if (replay := self._plans.get(None)) is None:
            result = run_sample(values, points, self.options)
            arguments = self._operation, values, points, result
            self._plans[None] = plan_of(RecordedSampling.sample, *arguments)
            return result
        result = points.new_empty(self._shape, dtype=self._dtype)
        replay(0, values.data_ptr(), points.data_ptr(), result.data_ptr())
        return result

    def gradients(
        self, values: Tensor, points: Tensor, weights: Tensor, wanted: tuple[bool, ...]
    ) -> tuple[Tensor | None, Tensor | None]:
        """Give the gradients that are wanted, or `None` for one that is not."""
        addresses = usable_address(values), usable_address(points), usable_address(weights)
        if 0 in addresses or len(set(addresses)) < 3:
            return run_gradients(values, points, weights, self.options, *wanted[:2])
        if (replay := self._plans.get(wanted)) is None:
            found = run_gradients(values, points, weights, self.options, *wanted[:2])
            arguments = self._operation, values, points, weights, *found
            self._plans[wanted] = plan_of(RecordedSampling.vjp, *arguments)
            return found
        to_values = torch.zeros_like(values) if wanted[0] else None
        to_points = torch.empty_like(points) if wanted[1] else None
        replay(
            0,
            *addresses,
            0 if to_values is None else to_values.data_ptr(),
            0 if to_points is None else to_points.data_ptr(),
        )
        return to_values, to_points


@lru_cache(maxsize=256)
def _direct_for(values: Any, dtype: Any, points: Any, options: str, *_: Any) -> DirectSampling:
    return DirectSampling(values, dtype, points, options)


def direct_sampling(values: Tensor, points: Tensor, options: str) -> DirectSampling | None:
    """Give the operation for these tensors, if they are usable."""
    first, second = usable_address(values), usable_address(points)
    if not first or not second or first == second:
        return None
    places = points.dtype, values.device, points.device
    return _direct_for(values.shape, values.dtype, points.shape, options, *places)
