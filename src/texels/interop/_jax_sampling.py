"""`Texture.sample` under JAX's `jit`, `grad` and `vmap`. The kernels work on XLA's own buffers."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
from jax.experimental.buffer_callback import buffer_callback

from texels.runtime import CPU, Native, array_module, on_stream, to_host, wait
from texels.texture import Texture
from texels.texture._descriptor import recipe_of
from texels.texture._frameworks import Framework, frameworks, refuse_derivative


def _on_buffers(
    method: Callable[..., Native], options: str, result: jax.ShapeDtypeStruct, *arrays: jax.Array
) -> jax.Array:
    """`method(texture, *others, out)`, for the values and then the others."""
    rank = len(result.shape)

    def run(context: Any, *buffers: Any) -> None:
        platform, ordinal = buffers[0].__dlpack_device__()
        device = f"cuda:{ordinal}" if platform == 2 else CPU  # DLPack's number for CUDA
        with nullcontext() if device == CPU else on_stream(context.stream, ordinal):
            xp = array_module(device)
            out, values, *others = map(xp.asarray, buffers)
            # Each `vmap` has put an axis before every array, of length 1 where it does not vary.
            batch = out.shape[: out.ndim - rank]
            others = [xp.broadcast_to(each, batch + each.shape[len(batch) :]) for each in others]
            if method is not Texture._splat and set(values.shape[: len(batch)]) <= {1}:
                values, batch = values.reshape(values.shape[len(batch) :]), ()
            values = xp.broadcast_to(values, batch + values.shape[len(batch) :])
            for at in np.ndindex(batch):
                method(Texture._spelt(values[at], options), *(x[*at, ...] for x in (*others, out)))
            wait(device)

    call = jax.custom_jvp(buffer_callback(run, result, vmap_method="expand_dims"))
    call.defjvp(refuse_derivative)
    return call(*arrays)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sampled(options: str, values: jax.Array, points: jax.Array) -> jax.Array:
    recipe = recipe_of(values.shape, values.dtype, options)
    result = jax.ShapeDtypeStruct(points.shape[:-1] + recipe.channels, recipe.result)
    return _on_buffers(Texture.sample, options, result, values, points)


def _forward(options: str, values: jax.Array, points: jax.Array) -> tuple[jax.Array, Any]:
    return _sampled(options, values, points), (values, points)


def _backward(options: str, saved: Any, weights: jax.Array) -> tuple[jax.Array | None, ...]:
    values, points = saved

    def back(method: Any, like: jax.Array, weights: jax.Array) -> jax.Array | None:
        if not jnp.issubdtype(like.dtype, jnp.inexact):
            return None
        result = jax.ShapeDtypeStruct(like.shape, like.dtype)
        return _on_buffers(method, options, result, values, points, weights)

    return back(Texture._splat, values, weights), back(Texture._pull, points, weights.conj())


_sampled.defvjp(_forward, _backward)


def _is_traced(array: jax.Array) -> bool:
    return isinstance(array, jax.core.Tracer)


def _sample(texture: Texture, points: Any) -> jax.Array:
    values = texture._source if isinstance(texture._source, jax.Array) else to_host(texture._values)
    values, points, options = jnp.asarray(values), jnp.asarray(points), texture._spelling
    recipe = recipe_of(values.shape, values.dtype, options)
    if (allowed := jax.dtypes.canonicalize_dtype(recipe.result)) != recipe.result:
        values = values.astype(allowed)  # JAX has 64-bit types only on request
    return _sampled(options, values, points.reshape(*recipe.rows_of(points.shape), recipe.ndim))


frameworks["jax"] = Framework(_is_traced, _sample, _is_traced)
