"""JAX arrays in and out, sharing memory through DLPack."""

from functools import partial

import jax
import numpy as np

from texels.runtime import CPU, Library, Native, array_module, first_true, register_library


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


def narrowed(array: Native, may_round: bool = False) -> Native:
    """Give an array in a type that JAX has, since by default it would drop half of any 64 bits."""
    allowed = jax.dtypes.canonicalize_dtype(array.dtype)
    if allowed == array.dtype:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(allowed)
    if may_round and array.dtype.kind in "fc":
        return narrow
    if (at := first_true((narrow != array) & (array == array))) is not None:
        raise ValueError(
            f"{array[at]} is {array.dtype}, and JAX would change it to fit {allowed}. "
            "Call jax.config.update('jax_enable_x64', True), or pass NumPy arrays."
        )
    return narrow


def _wrap(array: Native) -> jax.Array:
    if isinstance(array := narrowed(array), np.ndarray):
        return jax.device_put(array, jax.devices("cpu")[0])
    return jax.dlpack.from_dlpack(array)


register_library(
    "jax",
    Library(_device_of, _view, _wrap, mutable=False, rounded=partial(narrowed, may_round=True)),
)
