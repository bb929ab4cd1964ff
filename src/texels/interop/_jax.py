"""JAX arrays in and out, sharing memory through DLPack."""

import jax
import numpy as np

from texels.runtime import CPU, Library, Native, array_module, register_library


def _device_of(array: jax.Array) -> str:
    if isinstance(array, jax.core.Tracer):
        raise TypeError("this call needs a concrete array: make it outside jit, grad and vmap")
    device, *others = array.devices()
    if others or device.platform not in ("cpu", "gpu"):
        raise ValueError(f"the array must be on one CPU or GPU, not on {array.devices()}")
    return CPU if device.platform == "cpu" else f"cuda:{device.local_hardware_id}"


def _view(array: jax.Array) -> Native:
    device = _device_of(array)
    if array.dtype == jax.numpy.bfloat16:
        raise TypeError("bfloat16 is not supported: pass array.astype('float32')")
    return np.asarray(array) if device == CPU else array_module(device).from_dlpack(array)


def _wrap(array: Native) -> jax.Array:
    if isinstance(array, np.ndarray):
        return jax.device_put(array, jax.devices("cpu")[0])
    return jax.dlpack.from_dlpack(array)


register_library("jax", Library(_device_of, _view, _wrap, mutable=False))
