"""torch tensors in and out, sharing memory and torch's current stream."""

from functools import cache

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from texels.compiler import WIDEST_ACCESS
from texels.runtime import Library, Native, Signature, register_library, wrap_device_memory


@cache
def numpy_type(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        raise TypeError("bfloat16 is not supported: pass tensor.float()")
    return np.dtype(str(dtype).removeprefix("torch."))


@cache
def torch_type(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


@cache
def _name_of(device: torch.device) -> str:
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"texels runs on 'cpu' and 'cuda', but a tensor is on '{device}'")
    return str(device)


def _device_of(tensor: torch.Tensor) -> str:
    return _name_of(tensor.device)


def needs_gradient(tensor: torch.Tensor) -> bool:
    """Whether a result that is computed from the tensor should carry a derivative, in either mode."""
    is_recorded = tensor.requires_grad and torch.is_grad_enabled()
    return bool(is_recorded or unpack_dual(tensor).tangent is not None)


def _view(tensor: torch.Tensor) -> Native:
    if needs_gradient(tensor):
        raise ValueError(
            "the tensor requires a gradient, which this call does not give: pass tensor.detach()"
        )
    dtype, plain = numpy_type(tensor.dtype), tensor.detach().resolve_conj().resolve_neg()
    if not plain.is_cuda:
        return plain.numpy()
    # The work goes on torch's own stream, so DLPack's slow handshake between streams is not needed.
    strides = tuple(stride * dtype.itemsize for stride in plain.stride())
    return wrap_device_memory(
        plain, plain.data_ptr(), plain.get_device(), tuple(plain.shape), dtype, strides
    )


def _signature(tensor: torch.Tensor) -> Signature | None:
    if needs_gradient(tensor) or tensor.is_conj() or tensor.is_neg():
        return None
    address = tensor.data_ptr()
    kind = tensor.shape, tensor.stride(), tensor.dtype, tensor.device, address % WIDEST_ACCESS
    return kind, address, tensor.nbytes


def _wrap(array: Native) -> torch.Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)


# The private function saves making an object for the stream, which takes some microseconds.
_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream,
)

register_library("torch", Library(_device_of, _view, _wrap, _stream, signature=_signature))
