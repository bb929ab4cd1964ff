"""torch tensors in and out, sharing memory and torch's current stream."""

from functools import cache

import numpy as np
import torch

from texels.runtime import Library, Native, register_library, wrap_device_memory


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


def _view(tensor: torch.Tensor) -> Native:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "the tensor requires a gradient, which only sampling gives: pass tensor.detach()"
        )
    dtype, plain = numpy_type(tensor.dtype), tensor.detach().resolve_conj().resolve_neg()
    if not plain.is_cuda:
        return plain.numpy()
    # The work goes on torch's own stream, so DLPack's slow handshake between streams is not needed.
    strides = tuple(stride * dtype.itemsize for stride in plain.stride())
    return wrap_device_memory(
        plain, plain.data_ptr(), plain.get_device(), tuple(plain.shape), dtype, strides
    )


def _wrap(array: Native) -> torch.Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)


def _stream(ordinal: int) -> int:
    """`torch.cuda.current_stream`'s handle, without the cost of making its object."""
    return int(torch._C._cuda_getCurrentRawStream(ordinal))


register_library("torch", Library(_device_of, _view, _wrap, _stream))
